"""What the commands print, as tables or JSON."""

import json
import math
import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ascend_lab.analysis import side_by_side
from ascend_lab.analysis.analyze import analysis_of
from ascend_lab.analysis.calibration.measured import Measured
from ascend_lab.analysis.execution.spot_check import spot_check
from ascend_lab.analysis.gains import rated_time, totals
from ascend_lab.analysis.sides import Side
from ascend_lab.analysis.sweeps.sweep import sweep
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.tuning.tune import tune
from ascend_lab.cli.subject import CommandInput, assignments, axis
from ascend_lab.errors import ArgumentError, TilingError
from ascend_lab.formats.study.study import BASELINE, Study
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
    return pd.DataFrame(rows, columns=["name", "kind", "description"])


def show_analysis(subject: CommandInput, as_json: bool) -> None:
    rows, tilings = [], subject.tilings()
    for name, problem in subject.problems("Analyzing"):
        kernel = kernel_for(problem, subject.study.chip)
        result = analysis_of(kernel, tilings[name])
        values = {key: each.values.tolist() for key, each in result.variables.items() if "piece" not in each.dims}
        rows.append({"name": name, **result.attrs, "tiling": tilings[name].as_dict(), **values})
    if as_json or len(rows) > 1:
        show(
            pd.DataFrame(rows),
            as_json,
            ["name", "time_us", "imbalance", "active_cores", "bottleneck", "reason", "accuracy"],
        )
        return
    columns = {result.attrs["baseline"]: kernel.planner.vendor_tiling()}
    columns |= {BASELINE: baseline} if (baseline := subject.study.baseline(name)) else {}
    columns |= {} if tilings[name] in columns.values() else {"chosen": tilings[name]}
    print(f"{problem.describe()}, on the {kernel.chip.name}\nTime: {result.attrs['accuracy']}\n")
    sides = {title: Side(kernel, tiling) for title, tiling in columns.items()}
    show(pd.concat([side_by_side.outcomes(sides), side_by_side.fields(sides)]).reset_index(), False)
    for finding in kernel.counts.findings(tilings[name]):
        print(f"\n{finding!r}")


def show_check(subject: CommandInput, most_percent: float, as_json: bool) -> bool:
    rows, tilings = list[dict[str, Any]](), subject.tilings()
    measured, faulty_times = Measured(subject.study.measurements, subject.study.chip), {}
    for name, problem in subject.problems("Checking"):
        kernel = kernel_for(problem, subject.study.chip)
        baseline = subject.study.baseline(name) or kernel.planner.vendor_tiling()
        before, after = (rated_time(kernel, tiling).time_us for tiling in (baseline, tilings[name]))
        findings, change = [vars(each) for each in kernel.counts.findings(tilings[name])], 100 * (after / before - 1)
        has_error = any(finding["severity"] == "error" for finding in findings)
        is_rated = tilings[name] != baseline and not has_error
        changes = measured.changes(Side(kernel, baseline), Side(kernel, tilings[name])) if is_rated else []
        change = max(100 * (1 / each.speedup - 1) for each in changes) if changes else change
        status = "ERROR" if has_error else "REGRESSION" if change > most_percent + 1e-9 else "ok"
        uncompared = subject.study.baseline(name) and math.isnan(before) and not math.isnan(after)
        status = "ILLEGAL BASELINE" if uncompared and not has_error else status
        status = "RULE FAILED" if subject.study.has_failed(name) else status
        times = {"predicted_baseline_us": before, "predicted_us": after, "change_percent": change}
        times |= {"change_is_measured": bool(changes)} if subject.study.measurements else {}
        rows.append({"name": name, "status": status, **times, "findings": findings})
        if has_error and (result := analysis_of(kernel, tilings[name]))["faulty"]:
            faulty_times[name] = side_by_side.time_words(result)
    show(pd.DataFrame(rows), as_json, list(rows[0])[:-1])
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
    result = sweep(problems[0], subject.study.chip, *subject.tilings().values(), others, **grid)  # type: ignore[call-arg,arg-type]
    table = result.drop_dims("memory").to_dataframe().reset_index()
    if not as_json:
        print(
            f"{table['legal'].sum():,} of {len(table):,} points are legal. "
            f"Predicted times: {result['time_us'].accuracy}\n"
        )
        table = table.sort_values("time_us", kind="stable").iloc[: top or None]
    show(
        table,
        as_json,
        [*map(str, result["legal"].dims), "time_us", "imbalance", "active_cores", "bottleneck", "reason"],
    )


def show_tuning(subject: CommandInput, target: str | None, as_json: bool) -> Study:
    found = {
        name: tune(problem, subject.study.chip, target, **subject.pins).against(subject.study.baseline(name))
        for name, problem in subject.problems("Tuning")
    }
    names = ("baseline_time_us", "time_us", "speedup", "lower_bound_us", "within_error", "explanation")
    table = pd.DataFrame(
        {"name": name, "calls": calls, **{key: getattr(best, key) for key in names}, "tiling": best.tiling.as_dict()}
        for (name, best), calls in zip(found.items(), subject.study.problems.calls, strict=True)
    )
    if len(found) == 1 and not as_json:
        (best,) = found.values()
        print(textwrap.fill(best.explanation, 100), end="\n\n")
        kernel = kernel_for(best.problem, best.chip)
        sides = {"baseline": Side(kernel, best.baseline), "tuned": Side(kernel, best.tiling)}
        show(side_by_side.fields(sides).reset_index(), False)
    else:
        show(table, as_json, ["name", "calls", *names[:3], "within_error"])
        overall = totals(table["calls"], table["baseline_time_us"], table["time_us"]).speedup
        if not as_json and not math.isnan(overall):
            print(f"\nAll times are predicted. Weighted by calls, the speed-up is {overall:.2f}.")
    return subject.with_tilings("tuned", {name: best.tiling for name, best in found.items()})


def show_verification(subject: CommandInput, whole: bool, as_json: bool) -> bool:
    rows, tilings = list[dict[str, Any]](), subject.tilings()
    for name, problem in subject.problems("Verifying"):
        try:
            kernel = kernel_for(problem, subject.study.chip)
            check = spot_check(kernel, tilings[name], math.inf if whole else _WHOLE_WITHIN_SECONDS)
            rows.append({"name": name, "passed": bool(check.verification), "details": check.words})
        except TilingError as refusal:
            rows.append({"name": name, "passed": False, "details": str(refusal)})
    say(rows, "\n".join(f"{row['name']}: {row['details']}" for row in rows), as_json)
    return all(row["passed"] for row in rows)
