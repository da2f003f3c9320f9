"""What one core moves and multiplies, counted in closed form.

A core makes one pass for each of its batch items and fused groups, and keeps nothing between passes.
Counts are floats so that they cannot overflow; they are exact below 2**53.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.kernels.conv3d.counts.axes import Depths, Pixels
from ascend_lab.kernels.conv3d.model.layer import BLOCK_BYTES, Layer
from ascend_lab.kernels.conv3d.model.split import short_group_chunk, short_group_tap
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

# The counts that `analyze` shows, with their long names.
SHOWN = {
    "gm_input_bytes": "input read from global memory",
    "gm_weight_bytes": "weights read from global memory",
    "gm_bias_bytes": "bias read from global memory",
    "gm_write_bytes": "global memory written",
    "l1_input_zero_bytes": "zero fill of the input in L1",
    "l0_input_bytes": "input moved from L1 to L0",
    "l0_input_zero_bytes": "zero fill of the input in L0",
    "l0_weight_bytes": "weights moved from L1 to L0",
    "mmad_calls": "Mmad instructions",
    "mmad_fractals": "fractal products",
    "fixpipe_calls": "tiles written",
}
_FOR_TIMING = "input_loads weight_loads bias_loads steps odd_tiles l1_weight_zero_bytes l0_bias_bytes mmad_cycles"
_TILE_SHAPES = "m_tiles last_m_tile last_input_load n_tiles last_n_tile last_weight_load"  # sizes are over the mean
WORK = np.dtype([(name, np.float64) for name in (*SHOWN, *_FOR_TIMING.split(), *_TILE_SHAPES.split(), "cores")])


class Cut(NamedTuple):
    """A core's pixels or channels, cut into L1 blocks and those into L0 tiles."""

    size: int
    tiles: int
    full_blocks: int
    full_block_tiles: int
    last_block: int
    last_block_tiles: int


class Pass(NamedTuple):
    """The channels and the reduction of one fused group on one core."""

    n: Cut
    tap: int  # K of one depth tap
    steps: int
    input_chunks: int
    weight_chunks: int
    input_resident: bool
    weights_resident: bool
    overreads: bool


@jitable
def cut(size: int, block: int, tile: int) -> Cut:
    full_blocks = (size - 1) // block
    last_block = size - full_blocks * block
    full_block_tiles, last_block_tiles = ceil_div(block, tile), ceil_div(last_block, tile)
    return Cut(
        size,
        full_blocks * full_block_tiles + last_block_tiles,
        full_blocks,
        full_block_tiles,
        last_block,
        last_block_tiles,
    )


@jitable
def k_sizes(layer: Layer, tiling: Conv3dTiling, short: bool) -> tuple[int, int, int, int]:
    """K of one depth tap, of an input chunk, of a weight chunk and of a step, in a whole or a short group."""
    if not short:
        return layer.c1 * layer.slab, tiling.k_al1, tiling.k_bl1, tiling.k_l0
    k_al1 = short_group_chunk(layer, tiling.k_al1)
    if tiling.bl1_bypass:
        return short_group_tap(layer), k_al1, 0, tiling.k_l0
    k_bl1 = short_group_chunk(layer, tiling.k_bl1)
    return short_group_tap(layer), k_al1, k_bl1, layer.c0 if k_al1 % tiling.k_l0 or k_bl1 % tiling.k_l0 else tiling.k_l0


@jitable
def overreads(layer: Layer, tiling: Conv3dTiling, width: int, tap: int) -> bool:
    """Whether a block as wide as the whole group is loaded at its nominal width, past the weights' end."""
    whole_group = not layer.grouped or (round_up(width, 16) >= layer.cout_opt and tap == layer.c1 * layer.slab)
    return tiling.n_bl1 >= layer.cout_opt and not layer.pointwise and whole_group


@jitable
def pass_of(layer: Layer, tiling: Conv3dTiling, width: int, short: bool) -> Pass:
    tap, k_al1, k_bl1, k_l0 = k_sizes(layer, tiling, short)
    k, nominal = layer.kd * tap, overreads(layer, tiling, width, tap)
    n = cut(width, width if tiling.bl1_bypass else tiling.n_bl1, tiling.n_l0)
    return Pass(n, tap, ceil_div(k, k_l0), ceil_div(k, k_al1), ceil_div(k, k_bl1), k_al1 == k, k_bl1 == k, nominal)


