"""What one core moves and multiplies, counted in closed form.

A core makes one pass for each of its batch items and fused groups, and keeps nothing between passes.
Counts are floats so that they cannot overflow; they are exact below 2**53.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.kernels.conv3d.counts.axes import Depths, Pixels
from ascend_lab.kernels.conv3d.model.constants import BIAS_TABLE_UNIT_BYTES, BLOCK_BYTES, FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.l1_loads import Reload, load_count, overreads, reloads
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.split import k_sizes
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
_FOR_TIMING = (
    "cores",  # how many do this same work
    "input_loads",  # chunks, with those that lie in the padding
    "weight_loads",  # chunks, or steps under bypass
    "bias_loads",
    "steps",
    "odd_tiles",  # tiles with an odd count of steps
    "l1_weight_zero_bytes",
    "l0_bias_bytes",
    "mmad_cycles",
)
# For each side: its tiles, then the last tile's size and its L1 load, as ratios to the side's mean.
_TILE_SHAPES = ("m_tiles", "last_m_tile", "last_input_load", "n_tiles", "last_n_tile", "last_weight_load")
_COPY_SHAPES = ("m_size", "m_blocks", "n_size", "n_blocks", "input_rows")  # the last is a block's mean
_BURDENS = [f"{each}_{part}" for each in ("input", "weight", "result") for part in ("engine_ns", "charged_bytes")]
WORK = np.dtype([(name, np.float64) for name in (*SHOWN, *_FOR_TIMING, *_TILE_SHAPES, *_COPY_SHAPES, *_BURDENS)])
_BIAS_PRODUCT_CYCLES = 2  # the product of the bias and ones is in float32, and never in HF32


class Cut(NamedTuple):
    """A core's pixels or channels, cut into L1 blocks and those into L0 tiles."""

    size: int
    tiles: int
    full_blocks: int  # all but the last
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
    input_reload: Reload
    weight_reload: Reload
    overreads: bool


@jitable
def cut(size: int, block: int, tile: int) -> Cut:
    full_blocks = (size - 1) // block
    last_block = size - full_blocks * block
    full_block_tiles, last_block_tiles = ceil_div(block, tile), ceil_div(last_block, tile)
    tiles = full_blocks * full_block_tiles + last_block_tiles
    return Cut(size, tiles, full_blocks, full_block_tiles, last_block, last_block_tiles)


