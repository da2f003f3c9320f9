"""How A and B travel: the shape of a copy to L1, of a load to L0, and the walk along K."""

import math
from typing import NamedTuple

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.hardware.costs import Costs
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.kernels.matmul.model.order import Patch
from ascend_lab.kernels.matmul.model.sizes import COLUMN, NZ, MatmulSizes
from ascend_lab.kernels.matmul.tiling import M_OUTER, MDL, NORM, RECTANGLES
from ascend_lab.runtime.architecture import SELF_ORDERING_MMAD_FRACTALS
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS

A, B, BIAS = range(3)
NEITHER = -1


class MatmulOperand(NamedTuple):
    """A or B. Its side is M for A, and N for B."""

    side: int
    base: int  # of the side, in one tile
    l1_k: int
    buffers: int
    is_nz: bool
    is_transposed: bool  # K runs down its stored rows, so the load to L0 transposes it


@jitable
def operand_of(sizes: MatmulSizes, tiling: ArrayRecord, which: int) -> MatmulOperand:
    if which == A:
        layout = sizes.a_layout
        return MatmulOperand(sizes.m, tiling.base_m, tiling.l1_k_a, tiling.l1_buffers_a, layout == NZ, layout == COLUMN)
    layout = sizes.b_layout
    return MatmulOperand(sizes.n, tiling.base_n, tiling.l1_k_b, tiling.l1_buffers_b, layout == NZ, layout != COLUMN)


@jitable
def as_stored(operand: MatmulOperand, along_side: int, along_k: int) -> tuple[int, int]:
    """Two sizes or positions, as the stored matrix's row and column."""
    return (along_k, along_side) if operand.is_transposed else (along_side, along_k)


@jitable
def copy_shape(sizes: MatmulSizes, operand: MatmulOperand, side: int, k: int) -> tuple[int, int, int]:
    """The runs that a copy reads from global memory: how many, the bytes of each, and their pitch in bytes."""
    rows, columns = as_stored(operand, side, k)
    all_rows, all_columns = as_stored(operand, operand.side, sizes.k)
    if operand.is_nz:  # a run is a strip of fractals
        strips = ceil_div(columns * sizes.in_bytes, BLOCK_BYTES)
        return strips, round_up(rows, FRACTAL_ROWS) * BLOCK_BYTES, round_up(all_rows, FRACTAL_ROWS) * BLOCK_BYTES
    return rows, columns * sizes.in_bytes, all_columns * sizes.in_bytes


@jitable
def load_fractals(sizes: MatmulSizes, operand: MatmulOperand, side: int, k: int) -> tuple[int, int]:
    """The fractals down and across that a load to L0 takes from L1. A transpose needs whole squares."""
    rows, columns = as_stored(operand, side, k)
    if operand.is_transposed:
        columns = round_up(columns, FRACTAL_ROWS)
    return ceil_div(rows, FRACTAL_ROWS), ceil_div(columns * sizes.in_bytes, BLOCK_BYTES)


@jitable
def staying_operand(sizes: MatmulSizes, tiling: ArrayRecord) -> int:
    """The one that stays in L1 along a row or column of a part's tiles. It has all of K in its only buffer."""
    if tiling.split != RECTANGLES:
        return NEITHER
    has_one_row = min(tiling.single_m, sizes.m) <= tiling.base_m
    has_one_column = min(tiling.single_n, sizes.n) <= tiling.base_n
    which = A if has_one_row or (tiling.order == M_OUTER and not has_one_column) else B
    operand = operand_of(sizes, tiling, which)
    return which if operand.buffers == 1 and operand.l1_k >= sizes.k else NEITHER


@jitable
def finds_in_l1(tiling: ArrayRecord, staying: int, tile: Patch) -> bool:
    """The first tile of a part's row copies a staying A, and the first of a column a staying B. The others find it."""
    if staying == NEITHER:
        return False
    return bool(tile.left % tiling.single_n if staying == A else tile.top % tiling.single_m)


@jitable
def common_k(tiling: ArrayRecord) -> int:
    """The least K after which copies of A and of B start together again."""
    return int(tiling.l1_k_a // math.gcd(tiling.l1_k_a, tiling.l1_k_b) * tiling.l1_k_b)


@jitable
def first_k(sizes: MatmulSizes, tiling: ArrayRecord, block: int) -> int:
    """Where a block starts each tile's walk along K, which wraps round."""
    return block % ceil_div(sizes.k, common_k(tiling)) * common_k(tiling) if tiling.k_rotation else 0


@jitable
def needs_barrier(rows: int, columns: int) -> bool:
    """Before each Mmad of such a tile. The hardware orders only larger ones."""
    return ceil_div(rows, FRACTAL_ROWS) * ceil_div(columns, FRACTAL_ROWS) < SELF_ORDERING_MMAD_FRACTALS


@jitable
def scalar_cycles(costs: Costs, tiling: ArrayRecord, cycle_ns: float) -> tuple[float, float]:
    """What the scalar unit spends before its first copy, and on each K step."""
    if tiling.template != MDL and tiling.template != NORM:
        return 0.0, costs.step_cycles_hand_written
    if tiling.constant_tiling:
        return 0.0, costs.step_cycles_constant
    step_cycles = costs.step_cycles_mdl if tiling.template == MDL else costs.step_cycles_norm
    return 1000 * costs.library_start_us / cycle_ns, step_cycles
