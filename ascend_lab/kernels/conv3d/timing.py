"""The predicted time of one core's conv3d work.

The K steps set the pace. To them are added the stalls that the buffering leaves at each tile's end and at each L1
load, worked out for the full tiles and for the last along each side. The whole is never less than a pipe's busy time.
"""

from typing import NamedTuple

from ascend_lab.hardware.costs import Link, Machine, copy_ns, l1_read_ns, mmad_ns, zero_fill_ns
from ascend_lab.jit import Array, Record, jitable
from ascend_lab.kernels.conv3d.layer import Layer
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

PIPES = ("MTE2", "MTE1", "M", "FIX")
MTE2, MTE1, M, FIX = range(4)


class Copies(NamedTuple):
    """Equal copies to or from global memory: how many, and for each its busy time and the wait after that."""

    number: float
    busy: float
    wait: float
    doubled: bool


class Step(NamedTuple):
    """Busy times within one K step. The bias moves once for each tile."""

    cube: float
    input_move: float
    weight_move: float
    bias_move: float


@jitable
def read_bytes(work: Record) -> float:
    return float(work.gm_input_bytes + work.gm_weight_bytes + work.gm_bias_bytes)


@jitable
def _copies(
    machine: Machine, link: Link, shared: float, number: float, moved: float, zeroed: float, doubled: bool
) -> Copies:
    busy, trips = copy_ns(machine, link, number, moved, shared)
    each = 1 / max(number, 1.0)
    return Copies(number, (busy + zero_fill_ns(machine, zeroed)) * each, (trips - busy) * each, doubled != 0)


