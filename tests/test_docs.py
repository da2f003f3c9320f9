"""The notebooks and the examples in the docs run, and the pages name what exists."""

import re
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import ascend_lab as al
from ascend_lab.runtime.rules import ERROR_RULES, OVERFLOWS
from tools import instruction_reference

ROOT = Path(__file__).parents[1]
PAGES = [
    page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "```python" in page.read_text("utf-8")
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


def test_the_page_of_instructions_is_the_tables():
    assert instruction_reference.PAGE.read_text("utf-8") == instruction_reference.page_text()


def test_every_rule_of_the_runtime_is_on_its_page():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/runtime.md").read_text("utf-8")))
    assert set(ERROR_RULES) - set(OVERFLOWS) - named == set()


def test_the_files_that_the_architecture_page_names_exist():
    paths = re.findall(r"`([\w/]+(?:\.pyi?|/))`", (ROOT / "docs/architecture.md").read_text("utf-8"))
    folders = [ROOT, ROOT / "ascend_lab", ROOT / "ascend_lab/kernels", ROOT / "ascend_lab/kernels/causal_conv1d"]
    assert len(paths) > 30
    assert [path for path in paths if not any((folder / path).exists() for folder in folders)] == []
