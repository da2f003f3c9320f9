"""The causal conv's tiling, and the buffers that it implies."""

from dataclasses import dataclass

from ascend_lab.kernels.base.scores import BufferUse
from ascend_lab.kernels.base.tiling import Tiling, choice

ROW_CAPACITY = 4096
ELEMENT_BYTES = 2
RING_ROWS, OUTPUT_ROWS, CALC_ROWS = 5, 2, 8
UB_BYTES_PER_CHANNEL = (RING_ROWS + OUTPUT_ROWS) * ELEMENT_BYTES + CALC_ROWS * 4


@dataclass(frozen=True, kw_only=True)
class CausalConv1dTiling(Tiling):
    """`token_block_size` is for prefill and `block_dim` for decode; the other stays 0.

    `row_capacity` and `snapshot` are what-ifs: changing them on a device means rebuilding the kernel.
    """

    base_dim: int = choice("baseDim", "cores", "channels in one tile")
    token_block_size: int = choice("tokenBlockSize", "cores", "tokens in one tile (prefill)", default=0)
    block_dim: int = choice("blockDim", "cores", "blocks that share the tasks (decode)", default=0)
    row_capacity: int = choice("compile-time", "what-if", "channels that a UB row holds", default=ROW_CAPACITY)
    snapshot: bool = choice("compile-time", "what-if", "copy initial states before any is overwritten", default=True)


def buffers(tiling: CausalConv1dTiling, dim: int) -> list[BufferUse]:
    """Rows have room for `row_capacity` channels whatever the tile, which uses the front of each."""
    room, used = max(tiling.row_capacity, 0), max(min(tiling.base_dim, dim), 0)
    bytes_per_channel = {
        "inBuf": RING_ROWS * ELEMENT_BYTES,
        "outBuf": OUTPUT_ROWS * ELEMENT_BYTES,
        "calcBuf": CALC_ROWS * 4,
    }
    return [BufferUse(name, "UB", 1, size * room, size * used) for name, size in bytes_per_channel.items()]
