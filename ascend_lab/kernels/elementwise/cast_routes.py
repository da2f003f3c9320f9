"""The instructions that take one dtype to another on a chip. Few pairs have a Cast of their own."""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ascend_lab import runtime as rt
from ascend_lab._util.arguments import numpy_dtype
from ascend_lab.hardware.instructions.table import INSTRUCTIONS

_MOST_STOPS = 2  # int32 to int8 goes through float32 and float16
_MOST_UINT16 = 2**16 - 1


class CastStep(NamedTuple):
    dtype: str  # of its result
    issue: Callable[[rt.LocalTensor, rt.LocalTensor, int], None]  # (dst, src, count)


def follow_route(
    route: Sequence[CastStep], dst: rt.LocalTensor, src: rt.LocalTensor, rows: Sequence[rt.LocalTensor], count: int
) -> None:
    """The results on the way take turns in the scratch `rows`."""
    for place, step in enumerate(route, 1):
        result = (dst if place == len(route) else rows[(place - 1) % len(rows)]).reinterpret_cast(step.dtype)
        step.issue(result, src, count)
        src = result


def low_bits(dtype: str, bits: int, signed: bool) -> CastStep:
    """Keeps the low bits of a signed integer, as a number with or without a sign."""
    unsigned, shift = f"u{dtype}", 8 * numpy_dtype(dtype).itemsize - bits

    def issue(dst: rt.LocalTensor, src: rt.LocalTensor, count: int) -> None:
        rt.shift_left(dst.reinterpret_cast(unsigned), src.reinterpret_cast(unsigned), shift, count)
        shifted = dst if signed else dst.reinterpret_cast(unsigned)
        rt.shift_right(shifted, shifted, shift, count)

    return CastStep(dtype, issue)


def cast_route(source: str, target: str, instruction_set: str) -> list[CastStep] | None:
    """The shortest route, if there is one. A chip that lacks a Cast for uint16 works on its bits as an int16."""
    route = _casts(source, target, instruction_set)
    if route is not None or "uint16" not in (source, target):
        return route
    if source == "uint16":
        first, *widening = _casts("int16", "int32", instruction_set) or []
        as_signed = CastStep(
            first.dtype, lambda dst, src, count: first.issue(dst, src.reinterpret_cast("int16"), count)
        )
        rest = _casts("int32", target, instruction_set)
        return None if rest is None else [as_signed, *widening, low_bits("int32", 16, signed=False), *rest]
    start, narrowing = _casts(source, "int32", instruction_set), _casts("int32", "int16", instruction_set) or ()
    in_range = (CastStep("int32", _saturate_to_uint16), low_bits("int32", 16, signed=True))
    return None if start is None else [*start, *in_range, *narrowing]


def _saturate_to_uint16(dst: rt.LocalTensor, src: rt.LocalTensor, count: int) -> None:
    rt.maxs(dst, src, 0, count)
    rt.mins(dst, dst, _MOST_UINT16, count)


def _safe_stops(source: str, target: str) -> list[str]:
    """The dtypes that hold every value of the source, or every value that the target can tell apart."""
    bytes_of_integers = [numpy_dtype(name).itemsize for name in (source, target) if "int" in name]
    narrowest = min(bytes_of_integers, default=0)
    stops = ["float32"] if len(bytes_of_integers) < 2 or narrowest <= 2 else []
    stops += ["float16"] if narrowest == 1 else []
    return stops + (["int32"] if len(bytes_of_integers) == 2 and narrowest <= 2 else [])


def _casts(source: str, target: str, instruction_set: str) -> list[CastStep] | None:
    """To an integer, every step truncates; to a float, every step rounds."""
    if source == target:
        return []
    wanted, casts = "CAST_TRUNC" if "int" in target else "CAST_RINT", INSTRUCTIONS["Cast"].dtypes[instruction_set]
    for length in range(_MOST_STOPS + 1):
        for stops in itertools.permutations(_safe_stops(source, target), length):
            route = [*stops, target]
            modes = [casts.get((to, start), ()) for start, to in itertools.pairwise([source, *route])]
            if all(modes):  # int32 to float16 has none, since it needs a scale
                return [
                    cast_to(to, wanted if wanted in own else "CAST_NONE") for to, own in zip(route, modes, strict=True)
                ]
    return None


def cast_to(dtype: str, round_mode: str = "CAST_NONE") -> CastStep:
    return CastStep(dtype, lambda dst, src, count: rt.cast(dst, src, round_mode, count))
