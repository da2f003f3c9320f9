"""The forms of DataCopy that feed the cube: matrices into L1, and a bias into its table."""

import operator

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.architecture import MTE1, MTE2
from ascend_lab.runtime.instructions.copies.copy_params import DataCopyParams, Nd2NzParams
from ascend_lab.runtime.instructions.copies.forms import refuse_path, whole_blocks
from ascend_lab.runtime.instructions.copies.grids import accesses_of, check_apart, grid_of, refuse_if_huge, tensor_grid
from ascend_lab.runtime.instructions.copies.leftovers import load, note_written
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.launch_log import READ, WRITE, Kind, define
from ascend_lab.runtime.tensor import Tensor

_MATRICES, _BIAS = Operation("DataCopy with Nd2NzParams"), Operation("DataCopy to the bias table")
_ND2NZ, _TO_BT = define("DataCopy", Kind.GM_TO_L1_ND2NZ), define("DataCopy", Kind.TO_BT)
BIAS_LINE_BYTES, _BIAS_LINE_VALUES = 64, 16


def copy_matrices(dst: Tensor, src: Tensor, params: Nd2NzParams) -> None:
    if (memories := (src.buffer.space.memory, dst.buffer.space.memory)) != ("GM", "L1"):
        refuse_path(_MATRICES.key, dst, src, device_has_it=memories in (("GM", "UB"), ("UB", "L1")))
    _MATRICES.check_operands(dst, src)
    if params.nd_num == 1 and (params.src_nd_matrix_stride or params.dst_nz_matrix_stride):  # they have no use
        params = params._replace(src_nd_matrix_stride=0, dst_nz_matrix_stride=0)
    if 0 in (params.nd_num, params.n_value, params.d_value):
        return
    _MATRICES.check_struct(dst.core, params)
    move_matrices(dst, src, params)


def move_matrices(dst: Tensor, src: Tensor, params: Nd2NzParams) -> None:
    """One copy from global memory to L1, whose fields are not checked."""
    core, size = dst.core, src.itemsize
    rows, columns, src_columns, strip_blocks, matrices, src_matrix_stride, row_blocks, dst_matrix_stride = params
    row_bytes, strips = columns * size, ceil_div(columns * size, BLOCK_BYTES)
    src_axes = (matrices, src_matrix_stride * size), (rows, src_columns * size)
    dst_axes = (
        (matrices, dst_matrix_stride * size),
        (rows, row_blocks * BLOCK_BYTES),
        (strips, strip_blocks * BLOCK_BYTES),
    )
    is_plain = matrices == row_blocks == 1 and strip_blocks >= rows  # nearly every copy, so it skips the general work
    if is_plain:
        reads, writes = [(row_bytes, *src_axes[1], 0)], [(rows * BLOCK_BYTES, *dst_axes[2], 0)]
    else:
        refuse_if_huge(_MATRICES, dst, matrices, rows * columns)
        reads, writes = accesses_of(row_bytes, *src_axes), accesses_of(BLOCK_BYTES, *dst_axes)
    for length, repeats, stride, offset in reads:
        core.touch(src, length, READ, repeats, stride, True, offset)
    for length, repeats, stride, offset in writes:
        core.touch(dst, length, WRITE, repeats, stride, True, offset)
        note_written(dst, length, repeats, stride, offset)
    if not is_plain:
        check_apart(_MATRICES, dst, "Give the strides in L1 room for all rows and matrices.", BLOCK_BYTES, *dst_axes)
    core.issue(_ND2NZ, MTE2, matrices * rows * row_bytes, 1, rows if is_plain else 0)
    if core.values:
        padded = np.zeros((matrices, rows, strips * BLOCK_BYTES // size), src.dtype)
        padded[..., :columns] = tensor_grid(src, row_bytes, *src_axes)
        tensor_grid(dst, BLOCK_BYTES, *dst_axes)[:] = padded.reshape(matrices, rows, strips, -1)


def copy_bias(dst: Tensor, src: Tensor, size: int | tuple[int, ...]) -> None:
    core = dst.core
    _BIAS.check_dtypes(core, dst.dtype, src.dtype)
    unit_bytes = BLOCK_BYTES if core.instruction_set == "950" else BIAS_LINE_BYTES
    if not isinstance(size, tuple):
        # AscendC has the count only for equal dtypes. It rounds down to the unit.
        count, block_bytes = operator.index(size), unit_bytes if dst.dtype == src.dtype else BLOCK_BYTES
        whole_blocks("DataCopy", src, count, block_bytes, "Round the count up.")
        return move_bias(dst, src, count) if count else None
    count, units, src_gap, dst_gap = params = DataCopyParams(*size)
    _BIAS.check_struct(core, params)
    if not (count and units):
        return None
    values = units * unit_bytes // src.itemsize
    src_stride, dst_stride = (
        values + src_gap * BLOCK_BYTES // src.itemsize,
        values + dst_gap * unit_bytes // dst.itemsize,
    )

    def move(target: Array, source: Array) -> None:
        grid_of(target, values, (count, dst_stride))[:] = grid_of(source, values, (count, src_stride))

    writes = (values * dst.itemsize, count, dst_stride * dst.itemsize, 0)
    load("DataCopy", dst, src, writes, (units * unit_bytes, count, src_stride * src.itemsize, 0), move)
    return core.issue(_TO_BT, MTE1, count * units * unit_bytes)


def move_bias(dst: Tensor, src: Tensor, count: int) -> None:
    """Widens `count` values to the table's type, and pads them with zeros. The transfer is of whole lines."""
    padded = round_up(count, _BIAS_LINE_VALUES)

    def move(target: Array, source: Array) -> None:
        target[:count], target[count:] = source[:count], 0

    reads = (round_up(count * src.itemsize, BLOCK_BYTES), 1, 0, 0)
    load("DataCopy", dst, src, (padded * dst.itemsize, 1, 0, 0), reads, move)
    dst.core.issue(_TO_BT, MTE1, round_up(padded * src.itemsize, BIAS_LINE_BYTES))
