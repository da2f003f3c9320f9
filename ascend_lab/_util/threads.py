"""Work that releases the GIL, spread over this computer's processors."""

import functools
import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from ascend_lab._util.progress import LISTENER

Item = TypeVar("Item")

THREADS = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def in_parallel(work: Callable[[Item], object], items: Iterable[Item]) -> None:
    """The caller takes items too, so it never waits for a helper that is busy with another call."""
    items, listener = list(items), LISTENER.get()
    pending = enumerate(items)

    def take_items(report: Callable[[str, int, int], None] | None = None) -> None:
        try:
            for started, item in pending:
                if report:
                    report("Computing", started, len(items))
                work(item)
        finally:
            deque(pending, maxlen=0)  # after an error or an interrupt, nothing more is started

    helpers = [_pool(os.getpid()).submit(take_items) for _ in range(min(THREADS, len(items)) - 1)]
    try:
        take_items(listener)
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child inherits none of its parent's threads."""
    return ThreadPoolExecutor(THREADS - 1, "ascend_lab")
