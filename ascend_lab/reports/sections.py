"""The sections that a report gives to one problem."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from ascend_lab import plots
from ascend_lab.analysis import side_by_side
from ascend_lab.analysis.execution.simulate import can_simulate_part, simulate_core
from ascend_lab.analysis.gains import rated_time
from ascend_lab.analysis.side_by_side import named_kernel
from ascend_lab.analysis.sides import Side, baseline_side
from ascend_lab.analysis.sweeps.sweep import axes_around, sweep
from ascend_lab.analysis.tuning.causes import causes_of_change
from ascend_lab.analysis.tuning.tune import tune
from ascend_lab.analysis.whole_call import CONVERSION_ACCURACY, conversion_times_us
from ascend_lab.analysis.workload import free_name
from ascend_lab.errors import AscendLabError
from ascend_lab.formats.study.study import HOST_RULE
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.plots.drawing import svg
from ascend_lab.reports import variant
from ascend_lab.reports.case import Case
from ascend_lab.reports.document import Heading, Picture, Points, ReportPart, Table, Text

_MOST_INSTRUCTIONS = 120_000  # about a second
_WIDTH_INCHES = 8.0
_TIMELINE_US = 12.0  # single instructions can still be seen


def _load(result: xr.Dataset, top_us: float, ax: Axes) -> None:
    """On the same scale as the other tiling's."""
    plots.core_load(result, ax=ax).set_ylim(0, top_us or 1)


