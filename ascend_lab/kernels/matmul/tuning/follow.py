"""Moves the fields that are not pinned until a tiling is legal.

`pins` has the fields of a tiling, with 1 for each that is pinned.
"""

import math
from collections.abc import Collection

import numpy as np

from ascend_lab._util.integers import ceil_div, clamp, round_up
from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable, outlined
from ascend_lab.kernels.matmul.model.buffers import L0_BUFFERS
from ascend_lab.kernels.matmul.model.order import deal_of
from ascend_lab.kernels.matmul.model.rules import (
    MOST_BASE,
    MOST_L1_BUFFERS,
    MOST_LENGTH,
    Rule,
    cuts_fractals,
    is_multiple,
    overflows,
)
from ascend_lab.kernels.matmul.model.sizes import MatmulSizes
from ascend_lab.kernels.matmul.tiling import NO_SWIZZLE, NORM, RECTANGLES, ROUND_ROBIN, MatmulTiling
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS

_LONGEST_PLAIN_STEP = 256  # our choice


def follow_pins(sizes: ArrayRecord, start: MatmulTiling, pinned: Collection[str], tilings: Array) -> None:
    _follow_all(sizes, start.as_array()[0], pin_record(pinned), tilings)


def pin_record(pinned: Collection[str]) -> ArrayRecord:
    return np.array([tuple(name in pinned for name in MatmulTiling.fields())], MatmulTiling.record_type())[0]


