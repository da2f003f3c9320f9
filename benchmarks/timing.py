"""How the benchmarks time a call, and what they report."""

import statistics
import time
import tracemalloc
from typing import NamedTuple

CHIP = "910B2"


class Score(NamedTuple):
    job: str
    target: str
    measured: str
    met: bool | None = None  # None without a target, or without its peer


def median_ms(call, repeats=7, warm_seconds=0.5):
    # A virtual machine's first touch of fresh memory is slow, and the other library's threads may still spin.
    warm_at = time.perf_counter() + warm_seconds
    call()
    while time.perf_counter() < warm_at:
        call()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def side_by_side_ms(*calls, repeats=7):
    """Each call's best median of three turns. A virtual machine's host can take seconds to back fresh memory."""
    turns = [[median_ms(call, repeats, 0.25) for call in calls] for _ in range(3)]
    return [min(times) for times in zip(*turns, strict=True)]


def peak_bytes(call):
    """Of Python's and NumPy's allocations."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def span(values, digits=1):
    return f"{min(values):,.{digits}f} to {max(values):,.{digits}f}"


def table(*headings):
    print(f"\n| {' | '.join(headings)} |\n|{'---|' * len(headings)}")


def row(*cells):
    print(f"| {' | '.join(f'{cell:,.2f}' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True)
