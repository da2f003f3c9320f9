"""What every kernel of the causal conv has in common: it reads the same metadata, and does the same useful work."""

from abc import abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.findings import Finding
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.part import TilingT
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.causal_conv1d.arguments.validation import NULL_BLOCK
from ascend_lab.kernels.causal_conv1d.counts import quantities
from ascend_lab.kernels.causal_conv1d.model import messages, split
from ascend_lab.kernels.causal_conv1d.model.geometry import CausalGeometry
from ascend_lab.kernels.causal_conv1d.model.slots import shared_slots
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d


class AnyCausalKernel(Kernel[CausalConv1d, TilingT]):
    @abstractmethod
    def chunks(self, tiling: TilingT) -> Array:
        """All the work, as `split.CHUNK` records."""

    def reads_live_states(self, tiling: TilingT) -> bool:
        """Whether a block may read a state that another has written."""
        return False

    def shares(self, tiling: TilingT) -> Shares:
        chunks = self.chunks(tiling)
        first = self.sequences["start"][chunks["sequence"]] + chunks["position"]
        rows = [chunks["core"], first, first + chunks["tokens"], chunks["channel_start"], chunks["channel_stop"]]
        return Shares.from_rows({"token": self.problem.num_tokens, "channel": self.problem.dim}, np.stack(rows, 1))

    def problem_findings(self) -> Iterator[Finding]:
        return messages.batch_findings(self.problem, self.sequences)

    @cached_property
    def sequences(self) -> Array:
        return split.sequence_table(self.problem)

    @cached_property
    def geometry(self) -> CausalGeometry:
        return CausalGeometry(self.problem, self.sequences)

    @property
    def unchecked_bytes(self) -> dict[str, range]:
        """The dummies share the null block, unless a request does too."""
        problem = self.problem
        if not problem.dummies or shared_slots(problem, self.sequences):
            return {}
        slot_bytes = problem.state_len * problem.dim * problem.inputs["state"].itemsize
        return {"state": range(NULL_BLOCK * slot_bytes, (NULL_BLOCK + 1) * slot_bytes)}

    @property
    def useful_tokens(self) -> int:
        """Those of the requests, without the dummies'."""
        return int(self._live_requests["length"].sum())

    @property
    def _live_requests(self) -> Array:
        requests = self.sequences[: self.problem.dummies.start]
        return np.asarray(requests[requests["live"] == 1])

    @cached_property
    def distinct_bytes(self) -> tuple[int, int]:
        return quantities.distinct_bytes(self.problem, self.sequences)

    def written_ranges(self, name: str, size: int) -> Array:
        """Of the requests that are not skipped. What the dummies write does not matter."""
        problem, live = self.problem, self._live_requests
        first, rows = live["start"], live["length"]
        if name == "state":
            first, rows = live["slot"] * problem.state_len, np.where(live["keeps_drafts"], rows + 2, problem.width - 1)
        return np.asarray(np.stack([first, first + rows], 1) * problem.dim)

    @property
    def peak_work_per_cycle(self) -> float:
        return 64 * self.repeats_per_cycle  # it computes in float32, of which a repeat has 64
