"""The map of which core owns which part of the output."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.collections import PatchCollection
from matplotlib.patches import Rectangle

from ascend_lab._util.integers import ceil_div
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.plots.drawing import room, style, text
from ascend_lab.plots.drawing.spots import Spot, add_spots

_MOST_IN_A_STRIP = 256  # more would each be under two pixels wide
_MOST_PARTS = 20_000  # about two seconds of drawing

_Spans = list[tuple[float, float]]


class _Axis(NamedTuple):
    name: str
    extent: int
    starts: list[int]  # one for each share
    stops: list[int]

    @property
    def is_cut(self) -> bool:
        return set(self.starts) != {0} or set(self.stops) != {self.extent}


def work_map(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """The output as a rectangle, each part coloured and numbered by the core that computes it.

    An output with four axes nests two along each side. A flat one in many parts is folded into rows.
    What no core writes is hatched.
    """
    style.require_analysis(result)
    ax = style.prepare(ax, 4)
    title = "Which core computes which output"
    stops = sorted(
        (v for v in result.data_vars.values() if "output_axis" in v.attrs), key=lambda v: v.attrs["axis_order"]
    )
    if not stops or not all(stop.attrs["extent"] for stop in stops):
        return style.explain_absence(ax, title, result)
    names = [stop.attrs["output_axis"] for stop in stops]
    real = stops[0].values > result[f"{names[0]}_start"].values
    shares = Shares(
        {name: stop.attrs["extent"] for name, stop in zip(names, stops, strict=True)},
        np.nonzero(real)[0],
        *(np.stack([result[f"{name}_{end}"].values[real] for name in names], 1) for end in ("start", "stop")),
    )
    elements = math.prod(shares.axes.values())
    if len(names) == 1 and len(shares.core) > _MOST_IN_A_STRIP:
        shares = min(shares, _folded(shares), key=lambda each: len(each.core))
    if (count := len(shares.core)) > _MOST_PARTS:
        return style.explain_absence(ax, title, result, f"The output is in {count:,} parts, too many to draw.")
    axes = [
        _Axis(name, extent, shares.start[:, index].tolist(), shares.stop[:, index].tolist())
        for index, (name, extent) in enumerate(shares.axes.items())
    ]
    if sum(axis.is_cut for axis in axes) == 2:
        axes = [axis for axis in axes if axis.is_cut]
    if len(axes) == 1:  # a flat output is one strip
        axes.append(_Axis("", 1, [0] * count, [1] * count))
    half = len(axes) // 2
    up, y_label = _lay_out(ax.yaxis, axes[half:], room.cell_of(ax).height - 75)
    ax.set(xlim=(0, 1), ylim=(0, 1))
    ax.yaxis.set_visible(bool(y_label))
    across, x_label = _lay_out(ax.xaxis, axes[:half], room.cell_of(ax).width - 90)
    style.label(ax, title, x_label, y_label)

    boxes, covered = [], 0.0
    width_points, height_points = np.subtract(room.room_of(ax), (0, 12))  # which leaves room for a legend
    for core, x_spans, y_spans in zip(shares.core.tolist(), across, up, strict=True):
        # Seven colours in three shades, so that neighbours along either side nearly always differ.
        colour = style.tint(style.SERIES[core % 7], (0.5, 0.3, 0.65)[core // 7 % 3])
        for (left, width), (bottom, height) in itertools.product(x_spans, y_spans):
            size, text_points = (width * width_points, height * height_points), text.width(str(core), text.TINY) + 2.5
            edge = "white" if min(size) > 2 else colour  # a white border would hide a thin part
            boxes.append(Rectangle((left, bottom), width, height, facecolor=colour, edgecolor=edge, linewidth=0.6))
            covered += width * height
            upright = size[0] > text_points and size[1] > text.TINY + 0.5
            if upright or (size[1] > text_points - 1.5 and size[0] > text.TINY + 0.5):
                style.write(ax, left + width / 2, bottom + height / 2, str(core), rotation=0 if upright else 90)
    if covered < elements / math.prod(shares.axes.values()) - 1e-9:  # the last row of a folded output may be short
        unwritten = Rectangle((0, 0), 1, 1, fill=False, edgecolor=style.GREY, hatch="xxx", linewidth=0, zorder=0)
        ax.add_collection(
            PatchCollection(boxes, facecolor="white", edgecolor="none"), autolim=False
        )  # the tints are see-through
        unwritten.set_label("never written")
        style.legend_below(ax, [ax.add_patch(unwritten)])
    ax.add_collection(PatchCollection(boxes, match_original=True), autolim=False)
    if boxes and not ax.texts:
        style.retitle(ax, f"{title} (a colour for each core)")
    add_spots(ax, lambda: _spots(shares, across, up))
    return ax


def _spots(shares: Shares, across: list[_Spans], up: list[_Spans]) -> Iterator[Spot]:
    for (core, start, stop), x_spans, y_spans in zip(shares, across, up, strict=True):
        ranges = map(text.span, shares.axes, start, stop)
        words = "\n".join([f"core {core}", *ranges])
        for (left, width), (bottom, height) in itertools.product(x_spans, y_spans):
            yield Spot(left, left + width, bottom, bottom + height, words, core)


def _folded(flat: Shares) -> Shares:
    """As rows, each as long as the commonest step from one of a core's parts to its next."""
    (size,), start, stop = flat.axes.values(), flat.start[:, 0], flat.stop[:, 0]
    steps, counts = np.unique(np.diff(start)[np.diff(flat.core) == 0], return_counts=True)
    if not len(steps) or (width := int(steps[counts.argmax()])) < 1:
        return flat
    (top, left), (last, right) = np.divmod(start, width), np.divmod(stop - 1, width)
    zero, whole = np.zeros_like(start), np.full_like(start, width)
    # A part is the end of its first row, any whole rows, and the start of its last row.
    first_rows = np.stack([flat.core, top, top + 1, left, np.where(last == top, right + 1, width)], 1)
    whole_rows = np.stack([flat.core, top + 1, last, zero, whole], 1)[last > top + 1]
    last_rows = np.stack([flat.core, last, last + 1, zero, right + 1], 1)[last > top]
    axes = {"row": ceil_div(size, width), f"element in a row of {width}": width}
    return Shares.from_rows(axes, np.concatenate([first_rows, whole_rows, last_rows])).joined(axis=0)


