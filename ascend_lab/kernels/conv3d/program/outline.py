"""Conv3d's tiles, sorted into kinds, so that a few of them can be simulated for all."""

import bisect
import itertools
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.outline import ChosenPieces, Outline
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.split import block_count
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.program import loop_nest
from ascend_lab.kernels.conv3d.program.operands import input_slice, loaded_rows
from ascend_lab.kernels.conv3d.program.walk import Plane, Tile, pieces_of, planes_of
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling
from ascend_lab.runtime.launch import Program

MOST_TILES = 4_000_000  # of one core. Listing more would take too long


class _Pattern(NamedTuple):
    """The pieces of all planes that differ only in their place."""

    pieces: list[list[Tile]]
    kinds: Array


class Conv3dOutline(Outline):
    def __init__(self, problem: Conv3d, layer: Layer, tiling: Conv3dTiling) -> None:
        self._problem, self._layer, self._tiling = problem, layer, tiling
        self._kinds: dict[Hashable, int] = {}
        self._patterns: dict[Hashable, _Pattern] = {}
        self._planes: dict[int, list[tuple[Plane, _Pattern]]] = {}
        self._real_taps: dict[int, tuple[bool, ...]] = {}  # by output depth

    def kinds(self, core: int) -> Array:
        return np.concatenate([np.zeros(0, np.int64), *(pattern.kinds for _, pattern in self._planes_of(core))])

    def program(self, chosen: ChosenPieces) -> Program:
        def pieces(core: rt.Core) -> Iterator[tuple[Plane, list[Tile]]]:
            planes = self._planes_of(core.block_idx)
            starts = [0, *itertools.accumulate(len(pattern.pieces) for _, pattern in planes)]
            for number in chosen(core):
                place = bisect.bisect(starts, number) - 1
                plane, pattern = planes[place]
                yield plane, pattern.pieces[number - starts[place]]

        return loop_nest.program(self._problem, self._layer, self._tiling, None, pieces)

    def _planes_of(self, core: int) -> list[tuple[Plane, _Pattern]]:
        if core not in self._planes:
            planes = planes_of(self._layer, self._tiling, core) if core < block_count(self._tiling) else ()
            self._planes[core] = [(plane, self._pattern_of(plane)) for plane in planes]
        return self._planes[core]

    def _pattern_of(self, plane: Plane) -> _Pattern:
        layer, depth = self._layer, plane.depth
        if depth not in self._real_taps:
            self._real_taps[depth] = tuple(0 <= input_slice(layer, depth, tap) < layer.di for tap in range(layer.kd))
        taps = self._real_taps[depth]
        key = (taps, plane.k_sizes, plane.pixels, plane.channels, plane.n_blocks, plane.is_first_depth)
        if key not in self._patterns:
            pieces = list(pieces_of(layer, self._tiling, plane))
            forms = ((taps, plane.k_sizes, plane.channels.size, self._form_of(plane, tiles)) for tiles in pieces)
            kinds = [self._kinds.setdefault(form, len(self._kinds)) for form in forms]
            self._patterns[key] = _Pattern(pieces, np.array(kinds, np.int64))
        return self._patterns[key]

    def _form_of(self, plane: Plane, tiles: list[Tile]) -> Hashable:
        """The sizes in a piece. Only its first tile can load, and its last has any short side."""
        layer, first, last = self._layer, tiles[0], tiles[-1]
        if layer.packed:
            rows = loaded_rows(layer, first.m_block).size
            inputs: Hashable = rows if first.input_due else rows > 0
            weights: Hashable = first.n_block.size
        else:  # the last block of each operand is zeroed first
            inputs = first.input_due and (first.m_block.size, first.m_block.stop == plane.pixels.stop)
            weights = (first.n_block.size, first.n_block.stop == plane.channels.stop)
        loads = first.opens_pass, first.input_due, inputs, first.weights_due and weights
        return loads, len(tiles), first.m.size, first.n.size, last.m.size, last.n.size
