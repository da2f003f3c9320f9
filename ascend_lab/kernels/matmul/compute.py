"""The compute view of the matmul: the cores' shares as products in float32."""

import dataclasses
from collections.abc import Collection, Iterator, Mapping

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.instructions.table import instruction_set_of
from ascend_lab.kernels.base.compute import Compute, TileLayout, ends
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.matmul.kernel import MatmulKernel
from ascend_lab.kernels.matmul.tiling import MatmulTiling
from ascend_lab.kernels.tensors.spec import Region, region_shape, unwritten
from ascend_lab.runtime.instructions.cube.products import rounded_to_hf32

_PIECE_ELEMENTS = 2**22  # of y in one product, so that an interrupt takes effect soon
_EDGE = 16


class MatmulCompute(Compute[MatmulKernel, MatmulTiling]):
    def region(self, shares: Shares) -> Region:
        return tuple(shares.bounds()[::-1])

    def tile_layout(self, tiling: MatmulTiling) -> TileLayout:
        edges = tuple(ends(extent, _EDGE, _EDGE) for extent in self.kernel.problem.outputs["y"].shape)
        return TileLayout(((1,), (0,)), (tiling.base_n, tiling.base_m), edges)

    def input_regions(self, region: Region) -> dict[str, Region]:
        return self.kernel.problem.input_regions(region)

    def outputs(
        self, tiling: MatmulTiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        problem, shares = self.kernel.problem, self._shares(tiling, cores, region)
        # Adjoining shares are joined, since larger products run faster. A gap between shares stays a gap.
        shares = dataclasses.replace(shares, core=np.zeros_like(shares.core)).joined(0).joined(1)
        y = unwritten(region_shape(region), problem.outputs["y"].numpy_dtype)
        a, b = self._widened(inputs["a"]), self._widened(inputs["b"])
        for _, rows, columns in _within(shares, region):
            step = max(_PIECE_ELEMENTS // (columns.stop - columns.start), 1)
            for top in range(rows.start, rows.stop, step):
                piece = slice(top, min(top + step, rows.stop))
                with np.errstate(all="ignore"):  # overflow and NaN are values here, as on the device
                    sums = a[piece] @ b[:, columns]
                    y[piece, columns] = sums + inputs["bias"][columns] if problem.bias else sums
        return {"y": y}

    def _shares(self, tiling: MatmulTiling, cores: Collection[int], region: Region) -> Shares:
        return self.kernel.counts.shares(tiling).within(region[::-1]).of_cores(cores)

    def _widened(self, operand: Array) -> Array:
        values = operand.astype(np.float32, copy=False)
        return (
            rounded_to_hf32(instruction_set_of(self.kernel.chip.arch), values) if self.kernel.problem.hf32 else values
        )

    def owners(self, tiling: MatmulTiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        y = np.full(region_shape(region), -1, np.int16)
        for core, rows, columns in _within(self._shares(tiling, cores, region), region):
            y[rows, columns] = core
        return {"y": y}


def _within(shares: Shares, region: Region) -> Iterator[tuple[int, slice, slice]]:
    """Each share's core, and its rows and columns as counted from the region's corner."""
    first_row, first_column = (part.start for part in region)
    for core, (left, top), (right, bottom) in shares:
        yield core, slice(top - first_row, bottom - first_row), slice(left - first_column, right - first_column)
