"""A real JupyterLab, started by `ascend-lab lab`, and a browser to drive it."""

import contextlib
import json
import os
import pickle
import shutil
import socket
import subprocess
import sys
import time
import urllib.request
import uuid
from pathlib import Path

import nbformat
from jupyter_client import BlockingKernelClient
from playwright.sync_api import TimeoutError as PlaywrightTimeout
from playwright.sync_api import sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
_OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextlib.contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=_OFFLINE)


@contextlib.contextmanager
def lab(folder: Path):
    """Gives the server's own record of its address and token."""
    home, places = folder / ".jupyter", ("JUPYTER_RUNTIME_DIR", "JUPYTER_CONFIG_DIR")
    quiet = ["--LabApp.news_url=None", "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    command = [sys.executable, "-m", "ascend_lab", "lab", "--folder", folder, "--no-browser", "--ip=127.0.0.1", *quiet]
    with socket.create_server(("127.0.0.1", 0)) as free:  # two servers that start together would both choose 8888
        command.append(f"--port={free.getsockname()[1]}")
    settings = home / "lab/user-settings/@jupyterlab"
    for name, text in {
        "apputils-extension/notification": '{"fetchNews": "false"}',
        "apputils-extension/themes": '{"adaptive-theme": true}',
    }.items():
        (settings / name).parent.mkdir(parents=True, exist_ok=True)
        (settings / f"{name}.jupyterlab-settings").write_text(text)
    server = subprocess.Popen(command, env=os.environ | dict.fromkeys(places, str(home)), stderr=subprocess.DEVNULL)
    try:
        while True:
            assert server.poll() is None, "JupyterLab did not start"
            with contextlib.suppress(OSError, ValueError, StopIteration):
                record = json.loads(next(home.glob("jpserver-*.json")).read_text())
                urllib.request.urlopen(f"{record['url']}api", timeout=5).close()
                break
            time.sleep(0.05)
        yield record | {"runtime_dir": home}
    finally:
        server.terminate()
        server.wait(60)


def run_notebook(browser, server, *cells, **options):
    """A page that has run these cells, on a laptop's screen."""
    name = uuid.uuid4().hex[:8]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell) for cell in cells], metadata=kernel)
    nbformat.write(notebook, Path(server["root_dir"]) / f"{name}.ipynb")
    run_all(page := open_notebook(browser, server, name, **options))
    return page


def open_notebook(browser, server, name, **options):
    page = browser.new_page(**{"viewport": {"width": 1366, "height": 768}} | options)
    page.set_default_timeout(90_000)
    page.goto(f"{server['url']}lab/workspaces/{name}/tree/{name}.ipynb?token={server['token']}")
    try:
        page.get_by_text("| Idle").wait_for(timeout=25_000)
    except PlaywrightTimeout:  # JupyterLab's own start stalls now and then
        page.reload()
        page.get_by_text("| Idle").wait_for()
    return page


def run_all(page):
    page.get_by_role("menuitem", name="Run").click()
    page.locator("#jp-mainmenu-run").get_by_text("Run All Cells", exact=True).click()


class Kernel:
    """A second client of a page's kernel, which does what a user would do in other cells."""

    def __init__(self, server, page):
        with urllib.request.urlopen(f"{server['url']}api/sessions?token={server['token']}") as answer:
            (session,) = (each for each in json.load(answer) if each["name"] in page.url)
        self.client = BlockingKernelClient()
        self.client.load_connection_file(server["runtime_dir"] / f"kernel-{session['kernel']['id']}.json")
        self.client.start_channels(iopub=False, stdin=False, hb=False, control=False)

    def run(self, code, expression="None"):
        """Gives the expression's value after the code has run."""
        pickled = f"__import__('pickle').dumps({expression}).hex()"
        reply = self.client.execute(code, user_expressions={"value": pickled}, reply=True, timeout=90)["content"]
        for result in (reply, *reply["user_expressions"].values()):
            assert result["status"] == "ok", "\n".join(result["traceback"])
        return pickle.loads(bytes.fromhex(reply["user_expressions"]["value"]["data"]["text/plain"].strip("'")))

    def value(self, expression):
        return self.run("", expression)
