"""The Casts that take one dtype to another on a chip. Few pairs have a Cast of their own."""

import itertools
from typing import NamedTuple

from ascend_lab._util.arguments import numpy_dtype
from ascend_lab.hardware.instructions.table import INSTRUCTIONS

_MOST_STOPS = 2  # int32 to int8 goes through float32 and float16


class CastStep(NamedTuple):
    dtype: str
    round_mode: str


def _safe_stops(source: str, target: str) -> list[str]:
    """The dtypes that hold every value of the source, or every value that the target can tell apart."""
    bytes_of_integers = [numpy_dtype(name).itemsize for name in (source, target) if "int" in name]
    narrowest = min(bytes_of_integers, default=0)
    stops = ["float32"] if len(bytes_of_integers) < 2 or narrowest <= 2 else []
    stops += ["float16"] if narrowest == 1 else []
    return stops + (["int32"] if len(bytes_of_integers) == 2 and narrowest <= 2 else [])


def cast_route(source: str, target: str, instruction_set: str) -> list[CastStep] | None:
    """The shortest route, if there is one. To an integer, every step truncates; to a float, every step rounds."""
    wanted, casts = "CAST_TRUNC" if "int" in target else "CAST_RINT", INSTRUCTIONS["Cast"].dtypes[instruction_set]
    for length in range(_MOST_STOPS + 1):
        for stops in itertools.permutations(_safe_stops(source, target), length):
            route = [*stops, target]
            modes = [casts.get((to, start)) for start, to in itertools.pairwise([source, *route])]
            if all(modes):  # int32 to float16 has none, since it needs a scale
                return [
                    CastStep(to, wanted if wanted in (own or ()) else "CAST_NONE")
                    for to, own in zip(route, modes, strict=True)
                ]
    return None