@jitable
def core_ns(layer: Layer, tiling: Conv3dTiling, machine: Machine, shared: float, work: Record, pipe_ns: Array) -> float:
    """The core's time. Also fills in each pipe's busy time."""
    costs, steps, tiles, bypass = machine.costs, work.steps, work.fixpipe_calls, tiling.bl1_bypass
    link = costs.gm_to_l1_nd2nz if layer.pointwise else costs.gm_to_l1
    loaded = work.l0_input_bytes / (work.l0_input_bytes + work.l0_input_zero_bytes)  # void chunks move nothing
    inputs = _copies(
        machine,
        link,
        shared,
        work.input_loads * loaded,
        work.gm_input_bytes,
        work.l1_input_zero_bytes,
        tiling.double_al1,
    )
    weights_doubled = tiling.double_l0b if bypass else tiling.double_bl1
    weights = _copies(
        machine, link, shared, work.weight_loads, work.gm_weight_bytes, work.l1_weight_zero_bytes, weights_doubled
    )
    bias = _copies(machine, link, shared, work.bias_loads, work.gm_bias_bytes, 0.0, False)
    results = _copies(machine, costs.l0c_to_gm, shared, tiles, work.gm_write_bytes, 0.0, tiling.double_l0c)

    input_rate, weight_rate = costs.l0a_bytes_per_cycle, costs.l0b_bytes_per_cycle
    if layer.pointwise:
        input_rate, weight_rate = weight_rate, input_rate
    to_l0_input = l1_read_ns(machine, input_rate, steps * loaded, work.l0_input_bytes)
    to_l0_input += zero_fill_ns(machine, work.l0_input_zero_bytes)
    to_l0_weights = 0.0 if bypass else l1_read_ns(machine, weight_rate, steps, work.l0_weight_bytes)
    bias_onward = l1_read_ns(
        machine, weight_rate if layer.pointwise else costs.bt_bytes_per_cycle, 0.0, work.l0_bias_bytes
    )
    pipe_ns[MTE2] = inputs.number * inputs.busy + weights.number * weights.busy + bias.number * bias.busy
    pipe_ns[MTE1] = to_l0_input + to_l0_weights + bias_onward
    pipe_ns[M] = mmad_ns(machine, work.mmad_calls, work.mmad_cycles)
    pipe_ns[FIX] = tiles * results.busy

    bandwidth = (read_bytes(work) + work.gm_write_bytes) * shared
    # A write that starts during an L1 load has half of the core's share, until one of the two ends.
    ahead = 0.0 if bypass else work.gm_input_bytes + work.gm_weight_bytes
    write, read = work.gm_write_bytes / tiles * shared, ahead * shared / max(inputs.number, weights.number, 1.0)
    overlap = write - write * write / (2 * read) if write < read else read / 2
    crowded = write + overlap * ahead * shared / max(pipe_ns[MTE2], pipe_ns[MTE1], pipe_ns[M], bandwidth)
    results = Copies(tiles, results.busy, max(results.wait, crowded - results.busy), results.doubled)

    # A small last tile is bound by its loads where a full one is bound by the cube, so each is timed apart.
    body = 0.0
    for m_part in range(1 + (work.last_m_tile != 1 or work.last_input_load != 1)):
        m_share, m, input_load = _part(work.m_tiles, work.last_m_tile, work.last_input_load, m_part)
        for n_part in range(1 + (work.last_n_tile != 1)):
            n_share, n, weight_load = _part(work.n_tiles, work.last_n_tile, work.last_weight_load, n_part)
            step = Step(
                pipe_ns[M] / steps * m * n, to_l0_input / steps * m, to_l0_weights / steps * n, bias_onward / tiles
            )
            copies = _scaled(inputs, input_load), _scaled(weights, weight_load), _scaled(results, m * n)
            body += m_share * n_share * _steady_ns(layer, tiling, work, loaded, step, copies)

    frequent = inputs if inputs.number > weights.number else weights
    moves, tile = (to_l0_input + to_l0_weights) / steps, max(pipe_ns[M], pipe_ns[MTE1]) / tiles
    first_loads = bias.busy + inputs.busy + weights.busy + max(inputs.wait, weights.wait) + moves
    loading = (
        max(pipe_ns[MTE2], bandwidth - results.busy)
        + frequent.wait
        + min(moves, pipe_ns[M] / steps)
        + tile * min(tiles / max(frequent.number, 1.0), 1.0)
    )
    writing = first_loads + tile + (tiles - 1) * results.busy
    biasing = first_loads + tile + (bias.number - 1) * (bias.busy + bias.wait)  # its one buffer makes each a round trip
    total = max(first_loads + body, loading, writing, biasing) + results.busy + results.wait
    if bypass and not results.doubled:  # neither an input load nor a write can then hide behind the cube
        total = max(total, pipe_ns[M] + (work.gm_input_bytes + work.gm_write_bytes) * shared)
    return float(max(total, pipe_ns[MTE2], pipe_ns[MTE1], bandwidth))


@jitable
def _part(tiles: float, last_size: float, last_load: float, is_last: int) -> tuple[float, float, float]:
    """The last tile of a side, or the others: their share of the tiles, and their size and load over the mean."""
    if last_size == 1 and last_load == 1:
        return 1.0, 1.0, 1.0
    if is_last or tiles == 1:
        return 1 / tiles * is_last, last_size, last_load
    return 1 - 1 / tiles, (tiles - last_size) / (tiles - 1), (tiles - last_load) / (tiles - 1)


@jitable
def _scaled(copies: Copies, size: float) -> Copies:
    trip = (
        copies.busy * size + copies.wait + max(min(copies.busy * (1 - size), copies.wait), 0.0)
    )  # latency does not shrink
    return Copies(copies.number, copies.busy * size, trip - copies.busy * size, copies.doubled)


