"""One timing from a device."""

import contextlib
from dataclasses import KW_ONLY, dataclass
from typing import Literal

from ascend_lab.analysis.tilings import require_problem
from ascend_lab.arguments import flag, one_of, positive
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware.catalogue import catalogue_name
from ascend_lab.kernels.protocol import Problem
from ascend_lab.kernels.tiling import Tiling
from ascend_lab.values import Value


@dataclass(frozen=True)
class Measurement(Value):
    """A problem's measured time under a tiling, by default the vendor's.

    `time_us` is the profiler's task duration, unless `host_timed` says that it is the wall time of a call in a loop.
    `l2` is the state of the cache, if it differs from the chip's setting. `chip` names the device; without it, it is
    taken to be the chip at hand.
    """

    problem: Problem
    time_us: float
    tiling: Tiling | None = None
    _: KW_ONLY
    l2: Literal["warm", "cold"] | None = None
    host_timed: bool = False
    name: str = ""
    chip: str = ""

    def __post_init__(self) -> None:
        require_problem(self.problem)
        if self.l2 is not None:
            one_of("l2 setting", self.l2, ("warm", "cold"))
        self._assign(
            time_us=float(positive("time_us", self.time_us)),
            host_timed=flag("host_timed", self.host_timed),
            name=str(self.name),
            chip=str(getattr(self.chip, "name", self.chip)),
        )
        with contextlib.suppress(ArgumentError):  # the user's own chip may have any name
            self._assign(chip=self.chip and catalogue_name(self.chip))

    @property
    def label(self) -> str:
        return self.name or self.problem.describe()
