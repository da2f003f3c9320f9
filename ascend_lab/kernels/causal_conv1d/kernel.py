"""The causal conv's kernel: its program, and the tables that its parts share."""

from collections.abc import Iterator, Mapping

import numpy as np

from ascend_lab._util.jit import Array, as_record
from ascend_lab.findings import Finding
from ascend_lab.kernels.causal_conv1d.common import AnyCausalKernel
from ascend_lab.kernels.causal_conv1d.counts import stream
from ascend_lab.kernels.causal_conv1d.model import messages, rules, split
from ascend_lab.kernels.causal_conv1d.program import program
from ascend_lab.kernels.causal_conv1d.tiling import CausalConv1dTiling
from ascend_lab.kernels.causal_conv1d.vendor.operator import STRUCT, TILE_LISTS_BYTES
from ascend_lab.runtime.launch import Program


class CausalConv1dKernel(AnyCausalKernel[CausalConv1dTiling]):
    has_operator_start = True
    tiling_type = CausalConv1dTiling

    def prepare(self) -> None:
        self.batch = split.Batch.of(self.problem, self.cores, self.chip.ub_bytes)

    def program(self, tiling: CausalConv1dTiling, inputs: Mapping[str, Array] | None) -> Program:
        return program(self.problem, self.batch, self.sequences, tiling, inputs)

    def is_defined(self, tiling: CausalConv1dTiling) -> bool:
        return not rules.broken_rules(self.batch, self.sequences.view(np.recarray), tiling) & rules.UNCOUNTABLE

    def findings(self, tiling: CausalConv1dTiling) -> Iterator[Finding]:
        yield from messages.tiling_findings(self.batch, self.sequences, tiling)
        yield from messages.oversized_tiles(self.problem, tiling, self.cores)
        yield from self.problem_findings()

    @property
    def fields(self) -> tuple[str, ...]:
        unused = ["block_dim"] if self.problem.prefill else ["token_block_size"]
        return tuple(name for name in super().fields if name not in unused)

    def reads_live_states(self, tiling: CausalConv1dTiling) -> bool:
        return self.problem.has_initial_state is not None and not tiling.snapshot

    def chunks(self, tiling: CausalConv1dTiling) -> Array:
        chunks = np.empty(split.most_chunks(self.batch, split.grid_of(self.batch, tiling)), split.CHUNK)
        return chunks[: split.list_chunks(as_record(self.batch), self.sequences, tiling.as_array()[0], chunks)]

    def issues(self, snapshot: bool) -> Array:
        problem = self.problem
        return stream.issue_table(problem.width, problem.bias, bool(problem.activation), problem.prefill, snapshot)

    @property
    def costs(self) -> Array:
        rolling = self.problem.prefill and not self.problem.bias
        return stream.cost_table(self.issues(snapshot=False), self.chip, rolling)

    @property
    def tiling_struct_bytes(self) -> int:
        """Decode has no use for the two lists of token tiles, and is timed faster than they could be read."""
        return STRUCT.size if self.problem.prefill else STRUCT.size - TILE_LISTS_BYTES
