"""The 3D form of LoadData, which unfolds an image for a convolution."""

from functools import lru_cache, partial

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.hardware.costs import image_extra_cycles
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.architecture import MTE1
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.instructions.copies.forms import refuse_path, refuse_unmodelled
from ascend_lab.runtime.instructions.copies.leftovers import Runs, load
from ascend_lab.runtime.instructions.cube.cube_params import LoadData3DParamsV2
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_BYTES, FRACTAL_ROWS, store_operand
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.launch_log import Kind, define
from ascend_lab.runtime.tensor import Tensor

TO_L0 = {"L0A": define("LoadData", Kind.TO_L0A), "L0B": define("LoadData", Kind.TO_L0B)}
_IMAGE, _TRANSPOSED_IMAGE = Operation("LoadData 3D"), Operation("LoadData 3D with a transpose")
_PARTIAL_CHANNEL_BLOCKS = (4, 8, 16)  # channels that a device takes in the last block
FILTER_SIZE_STEP = 256  # what `filter_size_w` and `filter_size_h` add


def load_image(dst: Tensor, src: Tensor, p: LoadData3DParamsV2) -> None:
    core, c0, memory = dst.core, BLOCK_BYTES // src.itemsize, dst.buffer.space.memory
    if src.buffer.space.memory != "L1" or memory not in TO_L0:
        refuse_path("LoadData of an image", dst, src)
    (_TRANSPOSED_IMAGE if p.en_transpose or memory == "L0B" else _IMAGE).check_operands(dst, src)
    if type(p.pad_list) is not tuple:
        left, right, top, bottom = p.pad_list
        p = p._replace(pad_list=(left, right, top, bottom))
    _IMAGE.check_struct(core, p)
    if p.filter_size_w or p.filter_size_h:
        p = p._replace(
            filter_w=p.filter_w + FILTER_SIZE_STEP * p.filter_size_w,
            filter_h=p.filter_h + FILTER_SIZE_STEP * p.filter_size_h,
        )
    if p.l1_h and p.l1_w and p.k_extension and p.m_extension and p.filter_w and p.filter_h and p.channel_size != 0:
        if p.k_start_pt % c0 or p.k_extension % c0 or p.m_extension % FRACTAL_ROWS or p.channel_size:
            _check_steps(core, p, c0)
        move_image(dst, src, p)


def _check_steps(core: Core, p: LoadData3DParamsV2, c0: int) -> None:
    if p.channel_size and p.channel_size % c0:
        rests = [rest for rest in _PARTIAL_CHANNEL_BLOCKS if rest < c0]
        if p.channel_size % c0 in rests:
            refuse_unmodelled(core, f"LoadData with a channel_size of {p.channel_size}, which is no multiple of {c0},")
        needed = f"a multiple of {c0}, or {' or '.join(map(str, rests))} more than one"
        core.fault("field_limit", f"LoadData has channel_size={p.channel_size}, and needs {needed}.")
    k_end, k = p.k_start_pt + p.k_extension, (p.channel_size or 0) * p.filter_h * p.filter_w
    if p.k_start_pt % c0 or (p.k_extension % c0 and round_up(k_end, c0) != k):
        given = f"k_start_pt={p.k_start_pt} and k_extension={p.k_extension}"
        core.log.report("error", "field_limit", f"LoadData has {given}, and both must be multiples of {c0}.")
    elif k_end > k > 0:
        message = f"LoadData reads up to k={k_end}, and channel_size={p.channel_size} with this filter has only {k}."
        core.log.report("error", "field_limit", message)
    height, width = _output_size(p)
    is_inside = p.m_start_pt + round_up(p.m_extension, FRACTAL_ROWS) < height * width
    if p.m_extension % FRACTAL_ROWS and is_inside and c0 >= FRACTAL_ROWS:
        message = (
            f"LoadData has m_extension={p.m_extension}. Before the image's end, the manual asks for a multiple of 16."
        )
        core.log.report("warning", "field_limit", message)


