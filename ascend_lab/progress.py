"""Progress bars for long work."""

from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")

_QUIET_SECONDS = 1.5


def with_progress(items: Iterable[Item], total: int, what: str) -> Iterable[Item]:
    """The bar appears only once the work has proved long, and goes when it is done. TQDM_DISABLE=1 hides it."""
    if total < 2:
        return items
    from tqdm.auto import tqdm  # in a notebook this loads the widgets

    return tqdm(items, what, total, leave=False, delay=_QUIET_SECONDS)
