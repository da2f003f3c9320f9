"""Fixpipe, which writes a result from L0C to global memory or L1."""

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.architecture import FIX
from ascend_lab.runtime.instructions.copies.copy_modes import atomic_access, store
from ascend_lab.runtime.instructions.copies.forms import refuse_path, refuse_unmodelled
from ascend_lab.runtime.instructions.copies.grids import check_apart, grid_of, refuse_if_huge
from ascend_lab.runtime.instructions.copies.leftovers import Runs, codes_of, note_written, report_leftovers
from ascend_lab.runtime.instructions.cube.conversions import PLAIN_MODES, converted, plainest_mode, unit_scale
from ascend_lab.runtime.instructions.cube.cube_params import CO2Layout, FixpipeParams, FixpipeParamsV220, QuantMode_t
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS
from ascend_lab.runtime.instructions.cube.unit_flags import TAKES_AND_HANDS_OVER, hand_result_over, start_write_out
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.launch_log import READ, WRITE, KernelFault, Kind, define
from ascend_lab.runtime.tensor import Tensor

_ROWS, _STRIPS, _FIXPIPE = Operation("Fixpipe"), Operation("Fixpipe to NZ"), define("Fixpipe", Kind.L0C_TO_GM)
_TO_L1, _FIXPIPE_TO_L1 = Operation("Fixpipe to L1"), define("Fixpipe", Kind.TO_L0B)  # timed as that copy on the chip
_STRIP_COLUMNS = FRACTAL_ROWS  # in L0C


