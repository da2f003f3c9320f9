"""`compare`: two ways of choosing tilings, over many problems."""

import functools
import math
from collections.abc import Callable, Mapping
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ascend_lab._util.arguments import a_type
from ascend_lab.analysis.accuracy import accuracy_of
from ascend_lab.analysis.batches import finished_results
from ascend_lab.analysis.gains import SLOWER_BELOW, rated_time, struct_saved_us, totals, trust_in_change
from ascend_lab.analysis.sides import Side, baseline_side
from ascend_lab.analysis.tilings import checked_tiling, kernel_for, vendor_tiling
from ascend_lab.analysis.tuning.tune import Tuning, tiling_of, tune
from ascend_lab.analysis.whole_call import conversion_time_us, total_conversion_us, whole_speedup
from ascend_lab.analysis.workload import Workload
from ascend_lab.errors import ArgumentError, AscendLabError, ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, KernelChoice, Problem
from ascend_lab.kernels.base.tiling import Tiling

TilingRule = Callable[[Problem, Chip], Tiling | Tuning]


class _Row(NamedTuple):
    baseline_time_us: float = math.nan
    candidate_time_us: float = math.nan
    speedup: float = math.nan
    struct_saved_us: float = 0.0
    conversion_time_us: float = math.nan
    baseline_conversion_us: float = math.nan
    whole_speedup: float = math.nan
    within_error: bool = False
    reason: str = ""
    message: str = ""
    accuracy: str = ""
    baseline_tiling: Tiling | None = None
    candidate_tiling: Tiling | None = None
    kernel: KernelChoice = DEFAULT_KERNEL
    baseline_kernel: KernelChoice = DEFAULT_KERNEL


class _Choice(NamedTuple):
    kernel: Kernel[Any, Any] | None
    tiling: Tiling | None
    time_us: float = math.nan
    reason: str = ""
    message: str = ""

    @property
    def side(self) -> Side:
        assert self.kernel is not None
        assert self.tiling is not None
        return Side(self.kernel, self.tiling)


def compare(
    problems: Any,
    chip: Chip | str,
    candidate: TilingRule | KernelChoice | None = None,
    baseline: TilingRule | KernelChoice | None = None,
    executor: Executor | None = None,
) -> pd.DataFrame:
    """One row for each problem, with its predicted times under two rules: by default the tuner's and the vendor's.

    A rule is a function `(problem, chip) -> tiling`. If it fails or gives an illegal tiling, the row has a `reason`
    and a `message`. Those rows come first, then the regressions, worst first; the index is the problem's position.
    `attrs["speedup"]` is that of the whole workload, weighted by calls, over the rows that have both times.

    The candidate runs on each problem's own kernel, and the baseline on the vendor's. A kernel in place of a rule, by
    name or decorated, is that kernel with its default tiling. An unsupported problem is a row with a reason.
    Where they matter, the columns `kernel`, `baseline_problem` and `struct_saved_us` say what was compared.

    Those times are the kernel's own. `whole_speedup`, a column and in `attrs`, counts the layout conversions too.
    """
    workload, chip = Workload.of(problems), Chip.load(chip)
    if not workload:
        raise ArgumentError("compare needs at least one problem.")
    new, candidate = _with_rule("candidate", workload, tune if candidate is None else candidate)
    old, baseline = _with_rule(
        "baseline", workload.using(DEFAULT_KERNEL), vendor_tiling if baseline is None else baseline
    )
    work = functools.partial(_compare_one, chip=chip, candidate=candidate, baseline=baseline)
    rows = finished_results(work, pairs := list(zip(old, new, strict=True)), executor, "Comparing")
    finished = {place: rows[pair] for place, pair in enumerate(pairs) if pair in rows}
    table = _table(workload, finished)

    regressed, timed = table["speedup"] < SLOWER_BELOW, table[table["speedup"].notna()]
    rank = np.where(table["reason"] != "", -1, np.where(regressed, table["speedup"], 1))
    total = totals(table["calls"], table["baseline_time_us"], table["candidate_time_us"])
    old_conversion_us, conversion_us = (
        total_conversion_us(timed["calls"], timed[name]) for name in ("baseline_conversion_us", "conversion_time_us")
    )
    table = _without_idle_columns(table.iloc[np.argsort(rank, kind="stable")])
    table.attrs = {
        "workload": (workload.name, len(workload)),
        "chip": chip.name,
        "baseline_time_us": total.before_us,
        "candidate_time_us": total.after_us,
        "speedup": total.speedup,
        "conversion_time_us": conversion_us,
        "whole_speedup": whole_speedup(total.before_us + old_conversion_us, total.after_us + conversion_us, 0),
        "regressions": int(regressed.sum()),
        "failures": len(table) - len(timed),
        "unfinished": len(workload) - len(table),
    }
    if "struct_saved_us" in table:
        table.attrs["struct_saved_us"] = saved_us = math.fsum(timed["struct_saved_us"])
        table.attrs["speedup_with_equal_structs"] = total.before_us / (total.after_us + saved_us)
    return table


def _with_rule(name: str, workload: Workload, given: TilingRule | KernelChoice) -> tuple[Workload, TilingRule]:
    if isinstance(given, KernelChoice):
        return workload.using(given), vendor_tiling
    if not callable(given):
        raise ArgumentError(f"{name} must be a function (problem, chip) -> tiling, or a kernel, not {a_type(given)}.")
    return workload, given


