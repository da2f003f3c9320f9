"""How the unpinned core counts follow the pinned ones."""

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array, ArrayRecord, jitable
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.rules import is_block_size
from ascend_lab.kernels.conv3d.model.split import block_count, channel_share, miscuts_short_group, pixel_share

MAX_TILE = 2048


@jitable
def dims_of(tiling: ArrayRecord) -> tuple[int, int, int, int, int]:
    return tiling.batch_dim, tiling.group_dim, tiling.do_dim, tiling.n_dim, tiling.m_dim


@jitable
def set_dims(tiling: ArrayRecord, dims: tuple[int, int, int, int, int]) -> None:
    tiling.batch_dim, tiling.group_dim, tiling.do_dim, tiling.n_dim, tiling.m_dim = dims


@jitable
def tile_for_block(block: int, share: int, wanted: int) -> int:
    """The L0 tile nearest to `wanted`, smaller for choice, that makes an L1 block legal; else 0."""
    for tile in range(wanted, 0, -16):
        if is_block_size(block, tile, share):
            return tile
    for tile in range(wanted + 16, min(round_up(share, 16), MAX_TILE) + 1, 16):
        if is_block_size(block, tile, share):
            return tile
    return 0


@jitable
def _suits(share: int, cores: int, tile: int, tile_pinned: int, block: int, block_pinned: int) -> bool:
    """Whether the share of so many cores leaves room for a pinned tile and block. A bypassed block is 0."""
    padded = round_up(share, 16)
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
    divides = ceil_div(layer.cout_opt, 16) % tiling.n_dim == 0 and layer.group_opt % tiling.group_dim == 0
    fits = block_count(tiling) <= layer.cores
    return divides and fits and not miscuts_short_group(layer, tiling.n_dim, tiling.group_dim)


@jitable
def resplit(layer: Layer, tiling: ArrayRecord, pinned: ArrayRecord, mind_tiles: bool, costs: Array) -> None:
    """Gives the unpinned axes the counts that leave the busiest core the least cube work.

    A count that moves must save 3 % to be worth it. If no split is legal, nothing moves. `costs` is
    working space of (5, cores + 1).
    """
    extents = (layer.batch, layer.group_opt, layer.do, ceil_div(layer.cout_opt, 16), ceil_div(layer.pixels, 16))
    now, held, cores = dims_of(tiling), dims_of(pinned), layer.cores
    for axis in range(5):
        for count in range(1, cores + 1):
            allowed = count == now[axis] or (not held[axis] and count <= extents[axis])
            if allowed and axis in (1, 3):
                allowed = extents[axis] % count == 0
            if allowed and mind_tiles and axis == 3:
                allowed = suits_channels(layer, tiling, pinned, count)
            if allowed and mind_tiles and axis == 4:
                allowed = suits_pixels(layer, tiling, pinned, count)
            reluctance = 1 + 0.03 * (count != now[axis]) + 0.001 * abs(count - now[axis])
            costs[axis, count] = ceil_div(extents[axis], count) * reluctance if allowed else np.inf

    least, best = np.inf, now
    for g in range(1, cores + 1):
        for n in range(1, cores // g + 1 if costs[1, g] < np.inf else 0):
            if costs[3, n] == np.inf or miscuts_short_group(layer, n, g):
                continue
            for b in range(1, cores // (g * n) + 1):
                for d in range(1, cores // (g * n * b) + 1 if costs[0, b] < np.inf else 0):
                    for m in range(1, cores // (g * n * b * d) + 1 if costs[2, d] < np.inf else 0):
                        cost = costs[0, b] * costs[1, g] * costs[2, d] * costs[3, n] * costs[4, m]
                        if cost < least:
                            least, best = cost, (b, g, d, n, m)
    set_dims(tiling, best)
