"""The stalls that conv3d's buffering leaves between tiles, and at each load into L1.

These formulas are not the vendor's. They approximate the schedule that `simulate` finds, and have no fitted constant.
"""

from typing import NamedTuple

from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.kernels.conv3d.counts.steps import StepPace, pace_of
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling


class Copies(NamedTuple):
    """Equal copies to or from global memory. A copy's *trip*, from issue to arrival, is its busy time and its wait."""

    number: float
    busy_ns: float  # of each
    wait_ns: float  # of each; the pipe is free for the next copy meanwhile
    doubled: bool  # whether their buffer on the core is


class Step(NamedTuple):
    """Busy times within one K step. The bias moves once for each tile."""

    cube_ns: float
    input_move_ns: float
    weight_move_ns: float
    bias_move_ns: float


class Cover(NamedTuple):
    """How much of a load's trip passes behind other work even with a single L1 buffer, by where the load falls."""

    within_tile_ns: float
    between_tiles_ns: float


@jitable
def steady_ns(
    layer: Layer,
    tiling: Conv3dTiling,
    work: ArrayRecord,
    loaded_share: float,
    step: Step,
    inputs: Copies,
    weights: Copies,
    results: Copies,
) -> float:
    """From the first Mmad's start to the last one's end, if all steps and copies were like these.

    `loaded_share` of the input's chunks are loaded. The others lie in the padding.
    """
    tiles, bypass = work.fixpipe_calls, bool(tiling.bl1_bypass)
    weight_trip_ns = weights.busy_ns + weights.wait_ns
    pace = pace_of(tiling, step.cube_ns, step.input_move_ns, step.weight_move_ns, weights.busy_ns, weight_trip_ns)
    step_gap_ns = pace.step_ns - step.cube_ns  # the cube's idle time between two steps of a tile
    tile_gap_ns = _tile_gap_ns(layer, work, step, pace, results)
    # No gap follows the last step, and a tile's gap takes the place of a step's.
    body_ns = work.steps * pace.step_ns - step_gap_ns + (tiles - 1) * (tile_gap_ns - step_gap_ns)

    cover = _cover(work, bypass, step.cube_ns, pace, weights, tile_gap_ns, body_ns)
    real_chunks = Copies(work.input_loads, inputs.busy_ns, inputs.wait_ns, inputs.doubled)
    stalls_ns = loaded_share * _load_stalls_ns(real_chunks, weights, bypass, body_ns, tiles, cover)
    if loaded_share < 1:  # a chunk in the padding takes no time, but the weights beside it still do
        void_chunks = Copies(work.input_loads, 0.0, 0.0, inputs.doubled)
        stalls_ns += (1 - loaded_share) * _load_stalls_ns(void_chunks, weights, bypass, body_ns, tiles, cover)
    return float(body_ns + stalls_ns)


@jitable
def _tile_gap_ns(layer: Layer, work: ArrayRecord, step: Step, pace: StepPace, results: Copies) -> float:
    """The cube's idle time between two tiles. It waits for the next operands, and for a free accumulator."""
    step_gap_ns = pace.step_ns - step.cube_ns
    odd_share = work.odd_tiles / work.fixpipe_calls

    # After an odd count of steps, the next tile starts on the L0 half that is still in use. So nothing loads ahead.
    operands_ns = max(step_gap_ns, pace.refill_ns * odd_share + pace.exposed_ns * (1 - odd_share))
    # The bias is hidden only if it has a table of its own, and MTE1 has time to spare.
    if not layer.has_bias_table or pace.moves_ns > step.cube_ns:
        operands_ns += step.bias_move_ns

    accumulator_ns = results.busy_ns + results.wait_ns  # a single one is free when its write has arrived
    if results.doubled:
        tile_ns = pace.step_ns * work.steps / work.fixpipe_calls
        # The write passes behind the next tile, unless Fixpipe is busy for longer, or the trip outlasts that tile.
        # Two accumulators take turns, so each tile bears half of a trip's excess.
        excess_ns = max(results.busy_ns - tile_ns, (accumulator_ns - tile_ns) / 2)
        accumulator_ns = min(excess_ns + step_gap_ns, accumulator_ns)
    if pace.exposed_ns == 0:  # the moves use the wait to get a step further ahead, which saves that step's gap
        accumulator_ns -= (1 - odd_share) * step_gap_ns
    return float(max(operands_ns, accumulator_ns))


