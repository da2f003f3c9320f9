"""Conv3d's branch and bound: core splits, then L0 tiles, then L0 steps and L1 blocks apart, then what is left.

A scouting pass over few L1 blocks finds a good tiling to prune with. The main pass takes all but the dominated choices,
such as one buffer where two fit. The closed form is not monotonic to the last digit, so a last pass takes those too;
if it ends within its budget, the best tiling is proven.
"""

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable, outlined
from ascend_lab.hardware.costs import Machine
from ascend_lab.kernels.base.search import Quest, allows, is_promising, offer
from ascend_lab.kernels.conv3d.counts import scoring
from ascend_lab.kernels.conv3d.model import rules
from ascend_lab.kernels.conv3d.model.buffers import l1_used_bytes
from ascend_lab.kernels.conv3d.model.layer import Layer, max_k_al1
from ascend_lab.kernels.conv3d.tuning import bounds
from ascend_lab.kernels.conv3d.tuning.candidates import (
    EVERY_CHOICE,
    Scratch,
    SearchSpace,
    list_blocks,
    list_steps,
    list_tiles,
    most_tiles,
    set_l0_flags,
    set_l1_form,
)

_MOST_BLOCKS = 2**16  # L1 arrangements kept for one L0 tile


@compiled
def search(
    layer: ArrayRecord, machine: Machine, space: SearchSpace, quest: Quest, scratch: Scratch, effort: int
) -> None:
    """`layer` has the capacities that the limits leave."""
    t, tally = scratch.tilings[0], quest.tally[0]
    split_floors = np.empty(len(space.splits))
    for index in range(len(space.splits)):
        _set_split(t, space.splits[index])
        split_floors[index] = bounds.split_floor_us(layer, machine, bounds.split_of(layer, machine, t))
    tiles = np.empty((most_tiles(layer), 3))
    steps, blocks = np.empty((16 * len(space.k_steps), 3)), np.empty((_MOST_BLOCKS, 4))

    for index in np.argsort(split_floors, kind="mergesort"):
        if not is_promising(tally, split_floors[index]):
            break
        _set_split(t, space.splits[index])
        split = bounds.split_of(layer, machine, t)
        tile_count = list_tiles(layer, machine, space, quest, split, t, tiles)
        for tile in np.argsort(tiles[:tile_count, 0], kind="mergesort"):
            if not is_promising(tally, tiles[tile, 0]):
                break
            t.m_l0, t.n_l0 = int(tiles[tile, 1]), int(tiles[tile, 2])
            step_count = list_steps(layer, machine, space, quest, split, scratch, effort, steps)
            if step_count:
                block_count = list_blocks(layer, machine, space, quest, split, scratch, effort, blocks)
                _combine(layer, machine, space, quest, scratch, effort, steps[:step_count], blocks[:block_count])
            if effort == EVERY_CHOICE and tally.spent > tally.budget:
                tally.floor_us = 0.0
                return


@jitable
def _set_split(t: ArrayRecord, split: Array) -> None:
    t.batch_dim, t.group_dim, t.do_dim, t.n_dim, t.m_dim = split[0], split[1], split[2], split[3], split[4]


@outlined
def _combine(
    layer: Layer,
    machine: Machine,
    space: SearchSpace,
    quest: Quest,
    scratch: Scratch,
    effort: int,
    steps: Array,
    blocks: Array,
) -> None:
    t, tally, step_order = scratch.tilings[0], quest.tally[0], np.argsort(steps[:, 0], kind="mergesort")
    for block in np.argsort(blocks[:, 0], kind="mergesort"):
        for step in step_order:
            form, flags, bound = int(blocks[block, 3]), int(steps[step, 2]), max(blocks[block, 0], steps[step, 0])
            if form >> 3 != flags >> 3:
                continue
            if not is_promising(tally, bound):
                break
            resident = set_l1_form(layer, space, t, form)
            set_l0_flags(t, flags)
            t.m_al1, t.n_bl1, t.k_l0 = int(blocks[block, 1]), int(blocks[block, 2]), int(steps[step, 1])
            if effort != EVERY_CHOICE:  # the choices that are skipped may come as low as this
                tally.floor_us = min(tally.floor_us, bound)
            if not rules.has_stale_tile_count(layer, t):
                _try_chunks(layer, machine, space, quest, scratch, effort, resident)


@outlined
def _try_chunks(
    layer: Layer,
    machine: Machine,
    space: SearchSpace,
    quest: Quest,
    scratch: Scratch,
    effort: int,
    resident: tuple[bool, bool],
) -> None:
    t, pins, tally = scratch.tilings[0], quest.pins[0], quest.tally[0]
    for k_al1 in space.chunks:
        if (
            (k_al1 == layer.k) != resident[0]
            or k_al1 % t.k_l0
            or k_al1 > max_k_al1(layer)
            or not allows(pins.k_al1, k_al1)
        ):
            continue
        for chunk in space.chunks[: 1 if t.bl1_bypass else len(space.chunks)]:
            k_bl1 = 0 if t.bl1_bypass else chunk
            if (k_bl1 == layer.k) != resident[1] or k_bl1 % t.k_l0 or not allows(pins.k_bl1, k_bl1):
                continue
            t.k_al1, t.k_bl1, taken = k_al1, k_bl1, 0
            tally.spent += 0.1
            for flags in range(7, -1, -1):
                t.bias_full_load, t.double_bl1, t.double_al1 = flags & 1, flags >> 1 & 1, flags >> 2
                if (
                    t.bias_full_load > layer.has_bias
                    or (t.bl1_bypass and t.double_bl1 and pins.double_bl1 != 1)
                    or not (allows(pins.bias_full_load, t.bias_full_load) and allows(pins.double_al1, t.double_al1))
                    or not allows(pins.double_bl1, t.double_bl1)
                    or (effort != EVERY_CHOICE and _is_covered(taken, flags))
                    or l1_used_bytes(layer, t) > layer.l1_bytes
                ):
                    continue
                taken |= 1 << flags
                _score(layer, machine, quest, scratch)


@jitable
def _is_covered(taken: int, flags: int) -> bool:
    """Whether a choice in the set `taken` has all these second buffers, and more."""
    for more in range(flags + 1, 8):  # noqa: SIM110 (compiled code has no generator expressions)
        if taken >> more & 1 and more & flags == flags:
            return True
    return False


@outlined
def _score(layer: Layer, machine: Machine, quest: Quest, scratch: Scratch) -> None:
    rows, score = scratch.rows, scratch.scores[0]
    scoring.score_tiling(layer, machine, scratch.tilings[0], scratch.tilings[1], score, scratch.classes)
    if score.counted:
        for column in range(rows.shape[1]):
            rows[1, column] = rows[0, column]
    quest.tally[0].spent += 1
    offer(quest, rows[0], score)
