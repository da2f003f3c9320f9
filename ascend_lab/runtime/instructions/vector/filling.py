"""Duplicate and Copy."""

import numpy as np

from ascend_lab.runtime.instructions.vector.call import scalar_operand
from ascend_lab.runtime.instructions.vector.lane_wise import LaneWise, Strides
from ascend_lab.runtime.instructions.vector.masks import Mask, counted_elements
from ascend_lab.runtime.instructions.vector.signatures import documented, require_number
from ascend_lab.runtime.instructions.vector.strides import CopyRepeatParams
from ascend_lab.runtime.tensor import Tensor

_DUPLICATE, _COPY = LaneWise("Duplicate"), LaneWise("Copy", on_bits=True, struct=CopyRepeatParams)


@documented(
    "Duplicate",
    dst_block_stride="From one block of a repeat to the next, in blocks of 32 B.",
    dst_repeat_stride="From one repeat to the next, in blocks of 32 B.",
)
def duplicate(
    dst: Tensor,
    scalar: float,
    count: Mask | None = None,
    repeat_times: int | None = None,
    dst_block_stride: int = 1,
    dst_repeat_stride: int = 8,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    require_number("Duplicate", dst, scalar)
    params = None if repeat_times is None else (dst_block_stride, 0, dst_repeat_stride, 0)
    _DUPLICATE.run(lambda: scalar_operand(scalar, dst), dst, (), count, repeat_times, params, mask, is_set_mask)


@documented("Copy")
def copy(
    dst: Tensor,
    src: Tensor,
    count: Mask | None = None,
    repeat_times: int | None = None,
    params: Strides | None = None,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    core = dst.core
    if repeat_times is None and core.instruction_set == "910B":  # the spelling differs, but no value and no time does
        message = "The 910B has no Copy with a count. In AscendC, use DataCopy, or Copy with a mask and repeats."
        core.log.report("warning", "unsupported_instruction", message)
    if repeat_times is None or not core.mask.counts:
        return _COPY.run(np.asarray, dst, (src,), count, repeat_times, params, mask, is_set_mask)

    _COPY.check_operands(dst, src)
    walk, strides = _COPY.walk(src, src.itemsize, count, repeat_times, params, mask, is_set_mask)
    lanes = counted_elements(core)
    every_lane = (1 << lanes) - 1
    long_repeats = walk._replace(
        lanes=lanes, repeats=repeat_times if lanes else 0, bits=every_lane, last_bits=every_lane
    )
    return _COPY.run_on_walk(np.asarray, dst, (src,), long_repeats, strides, walk.repeats * repeat_times)
