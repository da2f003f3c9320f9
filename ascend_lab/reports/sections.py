"""The sections that a report gives to one problem."""

import contextlib
import functools
import math
from collections.abc import Iterator

import pandas as pd

from ascend_lab import plots
from ascend_lab.analysis import side_by_side
from ascend_lab.analysis.gains import rated_time
from ascend_lab.analysis.side_by_side import named_kernel
from ascend_lab.analysis.sides import Side, baseline_side
from ascend_lab.analysis.sweeps.sweep import axes_around, sweep
from ascend_lab.analysis.tuning.causes import causes_of_change
from ascend_lab.analysis.tuning.confirmation import LEAST_GAIN
from ascend_lab.analysis.tuning.tune import tune
from ascend_lab.analysis.whole_call import CONVERSION_ACCURACY, conversion_times_us
from ascend_lab.analysis.workload import free_name
from ascend_lab.errors import AscendLabError
from ascend_lab.formats.study.study import HOST_RULE
from ascend_lab.reports import variant
from ascend_lab.reports.case import Case
from ascend_lab.reports.document import Heading, Points, ReportPart, Table, Text
from ascend_lab.reports.pictures import Pictures
from ascend_lab.reports.simulation import slowest_core


class Sections:
    def __init__(self, case: Case, pictures: Pictures, level: int) -> None:
        self._case, self._kernel, self._level = case, case.kernel, level
        self._launch = (case.kernel.problem, case.kernel.chip, case.candidate)
        self._pictured = list(case.both) if case.has_two_kernels else [case.candidate_name]
        self._pictures = pictures

    def __iter__(self) -> Iterator[ReportPart]:
        yield from variant.changes(self._case, self._level)
        for title, parts in (
            ("Tilings", self._tilings),
            ("Memory and cores", self._memory_and_cores),
            ("The slowest core", self._slowest_core),
            ("Traffic and bottleneck", self._traffic),
            ("Alternatives", self._alternatives),
            ("Verification and findings", self._verification),
        ):
            if shown := list(parts()):
                yield from (Heading(title, self._level), *shown)

    def _tilings(self) -> Iterator[ReportPart]:
        case, kernel = self._case, self._kernel
        if (
            not case.is_unchanged
            and not math.isnan(case.speedup)
            and (causes := list(causes_of_change(case.old, case.new)))
        ):
            yield Text(" ".join(["In counts, which are exact unless called predicted:", *causes]))
        title = "Fields, under the vendor's names" if kernel.operator else "Fields"
        yield Table.of_tilings(title, side_by_side.fields(case.sides), True)._replace(is_stepwise=case.is_variant)

    def _memory_and_cores(self) -> Iterator[ReportPart]:
        case = self._case
        for name, result in case.both.items():
            plot, rows = functools.partial(plots.footprint, result), result.sizes["memory"]
            yield self._pictures.of(f"Buffers of {case.label(name)} (exact)", plot, 1.35 + 0.3 * rows)
        if self._kernel.counts.is_defined(case.candidate):
            plot = functools.partial(plots.work_map, case.after)
            yield self._pictures.of(f"Work map of {case.label(case.candidate_name)} (exact)", plot, 2.85)
        yield Table.of_tilings("Buffers, in bytes", side_by_side.buffers(case.both), True)

    def _slowest_core(self) -> Iterator[ReportPart]:
        if not math.isnan(self._case.after["time_us"].item()):
            for name in self._pictured:
                if not math.isnan(self._case.both[name]["time_us"].item()):
                    yield from slowest_core(self._case, name, self._pictures)

    def _traffic(self) -> Iterator[ReportPart]:
        case = self._case
        has_time = not math.isnan(case.after["time_us"].item())
        yield from self._roofline() if has_time else ()
        yield Table.of_tilings("Outcomes", side_by_side.outcomes(case.sides, simulates=True), has_time)
        if has_time and case.has_two_kernels:
            pipes = side_by_side.pipe_times(case.both)
            yield Table.of_tilings("Busy time of each pipe, on its busiest core", pipes, True)
        if has_time and case.conversion_us > 0:
            yield from self._conversions()

    def _roofline(self) -> Iterator[ReportPart]:
        """The baseline's kernel is in it only if that counts the same work against the same peak."""
        case = self._case
        is_shared = not case.has_two_kernels or all(
            case.before[name].equals(case.after[name]) for name in ("rated_work", "peak_work_per_us")
        )
        if case.after["legal"] and case.after["rated_work"] > 0:
            plot = functools.partial(plots.roofline, case.both if is_shared else {case.candidate_name: case.after})
            yield self._pictures.of("Roofline (exact work and traffic, estimated time)", plot, 3.5)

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
            yield self._pictures.of(
                f"Around “{case.candidate_name}”, which is marked as current (estimated)", around, 4
            )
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
        rated = [(name, *self._reasons(side)) for name, side in others.items()]
        columns = ["alternative", "differs in", "µs (estimated)"]
        if better := [row[:-1] for row in rated if row[-1]]:
            yield Table("Alternatives that look better", pd.DataFrame(better, columns=[*columns, "why"]))
        rejected = pd.DataFrame([row[:-1] for row in rated if not row[-1]], columns=[*columns, "why not"])
        yield Table("Alternatives rejected", rejected, is_folded=True)

    def _reasons(self, side: Side) -> tuple[str, float, str, bool]:
        """How it differs, its time, what speaks against it or for it, and whether it is the better one."""
        case, (kernel, other) = self._case, side
        time_us, known = rated_time(kernel, other).time_us, {finding.rule for finding in case.findings}
        faults = [f"{each.severity} {each.rule}" for each in kernel.counts.findings(other) if each.rule not in known]
        is_faulty = case.after["faulty"] or kernel.counts.load(other).faulty_score is not None
        measured = [] if is_faulty else case.measured.changes(side, case.new)
        basis, ratio = ("measured", measured[0].speedup) if measured else ("predicted", time_us / case.after_us)
        reasons, change = faults[:2], 100 * (ratio - 1)
        is_better = not faults and change < -100 * LEAST_GAIN
        if abs(change) < 0.05:
            reasons.append(f"{basis} no faster")
        elif not math.isnan(change):
            but = "" if change > 0 or is_better else "although " if faults else "too small a gain: "
            reasons.append(f"{but}{basis} {abs(change):.1f} % {'slower' if change > 0 else 'faster'}")
        elif not reasons and not case.after["legal"]:
            is_better = not math.isnan(time_us)
            reasons.append("it is legal" if is_better else "illegal too")
        return side_by_side.differences(side, case.new), time_us, "; ".join(reasons), is_better

    def _verification(self) -> Iterator[ReportPart]:
        yield Text(self._case.verification[1])
        found = [
            (f"{name}: {finding.severity} {finding.rule}", finding.message)
            for name, side in self._case.sides.items()
            for finding in (self._case.findings if side is self._case.new else side.kernel.counts.findings(side.tiling))
        ]
        yield Points(found) if found else Text("No tiling has a finding.")
