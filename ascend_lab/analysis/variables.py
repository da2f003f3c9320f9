"""The labelled variables that `analyze` and `sweep` have in common."""

from typing import Any, Literal

import numpy as np
import xarray as xr

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.scores import BOTTLENECKS

Basis = Literal["exact", "estimated", "measured"]

BOTTLENECK_WORDS = {
    "launch": "launch cost",
    "bandwidth": "shared bandwidth",
    "latency": "latency (no pipe is half busy)",
    "S": "scalar unit (S)",
    "V": "vector unit (V)",
    "M": "cube unit (M)",
    "MTE1": "L1 to L0 (MTE1)",
    "MTE2": "loads (MTE2)",
    "MTE3": "stores (MTE3)",
    "FIX": "write-out (FIX)",
}


def labels(long_name: str, units: str = "", basis: Basis = "exact") -> dict[str, str]:
    return {"long_name": long_name, "units": units, "basis": basis}


def variable(
    dims: tuple[str, ...], values: Any, long_name: str, units: str = "", basis: Basis = "exact"
) -> xr.Variable:
    return xr.Variable(dims, np.asarray(values), labels(long_name, units, basis), fastpath=True)


def score_variables(
    kernel: Kernel[Any, Any],
    dims: tuple[str, ...],
    scores: Array,
    reasons: list[str],
    errors: Array | float,
    accuracy: str,
) -> dict[str, xr.Variable]:
    """`scores` and `errors` have one dimension for each of `dims`, and a score's `reason` indexes `reasons`."""
    time_us = variable(dims, scores["time_us"], "predicted time", "µs", "estimated")
    time_us.attrs["accuracy"] = accuracy

    def names(table: list[str], codes: Array) -> Array:
        return np.asarray(np.array(table, object).take(codes), object)

    return {
        "legal": variable(dims, scores["reason"] == 0, "the tiling is legal"),
        "reason": variable(dims, names(reasons, scores["reason"]), "first broken rule"),
        "time_us": time_us,
        "time_error": variable(dims, errors, "relative error band of the time", basis="measured"),
        "imbalance": variable(dims, scores["imbalance"], "slowest core over the mean of all", basis="estimated"),
        "active_cores": variable(dims, scores["active_cores"], "cores with work"),
        "bottleneck": variable(
            dims, names([*BOTTLENECKS, *kernel.counts.pipes], scores["bottleneck"]), "bottleneck", basis="estimated"
        ),
        "gm_traffic_bytes": variable(
            dims, scores["gm_read_bytes"] + scores["gm_write_bytes"], "global memory traffic", "B"
        ),
        "memory_used_bytes": variable((*dims, "memory"), scores["memory_used_bytes"], "memory allocated", "B"),
    }


def provenance(kernel: Kernel[Any, Any]) -> dict[str, str]:
    return {
        "problem": kernel.problem.describe(),
        "chip": kernel.chip.name,
        "core_kind": kernel.core_kind,
        "baseline": kernel.planner.baseline_words,
        "vendor_revision": kernel.source,
    }
