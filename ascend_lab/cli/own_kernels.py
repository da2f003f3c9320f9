"""The files of `--kernels`, and the kernels that `--using` can name."""

import contextlib
import os
import sys
import traceback
import types
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ascend_lab._util.arguments import one_of
from ascend_lab._util.files import as_path, read_bytes
from ascend_lab._util.warning import warn
from ascend_lab.errors import ArgumentError
from ascend_lab.formats.study.own_code import defined_in, python_file
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Decorated, KernelChoice, Problem
from ascend_lab.kernels.registration import CHIP_FAMILIES

_GUARD = 'if __name__ == "__main__":'


def definitions(paths: Iterable[str | os.PathLike[str]]) -> dict[str, Any]:
    """What these files define, by name. What they print goes to stderr, so that JSON stays whole."""
    defined: dict[str, Any] = {}
    with contextlib.redirect_stdout(sys.stderr):
        for path in dict.fromkeys(map(as_path, paths)):
            defined |= defined_in(_top_level(path))
    return defined


def _top_level(path: Path) -> dict[str, Any]:
    """It runs as an import would run it, so not its main block."""
    source, file = read_bytes(path), path.resolve()
    root = next((folder for folder in file.parents if not (folder / "__init__.py").is_file()), file.parent)
    sys.path[:0] = dict.fromkeys(map(str, (root, file.parent)))
    package = ".".join(file.parent.relative_to(root).parts)
    name = ".".join(filter(None, [package, file.stem]))  # so that its classes are those that another file imports
    if name in sys.modules and python_file(getattr(sys.modules[name], "__file__", None)) != file:
        name = f"<{file}>"
    sys.modules.setdefault(name, module := types.ModuleType(name))
    module.__file__, module.__package__ = str(file), package
    try:
        exec(compile(source, str(file), "exec"), vars(module))
    except (Exception, SystemExit) as error:  # the user's own script
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        place = f"{path}, line {lines[0]}" if lines else path
        advice = f"Put what is not a kernel's definition under {_GUARD}"
        # The script that made a report will try to save it again. By then it has defined its kernels.
        if not (isinstance(error, ArgumentError) and "overwrite=True" in str(error)):
            cause = f"{place} failed: {type(error).__name__}: {error}"
            raise ArgumentError(f"{cause}\n{advice}" if isinstance(error, SystemExit) else cause) from None
        warn(f"{place} would replace a file, so the script was stopped there. {advice}", stacklevel=1)
    return vars(module)


def _decorated(defined: Mapping[str, Any]) -> dict[str, Decorated]:
    return {name: each for name, each in defined.items() if isinstance(each, Decorated)}


def chosen(name: str, problems: Iterable[Problem], defined: Mapping[str, Any]) -> KernelChoice:
    """A kernel of the user's files comes before a shipped one of the same name."""
    known: dict[str, KernelChoice] = {each: each for problem in problems for each in registry.kernel_names(problem)}
    known |= _decorated(defined)
    if name == "vendor" and name not in known:
        return DEFAULT_KERNEL
    try:
        return known[one_of("kernel for this problem:", name, known)]
    except ArgumentError as refusal:
        advice = "Yours must be under @ascend_lab.kernel(implements=...), at the top level of a --kernels FILE.py."
        raise ArgumentError(f"{refusal} {advice}") from None


def catalogue(defined: Mapping[str, Any]) -> pd.DataFrame:
    own = {each: name for name, each in _decorated(defined).items()}
    entries = [(each.name, each) for each in registry.registrations() if each.problem.kind != "custom"]
    entries += [(name, each) for kernel, name in own.items() for each in kernel.registrations]
    rows = [
        (
            each.problem.kind,
            name,
            ", ".join(family for arch in each.archs for family in CHIP_FAMILIES[arch]),
            each.source,
        )
        for name, each in entries
    ]
    return pd.DataFrame(rows, columns=["problem", "kernel", "chips", "source"]).sort_values("problem", kind="stable")
