"""Which core takes which tile of y, and in what order."""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable, outlined
from ascend_lab.hardware.memory import missed_share
from ascend_lab.kernels.matmul.model.sizes import MatmulSizes
from ascend_lab.kernels.matmul.tiling import M_OUTER, NO_SWIZZLE, RECTANGLES


class Patch(NamedTuple):
    """A box of y: one tile, or one core's part."""

    top: int
    rows: int
    left: int
    columns: int


class Deal(NamedTuple):
    """y as a grid of cells, which are tiles under round robin and parts under rectangles.

    The cores finish one region of the grid before they start the next. A region is a round, a swizzle's band, or
    what fits L2.
    """

    down: int
    across: int
    region_down: int
    region_across: int


@outlined
def deal_of(sizes: MatmulSizes, tiling: ArrayRecord) -> Deal:
    if tiling.split == RECTANGLES:
        down, across = ceil_div(sizes.m, tiling.single_m), ceil_div(sizes.n, tiling.single_n)
        return Deal(down, across, ceil_div(down, tiling.rounds), across)
    down, across = ceil_div(sizes.m, tiling.base_m), ceil_div(sizes.n, tiling.base_n)
    if tiling.swizzle != NO_SWIZZLE:
        width = (tiling.swizzle + 1) // 2
        if has_column_bands(tiling):
            return Deal(down, across, down, min(width, across))
        return Deal(down, across, min(width, down), across)

    # Cut the longer side once more, until a region fits L2. It must keep a tile for each core.
    high, wide = down, across
    while high * wide > 1:
        if not missed_share(sizes.l2_bytes, touched_bytes(sizes, high * tiling.base_m, wide * tiling.base_n)):
            break
        if wide == 1 or (high > 1 and high * tiling.base_m >= wide * tiling.base_n):
            next_high, next_wide = ceil_div(down, ceil_div(down, high - 1)), wide
        else:
            next_high, next_wide = high, ceil_div(across, ceil_div(across, wide - 1))
        if next_high * next_wide < tiling.block_dim:
            break
        high, wide = next_high, next_wide
    return Deal(down, across, high, wide)


@jitable
def has_column_bands(tiling: ArrayRecord) -> bool:
    return bool(tiling.split != RECTANGLES and tiling.swizzle != NO_SWIZZLE and tiling.swizzle % 2 == 0)


@jitable
def touched_bytes(sizes: MatmulSizes, rows: int, columns: int) -> float:
    """Of A, B and y, in computing so many rows and columns."""
    high, wide = float(min(rows, sizes.m)), float(min(columns, sizes.n))
    return (high + wide) * sizes.k * sizes.in_bytes + high * wide * sizes.out_bytes


@jitable
def part_of(sizes: MatmulSizes, tiling: ArrayRecord, deal: Deal, block: int, round_number: int) -> Patch:
    """Under rectangles. It has no rows if the block has no part in this round."""
    top = (round_number * deal.region_down + block % deal.region_down) * tiling.single_m
    left = block // deal.region_down * tiling.single_n
    if top >= sizes.m or left >= sizes.n:
        return Patch(0, 0, 0, 0)
    return Patch(top, min(tiling.single_m, sizes.m - top), left, min(tiling.single_n, sizes.n - left))


@jitable
def part_count(deal: Deal, block: int) -> int:
    """Under rectangles: the rounds in which a block has a part."""
    is_idle = block >= deal.region_down * deal.across
    return 0 if is_idle else ceil_div(deal.down - block % deal.region_down, deal.region_down)


@jitable
def _tiles_in(tiling: ArrayRecord, part: Patch) -> int:
    return ceil_div(part.rows, tiling.base_m) * ceil_div(part.columns, tiling.base_n)


@outlined
def tile_count(sizes: MatmulSizes, tiling: ArrayRecord, deal: Deal, block: int) -> int:
    if tiling.split != RECTANGLES:
        return ceil_div(deal.down * deal.across - block, tiling.block_dim)
    parts = part_count(deal, block)
    if not parts:
        return 0
    first, last = part_of(sizes, tiling, deal, block, 0), part_of(sizes, tiling, deal, block, parts - 1)
    return (parts - 1) * _tiles_in(tiling, first) + _tiles_in(tiling, last)  # only the last can be short


