"""Lower bounds on conv3d's predicted time, from a tiling of which only some fields are chosen.

Each is a relaxation of `timing.py`, and the tests hold them below it.
"""

from typing import NamedTuple

from ascend_lab._util.integers import ceil_div, round_up, tail
from ascend_lab._util.jit import Array, jitable
from ascend_lab.hardware.copy_shapes import crowding_of
from ascend_lab.hardware.costs import Machine, copy_ns, l1_read_ns, launch_ns, mmad_ns
from ascend_lab.hardware.memory import least_chip_ns
from ascend_lab.kernels.conv3d.counts.axes import input_rows, real_taps
from ascend_lab.kernels.conv3d.counts.burdens import weight_sharers
from ascend_lab.kernels.conv3d.counts.reuse import reloaded_bytes
from ascend_lab.kernels.conv3d.counts.steps import (
    TRIPS_BEFORE_A_LOAD,
    issuing_ns,
    l0_bytes_per_cycle,
    operand_link,
    pace_of,
    trips_per_tile,
)
from ascend_lab.kernels.conv3d.model.constants import BLOCK_BYTES, FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.l1_loads import Reload, load_count, reloads
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.split import block_count, channel_share, owned, pixel_share, short_group_tap
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling


class Split(NamedTuple):
    """What follows from the core split alone: the first core's share, which is the largest, and all cores' bytes.

    A short group is counted apart, since its shorter K may stay in L1 where the others' does not.
    """

    launch_ns: float
    planes: float  # GEMMs of whole groups
    pixels: int
    channels: int
    k: int  # as multiplied
    cube_cycles: float
    uniform: bool  # no short group makes its tiles differ
    row_bytes: float  # one input row, for all channels, taps and items; one pixel if the input is not packed
    short_row_bytes: float  # the same of a short group, for one core
    weight_bytes: float  # the weights once, for each item
    pixel_cores: int  # those with work
    depth_cores: int
    active_cores: int
    written_bytes: float
    input_crowding: float  # what the cores that share a line make of its cost
    weight_crowding: float


@jitable
def split_of(layer: Layer, machine: Machine, t: Conv3dTiling) -> Split:
    pixels, channels = pixel_share(layer, t.m_dim), min(channel_share(layer, t.n_dim), layer.cout_opt)
    items, depths = ceil_div(layer.batch, t.batch_dim), ceil_div(layer.do, t.do_dim)
    pixel_cores, depth_cores = ceil_div(layer.pixels, pixels), ceil_div(layer.do, depths)
    k, sharers = round_up(layer.k, layer.k_unit), weight_sharers(layer, t)

    # The short group is the last one, so the first core has it only if it has all groups.
    owns_short = layer.short_cout > 0 and t.group_dim == 1
    own_groups = layer.group_opt - 1 if owns_short else layer.group_opt // t.group_dim
    planes = float(items) * depths * own_groups
    k_by_fractals = planes * ceil_div(channels, FRACTAL_SIDE) * k
    if owns_short:
        short_fractals = ceil_div(min(channels, layer.short_cout), FRACTAL_SIDE)
        k_by_fractals += float(items) * depths * short_fractals * (layer.kd * short_group_tap(layer))

    # Each core along the channels reads the input for itself.
    if layer.packed:
        whole_groups = layer.group_opt - 1 if layer.short_cout else layer.group_opt
        row_bytes = float(layer.wi) * BLOCK_BYTES * layer.c1 * whole_groups * t.n_dim * real_taps(layer, 0, layer.do)
        weights = float(k) * round_up(layer.cout_opt, FRACTAL_SIDE) * whole_groups
    else:
        row_bytes = float(layer.cin) * layer.do * layer.element_bytes * t.n_dim
        weights = float(layer.cin) * layer.cout
    short_blocks = short_group_tap(layer) // layer.slab if layer.short_cout else 0
    stored_channels = round_up(layer.cout, layer.stored_channel_block)
    return Split(
        launch_ns=launch_ns(machine, block_count(t)),
        planes=planes,
        pixels=pixels,
        channels=channels,
        k=k,
        cube_cycles=k_by_fractals * ceil_div(pixels, FRACTAL_SIDE) / layer.c0 * layer.fractal_cycles,
        uniform=not owns_short,
        row_bytes=row_bytes * layer.batch,
        short_row_bytes=float(layer.wi) * BLOCK_BYTES * short_blocks * real_taps(layer, 0, layer.do) * layer.batch,
        weight_bytes=weights * layer.element_bytes * layer.batch,
        pixel_cores=pixel_cores,
        depth_cores=depth_cores,
        active_cores=sharers * t.group_dim * t.n_dim,
        written_bytes=float(layer.batch) * layer.do * layer.pixels * stored_channels * layer.element_bytes,
        input_crowding=crowding_of(machine.costs, t.n_dim),
        weight_crowding=crowding_of(machine.costs, sharers),
    )


@jitable
def split_floor_us(layer: Layer, machine: Machine, split: Split) -> float:
    """With the cube always busy, and every operand loaded once by each core that needs it."""
    first_load_ns, last_write_ns = operand_link(layer, machine).latency_ns, machine.costs.l0c_to_gm.latency_ns
    computing_ns = mmad_ns(machine, split.planes, split.cube_cycles, split.planes) + first_load_ns + last_write_ns
    weight_bytes = split.weight_bytes * split.pixel_cores * split.depth_cores
    return (
        split.launch_ns
        + max(computing_ns, _traffic_ns(layer, machine, split, 0.0, weight_bytes, split.written_bytes, 0.0))
    ) / 1000


@jitable
def l0_floor_us(layer: Layer, machine: Machine, split: Split, t: Conv3dTiling, hopeful: bool) -> float:
    """Given the L0 tile, its buffers and the bypass, with no wait for L1. If `hopeful`, also for any smaller `k_l0`."""
    costs, link = machine.costs, operand_link(layer, machine)
    m_tiles, n_tiles = ceil_div(split.pixels, t.m_l0), ceil_div(split.channels, t.n_l0)
    tiles, steps_per_tile = split.planes * m_tiles * n_tiles, ceil_div(layer.k, t.k_l0)
    steps = tiles * steps_per_tile

    # Times here are sums over all steps, so the pace is too.
    cube_ns = mmad_ns(machine, steps, split.cube_cycles, steps)
    input_rate, weight_rate = l0_bytes_per_cycle(layer, machine)
    input_bytes = split.planes * n_tiles * round_up(split.pixels, FRACTAL_SIDE) * split.k * layer.element_bytes
    weight_bytes = split.planes * m_tiles * round_up(split.channels, FRACTAL_SIDE) * split.k * layer.element_bytes
    if _is_padded(layer):  # then some moves are zero fills, which have no head
        input_moves_ns = l1_read_ns(machine, max(input_rate, costs.zero_fill_bytes_per_cycle), 0.0, input_bytes)
    else:
        input_moves_ns = l1_read_ns(machine, input_rate, steps, input_bytes)
    weight_moves_ns = weight_loads_ns = weight_trips_ns = 0.0
    if t.bl1_bypass:
        weight_loads_ns, weight_trips_ns = copy_ns(machine, link, steps, weight_bytes, 0.0)
    else:
        weight_moves_ns = l1_read_ns(machine, weight_rate, steps, weight_bytes)
    pace = pace_of(t, cube_ns, input_moves_ns, weight_moves_ns, weight_loads_ns, weight_trips_ns)
    gaps_ns = pace.step_ns - cube_ns

    result_bytes = split.planes * split.pixels * split.channels * layer.element_bytes
    writes_ns, write_trips_ns = copy_ns(machine, costs.l0c_to_gm, tiles, result_bytes, 0.0)
    all_but_last = 1 - 1 / tiles  # the last write comes after the body
    accumulator_waits_ns = 0.0 if t.double_l0c else all_but_last * write_trips_ns

    # The body, from the first Mmad to the last, is bound by the pace, by Fixpipe, or by waits for the accumulator.
    body_ns = max(pace.step_ns - gaps_ns / steps, all_but_last * writes_ns, cube_ns + accumulator_waits_ns)
    start_ns = issuing_ns(machine, 0.0, TRIPS_BEFORE_A_LOAD) + link.latency_ns
    last_write_ns = costs.l0c_to_gm.latency_ns
    if split.uniform and not hopeful:  # these terms hold only if every tile has exactly these steps
        within_share, between_share = (steps - tiles) / steps, (tiles - 1) / steps
        tile_gaps_ns = max(gaps_ns, pace.refill_ns) if steps_per_tile % 2 else gaps_ns
        with_refills_ns = cube_ns + (within_share * gaps_ns + between_share * tile_gaps_ns)
        with_both_waits_ns = cube_ns + within_share * pace.exposed_ns + accumulator_waits_ns
        body_ns = max(body_ns, with_refills_ns, with_both_waits_ns)
        start_ns += pace.moves_ns / steps
        last_write_ns = write_trips_ns / tiles

    scalar_ns = issuing_ns(machine, steps, tiles * trips_per_tile(layer))
    before_last_write_ns = max(start_ns + body_ns, scalar_ns, pace.moves_ns - last_write_ns)
    return float(split.launch_ns + before_last_write_ns + last_write_ns) / 1000


@jitable
def l1_floor_us(
    layer: Layer, machine: Machine, split: Split, t: Conv3dTiling, resident: tuple[bool, bool], rows: Array
) -> tuple[float, float]:
    """The time and the bytes of the traffic, given the L1 blocks, the order, and which operand has all of K in L1.

    `rows` is a memo by `m_dim` and sixteenth of a block, which starts as zeros.
    """
    input_reload, weight_reload = reloads(t, resident[0], resident[1])

    # A tile that loads its whole block loads at least its own rows, so the block is taken to be one tile.
    m_block = t.m_l0 if input_reload == Reload.FOR_EACH_TILE else t.m_al1
    n_blocks = ceil_div(split.channels, t.n_bl1) if t.n_bl1 else 1
    input_loads = load_count(input_reload, float(n_blocks), float(ceil_div(split.channels, t.n_l0)))
    input_bytes = input_loads * _rows_of_all_cores(layer, t.m_dim, m_block, rows) * split.row_bytes
    if split.short_row_bytes:
        input_bytes += _rows_of_all_cores(layer, t.m_dim, t.m_al1, rows) * split.short_row_bytes

    # This is `load_count` summed over the cores along the pixels and the depth.
    if weight_reload == Reload.NEVER:
        weight_loads = float(split.pixel_cores * split.depth_cores)
    else:
        piece = t.m_l0 if weight_reload == Reload.FOR_EACH_TILE else t.m_al1
        pieces = (split.pixel_cores - 1) * ceil_div(split.pixels, piece)
        weight_loads = float(layer.do) * (pieces + ceil_div(tail(layer.pixels, split.pixels), piece))
    weight_bytes = weight_loads * split.weight_bytes

    reloaded = reloaded_bytes(layer, t, machine.l2_bytes, input_bytes, weight_bytes)
    written = split.written_bytes * _least_write_charge(layer, machine, t)
    traffic_ns = _traffic_ns(layer, machine, split, input_bytes, weight_bytes, written, reloaded)
    return (split.launch_ns + traffic_ns) / 1000, input_bytes + weight_bytes + split.written_bytes


@jitable
def _traffic_ns(
    layer: Layer, machine: Machine, split: Split, inputs: float, weights: float, written: float, reloaded: float
) -> float:
    """The chip's bandwidth binds, or else the link of a core that reads no more than the mean."""
    read_bytes = max(inputs + weights, machine.first_read_bytes)
    charged_bytes = max(inputs * split.input_crowding + weights * split.weight_crowding, read_bytes)
    chip_ns = least_chip_ns(machine, charged_bytes + written, reloaded)
    return max(chip_ns, read_bytes / split.active_cores / operand_link(layer, machine).sustained_gbps)


@jitable
def _least_write_charge(layer: Layer, machine: Machine, t: Conv3dTiling) -> float:
    """For each byte of the result. In pointwise mode a tile's rows are short, and each takes at least a line."""
    row_bytes, pitch_bytes = t.m_l0 * layer.element_bytes, layer.do * layer.pixels * layer.element_bytes
    if layer.packed or layer.cout % FRACTAL_SIDE or pitch_bytes <= row_bytes:
        return 1.0
    line_bytes = min(max(row_bytes, machine.costs.l2_read_bytes), pitch_bytes)
    return (line_bytes + machine.costs.row_overhead_bytes) / row_bytes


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
    """The rows that one load of every block takes, in the unit of `Split.row_bytes`."""
    if not layer.packed:
        return float(layer.pixels)
    slot = block // FRACTAL_SIDE
    has_slot = slot < memo.shape[1]
    if has_slot and memo[m_dim, slot]:
        return float(memo[m_dim, slot])
    total = 0.0
    for index in range(m_dim):
        start, stop = owned(layer.pixels, pixel_share(layer, m_dim), index)
        full_rows, last_rows, _ = input_rows(layer, start, stop, block)
        total += full_rows + last_rows
    if has_slot:
        memo[m_dim, slot] = total
    return total
