"""The arithmetic and the logic of the vector unit."""

from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.instructions.vector.call import scalar_operand
from ascend_lab.runtime.instructions.vector.lane_wise import LaneWise, Strides
from ascend_lab.runtime.instructions.vector.masks import Mask
from ascend_lab.runtime.instructions.vector.signatures import binary, documented, unary, with_scalar
from ascend_lab.runtime.tensor import Tensor


def quotient(a: Any, b: Any) -> Any:
    """Integers round towards zero, as in C++."""
    return a / b if b.dtype.kind not in "iu" else (a - np.fmod(a, b)) // b


add = binary("Add", np.add)
sub = binary("Sub", np.subtract)
mul = binary("Mul", np.multiply)
div = binary("Div", quotient)
maximum = binary("Max", np.maximum, name="maximum")
minimum = binary("Min", np.minimum, name="minimum")
and_ = binary("And", np.bitwise_and)
or_ = binary("Or", np.bitwise_or)
add_relu = binary("AddRelu", lambda a, b: np.maximum(a + b, 0))
sub_relu = binary("SubRelu", lambda a, b: np.maximum(a - b, 0))
mul_add_dst = binary("MulAddDst", lambda dst, a, b: a * b + dst, reads_dst=True)
# In the manual's examples of these two, the product is rounded to float16 before the sum.
fused_mul_add = binary("FusedMulAdd", lambda dst, a, b: a * dst + b, reads_dst=True, on_bits=True)
mul_add_relu = binary("MulAddRelu", lambda dst, a, b: np.maximum(a * dst + b, 0), reads_dst=True, on_bits=True)

absolute = unary("Abs", np.abs, name="absolute")
neg = unary("Neg", np.negative)
not_ = unary("Not", lambda a: np.invert(a.view(f"u{a.itemsize}")).view(a.dtype), on_bits=True)
relu = unary("Relu", lambda a: np.maximum(a, 0))
exp = unary("Exp", np.exp)
ln = unary("Ln", np.log)
sqrt = unary("Sqrt", np.sqrt)

adds = with_scalar("Adds", np.add)
subs = with_scalar("Subs", np.subtract)
muls = with_scalar("Muls", np.multiply)
divs = with_scalar("Divs", quotient)
maxs = with_scalar("Maxs", np.maximum)
mins = with_scalar("Mins", np.minimum)
ands = with_scalar("Ands", np.bitwise_and)
ors = with_scalar("Ors", np.bitwise_or)
leaky_relu = with_scalar("LeakyRelu", lambda a, slope: np.where(a < 0, a * slope, a))
axpy = with_scalar("Axpy", lambda dst, a, scalar: a * scalar + dst, reads_dst=True)

add.__doc__ = f"""{add.__doc__}

Example:
    >>> from ascend_lab import runtime as rt
    >>> with rt.Core() as core:
    ...     rt.TPipe(core).init_buffer(buffer := rt.TBuf(), 1024)
    ...     rows = buffer.get("float32")
    ...     total = rows[192:]
    ...     rt.duplicate(rows, 1.0, 256)
    ...     rt.add(total, total, total, 64)
    ...     rt.add(total, rows, total, 64, 3, rt.BinaryRepeatParams(1, 1, 1, 0, 8, 0))  # adds three rows to it
    ...     total.get_value(63)
    5.0"""

_SHIFT_LEFT, _SHIFT_RIGHT = LaneWise("ShiftLeft"), LaneWise("ShiftRight")
_BITS = "By how many bits."


@documented("ShiftLeft", scalar=_BITS)
def shift_left(
    dst: Tensor,
    src: Tensor,
    scalar: int,
    count: Mask | None = None,
    repeat_times: int | None = None,
    params: Strides | None = None,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    def shifted(a: Array) -> Any:
        sign_bit = np.iinfo(a.dtype).min  # 0 if there is none
        return (a << scalar_operand(scalar, src)) & ~a.dtype.type(sign_bit) | a & sign_bit

    _check_shift(_SHIFT_LEFT, src, scalar)
    _SHIFT_LEFT.run(shifted, dst, (src,), count, repeat_times, params, mask, is_set_mask)


@documented("ShiftRight", scalar=_BITS, round_en="Whether a signed result adds the last bit that was shifted out.")
def shift_right(
    dst: Tensor,
    src: Tensor,
    scalar: int,
    count: Mask | None = None,
    repeat_times: int | None = None,
    params: Strides | None = None,
    round_en: bool = False,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    def shifted(a: Array) -> Any:
        bits = scalar_operand(scalar, src)
        return (a >> bits) + ((a >> (bits - 1)) & 1 if round_en and scalar and a.dtype.kind == "i" else 0)

    _check_shift(_SHIFT_RIGHT, src, scalar)
    _SHIFT_RIGHT.run(shifted, dst, (src,), count, repeat_times, params, mask, is_set_mask)


def _check_shift(operation: LaneWise, src: Tensor, bits: int) -> None:
    width = 8 * src.itemsize
    if bits < 0 or (bits > width and src.core.instruction_set == "910B"):
        src.core.log.report(
            "error", "field_limit", f"{operation.name} moves {src.dtype} by 0 to {width} bits, not {bits}."
        )
