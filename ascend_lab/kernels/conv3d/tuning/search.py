"""Conv3d's branch and bound: core splits, then L0 tiles, then L0 steps and L1 blocks apart, then what is left.

A scouting pass over few L1 blocks finds a good tiling to prune with. The main pass takes all but the dominated choices,
such as one buffer where two fit. The closed form is not monotonic to the last digit, so a last pass takes those too;
if it ends within its budget, the best tiling is proven.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable, outlined
from ascend_lab.hardware.costs import Machine
from ascend_lab.kernels.base.scores import score_type
from ascend_lab.kernels.base.search import Quest, allows, is_promising, offer, rows_of
from ascend_lab.kernels.conv3d.counts import scoring
from ascend_lab.kernels.conv3d.model import rules
from ascend_lab.kernels.conv3d.model.buffers import MEMORIES, l1_used_bytes
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling
from ascend_lab.kernels.conv3d.tuning import bounds
from ascend_lab.kernels.conv3d.tuning.candidates import (
    BOUND_COST,
    Candidates,
    list_blocks,
    list_steps,
    list_tiles,
    set_l0_choice,
)
from ascend_lab.kernels.conv3d.tuning.space import Effort, SearchSpace

_ON_TRIAL, _LAST_COUNTED = 0, 1
# What L1's spare room can be used for, as the bits of a set of extras.
_FULL_BIAS, _DOUBLE_BL1, _DOUBLE_AL1 = 1, 2, 4
_ALL_EXTRAS = _FULL_BIAS | _DOUBLE_BL1 | _DOUBLE_AL1


class TrialTiling(NamedTuple):
    """The tiling that the search is building, and its score. The last one counted is kept, to reuse its classes."""

    records: Array  # `_ON_TRIAL` and `_LAST_COUNTED`
    rows: Array  # the same memory, as plain numbers
    scores: Array  # one
    classes: scoring.Classes

    @classmethod
    def allocate(cls, cores: int) -> "TrialTiling":
        records = np.zeros(2, Conv3dTiling.record_type())
        return cls(records, rows_of(records), np.zeros(1, score_type(len(MEMORIES))), scoring.Classes.allocate(cores))


@compiled
def search(
    layer: ArrayRecord,
    machine: Machine,
    space: SearchSpace,
    forms: Array,
    quest: Quest,
    effort: int,
    trial: TrialTiling,
    candidates: Candidates,
    input_rows: Array,
) -> None:
    """One pass. `layer` has the capacities that the limits leave, and `input_rows` is the memo of `l1_floor_us`."""
    t, row, tally = trial.records[_ON_TRIAL], trial.rows[_ON_TRIAL], quest.tally[0]
    splits, tiles, steps, blocks = candidates
    for index in range(len(splits)):
        _set_split(t, space.splits[index])
        splits[index].bound_us = bounds.split_floor_us(layer, machine, bounds.split_of(layer, machine, t))

    for split_index in _best_first(splits["bound_us"]):
        if not is_promising(tally, splits[split_index].bound_us):
            break
        _set_split(t, space.splits[split_index])
        split = bounds.split_of(layer, machine, t)
        tile_count = list_tiles(layer, machine, space.k_steps, quest, split, t, tiles)
        for tile_index in _best_first(tiles["bound_us"][:tile_count]):
            tile = tiles[tile_index]
            if not is_promising(tally, tile.bound_us):
                break
            t.m_l0, t.n_l0 = tile.m_l0, tile.n_l0
            step_count = list_steps(layer, machine, space, quest, split, effort, t, row, steps)
            if step_count:
                shortest = space.chunks[-1]
                block_count = list_blocks(layer, machine, shortest, forms, quest, split, effort, input_rows, t, blocks)
                _combine(layer, machine, space, forms, quest, effort, trial, steps[:step_count], blocks[:block_count])
            if effort == Effort.EVERY_CHOICE and tally.spent > tally.budget:
                tally.floor_us = 0.0  # an unfinished proof bounds nothing
                return


@outlined
def _best_first(bounds_us: Array) -> Array:
    """The sort is stable, so candidates with equal bounds keep the order in which they were listed."""
    return np.argsort(bounds_us, kind="mergesort")


@jitable
def _set_split(t: ArrayRecord, split: Array) -> None:
    t.batch_dim, t.group_dim, t.do_dim, t.n_dim, t.m_dim = split[0], split[1], split[2], split[3], split[4]


@outlined
def _combine(
    layer: Layer,
    machine: Machine,
    space: SearchSpace,
    forms: Array,
    quest: Quest,
    effort: int,
    trial: TrialTiling,
    steps: Array,
    blocks: Array,
) -> None:
    """Tries each pair of L1 blocks and an L0 step that agree on the bypass. A pair's bound is the higher of the two."""
    t, tally, step_order = trial.records[_ON_TRIAL], quest.tally[0], _best_first(steps["bound_us"])
    for block_index in _best_first(blocks["bound_us"]):
        block = blocks[block_index]
        form = forms[block.form]
        for step_index in step_order:
            step = steps[step_index]
            choice, bound_us = space.l0_choices[step.choice], max(block.bound_us, step.bound_us)
            if form.bl1_bypass != choice.bl1_bypass:
                continue
            if not is_promising(tally, bound_us):
                break
            set_l0_choice(t, choice)
            t.k_l0, t.m_al1, t.n_bl1, t.iterate_mn_order = step.k_l0, block.m_al1, block.n_bl1, form.iterate_mn_order
            if effort != Effort.EVERY_CHOICE:  # the choices that are skipped may come as low as this
                tally.floor_us = min(tally.floor_us, bound_us)
            if not rules.has_stale_tile_count(layer, t):
                _try_chunks(layer, machine, space.chunks, form, quest, effort, trial)


