"""The matmul's counts, in closed form."""

from typing import Any

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.kernels.base.counts import Counts, Pace, rule_names
from ascend_lab.kernels.base.scores import BufferUse, Contention, Load, Quantity, Shares, score_type
from ascend_lab.kernels.matmul.counts.outline import MatmulOutline
from ascend_lab.kernels.matmul.counts.scoring import Ledger, SharedReads, score_tilings
from ascend_lab.kernels.matmul.counts.work import PIPES, RESULT, step_fractals
from ascend_lab.kernels.matmul.kernel import MatmulKernel
from ascend_lab.kernels.matmul.model.buffers import buffers
from ascend_lab.kernels.matmul.model.operands import BIAS, A, B
from ascend_lab.kernels.matmul.model.order import share_rows
from ascend_lab.kernels.matmul.model.rules import MOST_CELLS, Rule
from ascend_lab.kernels.matmul.tiling import MatmulTiling


class MatmulCounts(Counts[MatmulKernel, MatmulTiling]):
    rules = rule_names(Rule)
    pace = Pace(batch_points=1024, sweep_points=2_000_000)

    @property
    def pipes(self) -> tuple[str, ...]:
        return PIPES

    def score(self, tilings: Array, scores: Array) -> None:
        self._score(tilings, scores, Ledger.allocate(self.kernel.cores))

    def _score(self, tilings: Array, scores: Array, ledger: Ledger) -> SharedReads:
        sharing = score_tilings(self.kernel.sizes_record, self.kernel.machine, tilings, scores, ledger)
        self.mark_gm_overflow(scores)
        return sharing

    def load(self, tiling: MatmulTiling) -> Load:
        kernel, sizes = self.kernel, self.kernel.sizes
        scores, ledger = np.zeros(1, score_type(len(kernel.memories))), Ledger.allocate(kernel.cores)
        a_sharers, b_sharers, unshared_bytes, reloaded = self._score(tiling.as_array(), scores, ledger)
        work, tiles = ledger.work, ledger.tiles.sum(axis=1)
        moved = ledger.tiles @ work["moved_bytes"].astype(np.int64)
        copies = ledger.flows["copies"][:, :RESULT] * (work["staying"][:, None] != np.arange(RESULT))
        shapes = zip(work["rows"].tolist(), work["columns"].tolist(), strict=True)
        fractals = ledger.tiles @ np.array([step_fractals(sizes, rows, columns, sizes.k) for rows, columns in shapes])
        exact = {
            "gm_read_bytes": Quantity(moved[:, :RESULT].sum(axis=1), "global memory read", "B"),
            "gm_write_bytes": Quantity(moved[:, RESULT], "global memory written", "B"),
            "gm_a_bytes": Quantity(moved[:, A], "A read", "B"),
            "gm_b_bytes": Quantity(moved[:, B], "B read", "B"),
            "gm_bias_bytes": Quantity(moved[:, BIAS], "bias read", "B"),
            "mte2_copies": Quantity(ledger.tiles @ copies.sum(axis=1), "copies on MTE2"),
            "mmad_calls": Quantity(tiles * ceil_div(sizes.k, tiling.base_k), "Mmad instructions"),
            "mmad_fractals": Quantity(fractals, "fractal products"),
            "fixpipe_calls": Quantity(tiles, "tiles written"),
            "block_count": Quantity(tiling.block_dim, "blocks launched"),
            "compulsory_bytes": Quantity(kernel.compulsory_bytes, "compulsory traffic", "B"),
            "useful_work": Quantity(kernel.problem.macs, "multiply-adds of the product", "MAC"),
            "padded_work": Quantity(
                int(fractals.sum()) * kernel.fractal_macs, "multiply-adds issued, padding included", "MAC"
            ),
        }
        contention = Contention(ledger.charged_bytes, {"a": a_sharers, "b": b_sharers}, unshared_bytes)
        return Load(scores[0], ledger.time_ns, ledger.pipe_ns, exact, reloaded, contention=contention)

    def buffers(self, tiling: MatmulTiling) -> list[BufferUse]:
        return buffers(self.kernel.sizes, tiling.coded())

    def shares(self, tiling: MatmulTiling) -> Shares:
        rows = share_rows(self.kernel.sizes_record, tiling.as_array()[0])
        return Shares.from_rows({"column": self.kernel.sizes.n, "row": self.kernel.sizes.m}, rows)

    def outline(self, tiling: MatmulTiling) -> MatmulOutline | None:
        has_too_many = np.max(self.load(tiling).quantities["fixpipe_calls"].values) > MOST_CELLS
        return None if has_too_many else MatmulOutline(self.kernel, tiling)

    def instruction_counts(self, tiling: MatmulTiling) -> Array:
        exact = {name: quantity.values for name, quantity in self.load(tiling).quantities.items()}
        # A step has two loads and an Mmad. A tile has its write, and may have a load of the bias.
        for_tiles = (1 + self.kernel.problem.bias) * exact["fixpipe_calls"]
        return np.asarray(3 * exact["mmad_calls"] + exact["mte2_copies"] + for_tiles)

    def traits(self, tilings: Array) -> dict[str, Any]:
        problem, sizes = self.kernel.problem, self.kernel.sizes
        widths = (sizes.k * sizes.in_bytes, sizes.n * min(sizes.in_bytes, sizes.out_bytes))
        return {
            "multiply-adds": problem.macs,
            "elements of K": sizes.k,
            "A": f"A in the {problem.a_layout} layout",
            "B": f"B in the {problem.b_layout} layout",
            "bias": "a bias" if problem.bias else "no bias",
            "mode": "HF32" if problem.hf32 else "full precision",
            "rows": "unaligned rows" if any(width % BLOCK_BYTES for width in widths) else "aligned rows",
        }
