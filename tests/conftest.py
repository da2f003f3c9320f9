"""What makes the suite quick on two workers. The browser's fixtures are in browser/conftest.py."""

import gc
import os
import sys

import pytest
from xdist.scheduler import LoadFileScheduling

# Each worker has one processor. This must come before NumPy loads, and reaches every process that a test starts.
for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ.setdefault(f"{library}_NUM_THREADS", "1")

# Containers often turn this off. Then each of the dozens of processes that tests start compiles the package anew.
sys.dont_write_bytecode = False

BROWSER = "tests/browser/"
FIRST = (
    BROWSER,
    # The browser's first tests compile the convolutions. Meanwhile, the other worker takes tests that need other code.
    *("tests/_util/", "tests/runtime/", "tests/kernels/matmul/", "tests/kernels/streaming/", "tests/kernels/custom/"),
    # Then the longest, so that neither worker is left alone with one at the end.
    *("tests/tools/", "tests/test_docs.py", "tests/analysis/", "tests/widgets/", "tests/reports/", "tests/kernels/"),
)


class _BrowserOnOneWorker(LoadFileScheduling):
    """Its files then share one JupyterLab."""

    def _split_scope(self, nodeid):
        return BROWSER if nodeid.startswith(BROWSER) else super()._split_scope(nodeid)


def pytest_xdist_make_scheduler(config, log):
    return _BrowserOnOneWorker(config, log) if config.getvalue("dist") == "loadfile" else None


def pytest_sessionstart():
    import matplotlib  # it loads NumPy

    matplotlib.use("Agg")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Modules and test items live to the end, so the garbage collector need never look through them."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000, 10, 10)
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: next((at for at, path in enumerate(FIRST) if item.nodeid.startswith(path)), len(FIRST)))


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
