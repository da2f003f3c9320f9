"""Where the lanes of a strided operand lie, and what happens when two operands share bytes."""

import functools
from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.instructions.vector.masks import Walk
from ascend_lab.runtime.tensor import Tensor

_KEPT_LAYOUTS = 1024
Accesses = tuple[tuple[int, int, int, int], ...]  # each an offset, a length, repeats and a stride, in bytes


class UnaryRepeatParams(NamedTuple):
    """In 32-byte blocks: from one block of a repeat to the next, and from one repeat to the next."""

    dst_blk_stride: int = 1
    src_blk_stride: int = 1
    dst_rep_stride: int = 8
    src_rep_stride: int = 8


class BinaryRepeatParams(NamedTuple):
    """In 32-byte blocks: from one block of a repeat to the next, and from one repeat to the next."""

    dst_blk_stride: int = 1
    src0_blk_stride: int = 1
    src1_blk_stride: int = 1
    dst_rep_stride: int = 8
    src0_rep_stride: int = 8
    src1_rep_stride: int = 8


class CopyRepeatParams(NamedTuple):
    """As `UnaryRepeatParams`, under the names that `copy` has for them."""

    dst_stride: int = 1
    src_stride: int = 1
    dst_repeat_size: int = 8
    src_repeat_size: int = 8


