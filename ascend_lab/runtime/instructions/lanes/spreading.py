"""The instructions that make many elements from a few: Brcb, and rows of evenly spaced numbers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.instructions.lanes.cross_lane import CrossLane
from ascend_lab.runtime.instructions.vector.call import scalar_operand
from ascend_lab.runtime.instructions.vector.footprints import BLOCKS_PER_REPEAT, in_a_row, whole_blocks
from ascend_lab.runtime.instructions.vector.masks import Mask, first_elements
from ascend_lab.runtime.instructions.vector.signatures import documented, require_number
from ascend_lab.runtime.instructions.vector.strides import LaneLayout, active_lanes, dense_layout
from ascend_lab.runtime.launch_log import READ, WRITE
from ascend_lab.runtime.mask import ALL_LANES
from ascend_lab.runtime.tensor import Tensor

_BRCB, _INDEX, _PROGRESSION = map(CrossLane, ("Brcb", "CreateVecIndex", "ArithProgression"))


class BrcbRepeatParams(NamedTuple):
    """In 32-byte blocks: from one block of a repeat to the next, and from one repeat to the next."""

    dst_blk_stride: int = 1
    dst_rep_stride: int = 8


@documented(
    "Brcb",
    repeat_times="How many groups of 8 elements to read.",
    params="`BrcbRepeatParams`, or a tuple of its fields. By default, `dst` has no gaps.",
)
def brcb(dst: Tensor, src: Tensor, repeat_times: int, params: Sequence[int] = ()) -> None:
    core, strides = dst.core, BrcbRepeatParams(*params)
    _BRCB.check_call(dst, src, repeat_times=repeat_times)
    _BRCB.check_struct(core, strides)
    core.mask.value = ALL_LANES
    if not repeat_times:
        return
    count, block_elements = BLOCKS_PER_REPEAT * repeat_times, BLOCK_BYTES // dst.itemsize
    _BRCB.check_size(core, count * block_elements)
    written = whole_blocks(repeat_times, *strides)
    core.touch(src, count * src.itemsize, READ)
    _BRCB.check_alignment("dst", dst, BLOCK_BYTES)
    written.touch(dst, WRITE)
    _BRCB.check_order(dst, written, src, in_a_row(repeat_times, BLOCKS_PER_REPEAT, src.itemsize))
    _BRCB.issue(core, count * block_elements, repeat_times, dst.itemsize)
    core.move(lambda: written.write(dst, np.repeat(src.array(count), block_elements)))


def _continued(first: Array, step: Array, copies: int) -> Array:
    """`first`, and copies that are each `step` above the last, as a chain of Adds rounds them."""
    rows = np.empty((copies, len(first)), first.dtype)
    rows[0], rows[1:] = first, step
    return np.add.accumulate(rows, dtype=first.dtype).ravel()


def _count_up(operation: CrossLane, dst: Tensor, layout: LaneLayout, first_value: float, diff_value: float) -> None:
    core, walk, block_elements = dst.core, layout.walk, BLOCK_BYTES // dst.itemsize
    layout.touch(dst, WRITE)
    if core.instruction_set == "950":
        operation.issue(core, walk.elements, walk.repeats, dst.itemsize)
    else:
        first_blocks = ceil_div((walk.bits if walk.repeats > 1 else walk.last_bits).bit_length(), block_elements)
        calls = max(first_blocks - 1 + walk.repeats - 1, 1)
        operation.issue(core, walk.elements, calls, dst.itemsize, calls)
    if core.values:
        first, diff = scalar_operand(first_value, dst), scalar_operand(diff_value, dst)
        values = (first + diff * np.arange(block_elements).astype(diff.dtype)).astype(dst.dtype)
        for copies in (walk.lanes // block_elements, walk.repeats):
            values = _continued(values, (diff * np.array(len(values)).astype(diff.dtype)).astype(dst.dtype), copies)
        layout.write(dst, values.reshape(walk.repeats, -1)[active_lanes(walk)])


@documented(
    "CreateVecIndex",
    first_value="The first number.",
    count="How many elements to write. Before `repeat_times`, it is the mask. Lanes outside it use up numbers too.",
    dst_blk_stride="From one block of a repeat to the next, in blocks of 32 B.",
    dst_rep_stride="From one repeat to the next, in blocks of 32 B.",
)
def create_vec_index(
    dst: Tensor,
    first_value: float,
    count: Mask | None = None,
    repeat_times: int | None = None,
    dst_blk_stride: int = 1,
    dst_rep_stride: int = 8,
    *,
    mask: Mask | None = None,
) -> None:
    require_number(_INDEX.key, dst, first_value)
    _INDEX.check_call(dst, dst_blk_stride=dst_blk_stride, dst_rep_stride=dst_rep_stride)
    walk = _INDEX.walk(dst, count, repeat_times, mask)
    if not walk.repeats:
        return
    layout = LaneLayout(walk, dst.itemsize, dst_blk_stride, dst_rep_stride)
    if repeat_times is None:
        layout = dense_layout(walk, dst.itemsize)
        if walk.repeats > 1:
            _INDEX.leave_mask(dst.core, walk.last_bits)
    _count_up(_INDEX, dst, layout, first_value, 1)


@documented(
    "ArithProgression",
    first_value="The first number.",
    diff_value="From one number to the next.",
    count="How many elements to write.",
)
def arith_progression(dst: Tensor, first_value: float, diff_value: float, count: int) -> None:
    for number in (first_value, diff_value):
        require_number(_PROGRESSION.key, dst, number)
    _PROGRESSION.check_call(dst)
    walk, block_elements = _PROGRESSION.walk(dst, count, None), BLOCK_BYTES // dst.itemsize
    if count > block_elements and dst.core.instruction_set != "950":
        to_block_end = ceil_div(count, block_elements) * block_elements
        walk = first_elements(max(count, min(to_block_end, dst.size)), dst.itemsize)
    if walk.repeats:
        _count_up(_PROGRESSION, dst, dense_layout(walk, dst.itemsize), first_value, diff_value)


arange = arith_progression
