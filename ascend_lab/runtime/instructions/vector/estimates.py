"""Reciprocal and Rsqrt, which on the 910B look their result up in a small table.

The manual says only that they miss the usual precision. Its ten worked values are all what an 8-bit table gives: the
function at the middle of the input's interval, rounded to 8 bits of fraction.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.instructions.vector.arithmetic import quotient
from ascend_lab.runtime.instructions.vector.lane_wise import Formula, LaneWise, Strides
from ascend_lab.runtime.instructions.vector.masks import Mask
from ascend_lab.runtime.instructions.vector.signatures import named
from ascend_lab.runtime.tensor import Tensor


def _looked_up(exact: Formula, values: Array, input_bits: int, output_bits: int) -> Any:
    """The bits are those after the leading 1."""
    fraction, exponent = np.frexp(values.astype(float))
    steps = 2.0 ** (input_bits + 1)
    middle = np.ldexp((np.trunc(fraction * steps) + np.copysign(0.5, fraction)) / steps, exponent)
    fraction, exponent = np.frexp(exact(np.where(values == 0, values, middle)))
    return np.ldexp(np.rint(fraction * 2 ** (output_bits + 1)), exponent - output_bits - 1)


def _estimate(key: str, exact: Formula, exponent_bits: int) -> Callable[..., None]:
    """`exponent_bits` of the table's index come from the input's exponent, and so not from its fraction."""
    operation = LaneWise(key)

    def instruction(
        dst: Tensor,
        src: Tensor,
        count: Mask | None = None,
        repeat_times: int | None = None,
        params: Strides | None = None,
        *,
        mask: Mask | None = None,
        is_set_mask: bool = True,
    ) -> None:
        def on_values(values: Array) -> Any:
            error = operation.row.relative_error.get(dst.core.instruction_set or "910B")
            if error is None:
                return exact(values)
            bits = round(-math.log2(error))
            return _looked_up(exact, values, bits - exponent_bits, bits)

        operation.run(on_values, dst, (src,), count, repeat_times, params, mask, is_set_mask)

    return named(key, instruction)


reciprocal = _estimate("Reciprocal", lambda a: quotient(np.ones_like(a), a), exponent_bits=0)
rsqrt = _estimate("Rsqrt", lambda a: 1 / np.sqrt(a), exponent_bits=1)
