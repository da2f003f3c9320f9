"""`compare`: two ways of choosing tilings, over many problems."""

import functools
import math
from collections.abc import Callable
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ascend_lab._util.arguments import a_type
from ascend_lab.analysis.accuracy import accuracy_of
from ascend_lab.analysis.batches import finished_results
from ascend_lab.analysis.gains import SLOWER_BELOW, rated_time, totals, trust_in_change
from ascend_lab.analysis.sides import Side
from ascend_lab.analysis.tilings import kernel_for, resolve, vendor_tiling
from ascend_lab.analysis.tuning.tune import Tuning, tiling_of, tune
from ascend_lab.analysis.whole_call import conversion_time_us, total_conversion_us, whole_speedup
from ascend_lab.analysis.workload import Workload
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling

TilingRule = Callable[[Problem, Chip], Tiling | Tuning]


class _Row(NamedTuple):
    baseline_time_us: float = math.nan
    candidate_time_us: float = math.nan
    speedup: float = math.nan
    conversion_time_us: float = math.nan
    whole_speedup: float = math.nan
    within_error: bool = False
    reason: str = ""
    message: str = ""
    accuracy: str = ""
    baseline_tiling: Tiling | None = None
    candidate_tiling: Tiling | None = None


class _Choice(NamedTuple):
    tiling: Tiling | None
    time_us: float = math.nan
    reason: str = ""
    message: str = ""


def compare(
    problems: Any,
    chip: Chip | str,
    candidate: TilingRule | None = None,
    baseline: TilingRule | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """One row for each problem, with its predicted times under two rules: by default the tuner's and the vendor's.

    A rule is a function `(problem, chip) -> tiling`. If it fails or gives an illegal tiling, the row has a `reason`
    and a `message`. Those rows come first, then the regressions, worst first; the index is the problem's position.
    `attrs["speedup"]` is that of the whole workload, weighted by calls, over the rows that have both times.

    Those times are the kernel's own. `whole_speedup`, a column and in `attrs`, counts the layout conversions too.
    """
    workload, chip = Workload.of(problems), Chip.load(chip)
    if not workload:
        raise ArgumentError("compare needs at least one problem.")
    for name, rule in (("candidate", candidate), ("baseline", baseline)):
        if rule is not None and not callable(rule):
            raise ArgumentError(f"{name} must be a function (problem, chip) -> tiling, not {a_type(rule)}.")
    work = functools.partial(_compare_one, chip=chip, candidate=candidate or tune, baseline=baseline or vendor_tiling)
    rows = finished_results(work, workload, executor, "Comparing")
    listed = workload.to_frame()
    listed = listed[[problem in rows for problem in workload]]
    table = pd.DataFrame([rows[problem] for problem in listed["problem"]], listed.index, _Row._fields)
    table = (
        listed[["name", "calls"]].join(table.astype(dict.fromkeys(_Row._fields[:5], float))).join(listed.iloc[:, 2:])
    )
    table.insert(5, "saved_us", table["calls"] * (table["baseline_time_us"] - table["candidate_time_us"]))

    regressed, timed = table["speedup"] < SLOWER_BELOW, table[table["speedup"].notna()]
    rank = np.where(table["reason"] != "", -1, np.where(regressed, table["speedup"], 1))
    table = table.iloc[np.argsort(rank, kind="stable")]
    total = totals(table["calls"], table["baseline_time_us"], table["candidate_time_us"])
    conversion_us = total_conversion_us(timed["calls"], timed["conversion_time_us"])
    table.attrs = {
        "chip": chip.name,
        "baseline_time_us": total.before_us,
        "candidate_time_us": total.after_us,
        "speedup": total.speedup,
        "conversion_time_us": conversion_us,
        "whole_speedup": whole_speedup(total.before_us, total.after_us, conversion_us),
        "regressions": int(regressed.sum()),
        "failures": len(table) - len(timed),
        "unfinished": len(workload) - len(table),
    }
    return table


def require_made_on(comparison: pd.DataFrame, chip: Chip) -> None:
    if (name := comparison.attrs.get("chip", chip.name)) != chip.name:
        raise ArgumentError(f"The comparison is for the {name}, not the {chip.name}. Compare on this chip.")


def _compare_one(problem: Problem, chip: Chip, candidate: TilingRule, baseline: TilingRule) -> _Row:
    try:
        kernel = kernel_for(problem, chip)
    except ProblemError as refusal:
        return _Row(reason=refusal.code, message=str(refusal))
    old, new = _choose(baseline, problem, chip), _choose(candidate, problem, chip)
    conversion_us = conversion_time_us(kernel)
    row = _Row(
        old.time_us,
        new.time_us,
        conversion_time_us=conversion_us,
        whole_speedup=whole_speedup(old.time_us, new.time_us, conversion_us),
        baseline_tiling=old.tiling,
        candidate_tiling=new.tiling,
    )
    if new.reason or old.reason:
        side, failed = ("candidate", new) if new.reason else ("baseline", old)
        return row._replace(reason=failed.reason, message=f"The {side}: {failed.message}")
    assert old.tiling is not None
    assert new.tiling is not None
    speedup = old.time_us / new.time_us
    within_error = trust_in_change(Side(kernel, old.tiling), Side(kernel, new.tiling), speedup).within_error
    return row._replace(speedup=speedup, within_error=within_error, accuracy=accuracy_of(kernel, new.tiling).words)


def _choose(rule: TilingRule, problem: Problem, chip: Chip) -> _Choice:
    try:
        chosen = rule(problem, chip)
        if chosen is None:
            raise ArgumentError("The rule returned None instead of a tiling.")
        kernel, tiling = resolve(problem, chip, tiling_of(chosen))
        score = kernel.counts.load(tiling).score
    except Exception as error:  # a user's rule may fail in any way, and one problem must not cost the others
        return _Choice(None, reason=getattr(error, "code", "rule_failed"), message=f"{type(error).__name__}: {error}")
    if score["reason"]:
        message = next(finding.message for finding in kernel.counts.findings(tiling) if finding.severity == "error")
        return _Choice(tiling, reason=kernel.counts.rules[score["reason"]], message=message)
    if math.isnan(score["time_us"]):
        return _Choice(tiling, reason="not_modelled", message="No time is modelled for this problem.")
    return _Choice(tiling, rated_time(kernel, tiling).time_us)
