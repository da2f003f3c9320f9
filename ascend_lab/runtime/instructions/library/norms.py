"""RmsNorm and LayerNorm."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ascend_lab.runtime.instructions.library.forms import ARGUMENTS
from ascend_lab.runtime.instructions.library.routine import Routine, Rows, follow_padding_by_rows, row_repeats
from ascend_lab.runtime.instructions.library.working_space import buffer_first
from ascend_lab.runtime.instructions.vector.call import scalar_operand
from ascend_lab.runtime.instructions.vector.signatures import documented, require_number
from ascend_lab.runtime.tensor import Tensor, name_of


class RmsNormTiling(NamedTuple):
    """The start of the struct that host code makes: `b_length * s_length` rows of `h_length` elements.

    `original_h_length` is a row's length without its padding. Leave it 0 if there is none.
    """

    b_length: int = 0
    s_length: int = 0
    h_length: int = 0
    original_h_length: int = 0


class LayerNormTiling(NamedTuple):
    """As `RmsNormTiling`."""

    b_length: int = 0
    s_length: int = 0
    h_length: int = 0
    original_h_length: int = 0


_RMS_NORM, _LAYER_NORM = Routine("RmsNorm"), Routine("LayerNorm")
_ARGUMENTS = ARGUMENTS | {
    "gamma": "A row of factors.",
    "epsilon": "Added under the root, in the dtype of the tensors.",
}


def _matrix(routine: Routine, src: Tensor, shape: Sequence[int], epsilon: Any) -> Rows:
    require_number(routine.name, src, epsilon)
    batches, rows_each, length, used = shape
    rows = max(batches, 0) * rows_each
    routine.check_shape(src, rows, length, used or length, "h_length")
    return Rows("src", src, length, rows, used or length)


@documented(
    "RmsNorm",
    tiling="The shape, as `RmsNormTiling`.",
    is_basic_block="A device then takes a faster path for some shapes. Here it changes nothing.",
    **_ARGUMENTS,
)
def rms_norm(
    dst: Tensor,
    src: Tensor,
    gamma: Tensor,
    shared_tmp_buffer: Tensor | float | None = None,
    epsilon: float | Sequence[int] | None = None,
    tiling: Sequence[int] | None = None,
    *,
    is_basic_block: bool = False,
) -> None:
    shared, addend, shape = buffer_first(dst.core, "RmsNorm", shared_tmp_buffer, epsilon, tiling)
    _RMS_NORM.check_operands(dst, src, gamma)
    matrix = _matrix(_RMS_NORM, src, _RMS_NORM.struct(dst.core, RmsNormTiling, shape), addend)
    result, factors = Rows("dst", dst, *matrix[2:]), Rows("gamma", gamma, matrix.length, 1, matrix.used)
    need = _RMS_NORM.need(name_of(src.dtype), factors.size_bytes, matrix.size_bytes)
    values = _RMS_NORM.call([result], [matrix, factors], need, shared, row_repeats(matrix))
    follow_padding_by_rows([result], [matrix, factors])
    if values:
        mean_squares = np.square(values[0][:, : matrix.used]).mean(axis=1, keepdims=True)
        result.array()[:] = values[0] / np.sqrt(mean_squares + scalar_operand(addend, src)) * values[1]


@documented(
    "LayerNorm",
    **_ARGUMENTS
    | {
        "output_mean": "Gets each row's mean.",
        "output_variance": "Gets each row's variance.",
        "beta": "A row of addends.",
        "tiling": "The shape, as `LayerNormTiling`.",
        "is_reuse_source": "Whether a float32 source serves as working space, and is left as garbage.",
    },
)
def layer_norm(
    dst: Tensor,
    output_mean: Tensor,
    output_variance: Tensor,
    src: Tensor,
    gamma: Tensor,
    beta: Tensor,
    shared_tmp_buffer: Tensor | float | None = None,
    epsilon: float | Sequence[int] | None = None,
    tiling: Sequence[int] | None = None,
    *,
    is_reuse_source: bool = False,
) -> None:
    shared, addend, shape = buffer_first(dst.core, "LayerNorm", shared_tmp_buffer, epsilon, tiling)
    _LAYER_NORM.check_operands(dst, output_mean, output_variance, src, gamma, beta)
    matrix = _matrix(_LAYER_NORM, src, _LAYER_NORM.struct(dst.core, LayerNormTiling, shape), addend)
    factors, addends = (
        matrix._replace(name=name, tensor=row, rows=1) for name, row in (("gamma", gamma), ("beta", beta))
    )
    outputs = [
        matrix._replace(name="dst", tensor=dst),
        Rows("output_mean", output_mean, matrix.rows),
        Rows("output_variance", output_variance, matrix.rows),
    ]
    reuses = is_reuse_source and src.itemsize == 4
    need = _LAYER_NORM.need(name_of(src.dtype), factors.size_bytes, matrix.size_bytes, reuses)
    inputs = [matrix, factors, addends]
    values = _LAYER_NORM.call(outputs, inputs, need, shared, row_repeats(matrix), inputs[:1] if reuses else ())
    follow_padding_by_rows(outputs, inputs)
    if values:
        data = values[0][:, : matrix.used]
        means, variances = data.mean(axis=1, keepdims=True), data.var(axis=1, keepdims=True)
        normal = (values[0] - means) / np.sqrt(variances + scalar_operand(addend, src))
        for operand, result in zip(outputs, (normal * values[1] + values[2], means.T, variances.T), strict=True):
            operand.array()[:] = result
