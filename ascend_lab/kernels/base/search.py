"""What every kernel's search for its best tiling shares: the limits, the best so far, and when to give up a branch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable
from ascend_lab.kernels.base.tiling import Tiling

FREE = -1  # in the record of pins

# These figures are our own choices. None comes from the hardware.
ALIKE_WITHIN = 1.3  # two tilings are alike if no telling field differs by this factor
_TIE = 1 - 1e-9  # a gain within rounding is no gain
_FIRST_TOLERANCE = 0.001  # the share of the best time that a branch must promise to gain, once the budget is spent
_TOLERANCE_POWER = 4  # so it must promise 1.6 % at twice the budget, and nothing is enough at six times
_MOST_OVERDRAWN = 20  # in budgets: where a search that has found nothing gives up

_TALLY = np.dtype(
    [
        ("best_us", np.float64),
        ("floor_us", np.float64),  # the lowest bound of the skipped branches that could have been better
        ("scored", np.float64),  # tilings
        ("spent", np.float64),  # effort, in a unit that each kernel chooses
        ("budget", np.float64),
    ]
)


@dataclass(frozen=True)
class Limits:
    """What the tiling that is sought must keep to."""

    cores: int
    memory_bytes: tuple[float, ...]  # by the kernel's memories
    pinned: Mapping[str, Any] = field(default_factory=dict)
    traffic_bytes: float = math.inf
    unlike: Sequence[Tiling] = ()
    simulations: int = 100  # the budget of a kernel that is scored by simulating it


class Found(NamedTuple):
    """No tiling within the limits is predicted to beat `lower_bound_us`. `tiling` is None if there is none."""

    tiling: Tiling | None
    time_us: float
    lower_bound_us: float
    scored: int
    others: Sequence[Tiling] = ()  # all else that it met within the limits, if searching again would be slow


class Quest(NamedTuple):
    """The limits and the best so far, for compiled code. A row is a tiling as plain whole numbers."""

    pins: Array  # one tiling record
    cores: int
    memory_bytes: Array
    traffic_bytes: float
    unlike_rows: Array  # the tilings that the result must differ from
    telling_columns: Array  # the fields in which such a difference counts
    best_row: Array
    tally: Array  # one record of the search's progress

    @classmethod
    def of(cls, limits: Limits, kind: type[Tiling], telling_fields: Sequence[str]) -> "Quest":
        names = list(kind.fields())
        codes = {name: kind.code_of(name, value) for name, value in limits.pinned.items()}
        pins = np.array([tuple(codes.get(name, FREE) for name in names)], kind.record_type())
        unlike = np.array([list(each.codes().values()) for each in limits.unlike], np.int64).reshape(-1, len(names))
        return cls(
            pins=pins,
            cores=limits.cores,
            memory_bytes=np.array(limits.memory_bytes, float),
            traffic_bytes=float(limits.traffic_bytes),
            unlike_rows=unlike,
            telling_columns=np.array([names.index(name) for name in telling_fields], np.int64),
            best_row=np.zeros(len(names), np.int64),
            tally=np.array([(np.inf, np.inf, 0, 0, np.inf)], _TALLY),
        )

    def found(self, kind: type[Tiling]) -> Found:
        best_us, floor_us, scored = self.tally[["best_us", "floor_us", "scored"]][0].tolist()
        tiling = kind.from_row(self.best_row.tolist()) if best_us < math.inf else None
        return Found(tiling, best_us, min(best_us, floor_us), int(scored))


def rows_of(tilings: Array) -> Array:
    """Tiling records as rows, in the same memory."""
    return tilings.view(np.int64).reshape(len(tilings), tilings.itemsize // 8)


@jitable
def allows(pin: int, value: int) -> bool:
    return pin in (FREE, value)


@jitable
def is_alike(quest: Quest, row: Array) -> bool:
    """To any of the tilings that it must differ from."""
    for other in range(len(quest.unlike_rows)):
        differs = False
        for column in quest.telling_columns:
            mine, theirs = row[column], quest.unlike_rows[other, column]
            differs |= max(mine, theirs) > ALIKE_WITHIN * min(mine, theirs)
        if not differs:
            return True
    return False


@jitable
def keeps_limits(quest: Quest, row: Array, score: ArrayRecord) -> bool:
    """The pins and the cores are for the search to keep."""
    fits = score["reason"] == 0 and score["gm_read_bytes"] + score["gm_write_bytes"] <= quest.traffic_bytes
    for memory in range(len(quest.memory_bytes)):
        fits &= score["memory_used_bytes"][memory] <= quest.memory_bytes[memory]
    return bool(fits) and not is_alike(quest, row)


@jitable
def offer(quest: Quest, row: Array, score: ArrayRecord) -> None:
    """Of equally fast tilings, the first offered stays."""
    tally = quest.tally[0]
    tally.scored += 1
    if score.time_us < tally.best_us * _TIE and keeps_limits(quest, row, score):
        tally.best_us = score.time_us
        for column in range(len(row)):
            quest.best_row[column] = row[column]


@compiled
def offer_all(quest: Quest, rows: Array, scores: Array) -> None:
    for index in range(len(rows)):
        offer(quest, rows[index], scores[index])


@jitable
def is_promising(tally: ArrayRecord, bound_us: float) -> bool:
    """Whether a branch with this lower bound is worth exploring. If not, the bound is noted.

    Within its budget a search is exact. Past it, a branch must promise ever more, so that the search ends soon.
    """
    overdrawn = tally.spent / tally.budget
    tolerance = 0.0
    if overdrawn > 1 and tally.best_us < np.inf:
        tolerance = min(_FIRST_TOLERANCE * overdrawn**_TOLERANCE_POWER, 1.0)
    if overdrawn < _MOST_OVERDRAWN and bound_us < tally.best_us * (_TIE - tolerance):
        return True
    if bound_us < tally.best_us * _TIE:  # the branch might have held a better tiling
        tally.floor_us = min(tally.floor_us, bound_us)
    return False
