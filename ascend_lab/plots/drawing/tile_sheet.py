"""Draws a tensor's marks along one or two of its axes. The axes' coordinates are points from the upper left."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from ascend_lab._util.jit import Array
from ascend_lab.analysis.tracing.steps import AGAIN, PART, TensorTiles
from ascend_lab.kernels.base.geometry import HALO, PADDING, WINDOW
from ascend_lab.plots.drawing import style, text
from ascend_lab.plots.drawing.regions import BoxUnion
from ascend_lab.plots.drawing.spots import Spot

Extent = tuple[int, int]

MEMORIES = ("L1", "UB", "L0A", "L0B", "L0C", "BT")
_RED = "#E0301E"
_IN_L0 = {"facecolor": style.tint(style.LIME, 0.9)}
# In the order of drawing.
FILLS: dict[str, dict[str, Any]] = {
    PART: {"facecolor": style.tint(style.SAND, 0.4)},
    **dict.fromkeys(MEMORIES[:2], {"facecolor": style.tint(style.VIOLET, 0.7)}),  # noqa: RUF024 (never changed)
    **dict.fromkeys(MEMORIES[2:], _IN_L0),
    AGAIN: {"facecolor": "none", "edgecolor": _RED, "hatch": "/////"},
    HALO: {"facecolor": "none", "edgecolor": style.INK, "hatch": "..."},
    PADDING: {"facecolor": style.tint(style.GREY, 0.55)},
}
BOUNDARY, TENSOR, CELLS, CLOSE_UP = "boundary", "tensor", "cells", "close-up"
LINES: dict[str, dict[str, Any]] = {
    CELLS: {"color": style.tint(style.GREY, 0.3), "linewidth": 0.3},
    TENSOR: {"color": style.GREY, "linewidth": 0.7},
    CLOSE_UP: {"color": style.GREY, "linewidth": 0.5, "linestyle": ":"},
    BOUNDARY: {"color": style.SKY, "linewidth": 0.6},
    WINDOW: {"color": style.INK, "linewidth": 1.1},
    HALO: {"color": style.INK, "linewidth": 0.8, "linestyle": (0, (2.5, 1.5))},
}
_MOST_SPOTS = 60  # of one mark
_LEAST_CELL_POINTS, _LEAST_BOUNDARY_POINTS, _LEAST_HATCH_POINTS, _TICK_POINTS = 3.5, 2.0, 6.0, 4.0


class Area(NamedTuple):
    left: float
    top: float
    width: float
    height: float


class Pane(NamedTuple):
    """`spans` has the axis across, and then any axis down. `only` keeps the boxes that reach its rising indices."""

    tensor: TensorTiles
    place: Area
    spans: Mapping[str, Extent]
    only: Mapping[str, Array] = {}

    def points(self, start: Array, stop: Array) -> tuple[Array, Array, Array]:
        """The corners of the boxes that are in the pane, and which those are."""
        names, (left, top, width, height) = list(self.tensor.axes.extents), self.place
        is_in = np.ones(len(start), bool)
        for axis, (low, high) in self.spans.items():
            is_in &= (start[:, names.index(axis)] < high) & (stop[:, names.index(axis)] > low)
        for axis, indices in self.only.items():
            before, through = (np.searchsorted(indices, each[:, names.index(axis)]) for each in (start, stop))
            is_in &= through > before
        shares = np.zeros((2, is_in.sum(), 2))
        shares[1] = 1
        for side, (axis, (low, high)) in enumerate(self.spans.items()):
            ends = np.stack([start[is_in, names.index(axis)], stop[is_in, names.index(axis)]])
            shares[..., side] = (ends.clip(low, high) - low) / (high - low)
        low, high = shares * (width, height) + (left, top)
        return low, high, is_in

    def lines_at(
        self, axis: str, places: Array, least_points: float, as_ticks: bool = False
    ) -> Iterator[list[tuple[float, float]]]:
        """Across the pane, or as ticks outside it, unless they would be too close to tell apart."""
        (low, high), (left, top, width, height) = self.spans[axis], self.place
        is_across, shares = (
            axis == next(iter(self.spans)),
            (places[(places > low) & (places < high)] - low) / (high - low),
        )
        if len(shares) * least_points <= (width if is_across else height):
            for share in shares:
                x, y = left + share * width, top + share * height
                ends = [(x, top), (x, top + height)] if is_across else [(left, y), (left + width, y)]
                beyond = (x, top + height + _TICK_POINTS) if is_across else (left + width + _TICK_POINTS, y)
                yield [ends[1], beyond] if as_ticks else ends


class TileSheet:
    """It gathers the shapes of all panes, so that each look is one collection."""

    def __init__(self, words: Mapping[str, str]) -> None:
        """`words` says what each mark is."""
        self._words, self._panes = words, list[tuple[Pane, tuple[str, ...]]]()
        self._fills: dict[str, list[Any]] = defaultdict(list)
        self._thin_again: list[Array] = []
        self.lines: dict[str, list[Any]] = defaultdict(list)

    def add(self, pane: Pane, without: tuple[str, ...] = (), is_whole: bool = False) -> None:
        """In a whole tensor, boundaries are ticks, as lines could hide a small tile."""
        self._panes.append((pane, without))
        extents = np.array([list(pane.tensor.axes.extents.values())])
        boxes = {TENSOR: (0 * extents, extents)}
        boxes |= {mark: (each.start, each.stop) for mark, each in pane.tensor.marks.items() if mark not in without}
        for mark, (start, stop) in boxes.items():
            low, high, _ = pane.points(start, stop)
            if not len(low):
                continue
            union = BoxUnion.of(low, high)
            if mark in LINES:
                self.lines[mark] += union.outline()
            if mark == AGAIN and union.thickness < _LEAST_HATCH_POINTS and len(pane.spans) > 1:
                self._thin_again += union.corners()
            elif mark in FILLS:
                self._fills[mark] += union.corners()
        for axis, (first, end) in pane.spans.items():
            if end - first <= max(pane.place[2:]) and len(pane.spans) > 1:
                self.lines[CELLS] += pane.lines_at(axis, np.arange(first, end), _LEAST_CELL_POINTS)
            if axis in pane.tensor.boundaries:
                self.lines[BOUNDARY] += pane.lines_at(
                    axis, pane.tensor.boundaries[axis], _LEAST_BOUNDARY_POINTS, is_whole
                )

    def draw(self, ax: Axes) -> None:
        for mark, look in FILLS.items():
            if self._fills[mark]:  # as one path, or its parts would have seams
                ax.add_artist(
                    PathPatch(
                        Path.make_compound_path_from_polys(np.array(self._fills[mark])),
                        linewidth=0,
                        clip_on=False,
                        **look,
                    )
                )
        for mark, look in LINES.items():
            if self.lines[mark]:
                ax.add_collection(LineCollection(self.lines[mark], clip_on=False, **look), autolim=False)
        if self._thin_again:  # hatching would not show between the frames
            style.add_boxes(ax, self._thin_again, facecolor=_RED, clip_on=False, zorder=3)

    def spots(self) -> Iterator[Spot]:
        for pane, without in self._panes:
            tensor, (left, top, width, height) = pane.tensor, pane.place
            shape = ", ".join(f"{axis} {extent:,}" for axis, extent in tensor.axes.extents.items())
            yield Spot(left, left + width, top, top + height, f"{tensor.name}\n{shape}")
            for mark in (PART, WINDOW, *MEMORIES[:2], PADDING, *MEMORIES[2:], HALO, AGAIN):
                if mark in tensor.marks and mark not in without:
                    yield from self._spots_of(pane, mark)

    def _spots_of(self, pane: Pane, mark: str) -> Iterator[Spot]:
        boxes = pane.tensor.marks[mark]
        low, high, is_in = pane.points(boxes.start, boxes.stop)
        for at, box in enumerate(np.flatnonzero(is_in)[:_MOST_SPOTS]):
            ranges = zip(boxes.axes, boxes.start[box], boxes.stop[box], strict=True)
            lines = [f"{pane.tensor.name}: {self._words[mark]}", *(text.span(*each) for each in ranges)]
            yield Spot(low[at, 0], high[at, 0], low[at, 1], high[at, 1], "\n".join(lines))
