"""The time of a run of equal tiles. It follows the program's waits through a few K steps of a few tiles.

What is left out repeats what was followed, and so takes the same time again.
"""

from typing import NamedTuple

from ascend_lab._util.integers import ceil_div, tail
from ascend_lab._util.jit import Array, ArrayRecord, jitable, outlined
from ascend_lab.hardware.costs import Machine, mmad_ns
from ascend_lab.kernels.matmul.counts.work import LAST, RESULT, WHOLE, S, product_ns
from ascend_lab.kernels.matmul.model.operands import BIAS, A, B, common_k, needs_barrier, scalar_cycles
from ascend_lab.kernels.matmul.model.sizes import MatmulSizes

# Our choices, between speed and exactness. They say nothing about the device.
_FEWEST_TILES, _MOST_TILES, _STEPS_TO_FOLLOW = 3, 9, 128
_LEAST_WINDOW_STEPS = 8
_SAME_TIME = 1.001


class _Walk(NamedTuple):
    """How much of a tile's K is followed.

    The first window settles the pipes, and the second gives the pace of the skipped steps. A third keeps the copies
    running through the second.
    """

    steps: int
    window_steps: int
    skipped_steps: int


@jitable
def _walk_of(sizes: MatmulSizes, tiling: ArrayRecord) -> _Walk:
    steps, repeat = ceil_div(sizes.k, tiling.base_k), common_k(tiling) // tiling.base_k
    window = min(repeat, steps) * max(tiling.l1_buffers_a, tiling.l1_buffers_b, 2)
    window *= ceil_div(_LEAST_WINDOW_STEPS, window)
    skipped = max(steps - 3 * window, 0) // repeat * repeat
    return _Walk(steps - skipped, window, skipped)


@outlined
def time_run(
    sizes: MatmulSizes, tiling: ArrayRecord, machine: Machine, ns_per_byte: float, work: ArrayRecord, flows: Array
) -> None:
    """After `time_flows`: fills in the tile's scalar time, its period and its ends.

    The scalar unit waits for nothing, so what it gains on one kind of tile it may lose on another. The period
    therefore leaves it out.
    """
    step_ns = scalar_cycles(machine.costs, tiling, machine.cycle_ns)[1] * machine.cycle_ns
    work.pipe_ns[S] = ceil_div(sizes.k, tiling.base_k) * step_ns
    work.period_ns, work.ends_ns = _follow(sizes, tiling, machine, step_ns, ns_per_byte, work, flows)
    if work.period_ns <= work.pipe_ns[S] * _SAME_TIME:
        work.period_ns, _ = _follow(sizes, tiling, machine, 0.0, ns_per_byte, work, flows)


