"""What fill and elementwise share: a flat tensor dealt to cores in 32-byte blocks, and streamed through UB in tiles."""

from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array, as_record
from ascend_lab.findings import Finding
from ascend_lab.hardware import Chip
from ascend_lab.hardware.memory import least_chip_ns
from ascend_lab.hardware.vector_costs import vector_table
from ascend_lab.kernels.base.kernel import GM_OVERFLOW, Kernel, Problem, require_vector_cores
from ascend_lab.kernels.base.scores import Load, Quantity, Shares, score_type
from ascend_lab.kernels.base.search import Found, Limits, Quest, offer_all, rows_of
from ascend_lab.kernels.base.tiling import Tiling, choice, record_value
from ascend_lab.kernels.streaming import scoring
from ascend_lab.kernels.streaming.scoring import MAX_BUFFERS, Stream, block_range
from ascend_lab.kernels.tensors.spec import Region, region_shape

_MOST_SEARCHED = 5_000_000

ProblemT = TypeVar("ProblemT", bound=Problem)


class TileCall(NamedTuple):
    name: str
    itemsize: int  # of the widest operand; 0 for a barrier


@dataclass(frozen=True, kw_only=True)
class StreamTiling(Tiling):
    block_dim: int = choice("block_dim", "cores", "cores that share the tensor")
    tile_length: int = choice("tileDataNum", "UB", "elements in one tile")
    buffers: int = choice("BUFFER_NUM", "UB", "buffers in each queue; 2 is double buffering", default=2)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> Self:
        block_dim, tile_length = record_value(record, "block_dim"), record_value(record, "tileDataNum")
        return cls(block_dim=block_dim, tile_length=tile_length, buffers=record_value(record, "BUFFER_NUM", 2))


