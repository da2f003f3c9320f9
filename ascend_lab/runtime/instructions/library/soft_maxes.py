"""SoftMax and its relatives, which work on each row of a matrix."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.instructions.library.forms import ARGUMENTS
from ascend_lab.runtime.instructions.library.routine import Routine, Rows, follow_padding_by_rows, row_repeats
from ascend_lab.runtime.instructions.library.working_space import buffer_first
from ascend_lab.runtime.instructions.vector.signatures import documented, named
from ascend_lab.runtime.tensor import Tensor, name_of


class SoftMaxShapeInfo(NamedTuple):
    """`src_m` rows of `src_k` elements, with their padding. The `ori` sizes are those without it."""

    src_m: int = 0
    src_k: int = 0
    ori_src_m: int = 0
    ori_src_k: int = 0


class SoftMaxTiling(NamedTuple):
    """The start of the struct that host code makes. The rest follows from the shape and the working space."""

    src_m: int = 0
    src_k: int = 0


class SoftmaxMode(IntEnum):
    """Whether a row's sum and maximum each fill a 32-byte block, or are one element."""

    SOFTMAX_NORMAL = 0
    SOFTMAX_OUTPUT_WITHOUT_BRC = 1


class SoftmaxConfig(NamedTuple):
    """Only `mode` changes what is computed."""

    is_check_tiling: bool = True
    ori_src_m: int = 0
    ori_src_k: int = 0
    mode: int = SoftmaxMode.SOFTMAX_NORMAL


_SOFT_MAX, _SIMPLE, _LOG, _GRAD = map(Routine, ("SoftMax", "SimpleSoftMax", "LogSoftMax", "SoftmaxGrad"))
_ARGUMENTS = ARGUMENTS | {
    "sum_tensor": "Each row's sum of `exp(src - max)`, repeated to fill a 32-byte block.",
    "max_tensor": "Each row's largest element, likewise.",
    "tiling": "A `SoftMaxTiling`, or None. It gives the shape if `shape_info` does not.",
    "shape_info": "The shape, as `SoftMaxShapeInfo`.",
    "is_basic_block": "A device then takes a faster path for some shapes. Here it changes nothing.",
    "config": "A `SoftmaxConfig`.",
}


