"""The order of one core's tiles: a pass for each batch item and fused group, cut into L1 blocks and then tiles."""

import functools
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from ascend_lab.kernels.conv3d.model.l1_loads import INPUT_STAYS, Reload, is_load_due, reloads
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.split import KSizes, block_ranges, k_sizes
from ascend_lab.kernels.conv3d.program.operands import Span
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling


class Plane(NamedTuple):
    """A core's pixels at one output depth, for its `channels` or for one L1 block of them."""

    item: int
    group: int
    depth: int
    k_sizes: KSizes
    pixels: Span
    channels: Span
    n_blocks: tuple[Span, ...]
    is_first_depth: bool


class Tile(NamedTuple):
    """One tile of a plane, and the loads that it makes."""

    m_block: Span
    n_block: Span
    m: Span
    n: Span
    opens_pass: bool
    input_due: bool
    weights_due: bool


@functools.lru_cache(64)
def cut(span: Span, size: int) -> tuple[Span, ...]:
    return tuple(Span(start, min(size, span.stop - start)) for start in range(span.start, span.stop, size))


def planes_of(layer: Layer, tiling: Conv3dTiling, block: int) -> Iterator[Plane]:
    items, groups, depths, channels, pixels = block_ranges(layer, tiling, block)
    for item, group in itertools.product(items, groups):
        short = layer.short_cout > 0 and group == layer.group_opt - 1
        width = min(channels.stop, layer.short_cout if short else layer.cout_opt) - channels.start
        if width <= 0 or not pixels:
            continue
        sizes, m, n = k_sizes(layer, tiling, short), Span(pixels.start, len(pixels)), Span(channels.start, width)
        n_blocks = cut(n, tiling.n_bl1 or width)
        outer = [n_blocks] if tiling.iterate_mn_order == INPUT_STAYS else [(each,) for each in n_blocks]
        for blocks, depth in itertools.product(outer, depths):
            yield Plane(item, group, depth, sizes, m, n, blocks, depth == depths[0])


def pieces_of(layer: Layer, tiling: Conv3dTiling, plane: Plane) -> Iterator[list[Tile]]:
    """Each tile alone. But if both operands stay in L1, a pair of blocks' tiles: the next loads run beside them all."""
    k = layer.kd * plane.k_sizes.tap
    input_reload, weight_reload = reloads(tiling, plane.k_sizes.input_chunk == k, plane.k_sizes.weight_chunk == k)
    for m_block, n_block in itertools.product(cut(plane.pixels, tiling.m_al1), plane.n_blocks):
        first_m = plane.is_first_depth and m_block.start == plane.pixels.start
        first_n = n_block.start == plane.channels.start
        tiles = [
            Tile(
                m_block,
                n_block,
                m,
                n,
                opens_pass=first_m and first_n and index == 0,
                input_due=is_load_due(input_reload, first_n, index == 0),
                weights_due=not tiling.bl1_bypass and is_load_due(weight_reload, first_m, index == 0),
            )
            for index, (m, n) in enumerate(_tiles(tiling, m_block, n_block))
        ]
        if Reload.FOR_EACH_TILE in (input_reload, weight_reload):
            yield from ([tile] for tile in tiles)
        else:
            yield tiles


def _tiles(tiling: Conv3dTiling, m_block: Span, n_block: Span) -> Iterator[tuple[Span, Span]]:
    m_tiles, n_tiles = cut(m_block, tiling.m_l0), cut(n_block, tiling.n_l0)
    if tiling.iterate_mn_order == INPUT_STAYS:
        return itertools.product(m_tiles, n_tiles)
    return ((m, n) for n in n_tiles for m in m_tiles)
