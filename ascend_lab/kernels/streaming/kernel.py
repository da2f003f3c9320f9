"""The base of the streaming kernels."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

from ascend_lab._util.integers import ceil_div, clamp, round_up
from ascend_lab.findings import Finding
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import ProblemT
from ascend_lab.kernels.streaming.rules import MAX_BUFFERS, UNCOUNTABLE, Rule, broken_rules, ub_used_bytes
from ascend_lab.kernels.streaming.split import Stream
from ascend_lab.kernels.streaming.tiling import StreamTiling


class TileCall(NamedTuple):
    name: str
    itemsize: int  # of the widest operand; 0 for a barrier
    lanes_each: int = 1  # of an element. A 64-bit one is copied as two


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
        """In elements, that fits in UB with so many buffers. It takes a number or an array."""
        stream = self.stream
        bytes_per_element = buffers * stream.queued_bytes + stream.scratch_bytes
        return self.chip.ub_bytes // bytes_per_element // stream.unit * stream.unit

    def computed_elements(self, elements: Any) -> Any:
        """How many the vector unit works on, in a tile that has so many. It takes a number or an array."""
        return elements

    def live_elements(self, tiling: StreamTiling) -> int:
        """Of the longest tile that any core has."""
        share = ceil_div(ceil_div(self.y.size, self.stream.unit), tiling.block_dim) * self.stream.unit
        return max(min(tiling.tile_length, share), 0)

    def is_defined(self, tiling: StreamTiling) -> bool:
        return not broken_rules(self.stream, tiling) & UNCOUNTABLE

    def findings(self, tiling: StreamTiling) -> Iterator[Finding]:
        errors = list(self._rule_errors(tiling))
        yield from errors
        if not errors and ub_used_bytes(self.stream, tiling) > self.chip.ub_bytes:
            fitting = self.longest_tile(tiling.buffers)
            yield Finding(
                "warning",
                "reserved_memory",
                f"The buffers reach into the last {self.chip.held_back_bytes} B of UB, "
                "which CANN keeps for messages. "
                f"A kernel with no cube part runs so; tile_length={fitting} stays clear.",
            )

    def _rule_errors(self, tiling: StreamTiling) -> Iterator[Finding]:
        broken = broken_rules(self.stream, tiling)
        for rule in Rule:
            if broken >> rule & 1:
                yield Finding("error", rule.name.lower(), self.explain_rule(rule, tiling))

    def explain_rule(self, rule: Rule, tiling: StreamTiling) -> str:
        """What is wrong, and how to fix it."""
        match rule:
            case Rule.BLOCK_DIM_RANGE:
                return f"block_dim={tiling.block_dim} is outside 1 to the chip's {self.cores} vector cores."
            case Rule.TILE_LENGTH_ALIGN:
                unit = self.stream.unit
                nearest = max(round_up(tiling.tile_length - unit // 2, unit), unit)
                whole = "repeat of Compare" if self.computed_elements(1) == unit else "32-byte block"
                return (
                    f"tile_length={tiling.tile_length} is not a positive multiple of {unit}, the elements in a "
                    f"{whole}. The nearest is {nearest}."
                )
            case Rule.BUFFERS_RANGE:
                return (
                    f"buffers={tiling.buffers} is outside 1 to {MAX_BUFFERS}: each takes an event id, and there are "
                    "no more."
                )
            case Rule.UB_OVERFLOW:
                buffers = clamp(tiling.buffers, 1, MAX_BUFFERS)
                fitting = self.longest_tile(buffers)
                fix = f"With buffers={buffers}, tile_length={fitting} fits." if fitting else "Not even one block fits."
                return f"UB needs {ub_used_bytes(self.stream, tiling):.0f} B but holds {self.chip.ub_bytes} B. {fix}"
        return f"The kernel keeps offsets in 32 bits, and {self.y.size} elements pass 2**32. Split the tensor."


StreamKernelT = TypeVar("StreamKernelT", bound=StreamKernel[Any])
