"""Warnings: Python's usual ones, unless a page collects them to show them in place."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

# `warnings.catch_warnings` would also take other threads' warnings, such as those of a running cell.
_COLLECTOR: ContextVar[Callable[[str], None] | None] = ContextVar("collector", default=None)


def warn(message: str, stacklevel: int) -> None:
    """A collector gets it every time, while Python's filters would show it once or never."""
    if collect := _COLLECTOR.get():
        collect(message)
    else:
        warnings.warn(message, stacklevel=stacklevel + 1)


class _ShowWarning:
    """Hands the warnings of other code, such as a user's kernel, to the collector too."""

    def __init__(self, usual: Callable[..., None]) -> None:
        self._usual = usual

    def __call__(self, message: Warning | str, category: type[Warning], *place: Any, **options: Any) -> None:
        if collect := _COLLECTOR.get():
            collect(f"{category.__name__}: {message}")
        else:
            self._usual(message, category, *place, **options)


@contextlib.contextmanager
def warnings_to(collect: Callable[[str], None]) -> Iterator[None]:
    """For this thread only."""
    if not isinstance(warnings.showwarning, _ShowWarning):
        warnings.showwarning = _ShowWarning(warnings.showwarning)
    token = _COLLECTOR.set(collect)
    try:
        yield
    finally:
        _COLLECTOR.reset(token)
