"""What an explorer is looking at, and how a moved control changes it. No widget appears here."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import xarray as xr

from ascend_lab.analysis.analyze import analysis_of
from ascend_lab.analysis.grid import legality
from ascend_lab.analysis.tilings import resolve
from ascend_lab.analysis.tune import Tuning, tune
from ascend_lab.findings import Finding, errors_first
from ascend_lab.hardware import Chip
from ascend_lab.kernels.protocol import Kernel, Problem
from ascend_lab.kernels.tiling import Tiling


class Best:
    """One problem's tuning on one chip, found once by whichever thread asks first."""

    def __init__(self, problem: Problem, chip: Chip) -> None:
        self._subject, self._lock = (problem, chip), threading.Lock()
        self.found: Tuning | None = None
        self.failed = False

    def tuning(self) -> Tuning:
        with self._lock:
            self.found = self.found or tune(*self._subject)
            return self.found


@dataclass(frozen=True, eq=False)
class Session:
    """`tiling` is `base` with `pins` imposed, so that dragging a slider there and back leaves no trace."""

    kernel: Kernel[Any, Any]
    vendor_analysis: xr.Dataset
    best: Best
    base: Tiling
    tiling: Tiling
    follow: bool = True
    pins: dict[str, int] = field(default_factory=dict)
    followed: dict[str, tuple[int, int]] = field(default_factory=dict)  # before and after the last move

    @classmethod
    def open(cls, problem: Problem, chip: Chip | str, tiling: Tiling | None = None) -> Self:
        kernel, tiling = resolve(problem, chip, tiling)
        return cls(kernel, analysis_of(kernel, kernel.vendor_tiling()), Best(problem, kernel.chip), tiling, tiling)

    @property
    def problem(self) -> Problem:
        problem: Problem = self.kernel.problem
        return problem

    @property
    def chip(self) -> Chip:
        return self.kernel.chip

    @property
    def launch(self) -> tuple[Problem, Chip, Tiling]:
        return self.problem, self.chip, self.tiling

    @cached_property
    def analysis(self) -> xr.Dataset:
        return analysis_of(self.kernel, self.tiling)

    def choices(self, name: str) -> list[int]:
        """The current value, and each useful one; while fields follow, only those that can end up legal."""
        values = list(self.kernel.useful_values(name, self.tiling))
        if self.follow and not self.kernel.counts_by_simulation:  # simulating every value would take seconds
            legal = legality(self.kernel, self.tiling, {name: np.array(values, np.int64)}, follow=True)
            values = [value for value, ok in zip(values, legal, strict=True) if ok]
        return sorted({getattr(self.tiling, name), *values})

    def at(self, tiling: Tiling | None) -> Self:
        tiling = resolve(self.problem, self.chip, tiling)[1]
        return replace(self, base=tiling, tiling=tiling, pins={}, followed={})

    def moved(self, **moves: int) -> Self:
        """Keeps the user's earlier choices too, unless they cannot stand with these."""
        if not self.follow:
            return self.at(self.tiling.replace(**moves))
        base, pins = self.base, self.pins | moves
        tiling = self.kernel.plan(base, pins)
        if not legality(self.kernel, tiling, {}, follow=False):
            base = tiling = self.kernel.plan(self.tiling, moves)
            pins = {pinned: wanted for pinned, wanted in pins.items() if getattr(tiling, pinned) == wanted}
        steps = {other: (before, getattr(tiling, other)) for other, before in self.tiling.as_dict().items()}
        followed = {other: step for other, step in steps.items() if other not in moves and step[0] != step[1]}
        return replace(self, base=base, tiling=tiling, pins=pins, followed=followed)

    @cached_property
    def findings(self) -> list[tuple[Finding, Tiling | None]]:
        """Each with the nearest tiling that is rid of it and adds no error, if there is one."""
        found = errors_first(self.kernel.findings(self.tiling))
        mends: dict[str, Tiling] = {}
        for other in self._nearby() if found else ():
            left = list(self.kernel.findings(other))
            errors = {finding.rule for finding in left if finding.severity == "error"}
            if legality(self.kernel, other, {}, follow=False) and errors <= {finding.rule for finding in found}:
                mends = dict.fromkeys({finding.rule for finding in found} - {each.rule for each in left}, other) | mends
            if all(finding.rule in mends for finding in found):
                break
        return [(finding, mends.get(finding.rule)) for finding in found]

    def _nearby(self) -> Iterator[Tiling]:
        vendor = self.kernel.vendor_tiling()
        yield self.kernel.plan(self.tiling, {})
        for name, value in vendor.as_dict().items():
            if value != getattr(self.tiling, name):
                yield self.kernel.plan(self.tiling, {name: value})
        yield vendor
        if self.best.found:
            yield self.best.found.tiling
