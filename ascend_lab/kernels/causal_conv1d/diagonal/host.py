"""The host rule of the diagonal kernel. It sees only shapes.

A sum on a cube core saves vector cycles, and costs bandwidth. The rule takes the split with the least cost, which is
that of the slower kind of block or of the traffic. Costs are in cycles, rounded from the 910B's time model.
"""

from typing import Any

from ascend_lab._util.integers import ceil_div, clamp
from ascend_lab.kernels.causal_conv1d.blocked import host as blocked_host
from ascend_lab.kernels.causal_conv1d.blocked.host import Platform
from ascend_lab.kernels.causal_conv1d.blocked.tiling import LANES, BlockedTiling, CallShape
from ascend_lab.kernels.causal_conv1d.diagonal.tiling import TILE_CHANNELS, VECTOR_CORES, DiagonalTiling

CUBE_SHARES = range(2, 9)
START_CYCLES = 11_000  # until the first sums arrive, and after the last
HANDED_BYTES = 10.5  # in L2, for an element whose sum is written and read, and whose x is read again
OTHER_BYTES, MEMORY_BYTES = 2.5, 2.9  # for any element: in L2, and in memory
SEQUENCE_CYCLES = 200  # for a short sequence's small copies, on the three cores of a cube block

# For 64 channels of one token, with the heads of the calls.
TAP_CYCLES, BIAS_CYCLES, SILU_CYCLES, SCAN_AND_CAST_CYCLES, CUBE_CORE_CYCLES = 4.9, 2.8, 8.7, 4.2, 4.5


def blocked_tiling(shape: CallShape, platform: Platform, tiling: DiagonalTiling) -> BlockedTiling:
    """For the vector cores that take their own sums. Both kinds of block must cut the channels alike."""
    width = {"base_dim": min(TILE_CHANNELS, shape.dim)} if tiling.cube_blocks else {}
    return blocked_host.host_tiling(shape, platform, block_dim=tiling.shares, **width)


def host_tiling(shape: CallShape, platform: Platform, **pinned: Any) -> DiagonalTiling:
    """`pinned` fields keep their values. They serve `plan`, so a port needs none."""
    most_blocks = platform.cores // VECTOR_CORES
    useful_blocks = ceil_div(blocked_host.host_tiling(shape, platform).block_dim, VECTOR_CORES)
    blocks = pinned.get("block_dim", clamp(pinned.get("cube_blocks", 0), useful_blocks, most_blocks))
    candidates = (
        DiagonalTiling(**{"block_dim": blocks, "cube_blocks": cube_blocks, "cube_shares": shares} | pinned)
        for cube_blocks in range(clamp(blocks, 0, most_blocks) + 1)
        for shares in CUBE_SHARES
    )
    return min(candidates, key=lambda tiling: _cycles(shape, platform, tiling))


def _cycles(shape: CallShape, platform: Platform, tiling: DiagonalTiling) -> float:
    elements, shares = shape.tokens * shape.dim, max(tiling.shares, 1)
    repeats_a_share, silu_cycles = elements / shares / LANES, shape.has_silu * SILU_CYCLES
    own_cycles = (shape.history + 1) * TAP_CYCLES + shape.has_bias * BIAS_CYCLES + silu_cycles
    other_block = repeats_a_share * own_cycles if tiling.cube_blocks < tiling.block_dim else 0

    l2_bytes = OTHER_BYTES + HANDED_BYTES * tiling.cube_blocks * tiling.cube_shares / shares
    traffic = elements * (MEMORY_BYTES / platform.memory_bytes_per_cycle + l2_bytes / platform.l2_bytes_per_cycle)
    if not tiling.cube_blocks:
        return max(other_block, traffic)
    handed_cycles = max((SCAN_AND_CAST_CYCLES + silu_cycles) / VECTOR_CORES, CUBE_CORE_CYCLES)
    cube_block = repeats_a_share * tiling.cube_shares * handed_cycles
    # The short sequences of a mixed step come first, so one block gets all of them for each of its channel tiles.
    channel_tiles = ceil_div(ceil_div(shape.dim, TILE_CHANNELS) * tiling.cube_shares, shares)
    sequences = SEQUENCE_CYCLES * shape.sequences * channel_tiles
    return max(other_block, START_CYCLES + max(cube_block + sequences, traffic + sequences / 2))
