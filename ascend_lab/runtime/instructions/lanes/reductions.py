"""The reductions of a whole tensor to one value."""

import functools
from collections.abc import Callable

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab.runtime.instructions.lanes.cross_lane import CrossLane
from ascend_lab.runtime.instructions.lanes.folding import best_lanes, best_of_all, folded, index_bits, repeat_rows
from ascend_lab.runtime.instructions.vector.footprints import BLOCKS_PER_REPEAT, footprint_of, in_a_row
from ascend_lab.runtime.instructions.vector.masks import MASK_PLACEHOLDER, Mask, Walk, masked_walk
from ascend_lab.runtime.instructions.vector.signatures import documented, named
from ascend_lab.runtime.instructions.vector.strides import LaneLayout
from ascend_lab.runtime.launch_log import READ, WRITE
from ascend_lab.runtime.tensor import Tensor

_ARGUMENTS = {
    "dst": "The tensor in UB whose first element gets the result. It need not start a block.",
    "work": "Working space in UB. It may be `src` or `dst`.",
    "count": "How many elements to read. Before `repeat_times`, it is the mask.",
    "src_rep_stride": "In that form: from one repeat to the next, in blocks of 32 B.",
    "cal_index": "Whether to write the result's index too. It may also come straight after the count.",
}
_SUM = CrossLane("ReduceSum")
_FIRST_LANE = 1  # stands for the mask of the last round, which has a few lanes that depend on the count


def _read_source(operation: CrossLane, src: Tensor, walk: Walk, src_rep_stride: int | None) -> LaneLayout:
    if src_rep_stride is not None:
        operation.check_fields(src.core, ("src_rep_stride",), (src_rep_stride,))
    layout = LaneLayout(walk, src.itemsize, 1, BLOCKS_PER_REPEAT if src_rep_stride is None else src_rep_stride)
    layout.touch(src, READ)
    return layout


def _use_work(operation: CrossLane, work: Tensor, src: Tensor, layout: LaneLayout, elements: int, width: int) -> None:
    """The first round writes `width` elements for each repeat, while it still reads the source."""
    operation.use_scratch("work", work, elements * src.itemsize)
    if work.buffer is src.buffer and work.address > src.address:
        first_round = in_a_row(layout.walk.repeats, width, src.itemsize)
        operation.check_order(work, first_round, src, footprint_of(layout))


def _record_result(operation: CrossLane, dst: Tensor, elements: int, walk: Walk) -> None:
    operation.check_alignment("dst", dst, elements * dst.itemsize)
    dst.core.touch(dst, elements * dst.itemsize, WRITE, aligned=False)
    operation.issue(dst.core, walk.elements, walk.repeats, dst.itemsize)


def _whole_repeats(walk: Walk) -> int:
    """A last, short repeat reuses the working space of the others."""
    return max(walk.repeats - (walk.last_bits != walk.bits), 1)


@documented("ReduceSum", **_ARGUMENTS)
def reduce_sum(
    dst: Tensor,
    src: Tensor,
    work: Tensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    src_rep_stride: int | None = None,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    core = dst.core
    _SUM.check_call(dst, src)
    _SUM.require_ub((work,))
    _SUM.require_one_dtype(src, work)
    if (repeat_times is None) != (src_rep_stride is None):
        core.fault("misuse", "ReduceSum ends with a count, or with a mask, repeat_times and src_rep_stride.")
    accumulates = repeat_times is None and core.instruction_set != "950"
    if accumulates and not is_set_mask:
        walk = masked_walk(core, MASK_PLACEHOLDER, 1, src.itemsize, is_set_mask)
    else:
        walk = _SUM.walk(src, count, repeat_times, mask)
    if not walk.repeats:
        return
    if repeat_times is None and is_set_mask:
        core.mask.reset()
    elif not accumulates and walk.repeats > 1:
        _SUM.leave_mask(core, _FIRST_LANE)
    layout = _read_source(_SUM, src, walk, src_rep_stride)
    sums = folded("SUM", repeat_rows("SUM", src, layout)) if core.values else None
    if not accumulates:
        _use_work(_SUM, work, src, layout, _whole_repeats(walk), 1)
    _record_result(_SUM, dst, 1, walk)
    if sums is not None:
        dst.array(1)[0] = np.add.accumulate(sums, dtype=sums.dtype)[-1] if accumulates else folded("SUM", sums)
        if repeat_times is None:
            core.mask.total = dst.array(1)[0]


@functools.lru_cache(256)
def _extreme_work_elements(walk: Walk, cal_index: bool) -> int:
    """A round writes a value and a lane for each repeat. To trace the index back, every round must be kept."""
    block_elements, kept = walk.lanes // BLOCKS_PER_REPEAT, 0
    written = 2 * _whole_repeats(walk)
    while cal_index and written > 2:
        kept += ceil_div(written, block_elements) * block_elements
        written = 2 * ceil_div(written, walk.lanes)
    return 0 if cal_index and walk.repeats == 1 else kept + written


def _extreme(key: str, reduce_type: str) -> Callable[..., None]:
    operation = CrossLane(key)

    def instruction(
        dst: Tensor,
        src: Tensor,
        work: Tensor,
        count: Mask | None = None,
        repeat_times: int | None = None,
        src_rep_stride: int | None = None,
        cal_index: bool = False,
        *,
        mask: Mask | None = None,
    ) -> None:
        core = dst.core
        operation.check_call(dst, src)
        operation.require_ub((work,))
        operation.require_one_dtype(src, work)
        if src_rep_stride is None and mask is None and repeat_times in (False, True):
            repeat_times, cal_index = None, bool(repeat_times)
        if (repeat_times is None) != (src_rep_stride is None):
            core.fault("misuse", f"{key} takes a count, or a mask with repeat_times and src_rep_stride.")
        walk = operation.walk(src, count, repeat_times, mask)
        if not walk.repeats:
            return
        operation.leave_mask(core, walk.last_bits if walk.repeats == 1 else _FIRST_LANE)
        layout = _read_source(operation, src, walk, src_rep_stride)
        if cal_index and src.itemsize == 2:
            operation.check_fields(core, ("index_of_16_bits",), (footprint_of(layout).end_bytes // 2 - 1,))
        rows = repeat_rows(reduce_type, src, layout) if core.values else None
        if core.instruction_set != "950" and (elements := _extreme_work_elements(walk, cal_index)):
            _use_work(operation, work, src, layout, elements, 2)
        _record_result(operation, dst, 2 if cal_index else 1, walk)
        core.mask.extreme_mark = 0
        if rows is not None:
            best = folded(reduce_type, rows)
            value, index = core.mask.extreme = best_of_all(reduce_type, best, best_lanes(rows, best, layout), layout)
            dst.array(1)[0] = value
            if cal_index:
                dst.array(2)[1:] = index_bits([index], dst.dtype)

    return named(key, instruction, **_ARGUMENTS)


reduce_max = _extreme("ReduceMax", "MAX")
reduce_min = _extreme("ReduceMin", "MIN")
