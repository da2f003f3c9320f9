"""LoadData and LoadDataWithTranspose, which bring the cube its operands."""

from functools import partial

from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.architecture import MTE1, MTE2
from ascend_lab.runtime.instructions.copies.forms import refuse_path
from ascend_lab.runtime.instructions.copies.grids import check_apart, grid_of
from ascend_lab.runtime.instructions.copies.leftovers import load
from ascend_lab.runtime.instructions.cube.cube_params import (
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData2dTransposeParams,
    LoadData3DParamsV2,
)
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_BYTES, FRACTAL_ROWS, store_operand
from ascend_lab.runtime.instructions.cube.image_loads import TO_L0, load_image
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.launch_log import Kind, define
from ascend_lab.runtime.tensor import Tensor

_PATHS = {
    **{("L1", memory): (op, MTE1) for memory, op in TO_L0.items()},
    **{("GM", memory): (define("LoadData", Kind.GM_TO_L1), MTE2) for memory in ("L0A", "L0B", "L1")},
}
_FRACTALS, _TRANSPOSED, _PAST_L1 = (
    Operation("LoadData 2D"),
    Operation("LoadData with a transpose"),
    Operation("LoadData from GM to L0"),
)
_STRIDED_BOX, _PACKED_BOX = Operation("LoadData 2DV2"), Operation("LoadData of a box")
_SQUARES = {
    "L0A": (Operation("LoadDataWithTranspose to L0A"), define("LoadDataWithTranspose", Kind.TO_L0A)),
    "L0B": (Operation("LoadDataWithTranspose"), define("LoadDataWithTranspose", Kind.TO_L0B)),
}


def load_data(dst: Tensor, src: Tensor, params: LoadData2DParams | LoadData2DParamsV2 | LoadData3DParamsV2) -> None:
    """AscendC's `LoadData`: loads an operand of the cube.

    It may carry padding that nothing has written. That is a finding only if it reaches what `fixpipe` writes out.

    Args:
        dst: A tensor in L0A or L0B. From global memory, it may also be in L1.
        src: A tensor in L1 or in global memory, with the dtype of `dst`.
        params: Their class chooses the form: whole fractals, a box of an NZ matrix, or im2col of an image.
    """
    core = dst.core
    if isinstance(params, LoadData3DParamsV2):
        return load_image(dst, src, params)
    op, pipe = _PATHS.get((src.buffer.space.memory, dst.buffer.space.memory)) or refuse_path("LoadData", dst, src)
    if pipe == MTE2:
        if dst.buffer.space.memory != "L1":
            _PAST_L1.check_dtypes(core, dst.dtype)
        if params.if_transpose:
            message = "LoadData has if_transpose, and a load from global memory does not transpose. Load from L1."
            core.log.report("error", "unsupported_mode", message)
            params = params._replace(if_transpose=False)
    length = _load_box(dst, src, params) if isinstance(params, LoadData2DParamsV2) else _load_fractals(dst, src, params)
    return core.issue(op, pipe, length) if length else None


def _load_fractals(dst: Tensor, src: Tensor, params: LoadData2DParams) -> int:
    start, count, stride, gap, transposes, _, addr_mode = params
    (_TRANSPOSED if transposes else _FRACTALS).check_operands(dst, src)
    _FRACTALS.check_struct(dst.core, params)
    if not count:
        return 0
    size, step = FRACTAL_BYTES // src.itemsize, -1 if addr_mode and dst.memory == "L1" else 1
    first = min(start, start + step * (count - 1) * stride)
    if first < 0:
        dst.core.fault("out_of_bounds_read", f"LoadData steps back to fractal {first} of {src.buffer.name}.")

    def move(target: Array, source: Array) -> None:
        fractals = grid_of(source, size, (count, stride * size))[::step].reshape(count, FRACTAL_ROWS, -1)
        fractals = fractals.swapaxes(1, 2) if transposes else fractals
        grid_of(target, size, (count, (1 + gap) * size))[:] = fractals.reshape(count, size)

    reads = (FRACTAL_BYTES, count, stride * FRACTAL_BYTES, first * FRACTAL_BYTES)
    load("LoadData", dst, src, (FRACTAL_BYTES, count, (1 + gap) * FRACTAL_BYTES, 0), reads, move)
    return count * FRACTAL_BYTES


