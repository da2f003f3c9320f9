"""The causal conv's planner: the vendor's rules, and the values that are worth trying."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ascend_lab._util.integers import ceil_div, divisors
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.planner import Planner
from ascend_lab.kernels.causal_conv1d.kernel import CausalConv1dKernel
from ascend_lab.kernels.causal_conv1d.model import split
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.tiling import UB_BYTES_PER_CHANNEL, CausalConv1dTiling
from ascend_lab.kernels.causal_conv1d.vendor import planner, record
from ascend_lab.kernels.causal_conv1d.vendor.operator import tiling_in


class CausalConv1dPlanner(Planner[CausalConv1dKernel, CausalConv1dTiling]):
    is_vendors = True

    def vendor_tiling(self, bank: bool = True) -> CausalConv1dTiling:
        return planner.vendor_tiling(self.kernel.problem, self.kernel.chip)

    def follow(self, start: CausalConv1dTiling, pinned: Collection[str], tilings: Array) -> None:
        planner.follow(self.kernel.problem, self.kernel.cores, start, pinned, tilings)

    def useful_values(self, field: str, around: CausalConv1dTiling) -> Sequence[int]:
        """The steps and limits here are our choices, which keep a slider short. Other values are legal too."""
        problem, cores = self.kernel.problem, self.kernel.cores
        match field:
            case "base_dim":
                round_widths = range(512, min(problem.dim, 2**14), 512)
                widths = {*planner.even_widths(problem.dim, cores), *round_widths}
                return sorted(width for width in widths if width <= around.row_capacity)
            case "token_block_size":
                return sorted({ceil_div(problem.num_tokens, tiles) for tiles in range(1, cores + 1)})
            case "block_dim":
                return range(1, cores + 1)
            case "row_capacity":
                return range(256, self.kernel.chip.ub_bytes // UB_BYTES_PER_CHANNEL + 1, 256)
        return (False, True) if problem.has_initial_state else (around.snapshot,)

    def sweep_axes(self, around: CausalConv1dTiling) -> dict[str, Sequence[int]]:
        """The widest tiles, against the cuts that fill all or part of the cores."""
        problem, cores = self.kernel.problem, self.kernel.cores
        widths = self.useful_values("base_dim", around)
        if not problem.prefill:
            blocks = {*divisors(cores)[2:], *range(8, cores, 8), cores}
            return {"base_dim": widths[-12:], "block_dim": sorted(blocks)}
        widths = widths[-10:]
        tiles = [ceil_div(problem.dim, width) for width in widths] or [1]
        token_tiles = {max(1, cores // count) for count in range(min(tiles), 2 * max(tiles) + 1)}
        sizes = sorted({ceil_div(problem.num_tokens, count) for count in token_tiles})
        return {"base_dim": widths, "token_block_size": sizes}

    def to_record(self, tiling: CausalConv1dTiling) -> dict[str, int]:
        return record.to_record(self.kernel.problem, tiling, split.grid_of(self.kernel.batch, tiling))

    @classmethod
    def from_record(cls, problem: CausalConv1d, tiling_type: Any, fields: Mapping[str, Any]) -> CausalConv1dTiling:
        return tiling_in(problem, fields)