class LaneLayout(NamedTuple):
    """One operand's part in a walk. The strides count blocks."""

    walk: Walk
    itemsize: int
    blk_stride: int
    rep_stride: int

    def touch(self, tensor: Tensor, mode: int) -> int:
        """Records the operand's access, and returns where it ends in the tensor, in bytes."""
        end_bytes, accesses = _accesses(self)
        touch_all(tensor, accesses, mode)
        return end_bytes

    def read(self, tensor: Tensor, part: slice = slice(None)) -> Array:
        """The elements that take part, flat and in the order of the walk."""
        places = element_places(self)
        return np.asarray(tensor.array(_accesses(self)[0] // self.itemsize)[places[part]])

    def write(self, tensor: Tensor, values: Array, part: slice = slice(None)) -> None:
        tensor.array(_accesses(self)[0] // self.itemsize)[element_places(self)[part]] = values


def touch_all(tensor: Tensor, accesses: Accesses, mode: int) -> None:
    is_misaligned = tensor.address % BLOCK_BYTES > 0  # a lane may start inside a block, but the tensor may not
    for offset, length, repeats, stride in accesses:
        tensor.core.touch(tensor, length, mode, repeats, stride, is_misaligned, offset)


class WalkPlan(NamedTuple):
    """What follows from a call's walk and strides alone, for `dst` and then for each source."""

    layouts: tuple[LaneLayout, ...]
    accesses: tuple[tuple[int, Accesses], ...]  # with where they end, in bytes
    is_dst_alike: tuple[bool, ...]  # whether it has the lanes of `dst`, and no two of those share bytes
    elements: int
    widest_itemsize: int


@functools.lru_cache(_KEPT_LAYOUTS)
def walk_plan(walk: Walk, strides: tuple[int, ...], *itemsizes: int) -> WalkPlan:
    """`strides` has those of the blocks and then those of the repeats."""
    half = len(strides) // 2
    layouts = tuple(LaneLayout(walk, size, strides[i], strides[half + i]) for i, size in enumerate(itemsizes))
    dst = layouts[0]
    repeat_blocks = (walk.bits.bit_length() * dst.itemsize - 1) // BLOCK_BYTES * dst.blk_stride + 1
    are_lanes_apart = walk.repeats == 1 or dst.rep_stride >= repeat_blocks
    is_dst_alike = tuple(are_lanes_apart and each == dst for each in layouts)
    return WalkPlan(layouts, tuple(map(_accesses, layouts)), is_dst_alike, walk.elements, max(itemsizes))


def dense_layout(walk: Walk, itemsize: int) -> LaneLayout:
    return LaneLayout(walk, itemsize, 1, walk.lanes * itemsize // BLOCK_BYTES)


def _set_bits(bits: int) -> Array:
    as_bytes = np.frombuffer(bits.to_bytes((bits.bit_length() + 7) // 8, "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(as_bytes, bitorder="little"))


def active_lanes(walk: Walk) -> tuple[Array, Array]:
    """The repeat and the lane of each element that takes part, in order."""
    usual, last = _set_bits(walk.bits), _set_bits(walk.last_bits)
    repeat = np.concatenate([np.repeat(np.arange(walk.repeats - 1), len(usual)), np.full(len(last), walk.repeats - 1)])
    return repeat, np.concatenate([np.tile(usual, walk.repeats - 1), last])


def _lane_offsets(layout: LaneLayout, lanes: Array) -> Array:
    """In bytes, from the start of a repeat."""
    block, within = np.divmod(lanes * layout.itemsize, BLOCK_BYTES)
    return np.asarray(block * layout.blk_stride * BLOCK_BYTES + within)


@functools.lru_cache(_KEPT_LAYOUTS // 8)  # each is as large as its operand
def element_places(layout: LaneLayout) -> Array:
    """The index in the tensor of each element that takes part."""
    repeat, lane = active_lanes(layout.walk)
    return np.asarray((repeat * layout.rep_stride * BLOCK_BYTES + _lane_offsets(layout, lane)) // layout.itemsize)


@functools.lru_cache(_KEPT_LAYOUTS)
def _accesses(layout: LaneLayout) -> tuple[int, Accesses]:
    """Where the operand ends, and its bytes in as few accesses as is easy."""
    walk, step_bytes = layout.walk, layout.rep_stride * BLOCK_BYTES
    parts = [(0, walk.repeats, walk.bits)]
    if walk.last_bits != walk.bits:
        parts = [(0, walk.repeats - 1, walk.bits), (walk.repeats - 1, 1, walk.last_bits)]
    accesses = []
    for first, repeats, bits in (part for part in parts if part[1]):
        offsets = np.unique(_lane_offsets(layout, _set_bits(bits))) + first * step_bytes
        starts = np.flatnonzero(np.diff(offsets, prepend=-BLOCK_BYTES) != layout.itemsize)
        lengths, starts = np.diff(starts, append=len(offsets)) * layout.itemsize, offsets[starts]
        if len(starts) > repeats and np.ptp(lengths) == 0 and np.ptp(np.diff(starts)) == 0:
            start, length, stride = int(starts[0]), int(lengths[0]), int(starts[1] - starts[0])
            accesses += [(start + repeat * step_bytes, length, len(starts), stride) for repeat in range(repeats)]
        else:
            accesses += [(*run, repeats, step_bytes) for run in zip(starts.tolist(), lengths.tolist(), strict=True)]
    return max(offset + (repeats - 1) * stride + length for offset, length, repeats, stride in accesses), (*accesses,)


class Sharing(NamedTuple):
    """How the bytes that an instruction writes meet those of a source."""

    at_all: bool
    overwrites_unread: bool  # a lane's result lands on the source of a later lane
    shifted_in_repeat: bool  # in one repeat, a lane's result lands on the source of another lane


@functools.lru_cache(_KEPT_LAYOUTS)
def sharing_of(dst: LaneLayout, src: LaneLayout, src_start_bytes: int) -> Sharing:
    """`src_start_bytes` is counted from the start of `dst`."""
    written, read = element_places(dst) * dst.itemsize, element_places(src) * src.itemsize + src_start_bytes
    cell_bytes = max(dst.itemsize, src.itemsize)  # two elements meet if the narrower lies in the wider's cell
    written, read = written // cell_bytes, read // cell_bytes
    cells, from_the_end = np.unique(read[::-1], return_index=True)
    cell = np.searchsorted(cells, written).clip(max=len(cells) - 1)
    is_shared, last_reader = cells[cell] == written, len(read) - 1 - from_the_end[cell]
    in_repeat = active_lanes(dst.walk)[0] << 32
    return Sharing(
        bool(is_shared.any()),
        bool((is_shared & (last_reader > np.arange(len(written)))).any()),
        bool((np.isin(in_repeat + written, in_repeat + read) & (written != read)).any()),
    )
