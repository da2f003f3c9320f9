"""The reductions of each repeat, of each block and of each pair."""

import functools
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.instructions.lanes.cross_lane import CrossLane
from ascend_lab.runtime.instructions.lanes.folding import best_lanes, best_of_all, folded, index_bits, repeat_rows
from ascend_lab.runtime.instructions.vector.footprints import (
    BLOCKS_PER_REPEAT,
    KEPT_FOOTPRINTS,
    Footprint,
    footprint_of,
    full_repeats,
)
from ascend_lab.runtime.instructions.vector.masks import Mask, Walk, masked_walk
from ascend_lab.runtime.instructions.vector.signatures import documented, named
from ascend_lab.runtime.instructions.vector.strides import LaneLayout, active_lanes
from ascend_lab.runtime.launch_log import READ, WRITE, KernelFault
from ascend_lab.runtime.ordering.padding import marks_of
from ascend_lab.runtime.tensor import Tensor


class ReduceOrder(StrEnum):
    """What `whole_reduce_max` and `whole_reduce_min` write for each repeat."""

    ORDER_VALUE_INDEX = "ORDER_VALUE_INDEX"
    ORDER_INDEX_VALUE = "ORDER_INDEX_VALUE"
    ORDER_ONLY_VALUE = "ORDER_ONLY_VALUE"
    ORDER_ONLY_INDEX = "ORDER_ONLY_INDEX"


class ReduceType(StrEnum):
    """What `reduce_repeat`, `reduce_data_block` and `reduce_pair_elem` work out."""

    SUM = "SUM"
    MAX = "MAX"
    MIN = "MIN"


_ARGUMENTS = {
    "mask": "How many lanes of each repeat take part, or their bits as [low word, high word].",
    "repeat_times": "How many repeats of 256 B to read.",
    "dst_rep_stride": "From one repeat's results to the next, in units of all that one repeat writes.",
    "src_blk_stride": "From one block of a repeat to the next, in blocks of 32 B.",
    "src_rep_stride": "From one repeat to the next, in blocks of 32 B.",
    "dst_blk_stride": "Not used.",
    "order": "For a maximum or a minimum: a `ReduceOrder`, or its name.",
    "reduce_type": "A `ReduceType`, or its name.",
}
_INDEX_BYTES = 4
_ORDERS = tuple(ReduceOrder.__members__)


class _Fields(NamedTuple):
    repeat_times: int
    dst_rep_stride: int
    src_blk_stride: int
    src_rep_stride: int


class _Grouping(NamedTuple):
    """The groups with a lane in the mask."""

    layout: LaneLayout
    read: Footprint
    written: Footprint
    chosen: Array  # which of all groups they are
    groups: int  # in a repeat
    alignment_bytes: int


