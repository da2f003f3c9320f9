"""What Fixpipe does to each value on its way out: a ReLU, a scale and a cast."""

from functools import cache
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.instructions.table import INSTRUCTIONS
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.instructions.cube.cube_params import QuantMode_t

PLAIN_MODES = (QuantMode_t.NoQuant, QuantMode_t.F322F16, QuantMode_t.F322BF16)  # the others have a scale
_MODES = INSTRUCTIONS["Fixpipe"].dtypes

# The fields of a `deq_scalar`.
_SCALE_MASK = 0xFFFF_E000  # of a float32, without the last 13 bits of its mantissa
_SHIFT_AT, _SHIFT_MASK, _SHIFTS_FIRST_AT = 32, 0xF, 36
_OFFSET_AT, _OFFSET_BITS, _SIGNED_AT = 37, 9, 46
_SCALE_OF_ONE = 0x3F80_0000


@cache
def plainest_mode(chip: str | None, dst: np.dtype[Any], src: np.dtype[Any]) -> str:
    """The first value of `quant_pre` that converts `src` to `dst`."""
    return _MODES[chip or "910B"].get((dst.name, src.name), PLAIN_MODES)[0]


def unit_scale(dst: np.dtype[Any]) -> int:
    """The `deq_scalar` that changes no value."""
    return _SCALE_OF_ONE | (dst.kind == "i") << _SIGNED_AT


def converted(core: Core, values: Array, dtype: np.dtype[Any], has_relu: bool, deq_scalars: Array | None) -> Array:
    """`deq_scalars` has one for all columns, or one for each."""
    if has_relu:
        values = np.maximum(values, 0)
    if deq_scalars is None:
        return values.astype(dtype)
    fields = deq_scalars.view(np.int64)
    if values.dtype.kind == "i" and core.instruction_set != "950":
        shifted = _saturated(values >> ((fields >> _SHIFT_AT & _SHIFT_MASK) + 1), 16)
        values = np.where(fields >> _SHIFTS_FIRST_AT & 1, shifted, values)
    scaled = values.astype(np.float32) * (fields & _SCALE_MASK).astype(np.uint32).view(np.float32)
    if dtype.itemsize > 1:
        return np.asarray(scaled.astype(dtype))
    half_range = 2 ** (_OFFSET_BITS - 1)
    offset = ((fields >> _OFFSET_AT) + half_range) % (2 * half_range) - half_range
    whole = _saturated(np.rint(np.nan_to_num(scaled)), _OFFSET_BITS).astype(np.int64) + offset
    return np.where(fields >> _SIGNED_AT & 1, _saturated(whole, 8), whole.clip(0, 255)).astype(dtype)


def _saturated(values: Array, bits: int) -> Array:
    return np.asarray(values.clip(-(2 ** (bits - 1)), 2 ** (bits - 1) - 1))
