"""The vendor's kernel at each chip and problem of a sweep, so that a variant's gain can be read."""

import contextlib
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab.analysis.gains import rated_time, struct_saved_us
from ascend_lab.analysis.sides import default_kernel, kernel_words
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.variables import variable
from ascend_lab.errors import ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Problem


class Baselines:
    """`is_rated` says that the sweep's own times are those that `tune` states, and not those of `analyze`."""

    def __init__(self, count: int, is_rated: bool) -> None:
        self.time_us, self.struct_saved_us, self.is_rated = np.full(count, np.nan), np.zeros(count), is_rated
        self.kernel_words = "the default kernel"

    def note(self, index: int, problem: Problem, chip: Chip, kernel: Kernel[Any, Any] | None) -> None:
        """`kernel` is the one that is swept, or None if it refuses this problem."""
        with contextlib.suppress(ProblemError):  # then there is no baseline here
            usual = default_kernel(kernel) if kernel else kernel_for(problem.using(DEFAULT_KERNEL), chip)
            if usual.problem.is_variant:
                return
            tiling, self.kernel_words = usual.planner.vendor_tiling(), kernel_words(usual)
            counted_us = usual.counts.load(tiling).score["time_us"]
            self.time_us[index] = rated_time(usual, tiling).time_us if self.is_rated else counted_us
            self.struct_saved_us[index] = struct_saved_us(usual, kernel) if kernel else 0

    def variables(self, time_us: xr.Variable) -> dict[str, xr.Variable]:
        """The chips and problems are the first dimensions of `time_us`."""
        dims = tuple(map(str, time_us.dims))
        before_us, saved_us = (
            np.repeat(each, time_us.size // len(each)).reshape(time_us.shape)
            for each in (self.time_us, self.struct_saved_us)
        )
        rows = {
            "baseline_time_us": (before_us, f"predicted time of {self.kernel_words}", "µs"),
            "speedup": (before_us / time_us.values, f"predicted speed-up over {self.kernel_words}", ""),
            "struct_saved_us": (saved_us, "predicted time saved by a smaller tiling struct", "µs"),
        }
        return {name: variable(dims, *row, "estimated") for name, row in rows.items()}
