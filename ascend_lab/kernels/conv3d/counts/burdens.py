"""The shapes of conv3d's copies in global memory, and what they add to its traffic."""

from typing import Any

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.hardware.copy_shapes import burden_of
from ascend_lab.hardware.costs import Costs
from ascend_lab.kernels.conv3d.model.constants import BLOCK_BYTES, FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.split import pixel_share
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling


@jitable
def weight_sharers(layer: Layer, tiling: Conv3dTiling) -> int:
    """Cores that differ only in their items, depths or pixels read the same weights in step."""
    item_cores = ceil_div(layer.batch, ceil_div(layer.batch, tiling.batch_dim))
    depth_cores = ceil_div(layer.do, ceil_div(layer.do, tiling.do_dim))
    return item_cores * depth_cores * ceil_div(layer.pixels, pixel_share(layer, tiling.m_dim))


@jitable
def unshared_read_bytes(tiling: Conv3dTiling, sharers: float, inputs: float, weights: float) -> float:
    """From all cores' reads of each, in bytes. `sharers` are those of the weights."""
    return inputs / tiling.n_dim + weights / sharers


@jitable
def add_burdens(layer: Layer, tiling: Conv3dTiling, costs: Costs, sharers: float, work: ArrayRecord) -> None:
    """Takes each operand's copies to be like its mean one. `sharers` are those of the weights."""
    size, converts = layer.element_bytes, not layer.packed
    tile_m, tile_n = work.m_size / work.m_tiles, work.n_size / work.n_tiles
    weight_k = min(tiling.k_l0 if tiling.bl1_bypass else tiling.k_bl1, layer.k)
    weight_n = work.n_size / (work.n_tiles if tiling.bl1_bypass else work.n_blocks)
    if layer.packed:  # a row is some pixels, or some output channels, of one block of channels
        inputs = float(min(tiling.k_al1 // layer.slab, layer.c1)), work.input_rows * layer.wi * BLOCK_BYTES
        weights = weight_k / layer.c0, weight_n * BLOCK_BYTES
        results = tile_n / layer.c0, tile_m * BLOCK_BYTES
        input_pitch, result_pitch = layer.hi * layer.wi * BLOCK_BYTES, layer.pixels * BLOCK_BYTES
        weight_pitch = round_up(layer.cout_opt, FRACTAL_SIDE) * BLOCK_BYTES
    else:
        inputs = float(min(tiling.k_al1, layer.cin)), work.m_size / work.m_blocks * size
        weights = weight_n, float(min(weight_k, layer.cin) * size)
        results = tile_n, tile_m * size
        input_pitch = result_pitch = layer.do * layer.pixels * size
        weight_pitch = layer.cin * size
    work.input_engine_ns, work.input_charged_bytes = _for_all(
        costs, work.gm_input_bytes, inputs, input_pitch, float(tiling.n_dim), converts
    )
    work.weight_engine_ns, work.weight_charged_bytes = _for_all(
        costs, work.gm_weight_bytes, weights, weight_pitch, sharers, converts
    )
    work.result_engine_ns, work.result_charged_bytes = _for_all(
        costs, work.gm_write_bytes, results, result_pitch, 1.0, True
    )


@jitable
def _for_all(
    costs: Costs, total_bytes: float, shape: tuple[float, float], pitch_bytes: int, sharers: float, converts: bool
) -> tuple[float, float]:
    rows, row_bytes = shape
    one = burden_of(costs, max(rows, 1.0), max(round(row_bytes), 1), pitch_bytes, sharers, converts)
    return one.engine_ns * total_bytes / one.moved_bytes, one.charged_bytes * total_bytes / one.moved_bytes


@jitable
def charged_bytes(work: ArrayRecord) -> Any:
    """Of one core's work, or of an array of them."""
    return work.input_charged_bytes + work.weight_charged_bytes + work.gm_bias_bytes + work.result_charged_bytes