def fixpipe(
    dst: Tensor,
    src: Tensor,
    params: FixpipeParams | FixpipeParamsV220,
    *,
    config: str = CO2Layout.ROW_MAJOR,
    cbuf_workspace: Tensor | None = None,
) -> None:
    """AscendC's `Fixpipe`: writes a result out, narrowing it to nearest even.

    Args:
        dst: A tensor in global memory or L1, of the dtype that is wanted. On the 910B, L1 always gets strips.
        src: The result in L0C.
        params: The result's size, its layout on each side, and its conversion.
        config: With `FixpipeParamsV220`: `CFG_ROW_MAJOR` for rows, or `CFG_NZ` for strips.
        cbuf_workspace: For a `quant_pre` that starts with V: a uint64 `deq_scalar` for each column, in L1.
    """
    core, memories = dst.core, (src.buffer.space.memory, dst.buffer.space.memory)
    to_l1 = memories == ("L0C", "L1")
    if memories != ("L0C", "GM") and not to_l1:
        refuse_path("Fixpipe", dst, src, device_has_it=memories == ("L0C", "UB") and core.instruction_set == "950")
    form = _TO_L1 if to_l1 else _ROWS
    if isinstance(params, FixpipeParams):
        form.check_dtypes(core, dst.dtype, src.dtype)
        params = params._replace(nz2nd=_writes_rows(dst, params.nz2nd)) if to_l1 else params
        as_rows, params = params.nz2nd, _in_full(dst, src, params)
    else:
        as_rows = _writes_rows(dst, one_of("config", config, list(CO2Layout), KernelFault) == CO2Layout.ROW_MAJOR)
        params = _with_modes_checked(form, dst, src, params, as_rows, cbuf_workspace)
    if not (params.n_size and params.m_size and params.nd_num):
        return
    (_ROWS if as_rows else _STRIPS).check_struct(core, params)
    n, m, src_rows, _, has_relu, mode, deq_scalar, matrices, src_nd_stride, _, unit_flag, _ = params
    strips, row_bytes = ceil_div(n, _STRIP_COLUMNS), _STRIP_COLUMNS * src.itemsize
    if strips > 1 and (src_rows < m or src_rows % FRACTAL_ROWS):
        fix = f"Mmad pads its rows to a multiple of 16, so give at least {round_up(m, FRACTAL_ROWS)}, in steps of 16."
        core.log.report("error", "field_limit", f"Fixpipe has src_stride={src_rows} and m_size={m}. {fix}")
    strip_stride, matrix_stride = src_rows * row_bytes, src_nd_stride * FRACTAL_ROWS * row_bytes
    src_bytes = (matrices - 1) * matrix_stride + (strips - 1) * strip_stride + m * row_bytes
    writes = _rows_in(dst, params) if as_rows else _strips_in(dst, params)

    if unit_flag or core.modes.handed_over:
        reads = tuple((m * row_bytes, strips, strip_stride, matrix * matrix_stride) for matrix in range(matrices))
        start_write_out(src, src_bytes, reads, unit_flag)
    if matrices == 1 and src_rows - m < FRACTAL_ROWS:  # Mmad has written the padding between the strips too
        core.touch(src, src_bytes, READ)
    else:
        for matrix in range(matrices):
            core.touch(src, m * row_bytes, READ, strips, strip_stride, True, matrix * matrix_stride)
    scales = cbuf_workspace if mode.startswith("V") else None
    if scales is not None:
        core.touch(scales, n * scales.itemsize, READ)
    access = atomic_access(dst) if core.modes.atomic and not to_l1 else WRITE
    for length, repeats, stride, offset in writes:
        core.touch(dst, length, access, repeats, stride, True, offset)
        if to_l1:
            note_written(dst, length, repeats, stride, offset)
    core.issue(_FIXPIPE_TO_L1 if to_l1 else _FIXPIPE, FIX, matrices * m * n * dst.itemsize)
    if unit_flag == TAKES_AND_HANDS_OVER:
        hand_result_over(src, src_bytes, "FIX_M")

    if "L0C" in core.modes.leftovers.codes and not to_l1:  # the next product may leave the padding of a strip unused
        report_leftovers(core, _matrices_of(codes_of(src, src_bytes // src.itemsize), params))
    if core.values:
        one_scale = None if mode in PLAIN_MODES else np.array([deq_scalar % 2**64], np.uint64)
        values = _matrices_of(src.array(src_bytes // src.itemsize), params)
        values = converted(core, values, dst.dtype, has_relu, one_scale if scales is None else scales.array(n))
        _store_values(dst, writes, values, as_rows, access)


def _writes_rows(dst: Tensor, asks_for_rows: bool) -> bool:
    if asks_for_rows and dst.memory == "L1" and dst.core.instruction_set == "950":
        refuse_unmodelled(dst.core, "Fixpipe of rows to L1")
    return asks_for_rows and dst.memory == "GM"


def _in_full(dst: Tensor, src: Tensor, params: FixpipeParams) -> FixpipeParamsV220:
    n, m, src_stride, dst_stride, as_rows = params
    mode = plainest_mode(dst.core.instruction_set, dst.dtype, src.dtype)
    n, splits = n if as_rows else round_up(n, BLOCK_BYTES // dst.itemsize), not as_rows and dst.itemsize == 4
    return FixpipeParamsV220(n, m, src_stride, dst_stride, False, mode, unit_scale(dst.dtype), 1, 0, 0, 0, splits)


def _with_modes_checked(
    form: Operation, dst: Tensor, src: Tensor, params: FixpipeParamsV220, as_rows: bool, scales: Tensor | None
) -> FixpipeParamsV220:
    """The result has no fields that this call leaves unused."""
    core, mode = dst.core, one_of("quant_pre", params.quant_pre, list(QuantMode_t), KernelFault)
    form.check_dtypes(core, dst.dtype, src.dtype, mode=str(mode))
    if mode.startswith("V") and (scales is None or scales.memory != "L1" or scales.dtype != np.uint64):
        core.fault("misuse", f"Fixpipe with quant_pre={mode} needs a uint64 tensor in L1 as cbuf_workspace.")
    splits = params.is_channel_split
    if splits and (as_rows or params.unit_flag or not dst.dtype == src.dtype == np.float32):
        message = "Fixpipe has is_channel_split, which is only for float32, with CFG_NZ and no unit_flag."
        core.log.report("error", "unsupported_mode", message)
    if not (as_rows or splits) and params.n_size % _STRIP_COLUMNS:
        message = f"Fixpipe to NZ has n_size={params.n_size}, and writes whole strips. Give a multiple of 16."
        core.log.report("error", "field_limit", message)
    if params.nd_num == 1 or not as_rows:
        params = params._replace(nd_num=min(params.nd_num, 1), src_nd_stride=0, dst_nd_stride=0)
    return params._replace(quant_pre=mode)


def _rows_in(dst: Tensor, params: FixpipeParamsV220) -> list[Runs]:
    """One access for each matrix."""
    length, m, size = params.n_size * dst.itemsize, params.m_size, dst.itemsize
    stride, matrices, matrix_stride = params.dst_stride * size, params.nd_num, params.dst_nd_stride * size
    if stride < length or matrices > 1:
        refuse_if_huge(_ROWS, dst, matrices, m * params.n_size)
        fix = "Give the strides room for whole rows and matrices."
        check_apart(_ROWS, dst, fix, length, (matrices, matrix_stride), (m, stride))
    return [(length, m, stride, matrix * matrix_stride) for matrix in range(matrices)]


def _strips_in(dst: Tensor, params: FixpipeParamsV220) -> list[Runs]:
    """One access for the whole strips, and one for a narrower last strip."""
    size, m, stride = dst.itemsize, params.m_size, params.dst_stride * BLOCK_BYTES
    row_bytes = BLOCK_BYTES if params.is_channel_split or size == 1 else _STRIP_COLUMNS * size
    strips, last_bytes = divmod(params.n_size * size, row_bytes)
    _STRIPS.check_alignment("dst", dst)
    if stride < m * row_bytes:
        fix = f"Give a dst_stride of at least {m * row_bytes // BLOCK_BYTES}."
        check_apart(_STRIPS, dst, fix, m * row_bytes, (strips + bool(last_bytes), stride))
    whole = [(m * row_bytes, strips, stride, 0)] if strips else []
    return [*whole, (m * last_bytes, 1, 0, strips * stride)] if last_bytes else whole


def _store_values(dst: Tensor, writes: list[Runs], values: Array, as_rows: bool, access: int) -> None:
    m, column = values.shape[1], 0
    for matrix, (length, repeats, stride, offset) in enumerate(writes):
        target = dst[offset // dst.itemsize].rows(repeats, length, stride)
        if as_rows:
            store(dst.core, target, values[matrix], access)
        else:
            strips = values[0, :, column : column + target.size // m].reshape(m, repeats, -1)
            store(dst.core, target, strips.swapaxes(0, 1).reshape(repeats, -1), access)
            column += target.size // m


def _matrices_of(elements: Array, params: FixpipeParamsV220) -> Array:
    """The (matrix, row, column) that these elements of L0C make."""
    matrices = (params.nd_num, params.src_nd_stride * FRACTAL_ROWS * _STRIP_COLUMNS)
    strips = (ceil_div(params.n_size, _STRIP_COLUMNS), params.src_stride * _STRIP_COLUMNS)
    grid = grid_of(elements, _STRIP_COLUMNS, matrices, (params.m_size, _STRIP_COLUMNS), strips)
    return grid.reshape(params.nd_num, params.m_size, -1)[..., : params.n_size]
