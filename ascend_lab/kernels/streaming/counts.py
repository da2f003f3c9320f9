"""The counts of a streaming kernel, in closed form."""

from typing import Any

import numpy as np

from ascend_lab._util.jit import Array, as_record
from ascend_lab.kernels.base.counts import Counts, rule_names
from ascend_lab.kernels.base.scores import Load, Quantity, Shares, score_type
from ascend_lab.kernels.streaming.kernel import StreamKernelT
from ascend_lab.kernels.streaming.rules import Rule
from ascend_lab.kernels.streaming.scoring import CORE_CLASS, score_tilings
from ascend_lab.kernels.streaming.split import CORE_CLASSES, block_range, class_of
from ascend_lab.kernels.streaming.tiling import StreamTiling
from ascend_lab.kernels.streaming.timing import Arithmetic


class StreamCounts(Counts[StreamKernelT, StreamTiling]):
    rules = rule_names(Rule)

    @property
    def _arithmetic(self) -> Arithmetic:
        table = self.kernel.chip.vector_costs
        heads = barriers = 0.0
        cycles = dict.fromkeys((1, 2, 4, 8), 0.0)  # by the bytes of a call's widest operand
        for name, itemsize, _ in self.kernel.tile_calls:
            if not itemsize:
                barriers += 1
                continue
            call_heads, call_cycles = table[name, itemsize == 2, False]
            heads += call_heads
            cycles[itemsize] += call_cycles
        return Arithmetic(heads, barriers, tuple(cycles.values()))

    def score(self, tilings: Array, scores: Array) -> None:
        self._score(tilings, scores)

    def _score(self, tilings: Array, scores: Array) -> tuple[Array, Array]:
        """Returns the last tiling's classes of cores, and their pipes' busy times."""
        stream, machine = as_record(self.kernel.stream), self.kernel.machine
        classes, pipe_ns = np.zeros(CORE_CLASSES, CORE_CLASS), np.zeros((CORE_CLASSES, len(self.pipes)))
        score_tilings(stream, self._arithmetic, machine, tilings, scores, classes, pipe_ns)
        self.mark_gm_overflow(scores)
        return classes, pipe_ns

    def load(self, tiling: StreamTiling) -> Load:
        kernel, stream, scores = self.kernel, self.kernel.stream, np.zeros(1, score_type(1))
        classes, class_pipe_ns = self._score(tiling.as_array(), scores)
        cores, pipe_ns = np.zeros(kernel.cores, CORE_CLASS), np.zeros((kernel.cores, len(self.pipes)))
        tiles = np.zeros(kernel.cores, np.int64)
        if scores[0]["counted"]:
            kinds = [class_of(stream, tiling.block_dim, block) for block in range(tiling.block_dim)]
            cores[: tiling.block_dim], pipe_ns[: tiling.block_dim] = classes[kinds], class_pipe_ns[kinds]
            tiles = (cores["elements"] - 1) // tiling.tile_length + 1
        elements, computed = cores["elements"], kernel.computed_elements(cores["elements"])
        calls = len([call for call in kernel.tile_calls if call.itemsize])  # the others are barriers
        lanes = sum(call.lanes_each for call in kernel.tile_calls)
        workspace_bytes = kernel.planner.to_record(tiling).get("workspace_bytes", 0)
        exact = {
            "gm_read_bytes": Quantity(elements * stream.inputs * stream.in_bytes, "global memory read", "B"),
            "gm_write_bytes": Quantity(elements * stream.out_bytes, "global memory written", "B"),
            "vector_calls": Quantity(tiles * calls, "vector calls"),
            "vector_elems": Quantity(computed * lanes, "elements over all vector calls"),
            "mte2_copies": Quantity(tiles * stream.inputs, "copies on MTE2"),
            "mte3_copies": Quantity(tiles, "copies on MTE3"),
            "block_count": Quantity(tiling.block_dim, "blocks launched"),
            "workspace_bytes": Quantity(workspace_bytes, "workspace", "B"),
            "compulsory_bytes": Quantity(kernel.compulsory_bytes, "compulsory traffic", "B"),
            "useful_work": Quantity(kernel.y.size * calls, "vector work on the tensor", "elements"),
            "padded_work": Quantity(int(computed.sum()) * calls, "vector work with padding", "elements"),
        }
        return Load(scores[0], cores["time_ns"], pipe_ns, exact)

    def shares(self, tiling: StreamTiling) -> Shares:
        stream = self.kernel.stream
        ranges = ((block, *block_range(stream, tiling.block_dim, block)) for block in range(tiling.block_dim))
        rows = [(block, start, min(stop, stream.elements)) for block, start, stop in ranges if start < stop]
        return Shares.from_rows({"element": stream.elements}, rows)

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
