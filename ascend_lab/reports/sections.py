"""The sections that a report gives to one problem."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterator

import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from ascend_lab import plots
from ascend_lab.analysis import side_by_side
from ascend_lab.analysis.execution.simulate import can_simulate_part, simulate_core
from ascend_lab.analysis.gains import rated_time
from ascend_lab.analysis.sweeps.sweep import axes_around, sweep
from ascend_lab.analysis.tuning.tune import tune
from ascend_lab.analysis.whole_call import CONVERSION_ACCURACY, conversion_times_us
from ascend_lab.errors import AscendLabError
from ascend_lab.kernels.base.tiling import Tiling, value_text
from ascend_lab.plots import svg
from ascend_lab.reports.case import Case
from ascend_lab.reports.document import Heading, Picture, Points, ReportPart, Table, Text

_MOST_INSTRUCTIONS = 120_000  # about a second
_WIDTH_INCHES = 8.0


def _load(result: xr.Dataset, top_us: float, ax: Axes) -> None:
    """On the same scale as the other tiling's."""
    plots.core_load(result, ax=ax).set_ylim(0, top_us or 1)


class Sections:
    def __init__(self, case: Case, number: int, level: int) -> None:
        self._case, self._kernel, self._level = case, case.kernel, level
        self._launch = (case.kernel.problem, case.kernel.chip, case.candidate)
        self._ids = (f"figure{number}x{count}" for count in itertools.count())

    def __iter__(self) -> Iterator[ReportPart]:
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
        yield Table.of_tilings(title, side_by_side.fields(case.sides))
        if case.candidate != case.baseline and not math.isnan(case.speedup):
            loads = (kernel.counts.load(tiling) for tiling in (case.baseline, case.candidate))
            yield Text(
                " ".join(
                    [
                        "In counts, which are exact unless called predicted:",
                        *kernel.tuner.explain(case.baseline, case.candidate, *loads),
                    ]
                )
            )

    def _memory_and_load(self) -> Iterator[ReportPart]:
        case, rows = self._case, {}
        for name, result in case.both.items():
            column = {}
            for memory in result["memory"].values:
                here = result.isel(buffer=result["buffer_memory"].values == memory)
                for buffer, count, size in zip(
                    *(here[each].values for each in ("buffer", "buffer_count", "buffer_bytes")), strict=True
                ):
                    column[f"{memory}: {buffer}", "exact"] = f"{count} × {size:,}" if count else "none"
                used, room = (result[f"memory_{each}_bytes"].sel(memory=memory).item() for each in ("used", "capacity"))
                column[f"{memory} in all, of {room:,}", "exact"] = (
                    f"{used:,.0f} (overflows)" if used > room else f"{used:,.0f}"
                )
            rows[name] = column
        yield Table.of_tilings("Buffers, in bytes", pd.DataFrame(rows).fillna("").rename_axis(["what", "basis"]))
        height = 1.7 + 0.33 * case.after.sizes["memory"]
        yield self._picture(
            f"Buffers of “{case.candidate_name}” (exact)", height, functools.partial(plots.footprint, case.after)
        )
        top_us = 1.08 * max(each["core_time_us"].fillna(0).max().item() for each in case.both.values())
        for name, result in case.both.items():
            yield self._picture(f"Load under “{name}” (estimated)", 2.7, functools.partial(_load, result, top_us))
        if self._kernel.counts.is_defined(case.candidate):
            yield self._picture(
                f"Work map of “{case.candidate_name}” (exact)", 3, functools.partial(plots.work_map, case.after)
            )

    def _traffic(self) -> Iterator[ReportPart]:
        case = self._case
        yield Table.of_tilings("Outcomes", side_by_side.outcomes(case.sides, simulates=True))
        if math.isnan(case.after["time_us"].item()):
            return
        if case.conversion_us > 0:
            yield from self._conversions()
        if case.after["legal"] and case.after["rated_work"] > 0:
            yield self._picture(
                "Roofline (exact work and traffic, estimated time)", 3.4, functools.partial(plots.roofline, case.both)
            )
        core = self._kernel.counts.slowest_core(case.candidate)
        count = self._kernel.counts.instruction_counts(case.candidate)[core]
        is_long = count > min(_MOST_INSTRUCTIONS * case.limit_factor, 1e6)
        if is_long and can_simulate_part(self._kernel, case.candidate):
            title = f"The slowest core's first instructions, of about {count:,.0f} (estimated)"
            trace = simulate_core(self._kernel, case.candidate, core, start_us=0.0)
            yield self._picture(title, 2.6, functools.partial(plots.timeline, trace))
        elif is_long:
            yield Text(f"There is no timeline, as the slowest core issues about {count:,.0f} instructions.")
        elif not (trace := simulate_core(self._kernel, case.candidate, core)).events.empty:
            whose, height_inches = ("block", 4.0) if self._kernel.core_kind == "mix" else ("core", 2.6)
            title = f"The slowest {whose}'s first instructions (estimated)"
            yield self._picture(title, height_inches, functools.partial(plots.timeline, trace))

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
        others = {name: tiling for name, tiling in case.tilings.items() if tiling != case.candidate}
        axes = axes_around(kernel, case.candidate)
        if not math.isnan(case.after_us):
            around = functools.partial(plots.sweep, sweep(*self._launch, **axes), current=case.candidate.as_dict())
            yield self._picture(f"Around “{case.candidate_name}”, which is marked as current (estimated)", 3.8, around)
        with contextlib.suppress(AscendLabError):
            shortlist = tune(kernel.problem, kernel.chip).shortlist["tiling"]
            others |= {
                f"tuner's no. {rank}": each
                for rank, each in enumerate(shortlist, 1)
                if each not in case.tilings.values()
            }
        for name, values in axes.items():
            if larger := [value for value in values if value > getattr(case.candidate, name)]:
                others[f"only a larger {name}"] = case.candidate.replace(**{name: larger[0]})
        rows = [(name, *self._reasons(tiling)) for name, tiling in others.items()]
        columns = ["alternative", "differs in", "µs (estimated)", "why not"]
        yield Table("Alternatives rejected", pd.DataFrame(rows, columns=columns))

    def _reasons(self, other: Tiling) -> tuple[str, float, str]:
        case, kernel = self._case, self._kernel
        moved = [name for name in kernel.fields if getattr(other, name) != getattr(case.candidate, name)]
        time_us, known = rated_time(kernel, other).time_us, {finding.rule for finding in case.findings}
        differs = ", ".join(f"{other.vendor_name(name)}={value_text(getattr(other, name))}" for name in moved[:5])
        faults = [f"{each.severity} {each.rule}" for each in kernel.counts.findings(other) if each.rule not in known]
        is_faulty = case.after["faulty"] or kernel.counts.load(other).faulty_score is not None
        measured = [] if is_faulty else case.measured.changes(kernel.problem, other, case.candidate)
        basis, ratio = ("measured", measured[0].speedup) if measured else ("predicted", time_us / case.after_us)
        reasons, change = faults[:2], 100 * (ratio - 1)
        if abs(change) < 0.05:
            reasons.append(f"{basis} no faster")
        elif not math.isnan(change):
            reasons.append(f"{basis} {abs(change):.1f} % {'slower' if change > 0 else 'FASTER'}")
        elif not reasons and not case.after["legal"]:
            reasons.append("illegal too" if math.isnan(time_us) else "none: it is LEGAL")
        if len(moved) > 5:
            differs += f", and {len(moved) - 5} more"
        return differs, time_us, "; ".join(reasons)

    def _verification(self) -> Iterator[ReportPart]:
        yield Text(self._case.verification[1])
        found = [
            (f"{name}: {finding.severity} {finding.rule}", finding.message)
            for name, tiling in self._case.tilings.items()
            for finding in self._kernel.counts.findings(tiling)
        ]
        yield Points(found) if found else Text("No tiling has a finding.")