@jitable
def _steady_ns(
    layer: Layer, tiling: Conv3dTiling, work: Record, loaded: float, each: Step, copies: tuple[Copies, Copies, Copies]
) -> float:
    """From the first Mmad's start to the last one's end, if all steps and copies were like these."""
    (inputs, weights, results), steps, tiles = copies, work.steps, work.fixpipe_calls
    # One step. An L0 buffer without a second half is loaded while the cube waits.
    cube, moves = each.cube, each.input_move + each.weight_move
    waits = each.input_move * (not tiling.double_l0a) + each.weight_move * (not tiling.double_l0b)
    step, refill = max(cube + waits, moves), moves
    if tiling.bl1_bypass:  # the weights come by their own pipe, beside the input
        trip = weights.busy + weights.wait
        step, refill = max(step, weights.busy, (cube + trip) / (1 + weights.doubled)), max(moves, trip)
    gap = step - cube

    # Between tiles the cube waits for its only accumulator, and after an odd count of steps for the same L0 half.
    odd, tile = work.odd_tiles / tiles, step * steps / tiles
    write_out = results.busy + results.wait
    if results.doubled:
        write_out = min(max(results.busy - tile, (write_out - tile) / 2) + gap, write_out)
    restart = max(gap, refill * odd + waits * (1 - odd)) + each.bias_move * (layer.pointwise or moves > cube)
    run_ahead = (1 - odd) * (gap if waits == 0 else 0.0)  # the loads use a stall to get a step further ahead
    tile_gap = max(restart, write_out - run_ahead)
    body = steps * step - gap + (tiles - 1) * (tile_gap - gap)

    # A load into a single L1 buffer starts when the last move out of it ends, with this much left to multiply.
    in_hand = max(step + cube - moves - gap * work.input_loads / steps, cube) if waits == 0 else cube
    idle = (body + gap - steps * moves) / max(work.input_loads, 1.0 if tiling.bl1_bypass else weights.number)  # of MTE1
    gaps = (
        min(gap + in_hand - moves, idle),
        min(tile_gap + in_hand - moves, idle * max(work.input_loads, weights.number) / tiles),
    )
    real = Copies(work.input_loads, inputs.busy, inputs.wait, inputs.doubled)
    stalls = loaded * _load_stalls(real, weights, tiling.bl1_bypass != 0, body, tiles, gaps)
    if loaded < 1:
        void = Copies(work.input_loads, 0.0, 0.0, inputs.doubled)
        stalls += (1 - loaded) * _load_stalls(void, weights, tiling.bl1_bypass != 0, body, tiles, gaps)
    return float(body + stalls)


@jitable
def _load_stalls(
    inputs: Copies, weights: Copies, bypass: bool, body: float, tiles: float, gaps: tuple[float, float]
) -> float:
    """What the loads after the first add. They queue on MTE2 in the order of their use, the input's first.

    `gaps` is how much of a load's trip is hidden anyway, within a tile and between two.
    """
    input_is_rare = inputs.number <= weights.number
    rare, frequent = (inputs, weights) if input_is_rare else (weights, inputs)
    rounds, together = max(frequent.number - 1, 0.0), max(rare.number - 1, 0.0)
    use, trip = body / frequent.number, frequent.busy + frequent.wait
    both = rare.busy + frequent.busy + max(rare.wait, frequent.wait)
    between = min(tiles - 1, rounds) / max(rounds, 1.0)

    # The rarer load goes between two of the others, so even with two buffers it overlaps only what those have in hand.
    hidden = gaps[1] if rare.number <= tiles else gaps[0]
    if bypass:  # the steps already allow for the weights
        alone, ahead = 0.0, trip + (use if frequent.doubled else 0.0)
    else:
        alone = between * max(trip - gaps[1], 0.0) + (1 - between) * max(trip - gaps[0], 0.0)
        ahead = use + frequent.wait if input_is_rare else gaps[0]
    paired = max(both - (max(hidden, ahead) if rare.doubled else hidden), alone)
    if frequent.doubled and not bypass:
        alone = min(alone, max(frequent.busy - use, (trip - use) / 2, 0.0))
        if 2 * rare.number > frequent.number:  # each stall lets both run a load ahead
            ahead = both - max(rare.busy + frequent.busy - use, (both - use) / 2)
        else:
            ahead = max(2 * use - frequent.busy, trip) if input_is_rare else use + alone
        hidden += 0.0 if input_is_rare else frequent.busy
        paired = min(paired, max(both - (max(hidden, ahead) if rare.doubled else hidden), alone))
    return float((rounds - together) * alone + together * paired)
