"""The counts: what a tiling costs and which rules it breaks, from shapes alone."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab._util.last_result import keeps_last_result
from ascend_lab._util.threads import in_parallel
from ascend_lab.findings import Finding
from ascend_lab.kernels.base.outline import Outline
from ascend_lab.kernels.base.part import KernelT, Part, TilingT
from ascend_lab.kernels.base.scores import BufferUse, Load, Shares, score_type
from ascend_lab.runtime.architecture import PIPES

GM_OVERFLOW = "gm_overflow"  # the last of each kernel's rules
TOO_LARGE = "too_large"  # the reason of a launch that would take too long to simulate, and the code of that refusal


def rule_names(rules: type[IntEnum]) -> tuple[str, ...]:
    """`Counts.rules` for an enum whose member 0 means legal."""
    return ("", *(rule.name.lower() for rule in rules if rule), GM_OVERFLOW)


_PIPES_BY_KIND = {"vector": ("S", "MTE2", "V", "MTE3"), "cube": ("S", "MTE2", "MTE1", "M", "FIX", "MTE3"), "mix": PIPES}


class Pace(NamedTuple):
    """How many tilings can be scored while a user waits. The defaults are for a score that takes microseconds."""

    batch_points: int = 8192  # they stay in a core's cache; an interrupt loses one batch
    sweep_points: int = 20_000_000
    axis_values: int = sys.maxsize  # along an axis that the user did not give values for
    preview_points: int = sys.maxsize  # scored only to hide the illegal values of an axis or a slider


class Counts(Part[KernelT, TilingT], ABC):
    """Serves `analyze`, `check` and `sweep`, and scores for the tuner."""

    rules: ClassVar[tuple[str, ...]]  # indexed by a score's `reason`; entry 0 is empty and means legal
    pace: ClassVar[Pace] = Pace()

    @abstractmethod
    def score(self, tilings: Array, scores: Array) -> None:
        """Fills one `score_type` record for each tiling record."""

    @abstractmethod
    def load(self, tiling: TilingT) -> Load:
        """The score of one tiling, with the per-core figures from which it was made."""

    @abstractmethod
    def buffers(self, tiling: TilingT) -> list[BufferUse]:
        """One core's buffers, in the order in which the kernel allocates them."""

    @abstractmethod
    def shares(self, tiling: TilingT) -> Shares:
        """Which core computes which part of `y`, for a tiling that `is_defined`."""

    def are_legal(self, tilings: Array) -> Array:
        """For each tiling record. Sliders ask this of all their steps, so override it if a score takes long."""
        self.score(tilings, scores := np.empty(len(tilings), score_type(len(self.kernel.memories))))
        return np.asarray(scores["reason"] == 0)

    @keeps_last_result
    def is_defined(self, tiling: TilingT) -> bool:
        """Whether the launch runs to its end, legal or not."""
        return bool(self.kernel.is_defined(tiling))

    def findings(self, tiling: TilingT) -> Iterator[Finding]:
        """Every broken rule, the tiling's first, and every hazard."""
        yield from self.kernel.gm_findings()
        yield from self.kernel.findings(tiling)

    def checked_findings(self, tiling: TilingT) -> Iterator[Finding]:
        """For `check`, `run` and `verify`: the same, but from every instruction if they come from simulation."""
        return self.findings(tiling)

    @keeps_last_result
    def checked_errors(self, tiling: TilingT) -> tuple[Finding, ...]:
        return tuple(each for each in self.checked_findings(tiling) if each.severity == "error")

    def instructions_to_score(self, tiling: TilingT) -> int:
        """How many are simulated to score this tiling, which tells how long a search would take."""
        return 0

    def require_counted(self, tiling: TilingT) -> None:
        """Refuses a launch whose reason is `TOO_LARGE`."""

    @property
    def pipes(self) -> tuple[str, ...]:
        """Those that a load lists, in its order."""
        return _PIPES_BY_KIND[self.kernel.core_kind]

    def advice_to_tolerate(self, broken_rules: Collection[str]) -> str:
        """For a launch that runs to its end: a sentence on how to make it legal as it is, or none."""
        return ""

    def is_exact(self, quantity: str) -> bool:
        """Whether one of a load's counts is that of this chip's own kernel."""
        return True

    def for_each_batch(self, score_batch: Callable[[int], None], first_points: range) -> None:
        in_parallel(score_batch, first_points)

    def mark_gm_overflow(self, scores: Array) -> None:
        """If the tensors do not fit, that is every tiling's first broken rule."""
        if not self.kernel.fits_global_memory:
            scores["reason"], scores["bottleneck"] = self.rules.index(GM_OVERFLOW), 0
            scores["time_us"] = scores["imbalance"] = np.nan

    # What the counts tell a simulation

    def instruction_counts(self, tiling: TilingT) -> Array:
        """About how many instructions each core issues, or zeros if only running can tell."""
        return np.zeros(self.kernel.cores)

    def outline(self, tiling: TilingT) -> Outline | None:
        """For a tiling that `is_defined`. With it, `simulate` takes a launch of any size and `tune` confirms its gain.

        It needs `instruction_counts` and `whole_launch` too.
        """
        return None

    def whole_launch(self, tiling: TilingT) -> Load | None:
        """With it, a few simulated cores know how much bandwidth the others take. None if only running can tell."""
        return self.load(tiling)

    def hidden_errors(self, tiling: TilingT) -> list[Finding]:
        """Errors that the instructions may not show, such as a tile that is never launched."""
        return [finding for finding in self.findings(tiling) if finding.severity == "error"]

    def timing_cores(self, tiling: TilingT) -> list[int] | None:
        """The cores whose simulation gives the launch's time. None is all of them."""
        return [self.slowest_core(tiling)]

    def slowest_core(self, tiling: TilingT) -> int:
        return int(np.nan_to_num(self.load(tiling).core_time_ns).argmax())

    # The error band

    @property
    def timed_as(self) -> str:
        """Device timings speak only for launches that have the same name here."""
        return str(self.kernel.title)

    def traits(self, tilings: Array) -> dict[str, Any]:
        """What sets a launch apart for timing: phrases, and sizes by their unit. Each is one value, or one a tiling.

        A launch is extrapolated if no device timing had its phrases and about its sizes. NaN is no size at all.
        """
        return {}