def _lay_out(side: Axis, axes: list[_Axis], length_points: float) -> tuple[list[_Spans], str]:
    """Each share's (start, length) spans along one side of the unit square, and the side's label. Sets its ticks."""
    outer, *inner = [axis for axis in axes if axis.is_cut] or [max(axes, key=lambda axis: axis.extent)]
    edges = sorted({0, outer.extent, *outer.starts, *outer.stops})
    each_points = text.width(f"{outer.extent:,}") + 10 if isinstance(side, XAxis) else 15
    ticks = _spaced(edges, outer.extent * each_points / max(length_points, 1))
    side.set_ticks([edge / outer.extent for edge in ticks], [f"{edge:,}" for edge in ticks])
    if not inner:
        spans = [
            [(start / outer.extent, (stop - start) / outer.extent)]
            for start, stop in zip(outer.starts, outer.stops, strict=True)
        ]
        return spans, outer.name

    # Each band of the outer axis holds the whole inner axis once.
    nested, spans = inner[0], []
    for start, stop, low, high in zip(outer.starts, outer.stops, nested.starts, nested.stops, strict=True):
        bands = [(a / outer.extent, (b - a) / outer.extent) for a, b in itertools.pairwise(edges) if start <= a < stop]
        spans.append([(at + size * low / nested.extent, size * (high - low) / nested.extent) for at, size in bands])
    side.set_ticks([edge / outer.extent for edge in edges if edge not in ticks], minor=True)
    side.grid(which="both", color=style.INK, linewidth=0.8)
    return spans, f"{outer.name} (each band: {nested.name} 0 to {nested.extent})"


def _spaced(edges: list[int], gap: float) -> list[int]:
    """The first and last edge, and those between that leave room for their labels."""
    kept = [edges[0]]
    for edge in edges[1:-1]:
        if edge - kept[-1] >= gap and edges[-1] - edge >= gap:
            kept.append(edge)
    return [*kept, edges[-1]]
