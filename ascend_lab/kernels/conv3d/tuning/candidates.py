"""What conv3d's search may try for one core split: L0 tiles, L0 steps and L1 blocks, each with its bound."""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array, ArrayRecord, jitable, outlined
from ascend_lab.hardware.costs import Machine
from ascend_lab.kernels.base.search import FREE, Quest, allows, is_alike, is_promising
from ascend_lab.kernels.conv3d.counts import scoring
from ascend_lab.kernels.conv3d.model import rules
from ascend_lab.kernels.conv3d.model.buffers import al1_bytes, bias_bt_bytes, l0_live_bytes, l1_used_bytes
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.split import channel_share
from ascend_lab.kernels.conv3d.tuning import bounds

SCOUTING, UNDOMINATED, EVERY_CHOICE = range(3)


class SearchSpace(NamedTuple):
    splits: Array  # rows of batch_dim, group_dim, do_dim, n_dim, m_dim
    k_steps: Array  # falling
    chunks: Array  # falling


class Scratch(NamedTuple):
    rows: Array  # the tiling under construction, and the last one scored
    tilings: Array  # the same memory, as records
    scores: Array
    classes: scoring.Classes
    input_rows: Array


@jitable
def most_tiles(layer: Layer) -> int:
    fractals, most = layer.l0c_bytes // 1024, 0
    for n in range(1, min(fractals, ceil_div(layer.cout_opt, 16)) + 1):
        most += min(fractals // n, ceil_div(layer.pixels, 16))
    return most


@jitable
def _fits_l0(layer: Layer, t: ArrayRecord) -> bool:
    inputs, weights, accumulator = l0_live_bytes(layer, t)
    return inputs <= layer.input_l0_bytes and weights <= layer.weight_l0_bytes and accumulator <= layer.l0c_bytes


@jitable
def set_l0_flags(t: ArrayRecord, flags: int) -> None:
    t.double_l0a, t.double_l0b, t.double_l0c, t.bl1_bypass = flags & 1, flags >> 1 & 1, flags >> 2 & 1, flags >> 3


@outlined
def list_tiles(
    layer: Layer, machine: Machine, space: SearchSpace, quest: Quest, split: bounds.Split, t: ArrayRecord, tiles: Array
) -> int:
    """Rows of bound, m_l0 and n_l0."""
    pins, tally, count = quest.pins[0], quest.tally[0], 0
    for n in range(round_up(channel_share(layer, t.n_dim), 16), 0, -16):
        t.n_l0, longest = n, 0
        if not allows(pins.n_l0, n) or bias_bt_bytes(layer, t) * layer.has_bias > layer.bt_bytes:
            continue
        if pins.n_bl1 > 0 and not rules.is_block_size(pins.n_bl1, n, channel_share(layer, t.n_dim)):
            continue
        for m in range(16, round_up(split.pixels, 16) + 1, 16):
            t.m_l0 = m
            set_l0_flags(t, 0)
            while longest < len(space.k_steps):
                t.k_l0 = space.k_steps[longest]
                if _fits_l0(layer, t):
                    break
                longest += 1
            if longest == len(space.k_steps):
                break
            if allows(pins.m_l0, m) and (pins.m_al1 == FREE or rules.is_block_size(pins.m_al1, m, split.pixels)):
                bound, two_results = np.inf, 4 * (8 * m * n <= layer.l0c_bytes)
                for bypass in range(2 - layer.pointwise):
                    if allows(pins.bl1_bypass, bypass):
                        set_l0_flags(t, 3 + two_results + 8 * bypass)
                        bound = min(bound, bounds.l0_floor_us(layer, machine, split, t, True))
                tally.spent += 0.1
                if is_promising(tally, bound):
                    tiles[count, 0], tiles[count, 1], tiles[count, 2] = bound, m, n
                    count += 1
    return count


@outlined
def list_steps(
    layer: Layer,
    machine: Machine,
    space: SearchSpace,
    quest: Quest,
    split: bounds.Split,
    scratch: Scratch,
    effort: int,
    steps: Array,
) -> int:
    """Rows of bound, k_l0 and the L0 flags."""
    t, pins, tally, count = scratch.tilings[0], quest.pins[0], quest.tally[0], 0
    for k in space.k_steps:
        t.k_l0, taken = k, -1
        for flags in range(15 - 8 * layer.pointwise, -1, -1):
            set_l0_flags(t, flags)
            if not (
                _fits_l0(layer, t)
                and allows(pins.double_l0a, t.double_l0a)
                and allows(pins.double_l0b, t.double_l0b)
                and allows(pins.double_l0c, t.double_l0c)
                and allows(pins.bl1_bypass, t.bl1_bypass)
            ):
                continue
            if effort != EVERY_CHOICE and taken == t.bl1_bypass:  # the first to fit has every second buffer that can
                continue
            taken, bound = t.bl1_bypass, bounds.l0_floor_us(layer, machine, split, t, False)
            tally.spent += 0.1
            if is_promising(tally, bound) and not is_alike(quest, scratch.rows[0]):
                steps[count, 0], steps[count, 1], steps[count, 2] = bound, k, flags
                count += 1
    return count


@jitable
def _next_block(block: int, tile: int, share: int, leap: bool) -> int:
    """The block sizes that `is_block_size` allows, rising and ending with 0. With `leap`, each is twice the last."""
    padded, whole_tiles = round_up(share, 16), 2 * block if leap else (block // tile + 1) * tile
    if block < padded < whole_tiles:
        return padded
    return whole_tiles if whole_tiles < share + tile else 0


@jitable
def set_l1_form(layer: Layer, space: SearchSpace, t: ArrayRecord, form: int) -> tuple[bool, bool]:
    """Bits: order, input resident, weights resident, bypass. Takes the least L1 that the form can."""
    resident, shortest = (form >> 1 & 1 == 1, form >> 2 & 1 == 1), space.chunks[-1]
    t.iterate_mn_order, t.bl1_bypass = form & 1, form >> 3
    t.k_al1 = layer.k if resident[0] else shortest
    t.k_bl1 = 0 if t.bl1_bypass else layer.k if resident[1] else shortest
    t.double_al1 = t.double_bl1 = t.bias_full_load = 0
    return resident


@outlined
def list_blocks(
    layer: Layer,
    machine: Machine,
    space: SearchSpace,
    quest: Quest,
    split: bounds.Split,
    scratch: Scratch,
    effort: int,
    blocks: Array,
) -> int:
    """Rows of bound, m_al1, n_bl1 and the form."""
    t, pins, tally, count = scratch.tilings[0], quest.pins[0], quest.tally[0], 0
    channels, leap = channel_share(layer, t.n_dim), effort == SCOUTING
    pinned = max(pins.m_al1, pins.n_bl1, pins.iterate_mn_order, pins.k_al1, pins.k_bl1) != FREE
    for form in range(12 - 4 * layer.pointwise):
        resident = set_l1_form(layer, space, t, form)
        if not (allows(pins.iterate_mn_order, t.iterate_mn_order) and allows(pins.bl1_bypass, t.bl1_bypass)):
            continue
        if (resident[0] or resident[1]) if space.chunks[0] != layer.k else len(space.chunks) == 1 and not resident[0]:
            continue
        # An operand that is loaded for each tile gains nothing from a larger block, and leaves the order to the other.
        lean = effort != EVERY_CHOICE and not pinned
        if lean and not (resident[0] and resident[1]) and t.iterate_mn_order != (resident[0] and not t.bl1_bypass):
            continue
        t.m_al1 = t.m_l0
        while t.m_al1 and al1_bytes(layer, t) <= layer.l1_bytes and not rules.passes_load3d_limit(layer, t):
            t.n_bl1 = 0 if t.bl1_bypass else t.n_l0
            while allows(pins.m_al1, t.m_al1) and l1_used_bytes(layer, t) <= layer.l1_bytes:
                if allows(pins.n_bl1, t.n_bl1):
                    bound, traffic = bounds.l1_floor_us(layer, machine, split, t, resident, scratch.input_rows)
                    tally.spent += 0.1
                    if traffic <= quest.traffic_bytes and is_promising(tally, bound):
                        if count == len(blocks):
                            tally.floor_us = min(tally.floor_us, bound)
                        else:
                            blocks[count, 0], blocks[count, 1], blocks[count, 2] = bound, t.m_al1, t.n_bl1
                            blocks[count, 3] = form
                            count += 1
                t.n_bl1 = (
                    0 if t.bl1_bypass or (lean and not resident[1]) else _next_block(t.n_bl1, t.n_l0, channels, leap)
                )
                if not t.n_bl1:
                    break
            t.m_al1 = 0 if lean and not resident[0] else _next_block(t.m_al1, t.m_l0, split.pixels, leap)
    return count
