"""The causal conv's counts, in closed form."""

from typing import Any

import numpy as np

from ascend_lab._util.jit import Array, as_record
from ascend_lab.kernels.base.counts import Counts, rule_names
from ascend_lab.kernels.base.scores import BufferUse, Load, Quantity, Shares, score_type
from ascend_lab.kernels.causal_conv1d.counts import quantities, scoring, stream
from ascend_lab.kernels.causal_conv1d.kernel import CausalConv1dKernel
from ascend_lab.kernels.causal_conv1d.model import split
from ascend_lab.kernels.causal_conv1d.model.rules import Rule
from ascend_lab.kernels.causal_conv1d.tiling import CausalConv1dTiling, buffers
from ascend_lab.kernels.causal_conv1d.vendor import record


class CausalConv1dCounts(Counts[CausalConv1dKernel, CausalConv1dTiling]):
    rules = rule_names(Rule)

    @property
    def pipes(self) -> tuple[str, ...]:
        return scoring.PIPES

    def score(self, tilings: Array, scores: Array) -> None:
        self._score(tilings, scores)

    def _score(self, tilings: Array, scores: Array) -> scoring.Cores:
        kernel, cores = self.kernel, scoring.Cores.allocate(self.kernel.cores)
        batch = as_record(kernel.batch)
        scoring.score_tilings(batch, kernel.sequences, kernel.costs, kernel.machine, tilings, scores, cores)
        self.mark_gm_overflow(scores)
        return cores

    def load(self, tiling: CausalConv1dTiling) -> Load:
        kernel, problem = self.kernel, self.kernel.problem
        scores = np.zeros(1, score_type(len(kernel.memories)))
        cores = self._score(tiling.as_array(), scores)
        grid, snapshot = split.grid_of(kernel.batch, tiling), record.takes_snapshot(problem, tiling)
        widths = [scoring.tile_width(kernel.batch, grid, kind) for kind in (scoring.FULL, scoring.LAST)]
        issues = kernel.issues(snapshot)
        exact = quantities.core_quantities(cores.events, widths, issues)

        sync_all_calls = np.zeros(kernel.cores, np.int64)
        if snapshot:
            sync_all_calls[np.arange(kernel.cores) < grid.blocks] = 1
        # Only the calls on the requests' own tokens are useful: not those for weights, halos or dummies.
        token_calls = sum(int(issues[stream.TOKEN, stream.COLUMNS.index(name)]) for name in stream.OPERATIONS)
        exact |= {
            "scalar_reads": Quantity(cores.scalar_reads, "scalar reads from global memory"),
            "sync_all_calls": Quantity(sync_all_calls, "SyncAll calls"),
            "block_count": Quantity(grid.blocks, "blocks launched"),
            "workspace_bytes": Quantity(record.workspace_bytes(problem, tiling, grid), "workspace", "B"),
            "compulsory_bytes": Quantity(kernel.compulsory_bytes, "compulsory traffic", "B"),
            "useful_work": Quantity(
                kernel.useful_tokens * problem.dim * token_calls, "vector work on tokens", "elements"
            ),
            "padded_work": Quantity(np.sum(exact["vector_elems"].values), "vector work with overheads", "elements"),
        }
        return Load(scores[0], cores.time_ns, cores.pipe_ns, exact)

    def is_exact(self, quantity: str) -> bool:
        """The 950 has register-level loops where the 910B has the vector calls that are counted here."""
        return self.kernel.chip.arch != 3510 or not quantity.startswith(("vector_", "useful_work", "padded_work"))

    def buffers(self, tiling: CausalConv1dTiling) -> list[BufferUse]:
        return buffers(tiling, self.kernel.problem.dim)

    def shares(self, tiling: CausalConv1dTiling) -> Shares:
        return self.kernel.shares(tiling)

    def instruction_counts(self, tiling: CausalConv1dTiling) -> Array:
        counts = self.load(tiling).quantities
        return np.asarray(
            sum(counts[name].values for name in ("vector_calls", "mte2_copies", "mte3_copies", "scalar_reads"))
        )

    @property
    def timed_as(self) -> str:
        return f"{self.kernel.title} {self.kernel.problem.mode}"

    def traits(self, tilings: Array) -> dict[str, Any]:
        problem, sequences = self.kernel.problem, self.kernel.sequences
        lengths = np.where(sequences["live"], sequences["length"], 0)
        even = (lengths * problem.batch == problem.num_tokens).all()
        snapshot = np.logical_and(tilings["snapshot"], self.kernel.batch.has_flags)
        return {
            "lengths": "equal lengths" if even else "ragged (unequal) lengths",
            "snapshot": np.where(snapshot, "a snapshot of the states", "no snapshot"),
            "width": f"width {problem.width}",
            "bias": "a bias" if problem.bias else "no bias",
            "activation": "SiLU" if problem.activation else "no activation",
            "tokens": problem.num_tokens,
            "channels": problem.dim,
            "channels in a tile": np.minimum(tilings["base_dim"], problem.dim),
            "tokens in a chunk": np.minimum(tilings["token_block_size"], lengths.max()),
        }
