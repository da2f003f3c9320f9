"""The compute view of a streaming kernel, less its values."""

from collections.abc import Collection, Iterator

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.compute import Compute, TileLayout
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.streaming.kernel import StreamKernelT
from ascend_lab.kernels.streaming.tiling import StreamTiling
from ascend_lab.kernels.tensors.spec import Region, flat_span, region_shape

_LEAST_ELEMENTS = 4096  # a user's tolerance counts from the typical size of the elements, which a few would not show


class StreamCompute(Compute[StreamKernelT, StreamTiling]):
    @property
    def _row_elements(self) -> int:
        return max(self.kernel.y.size // max(self.kernel.y.shape[0], 1), 1)

    def region(self, shares: Shares) -> Region:
        (elements,), row = shares.bounds(), self._row_elements
        return (slice(elements.start // row, ceil_div(elements.stop, row)), *self.kernel.y.everything[1:])

    def tile_layout(self, tiling: StreamTiling) -> TileLayout:
        every_dim = tuple(range(len(self.kernel.y.shape)))
        return TileLayout((every_dim,), (tiling.tile_length,), least_elements=_LEAST_ELEMENTS)

    def input_regions(self, region: Region) -> dict[str, Region]:
        return dict.fromkeys(self.kernel.problem.inputs, region)

    def flat_shares(self, tiling: StreamTiling, cores: Collection[int], region: Region) -> Iterator[tuple[int, slice]]:
        """Each core, and its elements within the flattened region, which is contiguous."""
        span = flat_span(region, self.kernel.y.shape)
        return (
            (core, slice(start - span.start, stop - span.start))
            for core, (start,), (stop,) in self.kernel.counts.shares(tiling).within([span]).of_cores(cores)
        )

    def owners(self, tiling: StreamTiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        y = np.full(region_shape(region), -1, np.int16)
        for core, elements in self.flat_shares(tiling, cores, region):
            y.reshape(-1)[elements] = core
        return {"y": y}
