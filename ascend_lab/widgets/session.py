"""What an explorer is looking at, and how a moved control changes it. No widget appears here."""

import math
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from ascend_lab.analysis.analyze import analysis_of
from ascend_lab.analysis.grid import legality
from ascend_lab.analysis.tilings import plan, resolve
from ascend_lab.hardware import Chip
from ascend_lab.kernels.protocol import Kernel, Problem
from ascend_lab.kernels.tiling import Tiling

# Past either, executing and verifying the whole launch would take more than a few seconds.
_MOST_WORK = 4e10
_MOST_OUTPUT_ELEMENTS = 2**26


@dataclass(frozen=True)
class Session:
    """`tiling` is `base` with `pins` imposed, so that dragging a slider there and back leaves no trace."""

    kernel: Kernel[Any, Any]
    vendor_analysis: xr.Dataset
    base: Tiling
    tiling: Tiling
    pins: dict[str, int] = field(default_factory=dict)
    followed: dict[str, tuple[int, int]] = field(default_factory=dict)  # before and after the last move

    @classmethod
    def open(cls, problem: Problem, chip: Chip | str, tiling: Tiling | None = None) -> Self:
        kernel, tiling = resolve(problem, chip, tiling)
        return cls(kernel, analysis_of(kernel, kernel.vendor_tiling()), tiling, tiling)

    @property
    def problem(self) -> Problem:
        problem: Problem = self.kernel.problem
        return problem

    @property
    def chip(self) -> Chip:
        return self.kernel.chip

    @cached_property
    def analysis(self) -> xr.Dataset:
        return analysis_of(self.kernel, self.tiling)

    def choices(self, name: str) -> list[int]:
        """The current value, and each useful one from which the other fields can follow to a legal tiling."""
        values = list(self.kernel.useful_values(name, self.tiling))
        if self.kernel.counts_by_simulation:  # trying every value would take seconds
            return sorted({getattr(self.tiling, name), *values})
        legal = legality(self.kernel, self.tiling, {name: np.array(values, np.int64)}, follow=True)
        return sorted({getattr(self.tiling, name), *(value for value, ok in zip(values, legal, strict=True) if ok)})

    def moved(self, name: str, value: int) -> Self:
        """Keeps the user's earlier choices too, unless they cannot stand with this one."""
        base, pins = self.base, self.pins | {name: value}
        tiling = plan(self.problem, self.chip, base, **pins)
        if not legality(self.kernel, tiling, {}, follow=False):
            base = tiling = plan(self.problem, self.chip, self.tiling, **{name: value})
            pins = {pinned: wanted for pinned, wanted in pins.items() if getattr(tiling, pinned) == wanted}
        steps = {other: (before, getattr(tiling, other)) for other, before in self.tiling.as_dict().items()}
        followed = {other: step for other, step in steps.items() if other != name and step[0] != step[1]}
        return replace(self, base=base, tiling=tiling, pins=pins, followed=followed)

    def cores_to_execute(self) -> list[int] | None:
        """None for the whole launch, or just the slowest core if the launch is large."""
        elements = math.prod(self.problem.outputs[self.problem.main_output].shape)
        if not self.analysis["legal"] or np.isnan(self.analysis["time_us"]):
            return None
        if self.analysis.get("useful_work", 0) <= _MOST_WORK and elements <= _MOST_OUTPUT_ELEMENTS:
            return None
        return [int(np.argmax(self.analysis["core_time_us"].values))]
