"""The pace of conv3d's K steps, and the stalls that the buffering leaves at each tile's end and each L1 load."""

from typing import NamedTuple

from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling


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
def steady_ns(
    layer: Layer,
    tiling: Conv3dTiling,
    work: ArrayRecord,
    loaded: float,
    each: Step,
    copies: tuple[Copies, Copies, Copies],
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
    if tiling.bl1_bypass:  # the first move out of a new chunk overlaps the weights' load behind it
        gaps = (gaps[0] + min(moves, weights.busy), gaps[1] + min(moves, weights.busy))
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
    if bypass:  # the steps already allow for the weights, whose second buffer leaves MTE2 some idle time and slack
        alone, ahead = 0.0, trip + (max(use - frequent.busy, 0.0) + max(use - trip, 0.0)) * frequent.doubled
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
