"""The tiling of a streaming kernel."""

from dataclasses import dataclass

from ascend_lab.kernels.base.tiling import Tiling, choice


@dataclass(frozen=True, kw_only=True)
class StreamTiling(Tiling):
    block_dim: int = choice("block_dim", "cores", "cores that share the tensor")
    tile_length: int = choice("tileDataNum", "UB", "elements in one tile")
    buffers: int = choice("BUFFER_NUM", "UB", "buffers in each queue; 2 is double buffering", default=2)
