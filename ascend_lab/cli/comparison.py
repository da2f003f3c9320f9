"""The `compare` command."""

import functools
import math
from typing import Any

import pandas as pd

from ascend_lab._util.progress import with_progress
from ascend_lab.analysis.gains import totals
from ascend_lab.analysis.sides import Side, baseline_side
from ascend_lab.analysis.tilings import kernel_for, vendor_tiling
from ascend_lab.analysis.tuning.compare import compare
from ascend_lab.analysis.tuning.tune import tune
from ascend_lab.cli import tables
from ascend_lab.cli.subject import CommandInput
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling

_COLUMNS = ("name", "calls", "baseline_time_us", "candidate_time_us", "speedup", "within_error")


def show_comparison(subject: CommandInput, tunes_baseline: bool, as_json: bool) -> None:
    study, rows, pairs = subject.study, list[dict[str, Any]](), []
    subject.require_named_tiling()

    def candidate(name: str, _problem: Problem, _chip: Chip) -> Tiling:
        return subject.tiling(name, or_else="tuned")

    def baseline(name: str, problem: Problem, chip: Chip) -> Tiling:
        return tune(problem, chip).tiling if tunes_baseline else study.baseline(name) or vendor_tiling(problem, chip)

    # One at a time, since two problems of a log may be equal and differ only in their tilings.
    for at, name in with_progress(enumerate(study.problems.names), len(study.problems), "Comparing"):
        rules = functools.partial(candidate, name), functools.partial(baseline, name)
        (row,) = compare(study.problems[at : at + 1], study.chip, *rules).to_dict("records")
        old_tiling, new_tiling, problem = row["baseline_tiling"], row["candidate_tiling"], row["problem"]
        cells = {str(key): value for key, value in row.items() if key not in ("problem", "baseline_problem")}
        cells |= {key: value.as_dict() for key, value in cells.items() if isinstance(value, Tiling)}
        if old_tiling and new_tiling:
            kernel = kernel_for(problem, study.chip)
            pairs.append((baseline_side(kernel, old_tiling), Side(kernel, new_tiling)))
            cells |= tables.kernel_cells(*pairs[-1])
        rows.append(cells)

    table, reasons = pd.DataFrame(rows), {row["name"]: row["message"] for row in rows if row["reason"]}
    tables.say_kernels(pairs, as_json)
    if not as_json:
        stored = any(map(study.baseline, study.problems.names))
        theirs = "the tuner" if tunes_baseline else "the study" if stored else "its host rule"
        print(f"The candidate's tiling comes from {subject.choice_words}, and the baseline's from {theirs}.\n")
    tables.show(table, as_json, [*_COLUMNS, *(["reason"] if reasons else [])])
    tables.say_left_out(reasons, as_json)
    saved_us = math.fsum(row.get("struct_saved_us", 0) for row in rows)
    tables.say_total(totals(table["calls"], table["baseline_time_us"], table["candidate_time_us"]), saved_us, as_json)
    if not as_json and (kinds := sorted({row["accuracy"].partition(":")[0] for row in rows} - {""})):
        print(f"The candidate's times: {'; '.join(kinds)}.")
