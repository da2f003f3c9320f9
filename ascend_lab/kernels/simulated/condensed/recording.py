"""A launch without values, in which the iterations and blocks that repeat were not all run."""

from functools import cached_property
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Parts
from ascend_lab.kernels.base.part import Part
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.base.vendor import VendorOperator
from ascend_lab.kernels.simulated.condensed.lattices import Lattices, Nesting
from ascend_lab.kernels.simulated.condensed.timing import core_and_busy_ns
from ascend_lab.kernels.simulated.condensed.traffic import CondensedTraffic
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.kernels.simulated.traffic import Traffic
from ascend_lab.kernels.tensors.spec import TensorSpec
from ascend_lab.runtime.architecture import S
from ascend_lab.runtime.launch import Launch
from ascend_lab.runtime.launch_log import ATOMIC, WRITE
from ascend_lab.runtime.repeats.blocks import Skipping, SkippingLaunch
from ascend_lab.runtime.repeats.loops import ADVANCE, REPEAT

_CONSTANTS = (Problem, Chip, Tiling, TensorSpec, Part, Parts, VendorOperator)
_RACES = ("pipe_race", "core_race")
# Our choices: flags pass an order on from pipe to pipe in far fewer iterations.
_WARY = Skipping(_CONSTANTS, spare_periods=8, leading_iterations=16, copies_blocks=False)


class OverlappingRepeatsError(Exception):
    """Two iterations that were left out may race in global memory. Only running them can tell."""


class CondensedRecording(Recording):
    """Its counts are those of the whole launch. Where they could race, its `accesses` cover those left out.

    One that `is_wary` runs every block, and more iterations before and after those that it leaves out.
    """

    launch: SkippingLaunch

    def __init__(self, *arguments: Any, is_wary: bool = False) -> None:
        self._skipping = _WARY if is_wary else Skipping(_CONSTANTS)
        super().__init__(*arguments)

    @property
    def is_whole(self) -> bool:
        return not (self.launch.copied_tasks or self.launch.loops.repeats)

    @property
    def may_see_false_race(self) -> bool:
        """The checker takes all accesses of a repeat to be as near as any of them to those before and after it."""
        return not self.is_whole and any(finding.rule in _RACES for finding in self.log.findings)

    @property
    def may_have_failed_on_an_index(self) -> bool:
        """Some code may take an int but no `Index`, or only a plain range."""
        return self.launch.stopping_rule in ("misuse", "kernel_exception")

    @property
    def has_failed_on_an_index(self) -> bool:
        """Python names the type that it cannot take."""
        messages = [finding.message for finding in self.log.findings if finding.rule == self.launch.stopping_rule]
        return any(name in message for name in ("'Index'", "'_Range'") for message in messages)

    def _new_launch(self, *arguments: Any) -> Launch:
        return SkippingLaunch(*arguments, skipping=self._skipping)

    def _tables(self) -> tuple[Array, Array, Array]:
        (entries, accesses), loops = self.log.tables(), self.launch.loops
        self._nesting = Nesting(np.frombuffer(loops.repeats, REPEAT), len(entries))
        self._lattices = Lattices.of(accesses, self._nesting, np.frombuffer(loops.advances, ADVANCE))
        may_race = np.zeros(len(accesses), bool)
        for buffer in self.launch.buffers.values() if loops.repeats else ():
            own = self._lattices[is_own := accesses["buffer"] == buffer.index]
            if not own.steps.any() or (buffer.space.initialised and (own.accesses["mode"] < WRITE).all()):
                continue
            its_entries = entries[own.accesses["entry"]]
            if (its_entries["pipe"] == S).any() or own.covered_bytes() < own.moved_bytes:
                _require_apart(own[~np.isin(its_entries["block"], self.launch.copied_tasks)])
                may_race |= is_own
        return entries, self._lattices.flattened(may_race), self._nesting.times(self._nesting.repeats["count"])

    def _writes_of(self, buffer: int) -> Array:
        accesses = self._lattices.accesses
        return self._lattices[(accesses["buffer"] == buffer) & (accesses["mode"] >= WRITE)].flattened()

    @cached_property
    def traffic(self) -> Traffic:
        arguments = self.kernel, self.log, self.entries, self.kinds, self._lattices.accesses, 1.0, None
        if self.launch.loops.repeats:
            return CondensedTraffic(*arguments, lattices=self._lattices, times=self.times)
        return Traffic(*arguments)

    def _core_and_busy_ns(self) -> tuple[Array, Array]:
        if self.is_whole or not len(self.entries):
            return super()._core_and_busy_ns()
        timing, copied_tasks = self.traffic.schedule_inputs(self.stalls), self.launch.copied_tasks
        return core_and_busy_ns(self.entries, self.kinds, timing, self.kernel.cores, self._nesting, copied_tasks)


def _require_apart(lattices: Lattices) -> None:
    """Of one tensor. The race checker sees all periods of a repeat as one, so it cannot see them meet each other.

    They do not if each has its own bytes. If all have the same bytes, the period that ran after the repeat shows it.
    """
    for depth, repeats in enumerate(lattices.repeats.T):
        for repeat in np.unique(repeats[lattices.steps[:, depth] != 0]):
            own = lattices[repeats == repeat]
            if _cannot_race(own.accesses["mode"]):
                continue
            one_bytes, all_bytes = (own.from_depth(each).covered_bytes() for each in (depth + 1, depth))
            if np.ptp(own.steps[:, depth]) or all_bytes != own.counts[0, depth] * one_bytes:
                raise OverlappingRepeatsError


def _cannot_race(modes: Array) -> bool:
    return bool((modes < WRITE).all() or (modes.min() >= ATOMIC and not np.ptp(modes)))
