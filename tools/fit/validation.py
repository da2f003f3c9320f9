"""Which figures are fitted, the fit itself, and its cross-validation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ascend_lab.analysis.accuracy import LEAST_FOR_PERCENTILE
from ascend_lab.analysis.calibration.fitting import Trial, fit, predict_us
from ascend_lab.hardware import catalogue
from ascend_lab.hardware.parameters import value_of

FOLDS = 10
_COMMON = ("launch_us", "precise_tanh_cycles", "memory_latency_ns", "memory_turnaround", "l2_dirty_share")
FITTED = {
    2201: (
        *_COMMON,
        *("launch_per_block_us", "tiling_read_ns_per_byte", "host_us"),
        *("vector_head_cycles", "vector_barrier_cycles", "gm_to_ub.sustained_gbps"),
    ),
    3510: (*_COMMON, "register_loop_share"),
}


def starting_values(trial: Trial) -> dict[str, float]:
    chip = trial.kernel.chip
    return {
        name: value_of(chip.replace(costs=catalogue.published_costs(chip.arch)), name) for name in FITTED[chip.arch]
    }


def fitted_values(trials: Sequence[Trial]) -> dict[str, float]:
    """For trials of one architecture, to three digits. The shipped values play no part."""
    return {name: float(f"{value:.3g}") for name, value in fit(trials, starting_values(trials[0])).items()}


def used(rows: pd.DataFrame) -> pd.DataFrame:
    rows = rows[rows["left_out"] == ""]
    return rows.assign(
        arch=[trial.kernel.chip.arch for trial in rows["trial"]],
        timed_as=[trial.kernel.counts.timed_as for trial in rows["trial"]],
    )


def by_problem(rows: pd.DataFrame) -> "pd.Series[Any]":
    """Each kernel's problems are dealt to the folds in the order of their ids, which are hashes."""
    return (rows.groupby("kernel")["problem_id"].rank(method="dense") % FOLDS).astype(int)


def by_source(rows: pd.DataFrame) -> "pd.Series[Any]":
    return rows["source"].str.removeprefix("https://github.com/").str.extract(r"^([^/]+/[^/ ]+)", expand=False)


def cross_validated(rows: pd.DataFrame, folds: Callable[[pd.DataFrame], "pd.Series[Any]"] = by_problem) -> pd.DataFrame:
    """The used rows, each with its `predicted_us` and `error` from a fit that did not see its fold."""
    rows = used(rows).assign(predicted_us=np.nan)
    for _, family in rows.groupby("arch"):
        for _, held_out in family.groupby(folds(family)):
            values = fitted_values(list(family.drop(held_out.index)["trial"]))
            rows.loc[held_out.index, "predicted_us"] = predict_us(list(held_out["trial"]), values)
    return rows.assign(error=(rows["predicted_us"] / rows["time_us"] - 1).abs())


def evidence(rows: pd.DataFrame) -> list[dict[str, Any]]:
    """From cross-validated rows: each kernel's band on each family, and the traits that its rows cover."""
    found = []
    for (kernel, arch), group in rows.groupby(["timed_as", "arch"]):
        traits = pd.DataFrame(
            {name: np.ravel(value)[0] for name, value in trial.kernel.counts.traits(trial.tiling.as_array()).items()}
            for trial in group["trial"]
        ).dropna(axis=1, how="all")
        sizes, kinds = traits.select_dtypes("number"), traits.select_dtypes(exclude="number")
        band = group["error"].quantile(0.9 if len(group) >= LEAST_FOR_PERCENTILE else 1)
        found.append(
            {
                "kernel": kernel,
                "arch": int(str(arch)),
                "timings": len(group),
                "band": round(float(band), 3),
                "ranges": {name: [int(values.min()), int(values.max())] for name, values in sizes.items()},
                "seen": {name: sorted(set(map(str, values))) for name, values in kinds.items()},
            }
        )
    return found
