"""How often the kernel loads a block of an operand into L1, and when a load reads too much.

The loops pair each block of one operand with each block of the other, its partner. The input's partners are the
blocks of channels. The weights' partners are the blocks of pixels, at every output depth. An operand is *resident*
if its chunk is all of K. Only then can it stay in L1 from one tile to the next.
"""

from enum import IntEnum

from ascend_lab._util.integers import round_up
from ascend_lab._util.jit import jitable
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

WEIGHTS_STAY, INPUT_STAYS = 0, 1  # the values of `iterate_mn_order`: whose blocks make the outer loop


class Reload(IntEnum):
    """When a block is loaded again within one pass."""

    NEVER = 0
    FOR_EACH_PARTNER = 1  # even if there is only one block to load
    FOR_EACH_TILE = 2  # the whole block, not just the tile's part of it


@jitable
def reloads(tiling: Conv3dTiling, input_resident: bool, weights_resident: bool) -> tuple[Reload, Reload]:
    """Of the input, and of the weights."""
    if tiling.iterate_mn_order == INPUT_STAYS:
        inputs, weights = Reload.NEVER, Reload.FOR_EACH_PARTNER
    else:
        inputs, weights = Reload.FOR_EACH_PARTNER, Reload.NEVER
    return inputs if input_resident else Reload.FOR_EACH_TILE, weights if weights_resident else Reload.FOR_EACH_TILE


@jitable
def load_count(reload: Reload, partners: float, tiles: float) -> float:
    """Loads of a block that meets so many partners, and takes part in so many tiles."""
    if reload == Reload.NEVER:
        return 1.0
    return partners if reload == Reload.FOR_EACH_PARTNER else tiles


def is_load_due(reload: Reload, is_first_partner: bool, is_first_tile: bool) -> bool:
    """Whether a tile makes one of the loads of `load_count`. `is_first_tile` is among those with this partner."""
    if reload == Reload.NEVER:
        return is_first_partner and is_first_tile
    return is_first_tile or reload == Reload.FOR_EACH_TILE


@jitable
def overreads(layer: Layer, tiling: Conv3dTiling, width: int, tap: int) -> bool:
    """Whether a block as wide as the whole group is loaded at its nominal width, past the weights' end."""
    is_whole_group = round_up(width, FRACTAL_SIDE) >= layer.cout_opt and tap == layer.c1 * layer.slab
    return bool(layer.packed) and tiling.n_bl1 >= layer.cout_opt and (is_whole_group or not layer.grouped)
