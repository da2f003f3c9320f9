"""GatherMask, which packs the elements that a pattern of bits chooses."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES, REPEAT_BYTES
from ascend_lab.runtime.instructions.lanes.cross_lane import CrossLane, require_values
from ascend_lab.runtime.instructions.vector.footprints import (
    KEPT_FOOTPRINTS,
    Footprint,
    footprint_of,
    full_repeats,
    shared_in_repeat,
)
from ascend_lab.runtime.instructions.vector.signatures import documented
from ascend_lab.runtime.instructions.vector.strides import LaneLayout
from ascend_lab.runtime.launch_log import PADDED, READ, WRITE
from ascend_lab.runtime.tensor import Tensor

_GATHER_MASK = CrossLane("GatherMask")
_PATTERNS = {1: (2, 0), 2: (2, 1), 3: (4, 0), 4: (4, 1), 5: (4, 2), 6: (4, 3), 7: (1, 0)}  # every n-th lane, from


class GatherMaskParams(NamedTuple):
    """The strides count 32-byte blocks. With a `src1_repeat_stride` of 0, every repeat uses the same bits."""

    src0_block_stride: int = 1
    repeat_times: int = 0
    src0_repeat_stride: int = 8
    src1_repeat_stride: int = 8


class _Packing(NamedTuple):
    read: Footprint
    needed: Footprint  # the part of `read` that cannot be padding
    written: Footprint


def _packing(layout: LaneLayout, is_chosen: Array, may_be_padded: bool) -> _Packing | None:
    """`is_chosen` has a row for each repeat."""
    repeat, lane = np.nonzero(is_chosen)
    if not len(lane):
        return None
    offsets, itemsize = footprint_of(layout).offsets[is_chosen.ravel()], layout.itemsize
    turn = repeat * layout.walk.lanes + lane * itemsize // REPEAT_BYTES  # a long repeat runs 256 B at a time
    sure = int(np.searchsorted(repeat, repeat[-1])) + 1 if may_be_padded else len(lane)
    return _Packing(
        Footprint(offsets, itemsize, turn),
        Footprint(offsets[:sure], itemsize, turn[:sure]),
        Footprint(np.arange(len(lane)) * itemsize, itemsize, turn),
    )


@functools.lru_cache(KEPT_FOOTPRINTS)
def _fixed_packing(layout: LaneLayout, pattern: int, may_be_padded: bool) -> _Packing | None:
    period, first = _PATTERNS[pattern]
    is_chosen = np.arange(layout.walk.lanes) % period == first
    return _packing(layout, np.tile(is_chosen, (layout.walk.repeats, 1)), may_be_padded)


def _chosen_by(bits: Tensor, lanes: int, repeats: int, rep_stride: int) -> Array:
    require_values(bits.core)
    length_bytes, stride_bytes = ceil_div(lanes, 8), rep_stride * BLOCK_BYTES
    bits.core.touch(bits, length_bytes, READ, repeats, stride_bytes)
    rows = bits.reinterpret_cast("uint8").rows(repeats, length_bytes, stride_bytes)
    return np.unpackbits(rows, axis=1, count=lanes, bitorder="little").astype(bool)


@documented(
    "GatherMask",
    src0="A tensor in UB.",
    src1_pattern="A tensor with a bit for each element, or a number. 1 and 2 choose the first or the second of every"
    "\n        two elements, 3 to 6 choose one of every four, and 7 chooses all.",
    reduce_mode="Whether a repeat has `mask` elements. If not, it has 256 B.",
    mask="With `reduce_mode`, how many elements a repeat has. Otherwise give 0.",
    params="`GatherMaskParams`, or a tuple of its fields.",
)
def gather_mask(
    dst: Tensor, src0: Tensor, src1_pattern: Tensor | int, reduce_mode: bool, mask: int, params: Sequence[int]
) -> int:
    core, fields = dst.core, GatherMaskParams(*params)
    _GATHER_MASK.check_call(dst, src0)
    _GATHER_MASK.check_struct(core, fields)
    if reduce_mode:
        _GATHER_MASK.check_fields(core, ("mask",), (mask,))
    if isinstance(src1_pattern, Tensor):
        src1_pattern = _GATHER_MASK.unsigned("src1_pattern", src1_pattern, src0.itemsize)
    else:
        _GATHER_MASK.check_reserved_ub(core)
        if not _GATHER_MASK.check_fields(core, ("src1_pattern",), (src1_pattern,)):
            return 0
    core.mask.counts = False
    if core.instruction_set != "950":
        core.mask.value = int(mask)
    lanes, repeats = int(mask) if reduce_mode else REPEAT_BYTES // src0.itemsize, fields.repeat_times
    if not repeats:
        return 0
    _GATHER_MASK.check_size(core, lanes * repeats)
    layout = LaneLayout(
        full_repeats(repeats, lanes), src0.itemsize, fields.src0_block_stride, fields.src0_repeat_stride
    )
    if isinstance(src1_pattern, Tensor):
        packing = _packing(layout, _chosen_by(src1_pattern, lanes, repeats, fields.src1_repeat_stride), not reduce_mode)
    else:
        packing = _fixed_packing(layout, src1_pattern, not reduce_mode)
    _GATHER_MASK.check_alignment("src0", src0, BLOCK_BYTES)
    if packing:
        packing.read.touch(src0, PADDED)
        packing.needed.touch(src0, READ)
        core.touch(dst, packing.written.end_bytes, WRITE)
        # Shipped kernels pack towards the start of their source, so only the other direction is a finding.
        start = src0.address - dst.address
        if -packing.read.end_bytes < start < 0 and shared_in_repeat(packing.written, packing.read, start).any():
            how = f"its source starts {-start} B earlier, so the two overlap in part within one repeat."
            _GATHER_MASK.report_overlap(dst, f"{how} Start both at the same byte, or give each its own bytes.")
        _GATHER_MASK.check_order(dst, packing.written, src0, packing.read)
    _GATHER_MASK.issue(core, lanes * repeats, repeats * ceil_div(lanes * src0.itemsize, REPEAT_BYTES), src0.itemsize)
    if packing:
        core.move(lambda: packing.written.write(dst, packing.read.read(src0)))
    return len(packing.read.offsets) if packing else 0
