"""What a report shows of the slowest core's simulation: its tiles, its timeline and its memories."""

import functools
import math
from collections.abc import Iterator
from typing import Any

from ascend_lab import plots
from ascend_lab.analysis.execution.simulate import Trace, can_simulate_part, simulate_core, time_beside_stated
from ascend_lab.analysis.gains import rated_time
from ascend_lab.reports.case import Case
from ascend_lab.reports.document import ReportPart, Text
from ascend_lab.reports.pictures import Pictures

_MOST_INSTRUCTIONS = 120_000  # about a second
_TIMELINE_US = 12.0  # single instructions can still be seen
_STEP_WORDS = (
    "This is one step of the slowest core: one Mmad, or the work up to one store. Each tensor is on the left, "
    "with a close-up on the right. The range 0:32 means 0 to 31."
)


def slowest_core(case: Case, name: str, pictures: Pictures) -> Iterator[ReportPart]:
    """Of the baseline or the candidate. Only the candidate gets its tiles and its memories."""
    kernel, tiling = case.sides[name]
    under, core = f" under {case.label(name)}" if case.is_variant else "", kernel.counts.slowest_core(tiling)
    count = kernel.counts.instruction_counts(tiling)[core]
    is_long = count > min(_MOST_INSTRUCTIONS * case.limit_factor, 1e6)
    if is_long and not can_simulate_part(kernel, tiling):
        yield Text(f"There is no timeline{under}, as the slowest core issues about {count:,.0f} instructions.")
        return
    if (trace := simulate_core(kernel, tiling, core, 0.0 if is_long else None)).events.empty:
        return
    is_mixed, is_candidate = kernel.core_kind == "mix", name == case.candidate_name
    window = _shared_window(case, trace) if case.has_two_kernels and not is_long else {}
    which = "instructions" if window else "first instructions"
    caption = (
        f"The slowest {'block' if is_mixed else 'core'}'s {which}{under}{f', of about {count:,.0f}' * bool(is_long)}"
    )
    height_inches = 4.0 if is_mixed else 2.6
    timeline = functools.partial(plots.timeline, trace, **window)
    yield pictures.of(f"{caption} (estimated)", timeline, height_inches + 0.9, height_inches)
    if is_candidate:
        plot = functools.partial(plots.occupancy, trace, brief=True, **window)
        height_inches = 1.3 if kernel.core_kind == "vector" else 2.3
        yield pictures.of("The bytes in use at the same time (estimated)", plot, height_inches + 0.5, height_inches)
    stated_us, is_simulated = rated_time(kernel, tiling)
    source = "simulating a sample of the tiles" if is_simulated else "a quicker estimate"
    yield Text(time_beside_stated(trace, math.nan if trace.summary["faulty"] else stated_us, source))
    if is_candidate and trace.steps(core):
        yield pictures.of(f"Tiles of {case.label(name)} (exact)", functools.partial(plots.tiles, trace, core), 5.4, 4.6)
        yield Text(_STEP_WORDS)


def _shared_window(case: Case, trace: Trace) -> dict[str, Any]:
    """One scale for two kernels, and past the start, which says little of the rest."""
    longest_us = max(each["core_time_us"].fillna(0).max().item() for each in case.both.values())
    span_us = min(1.02 * longest_us, _TIMELINE_US)
    start_us = round(max(trace.events["end_us"].max() - span_us, 0) / 2)
    return {"start_us": start_us, "end_us": start_us + span_us}
