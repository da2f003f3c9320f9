"""When a conv3d tiling is legal. The kernel validates nothing: these are what its addressing relies on."""

from enum import IntEnum
from types import SimpleNamespace
from typing import Any

from ascend_lab._util.integers import ceil_div, round_up, tail
from ascend_lab._util.jit import jitable
from ascend_lab.kernels.conv3d.model.buffers import in_l0a_and_l0b, l0_live_bytes, l1_used_bytes, overflows_bias_table
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE, LOAD3D_LIMIT, MAX_K_L0
from ascend_lab.kernels.conv3d.model.layer import Layer, is_chunk_size
from ascend_lab.kernels.conv3d.model.split import (
    block_count,
    channel_share,
    miscuts_short_group,
    pixel_share,
    straddles_short_group,
)
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

# These two are not the vendor's. They are chosen to keep every product of fields within 64 bits.
MAX_DIM = 4096
MAX_SIZE = 2**24


class Rule(IntEnum):
    """In lower case, a member's name is the rule's public name. A sweep reports the first rule that is broken."""

    LEGAL = 0
    FIELD_RANGE = 1
    TOO_MANY_BLOCKS = 2
    N_DIM_DIVIDES = 3
    GROUP_DIM_DIVIDES = 4
    M_L0_ALIGN = 5
    N_L0_ALIGN = 6
    K_L0_ALIGN = 7
    M_L0_PAST_SHARE = 8
    N_L0_PAST_SHARE = 9
    POINTWISE_BYPASS = 10
    K_AL1_SIZE = 11
    K_BL1_SIZE = 12
    K_L0_DIVIDES = 13
    M_AL1_SIZE = 14
    N_BL1_SIZE = 15
    BIAS_FULL_LOAD_WITHOUT_BIAS = FRACTAL_SIDE
    L0A_OVERFLOW = 17
    L0B_OVERFLOW = 18
    L0C_OVERFLOW = 19
    L1_OVERFLOW = 20
    BT_OVERFLOW = 21
    SHORT_GROUP_BYPASS = 22
    SHORT_GROUP_SPLIT = 23


# The loops of a tiling that breaks only these are still well defined.
_COUNTABLE = (
    Rule.M_L0_PAST_SHARE,
    Rule.N_L0_PAST_SHARE,
    Rule.BIAS_FULL_LOAD_WITHOUT_BIAS,
    Rule.L0A_OVERFLOW,
    Rule.L0B_OVERFLOW,
    Rule.L0C_OVERFLOW,
    Rule.L1_OVERFLOW,
    Rule.BT_OVERFLOW,
    Rule.SHORT_GROUP_SPLIT,
)
UNCOUNTABLE = ~sum(1 << rule for rule in _COUNTABLE)


@jitable
def _fields_with_ranges(t: Any) -> tuple[tuple[Any, int, int], ...]:
    """Each number of a tiling, with its least and its greatest value."""
    return (
        (t.batch_dim, 1, MAX_DIM),
        (t.group_dim, 1, MAX_DIM),
        (t.do_dim, 1, MAX_DIM),
        (t.n_dim, 1, MAX_DIM),
        (t.m_dim, 1, MAX_DIM),
        (t.m_l0, 1, MAX_SIZE),
        (t.n_l0, 1, MAX_SIZE),
        (t.k_l0, 1, MAX_SIZE),
        (t.m_al1, 1, MAX_SIZE),
        (t.k_al1, 1, MAX_SIZE),
        (t.k_bl1, 0, MAX_SIZE),
        (t.n_bl1, 0, MAX_SIZE),
        (t.iterate_mn_order, 0, 1),
    )


# Compiled code cannot look up a field by name. So the table is a function, read here with names in place of values.
_FIELD_NAMES = SimpleNamespace(**{name: name for name in Conv3dTiling.fields()})
RANGES: dict[str, tuple[int, int]] = {name: (low, high) for name, low, high in _fields_with_ranges(_FIELD_NAMES)}


@jitable
def is_block_size(block: int, tile: int, share: int) -> bool:
    """Whether an L1 block is whole tiles, no more than cover the share, or else exactly the padded share."""
    return block == round_up(share, FRACTAL_SIDE) or (0 < block < share + tile and block % tile == 0)


@jitable
def in_range(tiling: Conv3dTiling) -> bool:
    inside = True
    for value, low, high in _fields_with_ranges(tiling):
        inside &= low <= value <= high
    return inside


@jitable
def _bit(rule: Rule, is_broken: bool) -> int:
    return 1 << rule if is_broken else 0


