"""A study's report, part by part."""

import functools
import math
from collections.abc import Iterator, Sequence

import pandas as pd

from ascend_lab import plots
from ascend_lab._util.progress import with_progress
from ascend_lab._util.units import format_bytes
from ascend_lab.analysis.calibration.measured import Measured
from ascend_lab.analysis.gains import struct_saved_us
from ascend_lab.analysis.side_by_side import kernel_label, named_kernel
from ascend_lab.analysis.sides import default_kernel
from ascend_lab.analysis.whole_call import whole_speedup
from ascend_lab.errors import ProblemError
from ascend_lab.formats.export.export import left_out_lines
from ascend_lab.formats.study.study import HOST_RULE, Study
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL
from ascend_lab.reports import variant, verdict
from ascend_lab.reports.case import Case
from ascend_lab.reports.document import Heading, Picture, Points, ReportPart, Table, Text
from ascend_lab.reports.first_screen import beside_verdict, changes_in_many
from ascend_lab.reports.pictures import Pictures
from ascend_lab.reports.sections import Sections

_IN_DETAIL, _MOST_UNFOLDED = 3, 6
_NOT_MODELLED = (
    "Each time is of one launch alone, unless it is said to include layout conversions. It leaves out the host's "
    "time, other kernels that share the chip or its L2, bank conflicts, instruction-cache misses and throttling. "
    "Another CANN release may tile differently."
)


def parts_of(study: Study, thorough: bool) -> Iterator[ReportPart]:
    measured = Measured(study.measurements, study.chip)
    cases, refused = _cases(study, measured, thorough)
    shown = sorted((case for case in cases if not case.failed), key=_interest)[:_IN_DETAIL]
    pictures, has_many = Pictures("figure"), len(cases) > 1
    details = [
        (list(beside_verdict(case, pictures)), list(Sections(case, pictures, 2 + has_many)))
        for case in with_progress(shown, len(shown), "Reporting")
    ]
    if len(study.problems) == len(shown) == 1:
        yield verdict.of_one(cases[0], measured.rows)
    else:
        yield verdict.of_many(cases, shown, refused, study.is_one_workload, measured.rows)
    if has_many:
        yield _first_picture(cases, study.is_one_workload, pictures)
        yield from changes_in_many(cases)
    elif details:
        yield from details[0][0]
    if study.notes:
        yield from (Heading("Notes"), Text(study.notes))
    if refused:
        yield from (
            Heading("Left out"),
            Text("\n".join(left_out_lines({name: str(why) for name, why in refused.items()}))),
        )
    yield from _subject(study, cases)
    if has_many:
        yield from _overview(cases, len(shown), study.is_one_workload, pictures)
    for case, (first_screen, parts) in zip(shown, details, strict=True):
        if has_many:
            yield from (Heading(f"In detail: {case.name}"), Text(case.kernel.problem.describe()))
            yield from (verdict.of_one(case)._replace(is_verdict=False), *first_screen)
        yield from parts
    yield from (Heading("Measured times"), _measurements(study, measured, cases))
    yield from variant.how_to_apply(cases, refused)
    yield from (Heading("What is not modelled"), Text(_NOT_MODELLED), *variant.limits(cases))


def _cases(study: Study, measured: Measured, thorough: bool) -> tuple[list[Case], dict[str, ProblemError]]:
    """A problem that the chip or its kernel cannot run stops no other. It is given by name, with the reason."""
    cases, refused = [], {}
    for name, calls in zip(study.problems.names, study.problems.calls, strict=True):
        try:
            cases.append(Case(study, measured, name, calls, thorough))
        except ProblemError as refusal:
            refused[name] = refusal
    if not cases:
        raise next(iter(refused.values()))
    return cases, refused


def _interest(case: Case) -> tuple[bool, bool, bool, float]:
    """An error, then a measured regression, then a predicted one, then the largest change."""
    before_us, after_us = case.best_known_us
    change = case.calls * abs(before_us - after_us) if case.has_speedup else 0
    return not case.errors, not case.measured_slowdowns, not case.is_slower, -change


def _subject(study: Study, cases: Sequence[Case]) -> Iterator[ReportPart]:
    chip, kernels = study.chip, [side.kernel for case in cases for side in (case.old, case.new)]
    memories = dict.fromkeys(memory for kernel in kernels for memory in kernel.memories)
    sizes = ", ".join(f"{memory} {chip.capacity_bytes(memory):,} B" for memory in memories)
    cores = f"{chip.cube_cores} cube and {chip.vector_cores} vector cores at {chip.clock_mhz:g} MHz"
    what = f"{len(cases)} problems, called {sum(case.calls for case in cases):,.0f} times in all"
    has_variants = any(case.is_variant for case in cases)
    sources = [f"{each.source} for {named_kernel(each)}" if has_variants else each.source for each in kernels]
    yield Heading("Problem and chip")
    yield Points(
        [
            ("Problem", cases[0].kernel.problem.describe() if len(cases) == 1 else what),
            ("Chip", f"Ascend {chip.name}: {cores}; {sizes}; L2 {format_bytes(chip.l2_bytes)}, taken as {chip.l2}"),
            *([("Calibration", repr(chip.calibration).partition("\n")[0])] if chip.calibration else []),
            ("Code modelled", "; ".join(dict.fromkeys(sources)) or "none"),
            ("Numbers", "Exact ones are counted from the kernel's loops, or given. Estimated ones, which include every "
             "predicted time and speed-up, come from the time model. Measured ones were supplied by the author."),
        ]
    )  # fmt: skip


