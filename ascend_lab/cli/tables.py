"""What the commands print, as tables or JSON."""

import json
import math
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from ascend_lab.analysis import side_by_side
from ascend_lab.analysis.analyze import analysis_of
from ascend_lab.analysis.calibration.measured import Measured
from ascend_lab.analysis.execution.spot_check import spot_check
from ascend_lab.analysis.gains import Totals, rated_time, struct_saved_us, struct_words, total_struct_words, totals
from ascend_lab.analysis.side_by_side import named_kernel
from ascend_lab.analysis.sides import Side, baseline_side
from ascend_lab.analysis.sweeps.kernel_axis import KERNEL_AXIS
from ascend_lab.analysis.sweeps.sweep import sweep
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.tuning.tune import tune
from ascend_lab.cli import own_kernels
from ascend_lab.cli.subject import TRAFFIC, UNSUPPORTED, CommandInput, assignments, axis
from ascend_lab.errors import ArgumentError, TilingError
from ascend_lab.formats.export.export import left_out_lines
from ascend_lab.formats.study.study import BASELINE, HOST_RULE, Study
from ascend_lab.workloads import presets

_WHOLE_WITHIN_SECONDS = 5


def say(data: Any, text: str, as_json: bool) -> None:
    print(json.dumps(_plain(data), indent=2, default=str) if as_json else text)


def show(table: pd.DataFrame, as_json: bool, columns: Sequence[str] = ()) -> None:
    if as_json:
        say(table.to_dict("records"), "", as_json)
        return
    print(_as_text(table[list(columns or table.columns)]))


def _as_text(table: pd.DataFrame) -> str:
    """Numbers stand on the right of their column, and words on the left."""
    cells, words = table.map(_cell), table.select_dtypes(exclude="number").columns
    first = table.columns[0]
    # pandas puts every column on the right, except the index. So names become the index, and other words are padded.
    if first in words:
        cells = cells.set_index(first).rename_axis(index=None, columns=first)
    else:
        cells.index = pd.Index([""] * len(cells))
    headings = []
    for name in cells:
        heading = str(name)
        if name in words:
            width = max(len(heading), cells[name].str.len().max())
            cells[name], heading = cells[name].str.ljust(width), heading.ljust(width)
        headings.append(f" {heading}")  # pandas puts this space only before the cells
    # A Chinese character takes two columns. Measuring that is slow, and only a sweep, which has no names, is long.
    with pd.option_context("display.unicode.east_asian_width", first in words):
        text = cells.to_string(header=headings)
    return textwrap.dedent("\n".join(line.rstrip() for line in text.split("\n")))


def _cell(value: Any) -> str:
    if pd.isna(value):
        return "-"
    return f"{value:,.2f}".removesuffix(".00") if isinstance(value, float) else str(value)


def _plain(data: Any) -> Any:
    """JSON has no NaN."""
    if isinstance(data, dict):
        return {key: _plain(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_plain, data))
    return None if isinstance(data, float) and not math.isfinite(data) else data


def workloads() -> pd.DataFrame:
    rows = [(name, "preset", text) for name, text in presets.catalogue()["problem"].items()]
    rows += [(name, "network", f"{row['layers']} conv3d layers") for name, row in presets.networks().iterrows()]
    rows += [(name, "model", f"{row['dim_tp1']} channels") for name, row in presets.models().iterrows()]
    rows += [(TRAFFIC, "traffic", "generated serving steps, as in traffic:mode=mixed,steps=20,prompts=code")]
    return pd.DataFrame(rows, columns=["name", "kind", "description"])


def _with_unsupported(subject: CommandInput, rows: list[dict[str, Any]], **cells: Any) -> pd.DataFrame:
    """In the order of the problems, with a row of these cells for each that its kernel does not support."""
    by_name = {row["name"]: row for row in rows}
    by_name |= {name: {"name": name, **cells, "message": why} for name, why in subject.unsupported.items()}
    return pd.DataFrame([by_name[name] for name in subject.study.problems.names])


def say_left_out(reasons: Mapping[str, str], as_json: bool) -> None:
    for line in [] if as_json else left_out_lines(reasons):
        print(f"\n{line}")


def say_kernels(pairs: Iterable[tuple[Side, Side]], as_json: bool) -> None:
    """`pairs` has the baseline and the candidate of each problem."""
    names = dict.fromkeys(
        (named_kernel(new.kernel), named_kernel(old.kernel)) for old, new in pairs if new.kernel.problem.is_variant
    )
    for ours, theirs in {} if as_json else names:
        print(f"The candidate runs on {ours}, and the baseline on {theirs}.\n")


def say_total(total: Totals, struct_saved_us: float, as_json: bool) -> None:
    if not as_json and not math.isnan(total.speedup):
        print(f"\nAll times are predicted. Weighted by calls, the speed-up is {total.speedup:.2f}.")
        if struct_saved_us:
            print(total_struct_words(total, struct_saved_us))