@functools.lru_cache(KEPT_FOOTPRINTS)
def _grouping(
    group: str, walk: Walk, itemsizes: tuple[int, int], fields: _Fields, order: str, fills_gaps: bool
) -> _Grouping:
    """`itemsizes` are those of `dst` and `src`."""
    layout = LaneLayout(walk, itemsizes[1], fields.src_blk_stride, fields.src_rep_stride)
    groups = {"Block": BLOCKS_PER_REPEAT, "Pair": walk.lanes // 2}.get(group, 1)
    result_bytes = {"ORDER_ONLY_VALUE": itemsizes[0], "ORDER_ONLY_INDEX": _INDEX_BYTES}.get(order, 2 * itemsizes[0])
    repeat, lane = active_lanes(full_repeats(walk.repeats, walk.lanes) if fills_gaps else walk)
    chosen = np.unique(repeat * groups + lane * groups // walk.lanes)
    repeat, place = np.divmod(chosen, groups)
    written = Footprint((repeat * fields.dst_rep_stride * groups + place) * result_bytes, result_bytes, repeat)
    return _Grouping(layout, footprint_of(layout), written, chosen, groups, min(groups * result_bytes, BLOCK_BYTES))


class _GroupReduction(CrossLane):
    """Gives one result for each group of lanes: a whole repeat, a block or a pair."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.group, _, reduce_type = key.partition("Reduce")
        self.reduce_type = reduce_type.upper()
        self.has_index = self.group == "Whole" and self.reduce_type != "SUM"

    def run(self, dst: Tensor, src: Tensor, mask: Mask, fields: _Fields, is_set_mask: bool, order: str = "") -> None:
        core = dst.core
        self.check_call(dst, src)
        self.check_struct(core, fields)
        if self.row.reserved_ub:
            self.check_reserved_ub(core)
        order = one_of("order", order, _ORDERS, KernelFault) if self.has_index else "ORDER_ONLY_VALUE"
        walk = masked_walk(core, mask, fields.repeat_times, src.itemsize, is_set_mask)
        if not walk.repeats:
            return
        self.check_size(core, walk.repeats * walk.lanes)
        fills_gaps = core.instruction_set == "950" and not core.mask.counts
        layout, read, written, chosen, groups, alignment_bytes = _grouping(
            self.group, walk, (dst.itemsize, src.itemsize), fields, order, fills_gaps
        )
        layout.touch(src, READ)
        self.check_alignment("dst", dst, alignment_bytes)
        written.touch(dst, WRITE)
        self.check_order(dst, written, src, read)
        self.issue(core, walk.elements, walk.repeats, src.itemsize)
        if core.values:
            rows = repeat_rows(self.reduce_type, src, layout).astype(dst.dtype)
            results = folded(self.reduce_type, rows.reshape(walk.repeats * groups, -1))[chosen]
            if self.has_index:
                lanes = best_lanes(rows, results, layout)
                core.mask.extreme = best_of_all(self.reduce_type, results, lanes, layout)
                results = _in_order(order, results, lanes)
            written.write(dst, results)
        if core.padding:
            core.mask.extreme_mark *= not self.has_index

            def move_marks() -> None:
                marks = np.zeros((walk.repeats, walk.lanes), np.uint8)
                marks[active_lanes(walk)] = marks_of(layout.read(src))
                core.mask.extreme_mark = int(marks.max()) if self.has_index else core.mask.extreme_mark
                written.write(dst, marks.reshape(walk.repeats * groups, -1).max(1)[chosen].repeat(written.piece_bytes))

            core.padding.follow(move_marks)


def _in_order(order: str, values: Array, lanes: Array) -> Array:
    if order == "ORDER_ONLY_VALUE":
        return values
    if order == "ORDER_ONLY_INDEX":
        return lanes.astype(np.uint32)
    columns = (values, index_bits(lanes, values.dtype))
    return np.stack(columns if order == "ORDER_VALUE_INDEX" else columns[::-1], -1)


_KEYS = [f"{group}Reduce{kind}" for group in ("Whole", "Block") for kind in ("Sum", "Max", "Min")]
_REDUCTIONS = {key: _GroupReduction(key) for key in (*_KEYS, "PairReduceSum", "RepeatReduceSum")}


def _of_repeats(key: str) -> Callable[..., None]:
    def instruction(
        dst: Tensor,
        src: Tensor,
        mask: Mask,
        repeat_times: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: str = ReduceOrder.ORDER_VALUE_INDEX,
        *,
        is_set_mask: bool = True,
    ) -> None:
        fields = _Fields(repeat_times, dst_rep_stride, src_blk_stride, src_rep_stride)
        _REDUCTIONS[key].run(dst, src, mask, fields, is_set_mask, order)

    return named(key, instruction, **_ARGUMENTS)


def _of_parts(key: str) -> Callable[..., None]:
    def instruction(
        dst: Tensor,
        src: Tensor,
        repeat_times: int,
        mask: Mask,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        *,
        is_set_mask: bool = True,
    ) -> None:
        fields = _Fields(repeat_times, dst_rep_stride, src_blk_stride, src_rep_stride)
        _REDUCTIONS[key].run(dst, src, mask, fields, is_set_mask)

    return named(key, instruction, **_ARGUMENTS)


def _by_type(name: str, group: str) -> Callable[..., None]:
    """The manual's newer names, which all take the mask first."""
    reductions = {each.reduce_type: each for each in _REDUCTIONS.values() if each.group == group}

    def instruction(
        dst: Tensor,
        src: Tensor,
        mask: Mask,
        repeat_times: int,
        dst_rep_stride: int,
        src_blk_stride: int,
        src_rep_stride: int,
        order: str = ReduceOrder.ORDER_VALUE_INDEX,
        *,
        reduce_type: str,
        is_set_mask: bool = True,
    ) -> None:
        """This is the manual's newer name for it. It takes the mask first, and `reduce_type` chooses the result."""
        reduction = reductions[one_of("reduce type", reduce_type, reductions, KernelFault)]
        fields = _Fields(repeat_times, dst_rep_stride, src_blk_stride, src_rep_stride)
        reduction.run(dst, src, mask, fields, is_set_mask, order)

    return named(f"{group}ReduceSum", instruction, name, **_ARGUMENTS)


@documented("RepeatReduceSum", **_ARGUMENTS)
def repeat_reduce_sum(
    dst: Tensor,
    src: Tensor,
    repeat_times: int,
    mask: Mask,
    dst_blk_stride: int,
    src_blk_stride: int,
    dst_rep_stride: int,
    src_rep_stride: int,
    *,
    is_set_mask: bool = True,
) -> None:
    fields = _Fields(repeat_times, dst_rep_stride, src_blk_stride, src_rep_stride)
    _REDUCTIONS["RepeatReduceSum"].run(dst, src, mask, fields, is_set_mask)


whole_reduce_sum = _of_repeats("WholeReduceSum")
whole_reduce_max = _of_repeats("WholeReduceMax")
whole_reduce_min = _of_repeats("WholeReduceMin")
block_reduce_sum = _of_parts("BlockReduceSum")
block_reduce_max = _of_parts("BlockReduceMax")
block_reduce_min = _of_parts("BlockReduceMin")
pair_reduce_sum = _of_parts("PairReduceSum")
reduce_repeat = _by_type("reduce_repeat", "Whole")
reduce_data_block = _by_type("reduce_data_block", "Block")
reduce_pair_elem = _by_type("reduce_pair_elem", "Pair")
