"""How many tiles of each kind each core takes. Tiles of one kind cost the same.

Along each side a tile is whole, or ends a whole part, or ends y. It may also find one operand already in L1.
"""

import numpy as np

from ascend_lab._util.integers import ceil_div, tail
from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable, outlined
from ascend_lab.kernels.matmul.model.operands import NEITHER, A, finds_in_l1, staying_operand
from ascend_lab.kernels.matmul.model.order import (
    Deal,
    Patch,
    deal_of,
    part_count,
    part_of,
    place_of,
    tile_at,
    tile_count,
)
from ascend_lab.kernels.matmul.model.sizes import MatmulSizes
from ascend_lab.kernels.matmul.tiling import RECTANGLES

_WHOLE, _ENDS_PART, _ENDS_Y = range(3)
_LENGTHS = 3
_SHAPES = _LENGTHS * _LENGTHS
KINDS = 2 * _SHAPES  # the second half find an operand in L1


@jitable
def _lengths(tiling: ArrayRecord, side: int, single: int, base: int) -> tuple[int, int, int]:
    part = min(single, side) if tiling.split == RECTANGLES else side
    return base, tail(part, base), tail(tail(side, part), base)


@outlined
def kind_of(sizes: MatmulSizes, tiling: ArrayRecord, rows: int, columns: int) -> int:
    """Of a tile that copies both its operands."""
    high = _lengths(tiling, sizes.m, tiling.single_m, tiling.base_m)
    wide = _lengths(tiling, sizes.n, tiling.single_n, tiling.base_n)
    down = _WHOLE if rows == high[_WHOLE] else _ENDS_PART if rows == high[_ENDS_PART] else _ENDS_Y
    across = _WHOLE if columns == wide[_WHOLE] else _ENDS_PART if columns == wide[_ENDS_PART] else _ENDS_Y
    return down * _LENGTHS + across


@jitable
def shape_of(sizes: MatmulSizes, tiling: ArrayRecord, kind: int) -> tuple[int, int, int]:
    """A kind's rows and columns, and the operand that it finds in L1."""
    down, across = divmod(kind % _SHAPES, _LENGTHS)
    rows = _lengths(tiling, sizes.m, tiling.single_m, tiling.base_m)[down]
    columns = _lengths(tiling, sizes.n, tiling.single_n, tiling.base_n)[across]
    return rows, columns, staying_operand(sizes, tiling) if kind >= _SHAPES else NEITHER


@compiled
def kinds_in_turn(sizes: ArrayRecord, tiling: ArrayRecord, block: int) -> Array:
    deal, staying = deal_of(sizes, tiling), staying_operand(sizes, tiling)
    kinds = np.empty(tile_count(sizes, tiling, deal, block), np.int64)
    for turn in range(len(kinds)):
        tile = tile_at(sizes, tiling, deal, block, turn)
        kinds[turn] = kind_of(sizes, tiling, tile.rows, tile.columns) + _SHAPES * finds_in_l1(tiling, staying, tile)
    return kinds


@outlined
def take_census(sizes: MatmulSizes, tiling: ArrayRecord, deal: Deal, tiles: Array) -> None:
    """Fills `tiles`, which is by core and kind."""
    tiles[:] = 0
    if tiling.split != RECTANGLES:
        _count_list(sizes, tiling, deal, tiles)
        return
    for block in range(tiling.block_dim):
        parts = part_count(deal, block)
        if parts:
            _count_part(sizes, tiling, part_of(sizes, tiling, deal, block, parts - 1), 1, tiles[block])
        if parts > 1:
            _count_part(sizes, tiling, part_of(sizes, tiling, deal, block, 0), parts - 1, tiles[block])


@jitable
def _count_list(sizes: MatmulSizes, tiling: ArrayRecord, deal: Deal, tiles: Array) -> None:
    """All are taken as whole at first. Then those in the last row and column move to their own kinds."""
    for block in range(tiling.block_dim):
        tiles[block, 0] = tile_count(sizes, tiling, deal, block)
    rows, columns = tail(sizes.m, tiling.base_m), tail(sizes.n, tiling.base_n)
    last_row, last_column = deal.down - 1, deal.across - 1
    kind = kind_of(sizes, tiling, rows, tiling.base_n)
    if kind:
        for column in range(last_column):
            _move(tiles, place_of(tiling, deal, last_row, column) % tiling.block_dim, kind)
    kind = kind_of(sizes, tiling, tiling.base_m, columns)
    if kind:
        for row in range(last_row):
            _move(tiles, place_of(tiling, deal, row, last_column) % tiling.block_dim, kind)
    corner_block = place_of(tiling, deal, last_row, last_column) % tiling.block_dim
    _move(tiles, corner_block, kind_of(sizes, tiling, rows, columns))


@jitable
def _move(tiles: Array, block: int, kind: int) -> None:
    tiles[block, 0] -= 1
    tiles[block, kind] += 1


@outlined
def _count_part(sizes: MatmulSizes, tiling: ArrayRecord, part: Patch, times: int, tiles: Array) -> None:
    down, across = ceil_div(part.rows, tiling.base_m), ceil_div(part.columns, tiling.base_n)
    staying = staying_operand(sizes, tiling)
    for rows, high in ((tiling.base_m, down - 1), (tail(part.rows, tiling.base_m), 1)):
        for columns, wide in ((tiling.base_n, across - 1), (tail(part.columns, tiling.base_n), 1)):
            kind = kind_of(sizes, tiling, rows, columns)
            tiles[kind if staying == NEITHER else kind + _SHAPES] += times * high * wide
    if staying == NEITHER:
        return
    # These are the tiles that do not find it in L1.
    rows, columns = min(part.rows, tiling.base_m), min(part.columns, tiling.base_n)
    if staying == A:
        last, lines = kind_of(sizes, tiling, tail(part.rows, tiling.base_m), columns), down
    else:
        last, lines = kind_of(sizes, tiling, rows, tail(part.columns, tiling.base_n)), across
    for kind, count in ((kind_of(sizes, tiling, rows, columns), lines - 1), (last, 1)):
        tiles[kind] += times * count
        tiles[kind + _SHAPES] -= times * count
