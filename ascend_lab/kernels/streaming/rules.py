"""When a streaming tiling is legal."""

from enum import IntEnum

from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.kernels.streaming.split import Stream, block_range

MAX_BUFFERS = 8  # each buffer of a queue takes an event id, and an event has this many


class Rule(IntEnum):
    """In lower case, a member's name is the rule's public name. Its value is its bit in a mask of broken rules."""

    LEGAL = 0
    BLOCK_DIM_RANGE = 1
    TILE_LENGTH_ALIGN = 2
    BUFFERS_RANGE = 3
    UB_OVERFLOW = 4
    OFFSET_OVERFLOW = 5


# With one of these broken, the kernel's loops are not defined.
UNCOUNTABLE = 1 << Rule.BLOCK_DIM_RANGE | 1 << Rule.TILE_LENGTH_ALIGN | 1 << Rule.BUFFERS_RANGE


@jitable
def ub_used_bytes(stream: Stream, tiling: ArrayRecord) -> float:
    """A float, since a wild tiling would overflow a whole number."""
    bytes_per_element = float(max(tiling.buffers, 0)) * stream.queued_bytes + stream.scratch_bytes
    return float(max(tiling.tile_length, 0)) * bytes_per_element


@jitable
def broken_rules(stream: Stream, tiling: ArrayRecord) -> int:
    """A mask with a bit for each broken rule."""
    broken = 0
    if not 1 <= tiling.block_dim <= stream.cores:
        broken |= 1 << Rule.BLOCK_DIM_RANGE
    if tiling.tile_length < 1 or tiling.tile_length % stream.unit:
        broken |= 1 << Rule.TILE_LENGTH_ALIGN
    if not 1 <= tiling.buffers <= MAX_BUFFERS:
        broken |= 1 << Rule.BUFFERS_RANGE
    if ub_used_bytes(stream, tiling) > stream.ub_bytes:
        broken |= 1 << Rule.UB_OVERFLOW
    if stream.has_32_bit_offsets and not broken & UNCOUNTABLE:
        last_start = block_range(stream, tiling.block_dim, tiling.block_dim - 1)[0]
        longest_share = block_range(stream, tiling.block_dim, 0)[1]
        if max(last_start, longest_share) >= 2**32:
            broken |= 1 << Rule.OFFSET_OVERFLOW
    return broken