class StreamKernel(Kernel[ProblemT, StreamTiling]):
    core_kind = "vector"
    memories = ("UB",)
    pipes = scoring.PIPES
    rules = (*scoring.RULES, GM_OVERFLOW)
    tiling_type = StreamTiling

    def __init__(self, problem: ProblemT, chip: Chip) -> None:
        require_vector_cores(chip, self.title.capitalize())
        super().__init__(problem, chip)
        self.y, self._whole_ub_bytes = problem.outputs["y"], chip.ub_bytes + chip.held_back_bytes

    @property
    @abstractmethod
    def stream(self) -> Stream:
        """The problem as the counts see it."""

    @property
    @abstractmethod
    def tile_calls(self) -> Sequence[TileCall]:
        """What the vector unit is given for each tile."""

    @property
    def _arithmetic(self) -> scoring.Arithmetic:
        table, heads, barriers, cycles = vector_table(self.machine.costs), 0.0, 0.0, dict.fromkeys((1, 2, 4, 8), 0.0)
        for name, itemsize in self.tile_calls:
            if not itemsize:
                barriers += 1
                continue
            call_heads, call_cycles = table[name, itemsize == 2, False]
            heads += call_heads
            cycles[itemsize] += call_cycles
        return scoring.Arithmetic(heads, barriers, tuple(cycles.values()))

    def traits(self, tilings: Array) -> dict[str, Any]:
        length = tilings["tile_length"]
        repeats = length < self.y.size / np.maximum(tilings["block_dim"], 1)  # else it is only the buffer's size
        return {
            "dtype": self.y.dtype,
            "elements": self.y.size,
            "elements in a tile": np.where(repeats, length, np.nan),
            "buffers": tilings["buffers"],
        }

    def longest_tile(self, buffers: Any) -> Any:
        stream = self.stream
        return self.chip.ub_bytes // (buffers * stream.queued_bytes + stream.scratch_bytes) // stream.unit * stream.unit

    def follow(self, start: StreamTiling, pinned: Collection[str], tilings: Array) -> None:
        stream = self.stream
        if "block_dim" not in pinned:
            tilings["block_dim"] = tilings["block_dim"].clip(1, self.cores)
        buffers = tilings["buffers"].clip(1, MAX_BUFFERS)
        if "tile_length" not in pinned:
            tile = np.minimum(tilings["tile_length"] // stream.unit * stream.unit, self.longest_tile(buffers))
            tilings["tile_length"] = np.maximum(tile, stream.unit)
        if "buffers" not in pinned:
            room = (
                stream.ub_bytes // np.maximum(tilings["tile_length"], 1) - stream.scratch_bytes
            ) // stream.queued_bytes
            tilings["buffers"] = np.where(room > 0, np.minimum(buffers, room), buffers)

    def useful_values(self, field: str, around: StreamTiling) -> Sequence[int]:
        if field != "tile_length":
            return range(1, (self.cores if field == "block_dim" else 4) + 1)
        longest = min(self.longest_tile(1), max(round_up(self.y.size, 256), 1024))
        lengths = {step << power for power in range(6, 16) for step in (2, 3)} | {
            self.longest_tile(max(around.buffers, 1))
        }
        return sorted(length for length in lengths if 0 < length <= longest)

    def sweep_axes(self, around: StreamTiling) -> dict[str, Sequence[int]]:
        blocks = sorted({ceil_div(self.cores * eighths, 8) for eighths in range(1, 9)})
        return {"tile_length": self.useful_values("tile_length", around)[-12:], "block_dim": blocks}

    def search(self, limits: Limits) -> Found:
        """The space is small enough to score whole. Of equals, the one with the fewest cores and least memory wins."""
        quest, stream, pins = Quest.of(limits, StreamTiling, self.telling_fields), self.stream, limits.pinned
        blocks = ceil_div(self.y.size, stream.unit)
        block_dims = [pins["block_dim"]] if "block_dim" in pins else range(1, min(limits.cores, max(blocks, 1)) + 1)
        stride = ceil_div(len(block_dims) * 3 * min(self.longest_tile(1) // stream.unit, blocks), _MOST_SEARCHED) or 1
        for block_dim in (count for count in block_dims if 0 < count <= limits.cores):
            share = max(ceil_div(blocks, block_dim), 1) * stream.unit  # a longer tile changes nothing
            for buffers in [pins["buffers"]] if "buffers" in pins else range(1, MAX_BUFFERS + 1):
                longest = min(share, self.longest_tile(max(buffers, 1)))
                lengths = pins.get("tile_length", np.arange(longest, 0, -stream.unit * stride)[::-1])
                tilings = np.empty(np.size(lengths), StreamTiling.record_type())
                tilings["block_dim"], tilings["tile_length"], tilings["buffers"] = block_dim, lengths, buffers
                self.score(tilings, scores := np.empty(len(tilings), score_type(1)))
                offer_all(quest, rows_of(tilings), scores)
        if stride > 1:  # only on a what-if chip far larger than any real one
            quest.tally["floor_us"] = least_chip_ns(self.machine, self.compulsory_bytes, 0.0) / 1000
        return quest.found(StreamTiling)

    def explain(self, old: StreamTiling, new: StreamTiling, before: Load, after: Load) -> Iterator[str]:
        if old.block_dim != new.block_dim:
            saved = ", and so is quicker to launch" * (new.block_dim < old.block_dim)
            yield f"It uses {new.block_dim} cores instead of {old.block_dim}{saved}."
        tiles = [int(np.max(load.quantities["mte3_copies"].values)) for load in (before, after)]
        yield (
            f"The busiest core streams {tiles[1]:,} × {self.live_elements(new):,} elements with buffers={new.buffers}, "
            f"instead of {tiles[0]:,} × {self.live_elements(old):,} with {old.buffers}."
        )

    def score(self, tilings: Array, scores: Array) -> None:
        self._score(tilings, scores)

    def _score(self, tilings: Array, scores: Array) -> Array:
        by_class = np.zeros((3, scoring.COLUMNS))
        scoring.score_tilings(as_record(self.stream), self._arithmetic, self.machine, tilings, scores, by_class)
        self.mark_gm_overflow(scores)
        return by_class

    def load(self, tiling: StreamTiling) -> Load:
        scores, stream = np.zeros(1, score_type(1)), self.stream
        by_class, cores = self._score(tiling.as_array(), scores), np.zeros((self.cores, scoring.COLUMNS))
        if scores[0]["counted"]:
            cores[: tiling.block_dim] = by_class[
                [scoring.class_of(stream, tiling.block_dim, b) for b in range(tiling.block_dim)]
            ]
        elements, tiles = (cores[:, column].astype(np.int64) for column in (scoring.ELEMENTS, scoring.TILES))
        calls = sum(call.itemsize > 0 for call in self.tile_calls)
        exact = {
            "gm_read_bytes": Quantity(elements * stream.inputs * stream.in_bytes, "global memory read", "B"),
            "gm_write_bytes": Quantity(elements * stream.out_bytes, "global memory written", "B"),
            "vector_calls": Quantity(tiles * calls, "vector calls"),
            "vector_elems": Quantity(elements * calls, "elements over all vector calls"),
            "mte2_copies": Quantity(tiles * stream.inputs, "copies on MTE2"),
            "mte3_copies": Quantity(tiles, "copies on MTE3"),
            "block_count": Quantity(tiling.block_dim, "blocks launched"),
            "workspace_bytes": Quantity(self.to_record(tiling).get("workspace_bytes", 0), "workspace", "B"),
            "compulsory_bytes": Quantity(self.compulsory_bytes, "compulsory traffic", "B"),
            "useful_work": Quantity(self.y.size * calls, "vector work on the tensor", "elements"),
            "padded_work": Quantity(int(elements.sum()) * calls, "vector work with padding", "elements"),
        }
        return Load(scores[0], cores[:, scoring.TIME], cores[:, : len(self.pipes)], exact)

    def live_elements(self, tiling: StreamTiling) -> int:
        """Of the longest tile that any core has."""
        share = ceil_div(ceil_div(self.y.size, self.stream.unit), tiling.block_dim) * self.stream.unit
        return max(min(tiling.tile_length, share), 0)

    def is_defined(self, tiling: StreamTiling) -> bool:
        return not scoring.broken_rules(self.stream, tiling) & scoring.UNCOUNTABLE

    def shares(self, tiling: StreamTiling) -> Shares:
        ranges = ((block, *block_range(self.stream, tiling.block_dim, block)) for block in range(tiling.block_dim))
        rows = [(block, start, min(stop, self.y.size)) for block, start, stop in ranges if start < stop]
        return Shares.from_rows({"element": self.y.size}, rows)

    def findings(self, tiling: StreamTiling) -> Iterator[Finding]:
        yield from self.gm_findings()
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
                yield Finding("error", self.rules[rule], message)
        if not broken and scoring.ub_used_bytes(stream, tiling) > self.chip.ub_bytes:
            yield Finding(
                "warning",
                "reserved_memory",
                f"The buffers reach into the last {self.chip.held_back_bytes} B of UB, which CANN keeps for messages. "
                f"A kernel with no cube part runs so; tile_length={fitting} stays clear.",
            )

    @property
    def _row_elements(self) -> int:
        return max(self.y.size // max(self.y.shape[0], 1), 1)

    def region(self, shares: Shares) -> Region:
        (elements,), row = shares.bounds(), self._row_elements
        return (slice(elements.start // row, ceil_div(elements.stop, row)), *self.y.everything[1:])

    def input_regions(self, region: Region) -> dict[str, Region]:
        return dict.fromkeys(self.problem.inputs, region)

    def flat_shares(self, tiling: StreamTiling, cores: Collection[int], region: Region) -> Iterator[tuple[int, slice]]:
        """Each core, and its elements within the flattened region."""
        first = region[0].start * self._row_elements
        return (
            (core, slice(start - first, stop - first))
            for core, (start,), (stop,) in self.shares(tiling).of_cores(cores)
        )

    def owners(self, tiling: StreamTiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        y = np.full(region_shape(region), -1, np.int16)
        for core, elements in self.flat_shares(tiling, cores, region):
            y.reshape(-1)[elements] = core
        return {"y": y}

    def instruction_counts(self, tiling: StreamTiling) -> Array:
        exact = self.load(tiling).quantities
        return np.asarray(exact["vector_calls"].values + exact["mte2_copies"].values + exact["mte3_copies"].values)
