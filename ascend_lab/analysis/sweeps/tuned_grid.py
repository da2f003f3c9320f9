"""A sweep's grid with the best tiling at each point."""

import itertools
from collections.abc import Mapping
from concurrent.futures import Executor
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.analysis.batches import finished_results
from ascend_lab.analysis.gains import rated_time
from ascend_lab.analysis.sweeps.grid import INTERRUPTED, SweepGrid
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.tuning.confirmation import confirmed_best
from ascend_lab.analysis.tuning.limits import limits_of
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling

TuningPoint = tuple[Problem, Chip, Tiling, tuple[tuple[str, int], ...]]  # with the start, and the axes' codes


def tune_grid(
    kernels: Mapping[int, Kernel[Any, Any]],
    axes: Mapping[str, Array],
    grid: SweepGrid,
    reasons: list[str],
    executor: Executor | None,
) -> None:
    """`grid` holds the followed tilings, and keeps their reasons where tuning finds no legal one either."""
    pins = [tuple(zip(axes, values, strict=True)) for values in itertools.product(*(v.tolist() for v in axes.values()))]
    points: dict[tuple[int, int], TuningPoint] = {
        (variant, index): (kernel.problem, kernel.chip, grid.start, pinned)
        for variant, kernel in kernels.items()
        for index, pinned in enumerate(pins)
    }
    best = finished_results(_best_at, points.values(), executor, "Tuning")
    for (variant, index), point in points.items():
        score = grid.scores[variant, index]
        if found := best.get(point):
            grid.put(kernels[variant], found[0], variant, index)
            score["time_us"] = found[1]
        elif point not in best or not np.isnan(score["time_us"]):
            reason = "known_defect" if point in best else INTERRUPTED
            if reason not in reasons:
                reasons.append(reason)
            score["reason"], score["time_us"] = reasons.index(reason), np.nan


def _best_at(point: TuningPoint) -> tuple[Tiling, float] | None:
    """With the time that `tune` would state."""
    problem, chip, start, pins = point
    kernel = kernel_for(problem, chip)
    if any(value < kernel.tuner.least_pin for _, value in pins):
        return None
    pinned = {name: start.value_of(name, code) for name, code in pins}
    tiling = confirmed_best(kernel, limits_of(kernel, start, pinned)).tiling
    return None if tiling is None else (tiling, rated_time(kernel, tiling).time_us)