@outlined
def tile_at(sizes: MatmulSizes, tiling: ArrayRecord, deal: Deal, block: int, turn: int) -> Patch:
    """The tile that a block takes after `turn` others."""
    if tiling.split == RECTANGLES:
        round_number, place = divmod(turn, _tiles_in(tiling, part_of(sizes, tiling, deal, block, 0)))
        part = part_of(sizes, tiling, deal, block, round_number)
        if tiling.order == M_OUTER:
            row, column = divmod(place, ceil_div(part.columns, tiling.base_n))
        else:
            column, row = divmod(place, ceil_div(part.rows, tiling.base_m))
    else:
        part = Patch(0, sizes.m, 0, sizes.n)
        row, column = cell_at(tiling, deal, block + turn * tiling.block_dim)
    top, left = row * tiling.base_m, column * tiling.base_n
    rows, columns = min(tiling.base_m, part.rows - top), min(tiling.base_n, part.columns - left)
    return Patch(part.top + top, rows, part.left + left, columns)


@jitable
def cell_at(tiling: ArrayRecord, deal: Deal, place: int) -> tuple[int, int]:
    """The row and column of a tile in round robin's list."""
    if tiling.swizzle == NO_SWIZZLE:
        return _diagonal_cell(deal, place)
    if has_column_bands(tiling):
        column, row = _band_cell(deal.across, deal.down, deal.region_across, place)
        return row, column
    return _band_cell(deal.down, deal.across, deal.region_down, place)


@outlined
def place_of(tiling: ArrayRecord, deal: Deal, row: int, column: int) -> int:
    """The inverse of `cell_at`. With it the counts find the short tiles without walking the list."""
    if tiling.swizzle == NO_SWIZZLE:
        return _diagonal_place(deal, row, column)
    if has_column_bands(tiling):
        return _band_place(deal.across, deal.down, deal.region_across, column, row)
    return _band_place(deal.down, deal.across, deal.region_down, row, column)


@jitable
def _band_cell(down: int, across: int, width: int, place: int) -> tuple[int, int]:
    """Down a band, then one column on. Every other band is walked from the far end."""
    band, inside = divmod(place, width * across)
    column, row = divmod(inside, min(width, down - band * width))
    return band * width + row, across - 1 - column if band % 2 else column


@jitable
def _band_place(down: int, across: int, width: int, row: int, column: int) -> int:
    band, inside = divmod(row, width)
    walked = across - 1 - column if band % 2 else column
    return band * width * across + walked * min(width, down - band * width) + inside


@jitable
def _diagonal_cell(deal: Deal, place: int) -> tuple[int, int]:
    """Regions go across and then down. In each, a diagonal runs along the longer side and wraps round the shorter."""
    band, in_band = divmod(place, deal.region_down * deal.across)
    top = band * deal.region_down
    high = min(deal.region_down, deal.down - top)
    region, inside = divmod(in_band, high * deal.region_across)
    left = region * deal.region_across
    wide = min(deal.region_across, deal.across - left)
    diagonal, along = divmod(inside, max(high, wide))
    if high >= wide:
        return top + along, left + (along + diagonal) % wide
    return top + (along + diagonal) % high, left + along


@jitable
def _diagonal_place(deal: Deal, row: int, column: int) -> int:
    down, across = row % deal.region_down, column % deal.region_across
    top, left = row - down, column - across
    high, wide = min(deal.region_down, deal.down - top), min(deal.region_across, deal.across - left)
    inside = (across - down) % wide * high + down if high >= wide else (down - across) % high * wide + across
    return top * deal.across + left * high + inside


@compiled
def share_rows(sizes: ArrayRecord, tiling: ArrayRecord) -> Array:
    """For each cell: its block, then where its columns and its rows start and stop."""
    deal, by_parts, filled = deal_of(sizes, tiling), tiling.split == RECTANGLES, 0
    rows = np.empty((deal.down * deal.across, 5), np.int64)
    for block in range(tiling.block_dim):
        for turn in range(part_count(deal, block) if by_parts else tile_count(sizes, tiling, deal, block)):
            box = part_of(sizes, tiling, deal, block, turn) if by_parts else tile_at(sizes, tiling, deal, block, turn)
            for field, value in enumerate((block, box.left, box.left + box.columns, box.top, box.top + box.rows)):
                rows[filled, field] = value
            filled += 1
    return rows[:filled]
