"""The host rule of the blocked kernel. It sees only shapes, and uses only whole numbers.

It tries a few tile widths with each count of blocks, and takes the least cost. Costs are in cycles, rounded from the
910B's time model.
"""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

from ascend_lab._util.integers import ceil_div, clamp, round_up
from ascend_lab.hardware import Chip
from ascend_lab.kernels.causal_conv1d.blocked.tiling import (
    LANES,
    MOST_TILE_TOKENS,
    BlockedTiling,
    CallShape,
    ub_bytes_per_channel,
    weight_rows,
)

WIDTHS = (128, 256, 512, 1024, 2048)  # narrower rows would waste most of each line of L2
BLOCK_CYCLES = 47  # to launch one block
CALL_CYCLES = 28  # the head of a vector call, with its share of the barriers
SEQUENCE_CYCLES = 40  # to read a sequence's metadata, or to ask for its rows
ROW_OVERHEAD_BYTES, BANK_STRIDE_BYTES = 64, 16384
LONG_SEQUENCE, MOST_DRAFTS = 256, 16  # tokens


class Platform(NamedTuple):
    """What the host asks the chip."""

    cores: int
    ub_bytes: int
    l2_bytes: int
    memory_bytes_per_cycle: int
    l2_bytes_per_cycle: int
    is_950: bool  # it has quicker arithmetic, slower copies and shorter lines, and its blocks start together

    @classmethod
    def of(cls, chip: Chip) -> "Platform":
        memory, l2 = (
            int(1000 * gbps / chip.clock_mhz) or 1 for gbps in (chip.gm_bandwidth_gbps, chip.l2_bandwidth_gbps)
        )
        return cls(chip.vector_cores, chip.ub_bytes, chip.l2_bytes, memory, l2, chip.arch == 3510)


@functools.lru_cache(1024)
def host_tiling(shape: CallShape, platform: Platform, **pinned: Any) -> BlockedTiling:
    """`pinned` fields keep their values. They serve `plan` and `tune`, so a port needs none."""
    counts_of_blocks = [pinned["block_dim"]] if "block_dim" in pinned else range(1, platform.cores + 1)
    choices = ((tile, blocks) for tile in _tiles(shape, platform, pinned) for blocks in counts_of_blocks)
    tile, blocks = min(choices, key=lambda choice: _cost(shape, platform, *choice))
    return tile.replace(block_dim=blocks)


