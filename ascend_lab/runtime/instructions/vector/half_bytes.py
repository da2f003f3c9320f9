"""Cast to and from int4b_t. It runs on pairs of elements: a byte on one side, and 32 bits on the other."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.instructions.vector.lane_wise import LaneWise, Strides
from ascend_lab.runtime.instructions.vector.masks import Mask, Walk
from ascend_lab.runtime.tensor import Int4Tensor, Tensor

_LEAST, _MOST = -8, 7
_INT8, _PAIR = np.dtype("int8"), np.dtype("uint32")


class _TableDtype(NamedTuple):
    """Stands for a dtype that NumPy lacks."""

    name: str
    itemsize: float


_INT4: Any = _TableDtype("int4b_t", 0.5)


class _PairWise(LaneWise):
    """Its tensors and its count are in pairs. Its mask and its cost are in 16-bit elements."""

    def check_operands(self, first: Tensor, *others: Tensor, mode: str = "") -> None:
        """The dtypes of pairs mean nothing. `cast_int4` checks those of the elements."""

    def walk(self, like: Tensor, itemsize: int, *form: Any) -> tuple[Walk, Strides]:
        (lanes, repeats, *masks), strides = super().walk(like, itemsize // 2, *form)
        bits, last_bits = (_bits_of_pairs(like.core, each, lanes) for each in masks)
        return Walk(lanes // 2, repeats if bits else 0, bits, last_bits), strides

    def issue(self, core: Core, elements: int, repeats: int, itemsize: int, calls: int = 1) -> None:
        super().issue(core, 2 * elements, repeats, itemsize // 2, calls)


_CAST = _PairWise("Cast with int4b_t", on_bits=True)


def _refuse_half_byte(core: Core, given: str, fix: str) -> None:
    core.log.report("error", "field_limit", f"Cast has {given}, and two elements of int4b_t share a byte. {fix}")


def _bits_of_pairs(core: Core, bits: int, lanes: int) -> int:
    digits = f"{bits:0{lanes}b}"
    if digits[0::2] != digits[1::2]:
        fix = "Give an even number of lanes, or the same bit to lanes 0 and 1, to 2 and 3, and so on."
        _refuse_half_byte(core, "a mask that takes one lane of a pair", fix)
    return int(digits[0::2], 2) | int(digits[1::2], 2)


def cast_int4(
    convert: Callable[[Array, np.dtype[Any], str], Array],
    dst: Tensor,
    src: Tensor,
    round_mode: str,
    count: Any,
    repeat_times: int | None,
    params: Strides | None,
    mask: Mask | None,
    is_set_mask: bool,
) -> None:
    """Takes the arguments of `cast`, after the function that converts values to a dtype of NumPy."""
    core = dst.core
    dst_dtype, src_dtype = (_INT4 if isinstance(each, Int4Tensor) else each.dtype for each in (dst, src))
    _CAST.check_dtypes(core, dst_dtype, src_dtype, mode=round_mode)
    if 2 not in (dst_dtype.itemsize, src_dtype.itemsize):
        core.fault("unsupported_dtype", "Cast converts int4b_t only to and from a 16-bit dtype.")
    if count is not None and repeat_times is None and is_set_mask:
        if operator.index(count) % 2:
            _refuse_half_byte(core, f"a count of {count}", "Give an even count.")
        count = (count + (count > 0)) // 2

    def packed(pairs: Array) -> Array:
        halves = convert(pairs.view(src_dtype), _INT8, round_mode).clip(_LEAST, _MOST).view(np.uint8)
        return np.asarray(halves[0::2] & 0xF | halves[1::2] << 4)

    def unpacked(pairs: Array) -> Array:
        halves = np.stack([pairs << 4, pairs], -1).view(_INT8) >> 4
        return np.asarray(halves.ravel().astype(dst_dtype).view(_PAIR))

    dst, src = (each.packed if isinstance(each, Int4Tensor) else each.reinterpret_cast(_PAIR) for each in (dst, src))
    _CAST.run(packed if dst_dtype is _INT4 else unpacked, dst, (src,), count, repeat_times, params, mask, is_set_mask)