def kernel_cells(old: Side, new: Side) -> dict[str, str]:
    """For JSON. They are the names that --using takes."""
    if not new.kernel.problem.is_variant:
        return {}
    return {"kernel": new.kernel.problem.kernel_name, "baseline_kernel": old.kernel.problem.kernel_name}


def show_analysis(subject: CommandInput, as_json: bool) -> None:
    rows, pairs, tilings = [], [], subject.tilings()
    for name, problem in subject.problems("Analyzing"):
        kernel = kernel_for(problem, subject.study.chip)
        pairs.append((old := baseline_side(kernel, subject.study.baseline(name)), new := Side(kernel, tilings[name])))
        result = analysis_of(kernel, tilings[name])
        values = {key: each.values.tolist() for key, each in result.variables.items() if "piece" not in each.dims}
        rows.append({"name": name, **result.attrs, "tiling": tilings[name].as_dict(), **values})
        if problem.is_variant:
            rows[-1] |= kernel_cells(old, new) | {"baseline_time_us": analysis_of(*old)["time_us"].item()}
    if as_json or len(subject.study.problems) > 1:
        say_kernels(pairs, as_json)
        table = _with_unsupported(subject, rows, reason=UNSUPPORTED)
        times = [name for name in ("baseline_time_us", "time_us") if name in table]
        show(table, as_json, ["name", *times, "imbalance", "active_cores", "bottleneck", "reason", "accuracy"])
        say_left_out(subject.unsupported, as_json)
        return
    usual = baseline_side(kernel)
    sides = {usual.kernel.planner.baseline_name: usual} | ({BASELINE: old} if subject.study.baseline(name) else {})
    if not any(map(new.is_same, sides.values())):
        sides[HOST_RULE if new.tiling == kernel.planner.vendor_tiling() else "chosen"] = new
    whose = f" of {named_kernel(kernel)}" if problem.is_variant else ""
    print(f"{problem.describe()}, on the {kernel.chip.name}\nTime{whose}: {result.attrs['accuracy']}\n")
    show(pd.concat([side_by_side.outcomes(sides), side_by_side.fields(sides)]).reset_index(), False)
    if (
        words := struct_words(old.kernel, kernel, rated_time(*old).time_us, rated_time(*new).time_us)
        if problem.is_variant
        else ""
    ):
        print(f"\n{words}")
    for finding in kernel.counts.findings(tilings[name]):
        print(f"\n{finding!r}")


def show_check(subject: CommandInput, most_percent: float, as_json: bool) -> bool:
    rows, tilings = list[dict[str, Any]](), subject.tilings()
    measured, faulty_times, pairs = Measured(subject.study.measurements, subject.study.chip), {}, []
    for name, problem in subject.problems("Checking"):
        kernel = kernel_for(problem, subject.study.chip)
        pairs.append((old := baseline_side(kernel, subject.study.baseline(name)), new := Side(kernel, tilings[name])))
        before, after = rated_time(*old).time_us, rated_time(*new).time_us
        findings = [vars(each) for each in kernel.counts.checked_findings(tilings[name])]
        change = 100 * (after / before - 1)
        has_error = any(finding["severity"] == "error" for finding in findings)
        changes = [] if new.is_same(old) or has_error else measured.changes(old, new)
        change = max(100 * (1 / each.speedup - 1) for each in changes) if changes else change
        status = "ERROR" if has_error else "REGRESSION" if change > most_percent + 1e-9 else "ok"
        uncompared = subject.study.baseline(name) and math.isnan(before) and not math.isnan(after)
        status = "ILLEGAL BASELINE" if uncompared and not has_error else status
        status = "RULE FAILED" if subject.study.has_failed(name) else status
        times = {"predicted_baseline_us": before, "predicted_us": after, "change_percent": change}
        times |= {"change_is_measured": bool(changes)} if subject.study.measurements else {}
        times |= {"struct_saved_us": saved_us} if (saved_us := struct_saved_us(old.kernel, kernel)) else {}
        rows.append({"name": name, "status": status, **times, "findings": findings, **kernel_cells(old, new)})
        if has_error and (result := analysis_of(kernel, tilings[name]))["faulty"]:
            faulty_times[name] = side_by_side.time_words(result)
    say_kernels(pairs, as_json)
    table = _with_unsupported(subject, rows, status="unsupported", findings=[])
    show(
        table,
        as_json,
        [name for name in map(str, table) if name not in ("findings", "kernel", "baseline_kernel", "message")],
    )
    say_left_out(subject.unsupported, as_json)
    for row in [] if as_json else rows:
        for finding in row["findings"]:
            print("\n{name}: {severity} [{rule}]: {message}".format(name=row["name"], **finding))
        if words := faulty_times.get(row["name"]):
            print(f"\n{row['name']}: predicted {words}. The time of a faulty kernel is not rated.")
    return all(row["status"] == "ok" for row in rows)