@outlined
def _try_chunks(
    layer: Layer, machine: Machine, chunks: Array, form: ArrayRecord, quest: Quest, effort: int, trial: TrialTiling
) -> None:
    """Scores the tiling with each pair of chunks that suits its form and its step, and with the extras that fit."""
    t, pins, tally = trial.records[_ON_TRIAL], quest.pins[0], quest.tally[0]
    for k_al1 in chunks:
        if k_al1 > layer.max_k_al1 or not _chunk_suits(layer, k_al1, form.input_resident, t.k_l0, pins.k_al1):
            continue
        for index in range(1 if t.bl1_bypass else len(chunks)):
            k_bl1 = 0 if t.bl1_bypass else chunks[index]
            if not _chunk_suits(layer, k_bl1, form.weights_resident, t.k_l0, pins.k_bl1):
                continue
            t.k_al1, t.k_bl1 = k_al1, k_bl1
            tally.spent += BOUND_COST
            scored = 0  # a bit for each set of extras
            for extras in range(_ALL_EXTRAS, -1, -1):
                is_skipped = effort != Effort.EVERY_CHOICE and _is_dominated(extras, scored)
                if not is_skipped and _take_extras(layer, pins, extras, t):
                    scored |= 1 << extras
                    _score(layer, machine, quest, trial)


@jitable
def _chunk_suits(layer: Layer, chunk: int, resident: int, k_l0: int, pin: int) -> bool:
    return (chunk == layer.k) == bool(resident) and chunk % k_l0 == 0 and allows(pin, chunk)


@jitable
def _take_extras(layer: Layer, pins: ArrayRecord, extras: int, t: ArrayRecord) -> bool:
    """Gives `t` the extras. False if they are of no use, break a pin or do not fit."""
    t.bias_full_load = extras & _FULL_BIAS != 0
    t.double_bl1 = extras & _DOUBLE_BL1 != 0
    t.double_al1 = extras & _DOUBLE_AL1 != 0
    if t.bias_full_load and not layer.has_bias:
        return False
    if t.double_bl1 and t.bl1_bypass and pins.double_bl1 != 1:
        return False
    return (
        allows(pins.bias_full_load, t.bias_full_load)
        and allows(pins.double_bl1, t.double_bl1)
        and allows(pins.double_al1, t.double_al1)
        and l1_used_bytes(layer, t) <= layer.l1_bytes
    )


@jitable
def _is_dominated(extras: int, scored: int) -> bool:
    """Whether a set of extras that was scored has all of these, and more."""
    for more in range(extras + 1, _ALL_EXTRAS + 1):  # noqa: SIM110 (compiled code has no generator expressions)
        if scored >> more & 1 and more & extras == extras:
            return True
    return False


@outlined
def _score(layer: Layer, machine: Machine, quest: Quest, trial: TrialTiling) -> None:
    records, rows, score = trial.records, trial.rows, trial.scores[0]
    scoring.score_tiling(layer, machine, records[_ON_TRIAL], records[_LAST_COUNTED], score, trial.classes)
    if score.counted:
        for column in range(rows.shape[1]):
            rows[_LAST_COUNTED, column] = rows[_ON_TRIAL, column]
    quest.tally[0].spent += 1
    offer(quest, rows[_ON_TRIAL], score)
