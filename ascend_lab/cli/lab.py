"""`ascend-lab lab`: the notebooks in a working folder."""

import sys
from collections.abc import Sequence
from pathlib import Path

from ascend_lab._util.files import read_bytes
from ascend_lab._util.writing import make_folder, write_bytes
from ascend_lab.cli import ahead

_PACKAGE = Path(__file__).parents[1]


def copy_examples(folder: Path) -> Path:
    """Never replaces a file. Gives the first notebook."""
    root = _PACKAGE if (_PACKAGE / "notebooks").is_dir() else _PACKAGE.parent  # a wheel, or a checkout
    sources = [*sorted(root.glob("notebooks/*.ipynb")), *root.glob("data/studies/*.toml")]
    make_folder(folder)
    for source in sources:
        if not (folder / source.name).exists():
            write_bytes(folder / source.name, read_bytes(source))
    return folder / sources[0].name


def open_lab(folder: Path, options: Sequence[str]) -> None:
    """Root is allowed because CANN containers run as root. The server still asks for its token."""
    first = copy_examples(folder := folder.expanduser().resolve())
    start = [f"--ServerApp.root_dir={folder}", f"--LabApp.default_url=/lab/tree/{first.name}"]
    sys.argv = ["jupyter-lab", *start, "--allow-root", *options]
    with ahead.in_background(ahead.JOBS):
        from jupyterlab.labapp import main  # which takes a second that the other process can use

        main()
