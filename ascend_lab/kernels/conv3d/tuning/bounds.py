"""Lower bounds on conv3d's predicted time, from a tiling of which only some fields are chosen.

Each is a relaxation of `timing.py`, and the tests hold them below it.
"""

from typing import NamedTuple

from ascend_lab._util.integers import ceil_div, round_up, tail
from ascend_lab._util.jit import Array, jitable
from ascend_lab.hardware.costs import Machine, bookkeeping_ns, copy_ns, l1_read_ns, launch_ns, mmad_ns
from ascend_lab.hardware.memory import least_chip_ns
from ascend_lab.kernels.conv3d.counts.axes import input_rows, real_taps
from ascend_lab.kernels.conv3d.counts.reuse import reloaded_bytes
from ascend_lab.kernels.conv3d.model.layer import BLOCK_BYTES, Layer
from ascend_lab.kernels.conv3d.model.split import block_count, channel_share, owned, pixel_share, short_group_tap
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling


class Split(NamedTuple):
    """What follows from the core split alone: the first core's share, which is the largest, and all cores' bytes.

    The bytes read leave out a short group, whose shorter K may stay in L1 where the others' does not.
    """

    launch_ns: float
    planes: float  # GEMMs of whole groups
    pixels: int
    channels: int
    k: int
    cube_cycles: float
    uniform: bool  # no short group makes its tiles differ
    row_bytes: float  # one input row, for all channels, taps and items; in pointwise mode, one pixel
    weight_bytes: float  # the weights once, for each item
    pixel_cores: int
    depth_cores: int
    active_cores: int
    written_bytes: float


