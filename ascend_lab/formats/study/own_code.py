"""The user's kernels and callbacks, which a study knows only by their names."""

import ast
import hashlib
import inspect
import textwrap
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ascend_lab._util.warning import warn
from ascend_lab.analysis.workload import free_name
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.problem import Decorated


def by_name(given: Any) -> dict[str, Any]:
    """The user's decorated kernels and plain functions."""
    if isinstance(given, Mapping):
        return dict(given)
    code: dict[str, Any] = {}
    for each in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if code.setdefault(name := _name(each), each) is not each:
            raise ArgumentError(f"Two of the kernels are named {name!r}. Pass a dict, by the names in the study.")
    return code


def _name(code: Any) -> str:
    if not isinstance(name := getattr(code, "__name__", None), str):
        raise ArgumentError(f"A study knows your kernels and callbacks by their names, and {code!r:.60} has none.")
    return name


def collect(value: Any, code: dict[str, Any]) -> str:
    """Adds it to `code` under a name of its own, and gives that name."""
    name = next((name for name, known in code.items() if known == value), None) or free_name(_name(value), code)
    code[name] = value
    return name


def find(name: str, code: Mapping[str, Any]) -> Any:
    if name not in code:
        raise ArgumentError(f"It uses your own {name!r}. Pass that: Study.load(path, kernels=[...]).")
    return code[name]


def _function_of(value: Any) -> Any:
    return getattr(value, "function", value)


def checksum(kernel: Any) -> str:
    """Of the function's own source, without its comments and layout. Empty if Python has not kept the source."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(_function_of(kernel))))
    except (OSError, TypeError, SyntaxError):
        return ""
    return hashlib.sha256(ast.unparse(tree).encode()).hexdigest()[:12]


def changed_kernels(stored_kernels: Iterable[object], code: Mapping[str, Any], path: Path) -> list[Any]:
    """Warns of each. A changed kernel is no error, since trying a change is what a study is for."""
    saved = {
        str(each["function"]): each["checksum"]
        for each in stored_kernels
        if isinstance(each, dict) and "checksum" in each
    }
    changed = [name for name, earlier in saved.items() if checksum(code[name]) not in ("", earlier)]
    for name in changed:
        warn(
            f"Your kernel {name!r} has changed since {path.name} was saved. Predicted times are of the new code. "
            "Its measured times are of the old code, so they are kept but not used. Pass the old kernel to use them.",
            stacklevel=3,
        )
    return [code[name] for name in changed]


def file_of(name: str, value: Any) -> Path | None:
    """The Python file that has it at its top level, under this name. A notebook's cell has no file."""
    top_level = getattr(_function_of(value), "__globals__", {})
    return python_file(top_level.get("__file__")) if defined_in(top_level).get(name) is value else None


def python_file(name: str | None) -> Path | None:
    return path.resolve() if (path := Path(name or "")).suffix == ".py" and path.is_file() else None


def defined_in(top_level: Mapping[str, Any]) -> dict[str, Any]:
    """What a file defines, by name. A kernel that a function has made also goes by its own name."""
    return {each.name: each for each in list(top_level.values()) if isinstance(each, Decorated)} | dict(top_level)