class Sections:
    def __init__(self, case: Case, number: int, level: int) -> None:
        self._case, self._kernel, self._level = case, case.kernel, level
        self._launch = (case.kernel.problem, case.kernel.chip, case.candidate)
        self._pictured = list(case.both) if case.has_two_kernels else [case.candidate_name]
        self._ids = (f"figure{number}x{count}" for count in itertools.count())

    def __iter__(self) -> Iterator[ReportPart]:
        yield from variant.changes(self._case, self._level)
        for title, parts in (
            ("Tilings", self._tilings),
            ("Memory and load", self._memory_and_load),
            ("Traffic and bottleneck", self._traffic),
            ("Alternatives", self._alternatives),
            ("Verification and findings", self._verification),
        ):
            yield Heading(title, self._level)
            yield from parts()

    def _picture(self, caption: str, height_inches: float, plot: Callable[..., object]) -> Picture:
        return Picture(svg.draw(next(self._ids), _WIDTH_INCHES, height_inches, plot).svg, caption)

    def _tilings(self) -> Iterator[ReportPart]:
        case, kernel = self._case, self._kernel
        title = "Fields, under the vendor's names" if kernel.operator else "Fields"
        yield Table.of_tilings(title, side_by_side.fields(case.sides))._replace(is_stepwise=case.is_variant)
        if (
            not case.is_unchanged
            and not math.isnan(case.speedup)
            and (causes := list(causes_of_change(case.old, case.new)))
        ):
            yield Text(" ".join(["In counts, which are exact unless called predicted:", *causes]))

    def _memory_and_load(self) -> Iterator[ReportPart]:
        case = self._case
        yield Table.of_tilings("Buffers, in bytes", side_by_side.buffers(case.both))
        for name in self._pictured:
            result = case.both[name]
            height, plot = 1.7 + 0.33 * result.sizes["memory"], functools.partial(plots.footprint, result)
            yield self._picture(f"Buffers of {case.label(name)} (exact)", height, plot)
        top_us = 1.08 * max(each["core_time_us"].fillna(0).max().item() for each in case.both.values())
        for name, result in case.both.items():
            yield self._picture(
                f"Load under {case.label(name)} (estimated)", 2.7, functools.partial(_load, result, top_us)
            )
        if self._kernel.counts.is_defined(case.candidate):
            yield self._picture(
                f"Work map of {case.label(case.candidate_name)} (exact)",
                3,
                functools.partial(plots.work_map, case.after),
            )

    def _traffic(self) -> Iterator[ReportPart]:
        case = self._case
        yield Table.of_tilings("Outcomes", side_by_side.outcomes(case.sides, simulates=True))
        if math.isnan(case.after["time_us"].item()):
            return
        if case.has_two_kernels:
            yield Table.of_tilings("Busy time of each pipe, on its busiest core", side_by_side.pipe_times(case.both))
        if case.conversion_us > 0:
            yield from self._conversions()
        yield from self._roofline()
        for name in self._pictured:
            if not math.isnan(case.both[name]["time_us"].item()):
                yield from self._timeline(*case.sides[name], f" under {case.label(name)}" if case.is_variant else "")

    def _roofline(self) -> Iterator[ReportPart]:
        """The baseline's kernel is in it only if that counts the same work against the same peak."""
        case = self._case
        is_shared = not case.has_two_kernels or all(
            case.before[name].equals(case.after[name]) for name in ("rated_work", "peak_work_per_us")
        )
        if case.after["legal"] and case.after["rated_work"] > 0:
            plot = functools.partial(plots.roofline, case.both if is_shared else {case.candidate_name: case.after})
            yield self._picture("Roofline (exact work and traffic, estimated time)", 3.4, plot)

    def _timeline(self, kernel: Kernel[Any, Any], tiling: Tiling, under: str) -> Iterator[ReportPart]:
        core = kernel.counts.slowest_core(tiling)
        count = kernel.counts.instruction_counts(tiling)[core]
        is_long = count > min(_MOST_INSTRUCTIONS * self._case.limit_factor, 1e6)
        if is_long and can_simulate_part(kernel, tiling):
            title = f"The slowest core's first instructions{under}, of about {count:,.0f} (estimated)"
            trace = simulate_core(kernel, tiling, core, start_us=0.0)
            yield self._picture(title, 2.6, functools.partial(plots.timeline, trace))
        elif is_long:
            yield Text(f"There is no timeline{under}, as the slowest core issues about {count:,.0f} instructions.")
        elif not (trace := simulate_core(kernel, tiling, core)).events.empty:
            whose, height_inches = ("block", 4.0) if kernel.core_kind == "mix" else ("core", 2.6)
            which, window = "first instructions", dict[str, Any]()
            if self._case.has_two_kernels:  # one scale for both, and past the start, which says little of the rest
                longest_us = max(each["core_time_us"].fillna(0).max().item() for each in self._case.both.values())
                span_us, end_us = min(1.02 * longest_us, _TIMELINE_US), trace.events["end_us"].max()
                start_us = round(max(end_us - span_us, 0) / 2)
                which, window = "instructions", {"start_us": start_us, "end_us": start_us + span_us}
            title = f"The slowest {whose}'s {which}{under} (estimated)"
            yield self._picture(title, height_inches, functools.partial(plots.timeline, trace, **window))

    def _conversions(self) -> Iterator[ReportPart]:
        times_us = conversion_times_us(self._kernel)
        rows = [
            (name, each.from_format, each.to_format, times_us[name]) for name, each in self._kernel.conversions.items()
        ]
        yield Table("Layout conversions", pd.DataFrame(rows, columns=["tensor", "from", "to", "µs (estimated)"]))
        yield Text(
            "PyTorch launches these beside the kernel, and no tiling changes them. "
            f"Their model is {CONVERSION_ACCURACY}."
        )

    def _alternatives(self) -> Iterator[ReportPart]:
        case, kernel = self._case, self._kernel
        listed = {case.baseline_name: case.old} if case.is_variant else case.sides  # a variant's others are its steps
        others = {name: side for name, side in listed.items() if not side.is_same(case.new)}

        def offer(name: str, side: Side) -> None:
            if not any(map(side.is_same, case.sides.values())):
                others[free_name(name, others)] = side

        if case.is_variant:
            usual = baseline_side(kernel)
            offer(named_kernel(usual.kernel), usual)
            with contextlib.suppress(AscendLabError):
                tuned = tune(usual.kernel.problem, kernel.chip).tiling
                offer(f"{named_kernel(usual.kernel)}, tuned", Side(usual.kernel, tuned))
            offer(HOST_RULE, Side(kernel, kernel.planner.vendor_tiling()))
        axes = axes_around(kernel, case.candidate) if case.is_searched else {}
        if not math.isnan(case.after_us) and any(len(values) > 1 for values in axes.values()):
            around = functools.partial(plots.sweep, sweep(*self._launch, **axes), current=case.candidate.as_dict())
            yield self._picture(f"Around “{case.candidate_name}”, which is marked as current (estimated)", 3.8, around)
        if case.is_searched:
            with contextlib.suppress(AscendLabError):
                for rank, each in enumerate(tune(kernel.problem, kernel.chip).shortlist["tiling"], 1):
                    offer(f"tuner's no. {rank}", Side(kernel, each))
        else:
            yield Text(
                "No search for a better tiling was run, as each is slow to simulate. "
                "A thorough report runs one (--thorough)."
            )
        for name, values in axes.items():
            if larger := [value for value in values if value > getattr(case.candidate, name)]:
                others[f"only a larger {name}"] = Side(kernel, case.candidate.replace(**{name: larger[0]}))
        rows = [(name, *self._reasons(side)) for name, side in others.items()]
        columns = ["alternative", "differs in", "µs (estimated)", "why not"]
        yield Table("Alternatives rejected", pd.DataFrame(rows, columns=columns))

    def _reasons(self, side: Side) -> tuple[str, float, str]:
        case, (kernel, other) = self._case, side
        time_us, known = rated_time(kernel, other).time_us, {finding.rule for finding in case.findings}
        faults = [f"{each.severity} {each.rule}" for each in kernel.counts.findings(other) if each.rule not in known]
        is_faulty = case.after["faulty"] or kernel.counts.load(other).faulty_score is not None
        measured = [] if is_faulty else case.measured.changes(side, case.new)
        basis, ratio = ("measured", measured[0].speedup) if measured else ("predicted", time_us / case.after_us)
        reasons, change = faults[:2], 100 * (ratio - 1)
        if abs(change) < 0.05:
            reasons.append(f"{basis} no faster")
        elif not math.isnan(change):
            reasons.append(f"{basis} {abs(change):.1f} % {'slower' if change > 0 else 'FASTER'}")
        elif not reasons and not case.after["legal"]:
            reasons.append("illegal too" if math.isnan(time_us) else "none: it is LEGAL")
        return side_by_side.differences(side, case.new), time_us, "; ".join(reasons)

    def _verification(self) -> Iterator[ReportPart]:
        yield Text(self._case.verification[1])
        found = [
            (f"{name}: {finding.severity} {finding.rule}", finding.message)
            for name, side in self._case.sides.items()
            for finding in (self._case.findings if side is self._case.new else side.kernel.counts.findings(side.tiling))
        ]
        yield Points(found) if found else Text("No tiling has a finding.")
