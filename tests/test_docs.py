"""The notebooks and the examples in the docs run, and the package keeps to its layers."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import ascend_lab as al

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
]
LAYERS = [
    "_util",
    "hardware",
    "runtime",
    "kernels",
    "analysis",
    "workloads",
    "formats",
    "plots",
    "reports",
    "widgets",
    "cli",
]


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebook_runs_cleanly_and_shows_a_passed_verification(path, tmp_path):
    folder = {"metadata": {"path": str(tmp_path)}}
    notebook = NotebookClient(nbformat.read(path, as_version=4), timeout=240, resources=folder).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    complaints = [output.text for output in outputs if output.get("name") == "stderr"]
    assert not [text for text in complaints if not re.search("font cache|is compiling", text)]
    assert any(data.get("text/plain", "").startswith("Passed") for data in shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_on_the_page_hold(page):
    names = {}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.DOTALL)), names)
    assert "al" in names


def test_the_api_page_lists_exactly_the_public_names():
    assert set(re.findall(r"`(\w+)`", (ROOT / "docs/api.md").read_text("utf-8"))) == set(al.__all__)
    assert all(getattr(al, name) for name in al.__all__)


def test_importing_loads_neither_matplotlib_nor_jupyter():
    script = "import sys; from ascend_lab import run, tune, Study; "
    script += "print(*{'matplotlib', 'ipywidgets', 'IPython'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []


def test_imports_point_up_the_layers():
    for path in ROOT.glob("ascend_lab/*/**/*.py"):
        below = LAYERS[LAYERS.index(path.relative_to(ROOT).parts[1]) + 1 :]
        nodes = [node for node in ast.walk(ast.parse(path.read_text("utf-8"))) if isinstance(node, ast.ImportFrom)]
        imported = {
            f"{node.module}.{alias.name}".split(".")[1]
            for node in nodes
            for alias in node.names
            if node.module.startswith("ascend_lab")
        }
        assert not imported.intersection(below), path
