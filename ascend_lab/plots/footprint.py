"""The footprint plot."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Patch, Rectangle

from ascend_lab._util.units import format_bytes
from ascend_lab.plots import style

_BAR_HEIGHT = 0.66
_MOST_ROWS_OF_TWO_LINES = 7
_FARTHEST_PERCENT = 200  # an overflow is drawn this far, and its true size is written beside it


class _MemoryRow(NamedTuple):
    label: str
    capacity_bytes: int
    used_bytes: float
    live_bytes: int

    @property
    def percent_a_byte(self) -> float:
        return 100 / max(self.capacity_bytes, 1)


def footprint(
    result: xr.Dataset, *, baseline: xr.Dataset | None = None, baseline_name: str = "vendor", ax: Axes | None = None
) -> Axes:
    """One core's buffers at their addresses in each memory: allocated, really used, and past capacity.

    `baseline` is another result of `analyze`. Its memories are grey rows below, and need not be the same ones.
    """
    style.require_analysis(result)
    rows, boxes, handles = _rows(result, 0, itertools.cycle(style.SERIES))
    if baseline is not None:
        style.require_analysis(baseline)
        more_rows, more_boxes, _ = _rows(baseline, len(rows), itertools.repeat(style.GREY))
        rows += [row._replace(label=f"{style.short(baseline_name, 9)} {row.label}") for row in more_rows]
        boxes += more_boxes
    ax = style.prepare(ax, 1.9 + 0.3 * len(rows))
    frames = [_box(place, 0, 100, fill=False, edgecolor=style.GREY, linewidth=0.6) for place in range(len(rows))]
    ax.add_collection(PatchCollection(boxes + frames, match_original=True), autolim=False)

    reach = min(max(100, *(row.used_bytes * row.percent_a_byte for row in rows)), _FARTHEST_PERCENT)
    has_room = len(rows) <= _MOST_ROWS_OF_TWO_LINES
    for place, row in enumerate(rows):
        excess = row.used_bytes - row.capacity_bytes
        overflows = excess > 0 and row.live_bytes > 0
        if overflows:
            ax.add_patch(
                _box(
                    place, 100, max(excess * row.percent_a_byte, 1), fill=False, hatch="////", edgecolor=style.VERMILION
                )
            )
        note = f"{format_bytes(excess)} too much" if overflows else f"{format_bytes(row.live_bytes)} live"
        note = f"{format_bytes(row.used_bytes)} allocated\n{note}" if has_room else note
        text = "undefined" if math.isnan(excess) else note
        colour, weight = (style.VERMILION, "bold") if overflows else (style.INK, "normal")
        ax.text(
            reach * 1.02,
            place,
            text,
            va="center",
            fontsize=style.SMALL,
            color=colour,
            fontweight=weight,
            linespacing=1.1,
        )

    handles.append(Patch(color=style.tint(style.GREY, 0.25), linewidth=0, label="pale: allocated but unused"))
    ax.set(xlim=(0, reach * 1.3), ylim=(len(rows) - 0.5, -0.5))
    ax.set_yticks(
        range(len(rows)),
        [f"{row.label}\n{format_bytes(row.capacity_bytes)}" if has_room else row.label for row in rows],
        linespacing=1.1,
        parse_math=False,
    )
    ax.set_xticks(range(0, int(reach) + 1, 25))
    ax.spines["bottom"].set_bounds(0, reach)
    where = "one core of each kind" if result.attrs["core_kind"] == "mix" else "one core"
    style.label(ax, f"Footprint on {where}", "address, % of the memory's capacity")
    style.legend_below(ax, handles, 4)
    return ax


def _rows(
    result: xr.Dataset, first_place: int, colours: Iterator[str]
) -> tuple[list[_MemoryRow], list[Rectangle], list[Patch]]:
    """A row for each memory, the boxes of the buffers in them, and the buffers' entries in the legend."""
    sizes = (result[field].values.tolist() for field in ("memory", "memory_capacity_bytes", "memory_used_bytes"))
    rows = {memory: _MemoryRow(memory, capacity, used, 0) for memory, capacity, used in zip(*sizes, strict=True)}
    fields = ("buffer", "buffer_memory", "buffer_count", "buffer_address", "buffer_bytes", "buffer_live_bytes")
    boxes, handles = [], []
    buffers = zip(*(result[field].values.tolist() for field in fields), strict=True)
    for (name, memory, copies, address, size, live), colour in zip(buffers, colours, strict=False):
        place, scale = first_place + list(rows).index(memory), rows[memory].percent_a_byte
        for start in (address + copy * size for copy in range(copies)):
            boxes.append(
                _box(place, start * scale, size * scale, facecolor=style.tint(colour, 0.25), edgecolor="white")
            )
            boxes.append(_box(place, start * scale, live * scale, facecolor=colour, edgecolor="none"))
        rows[memory] = rows[memory]._replace(live_bytes=rows[memory].live_bytes + copies * live)
        if copies:
            handles.append(
                Patch(color=colour, label=f"{name} {f'{copies} × ' if copies > 1 else ''}{format_bytes(size)}")
            )
    return list(rows.values()), boxes, handles


def _box(row: int, left: float, width: float, **look: Any) -> Rectangle:
    left, right = min(left, _FARTHEST_PERCENT), min(left + width, _FARTHEST_PERCENT)
    return Rectangle((left, row - _BAR_HEIGHT / 2), right - left, _BAR_HEIGHT, **look)
