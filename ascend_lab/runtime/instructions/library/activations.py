"""The activation functions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.instructions.library.forms import ARGUMENTS, of_one_source, of_two_sources, without_buffer
from ascend_lab.runtime.instructions.library.routine import Routine
from ascend_lab.runtime.instructions.library.working_space import buffer_first
from ascend_lab.runtime.instructions.vector.call import scalar_operand
from ascend_lab.runtime.instructions.vector.lane_wise import Formula
from ascend_lab.runtime.instructions.vector.signatures import documented, named, require_number
from ascend_lab.runtime.tensor import Tensor

# GELU's tanh form, written as a logistic function: (1 + tanh(u)) / 2 is 1 / (1 + exp(-2 * u)).
_GELU_SCALE = 1.5957691216  # 2 * sqrt(2 / pi)
_GELU_CUBIC = 0.044715
_FASTER_GELU_SCALE = 1.702
# FasterGeluV2's parabola: how far from its top it starts, and how steep it is.
_PARABOLA_WIDTH, _PARABOLA_CURVE, _ROOT_OF_A_HALF = 1.769, 0.1444, 0.7071


def _logistic(a: Array, numerator: Array | int) -> Any:
    return numerator / (1 + np.exp(-a))


def _gelu(a: Array) -> Any:
    return _logistic(_GELU_SCALE * (a + _GELU_CUBIC * a * a * a), a)


def _parabolic_gelu(a: Array) -> Any:
    from_top = np.minimum(np.abs(_ROOT_OF_A_HALF * a), _PARABOLA_WIDTH) - _PARABOLA_WIDTH
    return a * (0.5 + np.sign(a) * (0.5 - _PARABOLA_CURVE * from_top**2))


def _swish_in_place(a: Array) -> Any:
    """The last step divides the source by 1 + exp(-a), which by then has taken the source's place."""
    return _logistic(a, 1 + np.exp(-a))


def _gelu_form(key: str, formula: Formula) -> Callable[..., None]:
    usual, precise = Routine(key), Routine(f"{key} with high_precision")

    def instruction(
        dst: Tensor,
        src: Tensor,
        shared_tmp_buffer: Tensor | int | None = None,
        count: int | None = None,
        *,
        high_precision: bool = False,
        high_performance: bool = False,
    ) -> None:
        shared, count = buffer_first(dst.core, key, shared_tmp_buffer, count)
        (precise if high_precision else usual).run_on_lanes(formula, dst, (src,), count, shared)

    return named(
        key,
        instruction,
        high_precision="Whether float16 is worked out in float32, which takes longer.",
        high_performance="A device then uses Reciprocal, and is less exact. Here it changes nothing.",
        **ARGUMENTS,
    )


silu = without_buffer("Silu", lambda a: _logistic(a, a), _swish_in_place)
sigmoid = of_one_source("Sigmoid", lambda a: _logistic(a, 1))
gelu = _gelu_form("Gelu", _gelu)
faster_gelu = _gelu_form("FasterGelu", lambda a: _logistic(_FASTER_GELU_SCALE * a, a))
faster_gelu_v2 = _gelu_form("FasterGeluV2", _parabolic_gelu)
ge_glu = of_two_sources("GeGLU", lambda a, b: a * _gelu(b))
re_glu = of_two_sources("ReGlu", lambda a, b: a * np.maximum(b, 0))
precise_tanh = without_buffer("PreciseTanh", np.tanh)
mish = without_buffer("Mish", lambda a: a * np.tanh(np.logaddexp(0, a)))
plain_gelu = without_buffer("PlainGelu", _gelu)

_SWISH, _SWI_GLU = Routine("Swish"), Routine("SwiGLU")


@documented("Swish", **ARGUMENTS)
def swish(dst: Tensor, src: Tensor, count: int, scalar: float, *, is_reuse_source: bool = False) -> None:
    def scaled(a: Array) -> Any:
        return scalar_operand(scalar, src) * a

    require_number("Swish", dst, scalar)
    _SWISH.run_on_lanes(
        lambda a: _logistic(scaled(a), a), dst, (src,), count, in_place=lambda a: _swish_in_place(scaled(a))
    )


@documented("SwiGLU", scalar="Swish's beta, as a float32.", **ARGUMENTS)
def swi_glu(
    dst: Tensor,
    src0: Tensor,
    src1: Tensor,
    scalar: float,
    shared_tmp_buffer: Tensor | int | None = None,
    count: int | None = None,
    *,
    is_reuse_source: bool = False,
) -> None:
    require_number("SwiGLU", dst, scalar)
    shared, count = buffer_first(dst.core, "SwiGLU", shared_tmp_buffer, count)
    _SWI_GLU.run_on_lanes(lambda a, b: a * _logistic(np.float32(scalar) * b, b), dst, (src0, src1), count, shared)