@outlined
def _follow(
    sizes: MatmulSizes,
    tiling: ArrayRecord,
    machine: Machine,
    step_ns: float,
    ns_per_byte: float,
    work: ArrayRecord,
    flows: Array,
) -> tuple[float, float]:
    """The period and the ends, when the scalar unit takes `step_ns` for each step."""
    steps, window_steps, skipped_steps = _walk_of(sizes, tiling)
    tiles = min(work.run, max(min(_STEPS_TO_FOLLOW // steps, _MOST_TILES), _FEWEST_TILES))
    whole_ns = product_ns(sizes, machine, work, min(tiling.base_k, sizes.k))
    last_ns = product_ns(sizes, machine, work, tail(sizes.k, tiling.base_k))
    barrier_ns = mmad_ns(machine, 0.0, 0.0, 1.0) if needs_barrier(work.rows, work.columns) else 0.0
    overlap_ns = last_ns - barrier_ns if tiling.unit_flag else 0.0
    bias, result, operands = flows[BIAS], flows[RESULT], RESULT if sizes.bias_bytes else BIAS
    for which in range(operands):
        _start(flows[which], 0 if which == BIAS else skipped_steps)

    # When each pipe is free. L0 has two buffers, so a load waits for the product before the last one.
    scalar_ns = mte2_ns = arrived_ns = mte1_ns = cube_ns = earlier_cube_ns = fix_ns = written_ns = table_free_ns = 0.0
    reading_ns = writing_from_ns = writing_ns = 0.0  # when copies use the core's share of the bandwidth
    settled_ns = skipped_ns = lead_ns = first_ns = 0.0
    for tile in range(tiles):
        for which in range(operands):
            allowed_tiles = 1 if which == work.staying else tiles if tiling.prefetch_across_tiles else tile + 1
            flows[which].allowed = allowed_tiles * flows[which].tile_copies
        is_freed = True
        for step in range(steps):
            while is_freed:  # the operands take turns, until no buffer is left to fill
                is_freed = False
                for which in range(operands):
                    flow = flows[which]
                    if flow.issued >= min(flow.used + flow.buffers, flow.allowed):
                        continue
                    slot, is_freed = flow.issued % flow.buffers, True
                    flow.issued += 1
                    place = WHOLE if flow.issued % flow.tile_copies else LAST
                    start_ns = max(mte2_ns, scalar_ns, flow.ready_ns[slot])
                    from_ns, transfer_ns = max(start_ns, reading_ns), flow.charged_bytes[place] * ns_per_byte
                    shared_ns = max(min(from_ns + transfer_ns, writing_ns) - max(from_ns, writing_from_ns), 0.0)
                    reading_ns, writing_ns = from_ns + transfer_ns + shared_ns, writing_ns + shared_ns
                    # Of a read and a write that overlap, the one that starts later ends later.
                    mte2_ns = max(start_ns + flow.busy_ns[place], reading_ns - shared_ns * (from_ns < writing_from_ns))
                    if from_ns < writing_from_ns:
                        fix_ns, written_ns = max(fix_ns, writing_ns), max(written_ns, writing_ns)
                    flow.ready_ns[slot] = arrived_ns = max(arrived_ns, mte2_ns, start_ns + flow.trip_ns[place])

            scalar_ns += step_ns
            place = LAST if step == steps - 1 else WHOLE
            mte1_ns = max(mte1_ns, scalar_ns, earlier_cube_ns)
            for which in (A, B):
                flow = flows[which]
                mte1_ns = max(mte1_ns, flow.ready_ns[flow.slot]) + flow.load_ns[place]
                flow.steps_left -= 1
                if (place == LAST or not flow.steps_left) and which != work.staying:
                    _free(flow, mte1_ns)
                    is_freed = True
            if not step and sizes.bias_bytes:
                mte1_ns = max(mte1_ns, bias.ready_ns[0], table_free_ns) + bias.load_ns[LAST]
                _free(bias, mte1_ns)
                is_freed = True

            start_ns = max(cube_ns, mte1_ns) if step else max(cube_ns, mte1_ns, written_ns - overlap_ns)
            earlier_cube_ns, cube_ns = cube_ns, start_ns + (last_ns if place == LAST else whole_ns)
            if not step:
                table_free_ns = cube_ns
            if skipped_steps and step == window_steps - 1:
                settled_ns = cube_ns
            elif skipped_steps and step == 2 * window_steps - 1:
                if not tile:
                    pace_ns = max((cube_ns - settled_ns) / window_steps, step_ns)
                    skipped_ns, lead_ns = skipped_steps * pace_ns, skipped_steps * (pace_ns - step_ns)
                scalar_ns -= lead_ns  # what it would gain on the other pipes in the skipped steps

        start_ns = max(fix_ns, cube_ns - overlap_ns, scalar_ns)
        writing_from_ns, transfer_ns = max(start_ns, writing_ns), result.charged_bytes[LAST] * ns_per_byte
        shared_ns = min(transfer_ns, max(reading_ns - writing_from_ns, 0.0))
        writing_ns, reading_ns = writing_from_ns + transfer_ns + shared_ns, reading_ns + shared_ns
        fix_ns = max(start_ns + result.busy_ns[LAST], writing_ns)
        written_ns = max(written_ns, fix_ns, start_ns + result.trip_ns[LAST])
        if not tile:
            first_ns = max(written_ns, cube_ns)

    least_ns = max(work.charged_bytes * ns_per_byte, (steps + skipped_steps) * step_ns)
    for pipe in range(S + 1, len(work.pipe_ns)):
        least_ns = max(least_ns, work.pipe_ns[pipe])
    end_ns = max(written_ns, writing_ns, cube_ns)
    period_ns = max((end_ns - first_ns) / (tiles - 1) + skipped_ns, least_ns) if tiles > 1 else least_ns
    return period_ns, max(end_ns + tiles * (skipped_ns - period_ns), 0.0)


@jitable
def _start(flow: ArrayRecord, skipped_steps: int) -> None:
    flow.tile_copies = flow.copies - skipped_steps // flow.copy_steps
    flow.issued, flow.used, flow.slot, flow.steps_left = 0, 0, 0, flow.copy_steps
    for slot in range(flow.buffers):
        flow.ready_ns[slot] = 0.0


@jitable
def _free(flow: ArrayRecord, time_ns: float) -> None:
    flow.ready_ns[flow.slot], flow.steps_left = time_ns, flow.copy_steps
    flow.used += 1
    flow.slot = flow.slot + 1 if flow.slot + 1 < flow.buffers else 0
