"""Refuses work that would not fit in this computer's memory, before any of it is allocated."""

from collections.abc import Callable

import psutil

from ascend_lab.errors import ProblemError
from ascend_lab.units import format_bytes


def usable_bytes() -> int:
    return int(0.9 * psutil.virtual_memory().available)


def require_memory(what: str, needed_bytes: int, advice: Callable[[], str] = str) -> None:
    if needed_bytes > (usable := usable_bytes()):
        message = f"{what} would take {format_bytes(needed_bytes)} of memory, and {format_bytes(usable)} is free."
        raise ProblemError(f"{message} {advice()}".rstrip(), "too_large")
