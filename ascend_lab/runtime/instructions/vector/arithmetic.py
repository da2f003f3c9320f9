"""The element-wise vector instructions, in AscendC's form with an element count: `add(dst, src0, src1, count)`.

Each is only declared here. `elementwise` gives it its body, and adds its arguments to its docstring.
"""

from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.instructions.vector.call import elementwise
from ascend_lab.runtime.tensor import Tensor

# GELU's tanh form, written as a logistic function: (1 + tanh(u)) / 2 is 1 / (1 + exp(-2 * u)).
_GELU_SCALE = 1.5957691216  # 2 * sqrt(2 / pi)
_GELU_CUBIC = 0.044715


def _logistic(a: Array, numerator: Array | int) -> Any:
    return numerator / (1 + np.exp(-a))


@elementwise("Add", np.add)
def add(dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    """AscendC's `Add`: `dst = src0 + src1`.

    Example:
        >>> from ascend_lab import runtime as rt
        >>> with rt.Core() as core:
        ...     rt.TPipe(core).init_buffer(buffer := rt.TBuf(), 512)
        ...     ones = buffer.get("float32")
        ...     total = ones[64:]
        ...     rt.duplicate(ones, 1.0, 64)
        ...     rt.add(total, ones, ones, 64)
        ...     core.pipe.fence("V_S")  # the scalar pipe waits for the vector pipe
        ...     total.get_value(63)
        2.0
    """


@elementwise("Sub", np.subtract)
def sub(dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    """AscendC's `Sub`: `dst = src0 - src1`."""


@elementwise("Mul", np.multiply)
def mul(dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    """AscendC's `Mul`: `dst = src0 * src1`."""


@elementwise("Div", np.divide)
def div(dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    """AscendC's `Div`: `dst = src0 / src1`."""


@elementwise("Max", np.maximum)
def maximum(dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    """AscendC's `Max`: the larger of `src0` and `src1`. It is also called `rt.max`."""


@elementwise("Min", np.minimum)
def minimum(dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    """AscendC's `Min`: the smaller of `src0` and `src1`. It is also called `rt.min`."""


@elementwise("And", np.bitwise_and)
def and_(dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    """AscendC's `And`: `dst = src0 & src1`, for integers."""


@elementwise("Or", np.bitwise_or)
def or_(dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    """AscendC's `Or`: `dst = src0 | src1`, for integers."""


@elementwise("MulAddDst", lambda dst, a, b: a * b + dst, reads_dst=True)
def mul_add_dst(dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    """AscendC's `MulAddDst`: `dst = src0 * src1 + dst`."""


@elementwise("FusedMulAdd", lambda dst, a, b: a * dst + b, reads_dst=True)
def fused_mul_add(dst: Tensor, src0: Tensor, src1: Tensor, count: int) -> None:
    """AscendC's `FusedMulAdd`: `dst = src0 * dst + src1`."""


@elementwise("Axpy", lambda dst, a, scalar: a * scalar + dst, reads_dst=True)
def axpy(dst: Tensor, src: Tensor, scalar: float, count: int) -> None:
    """AscendC's `Axpy`: `dst = src * scalar + dst`."""


@elementwise("Adds", np.add)
def adds(dst: Tensor, src: Tensor, scalar: float, count: int) -> None:
    """AscendC's `Adds`: `dst = src + scalar`."""


@elementwise("Muls", np.multiply)
def muls(dst: Tensor, src: Tensor, scalar: float, count: int) -> None:
    """AscendC's `Muls`: `dst = src * scalar`."""


@elementwise("Maxs", np.maximum)
def maxs(dst: Tensor, src: Tensor, scalar: float, count: int) -> None:
    """AscendC's `Maxs`: the larger of `src` and `scalar`."""


@elementwise("Mins", np.minimum)
def mins(dst: Tensor, src: Tensor, scalar: float, count: int) -> None:
    """AscendC's `Mins`: the smaller of `src` and `scalar`."""


@elementwise("ShiftLeft", np.left_shift)
def shift_left(dst: Tensor, src: Tensor, scalar: int, count: int) -> None:
    """AscendC's `ShiftLeft`: `dst = src << scalar`, for integers."""


@elementwise("ShiftRight", np.right_shift)
def shift_right(dst: Tensor, src: Tensor, scalar: int, count: int) -> None:
    """AscendC's `ShiftRight`: `dst = src >> scalar`, for integers."""


@elementwise("LeakyRelu", lambda a, slope: np.where(a < 0, a * slope, a))
def leaky_relu(dst: Tensor, src: Tensor, scalar: float, count: int) -> None:
    """AscendC's `LeakyRelu`: `src * scalar` where `src` is below 0, and `src` elsewhere."""


@elementwise("Duplicate", lambda scalar: scalar)
def duplicate(dst: Tensor, scalar: float, count: int) -> None:
    """AscendC's `Duplicate`: sets each element of `dst` to `scalar`."""


@elementwise("Copy", lambda a: a)
def copy(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Copy`: `dst = src`, within UB."""


@elementwise("Abs", np.abs)
def absolute(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Abs`: `dst = abs(src)`. It is also called `rt.abs`."""


@elementwise("Not", np.invert)
def not_(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Not`: `dst = ~src`, for integers."""


@elementwise("Relu", lambda a: np.maximum(a, 0))
def relu(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Relu`: the larger of `src` and 0."""


@elementwise("Exp", np.exp)
def exp(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Exp`: `dst = exp(src)`."""


@elementwise("Ln", np.log)
def ln(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Ln`: the natural logarithm of `src`."""


@elementwise("Sqrt", np.sqrt)
def sqrt(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Sqrt`: `dst = sqrt(src)`."""


@elementwise("Rsqrt", lambda a: 1 / np.sqrt(a))
def rsqrt(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Rsqrt`: `dst = 1 / sqrt(src)`."""


@elementwise("Reciprocal", lambda a: 1 / a)
def reciprocal(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Reciprocal`: `dst = 1 / src`."""


@elementwise("Tanh", np.tanh)
def tanh(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Tanh`: `dst = tanh(src)`."""


@elementwise("PreciseTanh", np.tanh)
def precise_tanh(dst: Tensor, src: Tensor, count: int) -> None:
    """Our addition: `dst = tanh(src)`, timed as the long routine of CANN's built-in operator."""


@elementwise("Mish", lambda a: a * np.tanh(np.logaddexp(0, a)))
def mish(dst: Tensor, src: Tensor, count: int) -> None:
    """Our addition: `dst = src * tanh(ln(1 + exp(src)))`, timed as CANN's built-in operator."""


@elementwise("Sigmoid", lambda a: _logistic(a, 1))
def sigmoid(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Sigmoid`: `dst = 1 / (1 + exp(-src))`."""


@elementwise("Silu", lambda a: _logistic(a, a))
def silu(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Silu`: `dst = src / (1 + exp(-src))`."""


@elementwise("Gelu", lambda a: _logistic(_GELU_SCALE * (a + _GELU_CUBIC * a * a * a), a))
def gelu(dst: Tensor, src: Tensor, count: int) -> None:
    """AscendC's `Gelu`: the tanh form of GELU."""