def _table(workload: Workload, rows: Mapping[int, _Row]) -> pd.DataFrame:
    """`rows` is by the place in the workload."""
    table = pd.DataFrame(list(rows.values()), np.array(list(rows), np.int64), _Row._fields)
    table = table.astype({name: float for name, usual in _Row._field_defaults.items() if isinstance(usual, float)})
    chosen = [workload[place].using(row.kernel) for place, row in rows.items()]
    table["kernel"] = [problem.kernel_name for problem in chosen]
    table["description"], table["problem"] = [problem.describe() for problem in chosen], np.array(chosen, object)
    table["baseline_problem"] = np.array(
        [workload[place].using(row.baseline_kernel) for place, row in rows.items()], object
    )
    table.insert(0, "name", [workload.names[place] for place in rows])
    table.insert(1, "calls", [workload.calls[place] for place in rows])
    table.insert(2, "kernel", table.pop("kernel"))
    table.insert(6, "saved_us", table["calls"] * (table["baseline_time_us"] - table["candidate_time_us"]))
    table["struct_saved_us"] *= table["calls"]
    return table.drop(columns="baseline_kernel")


def _without_idle_columns(table: pd.DataFrame) -> pd.DataFrame:
    has_other_baseline = any(problem.is_variant for problem in table["baseline_problem"])
    matters = {
        "kernel": has_other_baseline or any(problem.is_variant for problem in table["problem"]),
        "baseline_problem": has_other_baseline,
        "struct_saved_us": table["struct_saved_us"].any(),
        "baseline_conversion_us": False,
    }
    return table.drop(columns=[name for name, does in matters.items() if not does])


def require_made_on(comparison: pd.DataFrame, chip: Chip) -> None:
    if (name := comparison.attrs.get("chip", chip.name)) != chip.name:
        raise ArgumentError(f"The comparison is for the {name}, not the {chip.name}. Compare on this chip.")


def _compare_one(problems: tuple[Problem, Problem], chip: Chip, candidate: TilingRule, baseline: TilingRule) -> _Row:
    usual, problem = problems
    old, new = _choose(baseline, usual, chip, or_on=problem), _choose(candidate, problem, chip)
    old_conversion_us, conversion_us = (
        conversion_time_us(each.kernel) if each.kernel else math.nan for each in (old, new)
    )
    row = _Row(
        old.time_us,
        new.time_us,
        conversion_time_us=conversion_us,
        baseline_conversion_us=old_conversion_us,
        whole_speedup=whole_speedup(old.time_us + old_conversion_us, new.time_us + conversion_us, 0),
        baseline_tiling=old.tiling,
        candidate_tiling=new.tiling,
        kernel=(new.kernel.problem if new.kernel else problem).chosen_kernel,
        baseline_kernel=(old.kernel.problem if old.kernel else usual).chosen_kernel,
    )
    if new.kernel is None:  # it refuses the problem, in words that name it
        return row._replace(reason=new.reason, message=new.message)
    if new.reason or old.reason:
        side, failed = ("candidate", new) if new.reason else ("baseline", old)
        return row._replace(reason=failed.reason, message=f"The {side}: {failed.message}")
    before, after, speedup = old.side, new.side, old.time_us / new.time_us
    return row._replace(
        speedup=speedup,
        struct_saved_us=struct_saved_us(before.kernel, after.kernel),
        within_error=trust_in_change(before, after, speedup).within_error,
        accuracy=accuracy_of(*after).words,
    )


def _choose(rule: TilingRule, problem: Problem, chip: Chip, or_on: Problem | None = None) -> _Choice:
    """A tiling that this problem's kernel cannot take runs on that of `or_on`."""
    try:
        kernel = kernel_for(problem, chip)
    except ProblemError as refusal:
        return _Choice(None, None, reason=refusal.code, message=str(refusal))
    except AscendLabError:
        raise
    except Exception as error:  # in a user's `supports`, for example
        return _Choice(None, None, reason="rule_failed", message=f"{type(error).__name__}: {error}")
    try:
        if (chosen := rule(problem, chip)) is None:
            raise ArgumentError("The rule returned None instead of a tiling.")
        if isinstance(chosen, Tuning) and chosen.problem.using(DEFAULT_KERNEL) == problem.using(DEFAULT_KERNEL):
            kernel = kernel_for(chosen.problem, chip)  # the rule may have tuned another kernel
        elif or_on and or_on.is_variant and not problem.is_variant and type(chosen) is not kernel.tiling_type:
            kernel = baseline_side(kernel_for(or_on, chip), tiling_of(chosen)).kernel
        tiling = checked_tiling(kernel, tiling_of(chosen))
        score = kernel.counts.load(tiling).score
    except Exception as error:  # a user's rule may fail in any way, and one problem must not cost the others
        reason, message = getattr(error, "code", "rule_failed"), f"{type(error).__name__}: {error}"
        return _Choice(kernel, None, reason=reason, message=message)
    if score["reason"]:
        first = next(finding for finding in kernel.counts.findings(tiling) if finding.severity == "error")
        return _Choice(kernel, tiling, reason=first.rule, message=first.message)
    if math.isnan(score["time_us"]):
        return _Choice(kernel, tiling, reason="not_modelled", message="No time is modelled for this problem.")
    return _Choice(kernel, tiling, rated_time(kernel, tiling).time_us)