def show_sweep(subject: CommandInput, axes: Sequence[str], others: str, top: int, as_json: bool) -> None:
    if len(problems := subject.study.problems) > 1:
        raise ArgumentError(f"A sweep takes one problem. Choose it with --problem, such as {problems.names[0]!r}.")
    grid = {name: axis(text) for name, text in assignments(axes).items()}
    for name in grid.keys() & {"problem", "chip", "tiling", "others", "executor"}:
        raise ArgumentError(f"{name} is no axis. An axis is a field of the tiling, chip or problem, like vector_cores.")
    (name,), (problem,) = problems.names, problems
    if KERNEL_AXIS in grid and KERNEL_AXIS not in problem.as_dict():
        grid[KERNEL_AXIS] = [own_kernels.chosen(str(each), problems, subject.definitions) for each in grid[KERNEL_AXIS]]
    is_left_open = (problem.is_variant or KERNEL_AXIS in grid) and not subject.has_choice(name)
    start = None if is_left_open else subject.tilings()[name]  # with None, the host rule is asked at each point
    result = sweep(problem, subject.study.chip, start, others, **grid)  # type: ignore[arg-type]
    table = result.drop_dims("memory").to_dataframe().reset_index()
    if not as_json:
        if problem.is_variant and KERNEL_AXIS not in grid:
            print(problem.describe())
        if start is not None and subject.has_choice(name):
            print(f"The sweep starts from {start!r}. For the host rule's tiling, add --tiling host.")
        print(
            f"{table['legal'].sum():,} of {len(table):,} points are legal. "
            f"Predicted times: {result['time_us'].accuracy}\n"
        )
        if "speedup" in result:
            print(f"speedup is the {result['speedup'].long_name}, with its own tiling.\n")
        table = table.sort_values("time_us", kind="stable").iloc[: top or None]
    gains = [each for each in ("speedup", "struct_saved_us") if each in table and table[each].any()]
    columns = [*map(str, result["legal"].dims), "time_us", *gains, "imbalance", "active_cores", "bottleneck", "reason"]
    show(table, as_json, columns)


def show_tuning(subject: CommandInput, target: str | None, as_json: bool) -> Study:
    found = {
        name: tune(problem, subject.study.chip, target, **subject.pins).against(subject.study.baseline(name))
        for name, problem in subject.problems("Tuning")
    }
    names = ("baseline_time_us", "time_us", "speedup", "lower_bound_us", "within_error", "explanation")
    study, rows, pairs = subject.study, [], []
    calls = dict(zip(study.problems.names, study.problems.calls, strict=True))
    for name, best in found.items():
        kernel = kernel_for(best.problem, best.chip)
        pairs.append((old := baseline_side(kernel, study.baseline(name)), new := Side(kernel, best.tiling)))
        cells = {key: getattr(best, key) for key in names} | {"tiling": best.tiling.as_dict()} | kernel_cells(old, new)
        cells |= {"struct_saved_us": best.struct_saved_us} if best.struct_saved_us else {}
        rows.append({"name": name, "calls": calls[name], **cells})
    if len(study.problems) == 1 and not as_json:
        print(textwrap.fill(best.explanation, 100), end="\n\n")
        show(side_by_side.fields({"baseline": old, "tuned": new}).reset_index(), False)
    else:
        say_kernels(pairs, as_json)
        table = _with_unsupported(subject, rows, reason=UNSUPPORTED)
        show(table, as_json, ["name", "calls", *names[:3], "within_error", *(["reason"] if "reason" in table else [])])
        say_left_out(subject.unsupported, as_json)
        saved_us = sum(calls[name] * best.struct_saved_us for name, best in found.items() if best.speedup > 0)
        say_total(totals(table["calls"], table["baseline_time_us"], table["time_us"]), saved_us, as_json)
    return subject.with_tilings("tuned", {name: best.tiling for name, best in found.items()})


def show_verification(subject: CommandInput, whole: bool, as_json: bool) -> bool:
    rows, tilings = list[dict[str, Any]](), subject.tilings()
    for name, problem in subject.problems("Verifying"):
        try:
            kernel = kernel_for(problem, subject.study.chip)
            check = spot_check(kernel, tilings[name], math.inf if whole else _WHOLE_WITHIN_SECONDS)
            whose = f"With {named_kernel(kernel)}: " if problem.is_variant else ""
            rows.append({"name": name, "passed": bool(check.verification), "details": whose + check.words})
        except TilingError as refusal:
            rows.append({"name": name, "passed": False, "details": str(refusal)})
    has_passed = all(row["passed"] for row in rows)
    rows += [{"name": name, "passed": None, "details": f"Not run. {why}"} for name, why in subject.unsupported.items()]
    say(rows, "\n".join(f"{row['name']}: {row['details']}" for row in rows), as_json)
    return has_passed
