"""The tile view: what one core has on the chip at one step, in the tensors' own axes."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from ascend_lab._util.jit import Array
from ascend_lab._util.units import format_bytes
from ascend_lab.analysis.execution.simulate import Trace
from ascend_lab.analysis.tracing.steps import AGAIN, PART, TensorTiles, TileStep
from ascend_lab.kernels.base.geometry import HALO, PADDING, WINDOW
from ascend_lab.plots.drawing import room, style, text
from ascend_lab.plots.drawing.spots import add_spots
from ascend_lab.plots.drawing.stretch import require_trace
from ascend_lab.plots.drawing.tile_sheet import (
    BOUNDARY,
    CLOSE_UP,
    FILLS,
    LINES,
    MEMORIES,
    Area,
    Extent,
    Pane,
    TileSheet,
)

# In points.
_LINE, _BAR_LINE, _GAP, _LEAST_PANE, _GOOD_PANE, _LEAST_LAYER = 9.5, 17, 5, 27, 62, 44
_FLAT_PANE = 30  # of a tensor with one axis
_SHARED_LINE_WIDTH = 420  # from here on, a tensor's bars stand beside its name
_WORDS = {
    PART: "this core's part",
    **{memory: f"in {memory}" for memory in MEMORIES},
    AGAIN: "loaded again",
    PADDING: "padding",
    WINDOW: "needed for this output tile",
    HALO: "halo: neighbouring tiles need it too",
}


def tiles(trace: Trace, core: int | None = None, step: int | None = None, *, ax: Axes | None = None) -> Axes:
    """Each tensor that a core moves, with the core's part and the tiles that are on the chip at one step.

    The whole tensor is on the left, and a close-up on the right. A bar stands for each further axis. The defaults are
    the slowest core that was simulated, and a step near its middle that works on the output.
    `trace.steps(core)` has the same as numbers.
    """
    require_trace(trace)
    if trace.events.empty or not (steps := trace.steps(core)):
        return style.explain_absence(
            style.prepare(ax), "Tiles", trace.summary, "" if trace.events.empty else "This core moves no data."
        )
    shown = steps[steps.typical if step is None else step]
    ax = style.prepare(ax, min(0.8 + sum(2.2 if len(each.axes.extents) > 1 else 0.9 for each in shown.tensors), 5.2))
    ax.set_axis_off()
    all_steps = f" (it has steps 0 to {len(steps) - 1:,})" if len(steps) > 1 else " (its only step)"
    count = all_steps if steps.is_whole else ""
    name = trace.tasks.core_name(shown.core) if trace.tasks.kind == "mix" else f"core {shown.core}"
    style.label(ax, f"Tiles of {name} at step {shown.number:,}{count}", "")
    style.legend_below(ax, list(_legend(shown)))
    width, height = room.room_of(ax)
    ax.set(xlim=(0, width), ylim=(height, 0))
    sheet, top = TileSheet(_WORDS), 0.0
    rows = _with_heights([_TensorRow(ax, sheet, tensor, width) for tensor in shown.tensors], height)
    if len(rows) < len(shown.tensors):
        rows = _with_heights([row for row, _ in rows], height - _LINE)
        drawn = {row.tensor.name for row, _ in rows}
        left_out = ", ".join(tensor.name for tensor in shown.tensors if tensor.name not in drawn)
        words_left_out = [
            f"No room for {each}." for each in (left_out, f"{len(shown.tensors) - len(rows)} more tensors")
        ]
        style.write(ax, 0, height, text.fitting(words_left_out, width, text.TINY), ha="left", va="bottom")
    for row, pane_height in rows:
        row.draw(top, pane_height)
        top += row.furniture_height + pane_height
    sheet.draw(ax)
    add_spots(ax, sheet.spots)
    return ax


def _legend(step: TileStep) -> Iterator[Any]:
    marks = {mark for tensor in step.tensors for mark in tensor.marks}
    for group in ([PART], MEMORIES[:2], MEMORIES[2:], [AGAIN], [PADDING]):
        if shown := [mark for mark in group if mark in marks]:
            yield ", ".join([_WORDS[shown[0]], *shown[1:]]), FILLS[shown[0]]
    if WINDOW in marks:
        yield Line2D([], [], label=_WORDS[WINDOW], **LINES[WINDOW])
    if HALO in marks:
        yield _WORDS[HALO], FILLS[HALO]
    if any(len(places) > 2 for tensor in step.tensors for places in tensor.boundaries.values()):
        yield Line2D([], [], label="a new sequence starts", **LINES[BOUNDARY])


def _with_heights(rows: list["_TensorRow"], height: float) -> list[tuple["_TensorRow", float]]:
    """The main tensors get the most. If there is too little for all, the lesser ones become bars, or are left out."""

    def spare(main_pane: float) -> float:
        panes = (row.has_panes * (main_pane if row.tensor.is_main else _LEAST_PANE) for row in rows)
        return height - sum(row.furniture_height for row in rows) - sum(panes)

    for at in reversed(range(len(rows))):
        if spare(_GOOD_PANE) < 0 and not rows[at].tensor.is_main:
            rows[at] = rows[at].as_bars()
    if spare(_LEAST_PANE) < 0:
        rows = [row.as_bars() if row.is_flat else row for row in rows]
    while rows and spare(_LEAST_PANE) < 0:
        rows.remove(min(reversed(rows), key=lambda row: (row.tensor.is_main, bool(row.tensor.sizes_bytes))))
    weights = [row.has_panes * (4 if row.tensor.is_main else 1) for row in rows]
    each = spare(_LEAST_PANE) / max(sum(weights), 1)
    heights = (_LEAST_PANE * row.has_panes + weight * each for row, weight in zip(rows, weights, strict=True))
    return [(row, min(own, _FLAT_PANE) if row.is_flat else own) for row, own in zip(rows, heights, strict=True)]


class _TensorRow:
    """One tensor: its name and its bars, and under them the whole tensor and the close-ups."""

    def __init__(self, ax: Axes, sheet: TileSheet, tensor: TensorTiles, width: float, has_panes: bool = True) -> None:
        self._ax, self._sheet, self.tensor, self._width = ax, sheet, tensor, width
        self._extents = tensor.axes.extents
        *others, self._down, self._across = ["", *self._extents]
        self.has_panes = has_panes and (bool(self._down) or tensor.is_main)
        self._plane = [axis for axis in (self._across, self._down) if axis]
        self.is_flat = not self._down
        self._bars = [axis for axis in (others[1:] if self.has_panes else self._extents) if self._extents[axis] > 1]
        self._is_on_one_line = width >= _SHARED_LINE_WIDTH and len(self._bars) <= 3
        self._head_height = _BAR_LINE + _LINE * (not self._is_on_one_line) + 2 if self._bars else _LINE + 3
        self._has_close_up = self._span(self._across, [*MEMORIES, WINDOW]) is not None
        self._has_layers = self.has_panes and self._has_close_up and bool(tensor.axes.layers)
        self.furniture_height = self._head_height + _LINE * (self.has_panes + self._has_layers) + _GAP

    def as_bars(self) -> "_TensorRow":
        return _TensorRow(self._ax, self._sheet, self.tensor, self._width, has_panes=False)

    def _span(self, axis: str, marks: Iterable[str]) -> Extent | None:
        at, boxes = list(self._extents).index(axis), [self.tensor.marks[m] for m in marks if m in self.tensor.marks]
        if not boxes:
            return None
        return int(min(each.start[:, at].min() for each in boxes)), int(max(each.stop[:, at].max() for each in boxes))

    def _indices(self, axis: str, marks: Iterable[str]) -> Array:
        """Those that the marks reach, rising."""
        at, boxes = list(self._extents).index(axis), [self.tensor.marks[m] for m in marks if m in self.tensor.marks]
        ranges = {ends for each in boxes for ends in zip(each.start[:, at], each.stop[:, at], strict=True)}
        return np.unique(np.concatenate([np.arange(0), *(np.arange(*ends) for ends in ranges)]))

    def draw(self, top: float, pane_height: float) -> None:
        bars_left = 0.42 * self._width if self._is_on_one_line and self._bars else 0.0
        self._write_name(top + _LINE / 2, (bars_left or self._width) - 4)
        bar_width = (self._width - bars_left + 8) / max(len(self._bars), 1) - 8
        for at, axis in enumerate(self._bars):
            self._draw_bar(axis, bars_left + at * (bar_width + 8), top + _LINE * (not bars_left), bar_width)
        if self.has_panes:
            self._draw_panes(top + self._head_height + _LINE * self._has_layers, pane_height)

    def _write_name(self, y: float, width: float) -> None:
        name, sizes = text.short(self.tensor.name, 14), self.tensor.sizes_bytes
        held = [f"{format_bytes(sizes[memory])} in {memory}" for memory in MEMORIES if memory in sizes]
        again = [f"{format_bytes(sizes[AGAIN])} loaded again"] if AGAIN in sizes else []
        left = 1.04 * text.width(name, text.SMALL, "bold") + 5
        choices = [", ".join(each) for each in (held + again, held[:1] + again, held[:1])]
        style.write(self._ax, 0, y, name, text.SMALL, ha="left", fontweight="bold")
        style.write(self._ax, left, y, text.fitting(choices, width - left, text.TINY) if held else "", ha="left")

    def _draw_bar(self, axis: str, left: float, top: float, width: float) -> None:
        extent, held, choices = self._extents[axis], self._indices(axis, MEMORIES), []
        if len(held):
            runs = np.split(held, np.flatnonzero(np.diff(held) > 1) + 1)
            exact = ", ".join(f"{run[0]}:{run[-1] + 1}" for run in runs)
            choices = [f"{axis} {each} of {extent}" for each in (exact, f"within {held[0]}:{held[-1] + 1}")]
        words = text.fitting([*choices, f"{axis} (size {extent})", axis], width, text.TINY)
        style.write(self._ax, left, top + _LINE / 2, words, ha="left", color=style.FAINT)
        low, high = self._span(axis, [WINDOW]) or (0, 0)
        span = min(low, 0), max(high, extent)
        # Padding along another axis would cover the whole bar.
        self._sheet.add(Pane(self.tensor, Area(left, top + _LINE, width, 6), {axis: span}), (PADDING, HALO))

    def _draw_panes(self, top: float, height: float) -> None:
        down = self._down
        left = max(text.width(each, text.TINY) for each in (down, f"{self._extents.get(down, 0):,}")) + 5
        left = max(left, self._width / 10)
        spans = {axis: (0, self._extents[axis]) for axis in self._plane}
        whole = Pane(self.tensor, Area(left, top, max(0.36 * self._width - left, 40), height), spans)
        self._sheet.add(whole, (WINDOW, HALO, PADDING), is_whole=True)
        self._label(whole, down)
        if not self._has_close_up:
            return
        spans = {axis: self._close_span(axis) for axis in self._plane}
        slices = {axis: self._indices(axis, [*MEMORIES, WINDOW]) for axis in self._extents if axis not in spans}
        right = whole.place.left + whole.place.width
        left = right + max(text.width(f"{each:,}", text.TINY) for each in spans.get(down, [0])) + 18
        layers = self._layers(int((self._width - left) // _LEAST_LAYER))
        each_width = (self._width - left + _GAP) / len(layers) - _GAP
        for at, only in enumerate(layers):
            place = Area(left + at * (each_width + _GAP), top, each_width, height)
            pane = Pane(self.tensor, place, spans, slices | {axis: np.array([index]) for axis, index in only.items()})
            self._sheet.add(pane)
            self._label(pane, "" if at == 0 else None)
            for axis, index in only.items():
                style.write(
                    self._ax,
                    pane.place.left,
                    top - _LINE / 2,
                    text.fitting([f"{axis} {index}"], each_width, text.TINY),
                    ha="left",
                    color=style.FAINT,
                )
        for y, index in zip((top, top + height), spans.get(down, ()), strict=False):
            in_whole = top + height * np.clip(index / self._extents[down], 0, 1)
            self._sheet.lines[CLOSE_UP].append([(right, in_whole), (right + 12, y)])

    def _close_span(self, axis: str) -> Extent:
        """With a little of what is around it."""
        low, high = self._span(axis, [*MEMORIES, WINDOW]) or (0, 1)
        margin = max((high - low) // 8, 1)
        return min(low, max(low - margin, 0)), max(high, min(high + margin, self._extents[axis]))

    def _layers(self, most: int) -> list[dict[str, int]]:
        """Those of the window. If they are too many, those on the chip come first."""
        if not (axis := self.tensor.axes.layers):
            return [{}]
        indices, most = self._indices(axis, [*MEMORIES, WINDOW]), int(np.clip(most, 1, 5))
        held, _ = self._span(axis, MEMORIES[2:]) or self._span(axis, MEMORIES) or (indices[0], 0)
        first = max(min(int(np.searchsorted(indices, held)), len(indices) - most), 0)
        return [{axis: index} for index in indices[first : first + most].tolist()]

    def _label(self, pane: Pane, name_down: str | None) -> None:
        """The ends of both axes. Without `name_down`, only those of the axis across."""
        (left, top, width, height), across, down = pane.place, pane.spans[self._across], pane.spans.get(self._down)
        ends, y = [f"{each:,}" for each in across], top + height + _LINE / 2 + 1
        spare = width - 2 * max(1.04 * text.width(each, text.TINY) for each in ends) - 4
        if text.fits("  ".join(ends), width, text.TINY):
            style.write(self._ax, left, y, ends[0], ha="left")
            style.write(self._ax, left + width, y, ends[1], ha="right")
        style.write(self._ax, left + width / 2, y, text.fitting([self._across], spare, text.TINY), color=style.FAINT)
        if down and name_down is not None:
            for words, y, colour in (
                (f"{down[0]:,}", top + 3, style.INK),
                (name_down, top + height / 2, style.FAINT),
                (f"{down[1]:,}", top + height - 3, style.INK),
            ):
                style.write(self._ax, left - 3, y, words, ha="right", color=colour)
