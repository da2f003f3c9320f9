"""Transpose and TransDataTo5HD."""

import functools
import math
import operator
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.integers import ceil_div
from ascend_lab.hardware.vector_costs import BLOCK_BYTES, REPEAT_BYTES
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.instructions.lanes.cross_lane import CrossLane, require_values
from ascend_lab.runtime.instructions.vector.footprints import (
    KEPT_FOOTPRINTS,
    Footprint,
    overwrites_unread,
    read_with_padding,
    shared_in_repeat,
)
from ascend_lab.runtime.instructions.vector.signatures import documented
from ascend_lab.runtime.launch_log import PADDED, READ, WRITE, Buffer, KernelFault
from ascend_lab.runtime.tensor import Tensor, as_dtype

_SQUARE, _CHANNELS, _BLOCKS = map(CrossLane, ("Transpose", "Transpose between NCHW and NHWC", "TransDataTo5HD"))
_SIDE = 16  # rows that the unit transposes at once
_ADDRESS_BYTES = 8


class TransposeType(StrEnum):
    """What `transpose` does. ND2ND_B16 is a matrix of 16 x 16, and NONE is nothing."""

    TRANSPOSE_TYPE_NONE = "TRANSPOSE_TYPE_NONE"
    TRANSPOSE_ND2ND_B16 = "TRANSPOSE_ND2ND_B16"
    TRANSPOSE_NCHW2NHWC = "TRANSPOSE_NCHW2NHWC"
    TRANSPOSE_NHWC2NCHW = "TRANSPOSE_NHWC2NCHW"


class TransposeParamsExt(NamedTuple):
    """The extents of the four axes. For a matrix of 16 x 16, `h_size` and `w_size` are 16."""

    n_size: int = 0
    c_size: int = 0
    h_size: int = 0
    w_size: int = 0
    transpose_type: str = TransposeType.TRANSPOSE_ND2ND_B16


class TransDataTo5HDParams(NamedTuple):
    """The halves of a block matter only for 8-bit elements. The strides count 32-byte blocks."""

    dst_high_half: bool = False
    src_high_half: bool = False
    repeat_times: int = 1
    dst_rep_stride: int = 0
    src_rep_stride: int = 0


@documented(
    "Transpose",
    work="Working space in UB, for the form with `params`.",
    params="`TransposeParamsExt`, or a tuple of its fields. It can also ask to change between NCHW and NHWC.",
)
def transpose(dst: Tensor, src: Tensor, work: Tensor | None = None, params: Sequence[Any] | None = None) -> None:
    if work is None and params is None:
        return _transpose_square(dst, src)
    if work is None or params is None:
        dst.core.fault("misuse", "Transpose takes both work and TransposeParamsExt, or neither.")
    shape = TransposeParamsExt(*params)
    kind = one_of("transpose type", shape.transpose_type, TransposeType.__members__, KernelFault)
    if kind == "TRANSPOSE_ND2ND_B16":
        if (shape.h_size, shape.w_size) != (_SIDE, _SIDE):
            message = f"Transpose has a matrix of {shape.h_size} x {shape.w_size}, and takes only {_SIDE} x {_SIDE}."
            dst.core.log.report("error", "field_limit", f"{message} For other shapes, use trans_data_to_5hd.")
        _transpose_square(dst, src)
    elif kind != "TRANSPOSE_TYPE_NONE":
        _move_channels(dst, src, work, shape, kind == "TRANSPOSE_NCHW2NHWC")
    return None


