import os

import jupyter_lab
import matplotlib
import pytest

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    import matplotlib.pyplot as plt

    plt.close("all")


@pytest.fixture(scope="module")
def browser():
    if not jupyter_lab.CHROMIUM:
        reason = "The browser tests need Chromium, on the PATH or named by CHROMIUM."
        pytest.fail(reason) if os.environ.get("REQUIRE_BROWSER") else pytest.skip(reason)
    with jupyter_lab.chromium() as started:
        yield started
