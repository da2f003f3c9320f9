"""The causal conv's compute view."""

from collections.abc import Collection, Mapping

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.compute import Compute
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.causal_conv1d.common import AnyCausalKernel
from ascend_lab.kernels.causal_conv1d.compute.chunks import compute
from ascend_lab.kernels.tensors.spec import Region, region_shape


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

    def input_regions(self, region: Region) -> dict[str, Region]:
        halo = 0 if self.kernel.problem.batched else self.kernel.problem.width - 1
        x = (slice(max(region[0].start - halo, 0), region[0].stop), *region[1:])
        return {name: spec.everything for name, spec in self.kernel.problem.inputs.items()} | {"x": x}

    def outputs(
        self, tiling: Tiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        rows = self._rows_per_index
        y, state = compute(
            self.kernel.problem,
            self.kernel.sequences,
            self._chunks_of(tiling, cores),
            inputs,
            x_first_row=self.input_regions(region)["x"][0].start * rows,
            y_rows=range(region[0].start * rows, region[0].stop * rows),
            racy=self.kernel.reads_live_states(tiling),
        )
        return {"y": y.reshape(region_shape(region)), "state": state}

    def owners(self, tiling: Tiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        y = np.full(region_shape(region), -1, np.int16)
        state = np.full(self.kernel.problem.outputs["state"].shape, -1, np.int16)
        rows, first_row = y.reshape(-1, self.kernel.problem.dim), region[0].start * self._rows_per_index
        starts, slots = self.kernel.sequences["start"] - first_row, self.kernel.sequences["slot"]
        for core, sequence, position, tokens, low, high, writes_state in self._chunks_of(tiling, cores).tolist():
            rows[starts[sequence] + position :][:tokens, low:high] = core
            if writes_state:
                state[slots[sequence], :, low:high] = core
        return {"y": y, "state": state}

    def _chunks_of(self, tiling: Tiling, cores: Collection[int]) -> Array:
        chunks = self.kernel.chunks(tiling)
        return chunks if len(cores) == self.kernel.cores else chunks[np.isin(chunks["core"], list(cores))]
