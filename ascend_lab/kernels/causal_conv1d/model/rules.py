"""When a causal conv tiling is legal."""

from enum import IntEnum

from ascend_lab._util.jit import Array, ArrayRecord, jitable
from ascend_lab.kernels.causal_conv1d.model.split import NONE, Batch, grid_of
from ascend_lab.kernels.causal_conv1d.tiling import UB_BYTES_PER_CHANNEL

CHANNEL_ALIGN = 16  # copies move whole 32-byte blocks, and a channel has 2 bytes


class Rule(IntEnum):
    """In lower case, a member's name is the rule's public name. Its value is its bit in a mask of broken rules."""

    LEGAL = 0
    BASE_DIM_ALIGN = 1
    TOKEN_BLOCK_SIZE_RANGE = 2
    BLOCK_DIM_RANGE = 3
    ROW_CAPACITY_ALIGN = 4
    ROW_OVERRUN = 5
    UB_OVERFLOW = 6
    TOO_MANY_BLOCKS = 7
    STATE_RACE = 8


# With one of these broken, the kernel's loops are not defined.
UNCOUNTABLE = 1 << Rule.BASE_DIM_ALIGN | 1 << Rule.TOKEN_BLOCK_SIZE_RANGE | 1 << Rule.BLOCK_DIM_RANGE


@jitable
def broken_rules(batch: Batch, sequences: Array, tiling: ArrayRecord) -> int:
    """A mask with a bit for each broken rule."""
    broken = 0
    if tiling.base_dim < CHANNEL_ALIGN or tiling.base_dim % CHANNEL_ALIGN:
        broken |= 1 << Rule.BASE_DIM_ALIGN
    if batch.prefill and tiling.token_block_size < 1:
        broken |= 1 << Rule.TOKEN_BLOCK_SIZE_RANGE
    if not batch.prefill and tiling.block_dim < 1:
        broken |= 1 << Rule.BLOCK_DIM_RANGE
    if tiling.row_capacity < CHANNEL_ALIGN or tiling.row_capacity % CHANNEL_ALIGN:
        broken |= 1 << Rule.ROW_CAPACITY_ALIGN
    if tiling.base_dim > tiling.row_capacity:
        broken |= 1 << Rule.ROW_OVERRUN
    if tiling.row_capacity > batch.ub_bytes // UB_BYTES_PER_CHANNEL:
        broken |= 1 << Rule.UB_OVERFLOW
    if batch.prefill and not broken & UNCOUNTABLE:
        grid = grid_of(batch, tiling)
        if grid.channel_tiles * grid.token_tiles > batch.cores:
            broken |= 1 << Rule.TOO_MANY_BLOCKS
        if not tiling.snapshot and racing_sequence(sequences, grid.token_block_size) != NONE:
            broken |= 1 << Rule.STATE_RACE
    return broken


@jitable
def racing_sequence(sequences: Array, token_block_size: int) -> int:
    """The first sequence whose old state one core reads while another overwrites it, or `NONE`."""
    for index in range(len(sequences)):
        sequence = sequences[index]
        first_tile = sequence.start // token_block_size
        last_tile = (sequence.start + sequence.length - 1) // token_block_size
        if sequence.live and sequence.flagged and first_tile != last_tile:
            return index
    return NONE
