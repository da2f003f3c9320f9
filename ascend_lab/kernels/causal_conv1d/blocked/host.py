"""The host rule of the blocked kernel. It sees only shapes, and its integers port to C++ line by line.

It tries a few tile widths and counts of blocks, and takes the least cost. Costs are vector cycles, rounded from the
910B's time model.
"""

from typing import Any

from ascend_lab._util.integers import clamp
from ascend_lab.kernels.causal_conv1d.blocked.tiling import MOST_TILE_TOKENS, BlockedTiling, Shape, ub_bytes_per_channel

WIDTHS = (128, 256, 512, 1024, 2048, 3072)  # narrower rows waste most of each 512-byte line of L2


def most_tile_tokens(shape: Shape, ub_bytes: int, base_dim: int, buffers: int, zero_stride: bool) -> int:
    """That fit in UB. It is 0 if not even one does."""
    one, two = (int(ub_bytes_per_channel(shape, rows, 1 if zero_stride else rows, buffers)) for rows in (1, 2))
    return clamp((ub_bytes // base_dim - one) // (two - one) + 1, 0, MOST_TILE_TOKENS)


def host_tiling(shape: Shape, cores: int, ub_bytes: int, **pinned: Any) -> BlockedTiling:
    base_dim, buffers = pinned.get("base_dim", min(shape.dim, 128 if shape.prefill else 512)), pinned.get("buffers", 1)
    tokens = max(most_tile_tokens(shape, ub_bytes, max(base_dim, 1), buffers, pinned.get("zero_stride", True)), 1)
    return BlockedTiling(**{"base_dim": base_dim, "block_dim": cores, "tile_tokens": tokens} | pinned)