def _output_size(p: LoadData3DParamsV2) -> tuple[int, int]:
    left, right, top, bottom = p.pad_list
    height = (p.l1_h + top + bottom - (p.filter_h - 1) * p.dilation_filter_h - 1) // max(p.stride_h, 1) + 1
    width = (p.l1_w + left + right - (p.filter_w - 1) * p.dilation_filter_w - 1) // max(p.stride_w, 1) + 1
    return height, width


def move_image(dst: Tensor, src: Tensor, p: LoadData3DParamsV2) -> None:
    """One load, whose fields are not checked. `filter_w` and `filter_h` are the whole sides."""
    memory = dst.buffer.space.memory
    shape, transposes, writes, reads = _image_layout(
        src.itemsize,
        memory,
        p.filter_h * p.filter_w,
        p.l1_h * p.l1_w,
        p.k_extension,
        p.m_extension,
        p.k_start_pt,
        p.en_transpose,
    )
    move = partial(_unfold, dst, p, shape, transposes, p.pad_value)
    move_codes = partial(_unfold, dst, p, shape, transposes, 0) if p.pad_value else None
    load("LoadData", dst, src, writes, reads, move, move_codes)
    dst.core.issue(TO_L0[memory], MTE1, writes[0], 1, _extra_cycles(writes[0], p.stride_w, _output_size(p)[1]))


@lru_cache(1024)
def _extra_cycles(length: int, stride_w: int, out_width: int) -> int:
    return round(length / FRACTAL_BYTES * image_extra_cycles(max(stride_w, 1), max(out_width, 1)))


@lru_cache(1024)
def _image_layout(
    itemsize: int, memory: str, taps: int, pixels: int, k: int, m: int, k_start: int, en_transpose: bool
) -> tuple[tuple[int, int], bool, Runs, Runs]:
    """The shape of the operand, whether it is transposed, and what is written and read."""
    c0, plane_bytes = BLOCK_BYTES // itemsize, pixels * BLOCK_BYTES
    first_block, k_blocks = k_start // c0, ceil_div(k, c0)
    first_plane = first_block // taps
    planes = ceil_div(first_block + k_blocks, taps) - first_plane
    transposes = en_transpose or memory == "L0B"
    rows = round_up(m, c0 if memory == "L0B" else FRACTAL_ROWS)
    shape = (round_up(k_blocks * c0, FRACTAL_ROWS), round_up(rows, c0)) if transposes else (rows, k_blocks * c0)
    writes = (shape[0] * shape[1] * itemsize, 1, 0, 0)
    return shape, transposes, writes, (planes * plane_bytes, 1, 0, first_plane * plane_bytes)


def _unfold(
    dst: Tensor,
    p: LoadData3DParamsV2,
    shape: tuple[int, int],
    transposes: bool,
    pad_value: float,
    target: Array,
    source: Array,
) -> None:
    c0, taps, (left, _, top, _) = BLOCK_BYTES // dst.itemsize, p.filter_h * p.filter_w, p.pad_list
    rows, columns = shape[::-1] if transposes else shape
    out_row, out_column = np.divmod(p.m_start_pt + np.arange(rows)[:, None], max(_output_size(p)[1], 1))
    plane, tap = np.divmod(p.k_start_pt // c0 + np.arange(ceil_div(p.k_extension, c0)), taps)
    row = out_row * p.stride_h + tap // p.filter_w * p.dilation_filter_h - top
    column = out_column * p.stride_w + tap % p.filter_w * p.dilation_filter_w - left
    image = source.reshape(-1, p.l1_h, p.l1_w, c0)
    blocks = image[plane - plane[0], row.clip(0, p.l1_h - 1), column.clip(0, p.l1_w - 1)]
    blocks[(row < 0) | (row >= p.l1_h) | (column < 0) | (column >= p.l1_w)] = pad_value
    matrix = blocks.reshape(rows, -1)
    if transposes:
        matrix = np.pad(matrix, ((0, 0), (0, columns - matrix.shape[1]))).T
    store_operand(target, dst, matrix)
