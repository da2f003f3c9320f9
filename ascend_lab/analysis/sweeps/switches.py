"""`switch_worth`: what each of a kernel's switches saves, one at a time."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import pandas as pd

from ascend_lab.analysis.accuracy import accuracy_of
from ascend_lab.analysis.tilings import resolve
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling

IDEAS = "ideas"  # the level of the flags that each turn on one of a kernel's ideas


class Worth(NamedTuple):
    """Of one switch. A side that is illegal has a NaN time."""

    is_on: bool
    time_on_us: float
    time_off_us: float
    reason: str  # why the tiling is illegal with the switch flipped
    followed: dict[str, Any]  # the other fields that the flip moves, with their new values

    @property
    def saved_us(self) -> float:
        return self.time_off_us - self.time_on_us


def switch_worth(problem: Problem, chip: Chip | str, tiling: Tiling | None = None) -> pd.DataFrame:
    """What each switch is predicted to save: `tiling` against the same with that one switch flipped.

    The switches are the kernel's flags at the level "ideas", or all its flags if it has none there. The other fields
    follow as in `plan`, and `followed` names those that move. `saved_us` is `time_off_us` less `time_on_us`, so it is
    negative for a switch that costs time. If the flip is illegal it is NaN, and `reason` says why.
    Switches can overlap or need each other, so their savings do not add up to a total.
    """
    kernel, tiling = resolve(problem, chip, tiling)
    if not (names := switches_of(kernel)):
        raise ArgumentError(f"The tiling of this {kernel.title} has no field that is True or False.")
    flipped = {name: kernel.planner.plan(tiling, {name: not getattr(tiling, name)}) for name in names}
    rows = [
        {"is_on": worth.is_on, "saved_us": worth.saved_us}
        | worth._asdict()
        | {"meaning": tiling.fields()[name].metadata["meaning"]}
        for name, worth in worth_of_flips(kernel, tiling, flipped).items()
    ]
    table = pd.DataFrame(rows, pd.Index(names, name="switch"))
    table.attrs = {"accuracy": accuracy_of(kernel, tiling).words}
    return table


def switches_of(kernel: Kernel[Any, Any]) -> list[str]:
    fields = kernel.tiling_type.fields()
    flags = [name for name in kernel.fields if fields[name].type is bool]
    return [name for name in flags if fields[name].metadata["level"] == IDEAS] or flags


def worth_of_flips(kernel: Kernel[Any, Any], tiling: Tiling, flipped: Mapping[str, Tiling]) -> dict[str, Worth]:
    """`flipped` has, for each switch, the tiling that flipping it leads to."""
    present, *scores = kernel.scores_of([tiling, *flipped.values()])
    worths = {}
    for (name, other), score in zip(flipped.items(), scores, strict=True):
        is_on = getattr(tiling, name)
        on_us, off_us = (float(each["time_us"]) for each in ((present, score) if is_on else (score, present)))
        moved = [field for field in kernel.fields if field != name and getattr(other, field) != getattr(tiling, field)]
        followed = {field: getattr(other, field) for field in moved}
        worths[name] = Worth(is_on, on_us, off_us, kernel.counts.rules[score["reason"]], followed)
    return worths