def _transpose_square(dst: Tensor, src: Tensor) -> None:
    core, count = dst.core, _SIDE * _SIDE
    length_bytes = count * src.itemsize
    _SQUARE.check_call(dst, src)
    _SQUARE.check_overlap(dst, length_bytes, src, length_bytes)
    read_with_padding(src, length_bytes, length_bytes)
    core.touch(dst, length_bytes, WRITE)
    _SQUARE.issue(core, count, length_bytes // REPEAT_BYTES, src.itemsize)
    core.move(lambda: np.copyto(dst.array(count), src.array(count).reshape(_SIDE, _SIDE).T.flatten()))


def _move_channels(dst: Tensor, src: Tensor, work: Tensor, shape: TransposeParamsExt, to_last: bool) -> None:
    core, channels, plane = dst.core, shape.c_size, shape.h_size * shape.w_size
    _CHANNELS.check_call(dst, src, n_size=shape.n_size, c_size=channels, **{"h_size * w_size": plane})
    if plane * src.itemsize % BLOCK_BYTES:
        message = f"Transpose has planes of {plane * src.itemsize} B, and needs a multiple of {BLOCK_BYTES}."
        core.log.report("error", "field_limit", f"{message} Pad H x W.")
    axes = (shape.n_size, channels, plane) if to_last else (shape.n_size, plane, channels)
    if not (count := math.prod(axes)):
        return
    length_bytes = count * src.itemsize
    tile_bytes = max(_SIDE, BLOCK_BYTES // src.itemsize) * BLOCK_BYTES
    work_bytes = (channels + 2 if to_last else 2 * channels + 1) * tile_bytes
    _CHANNELS.check_overlap(dst, length_bytes, src, length_bytes)
    for operand in (dst, src):
        _CHANNELS.check_overlap(operand, length_bytes, work, min(work_bytes, work.end - work.address), "work")
    read_with_padding(src, length_bytes, length_bytes)
    _CHANNELS.use_scratch("work", work, work_bytes)
    core.touch(dst, length_bytes, WRITE)
    _CHANNELS.issue(core, count, ceil_div(length_bytes, REPEAT_BYTES), src.itemsize)
    core.move(lambda: np.copyto(dst.array(count), src.array(count).reshape(axes).swapaxes(1, 2).flatten()))


class _Rows(NamedTuple):
    """One side of a TransDataTo5HD: a row of `length_bytes` after each address, for each repeat."""

    addresses: tuple[int, ...]
    start_bytes: int
    length_bytes: int
    repeats: int
    stride_bytes: int

    def touch(self, tensors: Sequence[Tensor], mode: int) -> None:
        touch, (_, start_bytes, length_bytes, repeats, stride_bytes) = tensors[0].core.touch, self
        for tensor in tensors:
            if tensor.address % BLOCK_BYTES:
                _BLOCKS.check_alignment("a tensor of its lists", tensor, BLOCK_BYTES)
            touch(tensor, length_bytes, mode, repeats, stride_bytes, False, start_bytes)


def _rows(tensors: Sequence[Tensor], is_high_half: bool, repeats: int, rep_stride: int) -> _Rows:
    length_bytes, stride_bytes = min(_SIDE * tensors[0].itemsize, BLOCK_BYTES), rep_stride * BLOCK_BYTES
    start_bytes = (BLOCK_BYTES - length_bytes if is_high_half else 0) + (stride_bytes if repeats == 1 else 0)
    return _Rows(tuple([each.address for each in tensors]), start_bytes, length_bytes, repeats, stride_bytes)


@functools.lru_cache(KEPT_FOOTPRINTS)
def _footprint(rows: _Rows) -> Footprint:
    """Counted from the start of UB."""
    repeat = np.arange(rows.repeats)
    starts = np.add.outer(repeat * rows.stride_bytes + rows.start_bytes, rows.addresses)
    return Footprint(starts.ravel(), rows.length_bytes, np.repeat(repeat, _SIDE))


@functools.lru_cache(KEPT_FOOTPRINTS)
def _overlaps_in_part(written: Footprint, read: Footprint) -> bool:
    """Whether a repeat writes some of the rows that it reads, and some others."""
    is_shared = shared_in_repeat(written, read, 0).reshape(-1, _SIDE)
    return bool((is_shared.any(1) & ~is_shared.all(1)).any())


def _tensor_at(core: Core, buffers: Sequence[Buffer], address: int, dtype: Any) -> Tensor:
    around = [each for each in buffers if each.address <= address < each.address + each.length]
    if not around:
        core.fault("misuse", f"TransDataTo5HD has the address {address}, which is in no buffer of UB.")
    # Pools can lay several buffers on one address. Take one that is in use, with the most room.
    buffer = max(around, key=lambda each: (not each.state, each.address + each.length))
    return Tensor(core, buffer, as_dtype(dtype), address, buffer.address + buffer.length)


def _tensors(core: Core, given: Tensor | Sequence[Any], dtype: Any) -> Sequence[Tensor]:
    """From any of the three forms of a list."""
    if isinstance(given, Tensor):
        addresses = _BLOCKS.unsigned("a tensor of addresses", given, _ADDRESS_BYTES)
        require_values(core)
        core.touch(addresses, _SIDE * _ADDRESS_BYTES, READ)
        return _tensors(core, addresses.array(_SIDE).tolist(), dtype)
    if len(given) != _SIDE:
        core.fault("misuse", f"TransDataTo5HD takes lists of {_SIDE} tensors or addresses, not of {len(given)}.")
    if all(isinstance(each, Tensor) for each in given):
        return given if dtype is None else [each.reinterpret_cast(dtype) for each in given]
    if dtype is None:
        core.fault("misuse", 'TransDataTo5HD needs the dtype when it is given addresses, as in dtype="half".')
    buffers = [each for each in core.log.buffers if each.space is core.spaces["UB"]]
    return [_tensor_at(core, buffers, operator.index(address), dtype) for address in given]


@documented(
    "TransDataTo5HD",
    dst_list="Where the 16 blocks of the result go: tensors in UB, their addresses, or a uint64 tensor of those.",
    src_list="Likewise, where the 16 rows of the matrix start.",
    params="`TransDataTo5HDParams`, or a tuple of its fields.",
    dtype="The dtype of the elements. It is needed with addresses.",
)
def trans_data_to_5hd(
    dst_list: Tensor | Sequence[Any], src_list: Tensor | Sequence[Any], params: Sequence[Any], *, dtype: Any = None
) -> None:
    core = current_core()
    dst_list, src_list = _tensors(core, dst_list, dtype), _tensors(core, src_list, dtype)
    first, fields = dst_list[0], TransDataTo5HDParams(*params)
    repeats = fields.repeat_times
    _BLOCKS.check_call(*dst_list, *src_list)
    _BLOCKS.check_struct(core, fields)
    if not repeats:
        return
    _BLOCKS.check_size(core, repeats * _SIDE * _SIDE)
    sources = _rows(src_list, fields.src_high_half, repeats, fields.src_rep_stride)
    results = _rows(dst_list, fields.dst_high_half, repeats, fields.dst_rep_stride)
    sources.touch(src_list, PADDED)
    core.touch(src_list[0], first.itemsize, READ, aligned=False, offset=sources.start_bytes)
    results.touch(dst_list, WRITE)
    read, written = _footprint(sources), _footprint(results)
    if overwrites_unread(written, read, 0):
        _BLOCKS.report_overwrite(first)
    elif _overlaps_in_part(written, read):
        how = "its two lists overlap in part, within one repeat. Use the very same blocks, or separate ones."
        _BLOCKS.report_overlap(first, how)
    row_elements = sources.length_bytes // first.itemsize
    _BLOCKS.issue(core, repeats * _SIDE * row_elements, repeats, first.itemsize)
    ub = Tensor(core, first.buffer, first.dtype, 0, core.capacities["UB"])
    core.move(lambda: written.write(ub, read.read(ub).reshape(repeats, _SIDE, row_elements).swapaxes(1, 2)))