@compiled
def fill_depths(sizes: ArrayRecord, pins: ArrayRecord, tilings: Array) -> None:
    """For each tile: the longest step that fits L0, and two buffers for each operand that fill half of L1."""
    for point in range(len(tilings)):
        t = tilings[point]
        m_bytes, n_bytes = max(t.base_m, 1) * sizes.in_bytes, max(t.base_n, 1) * sizes.in_bytes
        if not pins.base_k:
            fitting = min(sizes.l0a_bytes // m_bytes, sizes.l0b_bytes // n_bytes) // L0_BUFFERS
            t.base_k = _doubled_within(FRACTAL_ROWS, min(fitting, _LONGEST_PLAIN_STEP), sizes.k)
        if not pins.l1_k_a:
            t.l1_k_a = _doubled_within(max(t.base_k, 1), sizes.l1_bytes // 4 // m_bytes, sizes.k)
        if not pins.l1_k_b:
            t.l1_k_b = _doubled_within(max(t.base_k, 1), sizes.l1_bytes // 4 // n_bytes, sizes.k)


@jitable
def _doubled_within(unit: int, most: int, k: int) -> int:
    """`unit` times a power of two, or just enough units to cover K."""
    length = unit
    while length <= most // 2:
        length *= 2
    return min(length, round_up(k, unit))


@compiled
def _follow_all(sizes: ArrayRecord, start: ArrayRecord, pins: ArrayRecord, tilings: Array) -> None:
    for point in range(len(tilings)):
        tiling = tilings[point]
        _fit_l0(sizes, pins, tiling)
        _fit_l1(sizes, pins, tiling)
        _fit_cores(sizes, start, pins, tiling)


@jitable
def _cut_to(value: int, unit: int, most: int) -> int:
    """The nearest multiple below, or the least one."""
    return max(min(value, most) // unit * unit, unit)


@outlined
def _fit_l0(sizes: MatmulSizes, pins: ArrayRecord, t: ArrayRecord) -> None:
    if not pins.base_m:
        t.base_m = _cut_to(t.base_m, FRACTAL_ROWS, MOST_BASE)
    if not pins.base_n:
        t.base_n = _cut_to(t.base_n, FRACTAL_ROWS, MOST_BASE)
    if not pins.base_k:
        t.base_k = _cut_to(t.base_k, FRACTAL_ROWS, MOST_BASE)
    while True:
        broken = overflows(sizes, t)
        in_a, in_b = broken >> Rule.L0A_OVERFLOW.value & 1, broken >> Rule.L0B_OVERFLOW.value & 1
        in_c, in_table = broken >> Rule.L0C_OVERFLOW.value & 1, broken >> Rule.BT_OVERFLOW.value & 1
        frees_m, frees_n = not pins.base_m and t.base_m > FRACTAL_ROWS, not pins.base_n and t.base_n > FRACTAL_ROWS
        misses_a = pins.l1_k_a and not is_multiple(t.l1_k_a, t.base_k, MOST_LENGTH)
        misses_b = pins.l1_k_b and not is_multiple(t.l1_k_b, t.base_k, MOST_LENGTH)
        if frees_n and (in_table or (in_c and (t.base_n >= t.base_m or not frees_m))):
            t.base_n -= FRACTAL_ROWS
        elif frees_m and in_c:
            t.base_m -= FRACTAL_ROWS
        elif not pins.base_k and t.base_k > FRACTAL_ROWS and (in_a or in_b or misses_a or misses_b):
            t.base_k -= FRACTAL_ROWS
        elif frees_m and in_a:
            t.base_m -= FRACTAL_ROWS
        elif frees_n and in_b:
            t.base_n -= FRACTAL_ROWS
        else:
            return


@outlined
def _fit_l1(sizes: MatmulSizes, pins: ArrayRecord, t: ArrayRecord) -> None:
    if not pins.l1_buffers_a:
        t.l1_buffers_a = clamp(t.l1_buffers_a, 1, MOST_L1_BUFFERS)
    if not pins.l1_buffers_b:
        t.l1_buffers_b = clamp(t.l1_buffers_b, 1, MOST_L1_BUFFERS)
    if t.base_k < 1:
        return
    most_k = t.base_k if t.template == NORM else MOST_LENGTH
    if not pins.l1_k_a:
        t.l1_k_a = _cut_to(t.l1_k_a, t.base_k, most_k)
    if not pins.l1_k_b:
        t.l1_k_b = _cut_to(t.l1_k_b, t.base_k, most_k)
    while overflows(sizes, t) >> Rule.L1_OVERFLOW.value & 1:
        frees_a, frees_b = not pins.l1_k_a and t.l1_k_a > t.base_k, not pins.l1_k_b and t.l1_k_b > t.base_k
        is_a_larger = float(t.base_m) * t.l1_k_a * t.l1_buffers_a >= float(t.base_n) * t.l1_k_b * t.l1_buffers_b
        fewer_a, fewer_b = not pins.l1_buffers_a and t.l1_buffers_a > 1, not pins.l1_buffers_b and t.l1_buffers_b > 1
        frees_m, frees_n = not pins.base_m and t.base_m > FRACTAL_ROWS, not pins.base_n and t.base_n > FRACTAL_ROWS
        if frees_a and (is_a_larger or not frees_b):
            t.l1_k_a = _cut_to(t.l1_k_a // 2, t.base_k, most_k)
        elif frees_b:
            t.l1_k_b = _cut_to(t.l1_k_b // 2, t.base_k, most_k)
        elif fewer_a and (is_a_larger or not fewer_b):
            t.l1_buffers_a -= 1
        elif fewer_b:
            t.l1_buffers_b -= 1
        elif frees_m and (is_a_larger or not frees_n):
            t.base_m -= FRACTAL_ROWS
        elif frees_n:
            t.base_n -= FRACTAL_ROWS
        else:
            return


@outlined
def _fit_cores(sizes: MatmulSizes, start: ArrayRecord, pins: ArrayRecord, t: ArrayRecord) -> None:
    if not pins.split:  # a pin that only one split uses asks for that split
        has_sides = (pins.single_m and t.single_m != 0) or (pins.single_n and t.single_n != 0)
        if has_sides or (pins.rounds and t.rounds != 1) or (pins.order and t.order != start.order):
            t.split = RECTANGLES
        elif pins.swizzle and t.swizzle != NO_SWIZZLE and t.swizzle != start.swizzle:
            t.split = ROUND_ROBIN
    if not pins.block_dim:
        t.block_dim = clamp(t.block_dim, 1, sizes.cores)
    if t.split == RECTANGLES:
        if not pins.swizzle:
            t.swizzle = NO_SWIZZLE
        if 0 < t.base_m <= MOST_BASE and 0 < t.base_n <= MOST_BASE:
            _fit_parts(sizes, start, pins, t)
        return
    t.single_m, t.single_n = t.single_m if pins.single_m else 0, t.single_n if pins.single_n else 0
    t.rounds = t.rounds if pins.rounds else 1
    if not pins.block_dim and (t.split != start.split or t.base_m != start.base_m or t.base_n != start.base_n):
        t.block_dim = clamp(ceil_div(sizes.m, t.base_m) * ceil_div(sizes.n, t.base_n), 1, sizes.cores)


@outlined
def _fit_parts(sizes: MatmulSizes, start: ArrayRecord, pins: ArrayRecord, t: ArrayRecord) -> None:
    """The parts stay as they are, if they are legal and the pins leave the number of blocks alone."""
    if not pins.rounds:
        t.rounds = clamp(t.rounds, 1, MOST_LENGTH)
    is_m_wrong = not 0 < t.single_m <= MOST_LENGTH or cuts_fractals(sizes.a_layout, t.single_m, sizes.m)
    is_n_wrong = not 0 < t.single_n <= MOST_LENGTH or cuts_fractals(sizes.b_layout, t.single_n, sizes.n)
    if (pins.single_m and is_m_wrong) or (pins.single_n and is_n_wrong) or not 0 < t.rounds <= MOST_LENGTH:
        return
    blocks = clamp(t.block_dim, 1, sizes.cores) if pins.block_dim else sizes.cores
    is_new = t.split != start.split or t.rounds != start.rounds or (pins.block_dim and t.block_dim != start.block_dim)
    if is_new or is_m_wrong or is_n_wrong or _parts_in_a_round(sizes, t) > blocks:
        is_new = True
        _choose_parts(sizes, pins, t, blocks)
    if not pins.rounds and _parts_in_a_round(sizes, t) > blocks:
        t.rounds = max(ceil_div(ceil_div(sizes.m, t.single_m), blocks // ceil_div(sizes.n, t.single_n)), 1)
    if not pins.block_dim:
        is_new |= t.single_m != start.single_m or t.single_n != start.single_n
        t.block_dim = clamp(_parts_in_a_round(sizes, t), 1 if is_new else t.block_dim, sizes.cores)


@jitable
def _parts_in_a_round(sizes: MatmulSizes, t: ArrayRecord) -> int:
    deal = deal_of(sizes, t)
    return deal.region_down * deal.across


@jitable
def _choose_parts(sizes: MatmulSizes, pins: ArrayRecord, t: ArrayRecord, blocks: int) -> None:
    """Parts of whole tiles: those with the least area, and of these the most square."""
    best, best_m, best_n = (math.inf, math.inf), t.single_m, sizes.n
    whole_m, whole_n = round_up(sizes.m, t.base_m), round_up(sizes.n, t.base_n)
    for across in range(1, blocks + 1):
        single_n = t.single_n if pins.single_n else round_up(ceil_div(sizes.n, across), t.base_n)
        down = max(blocks // ceil_div(sizes.n, single_n), 1) * t.rounds
        single_m = t.single_m if pins.single_m else round_up(ceil_div(sizes.m, down), t.base_m)
        rows, columns = float(min(single_m, whole_m)), float(min(single_n, whole_n))
        if across == 1 or (ceil_div(sizes.m, single_m) <= down and (rows * columns, rows + columns) < best):
            best, best_m, best_n = (rows * columns, rows + columns), single_m, single_n
    t.single_m, t.single_n = best_m, best_n