def _load_box(dst: Tensor, src: Tensor, params: LoadData2DParamsV2) -> int:
    core, (m_start, k_start, m_step, k_step, src_stride, transposes, dst_stride, _) = dst.core, params
    form = _PACKED_BOX if dst_stride is None else _STRIDED_BOX
    form.check_operands(dst, src)
    form.check_struct(core, params)
    if not (m_step and k_step):
        return 0
    length, strips = m_step * k_step * FRACTAL_BYTES, k_step
    if transposes:
        c0 = BLOCK_BYTES // src.itemsize
        strips, rest = divmod(m_step * FRACTAL_ROWS, c0)
        if rest or k_step * c0 % FRACTAL_ROWS:
            steps = f"m_step={m_step} and k_step={k_step}"
            core.fault("field_limit", f"LoadData transposes whole squares, and {steps} of {src.dtype} cut one in half.")
    writes = (length, 1, 0, 0) if dst_stride is None else (length // strips, strips, dst_stride * FRACTAL_BYTES, 0)
    reads = (
        m_step * FRACTAL_BYTES,
        k_step,
        src_stride * FRACTAL_BYTES,
        (k_start * src_stride + m_start) * FRACTAL_BYTES,
    )
    if dst_stride is not None:
        check_apart(form, dst, "Give dst_stride room for a whole strip.", writes[0], writes[1:3])
    load("LoadData", dst, src, writes, reads, partial(_move_box, dst, params))
    return length


def _move_box(dst: Tensor, params: LoadData2DParamsV2, target: Array, source: Array) -> None:
    size, c0, rows = FRACTAL_BYTES // dst.itemsize, BLOCK_BYTES // dst.itemsize, FRACTAL_ROWS * params.m_step
    strips = grid_of(source, c0, (rows, c0), (params.k_step, params.src_stride * size))
    matrix = strips.reshape(rows, -1).T if params.if_transpose else strips.reshape(rows, -1)
    if params.dst_stride is None:
        store_operand(target, dst, matrix)
    else:
        strips = matrix.reshape(len(matrix), -1, c0)
        grid_of(target, c0, (len(matrix), c0), (strips.shape[1], params.dst_stride * size))[:] = strips


def load_data_with_transpose(dst: Tensor, src: Tensor, params: LoadData2dTransposeParams | tuple[int, ...]) -> None:
    """AscendC's `LoadDataWithTranspose`: loads squares of an operand, and transposes each.

    A square is one fractal of a 16-bit type. It is two adjacent fractals of another: 32 × 32 elements of 8 bits, or
    16 × 16 of 32 bits.

    Args:
        dst: A tensor in L0A or L0B.
        src: A tensor in L1, with the dtype of `dst`.
        params: Which squares, and where their fractals land.
    """
    if src.memory != "L1" or dst.memory not in _SQUARES:
        refuse_path("LoadDataWithTranspose", dst, src)
    core, (form, op) = dst.core, _SQUARES[dst.memory]
    start, count, stride, gap, fractal_gap, _ = params = LoadData2dTransposeParams(*params)
    form.check_operands(dst, src)
    form.check_struct(core, params)
    if not count:
        return
    parts = 1 if src.itemsize == 2 else 2
    square_bytes, square_stride, part_stride = (each * FRACTAL_BYTES for each in (parts, 1 + gap, 1 + fractal_gap))
    reads = (square_bytes, count, stride * square_bytes, start * square_bytes)
    for part in range(parts):
        writes = (FRACTAL_BYTES, count, square_stride, part * part_stride)
        load(form.name, dst, src, writes, reads, partial(_move_squares, dst, params, parts, part))
    fix = "Give dst_gap and dst_frac_gap room for both fractals of each square."
    check_apart(form, dst, fix, FRACTAL_BYTES, (count, square_stride), (parts, part_stride))
    core.issue(op, MTE1, count * square_bytes)


def _move_squares(
    dst: Tensor, params: LoadData2dTransposeParams, parts: int, part: int, target: Array, source: Array
) -> None:
    """Moves one of the `parts` fractals of each square. 8-bit ones lie above each other, and others side by side."""
    count, size = params.repeat_times, FRACTAL_BYTES // dst.itemsize
    fractals = grid_of(source, parts * size, (count, params.src_stride * parts * size))
    fractals = fractals.reshape(count, parts, FRACTAL_ROWS, -1)
    if dst.itemsize == 1:
        transposed = fractals.reshape(count, -1, parts, FRACTAL_ROWS)[:, :, part].swapaxes(1, 2)
    else:
        rows = fractals.reshape(count, parts, parts, FRACTAL_ROWS // parts, -1)[:, :, part]
        transposed = rows.swapaxes(2, 3)
    grid_of(target, size, (count, (1 + params.dst_gap) * size))[:] = transposed.reshape(count, size)
