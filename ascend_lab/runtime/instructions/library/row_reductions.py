"""Sums, means and extremes of a matrix's rows or columns."""

import operator
from collections.abc import Callable, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab.hardware.vector_costs import BLOCK_BYTES, REPEAT_BYTES
from ascend_lab.runtime.instructions.lanes.folding import folded
from ascend_lab.runtime.instructions.library.forms import ARGUMENTS
from ascend_lab.runtime.instructions.library.routine import (
    Routine,
    Rows,
    follow_padding,
    follow_padding_by_rows,
    row_repeats,
)
from ascend_lab.runtime.instructions.library.working_space import Need, buffer_first
from ascend_lab.runtime.instructions.vector.signatures import documented, named, python_name
from ascend_lab.runtime.launch_log import KernelFault
from ascend_lab.runtime.tensor import Tensor, as_dtype, name_of

_SUM, _MEAN, _CUM_SUM = Routine("Sum"), Routine("Mean"), Routine("CumSum")
_TRANSPOSED_ROWS = 16  # CumSum adds along rows by transposing so many at a time


class SumParams(NamedTuple):
    """`outter` rows of `inner` elements, of which the first `n` are data. The spelling is AscendC's."""

    outter: int = 1
    inner: int = 0
    n: int = 0


class MeanParams(NamedTuple):
    """As `SumParams`."""

    outter: int = 1
    inner: int = 0
    n: int = 0


class CumSumInfo(NamedTuple):
    """`outter` rows of `inner` elements."""

    outter: int = 0
    inner: int = 0


class CumSumConfig(NamedTuple):
    """Whether the sums run along the rows, and whether the last sums are also written by themselves."""

    is_last_axis: bool = True
    is_reuse_source: bool = False
    output_last_row: bool = False


class Pattern(StrEnum):
    """The two axes of a matrix: R is the one that is reduced, and A the one that stays."""

    AR = "AR"
    RA = "RA"


def _reduce_rows(
    routine: Routine, dst: Tensor, src: Tensor, shared: Tensor | None, shape: Sequence[int], sum_dtype: np.dtype[Any]
) -> None:
    rows, length, used = shape
    routine.check_operands(dst, src)
    routine.check_shape(src, rows, length, used, "inner")
    repeats = ceil_div(used * sum_dtype.itemsize, REPEAT_BYTES)
    need_bytes = round_up(repeats * sum_dtype.itemsize, BLOCK_BYTES) if repeats > 1 else 0  # for the repeats' sums
    need_bytes += length * sum_dtype.itemsize if sum_dtype != src.dtype else 0
    result, matrix = Rows("dst", dst, rows), Rows("src", src, length, rows, used)
    values = routine.call([result], [matrix], Need(need_bytes, need_bytes), shared, rows * repeats)
    follow_padding_by_rows([result], [matrix])
    if values:
        sums = folded("SUM", values[0][:, :used].astype(sum_dtype)).astype(np.float32)
        result.array()[:] = sums / used if routine is _MEAN else sums


@documented("Sum", params="The shape, as `SumParams`.", **ARGUMENTS)
def sum_of_rows(
    dst: Tensor,
    src: Tensor,
    shared_tmp_buffer: Tensor | Sequence[int] | None = None,
    params: Sequence[int] | None = None,
    *,
    is_reuse_source: bool = False,
) -> None:
    shared, params = buffer_first(dst.core, "Sum", shared_tmp_buffer, params)
    _reduce_rows(_SUM, dst, src, shared, _SUM.struct(dst.core, SumParams, params), src.dtype)


@documented(
    "Mean", params="The shape, as `MeanParams`.", acc_type="The dtype of the sums. By default, `src`'s.", **ARGUMENTS
)
def mean(
    dst: Tensor,
    src: Tensor,
    shared_tmp_buffer: Tensor | Sequence[int] | None = None,
    params: Sequence[int] | None = None,
    *,
    acc_type: Any = None,
    is_reuse_source: bool = False,
) -> None:
    shared, params = buffer_first(dst.core, "Mean", shared_tmp_buffer, params)
    sum_dtype = src.dtype if acc_type is None else as_dtype(acc_type)
    if sum_dtype not in (src.dtype, np.dtype("float32")):
        dst.core.fault("misuse", f"Mean adds {src.dtype} up in that dtype or in float32, not in {sum_dtype}.")
    _reduce_rows(_MEAN, dst, src, shared, _MEAN.struct(dst.core, MeanParams, params), sum_dtype)


