"""How the cores share their reads: at the same moment, and through L2 over time.

A wave is the tiles that the cores work on at one time.
"""

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, ArrayRecord, jitable, outlined
from ascend_lab.hardware.memory import missed_share
from ascend_lab.kernels.matmul.model.operands import A, B, first_k
from ascend_lab.kernels.matmul.model.order import Deal, has_column_bands, tile_at, tile_count, touched_bytes
from ascend_lab.kernels.matmul.model.sizes import MatmulSizes
from ascend_lab.kernels.matmul.tiling import M_OUTER, NO_SWIZZLE, RECTANGLES


@outlined
def sharers_of(sizes: MatmulSizes, tiling: ArrayRecord, deal: Deal, addresses: Array) -> tuple[float, float]:
    """How many cores read the same address of A, and of B, as the mean core of the first wave finds it.

    `addresses` is working space, by core and operand.
    """
    active = same_a = same_b = 0
    for block in range(tiling.block_dim):
        if tile_count(sizes, tiling, deal, block):
            tile, k = tile_at(sizes, tiling, deal, block, 0), first_k(sizes, tiling, block)
            addresses[active, A], addresses[active, B] = tile.top * sizes.k + k, tile.left * sizes.k + k
            for other in range(active):
                same_a += addresses[other, A] == addresses[active, A]
                same_b += addresses[other, B] == addresses[active, B]
            active += 1
    return 1 + 2 * same_a / active, 1 + 2 * same_b / active


@outlined
def reloaded_bytes(sizes: MatmulSizes, tiling: ArrayRecord, deal: Deal, a_reads: float, b_reads: float) -> float:
    """The re-reads that miss L2. In `a_reads` and `b_reads`, the bytes that cores read together count once.

    The work moves along a band of y, one patch after another, and then to the next band. One operand comes round again
    with each patch, and the other with each band. All other re-reads come from the wave before.
    """
    rows, columns = _patch(sizes, tiling, deal)
    a_bytes, b_bytes = float(sizes.m) * sizes.k * sizes.in_bytes, float(sizes.n) * sizes.k * sizes.in_bytes
    a_rereads, b_rereads = max(a_reads - a_bytes, 0.0), max(b_reads - b_bytes, 0.0)
    a_returns = min(a_bytes * (ceil_div(sizes.n, columns) - 1), a_rereads)
    b_returns = min(b_bytes * (ceil_div(sizes.m, rows) - 1), b_rereads)

    a_span = b_span = wave_span = touched_bytes(sizes, rows, columns)
    if has_column_bands(tiling):
        a_span = touched_bytes(sizes, sizes.m, columns)
    else:
        b_span = touched_bytes(sizes, rows, sizes.n)
    if tiling.split == RECTANGLES:
        wave_span = touched_bytes(sizes, deal.region_down * min(tiling.base_m, tiling.single_m), columns)
    l2_bytes, soon = float(sizes.l2_bytes), a_rereads - a_returns + b_rereads - b_returns
    returns = a_returns * missed_share(l2_bytes, a_span) + b_returns * missed_share(l2_bytes, b_span)
    return returns + soon * missed_share(l2_bytes, wave_span)


@jitable
def _patch(sizes: MatmulSizes, tiling: ArrayRecord, deal: Deal) -> tuple[int, int]:
    """Its rows and columns, which need not adjoin."""
    if tiling.split == RECTANGLES:
        rows_each = min(tiling.base_m, tiling.single_m) if tiling.order == M_OUTER else tiling.single_m
        return deal.region_down * rows_each, deal.across * min(tiling.base_n, tiling.single_n)
    down, across = deal.region_down, deal.region_across
    if has_column_bands(tiling):
        down = ceil_div(tiling.block_dim, across)
    elif tiling.swizzle != NO_SWIZZLE:
        across = ceil_div(tiling.block_dim, down)
    return down * tiling.base_m, across * tiling.base_n
