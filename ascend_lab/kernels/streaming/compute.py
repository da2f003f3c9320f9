"""The compute view of a streaming kernel, less its values."""

from collections.abc import Collection, Iterator

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.compute import Compute
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.streaming.kernel import StreamKernelT
from ascend_lab.kernels.streaming.tiling import StreamTiling
from ascend_lab.kernels.tensors.spec import Region, region_shape


class StreamCompute(Compute[StreamKernelT, StreamTiling]):
    @property
    def _row_elements(self) -> int:
        return max(self.kernel.y.size // max(self.kernel.y.shape[0], 1), 1)

    def region(self, shares: Shares) -> Region:
        (elements,), row = shares.bounds(), self._row_elements
        return (slice(elements.start // row, ceil_div(elements.stop, row)), *self.kernel.y.everything[1:])

    def input_regions(self, region: Region) -> dict[str, Region]:
        return dict.fromkeys(self.kernel.problem.inputs, region)

    def flat_shares(self, tiling: StreamTiling, cores: Collection[int], region: Region) -> Iterator[tuple[int, slice]]:
        """Each core, and its elements within the flattened region."""
        first = region[0].start * self._row_elements
        return (
            (core, slice(start - first, stop - first))
            for core, (start,), (stop,) in self.kernel.counts.shares(tiling).of_cores(cores)
        )

    def owners(self, tiling: StreamTiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        y = np.full(region_shape(region), -1, np.int16)
        for core, elements in self.flat_shares(tiling, cores, region):
            y.reshape(-1)[elements] = core
        return {"y": y}