def _comparison(cases: Sequence[Case]) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "name": case.name,
            "calls": case.calls,
            "baseline_time_us": case.before_us,
            "candidate_time_us": case.after_us,
            "speedup": case.speedup,
            "within_error": case.trust.within_error,
            "accuracy": case.after.attrs["accuracy"],
        }
        for case in cases
    )


def _first_picture(cases: Sequence[Case], is_one_workload: bool, pictures: Pictures) -> Picture:
    """Separate problems have no time in common."""
    if not is_one_workload:
        return _speedups(cases, False, pictures)
    height_inches = 1.5 + 0.27 * min(len(cases), plots.comparison.MOST_BY_TIME)
    plot = functools.partial(plots.workload_time, _comparison(cases))
    return pictures.of("Where the time goes (estimated)", plot, height_inches)


def _speedups(cases: Sequence[Case], with_total: bool, pictures: Pictures) -> Picture:
    height_inches = 1.4 + 0.14 * len(cases) if len(cases) <= plots.comparison.MOST_NAMED else 3.6
    caption, is_measured = "Speed-ups (estimated)", any(case.change for case in cases)
    if is_measured:
        caption += ". The measured ones in the table below outrank them."
    plot = functools.partial(plots.speedups, _comparison(cases), total=with_total and not is_measured)
    return pictures.of(caption, plot, height_inches + 0.8, height_inches if with_total else 0)


def _overview(cases: Sequence[Case], in_detail: int, with_total: bool, pictures: Pictures) -> Iterator[ReportPart]:
    table, is_measured = _comparison(cases), any(case.change for case in cases)
    yield Heading("All problems")
    if with_total:
        yield _speedups(cases, True, pictures)
    estimated = {"baseline_time_us": "baseline µs", "candidate_time_us": "candidate µs", "speedup": "speed-up"}
    table = table[["name", "calls", *estimated]].rename(
        columns={key: f"{name} (estimated)" for key, name in estimated.items()}
    )
    if is_measured:
        table.insert(2, "speed-up (measured)", [case.change.speedup if case.change else math.nan for case in cases])
    if any(case.old_conversion_us + case.conversion_us > 0 for case in cases):
        table["speed-up with conversions (estimated)"] = [
            whole_speedup(case.before_us + case.old_conversion_us, case.after_us + case.conversion_us, 0)
            for case in cases
        ]
    if any(saved_us := [struct_saved_us(case.old.kernel, case.kernel) for case in cases]):
        table["µs saved by the struct (estimated)"] = saved_us
    table["traffic × (exact)"] = [
        (case.after["gm_traffic_bytes"] / case.before["gm_traffic_bytes"]).item() for case in cases
    ]
    table["findings"] = [
        "a rule failed" if case.failed else ", ".join(each.rule for each in case.findings) for case in cases
    ]
    table = table if table["findings"].any() else table.drop(columns="findings")
    table.insert(1, "problem", [case.kernel.problem.describe() for case in cases])
    order = sorted(range(len(cases)), key=lambda at: _interest(cases[at]))
    yield Table("Every problem, regressions first", table.iloc[order], is_folded=len(cases) > _MOST_UNFOLDED)
    if in_detail < len(cases):
        yield Text(f"Of these, {in_detail} follow in detail. The others' values were not verified.")


def _measurements(study: Study, measured: Measured, cases: Sequence[Case]) -> ReportPart:
    if not measured.rows:
        return Text("None were given.")
    by_problem = {case.kernel.problem.using(DEFAULT_KERNEL): case for case in reversed(cases)}
    by_problem |= {case.kernel.problem: case for case in reversed(cases)}
    lines = []
    for each, setting, predicted_us, outlier in measured.rows:
        case = by_problem.get(each.problem)
        sides = case.sides if case else {}
        named = {side.tiling: name for name, side in sides.items() if side.kernel.problem == each.problem}
        label = each.name or (case.name if case and len(cases) > 1 else each.label)
        if setting.chip != study.chip.name:
            label += f", on a {setting.chip}"
        elif setting != measured.usual_setting:
            label += f" ({setting.words})"
        own_name = HOST_RULE if each.problem.is_variant else "vendor"
        tiling = own_name if each.tiling is None else named.get(each.tiling, "another")
        kernel = (
            each.problem.kernel_name
            if each.problem.is_variant or not case
            else kernel_label(default_kernel(case.kernel))
        )
        error_percent = 100 * (predicted_us / each.time_us - 1)
        lines.append((label, kernel, tiling, each.time_us, predicted_us, error_percent, outlier))
    columns = [
        "launch",
        "kernel",
        "tiling",
        "µs (measured)",
        "predicted µs (estimated)",
        "error % (estimated)",
        "outlier",
    ]
    table = pd.DataFrame(lines, columns=columns)
    table = table if any(each.is_variant for each in study.every_problem) else table.drop(columns="kernel")
    outliers = frozenset(number for number, row in enumerate(measured.rows) if row.outlier)
    return Table("Measured against predicted", table if outliers else table.drop(columns="outlier"), None, outliers)