@jitable
def broken_rules(layer: Layer, tiling: Conv3dTiling) -> int:
    """A mask with a bit for each broken rule."""
    t = tiling
    if not in_range(t):
        return _bit(Rule.FIELD_RANGE, True)
    pixels, channels = pixel_share(layer, t.m_dim), channel_share(layer, t.n_dim)
    broken = _bit(Rule.TOO_MANY_BLOCKS, block_count(t) > layer.cores)
    broken |= _bit(Rule.N_DIM_DIVIDES, ceil_div(layer.cout_opt, FRACTAL_SIDE) % t.n_dim != 0)
    broken |= _bit(Rule.GROUP_DIM_DIVIDES, layer.group_opt % t.group_dim != 0)

    broken |= _bit(Rule.M_L0_ALIGN, t.m_l0 % FRACTAL_SIDE != 0)
    broken |= _bit(Rule.N_L0_ALIGN, t.n_l0 % FRACTAL_SIDE != 0)
    broken |= _bit(Rule.K_L0_ALIGN, t.k_l0 % layer.k_unit != 0 or t.k_l0 > MAX_K_L0)
    broken |= _bit(Rule.M_L0_PAST_SHARE, t.m_l0 > round_up(pixels, FRACTAL_SIDE))
    broken |= _bit(Rule.N_L0_PAST_SHARE, t.n_l0 > round_up(channels, FRACTAL_SIDE))

    broken |= _bit(Rule.K_AL1_SIZE, not is_chunk_size(layer, t.k_al1) or t.k_al1 > layer.max_k_al1)
    broken |= _bit(Rule.K_L0_DIVIDES, t.k_al1 % t.k_l0 != 0)
    broken |= _bit(Rule.M_AL1_SIZE, not is_block_size(t.m_al1, t.m_l0, pixels))
    if t.bl1_bypass:
        broken |= _bit(Rule.POINTWISE_BYPASS, not layer.can_bypass)
        broken |= _bit(Rule.K_BL1_SIZE, t.k_bl1 != 0)
        broken |= _bit(Rule.N_BL1_SIZE, t.n_bl1 != 0)
    else:
        broken |= _bit(Rule.K_BL1_SIZE, not is_chunk_size(layer, t.k_bl1))
        broken |= _bit(Rule.K_L0_DIVIDES, t.k_bl1 % t.k_l0 != 0)
        broken |= _bit(Rule.N_BL1_SIZE, not is_block_size(t.n_bl1, t.n_l0, channels))
    broken |= _bit(Rule.BIAS_FULL_LOAD_WITHOUT_BIAS, bool(t.bias_full_load) and not layer.has_bias)

    inputs, weights, accumulator = l0_live_bytes(layer, t)
    l0a_excess, l0b_excess = in_l0a_and_l0b(layer, inputs - layer.input_l0_bytes, weights - layer.weight_l0_bytes)
    broken |= _bit(Rule.L0A_OVERFLOW, l0a_excess > 0)
    broken |= _bit(Rule.L0B_OVERFLOW, l0b_excess > 0)
    broken |= _bit(Rule.L0C_OVERFLOW, accumulator > layer.l0c_bytes)
    broken |= _bit(Rule.L1_OVERFLOW, l1_used_bytes(layer, t) > layer.l1_bytes)
    broken |= _bit(Rule.BT_OVERFLOW, overflows_bias_table(layer, t))

    if layer.short_cin and not broken & UNCOUNTABLE:
        broken |= _bit(Rule.SHORT_GROUP_BYPASS, bool(t.bl1_bypass) and straddles_short_group(layer, t.k_l0, t.k_al1))
        broken |= _bit(Rule.SHORT_GROUP_SPLIT, miscuts_short_group(layer, t.n_dim, t.group_dim))
    return broken


@jitable
def ends_on_a_lone_tile(extent: int, share: int, block: int, tile: int) -> bool:
    """Defect Q1 along one side: some core's last block has one tile, while its others have several."""
    last = tail(extent, share)
    return share > block > tile >= tail(share, block) or last > block > tile >= tail(last, block)


@jitable
def has_stale_tile_count(layer: Layer, t: Conv3dTiling) -> bool:
    pixels, channels = pixel_share(layer, t.m_dim), channel_share(layer, t.n_dim)
    in_m = ends_on_a_lone_tile(layer.pixels, pixels, t.m_al1, t.m_l0)
    return in_m or ends_on_a_lone_tile(layer.cout_opt, channels, t.n_bl1, t.n_l0)


@jitable
def passes_load3d_limit(layer: Layer, t: Conv3dTiling) -> bool:
    last_tile_start = min(t.m_al1, pixel_share(layer, t.m_dim)) - t.m_l0
    return bool(layer.packed) and last_tile_start > LOAD3D_LIMIT
