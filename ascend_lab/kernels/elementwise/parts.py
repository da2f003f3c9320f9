"""What the element-wise operators add to the streaming parts."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div, clamp, round_up
from ascend_lab._util.jit import Array, as_record
from ascend_lab._util.threads import in_parallel
from ascend_lab.kernels.base.counts import GM_OVERFLOW
from ascend_lab.kernels.base.scores import BufferUse
from ascend_lab.kernels.elementwise.kernel import SCRATCH_TOO_SMALL, ElementwiseKernel
from ascend_lab.kernels.streaming.compute import StreamCompute
from ascend_lab.kernels.streaming.counts import StreamCounts
from ascend_lab.kernels.streaming.planner import StreamPlanner
from ascend_lab.kernels.streaming.scoring import score_tilings
from ascend_lab.kernels.streaming.tiling import StreamTiling
from ascend_lab.kernels.tensors.spec import Region, region_shape, unwritten

_DEFAULT_TILE = 8192  # elements; our choice
_BYTES_PER_CORE = 4096  # of the widest tensor: profiles show CANN's stock operators launching a core for each
_HOST_TILE = 2**16  # elements that `run` gives the callback at a time


class ElementwisePlanner(StreamPlanner[ElementwiseKernel]):
    def vendor_tiling(self, bank: bool = True) -> StreamTiling:
        """There is no vendor tiler, so this is a plain default."""
        stream = self.kernel.stream
        widest_bytes = stream.elements * max(stream.in_bytes, stream.out_bytes)
        block_dim = clamp(ceil_div(widest_bytes, _BYTES_PER_CORE), 1, stream.cores)
        share = round_up(ceil_div(stream.elements, block_dim), stream.unit)
        tile_length = min(_DEFAULT_TILE, share, self.kernel.longest_tile(buffers=2))
        return StreamTiling(block_dim=block_dim, tile_length=max(tile_length, self.kernel.shortest_tile()))

    def follow(self, start: StreamTiling, pinned: Collection[str], tilings: Array) -> None:
        super().follow(start, pinned, tilings)
        if self.kernel.library_calls and "buffers" not in pinned:  # the last buffer may have taken their space
            buffers = tilings["buffers"]
            buffers -= (buffers > 1) & (tilings["tile_length"] > self.kernel.longest_tile(buffers.clip(1)))


class ElementwiseCounts(StreamCounts[ElementwiseKernel]):
    rules = (*StreamCounts.rules[:-1], SCRATCH_TOO_SMALL, GM_OVERFLOW)

    def _score(self, tilings: Array, scores: Array) -> tuple[Array, Array]:
        """A library call with little working space takes several passes, each with all of its heads."""
        classes, pipe_ns = super()._score(tilings, scores)
        kernel = self.kernel
        if not kernel.library_calls or not kernel.y.size:
            return classes, pipe_ns
        points = np.flatnonzero(scores["reason"] == 0)
        legal, table, unit = tilings[points], kernel.chip.vector_costs, kernel.stream.unit
        lengths = legal["tile_length"]
        free_bytes = kernel.free_bytes(lengths, legal["buffers"])
        shares = np.minimum(-(-ceil_div(kernel.y.size, unit) // legal["block_dim"]) * unit, kernel.y.size)
        more_heads, is_short = np.zeros(len(points)), np.zeros(len(points), bool)
        for call in kernel.library_calls:
            heads = table[call.key, call.itemsize == 2, False][0]
            more_heads += heads * (call.mean_passes(shares, lengths, free_bytes) - 1)
            is_short |= call.available_bytes(lengths, free_bytes) < call.least_bytes
        stream, usual = as_record(kernel.stream), self._arithmetic
        for heads in np.unique(more_heads[~is_short & (more_heads > 0)]):
            alike = points[more_heads == heads]
            slower, arithmetic = scores[alike], usual._replace(heads=usual.heads + float(heads))
            score_tilings(stream, arithmetic, kernel.machine, tilings[alike], slower, classes, pipe_ns)
            scores[alike] = slower
        short = points[is_short]
        scores["reason"][short], scores["bottleneck"][short] = self.rules.index(SCRATCH_TOO_SMALL), 0
        scores["time_us"][short] = scores["imbalance"][short] = np.nan
        return classes, pipe_ns

    def buffers(self, tiling: StreamTiling) -> list[BufferUse]:
        stream, copies, live = self.kernel.stream, max(tiling.buffers, 0), self.kernel.live_elements(tiling)
        sizes = (
            ("inQueue", copies, stream.inputs * stream.in_bytes),
            ("outQueue", copies, stream.out_bytes),
            ("tmpBuf", 1, stream.scratch_bytes),
        )
        return [
            BufferUse(name, "UB", count, size * tiling.tile_length, size * live) for name, count, size in sizes if size
        ]

    def traits(self, tilings: Array) -> dict[str, Any]:
        op = self.kernel.problem.op
        return {"op": op if isinstance(op, str) else "your callback"} | super().traits(tilings)


class ElementwiseCompute(StreamCompute[ElementwiseKernel]):
    def outputs(
        self, tiling: StreamTiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        y = unwritten(region_shape(region), self.kernel.y.numpy_dtype)

        def share(elements: slice) -> None:
            for start in range(elements.start, elements.stop, _HOST_TILE):
                tile = slice(start, min(start + _HOST_TILE, elements.stop))
                self.kernel.apply(
                    rt.Core(instruction_set=self.kernel.instruction_set),
                    [inputs[name].reshape(-1)[tile] for name in self.kernel.problem.inputs],
                    y.reshape(-1)[tile],
                )

        in_parallel(share, [elements for _, elements in self.flat_shares(tiling, cores, region)])
        return {"y": y}
