"""The matmul tiling."""

from dataclasses import dataclass
from typing import Any

from ascend_lab.kernels.base.tiling import Tiling, choice

# Compiled code sees a named choice as its place in these lists.
SPLITS = ("round_robin", "rectangles")
ROUND_ROBIN, RECTANGLES = range(2)
ORDERS = ("n_outer", "m_outer")
N_OUTER, M_OUTER = range(2)
TEMPLATES = ("mdl", "norm", "catlass", "hand-written")
MDL, NORM, CATLASS, HAND_WRITTEN = range(4)
_WIDEST_BAND = 256
SWIZZLES: tuple[Any, ...] = (
    "none",
    *((width, direction) for width in range(1, _WIDEST_BAND + 1) for direction in (0, 1)),
)
NO_SWIZZLE = 0


@dataclass(frozen=True, kw_only=True)
class MatmulTiling(Tiling):
    """Which core takes which tile of y, and how each tile's operands pass through L1 and L0.

    `swizzle` counts only with `split="round_robin"`. `single_m`, `single_n`, `rounds` and `order` count only with
    `split="rectangles"`.
    """

    block_dim: int = choice("", "cores", "blocks launched, one on each core")
    split: str = choice("", "cores", "how tiles are dealt to cores", names=SPLITS, default="round_robin")
    swizzle: str | tuple[int, int] = choice(
        "", "cores", "round robin: (tiles across a band, 0 for rows or 1 for columns)", names=SWIZZLES, default="none"
    )
    single_m: int = choice("", "cores", "rectangles: rows of one core's part", default=0)
    single_n: int = choice("", "cores", "rectangles: columns of one core's part", default=0)
    rounds: int = choice("", "cores", "rectangles: parts that each core takes in turn", default=1)
    order: str = choice("", "cores", "rectangles: the outer loop over a part's tiles", names=ORDERS, default="n_outer")
    base_m: int = choice("", "L0", "rows of one tile")
    base_n: int = choice("", "L0", "columns of one tile")
    base_k: int = choice("", "L0", "K of one Mmad")
    l1_k_a: int = choice("", "L1", "K of one copy of A")
    l1_k_b: int = choice("", "L1", "K of one copy of B")
    l1_buffers_a: int = choice("", "L1", "copies of A that L1 holds", default=2)
    l1_buffers_b: int = choice("", "L1", "copies of B that L1 holds", default=2)
    unit_flag: bool = choice("", "buffering", "Fixpipe overlaps the last Mmad", default=False)
    prefetch_across_tiles: bool = choice("", "buffering", "a tile's first copies are issued early", default=False)
    k_rotation: bool = choice("", "buffering", "each core starts at another place in K", default=False)
    template: str = choice("", "what-if", "the style of the code", names=TEMPLATES, default="mdl")
    constant_tiling: bool = choice("", "what-if", "the sizes are compile-time constants", default=False)