class _Matrix(NamedTuple):
    """A checked shape."""

    rows: int
    length: int
    data_rows: int
    used: int

    def source(self, name: str, tensor: Tensor) -> Rows:
        return Rows(name, tensor, self.length, self.rows, self.used, self.data_rows)

    def per_row(self, name: str, tensor: Tensor, fills_block: bool = True) -> Rows:
        return Rows(name, tensor, BLOCK_BYTES // tensor.itemsize if fills_block else 1, self.rows, 0, self.data_rows)


def _matrix(routine: Routine, src: Tensor, tiling: Any, shape_info: Any) -> _Matrix:
    """A shape in the tiling's place will do, since the tiling adds nothing to it."""
    shape = routine.struct(src.core, SoftMaxShapeInfo, shape_info if shape_info and any(shape_info) else tiling)
    matrix = _Matrix(shape.src_m, shape.src_k, shape.ori_src_m or shape.src_m, shape.ori_src_k or shape.src_k)
    routine.check_shape(src, matrix.data_rows, matrix.length, matrix.used, "src_k")
    if matrix.data_rows > matrix.rows:
        src.core.fault("field_limit", f"{routine.name} has ori_src_m={matrix.data_rows}, and src_m={matrix.rows}.")
    return matrix


def _call(
    routine: Routine, outputs: Sequence[Rows], inputs: Sequence[Rows], shared: Tensor | None
) -> list[Array] | None:
    main = inputs[0]
    need = routine.need(name_of(main.tensor.dtype), main.size_bytes // main.rows, main.size_bytes)
    values = routine.call(outputs, inputs, need, shared, row_repeats(main))
    follow_padding_by_rows(outputs, inputs)
    return values


def _run(
    routine: Routine,
    dst: Tensor,
    row_tensors: Sequence[Tensor],
    src: Tensor,
    shared: Tensor | None,
    matrix: _Matrix,
    config: Sequence[int] = (),
) -> None:
    """`row_tensors` are those of the sums and the maxima, or none."""
    routine.require_one_dtype(dst, src)
    routine.require_one_dtype((*row_tensors, src)[0], *row_tensors)
    routine.check_dtypes(dst.core, src.dtype, (*row_tensors, src)[0].dtype)
    fills_block = config == () or routine.struct(dst.core, SoftmaxConfig, config).mode == SoftmaxMode.SOFTMAX_NORMAL
    per_row = [matrix.per_row(*each, fills_block) for each in zip(("sum", "max"), row_tensors, strict=False)]
    given, wanted = (per_row, []) if routine is _SIMPLE else ([], per_row)
    result = matrix.source("dst", dst)
    if not (values := _call(routine, [result, *wanted], [matrix.source("src", src), *given], shared)):
        return
    maxima = values[2][:, :1] if given else values[0][:, : matrix.used].max(axis=1, keepdims=True)
    powers = np.exp(values[0] - maxima)
    sums = values[1][:, :1] if given else powers[:, : matrix.used].sum(axis=1, keepdims=True)
    result.array()[:] = np.log10(powers / sums) if routine is _LOG else powers / sums
    for operand, column in zip(wanted, (sums, maxima), strict=False):
        operand.array()[:] = column


@documented("SoftMax", **_ARGUMENTS)
def soft_max(
    dst: Tensor,
    sum_tensor: Tensor | None = None,
    max_tensor: Any = None,
    src: Any = None,
    shared_tmp_buffer: Any = None,
    tiling: Any = None,
    shape_info: Sequence[int] | None = None,
    *,
    is_reuse_source: bool = False,
    is_basic_block: bool = False,
    config: Sequence[int] = (),
) -> None:
    """Leave out `sum_tensor` and `max_tensor` together, and the later arguments move up.

    Example:
        >>> from ascend_lab import runtime as rt
        >>> with rt.Core() as core:
        ...     rt.TPipe(core).init_buffer(buffer := rt.TBuf(), 64)
        ...     rows = buffer.get("float32")
        ...     rt.duplicate(rows, 3.0, 16)
        ...     rt.soft_max(rows, rows, rt.SoftMaxTiling(), rt.SoftMaxShapeInfo(2, 8, 2, 4))
        ...     rows.get_value(8)
        0.25
    """
    given = [each for each in (sum_tensor, max_tensor, src, shared_tmp_buffer, tiling, shape_info) if each is not None]
    tensors = [each for each in given if isinstance(each, Tensor)]
    structs = given[len(tensors) :]
    if not 1 <= len(tensors) <= 4 or not 1 <= len(structs) <= 2:
        form = "dst, [sum_tensor, max_tensor,] src, [shared_tmp_buffer,] tiling, shape_info"
        dst.core.fault("misuse", f"SoftMax takes ({form}).")
    row_tensors = tensors[:2] if len(tensors) > 2 else []
    src, *shared = tensors[len(row_tensors) :]
    matrix = _matrix(_SOFT_MAX, src, structs[0], structs[-1])
    _run(_SOFT_MAX, dst, row_tensors, src, shared[0] if shared else None, matrix, config)


def _with_sums(routine: Routine) -> Callable[..., None]:
    def instruction(
        dst: Tensor,
        sum_tensor: Tensor,
        max_tensor: Tensor,
        src: Tensor,
        shared_tmp_buffer: Tensor | Sequence[int] | None = None,
        tiling: Sequence[int] | None = None,
        shape_info: Sequence[int] | None = None,
        *,
        is_reuse_source: bool = False,
        is_basic_block: bool = False,
    ) -> None:
        shared, *structs = buffer_first(dst.core, routine.name, shared_tmp_buffer, tiling, shape_info)
        _run(routine, dst, (sum_tensor, max_tensor), src, shared, _matrix(routine, src, *structs))

    return named(routine.key, instruction, **_ARGUMENTS)


simple_soft_max, log_soft_max = _with_sums(_SIMPLE), _with_sums(_LOG)


@documented(
    "SoftmaxGrad",
    grad="The gradient of the softmax's result.",
    src="The softmax's result.",
    is_front="Whether `dst` gets only each row's sum, repeated to fill a 32-byte block.",
    **_ARGUMENTS,
)
def softmax_grad(
    dst: Tensor,
    grad: Tensor,
    src: Tensor,
    shared_tmp_buffer: Tensor | Sequence[int] | None = None,
    tiling: Sequence[int] | bool | None = None,
    is_front: Sequence[int] | bool | None = None,
    shape_info: Sequence[int] | None = None,
    *,
    is_reuse_source: bool = False,
) -> None:
    later = (tiling, is_front, shape_info)
    shared, tiling, is_front, shape_info = buffer_first(dst.core, _GRAD.name, shared_tmp_buffer, *later)
    _GRAD.check_operands(dst, grad, src)
    matrix = _matrix(_GRAD, src, tiling, shape_info)
    result = matrix.per_row("dst", dst) if is_front else matrix.source("dst", dst)
    if values := _call(_GRAD, [result], [matrix.source("grad", grad), matrix.source("src", src)], shared):
        sums = (values[0] * values[1])[:, : matrix.used].sum(axis=1, keepdims=True)
        result.array()[:] = sums if is_front else (values[0] - sums) * values[1]
