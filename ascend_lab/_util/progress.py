"""Progress of long work: a bar, or a listener that can also stop it."""

from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from typing import TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 1.5

# Gets what is being done, the items finished and their total (0 if unknown), in place of the bar.
# It stops the work by raising.
LISTENER: ContextVar[Callable[[str, int, int], None] | None] = ContextVar("listener", default=None)


def with_progress(items: Iterable[Item], total: int, what: str) -> Iterable[Item]:
    """The bar appears only once the work has proved long, and goes when it is done. TQDM_DISABLE=1 hides it."""
    if total < 2 or LISTENER.get():
        return _listened_to(items, total, what)
    from tqdm.auto import tqdm  # in a notebook this loads the widgets

    return tqdm(items, what, total, leave=False, delay=_QUIET_SECONDS)


def _listened_to(items: Iterable[Item], total: int, what: str) -> Iterator[Item]:
    listener = LISTENER.get()
    for done, item in enumerate(items):
        if listener:
            listener(what, done, total)
        yield item