def most_tile_tokens(shape: CallShape, ub_bytes: int, base_dim: int, buffers: int, zero_stride: bool) -> int:
    """That fit in UB. It is 0 if not even one does."""
    one, two = (ub_bytes_per_channel(shape, rows, 1 if zero_stride else rows, buffers) for rows in (1, 2))
    return clamp((ub_bytes // max(base_dim, 1) - one) // (two - one) + 1, 0, MOST_TILE_TOKENS)


def _tiles(shape: CallShape, platform: Platform, pinned: dict[str, Any]) -> Iterator[BlockedTiling]:
    """A tile of each width, as long as UB and the batch allow."""
    # Where the arithmetic is slow and the tiles are full, one input buffer hides the copies. It leaves more room.
    one_is_enough = shape.has_silu and not platform.is_950 and shape.tokens // shape.sequences >= LONG_SEQUENCE
    drafts = min(ceil_div(shape.tokens, shape.sequences), MOST_DRAFTS) if shape.speculative else 1  # share one tile
    sizes: dict[str, Any] = {
        "base_dim": 16,
        "block_dim": 1,
        "tile_tokens": drafts,
        "buffers": 1 if one_is_enough else 2,
    }
    least, ub_bytes = BlockedTiling(**sizes | pinned), platform.ub_bytes
    rows, buffers = max(least.tile_tokens, 1) if least.many_tokens else 1, max(least.buffers, 1)
    channel_bytes = ub_bytes_per_channel(shape, rows, 1 if least.zero_stride else rows, buffers)
    widest = max(ub_bytes // channel_bytes // 16 * 16, 16)
    whole_batch = shape.tokens + shape.history * (shape.sequences - 1) if least.many_tokens else 1
    for width in WIDTHS if shape.prefill else WIDTHS[1:]:  # decode mostly moves states, so it takes whole lines
        even_width = ceil_div(shape.dim, ceil_div(shape.dim, min(width, widest)))  # so that no tile is a thin one
        base_dim = pinned.get("base_dim", min(round_up(even_width, LANES), widest, shape.dim))
        tokens = clamp(most_tile_tokens(shape, ub_bytes, base_dim, buffers, least.zero_stride), 1, whole_batch)
        yield least.replace(base_dim=base_dim, tile_tokens=pinned.get("tile_tokens", tokens))


def _cost(shape: CallShape, platform: Platform, tile: BlockedTiling, blocks: int) -> int:
    """Only sequences of one length share a tile, and the host cannot see the lengths. So it counts both cases."""
    sizes = max(tile.base_dim, 1), max(tile.tile_tokens, 1) if tile.many_tokens else 1, max(blocks, 1)
    may_differ = shape.reads_offsets and (shape.prefill or shape.tokens % shape.sequences)
    return sum(_cycles(shape, platform, *sizes, share_tiles) for share_tiles in (True, not may_differ))


def _cycles(
    shape: CallShape, platform: Platform, base_dim: int, tile_tokens: int, blocks: int, share_tiles: bool
) -> int:
    """Of the launch, apart from what every tiling pays."""
    channel_tiles, columns, history = ceil_div(shape.dim, base_dim), ceil_div(base_dim, LANES), shape.history
    length = ceil_div(shape.tokens, shape.sequences)

    # One block's share. If it has parts of two channel tiles, it has a tile more and loads the weights twice.
    sequences = ceil_div(channel_tiles * shape.sequences, blocks)
    tokens = ceil_div(channel_tiles * shape.tokens, blocks) if shape.prefill else sequences * length
    crossings = ceil_div(channel_tiles, blocks) - 1 + (blocks % channel_tiles > 0 and channel_tiles % blocks > 0)
    sharing = clamp((history + tile_tokens) // (history + length), 1, sequences) if share_tiles else 1
    tokens_a_tile = min(sharing * length, tile_tokens, tokens)
    tiles = ceil_div(tokens, tokens_a_tile) + crossings
    other_rows = history * max(sequences, tiles) + (history + 1) * (1 + crossings)  # histories and weights

    # Two casts, the additions and the four steps of SiLU take a whole tile. Each product takes a column or a row.
    calls = tiles * (2 + history + 4 * shape.has_silu + weight_rows(shape) * min(columns, tokens_a_tile))
    repeat_cycles = 2 + 2 * (weight_rows(shape) + history) + 8 * shape.has_silu  # for 64 channels of one token
    computing = calls * CALL_CYCLES + (tokens * repeat_cycles + other_rows) * columns
    computing //= 3 if platform.is_950 else 1

    # Each token and each row of state is read once and written once. Histories and weights come again from L2.
    own_rows = tokens + history * sequences
    all_bytes = (tokens + other_rows + own_rows) * _line_bytes(shape, platform, base_dim)
    # Results push old data out of L2. If the tensors are larger than L2, they go to memory themselves.
    memory_bytes = own_rows * 2 * base_dim * (9 if 4 * shape.tokens * shape.dim > platform.l2_bytes else 5) // 4
    sharing_cycles = blocks * memory_bytes // platform.memory_bytes_per_cycle
    sharing_cycles += blocks * max(all_bytes - memory_bytes, 0) // platform.l2_bytes_per_cycle
    core_bytes_per_cycle = 38 if platform.is_950 else 70
    own_cycles = max((tokens + other_rows) * 2 * base_dim // core_bytes_per_cycle, sequences * SEQUENCE_CYCLES)
    copying = max(sharing_cycles, own_cycles)

    # The first tile's load and the last tile's store overlap nothing, and the rest do not overlap perfectly.
    starting = 0 if platform.is_950 else blocks * BLOCK_CYCLES
    return starting + max(computing, copying) + min(computing, copying) // min(tiles, 10)


def _line_bytes(shape: CallShape, platform: Platform, base_dim: int) -> int:
    """What a tile's row costs L2. A short row takes a whole line, and at some pitches all rows meet in one bank."""
    if base_dim >= shape.dim:
        return 2 * base_dim
    line_bytes, pitch_bytes = max(2 * base_dim, 256 if platform.is_950 else 512), 2 * shape.dim
    conflicts = min(pitch_bytes & -pitch_bytes, 65536) * min(1024, line_bytes) // (BANK_STRIDE_BYTES * line_bytes)
    return (line_bytes + ROW_OVERHEAD_BYTES) * max(conflicts, 1)
