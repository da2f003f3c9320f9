"""The causal conv's compute view."""

from collections.abc import Collection, Mapping

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab._util.last_result import keeps_last_result
from ascend_lab.kernels.base.compute import Compute, TileLayout, ends
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.causal_conv1d.common import AnyCausalKernel
from ascend_lab.kernels.causal_conv1d.compute.chunks import compute
from ascend_lab.kernels.tensors.spec import Region, flat_span, region_shape

_TILE_TOKENS = 16  # the kernels go token by token, so this only sizes a sample's pieces


class CausalConv1dCompute(Compute[AnyCausalKernel[Tiling], Tiling]):
    takes_held_inputs = True

    @property
    def _rows_per_index(self) -> int:
        """Rows of x in one step along its first dimension."""
        return self.kernel.problem.num_tokens // self.kernel.problem.batch if self.kernel.problem.batched else 1

    def region(self, shares: Shares) -> Region:
        tokens, rows = shares.bounds()[0], self._rows_per_index
        return (
            slice(tokens.start // rows, ceil_div(tokens.stop, rows)),
            *self.kernel.problem.outputs["y"].everything[1:],
        )

    def tile_layout(self, tiling: Tiling) -> TileLayout:
        *items, tokens, dim = self.kernel.problem.outputs["y"].shape
        # One item at a time, since a region's rows must follow each other.
        outer_items = ([slice(item, item + 1) for item in sorted({0, count - 1})] for count in items)
        edges = *outer_items, ends(tokens, _TILE_TOKENS, _TILE_TOKENS), [slice(0, dim)]
        channel = (len(items) + 1,)
        return TileLayout((tuple(range(len(items) + 1)), channel), (_TILE_TOKENS, dim), edges, channel, channel)

    def input_regions(self, region: Region) -> dict[str, Region]:
        *items, tokens, channels = region
        x = (*items, slice(max(tokens.start - (self.kernel.problem.width - 1), 0), tokens.stop), channels)
        return {name: spec.everything for name, spec in self.kernel.problem.inputs.items()} | {"x": x}

    def outputs(
        self, tiling: Tiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        rows = self._rows(region)
        y, state = compute(
            self.kernel.problem,
            self.kernel.sequences,
            self._chunks_of(tiling, cores, region),
            inputs,
            x_first_row=self._rows(self.input_regions(region)["x"]).start,
            y_rows=range(rows.start, rows.stop),
            racy=self.kernel.reads_live_states(tiling),
        )
        return {"y": y.reshape(region_shape(region)), "state": state}

    def owners(self, tiling: Tiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        y = np.full(region_shape(region), -1, np.int16)
        state = np.full(self.kernel.problem.outputs["state"].shape, -1, np.int16)
        rows, first_row = y.reshape(-1, self.kernel.problem.dim), self._rows(region).start
        starts, slots = self.kernel.sequences["start"] - first_row, self.kernel.sequences["slot"]
        for core, sequence, position, tokens, low, high, writes_state in self._chunks_of(
            tiling, cores, region
        ).tolist():
            rows[starts[sequence] + position :][:tokens, low:high] = core
            if writes_state:
                state[slots[sequence], :, low:high] = core
        return {"y": y, "state": state}

    def _rows(self, region: Region) -> slice:
        return flat_span(region[:-1], self.kernel.problem.outputs["y"].shape[:-1])

    @keeps_last_result
    def _chunks_of(self, tiling: Tiling, cores: Collection[int], region: Region) -> Array:
        chunks = self.kernel.chunks(tiling)
        chunks = chunks if len(cores) == self.kernel.cores else chunks[np.isin(chunks["core"], list(cores))]
        return chunks if region == self.kernel.problem.outputs["y"].everything else self._cut(chunks, region)

    def _cut(self, chunks: Array, region: Region) -> Array:
        """The chunks' tokens in the region. A state is written only if the region's input has all its rows."""
        rows, first_read = self._rows(region), self._rows(self.input_regions(region)["x"]).start
        sequences, cut = self.kernel.sequences[chunks["sequence"]], chunks.copy()
        start, end = sequences["start"], sequences["start"] + sequences["length"]
        first = np.clip(start + chunks["position"], rows.start, rows.stop)
        cut["tokens"] = np.clip(start + chunks["position"] + chunks["tokens"], rows.start, rows.stop) - first
        cut["position"] = first - start
        has_rows = (rows.start < end) & (end <= rows.stop) & ((sequences["keeps_drafts"] == 0) | (start >= first_read))
        cut["writes_state"] *= has_rows
        return np.asarray(cut[(cut["tokens"] > 0) | (cut["writes_state"] != 0)])
