"""Numba as this package uses it: rules that run both interpreted and compiled, cached on disk."""

import ast
import contextlib
import functools
import hashlib
import os
import pickle
import re
import sys
import time
from collections.abc import Callable
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.extending import register_jitable
from numpy.typing import NDArray

from ascend_lab._util.callees import CalleeCompiler
from ascend_lab._util.progress import LISTENER

Function = TypeVar("Function", bound=Callable[..., Any])

_STARTED_AT = time.time()
_IMPORT = re.compile(rb"^(?:from \S+ )?import (?:\([^)]*\)|.*)", re.MULTILINE)
_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}  # that wrapper would be one more copy to compile
_CALLEE_OPTIONS = _OPTIONS | {"pipeline_class": CalleeCompiler}

Array = NDArray[Any]
ArrayRecord = Any  # one element of a structured array; compiled code reads and writes its fields as attributes


def jitable(function: Function) -> Function:
    """Leaves a function as plain Python, and lets compiled code call it too.

    It is always inlined, since Numba passes a tuple or an array as all its fields, which costs more than most rules.
    """
    return cast(Function, register_jitable(**_CALLEE_OPTIONS, forceinline=True)(_named_if_closure(function)))


def outlined(function: Function) -> Function:
    """Like `jitable`, for a long function: inlining it would only slow the compiler."""
    return cast(Function, register_jitable(**_CALLEE_OPTIONS)(_named_if_closure(function)))


def fused(function: Function) -> Function:
    """Like `jitable`, for the body of a vector loop, with fused multiply-adds."""
    register = register_jitable(**_CALLEE_OPTIONS, fastmath={"contract"}, forceinline=True)
    return cast(Function, register(_named_by_content(function)))


def compiled(function: Function) -> Function:
    """Compiles an entry point on first use. It releases the GIL, so threads run it side by side."""
    entry = numba.njit(**_OPTIONS, nogil=True)(_named_by_content(function))
    if not any(map(_was_edited_meanwhile, _reached_from(function.__module__))):
        with contextlib.suppress(RuntimeError):  # with no folder to write to, each process compiles anew
            entry._cache = _Cache(entry.py_func)
    return cast(Function, entry)


def compiled_generator(function: Function) -> Function:
    """A generator's twin for compiled code, which caches it as a part of each caller."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache only saves time. One that is damaged or cannot be written must never stop a run."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """The name covers what a closure captures. Numba would add its pickle, which can differ in each process."""
        return signature, codegen.magic_tuple(), self._py_func.__code__.co_code

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, result)


class _SaysWhenCompiling(event.Listener):  # type: ignore[misc]
    """Once in a process, since a first call that takes seconds looks like a hang."""

    said = False

    def on_start(self, started: Any) -> None:
        if not self.said and started.data["dispatcher"].py_func.__module__.startswith("ascend_lab"):
            self.said = True
            if LISTENER.get() is None and not os.environ.get("TQDM_DISABLE"):
                print("ascend_lab is compiling for its first use. This takes seconds, and is cached.", file=sys.stderr)

    def on_end(self, _: Any) -> None:
        pass


event.register("numba:compile", _SaysWhenCompiling())


def _named_by_content(function: Function) -> Function:
    """Numba names cache files and machine symbols after the function, and watches only its own file.

    Left at that, an edited callee would keep its old code, and two closures of one function could be
    mistaken for each other.
    """
    captured = [getattr(cell.cell_contents, "__qualname__", cell.cell_contents) for cell in function.__closure__ or ()]
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        content = _source_digest(function.__module__) + repr(captured).encode()
    function.__qualname__ += "_" + hashlib.sha256(content).hexdigest()[:12]
    return function


def _named_if_closure(function: Function) -> Function:
    """Its caller's name then covers what it captures."""
    return _named_by_content(function) if function.__closure__ else function


@functools.cache
def _source_digest(module: str) -> bytes:
    return hashlib.sha256(b"".join(map(_source_of, _reached_from(module)))).digest()


@functools.cache
def _reached_from(module: str) -> list[str]:
    """The module and all that it imports, however indirectly. Compiled code can reach nothing else."""
    packages = {module.partition(".")[0], __name__.partition(".")[0]}  # libraries change only with their version
    reached, pending = {module}, [module]
    while pending:
        found = {name for name in _imports_of(pending.pop()) if name.partition(".")[0] in packages} - reached
        reached |= found
        pending += found
    return sorted(reached)


@functools.cache
def _was_edited_meanwhile(module: str) -> bool:
    """Then the file may no longer hold the code that was imported, and must not name that code in the cache."""
    file = getattr(sys.modules[module], "__file__", None)
    return file is not None and _STARTED_AT < Path(file).stat().st_mtime <= time.time()


@functools.cache
def _source_of(module: str) -> bytes:
    file = getattr(sys.modules[module], "__file__", None)  # a notebook has none
    return Path(file).read_bytes() if file else b""


@functools.cache
def _imports_of(module: str) -> set[str]:
    """At its top level, which has run by now. Parsing whole modules would add a tenth to the first analysis."""
    names: set[str] = set()
    for statement in ast.parse(b"\n".join(_IMPORT.findall(_source_of(module)))).body:
        if isinstance(statement, ast.Import):
            names.update(alias.name for alias in statement.names)
        elif isinstance(statement, ast.ImportFrom):
            origin = resolve_name("." * statement.level + (statement.module or ""), sys.modules[module].__package__)
            members = (f"{origin}.{alias.name}" for alias in statement.names)
            names.update(member if member in sys.modules else origin for member in members)
    return names & sys.modules.keys()


def int_fields(names: str) -> np.dtype[np.void]:
    """A record type of 64-bit integers."""
    return np.dtype([(name, np.int64) for name in names.split()])


def as_record(values: NamedTuple) -> ArrayRecord:
    """Whole numbers as a record, which compiled functions pass by address instead of copying."""
    return np.array([tuple(values)], _record_type(type(values)))[0]


@functools.cache
def _record_type(kind: type) -> np.dtype[np.void]:
    return int_fields(" ".join(get_type_hints(kind)))
