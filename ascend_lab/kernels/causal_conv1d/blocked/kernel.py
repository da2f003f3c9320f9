"""The blocked causal conv as a kernel. It takes the place of the vendor's, and pays the same to start."""

from collections.abc import Iterator, Mapping
from functools import cached_property

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, as_record
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding
from ascend_lab.kernels.causal_conv1d.blocked import rules
from ascend_lab.kernels.causal_conv1d.blocked.chunks import list_chunks
from ascend_lab.kernels.causal_conv1d.blocked.program import BlockedCausalConv
from ascend_lab.kernels.causal_conv1d.blocked.split import Indices
from ascend_lab.kernels.causal_conv1d.blocked.tiling import (
    MOST_CHANNELS,
    MOST_TILE_TOKENS,
    BlockedTiling,
    CallShape,
    takes_snapshot,
)
from ascend_lab.kernels.causal_conv1d.common import AnyCausalKernel
from ascend_lab.kernels.causal_conv1d.model.split import CHUNK, NONE, offsets_of
from ascend_lab.kernels.tensors.spec import TensorSpec
from ascend_lab.runtime.launch import Program


class BlockedKernel(AnyCausalKernel[BlockedTiling]):
    tiling_type = BlockedTiling
    auto_sync = False  # it has every barrier that it needs

    def prepare(self) -> None:
        if self.problem.dim > MOST_CHANNELS:
            message = f"dim={self.problem.dim} is too much: a copy can step over at most {MOST_CHANNELS} channels."
            raise ProblemError(message, "unsupported_problem")
        self.shape = CallShape.of(self.problem)

    def program(self, tiling: BlockedTiling, inputs: Mapping[str, Array] | None) -> Program:
        def blocked(core: rt.Core, **tensors: rt.GlobalTensor) -> None:
            BlockedCausalConv(self.shape, tiling, core, tensors).run()

        workspace = {"workspace": self.snapshot} if takes_snapshot(self.shape, tiling) else {}
        return self.program_of(blocked, tiling.block_dim, inputs, workspace)._replace(is_users=False)

    def is_defined(self, tiling: BlockedTiling) -> bool:
        return not rules.broken_rules(self.shape, self.cores, self.chip.ub_bytes, tiling) & rules.UNCOUNTABLE

    def findings(self, tiling: BlockedTiling) -> Iterator[Finding]:
        yield from rules.tiling_findings(self.shape, self.cores, self.chip.ub_bytes, tiling)
        yield from self.problem_findings()

    @property
    def snapshot(self) -> TensorSpec:
        return TensorSpec((self.shape.sequences, self.shape.history, self.shape.dim), self.problem.dtype)

    def indices(self) -> Indices:
        """For compiled code. Each call has its own count of reads, so threads can work side by side."""
        return Indices(*self._index_columns, np.zeros(1, np.int64))

    @cached_property
    def _index_columns(self) -> tuple[Array, Array, Array, Array]:
        history_rows = self.sequences["history_row"]
        flags = (history_rows != NONE).astype(np.int64)
        return offsets_of(self.problem), self.sequences["slot"].copy(), flags, history_rows + 1

    def chunks(self, tiling: BlockedTiling) -> Array:
        chunks = np.empty(self.shape.sequences * ceil_div(self.shape.dim, tiling.base_dim) + tiling.block_dim, CHUNK)
        members = np.empty((MOST_TILE_TOKENS, 2), np.int64)
        return chunks[: list_chunks(as_record(self.shape), tiling.as_array()[0], self.indices(), members, chunks)]
