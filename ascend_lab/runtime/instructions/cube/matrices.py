"""The cube's instructions: loads into L0, Mmad and Fixpipe.

A fractal is 16 rows of 32 bytes. L0A holds an (m, k) matrix as fractals in the order (m, k), L0B an (n, k) matrix
in the order (k, n), and L0C an (m, n) result as 16-column strips.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.runtime.architecture import FIX, MTE1, MTE2, M
from ascend_lab.runtime.core import current_core
from ascend_lab.runtime.log import ATOMIC, READ, WRITE, Kind, define
from ascend_lab.runtime.tensor import Tensor

FRACTAL_BYTES = 512

_LOADS = {
    **{
        ("L1", memory): (define("LoadData", kind), MTE1)
        for memory, kind in (("L0A", Kind.TO_L0A), ("L0B", Kind.TO_L0B))
    },
    **{("GM", memory): (define("LoadData", Kind.GM_TO_L1), MTE2) for memory in ("L0A", "L0B", "L1")},
}
_CONST, _MMAD, _FIXPIPE = (
    define("InitConstValue", Kind.ZERO_FILL),
    define("Mmad", Kind.MMAD),
    define("Fixpipe", Kind.L0C_TO_GM),
)


class LoadData2DParams(NamedTuple):
    """Whole fractals: `repeat_times` of them, from `start_index`, `src_stride` apart, with `dst_gap` between."""

    start_index: int = 0
    repeat_times: int = 1
    src_stride: int = 1
    dst_gap: int = 0
    if_transpose: bool = False


class LoadData2DParamsV2(NamedTuple):
    """A box of an NZ matrix. m counts 16 rows and k 32-byte strips, which are `src_stride` fractals apart."""

    m_start_position: int
    k_start_position: int
    m_step: int
    k_step: int
    src_stride: int
    if_transpose: bool = False


class LoadData3DParamsV2(NamedTuple):
    """im2col of (channel block, `l1_h`, `l1_w`, 32 bytes). `pad_list` is left, right, top, bottom."""

    pad_list: tuple[int, int, int, int]
    l1_h: int
    l1_w: int
    k_extension: int
    m_extension: int
    k_start_pt: int
    m_start_pt: int
    stride_w: int = 1
    stride_h: int = 1
    filter_w: int = 1
    filter_h: int = 1
    dilation_filter_w: int = 1
    dilation_filter_h: int = 1


class MmadParams(NamedTuple):
    """With `cmatrix_init_val` the product replaces what L0C holds; otherwise it is added."""

    m: int
    n: int
    k: int
    cmatrix_init_val: bool = True


class FixpipeParams(NamedTuple):
    """`src_stride` is the padded rows in L0C. With `nz2nd` the result goes out as rows `dst_stride` elements apart;
    without, as 32-byte-wide strips `dst_stride` rows apart."""

    n_size: int
    m_size: int
    src_stride: int
    dst_stride: int
    nz2nd: bool = True


def init_const_value(dst: Tensor, count: int, value: float = 0) -> None:
    """AscendC's `InitConstValue`: sets elements to one value.

    Args:
        dst: A tensor in L1, L0A or L0B.
        count: How many elements to set.
        value: What to set them to.
    """
    core, length = dst.core, count * dst.itemsize
    if dst.memory not in ("L1", "L0A", "L0B"):
        core.fault("misuse", f"InitConstValue writes L1, L0A or L0B, and {dst.buffer.name} is in {dst.memory}.")
    core.touch(dst, length, WRITE)
    core.issue(_CONST, MTE2 if dst.memory == "L1" else MTE1, length)
    if core.values:
        dst.array(count)[:] = value


def load_data(dst: Tensor, src: Tensor, params: LoadData2DParams | LoadData2DParamsV2 | LoadData3DParamsV2) -> None:
    """AscendC's `LoadData`: loads an operand of the cube.

    Args:
        dst: A tensor in L0A or L0B. From global memory, it may also be in L1.
        src: A tensor in L1 or in global memory.
        params: Their class chooses the form: whole fractals, a box of an NZ matrix, or im2col of an image.
    """
    core, path = dst.core, _LOADS.get((src.buffer.space.memory, dst.buffer.space.memory))
    if path is None:
        core.fault(
            "misuse",
            f"LoadData has no path from {src.buffer.name} in {src.memory} to {dst.buffer.name} in {dst.memory}.",
        )
    if isinstance(params, LoadData3DParamsV2):
        length = _load_3d(dst, src, params)
    else:
        length = (
            _load_box(dst, src, params) if isinstance(params, LoadData2DParamsV2) else _load_fractals(dst, src, params)
        )
    core.issue(*path, length)


def _load_fractals(dst: Tensor, src: Tensor, params: LoadData2DParams) -> int:
    core, (start, count, stride, gap, transpose) = dst.core, params
    if not 1 <= count <= 255 or min(start, stride, gap) < 0 or (transpose and src.itemsize != 2):
        core.fault("field_limit", f"LoadData moves 1 to 255 fractals, and transposes only 16-bit ones, not {params}.")
    first, strides = src[start * FRACTAL_BYTES // src.itemsize], (stride * FRACTAL_BYTES, (1 + gap) * FRACTAL_BYTES)
    core.touch(first, FRACTAL_BYTES, READ, count, strides[0])
    core.touch(dst, FRACTAL_BYTES, WRITE, count, strides[1])
    if core.values:
        fractals = first.rows(count, FRACTAL_BYTES, strides[0]).reshape(count, 16, -1)
        dst.rows(count, FRACTAL_BYTES, strides[1])[:] = (fractals.swapaxes(1, 2) if transpose else fractals).reshape(
            count, -1
        )
    return count * FRACTAL_BYTES


def _load_box(dst: Tensor, src: Tensor, params: LoadData2DParamsV2) -> int:
    core, (m_start, k_start, m_step, k_step, stride, transpose) = dst.core, params
    if min(m_step, k_step) < 1 or (transpose and k_step * 32 // src.itemsize % 16):
        core.fault(
            "field_limit", f"LoadData needs steps of at least 1, and whole 16 × 16 squares to transpose, not {params}."
        )
    first = src[(k_start * stride + m_start) * FRACTAL_BYTES // src.itemsize]
    core.touch(first, m_step * FRACTAL_BYTES, READ, k_step, stride * FRACTAL_BYTES)
    core.touch(dst, m_step * k_step * FRACTAL_BYTES, WRITE)
    if core.values:
        strips = first.rows(k_step, m_step * FRACTAL_BYTES, stride * FRACTAL_BYTES).reshape(k_step, 16 * m_step, -1)
        matrix = strips.swapaxes(0, 1).reshape(16 * m_step, -1)
        _store_operand(dst, matrix.T if transpose else matrix)
    return m_step * k_step * FRACTAL_BYTES


def _load_3d(dst: Tensor, src: Tensor, p: LoadData3DParamsV2) -> int:
    core, c0, taps = dst.core, 32 // src.itemsize, p.filter_h * p.filter_w
    if min(p.l1_h, p.l1_w, p.k_extension, p.m_extension) < 1 or p.k_extension % c0 or p.k_start_pt % c0:
        core.fault("field_limit", f"Load3D needs sizes of at least 1, and k in whole channel blocks, not {p}.")
    first_block, plane = p.k_start_pt // (taps * c0), p.l1_h * p.l1_w * c0
    blocks, rows = ceil_div(p.k_start_pt + p.k_extension, taps * c0) - first_block, round_up(p.m_extension, 16)
    first = src[first_block * plane]
    core.touch(first, blocks * plane * src.itemsize, READ)
    core.touch(dst, rows * p.k_extension * src.itemsize, WRITE)
    if core.values:
        left, right, top, _ = p.pad_list
        out_width = (p.l1_w + left + right - (p.filter_w - 1) * p.dilation_filter_w - 1) // p.stride_w + 1
        out_row, out_column = np.divmod(p.m_start_pt + np.arange(rows)[:, None], out_width)
        block, tap = np.divmod(p.k_start_pt // c0 + np.arange(p.k_extension // c0), taps)
        row = out_row * p.stride_h + tap // p.filter_w * p.dilation_filter_h - top
        column = out_column * p.stride_w + tap % p.filter_w * p.dilation_filter_w - left
        image = first.array(blocks * plane).reshape(blocks, p.l1_h, p.l1_w, c0)
        matrix = image[block - first_block, row.clip(0, p.l1_h - 1), column.clip(0, p.l1_w - 1)]
        matrix[(row < 0) | (row >= p.l1_h) | (column < 0) | (column >= p.l1_w)] = 0
        _store_operand(dst, matrix.reshape(rows, -1))
    return rows * p.k_extension * src.itemsize


def _operand_fractals(tensor: Tensor, rows: int, k: int) -> Array:
    """An operand in L0 as (row fractal, row, k fractal, k)."""
    c0, stored = 32 // tensor.itemsize, tensor.array(rows * k)
    if tensor.memory == "L0A":
        return stored.reshape(rows // 16, k // c0, 16, c0).transpose(0, 2, 1, 3)
    return stored.reshape(k // c0, rows // 16, 16, c0).transpose(1, 2, 0, 3)


def _store_operand(dst: Tensor, matrix: Array) -> None:
    fractals = _operand_fractals(dst, *matrix.shape)
    fractals[:] = matrix.reshape(fractals.shape)


def mmad(dst: Tensor, a: Tensor, b: Tensor, params: MmadParams, bias: Tensor | None = None) -> None:
    """AscendC's `Mmad`: the matrix product `a @ b.T`.

    Args:
        dst: The (m, n) result in L0C, of a 32-bit dtype.
        a: An (m, k) matrix in L0A.
        b: An (n, k) matrix in L0B, with the dtype of `a`.
        params: m, n and k, and whether the product replaces `dst` or is added to it.
        bias: n values in the bias table. If it is given, each row's sum starts from it.

    Example:
        >>> from ascend_lab import runtime as rt
        >>> with rt.Core(kind="cube") as core:
        ...     pipe, holders = rt.TPipe(core), [rt.TBuf(rt.A2), rt.TBuf(rt.B2), rt.TBuf(rt.CO1)]
        ...     for holder in holders:
        ...         pipe.init_buffer(holder, 1024)
        ...     a, b, product = holders[0].get("float16"), holders[1].get("float16"), holders[2].get("float32")
        ...     rt.init_const_value(a, 16 * 16, 2.0)
        ...     rt.init_const_value(b, 16 * 16, 3.0)
        ...     pipe.fence("MTE1_M")
        ...     rt.mmad(product, a, b, rt.MmadParams(m=16, n=16, k=16))
        ...     pipe.fence("M_S")
        ...     product.get_value(0)  # 16 products of 2 and 3
        96.0
    """
    core, c0 = dst.core, 32 // a.itemsize
    memories = (dst.buffer.space.memory, a.buffer.space.memory, b.buffer.space.memory)
    if memories != ("L0C", "L0A", "L0B") or a.dtype != b.dtype or dst.itemsize != 4:
        core.fault("misuse", "Mmad takes a 32-bit result in L0C, and operands of one dtype in L0A and L0B.")
    if not 1 <= min(params[:3]) <= max(params[:3]) <= 4095:
        core.fault("field_limit", f"Mmad takes m, n and k from 1 to 4095, not {params}.")
    m, n, k = round_up(params.m, 16), round_up(params.n, 16), round_up(params.k, c0)
    accumulates = not params.cmatrix_init_val and bias is None
    core.touch(a, m * k * a.itemsize, READ)
    core.touch(b, n * k * b.itemsize, READ)
    if bias is not None:
        core.touch(bias, 4 * n, READ)
    elif accumulates:
        core.touch(dst, 4 * m * n, READ)
    core.touch(dst, 4 * m * n, WRITE)
    fractals = m * n * k // (256 * c0)
    cycles_each = 2 if a.itemsize == 4 and not core.modes.hf32 else 1  # full float32 runs at half the rate
    core.issue(_MMAD, M, fractals, 1, fractals * cycles_each)
    if core.values:
        left, right = (
            _operand_fractals(t, rows, k).reshape(rows, k)[:, : params.k].astype(dst.dtype)
            for t, rows in ((a, m), (b, n))
        )
        if core.modes.hf32 and a.itemsize == 4:
            left, right = _rounded_to_hf32(left), _rounded_to_hf32(right)
        product = left @ right.T + (0 if bias is None else bias.array(n))
        strips, result = product.reshape(m, -1, 16).swapaxes(0, 1), dst.array(m * n).reshape(-1, m, 16)
        result[:] = result + strips if accumulates else strips


def _rounded_to_hf32(values: Array) -> Array:
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fraction * 2**12), exponent - 12))


def fixpipe(dst: Tensor, src: Tensor, params: FixpipeParams) -> None:
    """AscendC's `Fixpipe`: writes a result out, narrowing it to nearest even.

    Args:
        dst: A tensor in global memory, of the dtype that is wanted.
        src: The result in L0C.
        params: The result's size, and its layout on each side.
    """
    core, (n, m, src_rows, dst_stride, nz2nd), size = dst.core, params, dst.itemsize
    if (src.memory, dst.memory) != ("L0C", "GM") or min(m, n) < 1 or src_rows < m:
        core.fault("misuse", f"Fixpipe goes from L0C to global memory, with src_stride at least m_size, not {params}.")
    c0, strips = 32 // size, ceil_div(n, 16)
    runs, length, stride = (m, n * size, dst_stride * size) if nz2nd else (ceil_div(n, c0), 32 * m, 32 * dst_stride)
    core.touch(src, 64 * src_rows * strips, READ)
    core.touch(dst, length, ATOMIC if core.modes.atomic_add else WRITE, runs, stride)
    core.issue(_FIXPIPE, FIX, runs * length)
    if core.values:
        matrix = (
            src.array(16 * src_rows * strips).reshape(strips, src_rows, 16).swapaxes(0, 1).reshape(src_rows, -1)[:m]
        )
        data = matrix[:, :n] if nz2nd else matrix[:, : runs * c0].reshape(m, runs, c0).swapaxes(0, 1).reshape(runs, -1)
        target = dst.rows(runs, length, stride)
        target[:] = target + data if core.modes.atomic_add else data


def set_hf32_mode(enabled: bool) -> None:
    """AscendC's `SetHF32Mode`: makes `mmad` on float32 faster and less exact.

    Args:
        enabled: Whether the operands are rounded to 11 bits of mantissa, which halves the cycles of a product.
    """
    current_core().modes.hf32 = bool(enabled)
