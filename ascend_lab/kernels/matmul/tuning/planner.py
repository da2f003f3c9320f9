"""The matmul's planner. Its default tiling is our own plain rule, and follows no vendor's host code."""

import math
from collections.abc import Collection, Sequence
from typing import Any

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.planner import Planner
from ascend_lab.kernels.matmul.kernel import MatmulKernel
from ascend_lab.kernels.matmul.model.buffers import SUM_BYTES
from ascend_lab.kernels.matmul.model.rules import MOST_L1_BUFFERS
from ascend_lab.kernels.matmul.tiling import MatmulTiling
from ascend_lab.kernels.matmul.tuning.follow import fill_depths, follow_pins, pin_record
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS

# Our choices for the default tiling, the sliders and the default sweep. Other values are legal too.
_DEFAULT_BASES = (16, 32, 64, 128, 256)
_CLEARLY_LESS = 1.25  # a factor
_ROUND_SIZES = (16, 32, 48, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384, 512, 768, 1024)
_ROUND_STEPS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128)
_ROUND_COUNTS = (1, 2, 3, 4, 6, 8)


class MatmulPlanner(Planner[MatmulKernel, MatmulTiling]):
    def vendor_tiling(self, bank: bool = True) -> MatmulTiling:
        """The largest tile that fits L0C, unless another lets the busiest core read clearly less."""
        sizes, cores = self.kernel.sizes, self.kernel.cores

        def count(tile: tuple[int, int]) -> int:
            return ceil_div(sizes.m, tile[0]) * ceil_div(sizes.n, tile[1])

        def lines_read(tile: tuple[int, int]) -> int:
            return ceil_div(count(tile), cores) * sum(tile)

        heights, widths = (_up_to(_DEFAULT_BASES, round_up(side, FRACTAL_ROWS))[::-1] for side in (sizes.m, sizes.n))
        fitting = [(m, n) for n in widths for m in heights if m * n * SUM_BYTES <= sizes.l0c_bytes]
        tiles = sorted(fitting, key=math.prod, reverse=True) or [(FRACTAL_ROWS, FRACTAL_ROWS)]
        enough = _CLEARLY_LESS * min(map(lines_read, tiles))
        base_m, base_n = tile = next(tile for tile in tiles if lines_read(tile) <= enough)
        tilings = MatmulTiling(
            block_dim=min(count(tile), cores),
            base_m=base_m,
            base_n=base_n,
            base_k=0,
            l1_k_a=0,
            l1_k_b=0,
            unit_flag=True,
        ).as_array()
        fill_depths(self.kernel.sizes_record, pin_record(()), tilings)
        return self.plan(MatmulTiling.from_row(tilings[0].tolist()), {})

    def follow(self, start: MatmulTiling, pinned: Collection[str], tilings: Array) -> None:
        follow_pins(self.kernel.sizes_record, start, pinned, tilings)

    def useful_values(self, field: str, around: MatmulTiling) -> Sequence[Any]:
        sizes, cores = self.kernel.sizes, self.kernel.cores
        match field:
            case "block_dim":
                return range(1, cores + 1)
            case "swizzle":
                return ["none", *((width, direction) for width in _ROUND_COUNTS for direction in (0, 1))]
            case "single_m" | "single_n":
                side, base = (sizes.m, around.base_m) if field == "single_m" else (sizes.n, around.base_n)
                return sorted({round_up(ceil_div(side, parts), max(base, 1)) for parts in range(1, cores + 1)})
            case "base_m" | "base_n" | "base_k":
                return _up_to(_ROUND_SIZES, round_up(getattr(sizes, field[-1]), FRACTAL_ROWS))
            case "l1_k_a" | "l1_k_b":
                base_k = max(around.base_k, FRACTAL_ROWS)
                return _up_to([steps * base_k for steps in _ROUND_STEPS], round_up(sizes.k, base_k))
            case "rounds":
                return _ROUND_COUNTS
            case "l1_buffers_a" | "l1_buffers_b":
                return range(1, MOST_L1_BUFFERS + 1)
        return around.names_of(field) or (False, True)

    def sweep_axes(self, around: MatmulTiling) -> dict[str, Sequence[int]]:
        def tile_sides(field: str) -> list[int]:
            return [side for side in self.useful_values(field, around) if side <= max(_DEFAULT_BASES)]

        return {"base_n": tile_sides("base_n"), "base_m": tile_sides("base_m")}


def _up_to(values: Sequence[int], whole: int) -> list[int]:
    """Those below the size that covers everything, and that size in place of the larger ones."""
    return sorted({min(value, whole) for value in values})