@jitable
def pass_of(layer: Layer, tiling: Conv3dTiling, width: int, short: bool) -> Pass:
    sizes = k_sizes(layer, tiling, short)
    k = layer.kd * sizes.tap
    input_reload, weight_reload = reloads(tiling, sizes.input_chunk == k, sizes.weight_chunk == k)
    return Pass(
        n=cut(width, width if tiling.bl1_bypass else tiling.n_bl1, tiling.n_l0),
        tap=sizes.tap,
        steps=ceil_div(k, sizes.step),
        input_chunks=ceil_div(k, sizes.input_chunk),
        weight_chunks=ceil_div(k, sizes.weight_chunk),
        input_reload=input_reload,
        weight_reload=weight_reload,
        overreads=overreads(layer, tiling, width, sizes.tap),
    )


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
    """Adds so many equal passes to `work`. A *plane* is one output depth of one pass, which is one GEMM."""
    n, element_bytes = group.n, layer.element_bytes
    planes = passes * depths.size
    tiles = planes * m.tiles * n.tiles
    padded_m, padded_n = round_up(m.size, FRACTAL_SIDE), round_up(n.size, FRACTAL_SIDE)
    k = layer.kd * group.tap if layer.packed else round_up(layer.k, FRACTAL_SIDE)
    if not work.steps:  # the first kind of pass stands for all
        _describe_tiles(layer, tiling, m, n, pixels, work)

    # Every step moves both operands to L0 anew. A step of a chunk that lies in the padding fills L0 with zeros.
    _add_input_loads(layer, tiling, group, m, pixels, depths, passes, work)
    l0_input_bytes = planes * n.tiles * padded_m * k * element_bytes
    void_by_rows = float(pixels.void_pixels) * layer.kd * depths.size
    void_by_depth = float(padded_m - pixels.void_pixels) * depths.void_taps
    l0_void_bytes = passes * n.tiles * (void_by_rows + void_by_depth) * group.tap * element_bytes
    work.l0_input_zero_bytes += l0_void_bytes
    work.l0_input_bytes += l0_input_bytes - l0_void_bytes

    l0_weight_bytes = planes * m.tiles * padded_n * k * element_bytes
    if tiling.bl1_bypass:
        work.gm_weight_bytes += l0_weight_bytes
        work.weight_loads += tiles * group.steps
    else:
        work.l0_weight_bytes += l0_weight_bytes
        _add_weight_loads(layer, tiling, group, m, float(depths.size), passes, work)

    result_fractals = planes * (padded_m // FRACTAL_SIDE) * (padded_n // FRACTAL_SIDE)
    work.steps += tiles * group.steps
    if group.steps % 2:
        work.odd_tiles += tiles
    work.mmad_calls += tiles * group.steps
    work.mmad_fractals += result_fractals * k / layer.c0
    work.mmad_cycles += result_fractals * k / layer.c0 * layer.fractal_cycles
    work.fixpipe_calls += tiles
    work.gm_write_bytes += planes * m.size * round_up(n.size, layer.stored_channel_block) * element_bytes
    if layer.has_bias:
        _add_bias(layer, tiling, m, n, passes, planes, work)


@jitable
def _add_bias(
    layer: Layer, tiling: Conv3dTiling, m: Cut, n: Cut, passes: float, planes: float, work: ArrayRecord
) -> None:
    tiles = planes * m.tiles * n.tiles
    padded_m, padded_n = round_up(m.size, FRACTAL_SIDE), round_up(n.size, FRACTAL_SIDE)
    value_bytes = layer.bias_element_bytes
    if tiling.bias_full_load:
        work.bias_loads += passes
        work.gm_bias_bytes += passes * n.size * value_bytes
    else:
        work.bias_loads += tiles
        work.gm_bias_bytes += planes * m.tiles * (n.size if layer.has_bias_table else padded_n) * value_bytes

    if layer.has_bias_table:
        last_tile = padded_n - (n.tiles - 1) * tiling.n_l0
        full_tiles_bytes = (n.tiles - 1) * round_up(tiling.n_l0 * value_bytes, BIAS_TABLE_UNIT_BYTES)
        last_tile_bytes = round_up(last_tile * value_bytes, BIAS_TABLE_UNIT_BYTES)
        work.l0_bias_bytes += planes * m.tiles * (full_tiles_bytes + last_tile_bytes)
    else:  # each tile multiplies a block of bias for each channel by a block of ones for each pixel
        result_fractals = planes * (padded_m // FRACTAL_SIDE) * (padded_n // FRACTAL_SIDE)
        work.l0_bias_bytes += planes * BLOCK_BYTES * (m.tiles * padded_n + n.tiles * padded_m)
        work.mmad_calls += tiles
        work.mmad_fractals += result_fractals
        work.mmad_cycles += _BIAS_PRODUCT_CYCLES * result_fractals


@jitable
def _describe_tiles(layer: Layer, tiling: Conv3dTiling, m: Cut, n: Cut, pixels: Pixels, work: ArrayRecord) -> None:
    """How the last tile along each side, and the load behind it, compare with the mean of that side."""
    padded_m, padded_n = round_up(m.size, FRACTAL_SIDE), round_up(n.size, FRACTAL_SIDE)
    work.m_tiles, work.last_m_tile = m.tiles, (padded_m - (m.tiles - 1) * tiling.m_l0) * m.tiles / padded_m
    work.n_tiles, work.last_n_tile = n.tiles, (padded_n - (n.tiles - 1) * tiling.n_l0) * n.tiles / padded_n
    work.m_size, work.m_blocks = m.size, m.full_blocks + 1
    work.n_size, work.n_blocks = padded_n if layer.packed else n.size, n.full_blocks + 1
    work.input_rows = (pixels.full_block_rows + pixels.last_block_rows) / work.m_blocks

    # A load belongs to one tile only if every block is one tile. Otherwise all loads count as the mean.
    if m.tiles > m.full_blocks + 1:
        work.last_input_load = 1.0
    elif layer.packed:
        all_rows = max(pixels.full_block_rows + pixels.last_block_rows, 1)
        work.last_input_load = pixels.last_block_rows * m.tiles / all_rows
    else:
        work.last_input_load = work.last_m_tile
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
    partners, n_tiles = float(group.n.full_blocks + 1), float(group.n.tiles)
    # At each depth, the loads of each full block and of the last.
    full_loads = passes * load_count(group.input_reload, partners, n_tiles * m.full_block_tiles)
    last_loads = passes * load_count(group.input_reload, partners, n_tiles * m.last_block_tiles)
    work.input_loads += (full_loads * m.full_blocks + last_loads) * depths.size * group.input_chunks
    if layer.packed:
        rows = full_loads * pixels.full_block_rows + last_loads * pixels.last_block_rows
        tap_bytes = rows * layer.wi * BLOCK_BYTES * group.tap / layer.slab
        zeroed_taps = layer.kd * depths.size - depths.real_taps - depths.void_taps  # padding, in a chunk that is loaded
        work.gm_input_bytes += tap_bytes * depths.real_taps
        work.l1_input_zero_bytes += tap_bytes * zeroed_taps
    else:
        loaded, zeroed = _matrix_bytes(layer, m, full_loads, last_loads, tiling.k_al1, group.input_chunks)
        work.gm_input_bytes += loaded * depths.size
        work.l1_input_zero_bytes += zeroed * depths.size


@jitable
def _add_weight_loads(
    layer: Layer, tiling: Conv3dTiling, group: Pass, m: Cut, depths: float, passes: float, work: ArrayRecord
) -> None:
    n, partners, m_tiles = group.n, depths * (m.full_blocks + 1), depths * m.tiles
    full_loads = passes * load_count(group.weight_reload, partners, m_tiles * n.full_block_tiles)
    last_loads = passes * load_count(group.weight_reload, partners, m_tiles * n.last_block_tiles)
    work.weight_loads += (full_loads * n.full_blocks + last_loads) * group.weight_chunks
    if layer.packed:
        last_width = tiling.n_bl1 if group.overreads else round_up(n.last_block, FRACTAL_SIDE)
        channels = full_loads * (n.size - n.last_block) + last_loads * last_width
        work.gm_weight_bytes += channels * layer.kd * group.tap * layer.element_bytes
    else:
        loaded, zeroed = _matrix_bytes(layer, n, full_loads, last_loads, tiling.k_bl1, group.weight_chunks)
        work.gm_weight_bytes += loaded
        work.l1_weight_zero_bytes += zeroed


@jitable
def _matrix_bytes(
    layer: Layer, side: Cut, full_loads: float, last_loads: float, chunk: int, chunks: int
) -> tuple[float, float]:
    """Bytes loaded of an operand that is not packed, and bytes zeroed first: the last block, and each last chunk."""
    full, padded_k = full_loads * (side.size - side.last_block), round_up(layer.cin, FRACTAL_SIDE)
    loaded = (full + last_loads * side.last_block) * layer.cin
    zeroed = full * (padded_k - (chunks - 1) * chunk) + last_loads * round_up(side.last_block, FRACTAL_SIDE) * padded_k
    return loaded * layer.element_bytes, zeroed * layer.element_bytes
