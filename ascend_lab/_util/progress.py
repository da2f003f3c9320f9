"""Progress of long work: a bar, or a listener that can also stop it."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from tqdm import tqdm

Item = TypeVar("Item")

_QUIET_SECONDS = 1.0

# Gets what is being done, the items finished and their total (0 if unknown), in place of the bar.
# It stops the work by raising.
LISTENER: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


def with_progress(items: Iterable[Item], total: int, what: str) -> Iterable[Item]:
    return _listened_to(items, total, what) if total < 2 or LISTENER.get() else new_bar(items, total, what)


def new_bar(items: Iterable[Any] | None, total: int, what: str, **look: Any) -> "tqdm[Any]":
    """It appears only once the work has proved long, and goes when it is done.

    A log file gets none. TQDM_DISABLE=1 hides it everywhere.
    """
    from tqdm.auto import tqdm  # in a notebook this loads the widgets

    disable = bool(os.environ.get("TQDM_DISABLE")) or None
    return tqdm(items, what, total, leave=False, delay=_QUIET_SECONDS, disable=disable, **look)


def _listened_to(items: Iterable[Item], total: int, what: str) -> Iterator[Item]:
    listener = LISTENER.get()
    for done, item in enumerate(items):
        if listener:
            listener(what, done, total)
        yield item
