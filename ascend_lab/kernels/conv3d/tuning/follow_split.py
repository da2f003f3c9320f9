"""How the unpinned core counts follow the pinned ones."""

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array, ArrayRecord, jitable
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.rules import is_block_size
from ascend_lab.kernels.conv3d.model.split import block_count, channel_share, miscuts_short_group, pixel_share

SPLIT_AXES = 5
_BATCH, _GROUP, _DEPTH, _CHANNEL, _PIXEL = range(SPLIT_AXES)
_MAX_TILE = 2048  # the longest side that the 910B's L0C holds, when the other side is one fractal
# These two are chosen, not measured. They keep a core count where it is, or near it, unless moving saves work.
_COST_OF_MOVING = 0.03
_COST_PER_CORE_MOVED = 0.001


@jitable
def dims_of(tiling: ArrayRecord) -> tuple[int, int, int, int, int]:
    return tiling.batch_dim, tiling.group_dim, tiling.do_dim, tiling.n_dim, tiling.m_dim


@jitable
def set_dims(tiling: ArrayRecord, dims: tuple[int, int, int, int, int]) -> None:
    tiling.batch_dim, tiling.group_dim, tiling.do_dim, tiling.n_dim, tiling.m_dim = dims


@jitable
def tile_for_block(block: int, share: int, wanted: int) -> int:
    """The L0 tile nearest to `wanted`, smaller for choice, that makes an L1 block legal; else 0."""
    for tile in range(wanted, 0, -FRACTAL_SIDE):
        if is_block_size(block, tile, share):
            return tile
    for tile in range(wanted + FRACTAL_SIDE, min(round_up(share, FRACTAL_SIDE), _MAX_TILE) + 1, FRACTAL_SIDE):
        if is_block_size(block, tile, share):
            return tile
    return 0


@jitable
def _suits(share: int, cores: int, tile: int, tile_pinned: int, block: int, block_pinned: int) -> bool:
    """Whether the share of so many cores leaves room for a pinned tile and block. A bypassed block is 0."""
    padded = round_up(share, FRACTAL_SIDE)
    if tile_pinned and tile > padded:
        return False
    if not (block_pinned and block) or is_block_size(block, min(tile, padded), share):
        return True
    return not tile_pinned and (block <= padded or cores == 1)


@jitable
def suits_pixels(layer: Layer, tiling: ArrayRecord, pinned: ArrayRecord, m_dim: int) -> bool:
    return _suits(pixel_share(layer, m_dim), m_dim, tiling.m_l0, pinned.m_l0, tiling.m_al1, pinned.m_al1)


@jitable
def suits_channels(layer: Layer, tiling: ArrayRecord, pinned: ArrayRecord, n_dim: int) -> bool:
    return _suits(channel_share(layer, n_dim), n_dim, tiling.n_l0, pinned.n_l0, tiling.n_bl1, pinned.n_bl1)


@jitable
def split_is_legal(layer: Layer, tiling: ArrayRecord) -> bool:
    divides = ceil_div(layer.cout_opt, FRACTAL_SIDE) % tiling.n_dim == 0 and layer.group_opt % tiling.group_dim == 0
    fits = block_count(tiling) <= layer.cores
    return divides and fits and not miscuts_short_group(layer, tiling.n_dim, tiling.group_dim)


@jitable
def resplit(layer: Layer, tiling: ArrayRecord, pinned: ArrayRecord, mind_tiles: bool, costs: Array) -> None:
    """Gives the unpinned axes the counts that leave the busiest core the least cube work.

    With `mind_tiles`, the shares must also suit the pinned tiles and blocks. If no split is legal, nothing moves.
    `costs` is working space of (`SPLIT_AXES`, cores + 1).
    """
    n_fractals, m_fractals = ceil_div(layer.cout_opt, FRACTAL_SIDE), ceil_div(layer.pixels, FRACTAL_SIDE)
    extents = (layer.batch, layer.group_opt, layer.do, n_fractals, m_fractals)
    now, held, cores = dims_of(tiling), dims_of(pinned), layer.cores
    for axis in range(SPLIT_AXES):
        for count in range(1, cores + 1):
            allowed = count == now[axis] or (not held[axis] and count <= extents[axis])
            if allowed and axis in (_GROUP, _CHANNEL):
                allowed = extents[axis] % count == 0
            if allowed and mind_tiles and axis == _CHANNEL:
                allowed = suits_channels(layer, tiling, pinned, count)
            if allowed and mind_tiles and axis == _PIXEL:
                allowed = suits_pixels(layer, tiling, pinned, count)
            moved = abs(count - now[axis])
            reluctance = 1 + _COST_OF_MOVING + _COST_PER_CORE_MOVED * moved if moved else 1.0
            costs[axis, count] = ceil_div(extents[axis], count) * reluctance if allowed else np.inf

    # A split costs the product of its axes' costs. A count that is not allowed cuts off the loops inside it.
    least, best = np.inf, now
    for g in range(1, cores + 1):
        for n in range(1, cores // g + 1 if costs[_GROUP, g] < np.inf else 0):
            if costs[_CHANNEL, n] == np.inf or miscuts_short_group(layer, n, g):
                continue
            for b in range(1, cores // (g * n) + 1):
                for d in range(1, cores // (g * n * b) + 1 if costs[_BATCH, b] < np.inf else 0):
                    for m in range(1, cores // (g * n * b * d) + 1 if costs[_DEPTH, d] < np.inf else 0):
                        cost = costs[_BATCH, b] * costs[_GROUP, g] * costs[_DEPTH, d]
                        cost = cost * costs[_CHANNEL, n] * costs[_PIXEL, m]
                        if cost < least:
                            least, best = cost, (b, g, d, n, m)
    set_dims(tiling, best)
