"""Which pieces of the output stand for a whole launch. The choice depends on no clock and no chance."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ascend_lab._util.integers import ceil_div, clamp
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.compute import TileLayout
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.tensors.spec import Region, region_shape, unflattened

_SEAM_REACH = 8  # to either side
_MOST_SEAMS, _LEAST_SEAMS = 64, 4  # along one axis
_SEAMS_INPUT_ELEMENTS, _SEAMS_SHARES = 2**28, 2**20  # which all the seams along one axis may read, and look through
_MOST_FLAWS = 16
# A piece is cut down to these, so that it takes about a tenth of a second.
_PIECE_INPUT_ELEMENTS, _PIECE_WORK = 2**23, 2**31


class SamplePieces:
    """`regions` of y: the first and last tile of each kind of share, the edges, the seams, and any flaws of the split.

    A flaw is a place that no share covers, or that two do. `doubled` has a region of one element for the latter.
    """

    def __init__(self, kernel: Kernel[Any, Any], tiling: Tiling, layout: TileLayout) -> None:
        self._compute, self._layout = kernel.compute, layout
        self._shape = kernel.problem.outputs[kernel.problem.main_output].shape
        work = kernel.counts.load(tiling).quantities.get("useful_work")
        self._work_each = 1.0 if work is None else float(work.values) / math.prod(self._shape)
        shares = kernel.counts.shares(tiling)
        self._shares = shares = shares.within(slice(0, extent) for extent in shares.axes.values())
        self._extents, self._tile = np.array(list(shares.axes.values())), np.array(layout.tile)

        kinds = _kinds(shares)
        tiles = self._tiles(kinds)
        whole = [(region, is_last) for box, is_last in tiles.items() for region in self._regions(*box)]
        fitted = [self._fitted(region, is_last) for region, is_last in whole]
        self.kinds, self.tiles = len(kinds), len(tiles)
        self.has_whole_tiles = fitted == [region for region, _ in whole]

        gaps, overlaps = _flaws(shares)
        self.doubled = [region for at in overlaps for region in self._regions(at, at + 1)]
        others = [*itertools.product(*layout.edges)] if layout.edges else []
        others += [region for box in self._seams() for region in self._regions(*box)]
        others += [region for at in gaps for region in self._regions(at, at + 1)] + self.doubled
        fitted += [self._fitted(region, False) for region in others]
        self.regions = [self._widened(self._grown(region), layout.compared_whole) for region in fitted]

    def computed_for(self, region: Region) -> Region:
        """The least that the compute view must compute to give this region."""
        return self._widened(region, self._layout.computed_whole)

    def _tiles(self, kinds: list[tuple[int, int]]) -> dict[tuple[tuple[int, ...], ...], bool]:
        """Each tile's start and stop, and whether it is a last one."""
        start, stop, tile = self._shares.start, self._shares.stop, self._tile
        tiles: dict[tuple[tuple[int, ...], ...], bool] = {}
        for first, last in kinds:
            tail = start[last] + (stop[last] - start[last] - 1) // tile * tile
            tiles[tuple(start[first]), tuple(np.minimum(start[first] + tile, stop[first]))] = False
            tiles[tuple(tail), tuple(stop[last])] = True
        return tiles

    def _seams(self) -> Iterator[tuple[Array, Array]]:
        start, reach = self._shares.start, np.minimum(self._tile, _SEAM_REACH)
        least_read = self._input_elements(tuple(slice(0, 1) for _ in self._shape))
        affordable = min(_SEAMS_INPUT_ELEMENTS // max(least_read, 1), _SEAMS_SHARES // max(len(start), 1))
        most = clamp(affordable, _LEAST_SEAMS, _MOST_SEAMS)
        for axis in range(len(reach)):
            cuts, shares = np.unique(start[:, axis], return_index=True)
            for share in _spread(shares[cuts > 0], most):
                low = start[share].copy()
                low[axis] = max(low[axis] - reach[axis], 0)
                yield low, np.minimum(start[share] + reach, self._extents)

    def _regions(self, start: Sequence[int] | Array, stop: Sequence[int] | Array) -> Iterator[Region]:
        """A box along the shares' axes, as regions of y."""
        dims = self._layout.dims
        axes = zip(dims, start, stop, strict=True)
        each = [unflattened(int(low), int(high), [self._shape[dim] for dim in own]) for own, low, high in axes]
        for parts in itertools.product(*each):
            by_dim = dict(zip(itertools.chain(*dims), itertools.chain(*parts), strict=True))
            yield tuple(by_dim[dim] for dim in range(len(self._shape)))

    def _widened(self, region: Region, dims: tuple[int, ...]) -> Region:
        return tuple(slice(0, self._shape[dim]) if dim in dims else part for dim, part in enumerate(region))

    def _grown(self, region: Region) -> Region:
        """To the layout's least size. The last dimensions grow first, so a contiguous region stays so."""
        parts, wanted = list(region), self._layout.least_elements
        for dim, extent in reversed(list(enumerate(self._shape))):
            size = clamp(wanted, parts[dim].stop - parts[dim].start, extent)
            start = min(parts[dim].start, extent - size)
            parts[dim], wanted = slice(start, start + size), ceil_div(wanted, size)
        return tuple(parts)

    def _input_elements(self, region: Region) -> int:
        inputs = self._compute.input_regions(self.computed_for(region))
        return sum(math.prod(region_shape(part)) for part in inputs.values())

    def _fitted(self, region: Region, keeps_end: bool) -> Region:
        """Halved until it is quick. What any one element of it needs, such as the weights, cannot be saved."""
        unavoidable = self._input_elements(tuple(slice(part.start, part.start + 1) for part in region))

        def cost(part: Region) -> float:
            work = math.prod(region_shape(self.computed_for(part))) * self._work_each
            return (self._input_elements(part) - unavoidable) / _PIECE_INPUT_ELEMENTS + work / _PIECE_WORK

        def halves(whole: Region) -> Iterator[Region]:
            for dim, part in enumerate(whole):
                if (size := (part.stop - part.start) // 2) and dim not in self._layout.computed_whole:
                    at_end = keeps_end or (part.start > 0 and part.stop == self._shape[dim])
                    half = slice(part.stop - size, part.stop) if at_end else slice(part.start, part.start + size)
                    yield (*whole[:dim], half, *whole[dim + 1 :])

        while cost(region) > 2 and (smaller := list(halves(region))):
            region = min(smaller, key=cost)
        return region


def _kinds(shares: Shares) -> list[tuple[int, int]]:
    """The first and the last share of each kind.

    Along each axis a share is the longest, the shortest, or between. So is the number of shares that its core has.
    """
    if not len(shares.core):
        return []
    kind = np.zeros(len(shares.core), np.int64)
    for sizes in (*(shares.stop - shares.start).T, np.bincount(shares.core)[shares.core]):
        kind = 3 * kind + (sizes < sizes.max()) + (sizes == sizes.min())
    members = (np.flatnonzero(kind == each) for each in np.unique(kind))
    return [(int(each[0]), int(each[-1])) for each in members]


def _flaws(shares: Shares) -> tuple[list[Array], list[Array]]:
    """Some points that no share covers, and some that several do. Every share counts, so no seam is missed."""
    bounds = zip(shares.start.T, shares.stop.T, shares.axes.values(), strict=True)
    cuts = [np.unique(np.concatenate([start, stop, [0, extent]])) for start, stop, extent in bounds]
    # On the grid of all cuts, each share marks its corners. Sums along every axis then count each cell's writers.
    writers = np.zeros([len(each) for each in cuts], np.int32)
    places = [
        [each.searchsorted(side[:, axis]) for side in (shares.start, shares.stop)] for axis, each in enumerate(cuts)
    ]
    for corner in itertools.product((0, 1), repeat=len(cuts)):
        np.add.at(writers, tuple(each[side] for each, side in zip(places, corner, strict=True)), (-1) ** sum(corner))
    for axis in range(len(cuts)):
        np.cumsum(writers, axis, out=writers)
    writers = writers[(slice(-1),) * len(cuts)]

    def points(cells: Array) -> list[Array]:
        chosen = _spread(np.argwhere(cells), _MOST_FLAWS)
        return [np.array([each[at] for each, at in zip(cuts, cell, strict=True)]) for cell in chosen]

    return points(writers == 0), points(writers > 1)


def _spread(items: Array, most: int) -> Array:
    """Evenly spaced, with the first and the last."""
    return np.asarray(items[np.linspace(0, len(items) - 1, min(len(items), most)).round().astype(int)])
