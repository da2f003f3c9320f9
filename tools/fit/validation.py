"""Which figures are fitted, the fit itself, and its cross-validation.

The fit has stages. Each fits its own figures to its own rows, and takes over those of the stages before it.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from ascend_lab._util.jit import Array
from ascend_lab.analysis.calibration.fitting import best_figures, predict_us
from ascend_lab.hardware import catalogue
from ascend_lab.hardware.flat_names import flattened
from tools.fit.published import chip_of, predicted_us

FOLDS = 10
Values = Mapping[str, float]
_COMMON = ("launch_us", "precise_tanh_cycles", "memory_latency_ns", "memory_turnaround", "l2_dirty_share")
STAGES = {
    (2201, "vector"): (
        *_COMMON,
        *("launch_per_block_us", "operator_start_us", "tiling_read_ns_per_byte", "host_us"),
        *("vector_head_cycles", "vector_barrier_cycles", "gm_to_ub.sustained_gbps"),
    ),
    (2201, "cube"): (
        "row_overhead_bytes",
        "bank_stride_bytes",
        "shared_line_penalty",
        "row_request_ns",
        "gm_to_l1_nd2nz.sustained_gbps",
        "cube_memory_gbps",
        "library_start_us",
    ),
    (2201, "conversion"): ("conversion_start_us", "conversion_core_gbps", "conversion_piece_ns"),
    (3510, "vector"): (*_COMMON, "register_loop_share"),
}


def _stage_of(row: Any) -> str:
    """Empty for a row that only checks the model."""
    if row.kernel == "matmul":
        return "cube" if '"base_m"' in row.tiling else ""
    if row.kernel == "transdata":
        return "conversion" if row.match == "builtin" else ""
    return "vector" if row.trial and row.kernel != "conv2d" else ""


def used(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["left_out"] == ""]
    arches = [chip_of(row).arch for row in rows.itertuples()]
    stages = [_stage_of(row) for row in rows.itertuples()]
    return rows.assign(
        arch=arches,
        stage=[stage if (arch, stage) in STAGES else "" for arch, stage in zip(arches, stages, strict=True)],
        timed_as=[trial.kernel.counts.timed_as if trial else "" for trial in rows["trial"]],
    )


def starting_values(arch: int) -> dict[str, float]:
    published = flattened({"costs": catalogue.published_costs(arch)})
    return {name: published[name] for (each, _), names in STAGES.items() if each == arch for name in names}


def times_us(rows: pd.DataFrame, values: Values) -> Array:
    """Of rows of one stage, or of one kind."""
    if rows["trial"].notna().all():
        return predict_us(list(rows["trial"]), values)
    return np.array([predicted_us(row, values) for row in rows.itertuples()])


def _log_errors(rows: pd.DataFrame, others: Values, own: Values) -> Array:
    return np.asarray(np.log(times_us(rows, {**others, **own}) / rows["time_us"].to_numpy(float)))


def _with_stage(rows: pd.DataFrame, arch: int, stage: str, others: Values) -> dict[str, float]:
    """To three digits. The shipped values play no part."""
    start = {name: value for name, value in starting_values(arch).items() if name in STAGES[arch, stage]}
    own = best_figures(functools.partial(_log_errors, rows, others), start)
    return {**others, **{name: float(f"{value:.3g}") for name, value in own.items()}}


def fitted_values(rows: pd.DataFrame) -> dict[str, dict[str, float]]:
    """By architecture, from the `used` rows."""
    fitted: dict[str, dict[str, float]] = {}
    for arch, stage in STAGES:
        own = rows[(rows["arch"] == arch) & (rows["stage"] == stage)]
        fitted[str(arch)] = _with_stage(own, arch, stage, fitted.get(str(arch)) or starting_values(arch))
    return fitted


def by_problem(rows: pd.DataFrame) -> "pd.Series[Any]":
    """Each kernel's problems are dealt to the folds in the order of their ids, which are hashes."""
    return (rows.groupby("kernel")["problem_id"].rank(method="dense") % FOLDS).astype(int)


def by_source(rows: pd.DataFrame) -> "pd.Series[Any]":
    return rows["source"].str.removeprefix("https://github.com/").str.extract(r"^([^/]+/[^/ ]+)", expand=False)


def cross_validated(
    rows: pd.DataFrame, fitted: Mapping[str, Values], folds: Callable[[pd.DataFrame], "pd.Series[Any]"] = by_problem
) -> pd.DataFrame:
    """The `used` rows, each with its `predicted_us` and `error` from a fit that did not see its fold."""
    rows = rows.assign(predicted_us=np.nan)
    for (arch, stage), group in rows.groupby(["arch", "stage"]):
        values = fitted[str(arch)]
        for _, held_out in group.groupby(folds(group) if stage else "kernel"):
            seen = group.drop(held_out.index)
            if stage and seen.empty:
                continue
            refitted = _with_stage(seen, int(str(arch)), str(stage), values) if stage else values
            rows.loc[held_out.index, "predicted_us"] = times_us(held_out, refitted)
    return rows.assign(error=(rows["predicted_us"] / rows["time_us"] - 1).abs())
