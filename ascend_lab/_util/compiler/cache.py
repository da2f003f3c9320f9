"""Machine code on disk: named by all that it was made from, and made by one process at a time."""

import ast
import contextlib
import functools
import hashlib
import pickle
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock

Function = TypeVar("Function", bound=Callable[..., Any])

_STARTED_AT = time.time()
_IMPORT = re.compile(rb"^(?:from \S+ )?import (?:\([^)]*\)|.*)", re.MULTILINE)
_LONGEST_WAIT_SECONDS = 60  # the other process may have been suspended


def keep_on_disk(entry: Any) -> None:
    """`entry` is Numba's dispatcher of a function that is named by its content."""
    if not any(map(_was_edited_meanwhile, _reached_from(entry.py_func.__module__))):
        try:
            entry._cache = _Cache(entry.py_func)
        except RuntimeError:
            _warn_of_no_folder()
        else:
            entry.compile = functools.partial(entry._cache.in_turn, entry.compile)


@functools.cache  # once in a process
def _warn_of_no_folder() -> None:
    warnings.warn(
        "ascend_lab has no folder for its compiled code, so each run compiles again. "
        "Set NUMBA_CACHE_DIR to a folder that you can write to.",
        stacklevel=1,
    )


@contextlib.contextmanager
def _hearing_interrupts() -> Iterator[None]:
    """Ctrl-C while LLVM makes machine code is raised in one of its callbacks, where Python would drop it."""
    usual, interrupts = sys.unraisablehook, list[object]()
    sys.unraisablehook = lambda each: (interrupts.append if each.exc_type is KeyboardInterrupt else usual)(each)
    try:
        yield
    finally:
        sys.unraisablehook = usual
        if interrupts:
            raise KeyboardInterrupt from None


class _Cache(FunctionCache):  # type: ignore[misc]
    """A cache only saves time. One that is damaged or cannot be written must never stop a run."""

    _lock: Any = None

    def in_turn(self, compile_or_load: Callable[[Any], Any], signature: Any) -> Any:
        # The compiler's lock comes before the file's, or two threads could wait for each other.
        with global_compiler_lock, _hearing_interrupts():
            try:
                return compile_or_load(signature)
            finally:
                if self._lock:
                    self._lock.release(force=True)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        """The name covers what a closure captures. Numba would add its pickle, which can differ in each process."""
        return signature, codegen.magic_tuple(), self._py_func.__code__.co_code

    def load_overload(self, signature: Any, context: Any) -> Any:
        """If another process is compiling this function, its result comes sooner than ours would."""
        if (found := self._load(signature, context)) is not None:
            return found
        import filelock

        with contextlib.suppress(OSError, NotImplementedError):  # a timeout, or a file system without locks
            self._lock = self._lock or filelock.FileLock(Path(self.cache_path, f"{self._impl.filename_base}.lock"))
            self._lock.acquire(_LONGEST_WAIT_SECONDS)
        return self._load(signature, context)

    def _load(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            with contextlib.suppress(OSError):
                self.flush()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            super().save_overload(signature, result)


def named_by_content(function: Function) -> Function:
    """Numba names cache files and machine symbols after the function, and watches only its own file.

    Left at that, an edited callee would keep its old code, and two closures of one function could be
    mistaken for each other.
    """
    captured = [getattr(cell.cell_contents, "__qualname__", cell.cell_contents) for cell in function.__closure__ or ()]
    with np.printoptions(threshold=sys.maxsize, floatmode="unique"):
        content = _source_digest(function.__module__) + repr(captured).encode()
    function.__qualname__ += "_" + hashlib.sha256(content).hexdigest()[:12]
    return function


def named_if_closure(function: Function) -> Function:
    """Its caller's name then covers what it captures."""
    return named_by_content(function) if function.__closure__ else function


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
