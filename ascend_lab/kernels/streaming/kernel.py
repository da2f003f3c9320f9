"""The base of the streaming kernels."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab.findings import Finding
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import ProblemT
from ascend_lab.kernels.streaming import scoring
from ascend_lab.kernels.streaming.scoring import MAX_BUFFERS, Stream
from ascend_lab.kernels.streaming.tiling import StreamTiling


class TileCall(NamedTuple):
    name: str
    itemsize: int  # of the widest operand; 0 for a barrier


class StreamKernel(Kernel[ProblemT, StreamTiling]):
    tiling_type = StreamTiling

    def prepare(self) -> None:
        self.y, self._whole_ub_bytes = self.problem.outputs["y"], self.chip.ub_bytes + self.chip.held_back_bytes

    @property
    @abstractmethod
    def stream(self) -> Stream:
        """The problem as the counts see it."""

    @property
    @abstractmethod
    def tile_calls(self) -> Sequence[TileCall]:
        """What the vector unit is given for each tile."""

    def longest_tile(self, buffers: Any) -> Any:
        stream = self.stream
        return self.chip.ub_bytes // (buffers * stream.queued_bytes + stream.scratch_bytes) // stream.unit * stream.unit

    def live_elements(self, tiling: StreamTiling) -> int:
        """Of the longest tile that any core has."""
        share = ceil_div(ceil_div(self.y.size, self.stream.unit), tiling.block_dim) * self.stream.unit
        return max(min(tiling.tile_length, share), 0)

    def is_defined(self, tiling: StreamTiling) -> bool:
        return not scoring.broken_rules(self.stream, tiling) & scoring.UNCOUNTABLE

    def range_errors(self, tiling: StreamTiling) -> list[Finding]:
        return [] if self.is_defined(tiling) else list(self.rule_errors(tiling))

    def rule_errors(self, tiling: StreamTiling) -> Iterator[Finding]:
        stream, broken = self.stream, scoring.broken_rules(self.stream, tiling)
        buffers = min(max(tiling.buffers, 1), MAX_BUFFERS)
        fitting = self.longest_tile(buffers)
        messages = (
            f"block_dim={tiling.block_dim} is outside 1 to the chip's {self.cores} vector cores.",
            f"tile_length={tiling.tile_length} is not a positive multiple of {stream.unit}, the elements in a 32-byte "
            f"block. The nearest is {max(round_up(tiling.tile_length - stream.unit // 2, stream.unit), stream.unit)}.",
            f"buffers={tiling.buffers} is outside 1 to {MAX_BUFFERS}: each takes an event id, and there are no more.",
            f"UB needs {scoring.ub_used_bytes(stream, tiling):.0f} B but holds {self.chip.ub_bytes} B. "
            + (f"With buffers={buffers}, tile_length={fitting} fits." if fitting else "Not even one block fits."),
            f"The kernel keeps offsets in 32 bits, and {self.y.size} elements pass 2**32: some cores would write near "
            "the start and leave their own range unfilled. Fill the tensor in parts.",
        )
        for rule, message in enumerate(messages, 1):
            if broken >> rule & 1:
                yield Finding("error", scoring.RULES[rule], message)


StreamKernelT = TypeVar("StreamKernelT", bound=StreamKernel[Any])
