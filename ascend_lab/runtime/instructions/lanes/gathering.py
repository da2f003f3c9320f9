"""The instructions that take a tensor of offsets: Gather, Gatherb and Scatter."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.instructions.lanes.cross_lane import CrossLane
from ascend_lab.runtime.instructions.vector.footprints import (
    BLOCKS_PER_REPEAT,
    KEPT_FOOTPRINTS,
    Footprint,
    footprint_of,
    whole_blocks,
)
from ascend_lab.runtime.instructions.vector.masks import Mask
from ascend_lab.runtime.instructions.vector.signatures import documented
from ascend_lab.runtime.instructions.vector.strides import LaneLayout, dense_layout
from ascend_lab.runtime.launch_log import READ, WRITE
from ascend_lab.runtime.mask import ALL_LANES
from ascend_lab.runtime.ordering.padding import marks_of
from ascend_lab.runtime.tensor import Tensor

_GATHER, _GATHERB, _SCATTER = map(CrossLane, ("Gather", "Gatherb", "Scatter"))
_OFFSETS = "A uint32 tensor in UB, with an offset in bytes for each {}."
_BASE = "Bytes that are added to every offset."
_STRIDE = "From one repeat of `{}` to the next, in blocks of 32 B."


class GatherRepeatParams(NamedTuple):
    """In 32-byte blocks: from one block of a repeat to the next, and from one repeat to the next."""

    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


@functools.lru_cache(KEPT_FOOTPRINTS)
def _pieces_at(offset_bytes: bytes, in_order: Footprint, held_bytes: int) -> tuple[Footprint, int | None, int | None]:
    """The pieces at the nearest legal offsets, and the positions of the first outside and of the first misaligned."""
    offsets, piece_bytes = np.frombuffer(offset_bytes, np.int64), in_order.piece_bytes
    is_outside = offsets + piece_bytes > held_bytes
    is_misaligned = (offsets % piece_bytes != 0) & ~is_outside
    outside, misaligned = (int(each.argmax()) if each.any() else None for each in (is_outside, is_misaligned))
    legal = offsets.clip(max=max(held_bytes - piece_bytes, 0)) // piece_bytes * piece_bytes
    return Footprint(legal, piece_bytes, in_order.repeats), outside, misaligned


def _addressed(operation: CrossLane, tensor: Tensor, offsets: Array, in_order: Footprint, mode: int) -> Footprint:
    """Checks and records the pieces of `tensor` at `offsets`. After a finding, the nearest legal offset stands in."""
    core, held_bytes = tensor.core, max(tensor.end - tensor.address, 0)

    def offset_at(position: int) -> str:
        return f"{operation.name} has the offset {offsets[position]} at position {position}"

    operation.check_alignment("src" if mode == READ else "dst", tensor, BLOCK_BYTES)
    addressed, outside, misaligned = _pieces_at(offsets.astype(np.int64).tobytes(), in_order, held_bytes)
    if outside is not None:
        message = f"{offset_at(outside)}, and its tensor in the buffer {tensor.buffer.name} has only {held_bytes} B."
        rule = "out_of_bounds_read" if mode == READ else "out_of_bounds_write"
        core.log.report("error", rule, f"{message} Write every offset first, and keep it inside the tensor.")
    if misaligned is not None:
        message = f"{offset_at(misaligned)}, and needs a multiple of {in_order.piece_bytes}. Offsets count bytes."
        core.log.report("error", "misaligned", message)
    addressed.touch(tensor, mode)
    return addressed


def _move_elements(
    operation: CrossLane,
    dst: Tensor,
    src: Tensor,
    offsets: Tensor,
    base_addr: int,
    count: Mask | None,
    repeat_times: int | None,
    rep_stride: int,
    mask: Mask | None,
) -> None:
    core, gathers = dst.core, operation is _GATHER
    operation.check_call(dst, src, base_addr=base_addr, rep_stride=rep_stride)
    offsets = operation.unsigned("its offsets", offsets)
    walk = operation.walk(src, count, repeat_times, mask)
    if not walk.repeats:
        return
    layout, offset_layout = LaneLayout(walk, src.itemsize, 1, rep_stride), dense_layout(walk, offsets.itemsize)
    offsets.require_values(footprint_of(offset_layout).end_bytes)
    if repeat_times is None:
        layout = dense_layout(walk, src.itemsize)
        operation.leave_mask(core, walk.last_bits)
    offset_layout.touch(offsets, READ)
    given, in_order = offset_layout.read(offsets).astype(np.int64), footprint_of(layout)
    operation.check_fields(core, (f"offset_of_{8 * src.itemsize}_bits",), (int(given.max()),))
    if gathers:
        read, written = _addressed(operation, src, given + base_addr, in_order, READ), in_order
        layout.touch(dst, WRITE)
    else:
        layout.touch(src, READ)
        read, written = in_order, _addressed(operation, dst, given + base_addr, in_order, WRITE)
        values, uses = np.unique(given, return_counts=True)
        if uses.max() > 1:
            twice = f"the offset {values[uses.argmax()]} comes {uses.max()} times"
            operation.report_overlap(dst, f"{twice}. A device may keep any of those elements. Use each offset once.")
    operation.check_order(dst, written, src, read)
    operation.check_order(dst, written, offsets, footprint_of(offset_layout))
    operation.issue(core, walk.elements, walk.repeats, src.itemsize)
    _move(dst, written, src, read, lambda: offset_layout.read(offsets))


def _move(dst: Tensor, written: Footprint, src: Tensor, read: Footprint, offsets: Callable[[], Array]) -> None:
    if dst.core.values:
        written.write(dst, read.read(src))
    if padding := dst.core.padding:

        def move_marks() -> None:
            padding.let_out(marks_of(offsets()))  # garbage there may point anywhere
            written.write(dst, read.read(src))

        padding.follow(move_marks)


@documented("Gather", src_offset=_OFFSETS.format("element"), src_base_addr=_BASE, dst_rep_stride=_STRIDE.format("dst"))
def gather(
    dst: Tensor,
    src: Tensor,
    src_offset: Tensor,
    src_base_addr: int,
    count: Mask | None = None,
    repeat_times: int | None = None,
    dst_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    _move_elements(_GATHER, dst, src, src_offset, src_base_addr, count, repeat_times, dst_rep_stride, mask)


@documented("Scatter", dst_offset=_OFFSETS.format("element"), dst_base_addr=_BASE, src_rep_stride=_STRIDE.format("src"))
def scatter(
    dst: Tensor,
    src: Tensor,
    dst_offset: Tensor,
    dst_base_addr: int,
    count: Mask | None = None,
    repeat_times: int | None = None,
    src_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    _move_elements(_SCATTER, dst, src, dst_offset, dst_base_addr, count, repeat_times, src_rep_stride, mask)


@documented(
    "Gatherb",
    offset=_OFFSETS.format("block"),
    repeat_times="How many groups of 8 blocks to move.",
    params="`GatherRepeatParams`, or a tuple of its fields. By default, `dst` has no gaps.",
)
def gatherb(dst: Tensor, src: Tensor, offset: Tensor, repeat_times: int, params: Sequence[int] = ()) -> None:
    core, strides = dst.core, GatherRepeatParams(*params)
    _GATHERB.check_call(dst, src, repeat_times=repeat_times, **strides._asdict())
    offset, blocks = _GATHERB.unsigned("its offsets", offset), BLOCKS_PER_REPEAT * repeat_times
    core.mask.value = ALL_LANES
    if not repeat_times:
        return
    offset.require_values(blocks * offset.itemsize)
    core.touch(offset, blocks * offset.itemsize, READ)
    written = whole_blocks(repeat_times, strides.dst_blk_stride or 1, strides.dst_rep_stride)
    read = _addressed(_GATHERB, src, offset.array(blocks).astype(np.int64), written, READ)
    _GATHERB.check_alignment("dst", dst, BLOCK_BYTES)
    written.touch(dst, WRITE)
    if np.isin(written.offsets + dst.address, read.offsets + src.address).any():
        _GATHERB.report_overlap(dst, "it reads some of the blocks that it writes. Give each its own bytes.")
    _GATHERB.issue(core, blocks * BLOCK_BYTES // dst.itemsize, repeat_times, dst.itemsize)
    _move(dst, written, src, read, lambda: offset.array(blocks))
