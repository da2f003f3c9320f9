"""What conv3d's search may try for one core split: L0 tiles, L0 steps and L1 blocks, each with its bound.

Each `list_*` function tries its fields on the tiling `t`, whose outer fields are already set. It writes the promising
candidates to the start of its last argument, and returns how many there are.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array, ArrayRecord, jitable, outlined
from ascend_lab.hardware.costs import Machine
from ascend_lab.kernels.base.search import FREE, Quest, allows, is_alike, is_promising
from ascend_lab.kernels.conv3d.model import rules
from ascend_lab.kernels.conv3d.model.buffers import al1_bytes, l0_live_bytes, l1_used_bytes, overflows_bias_table
from ascend_lab.kernels.conv3d.model.constants import ACCUMULATOR_BYTES, FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.split import channel_share
from ascend_lab.kernels.conv3d.tuning import bounds
from ascend_lab.kernels.conv3d.tuning.space import Effort, SearchSpace

BOUND_COST = 0.1  # of a budget in which scoring one tiling costs 1; an assumed ratio of their running times
_MOST_BLOCKS = 2**16  # kept for one L0 tile, to limit memory. Any more count only towards the lower bound


class Candidates(NamedTuple):
    """Room for the lists. Each record has a `bound_us`, and the fields that it chooses."""

    splits: Array  # only the bound, for each of the space's splits
    tiles: Array
    steps: Array  # `choice` is an index into the space's `l0_choices`
    blocks: Array  # `form` is an index into the L1 forms

    @classmethod
    def allocate(cls, layer: Layer, space: SearchSpace) -> "Candidates":
        def records(count: int, *fields: str) -> Array:
            return np.empty(count, [("bound_us", np.float64), *((name, np.int64) for name in fields)])

        return cls(
            records(len(space.splits)),
            records(_most_tiles(layer), "m_l0", "n_l0"),
            records(len(space.k_steps) * len(space.l0_choices), "k_l0", "choice"),
            records(_MOST_BLOCKS, "m_al1", "n_bl1", "form"),
        )


def _most_tiles(layer: Layer) -> int:
    """How many tile shapes fit both L0C and the layer."""
    l0c_fractals = layer.l0c_bytes // (ACCUMULATOR_BYTES * FRACTAL_SIDE**2)
    m_fractals, n_fractals = ceil_div(layer.pixels, FRACTAL_SIDE), ceil_div(layer.cout_opt, FRACTAL_SIDE)
    return sum(min(l0c_fractals // n, m_fractals) for n in range(1, min(l0c_fractals, n_fractals) + 1))


@jitable
def set_l0_choice(t: ArrayRecord, choice: ArrayRecord) -> None:
    t.double_l0a, t.double_l0b, t.double_l0c = choice.double_l0a, choice.double_l0b, choice.double_l0c
    t.bl1_bypass = choice.bl1_bypass


@jitable
def _fits_l0(layer: Layer, t: ArrayRecord) -> bool:
    inputs, weights, accumulator = l0_live_bytes(layer, t)
    return inputs <= layer.input_l0_bytes and weights <= layer.weight_l0_bytes and accumulator <= layer.l0c_bytes


@outlined
def list_tiles(
    layer: Layer, machine: Machine, k_steps: Array, quest: Quest, split: bounds.Split, t: ArrayRecord, tiles: Array
) -> int:
    """A tile's bound assumes the best for all that is still open: its longest step, and second buffers."""
    pins, tally, count = quest.pins[0], quest.tally[0], 0
    channels = channel_share(layer, t.n_dim)
    for n_l0 in range(round_up(channels, FRACTAL_SIDE), 0, -FRACTAL_SIDE):
        t.n_l0 = n_l0
        suits_pinned_block = pins.n_bl1 <= 0 or rules.is_block_size(pins.n_bl1, n_l0, channels)  # 0 is the bypass
        if not (allows(pins.n_l0, n_l0) and suits_pinned_block) or overflows_bias_table(layer, t):
            continue
        step_index = 0  # as the tile grows, its longest step can only fall
        for m_l0 in range(FRACTAL_SIDE, round_up(split.pixels, FRACTAL_SIDE) + 1, FRACTAL_SIDE):
            t.m_l0 = m_l0
            step_index = _take_longest_step(layer, k_steps, step_index, t)
            if step_index == len(k_steps):
                break
            suits_pinned_block = pins.m_al1 == FREE or rules.is_block_size(pins.m_al1, m_l0, split.pixels)
            if not (allows(pins.m_l0, m_l0) and suits_pinned_block):
                continue
            t.double_l0a = t.double_l0b = 1
            t.double_l0c = 2 * ACCUMULATOR_BYTES * m_l0 * n_l0 <= layer.l0c_bytes
            bound_us = np.inf
            for bypass in range(2 if layer.can_bypass else 1):
                if allows(pins.bl1_bypass, bypass):
                    t.bl1_bypass = bypass
                    bound_us = min(bound_us, bounds.l0_floor_us(layer, machine, split, t, True))
            tally.spent += BOUND_COST
            if is_promising(tally, bound_us):
                tile = tiles[count]
                tile.bound_us, tile.m_l0, tile.n_l0 = bound_us, m_l0, n_l0
                count += 1
    return count


