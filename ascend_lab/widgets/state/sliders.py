"""How a moved control changes a tiling."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from ascend_lab.analysis.sweeps.grid import legality
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling


@dataclass(frozen=True)
class Sliders:
    """`tiling` is `start` with the user's `choices` imposed, so that a move there and back leaves no trace."""

    tiling: Tiling
    start: Tiling
    choices: Mapping[str, int] = field(default_factory=dict)
    followed: Mapping[str, tuple[int, int]] = field(default_factory=dict)  # before and after the last move

    @classmethod
    def at(cls, tiling: Tiling) -> Self:
        return cls(tiling, tiling)

    def moved(self, kernel: Kernel[Any, Any], name: str, value: int, follow: bool) -> Self:
        """While fields `follow`, the user's earlier choices stay, unless they cannot stand with this one."""
        if not follow:
            return self.at(self.tiling.replace(**{name: value}))
        start, choices = self.start, {**self.choices, name: value}
        tiling = start if start.replace(**choices) == start else kernel.planner.plan(start, choices)
        if not legality(kernel, tiling, {}, follow=False):
            start = tiling = kernel.planner.plan(self.tiling, {name: value})
            choices = {chosen: wanted for chosen, wanted in choices.items() if getattr(tiling, chosen) == wanted}
        steps = {other: (before, getattr(tiling, other)) for other, before in self.tiling.as_dict().items()}
        followed = {other: step for other, step in steps.items() if other != name and step[0] != step[1]}
        return type(self)(tiling, start, choices, followed)
