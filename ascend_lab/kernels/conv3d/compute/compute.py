"""Conv3d's compute view."""

from collections.abc import Collection, Mapping

import numpy as np

from ascend_lab._util.integers import ceil_div, clamp
from ascend_lab._util.jit import Array
from ascend_lab._util.last_result import keeps_last_result
from ascend_lab.kernels.base.compute import Compute, TileLayout, ends
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.conv3d.compute.boxes import OutputPart, parts_of
from ascend_lab.kernels.conv3d.compute.products import compute
from ascend_lab.kernels.conv3d.kernel import Conv3dKernel
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling
from ascend_lab.kernels.tensors.spec import Region, flat_span, region_shape

_EDGE_CHANNELS = _EDGE_COLUMNS = 16


class Conv3dCompute(Compute[Conv3dKernel, Conv3dTiling]):
    takes_held_inputs = checks_held_inputs = True

    def region(self, shares: Shares) -> Region:
        (depths, pixels, items, channels), wo = shares.bounds(), self.kernel.layer.wo
        return items, channels, depths, slice(pixels.start // wo, ceil_div(pixels.stop, wo)), slice(0, wo)

    def tile_layout(self, tiling: Conv3dTiling) -> TileLayout:
        batch, channels = self.kernel.problem.output_shape[:2]
        edges = ends(batch, 1, 1), ends(channels, _EDGE_CHANNELS, _EDGE_CHANNELS), *map(self._borders, range(3))
        return TileLayout(((2,), (3, 4), (0,), (1,)), (1, tiling.m_l0, 1, tiling.n_l0), edges, computed_whole=(4,))

    def _borders(self, axis: int) -> list[slice]:
        """At either end, the outputs that read padding and the first that does not. The middle gives the faces."""
        problem, least = self.kernel.problem, _EDGE_COLUMNS if axis == 2 else 1
        extent = problem.output_shape[2 + axis]
        first, last = (max(ceil_div(pad, problem.stride[axis]) + 1, least) for pad in problem.padding[axis])
        middle = slice(max((extent - least) // 2, first), min((extent + least) // 2, extent - last))
        return ends(extent, first, last) + ([middle] if middle.start < middle.stop else [])

    def input_regions(self, region: Region) -> dict[str, Region]:
        problem = self.kernel.problem
        x = [region[0], slice(0, self.kernel.layer.cin)]
        for axis in (0, 1):
            outputs, size, stride = region[2 + axis], problem.input_shape[2 + axis], problem.stride[axis]
            first = outputs.start * stride - problem.padding[axis][0]
            end = first + (outputs.stop - outputs.start - 1) * stride + problem.spans[axis]
            # Running to the input's own end keeps a whole tensor whole, which needs no copy.
            end = size if outputs.stop == problem.output_shape[2 + axis] else end
            x.append(slice(clamp(first, 0, size), clamp(max(end, first), 0, size)))
        x.append(slice(0, self.kernel.layer.wi))
        return {name: spec.everything for name, spec in problem.inputs.items()} | {"x": tuple(x)}

    def outputs(
        self, tiling: Conv3dTiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        parts, x_region = self._parts(tiling, cores, region), self.input_regions(region)["x"]
        return {"y": compute(self.kernel.problem, parts, inputs, x_region, region)}

    def owners(self, tiling: Conv3dTiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        y = np.full(region_shape(region), -1, np.int16)
        as_shares = y.reshape(*y.shape[:3], y.shape[3] * y.shape[4]).transpose(2, 3, 0, 1)
        origin = np.array([region[2].start, region[3].start * self.kernel.layer.wo, region[0].start, region[1].start])
        for core, start, stop in self._shares(tiling, cores, region):
            as_shares[tuple(map(slice, start - origin, stop - origin))] = core
        return {"y": y}

    @keeps_last_result
    def _parts(self, tiling: Conv3dTiling, cores: Collection[int], region: Region) -> list[OutputPart]:
        return list(parts_of(self.kernel.problem, self._shares(tiling, cores, region)))

    def _shares(self, tiling: Conv3dTiling, cores: Collection[int], region: Region) -> Shares:
        pixels = flat_span(region[3:], self.kernel.problem.output_shape[3:])
        return self.kernel.counts.shares(tiling).within((region[2], pixels, *region[:2])).of_cores(cores)