@jitable
def _take_longest_step(layer: Layer, k_steps: Array, first_index: int, t: ArrayRecord) -> int:
    """Gives `t` single L0 buffers and the longest step that then fits. Returns its index, or one past the last."""
    t.double_l0a = t.double_l0b = t.double_l0c = 0
    for index in range(first_index, len(k_steps)):
        t.k_l0 = k_steps[index]
        if _fits_l0(layer, t):
            return index
    return len(k_steps)


@outlined
def list_steps(
    layer: Layer,
    machine: Machine,
    space: SearchSpace,
    quest: Quest,
    split: bounds.Split,
    effort: int,
    t: ArrayRecord,
    row: Array,
    steps: Array,
) -> int:
    """`row` is `t` as plain numbers. Once the step is set, so is every field that tells two tilings apart."""
    tally, count = quest.tally[0], 0
    for k_l0 in space.k_steps:
        t.k_l0, bypass_taken = k_l0, -1
        for index in range(len(space.l0_choices)):
            set_l0_choice(t, space.l0_choices[index])
            # With and without the bypass, the first choice that fits has every second buffer that can fit.
            is_dominated = t.bl1_bypass == bypass_taken
            if (is_dominated and effort != Effort.EVERY_CHOICE) or not _fits_l0(layer, t):
                continue
            bypass_taken = t.bl1_bypass
            bound_us = bounds.l0_floor_us(layer, machine, split, t, False)
            tally.spent += BOUND_COST
            if is_promising(tally, bound_us) and not is_alike(quest, row):
                step = steps[count]
                step.bound_us, step.k_l0, step.choice = bound_us, k_l0, index
                count += 1
    return count


@outlined
def list_blocks(
    layer: Layer,
    machine: Machine,
    shortest_chunk: int,
    forms: Array,
    quest: Quest,
    split: bounds.Split,
    effort: int,
    input_rows: Array,
    t: ArrayRecord,
    blocks: Array,
) -> int:
    """For each L1 form, grows both blocks from one tile until L1 is full. `input_rows` is the bound's memo."""
    pins, tally, count = quest.pins[0], quest.tally[0], 0
    channels, doubling = channel_share(layer, t.n_dim), effort == Effort.SCOUTING
    for index in range(len(forms)):
        form = forms[index]
        _set_smallest_of_form(layer, shortest_chunk, form, t)
        resident = form.input_resident == 1, form.weights_resident == 1
        t.m_al1 = t.m_l0
        while t.m_al1 and al1_bytes(layer, t) <= layer.l1_bytes and not rules.passes_load3d_limit(layer, t):
            t.n_bl1 = 0 if t.bl1_bypass else t.n_l0
            while allows(pins.m_al1, t.m_al1) and l1_used_bytes(layer, t) <= layer.l1_bytes:
                if allows(pins.n_bl1, t.n_bl1):
                    bound_us, traffic_bytes = bounds.l1_floor_us(layer, machine, split, t, resident, input_rows)
                    tally.spent += BOUND_COST
                    if traffic_bytes <= quest.traffic_bytes and is_promising(tally, bound_us):
                        count = _add_block(tally, t, index, bound_us, blocks, count)
                t.n_bl1 = _next_block(t.n_bl1, t.n_l0, channels, doubling) if form.tries_n_blocks else 0
                if not t.n_bl1:
                    break
            t.m_al1 = _next_block(t.m_al1, t.m_l0, split.pixels, doubling) if form.tries_m_blocks else 0
    return count


@jitable
def _set_smallest_of_form(layer: Layer, shortest_chunk: int, form: ArrayRecord, t: ArrayRecord) -> None:
    """Gives `t` the form, with the chunks and buffers that take the least of L1."""
    t.iterate_mn_order, t.bl1_bypass = form.iterate_mn_order, form.bl1_bypass
    t.k_al1 = layer.k if form.input_resident else shortest_chunk
    if form.bl1_bypass:
        t.k_bl1 = 0
    else:
        t.k_bl1 = layer.k if form.weights_resident else shortest_chunk
    t.double_al1 = t.double_bl1 = t.bias_full_load = 0


@jitable
def _add_block(tally: ArrayRecord, t: ArrayRecord, form: int, bound_us: float, blocks: Array, count: int) -> int:
    """Returns the new count."""
    if count == len(blocks):  # it will not be tried, so the best time may be as low as its bound
        tally.floor_us = min(tally.floor_us, bound_us)
        return count
    block = blocks[count]
    block.bound_us, block.m_al1, block.n_bl1, block.form = bound_us, t.m_al1, t.n_bl1, form
    return count + 1


@jitable
def _next_block(block: int, tile: int, share: int, doubling: bool) -> int:
    """The next larger size that `is_block_size` allows, or 0. With `doubling` it skips to twice the size."""
    padded_share = round_up(share, FRACTAL_SIDE)
    whole_tiles = 2 * block if doubling else (block // tile + 1) * tile
    if block < padded_share < whole_tiles:
        return padded_share
    return whole_tiles if whole_tiles < share + tile else 0
