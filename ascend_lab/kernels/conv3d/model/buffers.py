"""The on-chip buffers that a conv3d tiling claims."""

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import jitable
from ascend_lab.kernels.base.scores import BufferUse
from ascend_lab.kernels.conv3d.model.layer import BLOCK_BYTES, Layer, reserved_rows
from ascend_lab.kernels.conv3d.model.split import channel_share, pixel_share
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

MEMORIES = ("L1", "L0A", "L0B", "L0C", "BT")


@jitable
def input_bytes(layer: Layer, k: int, pixels: int) -> int:
    """L1 space for `k` of the input behind so many output pixels."""
    if layer.pointwise:
        return k * pixels * layer.element_bytes
    return BLOCK_BYTES * (k // layer.slab) * reserved_rows(layer, pixels) * layer.wi


@jitable
def bias_bytes(layer: Layer, channels: int) -> int:
    """Pointwise mode gives each bias value a whole block, to add it with a matrix product."""
    return channels * layer.bias_element_bytes * (8 if layer.pointwise else 1)


@jitable
def al1_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    share = pixel_share(layer, tiling.m_dim)
    if layer.pointwise:
        return input_bytes(
            layer, round_up(tiling.k_al1, 16), tiling.m_al1 if tiling.m_al1 < share else round_up(share, 16)
        )
    return input_bytes(layer, tiling.k_al1, min(tiling.m_al1, share))


@jitable
def bl1_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    return 0 if tiling.bl1_bypass else round_up(layer.element_bytes * tiling.n_bl1 * tiling.k_bl1, BLOCK_BYTES)


@jitable
def bias_l1_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    """Reserved with or without a bias."""
    channels = round_up(channel_share(layer, tiling.n_dim), 16) if tiling.bias_full_load else tiling.n_l0
    return round_up(bias_bytes(layer, channels), BLOCK_BYTES)


@jitable
def bias_bt_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    return 0 if layer.pointwise else round_up(4 * tiling.n_l0, 64)


@jitable
def l1_used_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    operands = (1 + tiling.double_al1) * al1_bytes(layer, tiling) + (1 + tiling.double_bl1) * bl1_bytes(layer, tiling)
    return operands + bias_l1_bytes(layer, tiling)


@jitable
def l0_live_bytes(layer: Layer, tiling: Conv3dTiling) -> tuple[int, int, int]:
    """What the input, the weights and the accumulator need of their L0 memories, double buffering included."""
    step_bytes = tiling.k_l0 * layer.element_bytes
    return (
        (1 + tiling.double_l0a) * tiling.m_l0 * step_bytes,
        (1 + tiling.double_l0b) * tiling.n_l0 * step_bytes,
        (1 + tiling.double_l0c) * tiling.m_l0 * tiling.n_l0 * 4,
    )


@jitable
def memory_used_bytes(layer: Layer, tiling: Conv3dTiling) -> tuple[int, int, int, int, int]:
    """By `MEMORIES`. The kernel claims L0A and L0B whole, so they show more only when the tiles overflow."""
    inputs, weights, accumulator = l0_live_bytes(layer, tiling)
    inputs, weights = max(inputs, layer.input_l0_bytes), max(weights, layer.weight_l0_bytes)
    l0a, l0b = (weights, inputs) if layer.pointwise else (inputs, weights)
    return l1_used_bytes(layer, tiling), l0a, l0b, accumulator, bias_bt_bytes(layer, tiling)


def buffers(layer: Layer, tiling: Conv3dTiling) -> list[BufferUse]:
    live_inputs, live_weights, _ = l0_live_bytes(layer, tiling)
    input_memory, weight_memory = ("L0B", "L0A") if layer.pointwise else ("L0A", "L0B")
    al1, bl1, tile = al1_bytes(layer, tiling), bl1_bytes(layer, tiling), 4 * tiling.m_l0 * tiling.n_l0
    bias_l1, bias_bt = bias_l1_bytes(layer, tiling), bias_bt_bytes(layer, tiling)
    live_bl1 = layer.element_bytes * min(tiling.n_bl1, round_up(channel_share(layer, tiling.n_dim), 16)) * tiling.k_bl1
    return [
        BufferUse("al1", "L1", 1 + tiling.double_al1, al1, min(al1, _live_al1_bytes(layer, tiling))),
        BufferUse("bl1", "L1", 0 if tiling.bl1_bypass else 1 + tiling.double_bl1, bl1, min(bl1, live_bl1)),
        BufferUse("biasL1", "L1", 1, bias_l1, bias_l1 * layer.has_bias),
        BufferUse("biasBT", "BT", int(not layer.pointwise), bias_bt, bias_bt * layer.has_bias),
        BufferUse("cl0", "L0C", 1 + tiling.double_l0c, tile, tile),
        BufferUse("l0a", input_memory, 1, layer.input_l0_bytes, live_inputs),
        BufferUse("l0b", weight_memory, 1, layer.weight_l0_bytes, live_weights),
    ]


def _live_al1_bytes(layer: Layer, tiling: Conv3dTiling) -> int:
    """The largest input load of any core. The buffer always allows for a block that starts late in a row."""
    if layer.pointwise or not (tiling.m_al1 > 0 and 0 < tiling.m_dim <= layer.cores and layer.pixels < 2**31):
        return al1_bytes(layer, tiling)
    share = pixel_share(layer, tiling.m_dim)
    # A block's place in its row repeats after `wo` blocks, and padding clips only the first and last rows.
    clipped = ceil_div(ceil_div(layer.pad_up, layer.stride_h) * layer.wo, tiling.m_al1)
    offsets = np.arange(min(ceil_div(share, tiling.m_al1), layer.wo + clipped)) * min(tiling.m_al1, share)
    core_start = np.arange(tiling.m_dim)[:, None] * share
    start = core_start + offsets
    stop = np.minimum(start + min(tiling.m_al1, share), np.minimum(core_start + share, layer.pixels))
    top = np.clip(start // layer.wo * layer.stride_h - layer.pad_up, 0, layer.hi)
    bottom = np.clip((stop - 1) // layer.wo * layer.stride_h + layer.span_h - layer.pad_up, 0, layer.hi)
    return BLOCK_BYTES * (tiling.k_al1 // layer.slab) * int((bottom - top)[start < stop].max()) * layer.wi
