"""The predicted time of one core's conv3d work: its pipeline, or whichever pipe or bandwidth binds more."""

from ascend_lab._util.jit import Array, ArrayRecord, jitable
from ascend_lab.hardware.costs import Link, Machine, bookkeeping_ns, copy_ns, l1_read_ns, mmad_ns, zero_fill_ns
from ascend_lab.kernels.conv3d.counts.stalls import Copies, Step, steady_ns
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

PIPES = ("S", "MTE2", "MTE1", "M", "FIX")
S, MTE2, MTE1, M, FIX = range(5)


@jitable
def read_bytes(work: ArrayRecord) -> float:
    return float(work.gm_input_bytes + work.gm_weight_bytes + work.gm_bias_bytes)


@jitable
def _copies(
    machine: Machine, link: Link, shared: float, number: float, moved: float, zeroed: float, doubled: bool
) -> Copies:
    busy, trips = copy_ns(machine, link, number, moved, shared)
    each = 1 / max(number, 1.0)
    return Copies(number, (busy + zero_fill_ns(machine, zeroed)) * each, (trips - busy) * each, doubled != 0)


@jitable
def core_ns(
    layer: Layer, tiling: Conv3dTiling, machine: Machine, link: Link, shared: float, work: ArrayRecord, pipe_ns: Array
) -> float:
    """The core's time. Also fills in each pipe's busy time."""
    costs, steps, tiles, bypass = machine.costs, work.steps, work.fixpipe_calls, tiling.bl1_bypass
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
    tile_trips = 1 + layer.has_bias * (not layer.pointwise)  # the accumulator's, and the bias table's
    l1_trips = work.input_loads + work.weight_loads * (not bypass) + work.bias_loads
    pipe_ns[S] = bookkeeping_ns(machine, 2 * work.mmad_calls + l1_trips + tiles * tile_trips)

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
            body += m_share * n_share * steady_ns(layer, tiling, work, loaded, step, copies)

    frequent = inputs if inputs.number > weights.number else weights
    moves, tile = (to_l0_input + to_l0_weights) / steps, max(pipe_ns[M], pipe_ns[MTE1]) / tiles
    first_loads = bias.busy + inputs.busy + weights.busy + max(inputs.wait, weights.wait) + moves
    first_loads += bookkeeping_ns(machine, 2.0)
    issuing = pipe_ns[S] + max(moves, weights.busy + weights.wait if bypass else 0.0) + pipe_ns[M] / steps
    loading = (
        max(pipe_ns[MTE2], bandwidth - results.busy)
        + frequent.wait
        + min(moves, pipe_ns[M] / steps)
        + tile * min(tiles / max(frequent.number, 1.0), 1.0)
    )
    first_tile = first_loads + max(pipe_ns[M] / tiles, tile - moves + pipe_ns[M] / steps)
    writing = first_tile + (tiles - 1) * results.busy
    biasing = first_tile + (bias.number - 1) * (bias.busy + bias.wait)  # its one buffer makes each a round trip
    total = max(first_loads + body, loading, writing, biasing, issuing) + results.busy + results.wait
    if bypass and not results.doubled:  # then only what is a step or two ahead hides behind the cube
        early_steps = (steps - work.odd_tiles) * weights.doubled
        early = work.gm_weight_bytes * early_steps / steps
        early += work.gm_input_bytes * min(2 * work.input_loads * early_steps / steps**2, 1.0) * inputs.doubled
        total = max(total, pipe_ns[M] + bandwidth - early * shared)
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
    exposed = max(min(copies.busy * (1 - size), copies.wait), 0.0)  # a shorter copy hides less of its latency
    return Copies(copies.number, copies.busy * size, copies.wait + exposed, copies.doubled)
