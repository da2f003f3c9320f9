"""When a matmul tiling is legal."""

from enum import IntEnum

from ascend_lab._util.jit import ArrayRecord, jitable, outlined
from ascend_lab.kernels.matmul.model.buffers import memory_used_bytes
from ascend_lab.kernels.matmul.model.order import deal_of
from ascend_lab.kernels.matmul.model.sizes import NZ, MatmulSizes
from ascend_lab.kernels.matmul.tiling import RECTANGLES
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS

MOST_BASE = 2032  # a load to L0 takes at most 255 strips, and one of float32 is 8 wide
MOST_L1_BUFFERS = 8  # each takes an event id
MOST_LENGTH = 2**31 - 1  # the fields of a tiling struct have 32 bits
MOST_CELLS = 2**22  # our choice: `analyze` lists each tile or part, with its core


class Rule(IntEnum):
    """In lower case, a member's name is the rule's public name. Its value is its bit in a mask of broken rules."""

    LEGAL = 0
    BLOCK_DIM_RANGE = 1
    BASE_ALIGN = 2
    L1_K_ALIGN = 3
    BUFFERS_RANGE = 4
    PART_RANGE = 5
    NZ_ALIGN = 6
    TOO_FEW_BLOCKS = 7
    TOO_MANY_TILES = 8
    L0C_OVERFLOW = 9
    L0A_OVERFLOW = 10
    L0B_OVERFLOW = 11
    BT_OVERFLOW = 12
    L1_OVERFLOW = 13


UNCOUNTABLE = (1 << Rule.L0C_OVERFLOW) - 1  # a tiling that only overflows a memory still has its loops


@jitable
def is_multiple(value: int, unit: int, most: int) -> bool:
    return unit > 0 and 0 < value <= most and value % unit == 0


@jitable
def cuts_fractals(layout: int, single: int, side: int) -> bool:
    return layout == NZ and single < side and single % FRACTAL_ROWS != 0


@jitable
def lacks_event_ids(sizes: MatmulSizes, tiling: ArrayRecord) -> bool:
    """Whether L1 has too many buffers for each to have its own flags."""
    return bool(tiling.l1_buffers_a + tiling.l1_buffers_b + (sizes.bias_bytes > 0) > MOST_L1_BUFFERS)


@jitable
def _bit(rule: Rule, is_broken: bool) -> int:
    return 1 << rule.value if is_broken else 0


@outlined
def broken_rules(sizes: MatmulSizes, t: ArrayRecord) -> int:
    broken = _bit(Rule.BLOCK_DIM_RANGE, not 1 <= t.block_dim <= sizes.cores)
    for base in (t.base_m, t.base_n, t.base_k):
        broken |= _bit(Rule.BASE_ALIGN, not is_multiple(base, FRACTAL_ROWS, MOST_BASE))
    for l1_k in (t.l1_k_a, t.l1_k_b):
        broken |= _bit(Rule.L1_K_ALIGN, t.base_k > 0 and not is_multiple(l1_k, t.base_k, MOST_LENGTH))
    for count in (t.l1_buffers_a, t.l1_buffers_b):
        broken |= _bit(Rule.BUFFERS_RANGE, not 1 <= count <= MOST_L1_BUFFERS)
    if t.split == RECTANGLES:
        for length in (t.single_m, t.single_n, t.rounds):
            broken |= _bit(Rule.PART_RANGE, not 1 <= length <= MOST_LENGTH)
        broken |= _bit(Rule.NZ_ALIGN, cuts_fractals(sizes.a_layout, t.single_m, sizes.m))
        broken |= _bit(Rule.NZ_ALIGN, cuts_fractals(sizes.b_layout, t.single_n, sizes.n))
    if not broken:
        deal = deal_of(sizes, t)
        broken |= _bit(Rule.TOO_FEW_BLOCKS, t.split == RECTANGLES and deal.region_down * deal.across > t.block_dim)
        broken |= _bit(Rule.TOO_MANY_TILES, deal.down * deal.across > MOST_CELLS)
    return broken | overflows(sizes, t)


@jitable
def overflows(sizes: MatmulSizes, tiling: ArrayRecord) -> int:
    """The part of `broken_rules` that is about the memories."""
    l1, l0a, l0b, l0c, table = memory_used_bytes(sizes, tiling)
    broken = _bit(Rule.L0A_OVERFLOW, l0a > sizes.l0a_bytes) | _bit(Rule.L0B_OVERFLOW, l0b > sizes.l0b_bytes)
    broken |= _bit(Rule.L0C_OVERFLOW, l0c > sizes.l0c_bytes) | _bit(Rule.BT_OVERFLOW, table > sizes.bt_bytes)
    return broken | _bit(Rule.L1_OVERFLOW, l1 > sizes.l1_bytes)
