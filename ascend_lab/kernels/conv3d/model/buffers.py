"""The on-chip buffers that a conv3d tiling claims."""

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import jitable
from ascend_lab.kernels.base.scores import CORE_MEMORIES, BufferUse
from ascend_lab.kernels.conv3d.model.constants import (
    ACCUMULATOR_BYTES,
    BIAS_TABLE_UNIT_BYTES,
    BLOCK_BYTES,
    FRACTAL_SIDE,
)
from ascend_lab.kernels.conv3d.model.layer import Layer, reserved_rows, row_window
from ascend_lab.kernels.conv3d.model.split import channel_share, pixel_share
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

MEMORIES = CORE_MEMORIES["cube"]


@jitable
def buffer_count(doubled: int) -> int:
    return 2 if doubled else 1


@jitable
def input_bytes(layer: Layer, k: int, pixels: int) -> int:
    """L1 space for `k` of the input behind so many output pixels."""
    if layer.packed:
        return BLOCK_BYTES * (k // layer.slab) * reserved_rows(layer, pixels) * layer.wi
    return k * pixels * layer.element_bytes


@jitable
def al1_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    share = pixel_share(layer, tiling.m_dim)
    if layer.packed:
        k, pixels = tiling.k_al1, min(tiling.m_al1, share)
    else:  # the load pads both sides to whole fractals
        k = round_up(tiling.k_al1, FRACTAL_SIDE)
        pixels = tiling.m_al1 if tiling.m_al1 < share else round_up(share, FRACTAL_SIDE)
    return input_bytes(layer, k, pixels)


@jitable
def bl1_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    return 0 if tiling.bl1_bypass else round_up(layer.element_bytes * tiling.n_bl1 * tiling.k_bl1, BLOCK_BYTES)


@jitable
def bias_l1_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    """Reserved with or without a bias."""
    channels = round_up(channel_share(layer, tiling.n_dim), FRACTAL_SIDE) if tiling.bias_full_load else tiling.n_l0
    return round_up(channels * layer.bias_slot_bytes, BLOCK_BYTES)


@jitable
def bias_bt_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    """Reserved with or without a bias."""
    return round_up(ACCUMULATOR_BYTES * tiling.n_l0, BIAS_TABLE_UNIT_BYTES) if layer.has_bias_table else 0


@jitable
def overflows_bias_table(layer: Layer, tiling: Conv3dTiling) -> bool:
    """Without a bias the buffer is never touched, so its size does no harm."""
    return bool(layer.has_bias) and bias_bt_bytes(layer, tiling) > layer.bt_bytes


@jitable
def l1_used_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    inputs = buffer_count(tiling.double_al1) * al1_bytes(layer, tiling)
    weights = buffer_count(tiling.double_bl1) * bl1_bytes(layer, tiling)
    return inputs + weights + bias_l1_bytes(layer, tiling)


@jitable
def l0_live_bytes(layer: Layer, tiling: Conv3dTiling) -> tuple[int, int, int]:
    """What the input, the weights and the accumulator need of their L0 memories, double buffering included."""
    step_bytes = tiling.k_l0 * layer.element_bytes
    return (
        buffer_count(tiling.double_l0a) * tiling.m_l0 * step_bytes,
        buffer_count(tiling.double_l0b) * tiling.n_l0 * step_bytes,
        buffer_count(tiling.double_l0c) * tiling.m_l0 * tiling.n_l0 * ACCUMULATOR_BYTES,
    )


@jitable
def in_l0a_and_l0b(layer: Layer, of_input: int, of_weights: int) -> tuple[int, int]:
    """A figure of each operand, in the order of the physical memories that hold them."""
    return (of_weights, of_input) if layer.transposed else (of_input, of_weights)


@jitable
def memory_used_bytes(layer: Layer, tiling: Conv3dTiling) -> tuple[int, int, int, int, int]:
    """By `MEMORIES`. The kernel claims L0A and L0B whole, so they show more only when the tiles overflow."""
    inputs, weights, accumulator = l0_live_bytes(layer, tiling)
    l0a, l0b = in_l0a_and_l0b(layer, max(inputs, layer.input_l0_bytes), max(weights, layer.weight_l0_bytes))
    return l1_used_bytes(layer, tiling), l0a, l0b, accumulator, bias_bt_bytes(layer, tiling)


def memory_capacity_bytes(layer: Layer) -> tuple[int, int, int, int, int]:
    """By `MEMORIES`."""
    l0a, l0b = in_l0a_and_l0b(layer, layer.input_l0_bytes, layer.weight_l0_bytes)
    return layer.l1_bytes, l0a, l0b, layer.l0c_bytes, layer.bt_bytes


def buffers(layer: Layer, tiling: Conv3dTiling) -> list[BufferUse]:
    live_inputs, live_weights, _ = l0_live_bytes(layer, tiling)
    input_memory, weight_memory = ("L0B", "L0A") if layer.transposed else ("L0A", "L0B")
    al1, bl1, tile = al1_bytes(layer, tiling), bl1_bytes(layer, tiling), ACCUMULATOR_BYTES * tiling.m_l0 * tiling.n_l0
    bias_l1, bias_bt = bias_l1_bytes(layer, tiling), bias_bt_bytes(layer, tiling)
    live_channels = min(tiling.n_bl1, round_up(channel_share(layer, tiling.n_dim), FRACTAL_SIDE))
    live_bl1 = layer.element_bytes * live_channels * tiling.k_bl1
    return [
        BufferUse("al1", "L1", buffer_count(tiling.double_al1), al1, min(al1, _live_al1_bytes(layer, tiling))),
        BufferUse("bl1", "L1", 0 if tiling.bl1_bypass else buffer_count(tiling.double_bl1), bl1, min(bl1, live_bl1)),
        BufferUse("biasL1", "L1", 1, bias_l1, bias_l1 if layer.has_bias else 0),
        BufferUse("biasBT", "BT", 1 if layer.has_bias_table else 0, bias_bt, bias_bt if layer.has_bias else 0),
        BufferUse("cl0", "L0C", buffer_count(tiling.double_l0c), tile, tile),
        BufferUse("l0a", input_memory, 1, layer.input_l0_bytes, live_inputs),
        BufferUse("l0b", weight_memory, 1, layer.weight_l0_bytes, live_weights),
    ]


def _live_al1_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    """The largest input load of any core. The buffer always allows for a block that starts late in a row."""
    has_blocks = tiling.m_al1 > 0 and 0 < tiling.m_dim <= layer.cores and layer.pixels < 2**31
    if not (layer.packed and has_blocks):
        return al1_bytes(layer, tiling)
    share = pixel_share(layer, tiling.m_dim)
    block = min(tiling.m_al1, share)
    # A block's place in its row repeats after `wo` blocks, and padding clips only the first and last rows.
    clipped_blocks = ceil_div(ceil_div(layer.pad_up, layer.stride_h) * layer.wo, tiling.m_al1)
    offsets = np.arange(min(ceil_div(share, tiling.m_al1), layer.wo + clipped_blocks)) * block
    core_start = np.arange(tiling.m_dim)[:, None] * share
    start = core_start + offsets
    stop = np.minimum(start + block, np.minimum(core_start + share, layer.pixels))
    top, bottom = np.clip(row_window(layer, start, stop), 0, layer.hi)
    return BLOCK_BYTES * (tiling.k_al1 // layer.slab) * int((bottom - top)[start < stop].max()) * layer.wi
