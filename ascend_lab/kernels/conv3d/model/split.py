"""The multi-core split: which block owns which outputs, and what a short last group changes."""

from typing import NamedTuple

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import jitable
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.tiling import SPLIT_FIELDS, Conv3dTiling


class KSizes(NamedTuple):
    """The lengths into which one fused group's reduction is cut."""

    tap: int
    input_chunk: int
    weight_chunk: int  # 0 under bypass
    step: int


@jitable
def block_count(tiling: Conv3dTiling) -> int:
    return tiling.batch_dim * tiling.group_dim * tiling.do_dim * tiling.n_dim * tiling.m_dim


@jitable
def owned(extent: int, share: int, index: int) -> tuple[int, int]:
    """Start and stop of one core's range. Remainders are not spread, so the last ranges may be empty."""
    return min(index * share, extent), min((index + 1) * share, extent)


@jitable
def pixel_share(layer: Layer, m_dim: int) -> int:
    return ceil_div(layer.pixels, m_dim)


@jitable
def channel_share(layer: Layer, n_dim: int) -> int:
    return layer.cout_opt if n_dim == 1 else ceil_div(round_up(layer.cout_opt, FRACTAL_SIDE), n_dim)


@jitable
def short_group_width(layer: Layer, n_dim: int, group_dim: int, n_index: int) -> int:
    """Channels that the vendor's kernel computes in a short last group, which is not always what it owns."""
    share, groups = channel_share(layer, n_dim), ceil_div(layer.group_opt, group_dim)
    start = n_index * share
    if start >= layer.short_cout:
        return 0
    reaches_end = n_index == n_dim - 1 or start + groups * share >= (groups - 1) * layer.cout_opt + layer.short_cout
    return layer.short_cout % share if reaches_end and layer.short_cout % share else share


@jitable
def miscuts_short_group(layer: Layer, n_dim: int, group_dim: int) -> bool:
    """Defect Q3: some core's width in the short group is not its share of the channels that exist."""
    for n_index in range(n_dim if layer.short_cout else 0):
        start, stop = owned(layer.short_cout, channel_share(layer, n_dim), n_index)
        if short_group_width(layer, n_dim, group_dim, n_index) != stop - start:
            return True
    return False


@jitable
def short_group_tap(layer: Layer) -> int:
    """K of one depth tap in the short last group."""
    return ceil_div(layer.short_cin, layer.c0) * layer.slab


@jitable
def short_group_chunk(layer: Layer, chunk: int) -> int:
    """What `k_al1` or `k_bl1` becomes in the short last group."""
    tap, taps = short_group_tap(layer), ceil_div(chunk, layer.c1 * layer.slab)
    if taps > 1 or tap <= chunk:
        return taps * tap
    return chunk if tap % chunk == 0 else layer.slab


@jitable
def k_sizes(layer: Layer, tiling: Conv3dTiling, short: bool) -> KSizes:
    """In a whole group they are the tiling's. The kernel derives them again for a short last group."""
    if not short:
        return KSizes(layer.c1 * layer.slab, tiling.k_al1, tiling.k_bl1, tiling.k_l0)
    tap, input_chunk = short_group_tap(layer), short_group_chunk(layer, tiling.k_al1)
    if tiling.bl1_bypass:
        return KSizes(tap, input_chunk, 0, tiling.k_l0)
    weight_chunk = short_group_chunk(layer, tiling.k_bl1)
    step_divides = input_chunk % tiling.k_l0 == 0 and weight_chunk % tiling.k_l0 == 0
    return KSizes(tap, input_chunk, weight_chunk, tiling.k_l0 if step_divides else layer.c0)


@jitable
def straddles_short_group(layer: Layer, k_l0: int, k_al1: int) -> bool:
    """Defect Q2: under bypass `k_l0` is not derived again for the short group, and its steps go astray."""
    if not layer.short_cin:
        return False
    tap, chunk = short_group_tap(layer), short_group_chunk(layer, k_al1)
    aligned = tap % k_l0 == 0 and chunk % k_l0 == 0
    return not (tap == layer.c1 * layer.slab or aligned or chunk == layer.kd * tap <= k_l0)


def block_ranges(layer: Layer, tiling: Conv3dTiling, block: int) -> list[range]:
    """A block's batch items, fused groups, output depths, channels of each group, and pixels."""
    extents, ranges = (layer.batch, layer.group_opt, layer.do, layer.cout_opt, layer.pixels), []
    for name, extent in zip(SPLIT_FIELDS[::-1], extents[::-1], strict=True):
        cores = getattr(tiling, name)
        block, index = divmod(block, cores)
        share = channel_share(layer, cores) if name == "n_dim" else ceil_div(extent, cores)
        ranges.append(range(*owned(extent, share, index)))
    return ranges[::-1]


def shares(layer: Layer, tiling: Conv3dTiling) -> Shares:
    """The outputs that each block is meant to write; Q3 is reported, not imitated."""
    rows = []
    for block in range(block_count(tiling)):
        items, groups, depths, channels, pixels = block_ranges(layer, tiling, block)
        if not (items and depths and pixels):
            continue
        box = (block, depths.start, depths.stop, pixels.start, pixels.stop, items.start, items.stop)
        run = len(groups) if tiling.n_dim == 1 else 1  # whole groups adjoin
        for group in groups[::run]:
            start, stop = group * layer.cout_opt + channels.start, (group + run - 1) * layer.cout_opt + channels.stop
            if start < layer.cout:
                rows.append((*box, start, min(stop, layer.cout)))
    return Shares.from_rows(
        {"depth": layer.do, "pixel": layer.pixels, "batch": layer.batch, "channel": layer.cout}, rows
    )
