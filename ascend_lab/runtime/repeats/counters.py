"""Finds the numbers that a loop counts up itself, as in `start += n`, and puts an `Index` in their place.

The value stays the same, and the rate is only a guess. The loop still has to prove that it repeats.
"""

import ctypes
import sys
from types import FrameType
from typing import Any

from ascend_lab.runtime.repeats.indices import Index, LoopTrial
from ascend_lab.runtime.repeats.twins import is_trusted

_SIGHTINGS = 3  # two equal steps


class Counters:
    """Watches a frame's variables, and the attributes of the user's objects among them."""

    def __init__(self, frame: FrameType, trial: LoopTrial) -> None:
        self._frame, self._trial = frame, trial
        self._seen: dict[tuple[str, str], list[tuple[int, int]]] = {}  # by owner and name: each iteration and value

    def replace_steady(self, iteration: int) -> None:
        variables, has_replaced = self._frame.f_locals, False
        owners = {name: vars(each) for name, each in variables.items() if _is_users_object(each)}
        for owner, names in {"": variables, **owners}.items():
            for name, number in list(names.items()):
                if type(number) in (int, Index) and (rate := self._rate((owner, name), iteration, number)):
                    names[name], has_replaced = number + self._trial.index(0, rate), True
        if has_replaced and sys.version_info < (3, 13):  # until then, `f_locals` is a copy
            ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(self._frame), ctypes.c_int(0))

    def _rate(self, place: tuple[str, str], iteration: int, number: Any) -> int:
        """0 unless it has moved steadily, and does not yet depend on the loop's index."""
        value, terms = number.parts() if type(number) is Index else (number, ())
        seen = self._seen.setdefault(place, [])
        seen.append((iteration, value))
        if len(seen) < _SIGHTINGS or (terms and terms[-1][0] is self._trial):
            return 0
        first, start = seen[0]
        rate = int(value - start) // (iteration - first)
        return rate if all(then == start + rate * (at - first) for at, then in seen) else 0


def _is_users_object(thing: object) -> bool:
    kind = type(thing)
    return bool(kind.__dictoffset__) and not is_trusted(kind.__module__) and not issubclass(kind, type)
