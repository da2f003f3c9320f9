"""Refuses work that would not fit in this computer's memory, before any of it is allocated."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

import psutil

from ascend_lab._util.units import format_bytes
from ascend_lab.errors import ProblemError

_TRIFLE_BYTES = 2**25  # asking the system would cost a small run a tenth of its time


def usable_bytes() -> int:
    """A container or a ulimit may allow far less than the machine has free."""
    free, process = psutil.virtual_memory().available, psutil.Process()
    if hasattr(psutil, "RLIMIT_AS") and (cap := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free = min(free, cap - process.memory_info().vms)
    if limit := _container_bytes():
        free = min(free, limit - process.memory_info().rss)
    return int(0.9 * max(free, 0))


@functools.cache
def _container_bytes() -> int | None:
    for path in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            return int(Path(path).read_bytes())
    return None


def require_memory(what: str, needed_bytes: int, advice: Callable[[], str] = str) -> None:
    if needed_bytes > _TRIFLE_BYTES and needed_bytes > (usable := usable_bytes()):
        message = f"{what} would take {format_bytes(needed_bytes)} of memory, and {format_bytes(usable)} is free."
        raise ProblemError(f"{message} {advice()}".rstrip(), "too_large")
