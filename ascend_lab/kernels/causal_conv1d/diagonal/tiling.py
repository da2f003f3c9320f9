"""What the host tells the diagonal kernel, and the sizes that it is compiled with."""

from dataclasses import dataclass

from ascend_lab.kernels.base.tiling import Tiling, choice

GROUP = 16  # channels in one Mmad: the side of a fractal
TILE_CHANNELS = 256  # a row of x is then one line of L2
TILE_ROWS = 128
SUM_CHANNELS = 128  # with `TILE_ROWS` rows of float32, they fill half of L0C
MOST_SLOTS = 15  # a cross-core flag counts no further
VECTOR_CORES = 2  # in one block


@dataclass(frozen=True, kw_only=True)
class DiagonalTiling(Tiling):
    """The work is cut into equal shares. A cube block takes `cube_shares` of them, and each other vector core one."""

    block_dim: int = choice("blockDim", "cores", "blocks, each of one cube core and two vector cores")
    cube_blocks: int = choice("cubeBlocks", "cores", "blocks that take their sums on the cube core")
    cube_shares: int = choice("cubeShares", "cores", "a cube block's work, in that of another block's vector core")
    slots: int = choice("slotNum", "cores", "tiles under way between the cores of a cube block", default=6)

    @property
    def shares(self) -> int:
        return self.cube_blocks * self.cube_shares + (self.block_dim - self.cube_blocks) * VECTOR_CORES