@jitable
def add_passes(
    layer: Layer,
    tiling: Conv3dTiling,
    group: Pass,
    m: Cut,
    pixels: Pixels,
    depths: Depths,
    passes: float,
    work: ArrayRecord,
) -> None:
    n, size = group.n, layer.element_bytes
    planes = passes * depths.size
    tiles, padded_m, padded_n = planes * m.tiles * n.tiles, round_up(m.size, 16), round_up(n.size, 16)
    k = round_up(layer.cin, 16) if layer.pointwise else layer.kd * group.tap

    if not work.steps:  # the first kind of pass stands for all
        _describe_tiles(layer, tiling, m, n, pixels, work)
    _add_input_loads(layer, tiling, group, m, pixels, depths, passes, work)
    l0_input = planes * n.tiles * padded_m * k * size
    void_taps = (
        float(pixels.void_pixels) * layer.kd * depths.size + float(padded_m - pixels.void_pixels) * depths.void_taps
    )
    l0_void = passes * n.tiles * void_taps * group.tap * size
    work.l0_input_zero_bytes += l0_void
    work.l0_input_bytes += l0_input - l0_void

    l0_weights = planes * m.tiles * padded_n * k * size
    if tiling.bl1_bypass:
        work.gm_weight_bytes += l0_weights
        work.weight_loads += tiles * group.steps
    else:
        work.l0_weight_bytes += l0_weights
        _add_weight_loads(layer, tiling, group, m, passes, planes, work)

    products = planes * (padded_m // 16) * (padded_n // 16)
    work.steps += tiles * group.steps
    work.odd_tiles += tiles * (group.steps % 2)
    work.mmad_calls += tiles * group.steps
    work.mmad_fractals += products * k / layer.c0
    work.mmad_cycles += products * k / layer.c0 * layer.fractal_cycles
    work.fixpipe_calls += tiles
    work.gm_write_bytes += planes * m.size * (n.size if layer.pointwise else round_up(n.size, layer.c0)) * size

    if not layer.has_bias:
        return
    if tiling.bias_full_load:
        work.bias_loads += passes
        work.gm_bias_bytes += passes * n.size * layer.bias_element_bytes
    else:
        work.bias_loads += tiles
        work.gm_bias_bytes += planes * m.tiles * (padded_n if layer.pointwise else n.size) * layer.bias_element_bytes
    if layer.pointwise:  # the bias is multiplied by a column of ones, in float32
        work.l0_bias_bytes += planes * BLOCK_BYTES * (m.tiles * padded_n + n.tiles * padded_m)
        work.mmad_calls += tiles
        work.mmad_fractals += products
        work.mmad_cycles += 2 * products
    else:
        last_tile = padded_n - (n.tiles - 1) * tiling.n_l0
        to_table = (n.tiles - 1) * round_up(tiling.n_l0 * layer.bias_element_bytes, 64)
        work.l0_bias_bytes += planes * m.tiles * (to_table + round_up(last_tile * layer.bias_element_bytes, 64))


@jitable
def _describe_tiles(layer: Layer, tiling: Conv3dTiling, m: Cut, n: Cut, pixels: Pixels, work: ArrayRecord) -> None:
    """How the last tile along each side, and the load behind it, compare with the mean of that side."""
    padded_m, padded_n = round_up(m.size, 16), round_up(n.size, 16)
    work.m_tiles, work.last_m_tile = m.tiles, (padded_m - (m.tiles - 1) * tiling.m_l0) * m.tiles / padded_m
    work.n_tiles, work.last_n_tile = n.tiles, (padded_n - (n.tiles - 1) * tiling.n_l0) * n.tiles / padded_n
    rows = pixels.last_block_rows * m.tiles / max(pixels.full_block_rows + pixels.last_block_rows, 1)
    work.last_input_load = 1.0 if m.tiles > m.full_blocks + 1 else work.last_m_tile if layer.pointwise else rows
    work.last_weight_load = work.last_n_tile if tiling.bl1_bypass or n.tiles == n.full_blocks + 1 else 1.0


@jitable
def _add_input_loads(
    layer: Layer,
    tiling: Conv3dTiling,
    group: Pass,
    m: Cut,
    pixels: Pixels,
    depths: Depths,
    passes: float,
    work: ArrayRecord,
) -> None:
    """With K resident a block is loaded once for each time round it; otherwise whole, for each of its tiles."""
    if group.input_resident:
        each_full = last = passes * (group.n.full_blocks + 1 if tiling.iterate_mn_order == 0 else 1)
    else:
        each_full, last = passes * group.n.tiles * m.full_block_tiles, passes * group.n.tiles * m.last_block_tiles
    work.input_loads += (each_full * m.full_blocks + last) * depths.size * group.input_chunks
    if layer.pointwise:
        loaded, zeroed = _pointwise_bytes(layer, m, each_full, last, tiling.k_al1, group.input_chunks)
        work.gm_input_bytes += loaded * depths.size
        work.l1_input_zero_bytes += zeroed * depths.size
    else:
        rows = each_full * pixels.full_block_rows + last * pixels.last_block_rows
        tap_bytes = rows * layer.wi * BLOCK_BYTES * group.tap / layer.slab
        work.gm_input_bytes += tap_bytes * depths.real_taps
        work.l1_input_zero_bytes += tap_bytes * (layer.kd * depths.size - depths.real_taps - depths.void_taps)


@jitable
def _add_weight_loads(
    layer: Layer, tiling: Conv3dTiling, group: Pass, m: Cut, passes: float, planes: float, work: ArrayRecord
) -> None:
    n = group.n
    if group.weights_resident:
        each_full = last = passes if tiling.iterate_mn_order == 0 else planes * (m.full_blocks + 1)
    else:
        each_full, last = planes * m.tiles * n.full_block_tiles, planes * m.tiles * n.last_block_tiles
    work.weight_loads += (each_full * n.full_blocks + last) * group.weight_chunks
    if layer.pointwise:
        loaded, zeroed = _pointwise_bytes(layer, n, each_full, last, tiling.k_bl1, group.weight_chunks)
        work.gm_weight_bytes += loaded
        work.l1_weight_zero_bytes += zeroed
    else:
        last_width = tiling.n_bl1 if group.overreads else round_up(n.last_block, 16)
        channels = each_full * (n.size - n.last_block) + last * last_width
        work.gm_weight_bytes += channels * layer.kd * group.tap * layer.element_bytes


@jitable
def _pointwise_bytes(
    layer: Layer, cut: Cut, each_full: float, last: float, chunk: int, chunks: int
) -> tuple[float, float]:
    """Bytes loaded, and bytes zeroed first: those of the last block, and of every block's last chunk."""
    full, padded_k = each_full * (cut.size - cut.last_block), round_up(layer.cin, 16)
    loaded = (full + last * cut.last_block) * layer.cin
    zeroed = full * (padded_k - (chunks - 1) * chunk) + last * round_up(cut.last_block, 16) * padded_k
    return loaded * layer.element_bytes, zeroed * layer.element_bytes
