"""When a conv3d tiling is legal. The kernel validates nothing: these are what its addressing relies on."""

from ascend_lab._util.integers import ceil_div, round_up, tail
from ascend_lab._util.jit import jitable
from ascend_lab.kernels.conv3d.model.buffers import bias_bt_bytes, l0_live_bytes, l1_used_bytes
from ascend_lab.kernels.conv3d.model.layer import Layer, is_chunk_size, max_k_al1
from ascend_lab.kernels.conv3d.model.split import (
    block_count,
    channel_share,
    miscuts_short_group,
    pixel_share,
    straddles_short_group,
)
from ascend_lab.kernels.conv3d.tiling import SPLIT_FIELDS, Conv3dTiling

MAX_DIM = 4096  # with MAX_SIZE, keeps every product of fields within 64 bits
MAX_SIZE = 2**24
MAX_K_L0 = 4095
LOAD3D_LIMIT = 32767
RANGES = {
    **dict.fromkeys(SPLIT_FIELDS, (1, MAX_DIM)),
    **dict.fromkeys(("m_l0", "n_l0", "k_l0", "m_al1", "k_al1"), (1, MAX_SIZE)),
    **dict.fromkeys(("k_bl1", "n_bl1"), (0, MAX_SIZE)),
    "iterate_mn_order": (0, 1),
}

RULES = (
    "",
    "field_range",
    "too_many_blocks",
    "n_dim_divides",
    "group_dim_divides",
    "m_l0_align",
    "n_l0_align",
    "k_l0_align",
    "m_l0_past_share",
    "n_l0_past_share",
    "pointwise_bypass",
    "k_al1_size",
    "k_bl1_size",
    "k_l0_divides",
    "m_al1_size",
    "n_bl1_size",
    "bias_full_load_without_bias",
    "l0a_overflow",
    "l0b_overflow",
    "l0c_overflow",
    "l1_overflow",
    "bt_overflow",
    "short_group_bypass",
    "short_group_split",
)
(
    FIELD_RANGE,
    TOO_MANY_BLOCKS,
    N_DIM,
    GROUP_DIM,
    M_L0_ALIGN,
    N_L0_ALIGN,
    K_L0_ALIGN,
    M_L0_SHARE,
    N_L0_SHARE,
    POINTWISE_BYPASS,
    K_AL1,
    K_BL1,
    K_L0_DIVIDES,
    M_AL1,
    N_BL1,
    BIAS_FULL_LOAD,
    L0A,
    L0B,
    L0C,
    L1,
    BT,
    SHORT_GROUP_BYPASS,
    SHORT_GROUP_SPLIT,
) = range(1, len(RULES))

# The loops of a tiling that breaks only these are still well defined.
_COUNTABLE = (M_L0_SHARE, N_L0_SHARE, BIAS_FULL_LOAD, L0A, L0B, L0C, L1, BT, SHORT_GROUP_SPLIT)
UNCOUNTABLE = ~sum(1 << rule for rule in _COUNTABLE)


@jitable
def is_block_size(block: int, tile: int, share: int) -> bool:
    """Whether an L1 block is whole tiles, no more than cover the share, or else exactly the padded share."""
    return block == round_up(share, 16) or (0 < block < share + tile and block % tile == 0)


@jitable
def in_range(tiling: Conv3dTiling) -> bool:
    """Whether every field is within `RANGES`."""
    t = tiling
    return (
        min(t.batch_dim, t.group_dim, t.do_dim, t.n_dim, t.m_dim, t.m_l0, t.n_l0, t.k_l0, t.m_al1, t.k_al1) > 0
        and min(t.k_bl1, t.n_bl1) >= 0
        and max(t.batch_dim, t.group_dim, t.do_dim, t.n_dim, t.m_dim) <= MAX_DIM
        and max(t.m_l0, t.n_l0, t.k_l0, t.m_al1, t.k_al1, t.k_bl1, t.n_bl1) <= MAX_SIZE
        and 0 <= t.iterate_mn_order <= 1
    )


@jitable
def broken_rules(layer: Layer, tiling: Conv3dTiling) -> int:
    """A mask with a bit for each broken rule."""
    t = tiling
    if not in_range(t):
        return 1 << FIELD_RANGE
    pixels, channels = pixel_share(layer, t.m_dim), channel_share(layer, t.n_dim)
    broken = (block_count(t) > layer.cores) << TOO_MANY_BLOCKS
    broken |= (ceil_div(layer.cout_opt, 16) % t.n_dim != 0) << N_DIM
    broken |= (layer.group_opt % t.group_dim != 0) << GROUP_DIM
    broken |= (t.m_l0 % 16 != 0) << M_L0_ALIGN
    broken |= (t.n_l0 % 16 != 0) << N_L0_ALIGN
    broken |= (t.k_l0 % layer.k_unit != 0 or t.k_l0 > MAX_K_L0) << K_L0_ALIGN
    broken |= (t.m_l0 > round_up(pixels, 16)) << M_L0_SHARE
    broken |= (t.n_l0 > round_up(channels, 16)) << N_L0_SHARE
    broken |= (not is_chunk_size(layer, t.k_al1) or t.k_al1 > max_k_al1(layer)) << K_AL1
    broken |= (t.k_al1 % t.k_l0 != 0) << K_L0_DIVIDES
    broken |= (not is_block_size(t.m_al1, t.m_l0, pixels)) << M_AL1
    if t.bl1_bypass:
        broken |= layer.pointwise << POINTWISE_BYPASS | (t.k_bl1 != 0) << K_BL1 | (t.n_bl1 != 0) << N_BL1
    else:
        broken |= (not is_chunk_size(layer, t.k_bl1)) << K_BL1
        broken |= (t.k_bl1 % t.k_l0 != 0) << K_L0_DIVIDES
        broken |= (not is_block_size(t.n_bl1, t.n_l0, channels)) << N_BL1
    broken |= (t.bias_full_load > layer.has_bias) << BIAS_FULL_LOAD

    inputs, weights, accumulator = l0_live_bytes(layer, t)
    broken |= (inputs > layer.input_l0_bytes) << (L0B if layer.pointwise else L0A)
    broken |= (weights > layer.weight_l0_bytes) << (L0A if layer.pointwise else L0B)
    broken |= (accumulator > layer.l0c_bytes) << L0C
    broken |= (l1_used_bytes(layer, t) > layer.l1_bytes) << L1
    broken |= (bias_bt_bytes(layer, t) * layer.has_bias > layer.bt_bytes) << BT

    if layer.short_cin and not broken & UNCOUNTABLE:
        broken |= (t.bl1_bypass != 0 and straddles_short_group(layer, t.k_l0, t.k_al1)) << SHORT_GROUP_BYPASS
        broken |= miscuts_short_group(layer, t.n_dim, t.group_dim) << SHORT_GROUP_SPLIT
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
    return not layer.pointwise and min(t.m_al1, pixel_share(layer, t.m_dim)) - t.m_l0 > LOAD3D_LIMIT
