"""When a causal conv tiling is legal."""

from ascend_lab._util.jit import Array, ArrayRecord, jitable
from ascend_lab.kernels.causal_conv1d.model.split import NONE, Batch, grid_of
from ascend_lab.kernels.causal_conv1d.tiling import UB_BYTES_PER_CHANNEL

RULES = (
    "",
    "base_dim_align",
    "token_block_size_range",
    "block_dim_range",
    "row_capacity_align",
    "row_overrun",
    "ub_overflow",
    "too_many_blocks",
    "state_race",
)
BASE_DIM, TOKEN_BLOCK_SIZE, BLOCK_DIM, ROW_ALIGN, ROW_OVERRUN, UB_OVERFLOW, TOO_MANY_BLOCKS, STATE_RACE = range(1, 9)
UNCOUNTABLE = 1 << BASE_DIM | 1 << TOKEN_BLOCK_SIZE | 1 << BLOCK_DIM


@jitable
def broken_rules(batch: Batch, sequences: Array, tiling: ArrayRecord) -> int:
    """A mask with a bit for each broken rule."""
    broken = (tiling.base_dim < 16 or tiling.base_dim % 16 != 0) << BASE_DIM
    if batch.prefill:
        broken |= (tiling.token_block_size < 1) << TOKEN_BLOCK_SIZE
    else:
        broken |= (tiling.block_dim < 1) << BLOCK_DIM
    broken |= (tiling.row_capacity < 16 or tiling.row_capacity % 16 != 0) << ROW_ALIGN
    broken |= (tiling.base_dim > tiling.row_capacity) << ROW_OVERRUN
    broken |= (tiling.row_capacity > batch.ub_bytes // UB_BYTES_PER_CHANNEL) << UB_OVERFLOW
    if batch.prefill and not broken & UNCOUNTABLE:
        grid = grid_of(batch, tiling)
        broken |= (grid.channel_tiles * grid.token_tiles > batch.cores) << TOO_MANY_BLOCKS
        if not tiling.snapshot:
            broken |= (racing_sequence(sequences, grid.token_block_size) != NONE) << STATE_RACE
    return int(broken)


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