@jitable
def split_of(layer: Layer, machine: Machine, t: Conv3dTiling) -> Split:
    pixels, channels = pixel_share(layer, t.m_dim), min(channel_share(layer, t.n_dim), layer.cout_opt)
    items, depths, short = ceil_div(layer.batch, t.batch_dim), ceil_div(layer.do, t.do_dim), int(layer.short_cout > 0)
    own_short, whole_groups = short * (t.group_dim == 1), layer.group_opt - short
    planes = float(items) * depths * (layer.group_opt // t.group_dim - own_short)
    k = round_up(layer.cin, 16) if layer.pointwise else layer.k
    short_k = layer.kd * short_group_tap(layer)
    short_products = float(items) * depths * own_short * ceil_div(min(channels, layer.short_cout), 16) * short_k
    cycles = (planes * ceil_div(channels, 16) * k + short_products) * ceil_div(pixels, 16) / layer.c0
    if layer.pointwise:
        row = float(layer.cin) * layer.do * layer.element_bytes * t.n_dim
        weights = float(layer.cin) * layer.cout
    else:
        row = float(layer.wi) * BLOCK_BYTES * layer.c1 * whole_groups * t.n_dim * real_taps(layer, 0, layer.do)
        weights = float(k) * round_up(layer.cout_opt, 16) * whole_groups
    pixel_cores, depth_cores = ceil_div(layer.pixels, pixels), ceil_div(layer.do, depths)
    stored_channels = layer.cout if layer.pointwise else round_up(layer.cout, layer.c0)
    return Split(
        launch_ns(machine, block_count(t)),
        planes,
        pixels,
        channels,
        k,
        cycles * layer.fractal_cycles,
        not own_short,
        row * layer.batch,
        weights * layer.element_bytes * layer.batch,
        pixel_cores,
        depth_cores,
        ceil_div(layer.batch, items) * t.group_dim * depth_cores * t.n_dim * pixel_cores,
        float(layer.batch) * layer.do * layer.pixels * stored_channels * layer.element_bytes,
    )


@jitable
def split_floor_us(layer: Layer, machine: Machine, split: Split) -> float:
    """With the cube always busy, and every operand loaded once by each core that needs it."""
    costs = machine.costs
    link = costs.gm_to_l1_nd2nz if layer.pointwise else costs.gm_to_l1
    cube = mmad_ns(machine, split.planes, split.cube_cycles) + link.latency_ns + costs.l0c_to_gm.latency_ns
    read = split.weight_bytes * split.pixel_cores * split.depth_cores
    return (split.launch_ns + max(cube, _moving_ns(layer, machine, split, read, 0.0))) / 1000


@jitable
def l0_floor_us(layer: Layer, machine: Machine, split: Split, t: Conv3dTiling, hopeful: bool) -> float:
    """Given the L0 tile, its buffers and the bypass, with no wait for L1. If `hopeful`, also for any smaller `k_l0`."""
    costs, size, bypass = machine.costs, layer.element_bytes, t.bl1_bypass
    m_tiles, n_tiles, each_tile = (
        ceil_div(split.pixels, t.m_l0),
        ceil_div(split.channels, t.n_l0),
        ceil_div(layer.k, t.k_l0),
    )
    tiles = split.planes * m_tiles * n_tiles
    steps = tiles * each_tile
    cube = mmad_ns(machine, steps, split.cube_cycles)
    input_rate, weight_rate, link = costs.l0a_bytes_per_cycle, costs.l0b_bytes_per_cycle, costs.gm_to_l1
    if layer.pointwise:
        input_rate, weight_rate, link = weight_rate, input_rate, costs.gm_to_l1_nd2nz
    input_bytes = split.planes * n_tiles * round_up(split.pixels, 16) * split.k * size
    weight_bytes = split.planes * m_tiles * round_up(split.channels, 16) * split.k * size
    if _is_padded(layer):  # then some moves are zero fills, which have no head
        to_input = l1_read_ns(machine, max(input_rate, costs.zero_fill_bytes_per_cycle), 0.0, input_bytes)
    else:
        to_input = l1_read_ns(machine, input_rate, steps, input_bytes)
    to_weights = 0.0 if bypass else l1_read_ns(machine, weight_rate, steps, weight_bytes)
    waits, moves = to_input * (not t.double_l0a) + to_weights * (not t.double_l0b), to_input + to_weights
    paced, refill = max(cube + waits, moves), moves
    if bypass:
        busy, trips = copy_ns(machine, link, steps, weight_bytes, 0.0)
        paced, refill = max(paced, busy, (cube + trips) / (1 + t.double_l0b)), max(moves, trips)

    result_bytes = split.planes * split.pixels * split.channels * size
    writes, write_trips = copy_ns(machine, costs.l0c_to_gm, tiles, result_bytes, 0.0)
    first, last, later = bookkeeping_ns(machine, 2.0) + link.latency_ns, costs.l0c_to_gm.latency_ns, 1 - 1 / tiles
    body = max(paced - (paced - cube) / steps, later * writes, cube + later * write_trips * (not t.double_l0c))
    if split.uniform and not hopeful:
        within, between = (steps - tiles) / steps, (tiles - 1) / steps
        restarts = within * (paced - cube) + between * max(paced - cube, refill * (each_tile % 2))
        body = max(body, cube + restarts, cube + within * waits + later * write_trips * (not t.double_l0c))
        first, last = first + moves / steps, write_trips / tiles
    issuing = bookkeeping_ns(machine, 2 * steps + tiles * (1 + layer.has_bias))
    return float(split.launch_ns + max(first + body, issuing, moves - last) + last) / 1000


@jitable
def l1_floor_us(
    layer: Layer, machine: Machine, split: Split, t: Conv3dTiling, resident: tuple[bool, bool], rows: Array
) -> tuple[float, float]:
    """The time and the bytes of the traffic, given the L1 blocks, the order, and which operand has all of K in L1.

    `rows` is a memo by `m_dim` and sixteenth of a block, which starts as zeros.
    """
    if resident[0]:
        sweeps = ceil_div(split.channels, t.n_bl1) if t.n_bl1 and not t.iterate_mn_order else 1
        inputs = sweeps * _rows_of_all_cores(layer, t.m_dim, t.m_al1, rows)
    else:  # each tile loads its whole block, which has at least its own rows
        inputs = ceil_div(split.channels, t.n_l0) * _rows_of_all_cores(layer, t.m_dim, t.m_l0, rows)
    if resident[1] and not t.iterate_mn_order:
        weights = float(split.pixel_cores * split.depth_cores)
    else:
        piece = t.m_al1 if resident[1] else t.m_l0
        pieces = (split.pixel_cores - 1) * ceil_div(split.pixels, piece)
        weights = float(layer.do) * (pieces + ceil_div(tail(layer.pixels, split.pixels), piece))
    inputs, weights = inputs * split.row_bytes, weights * split.weight_bytes
    reloaded = reloaded_bytes(layer, t, machine.l2_bytes, inputs, weights)
    moving = _moving_ns(layer, machine, split, inputs + weights, reloaded)
    return (split.launch_ns + moving) / 1000, inputs + weights + split.written_bytes


@jitable
def _moving_ns(layer: Layer, machine: Machine, split: Split, read: float, reloaded: float) -> float:
    link = machine.costs.gm_to_l1_nd2nz if layer.pointwise else machine.costs.gm_to_l1
    read = max(read, machine.first_read_bytes)
    shared = least_chip_ns(machine, read + split.written_bytes, reloaded)
    return max(shared, read / split.active_cores / link.sustained_gbps)


@jitable
def _is_padded(layer: Layer) -> bool:
    """In depth or height, where a whole chunk can lie in the padding."""
    return (
        layer.pad_head + layer.pad_up > 0
        or (layer.do - 1) * layer.stride_d + layer.span_d > layer.di
        or (layer.ho - 1) * layer.stride_h + layer.span_h > layer.hi
    )


@jitable
def _rows_of_all_cores(layer: Layer, m_dim: int, block: int, memo: Array) -> float:
    if layer.pointwise:
        return float(layer.pixels)
    known = block // 16 < memo.shape[1]
    if known and memo[m_dim, block // 16]:
        return float(memo[m_dim, block // 16])
    total = 0.0
    for index in range(m_dim):
        start, stop = owned(layer.pixels, pixel_share(layer, m_dim), index)
        full_rows, last_rows, _ = input_rows(layer, start, stop, block)
        total += full_rows + last_rows
    if known:
        memo[m_dim, block // 16] = total
    return total