@jitable
def _cover(
    work: ArrayRecord, bypass: bool, cube_ns: float, pace: StepPace, weights: Copies, tile_gap_ns: float, body_ns: float
) -> Cover:
    """A load into a single L1 buffer starts when the last move out of it ends. The cube then still has work in L0."""
    step_gap_ns = pace.step_ns - cube_ns
    in_hand_ns = cube_ns  # the step that was just moved
    if pace.exposed_ns == 0:  # the moves run ahead, so part of the step before it is left too
        lead_lost_ns = step_gap_ns * work.input_loads / work.steps
        in_hand_ns = max(pace.step_ns + cube_ns - pace.moves_ns - lead_lost_ns, cube_ns)

    # MTE1 stands still during the load, so no more can be hidden than the time that it is idle anyway.
    mte1_idle_ns = body_ns + step_gap_ns - work.steps * pace.moves_ns
    idle_per_load_ns = mte1_idle_ns / max(work.input_loads, 1.0 if bypass else weights.number)
    idle_per_tile_ns = idle_per_load_ns * max(work.input_loads, weights.number) / work.fixpipe_calls
    # The first move out of the new chunk must also end before the cube can go on.
    within_tile_ns = min(step_gap_ns + in_hand_ns - pace.moves_ns, idle_per_load_ns)
    between_tiles_ns = min(tile_gap_ns + in_hand_ns - pace.moves_ns, idle_per_tile_ns)
    # Under bypass that move overlaps the weights' load, which is queued behind the input's.
    overlap_ns = min(pace.moves_ns, weights.busy_ns) if bypass else 0.0
    return Cover(within_tile_ns + overlap_ns, between_tiles_ns + overlap_ns)


@jitable
def _load_stalls_ns(inputs: Copies, weights: Copies, bypass: bool, body_ns: float, tiles: float, cover: Cover) -> float:
    """What the loads after the first add. They queue on MTE2 in the order of their use, the input's first.

    One operand is loaded more often. Each of its loads comes *alone*, or as a *pair* with one of the rare operand.
    """
    input_is_rare = inputs.number <= weights.number
    rare, frequent = (inputs, weights) if input_is_rare else (weights, inputs)
    later_loads, pairs = max(frequent.number - 1, 0.0), max(rare.number - 1, 0.0)
    use_ns = body_ns / frequent.number  # how long the cube works on one frequent chunk
    trip_ns = frequent.busy_ns + frequent.wait_ns
    pair_busy_ns = rare.busy_ns + frequent.busy_ns
    pair_trip_ns = pair_busy_ns + max(rare.wait_ns, frequent.wait_ns)  # the two waits overlap
    pair_cover_ns = cover.between_tiles_ns if rare.number <= tiles else cover.within_tile_ns

    # A second buffer lets the rare load start early. But it queues between two frequent loads, which limit its lead.
    if bypass:
        alone_ns = 0.0  # the pace of the steps already allows for the weights
        lead_ns = trip_ns
        if frequent.doubled:  # MTE2 has some idle time, and the weights arrive with some time to spare
            lead_ns += max(use_ns - frequent.busy_ns, 0.0) + max(use_ns - trip_ns, 0.0)
    else:
        between_share = min(tiles - 1, later_loads) / max(later_loads, 1.0)
        alone_ns = between_share * max(trip_ns - cover.between_tiles_ns, 0.0)
        alone_ns += (1 - between_share) * max(trip_ns - cover.within_tile_ns, 0.0)
        # The input is first in its pair, so it can start right behind the frequent load before. The weights cannot.
        lead_ns = use_ns + frequent.wait_ns if input_is_rare else cover.within_tile_ns
    paired_ns = _pair_stall_ns(pair_trip_ns, pair_cover_ns, lead_ns, rare.doubled, alone_ns)

    if frequent.doubled and not bypass:  # a second buffer can only shorten the stalls above
        # A load passes behind the use of the chunk before, unless MTE2 is busy for longer, or the trip outlasts it.
        # Two buffers take turns, so each load bears half of a trip's excess.
        alone_ns = min(alone_ns, max(frequent.busy_ns - use_ns, (trip_ns - use_ns) / 2, 0.0))
        if 2 * rare.number > frequent.number:  # most loads are pairs, so the same holds for a pair as a whole
            lead_ns = pair_trip_ns - max(pair_busy_ns - use_ns, (pair_trip_ns - use_ns) / 2)
        elif input_is_rare:  # it starts behind a load that is itself a chunk ahead
            lead_ns = max(2 * use_ns - frequent.busy_ns, trip_ns)
        else:  # the weights start behind the input of their own pair, one chunk ahead
            lead_ns = use_ns + alone_ns
        if not input_is_rare:  # the input has gone ahead, so the weights do not queue behind it
            pair_cover_ns += frequent.busy_ns
        paired_ns = min(paired_ns, _pair_stall_ns(pair_trip_ns, pair_cover_ns, lead_ns, rare.doubled, alone_ns))
    return float((later_loads - pairs) * alone_ns + pairs * paired_ns)


@jitable
def _pair_stall_ns(trip_ns: float, cover_ns: float, lead_ns: float, can_lead: bool, alone_ns: float) -> float:
    """The part of a pair's trip that nothing hides. A pair never stalls less than its frequent load would alone."""
    hidden_ns = max(cover_ns, lead_ns) if can_lead else cover_ns
    return max(trip_ns - hidden_ns, alone_ns)
