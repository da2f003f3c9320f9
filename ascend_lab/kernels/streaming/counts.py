"""The counts of a streaming kernel, in closed form."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array, as_record
from ascend_lab.findings import Finding
from ascend_lab.hardware.vector_costs import vector_table
from ascend_lab.kernels.base.counts import GM_OVERFLOW, Counts
from ascend_lab.kernels.base.scores import Load, Quantity, Shares, score_type
from ascend_lab.kernels.streaming import scoring
from ascend_lab.kernels.streaming.kernel import StreamKernelT
from ascend_lab.kernels.streaming.scoring import block_range
from ascend_lab.kernels.streaming.tiling import StreamTiling


class StreamCounts(Counts[StreamKernelT, StreamTiling]):
    rules = (*scoring.RULES, GM_OVERFLOW)

    @property
    def _arithmetic(self) -> scoring.Arithmetic:
        table, heads, barriers, cycles = (
            vector_table(self.kernel.machine.costs),
            0.0,
            0.0,
            dict.fromkeys((1, 2, 4, 8), 0.0),
        )
        for name, itemsize in self.kernel.tile_calls:
            if not itemsize:
                barriers += 1
                continue
            call_heads, call_cycles = table[name, itemsize == 2, False]
            heads += call_heads
            cycles[itemsize] += call_cycles
        return scoring.Arithmetic(heads, barriers, tuple(cycles.values()))

    def score(self, tilings: Array, scores: Array) -> None:
        self._score(tilings, scores)

    def _score(self, tilings: Array, scores: Array) -> Array:
        by_class = np.zeros((3, scoring.COLUMNS))
        scoring.score_tilings(
            as_record(self.kernel.stream), self._arithmetic, self.kernel.machine, tilings, scores, by_class
        )
        self.mark_gm_overflow(scores)
        return by_class

    def load(self, tiling: StreamTiling) -> Load:
        scores, stream = np.zeros(1, score_type(1)), self.kernel.stream
        by_class, cores = self._score(tiling.as_array(), scores), np.zeros((self.kernel.cores, scoring.COLUMNS))
        if scores[0]["counted"]:
            cores[: tiling.block_dim] = by_class[
                [scoring.class_of(stream, tiling.block_dim, b) for b in range(tiling.block_dim)]
            ]
        elements, tiles = (cores[:, column].astype(np.int64) for column in (scoring.ELEMENTS, scoring.TILES))
        calls = sum(call.itemsize > 0 for call in self.kernel.tile_calls)
        exact = {
            "gm_read_bytes": Quantity(elements * stream.inputs * stream.in_bytes, "global memory read", "B"),
            "gm_write_bytes": Quantity(elements * stream.out_bytes, "global memory written", "B"),
            "vector_calls": Quantity(tiles * calls, "vector calls"),
            "vector_elems": Quantity(elements * calls, "elements over all vector calls"),
            "mte2_copies": Quantity(tiles * stream.inputs, "copies on MTE2"),
            "mte3_copies": Quantity(tiles, "copies on MTE3"),
            "block_count": Quantity(tiling.block_dim, "blocks launched"),
            "workspace_bytes": Quantity(
                self.kernel.planner.to_record(tiling).get("workspace_bytes", 0), "workspace", "B"
            ),
            "compulsory_bytes": Quantity(self.kernel.compulsory_bytes, "compulsory traffic", "B"),
            "useful_work": Quantity(self.kernel.y.size * calls, "vector work on the tensor", "elements"),
            "padded_work": Quantity(int(elements.sum()) * calls, "vector work with padding", "elements"),
        }
        return Load(scores[0], cores[:, scoring.TIME], cores[:, : len(self.pipes)], exact)

    def is_defined(self, tiling: StreamTiling) -> bool:
        return self.kernel.is_defined(tiling)

    def shares(self, tiling: StreamTiling) -> Shares:
        ranges = (
            (block, *block_range(self.kernel.stream, tiling.block_dim, block)) for block in range(tiling.block_dim)
        )
        rows = [(block, start, min(stop, self.kernel.y.size)) for block, start, stop in ranges if start < stop]
        return Shares.from_rows({"element": self.kernel.y.size}, rows)

    def findings(self, tiling: StreamTiling) -> Iterator[Finding]:
        yield from self.kernel.gm_findings()
        errors = list(self.kernel.rule_errors(tiling))
        yield from errors
        if not errors and scoring.ub_used_bytes(self.kernel.stream, tiling) > self.kernel.chip.ub_bytes:
            fitting = self.kernel.longest_tile(tiling.buffers)
            yield Finding(
                "warning",
                "reserved_memory",
                f"The buffers reach into the last {self.kernel.chip.held_back_bytes} B of UB, "
                "which CANN keeps for messages. "
                f"A kernel with no cube part runs so; tile_length={fitting} stays clear.",
            )

    def instruction_counts(self, tiling: StreamTiling) -> Array:
        exact = self.load(tiling).quantities
        return np.asarray(exact["vector_calls"].values + exact["mte2_copies"].values + exact["mte3_copies"].values)

    def traits(self, tilings: Array) -> dict[str, Any]:
        length = tilings["tile_length"]
        repeats = length < self.kernel.y.size / np.maximum(tilings["block_dim"], 1)  # else it is only the buffer's size
        return {
            "dtype": self.kernel.y.dtype,
            "elements": self.kernel.y.size,
            "elements in a tile": np.where(repeats, length, np.nan),
            "buffers": tilings["buffers"],
        }