@documented(
    "CumSum",
    last_row="Gets the last sum of each row or column, if `config` has `output_last_row`.",
    info="The shape, as `CumSumInfo`.",
    config="A `CumSumConfig`. By default the sums run along the rows, and `last_row` is written.",
    **ARGUMENTS,
)
def cum_sum(
    dst: Tensor,
    last_row: Tensor,
    src: Tensor,
    shared_tmp_buffer: Tensor | Sequence[int] | None = None,
    info: Sequence[int] | None = None,
    *,
    config: Sequence[bool] = (True, False, True),
) -> None:
    shared, info = buffer_first(dst.core, "CumSum", shared_tmp_buffer, info)
    rows, length = _CUM_SUM.struct(dst.core, CumSumInfo, info)
    along_rows, _, writes_last = _CUM_SUM.struct(dst.core, CumSumConfig, config)
    _CUM_SUM.check_operands(dst, src, *[last_row] * writes_last)
    _CUM_SUM.check_shape(src, rows, length, length, "inner")
    matrix, result = Rows("src", src, length, rows), Rows("dst", dst, length, rows)
    last = [Rows("last_row", last_row, rows if along_rows else length)] * writes_last
    least_bytes = _TRANSPOSED_ROWS * length * src.itemsize
    need = _CUM_SUM.need(name_of(src.dtype), least_bytes, matrix.size_bytes) if along_rows else Need()
    repeats = length * ceil_div(rows * src.itemsize, REPEAT_BYTES) if along_rows else row_repeats(matrix)
    values = _CUM_SUM.call([result, *last], [matrix], need, shared, repeats)
    follow_padding([result, *last], [matrix], lambda marks: np.maximum.accumulate(marks, int(along_rows)), along_rows)
    if values:
        result.array()[:] = sums = values[0].cumsum(axis=int(along_rows))
        for each in last:
            each.array()[:] = sums[:, -1] if along_rows else sums[-1]


def _folding_bytes(matrix: Rows, pattern: str, is_sum: bool) -> int:
    """The routine first folds the reduced axis down to a power of two. A row's extremes need a repeat at most."""
    rows, used_bytes = matrix.rows, matrix.used * matrix.tensor.itemsize
    if pattern == Pattern.RA:
        return _power_of_two_below(rows) * round_up(used_bytes, BLOCK_BYTES)
    if is_sum:
        return rows * _power_of_two_below(used_bytes) if used_bytes > REPEAT_BYTES else 0
    return 0 if used_bytes <= BLOCK_BYTES else rows * (BLOCK_BYTES if used_bytes < REPEAT_BYTES else REPEAT_BYTES)


def _power_of_two_below(number: int) -> int:
    return 1 << max((number - 1).bit_length() - 1, 0)


def _by_pattern(name: str, reduction: np.ufunc) -> Callable[..., None]:
    routine = Routine(f"{name} with a pattern")

    def instruction(
        dst: Tensor,
        src: Tensor,
        shared_tmp_buffer: Tensor | Sequence[int] | None = None,
        src_shape: Sequence[int] | bool | None = None,
        src_inner_pad: bool | None = None,
        *,
        pattern: str,
        is_reuse_source: bool = False,
    ) -> None:
        core = dst.core
        shared, shape, is_padded = buffer_first(core, name, shared_tmp_buffer, src_shape, src_inner_pad)
        pattern = one_of("pattern", pattern, Pattern.__members__, KernelFault)
        if not isinstance(shape, Sequence) or len(shape) != 2:
            core.fault("misuse", f"{name} with a pattern needs a src_shape of two axes, not {shape!r}.")
        rows, used = map(operator.index, shape)
        length = round_up(used * src.itemsize, BLOCK_BYTES) // src.itemsize if is_padded in (None, True) else used
        routine.check_operands(dst, src)
        # Rows of whole blocks are the same with and without padding, and shipped kernels pass False for them.
        routine.check_shape(src, rows, length, used, "src_shape[1]" if core.instruction_set == "910B" else "")
        matrix = Rows("src", src, length, rows, used)
        result = Rows("dst", dst, rows if pattern == Pattern.AR else used)
        need_bytes = 0 if is_reuse_source else _folding_bytes(matrix, pattern, reduction is np.add)
        need, spent = Need(need_bytes, need_bytes), [matrix] * bool(is_reuse_source)
        values = routine.call([result], [matrix], need, shared, row_repeats(matrix), spent)
        follow_padding([result], [matrix], lambda marks: marks[:, :used].max(pattern.index("R"), keepdims=True))
        if values:
            result.array()[:] = reduction.reduce(values[0][:, :used], axis=pattern.index("R"))

    return named(
        routine.key,
        instruction,
        f"{python_name(name)}_pattern",
        shared_tmp_buffer=ARGUMENTS["shared_tmp_buffer"],
        src_shape="The rows, and the elements in each without its padding.",
        src_inner_pad="Whether each row is padded to whole 32-byte blocks, as it is by default.",
        pattern="`Pattern.AR` reduces each row, and `Pattern.RA` each column.",
        is_reuse_source="Whether `src` serves as the working space, and is left as garbage.",
    )


reduce_sum_pattern = _by_pattern("ReduceSum", np.add)
reduce_max_pattern = _by_pattern("ReduceMax", np.maximum)
reduce_min_pattern = _by_pattern("ReduceMin", np.minimum)
