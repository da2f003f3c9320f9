"""The causal conv's kernel: its program, and the tables that its parts share."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import numpy as np

from ascend_lab._util.jit import Array, as_record
from ascend_lab.findings import Finding
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.causal_conv1d.counts import quantities, stream
from ascend_lab.kernels.causal_conv1d.model import messages, rules, split
from ascend_lab.kernels.causal_conv1d.model.slots import shared_slots
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.program import program
from ascend_lab.kernels.causal_conv1d.tiling import CausalConv1dTiling
from ascend_lab.kernels.causal_conv1d.vendor.operator import STRUCT, TILE_LISTS_BYTES
from ascend_lab.runtime.launch import Program


class CausalConv1dKernel(Kernel[CausalConv1d, CausalConv1dTiling]):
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

    def problem_findings(self) -> Iterator[Finding]:
        return messages.batch_findings(self.problem, self.sequences)

    @property
    def tolerated_rules(self) -> Collection[str]:
        """The dummies' race for the null block, if it is the only one."""
        return ("core_race",) if self.problem.dummies and not shared_slots(self.problem, self.sequences) else ()

    @property
    def fields(self) -> tuple[str, ...]:
        unused = ["block_dim"] if self.problem.prefill else ["token_block_size"]
        return tuple(name for name in super().fields if name not in unused)

    @cached_property
    def sequences(self) -> Array:
        return split.sequence_table(self.problem)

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

    @cached_property
    def distinct_bytes(self) -> tuple[int, int]:
        return quantities.distinct_bytes(self.problem, self.sequences)

    def written_ranges(self, name: str, size: int) -> Array:
        """Of the requests that are not skipped. What the dummies write does not matter."""
        problem, requests = self.problem, self.sequences[: self.problem.dummies.start]
        live = requests[requests["live"] == 1]
        first, rows = live["start"], live["length"]
        if name == "state":
            first, rows = live["slot"] * problem.state_len, np.where(live["keeps_drafts"], rows + 2, problem.width - 1)
        return np.asarray(np.stack([first, first + rows], 1) * problem.dim)

    @property
    def tiling_struct_bytes(self) -> int:
        """Decode has no use for the two lists of token tiles, and is timed faster than they could be read."""
        return STRUCT.size if self.problem.prefill else STRUCT.size - TILE_LISTS_BYTES

    @property
    def peak_work_per_cycle(self) -> float:
        return 64 * self.repeats_per_cycle  # it computes in float32, of which a repeat has 64
