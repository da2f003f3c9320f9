"""One browser, one JupyterLab and one notebook for all the files here."""

import os

import explorer_page
import jupyter_lab
import pytest


@pytest.fixture(scope="package")
def browser():
    if not jupyter_lab.CHROMIUM:
        reason = "The browser tests need Chromium, on the PATH or named by CHROMIUM."
        pytest.fail(reason) if os.environ.get("REQUIRE_BROWSER") else pytest.skip(reason)
    with jupyter_lab.chromium() as started:
        yield started


@pytest.fixture(scope="package")
def server(browser, tmp_path_factory):
    with jupyter_lab.lab(tmp_path_factory.mktemp("lab")) as record:
        yield record


@pytest.fixture(scope="package")
def _notebook(browser, server):
    with explorer_page.notebook(browser, server, permissions=["clipboard-read"]) as opened:
        yield opened


@pytest.fixture
def explorer(_notebook, tmp_path):
    """A notebook whose working folder is `tmp_path`. `start` puts an explorer into it."""
    _notebook.enter(tmp_path)
    yield _notebook
    assert not _notebook.script_errors
