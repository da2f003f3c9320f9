"""The package keeps to docs/architecture.md."""

import ast
import graphlib
import subprocess
import sys
from collections import Counter
from pathlib import Path

from ascend_lab.kernels import registry

PACKAGE = Path(__file__).parents[1] / "ascend_lab"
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
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): ast.parse(
        path.read_text("utf-8")
    )
    for path in PACKAGE.rglob("*.py")
}


def imported_by(tree):
    """Wherever they stand: in functions and under TYPE_CHECKING too."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


IMPORTS = {name: set(imported_by(tree)) & MODULES.keys() for name, tree in MODULES.items()}


def folder_of(module, depth):
    return [*module.split("."), "", ""][depth]


def test_imports_point_down_the_layers():
    for module, imported in IMPORTS.items():
        if (layer := folder_of(module, 1)) in LAYERS:
            above = LAYERS[LAYERS.index(layer) + 1 :]
            assert [name for name in imported if folder_of(name, 1) in above] == [], module


def test_no_imports_go_in_a_circle():
    """A core, its pipe and its tensors hold one another, so the runtime's annotations are left out."""
    graph = dict(IMPORTS)
    for name, tree in MODULES.items():
        for node in tree.body if folder_of(name, 1) == "runtime" else ():
            if isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING":
                graph[name] = graph[name] - set(imported_by(node))
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(MODULES)


def test_shared_code_knows_no_kernel():
    kinds = {each.problem.kind for each in registry.registrations() if each.problem.__module__ in MODULES}
    knowing = {
        module.removeprefix("ascend_lab.")
        for module, imported in IMPORTS.items()
        for name in imported
        if folder_of(name, 2) in kinds - {folder_of(module, 2)} and folder_of(module, 1) != "workloads"
    }
    of_layer_tables = {"formats.sheets.reading", "formats.opening"}
    offering_a_matmul = {"kernels.conv3d.problem"}
    assert knowing == of_layer_tables | offering_a_matmul | {"formats.cann.knowledge_base", "widgets.panels.exports"}


def test_each_folder_is_small_and_says_what_it_holds():
    sizes = Counter(path.parent for path in PACKAGE.rglob("*.py") if path.stem != "__init__")
    assert {folder: size for folder, size in sizes.items() if size > 15} == {}
    assert [folder for folder in sizes if not (folder / "__init__.py").exists()] == []
    assert [name for name, tree in MODULES.items() if not ast.get_docstring(tree) and "__main__" not in name] == []


def test_each_class_name_means_one_thing():
    names = Counter(node.name for tree in MODULES.values() for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == ["Rule"]  # each kernel's enum of its rules
    assignments = [node for tree in MODULES.values() for node in tree.body if isinstance(node, ast.Assign)]
    assert {ast.unparse(node.targets[0]) for node in assignments} & names.keys() == set()


def test_importing_loads_neither_matplotlib_nor_jupyter():
    script = "import sys; from ascend_lab import run, tune, Study; "
    script += "print(*{'matplotlib', 'ipywidgets', 'IPython'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == []
