"""The predicted time of one core's conv3d work: its pipeline, or whichever pipe or bandwidth binds more.

`shared` is always the nanoseconds that a charged byte costs this core, at its share of the bandwidth.
"""

from typing import NamedTuple

from ascend_lab._util.jit import Array, ArrayRecord, jitable
from ascend_lab.hardware.copy_shapes import Burden, shaped_copy_ns
from ascend_lab.hardware.costs import Link, Machine, l1_read_ns, mmad_ns, zero_fill_ns
from ascend_lab.kernels.conv3d.counts.burdens import charged_bytes
from ascend_lab.kernels.conv3d.counts.stalls import Copies, Step, steady_ns
from ascend_lab.kernels.conv3d.counts.steps import TRIPS_BEFORE_A_LOAD, issuing_ns, l0_bytes_per_cycle, trips_per_tile
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

PIPES = ("S", "MTE2", "MTE1", "M", "FIX")
S, MTE2, MTE1, M, FIX = range(5)


class Transfers(NamedTuple):
    """A core's copies to and from global memory."""

    inputs: Copies
    weights: Copies
    bias: Copies
    results: Copies


class Moves(NamedTuple):
    """MTE1's busy time for each thing that it moves out of L1, over all the core's work."""

    input_ns: float
    weights_ns: float
    bias_ns: float


class TileKind(NamedTuple):
    """Along one side, the last tile or else all the others. Their size and L1 load are ratios to the side's mean."""

    share: float  # of the side's tiles
    size: float
    load: float


@jitable
def read_bytes(work: ArrayRecord) -> float:
    return float(work.gm_input_bytes + work.gm_weight_bytes + work.gm_bias_bytes)


@jitable
def core_ns(
    layer: Layer, tiling: Conv3dTiling, machine: Machine, link: Link, shared: float, work: ArrayRecord, pipe_ns: Array
) -> float:
    """The core's time, which is the longest of several bounds. Also fills in each pipe's busy time."""
    steps, tiles = work.steps, work.fixpipe_calls
    loaded_share = work.l0_input_bytes / (work.l0_input_bytes + work.l0_input_zero_bytes)  # the rest is in the padding
    inputs, weights, bias, results = _transfers(tiling, machine, link, shared, work, loaded_share)
    moves = _moves(layer, tiling, machine, work, loaded_share)

    scalar_ns = issuing_ns(machine, work.mmad_calls, _buffer_trips(layer, tiling, work))
    mte2_ns = inputs.number * inputs.busy_ns + weights.number * weights.busy_ns + bias.number * bias.busy_ns
    mte1_ns = moves.input_ns + moves.weights_ns + moves.bias_ns
    cube_ns = mmad_ns(machine, work.mmad_calls, work.mmad_cycles, steps)  # each step has a barrier
    pipe_ns[S], pipe_ns[MTE2], pipe_ns[MTE1] = scalar_ns, mte2_ns, mte1_ns
    pipe_ns[M], pipe_ns[FIX] = cube_ns, tiles * results.busy_ns
    bandwidth_ns = charged_bytes(work) * shared
    busiest_ns = max(scalar_ns, mte2_ns, mte1_ns, cube_ns, bandwidth_ns)

    # Loads that share the bandwidth make a write arrive later, but do not keep Fixpipe busy.
    crowded_ns = _crowded_write_ns(tiling, work, shared, max(inputs.number, weights.number, 1.0), busiest_ns)
    results = Copies(tiles, results.busy_ns, max(results.wait_ns, crowded_ns - results.busy_ns), results.doubled)

    step_cube_ns, step_moves_ns = cube_ns / steps, (moves.input_ns + moves.weights_ns) / steps
    tile_ns = max(cube_ns, mte1_ns) / tiles
    # Before the first Mmad: three loads queue on MTE2 and wait together, then the first step moves to L0.
    start_ns = bias.busy_ns + inputs.busy_ns + weights.busy_ns + max(inputs.wait_ns, weights.wait_ns) + step_moves_ns
    first_issue_ns = issuing_ns(machine, 0.0, TRIPS_BEFORE_A_LOAD)
    start_ns += first_issue_ns
    first_tile_end_ns = start_ns + max(cube_ns / tiles, tile_ns - step_moves_ns + step_cube_ns)

    # The pipeline binds: every step at its pace, and every stall. A small last tile can be bound by its loads where a
    # full one is bound by the cube, so each kind of tile is timed apart.
    steps_ns, cube_head_ns, move_head_ns = 0.0, mmad_ns(machine, 1.0, 0.0, 1.0), l1_read_ns(machine, 1.0, 1.0, 0.0)
    for m_kind in range(_kind_count(work.last_m_tile, work.last_input_load)):
        m = _tile_kind(work.m_tiles, work.last_m_tile, work.last_input_load, m_kind == 1)
        for n_kind in range(_kind_count(work.last_n_tile, work.last_weight_load)):
            n = _tile_kind(work.n_tiles, work.last_n_tile, work.last_weight_load, n_kind == 1)
            step = Step(
                _resized_ns(step_cube_ns, cube_head_ns, m.size * n.size),
                _resized_ns(moves.input_ns / steps, move_head_ns, m.size),
                _resized_ns(moves.weights_ns / steps, move_head_ns, n.size),
                moves.bias_ns / tiles,
            )
            copies = _scaled(inputs, m.load), _scaled(weights, n.load), _scaled(results, m.size * n.size)
            steps_ns += m.share * n.share * steady_ns(layer, tiling, work, loaded_share, step, *copies)
    pipeline_ns = start_ns + steps_ns

    # The loads bind: they run back to back. Then the last one arrives, and its chunk is moved and multiplied.
    frequent = inputs if inputs.number > weights.number else weights
    all_loads_ns = max(mte2_ns, bandwidth_ns - results.busy_ns) + first_issue_ns
    last_chunk_ns = tile_ns * min(tiles / max(frequent.number, 1.0), 1.0)
    all_loads_ns += _idle_behind_short_blocks_ns(layer, work, inputs, cube_ns)
    loading_ns = all_loads_ns + frequent.wait_ns + min(step_moves_ns, step_cube_ns) + last_chunk_ns

    # Fixpipe binds: from the first tile on, it writes without a pause.
    writing_ns = first_tile_end_ns + (tiles - 1) * results.busy_ns

    # The bias binds: it has one buffer in L1, so each load is a whole trip.
    biasing_ns = first_tile_end_ns + (bias.number - 1) * (bias.busy_ns + bias.wait_ns)

    # The scalar unit binds: the last step is issued when all its bookkeeping is done, and must still run.
    bypass_trip_ns = weights.busy_ns + weights.wait_ns if tiling.bl1_bypass else 0.0
    issued_ns = scalar_ns + max(step_moves_ns, bypass_trip_ns) + step_cube_ns

    # Each of those five ends with the last tile's write.
    total_ns = max(pipeline_ns, loading_ns, writing_ns, biasing_ns, issued_ns) + results.busy_ns + results.wait_ns
    if tiling.bl1_bypass and not results.doubled:  # the cube and the traffic take turns, apart from early loads
        total_ns = max(total_ns, cube_ns + bandwidth_ns - _early_bytes(tiling, work) * shared)
    return float(max(total_ns, mte2_ns, mte1_ns, bandwidth_ns))


@jitable
def _transfers(
    tiling: Conv3dTiling, machine: Machine, link: Link, shared: float, work: ArrayRecord, loaded_share: float
) -> Transfers:
    input_loads, tiles = work.input_loads * loaded_share, work.fixpipe_calls
    weights_doubled = tiling.double_l0b if tiling.bl1_bypass else tiling.double_bl1
    inputs = Burden(work.gm_input_bytes, work.input_engine_ns, work.input_charged_bytes)
    weights = Burden(work.gm_weight_bytes, work.weight_engine_ns, work.weight_charged_bytes)
    results = Burden(work.gm_write_bytes, work.result_engine_ns, work.result_charged_bytes)
    return Transfers(
        _copies(machine, link, shared, input_loads, inputs, work.l1_input_zero_bytes, tiling.double_al1),
        _copies(machine, link, shared, work.weight_loads, weights, work.l1_weight_zero_bytes, weights_doubled),
        _copies(machine, link, shared, work.bias_loads, Burden(work.gm_bias_bytes, 0.0, work.gm_bias_bytes), 0.0, 0),
        _copies(machine, machine.costs.l0c_to_gm, shared, tiles, results, 0.0, tiling.double_l0c),
    )


@jitable
def _copies(
    machine: Machine, link: Link, shared: float, number: float, burden: Burden, zeroed_bytes: float, doubled: int
) -> Copies:
    """The mean copy, from the totals. A zero fill in L1 runs on the pipe of the load that it belongs to."""
    busy_ns, trips_ns = shaped_copy_ns(machine, link, number, burden, shared)
    each = 1 / max(number, 1.0)
    filling_ns = zero_fill_ns(machine, zeroed_bytes)
    return Copies(number, (busy_ns + filling_ns) * each, (trips_ns - busy_ns) * each, doubled != 0)


@jitable
def _moves(layer: Layer, tiling: Conv3dTiling, machine: Machine, work: ArrayRecord, loaded_share: float) -> Moves:
    input_rate, weight_rate = l0_bytes_per_cycle(layer, machine)
    input_ns = l1_read_ns(machine, input_rate, work.steps * loaded_share, work.l0_input_bytes)
    input_ns += zero_fill_ns(machine, work.l0_input_zero_bytes)
    weights_ns = 0.0 if tiling.bl1_bypass else l1_read_ns(machine, weight_rate, work.steps, work.l0_weight_bytes)
    bias_rate = machine.costs.bt_bytes_per_cycle if layer.has_bias_table else weight_rate
    return Moves(input_ns, weights_ns, l1_read_ns(machine, bias_rate, 0.0, work.l0_bias_bytes))


@jitable
def _buffer_trips(layer: Layer, tiling: Conv3dTiling, work: ArrayRecord) -> float:
    """How often the scalar unit takes a buffer from a queue and frees it."""
    l1_trips = work.input_loads + (0.0 if tiling.bl1_bypass else work.weight_loads) + work.bias_loads
    return float(l1_trips + work.fixpipe_calls * trips_per_tile(layer))


@jitable
def _crowded_write_ns(tiling: Conv3dTiling, work: ArrayRecord, shared: float, loads: float, busiest_ns: float) -> float:
    """A tile's write. If it starts during an L1 load, it has half of the core's share until one of the two ends."""
    operand_bytes = 0.0 if tiling.bl1_bypass else work.input_charged_bytes + work.weight_charged_bytes
    write_ns, load_ns = work.result_charged_bytes / work.fixpipe_calls * shared, operand_bytes * shared / loads
    # The delay is the shorter of the write and what is left of the load. This is its mean over the write's start.
    delay_ns = write_ns - write_ns * write_ns / (2 * load_ns) if write_ns < load_ns else load_ns / 2
    # It happens in the share of the time during which loads are running.
    return float(write_ns + delay_ns * operand_bytes * shared / busiest_ns)


@jitable
def _idle_behind_short_blocks_ns(layer: Layer, work: ArrayRecord, inputs: Copies, cube_ns: float) -> float:
    """A block has whole rows, so some have one row fewer. Their loads can wait for the cube while the others' bind."""
    short_rows = int(work.input_rows)
    if not layer.packed or not short_rows or inputs.number <= 2 * work.fixpipe_calls:  # few loads even out in L1
        return 0.0
    loads_ns, short_share = inputs.number * inputs.busy_ns, 1 - (work.input_rows - short_rows)
    if loads_ns < cube_ns:
        return 0.0
    return float(short_share * max(cube_ns - loads_ns * short_rows / work.input_rows, 0.0))


@jitable
def _early_bytes(tiling: Conv3dTiling, work: ArrayRecord) -> float:
    """Under bypass, the bytes that can arrive while the cube works: only those that are a step or two ahead."""
    if not tiling.double_l0b:
        return 0.0
    early_steps = work.steps - work.odd_tiles  # the step after an odd tile waits for the same half of L0
    early_bytes = work.weight_charged_bytes * early_steps / work.steps
    if tiling.double_al1:  # an input load queues among the weights, so it overlaps two of its chunk's steps at most
        early_bytes += work.input_charged_bytes * min(2 * work.input_loads * early_steps / work.steps**2, 1.0)
    return float(early_bytes)


@jitable
def _kind_count(last_size: float, last_load: float) -> int:
    """A side has a second kind of tile if its last tile differs from the mean."""
    return 1 if last_size == 1 and last_load == 1 else 2


@jitable
def _tile_kind(tiles: float, last_size: float, last_load: float, is_last: bool) -> TileKind:
    if _kind_count(last_size, last_load) == 1:
        return TileKind(1.0, 1.0, 1.0)
    if is_last:
        return TileKind(1 / tiles, last_size, last_load)
    if tiles == 1:  # there are no others
        return TileKind(0.0, last_size, last_load)
    return TileKind(1 - 1 / tiles, (tiles - last_size) / (tiles - 1), (tiles - last_load) / (tiles - 1))


@jitable
def _resized_ns(mean_ns: float, head_ns: float, size: float) -> float:
    """An instruction at `size` times the mean one's work. Its head stays."""
    return mean_ns + max(mean_ns - head_ns, 0.0) * (size - 1)


@jitable
def _scaled(copies: Copies, size: float) -> Copies:
    """The same copies at `size` times their bytes. A shorter copy hides less of its latency."""
    exposed_ns = max(min(copies.busy_ns * (1 - size), copies.wait_ns), 0.0)
    return Copies(copies.number, copies.busy_ns * size, copies.wait_ns + exposed_ns, copies.doubled)
