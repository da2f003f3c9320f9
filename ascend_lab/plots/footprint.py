"""The footprint plot."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from ascend_lab._util.units import format_bytes
from ascend_lab.plots.drawing import room, style, text
from ascend_lab.plots.drawing.spots import Spot, add_spots

_FARTHEST_PERCENT = 200  # an overflow is drawn this far, and its true size is written beside it
_BAR, _LANE, _GAP = 1.0, 0.95, 0.25  # heights. A lane above a bar has the names that do not fit into it
_MOST_COPIES = 64  # more are drawn as one box


class _Buffer(NamedTuple):
    name: str
    colour: str
    copies: int
    address: int
    bytes_each: int
    live_bytes_each: int

    @property
    def labels(self) -> list[str]:
        size = f"{f'{self.copies} × ' if self.copies > 1 else ''}{format_bytes(self.bytes_each)}"
        return [f"{text.short(self.name)} {size}", text.short(self.name)]


class _Memory(NamedTuple):
    label: str
    capacity_bytes: int
    used_bytes: float
    buffers: list[_Buffer]

    def percent(self, address: float) -> float:
        return min(100 * address / max(self.capacity_bytes, 1), _FARTHEST_PERCENT)

    def span(self, buffer: _Buffer) -> tuple[float, float]:
        return self.percent(buffer.address), self.percent(buffer.address + buffer.copies * buffer.bytes_each)

    @property
    def live_bytes(self) -> int:
        return sum(each.copies * each.live_bytes_each for each in self.buffers)

    @property
    def overflows(self) -> bool:
        return self.used_bytes > self.capacity_bytes and self.live_bytes > 0

    @property
    def note(self) -> str:
        if math.isnan(self.used_bytes):
            return "undefined"
        if self.overflows:
            return f"{format_bytes(self.used_bytes - self.capacity_bytes)} too much"
        live, capacity = format_bytes(self.live_bytes), format_bytes(self.capacity_bytes)
        return f"{live.removesuffix(' ' + capacity.split()[1])} of {capacity}"


def footprint(
    result: xr.Dataset,
    *,
    baseline: xr.Dataset | None = None,
    baseline_name: str = "baseline",
    brief: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """One core's buffers, named where they lie in each memory. A pale part is allocated but unused.

    The figure on the right is what is really used, or what is past the capacity. `baseline` is another result of
    `analyze`, whose memories are grey rows below. `brief` leaves out the x label and the legend.
    """
    style.require_analysis(result)
    style.require_options(brief, baseline_name)
    memories = _memories(result, itertools.cycle(style.BUFFER_COLOURS))
    if baseline is not None:
        style.require_analysis(baseline)
        theirs = _memories(baseline, itertools.repeat(style.GREY))
        memories += [each._replace(label=f"{text.short(baseline_name, 9)} {each.label}") for each in theirs]
    ax = style.prepare(ax, 1.3 + 0.4 * len(memories))
    ax.set_yticks(range(len(memories)), [each.label for each in memories], parse_math=False)
    ax.set_ylim(len(memories), -1)
    where = "one core of each kind" if result.attrs["core_kind"] == "mix" else "one core"
    style.label(ax, f"Footprint on {where}", "" if brief else "address, % of the memory's capacity")
    style.legend_below(
        ax, [] if brief else [("pale: allocated but unused", {"facecolor": style.tint(style.GREY, 0.2)})]
    )

    width, height = room.room_of(ax)
    reach = max([100, *(each.percent(each.used_bytes) for each in memories if each.used_bytes > 0)])
    notes_points = max(text.width(each.note, text.TINY, "bold") for each in memories) + 4
    scale = max(width - notes_points, width / 2) / reach  # points for each percent
    narrow = [[each for each in memory.buffers if not _label_within(memory, each, scale)] for memory in memories]
    bottoms = np.cumsum([_GAP + _BAR + _LANE * bool(each) for each in narrow])
    if _LANE * height / (bottoms[-1] + _GAP) < text.TINY:  # no room for lanes
        narrow, bottoms = [[] for _ in memories], (_GAP + _BAR) * np.arange(1, len(memories) + 1)
    _draw_boxes(ax, memories, bottoms.tolist())
    for memory, bottom, outside in zip(memories, bottoms.tolist(), narrow, strict=True):
        for buffer in memory.buffers:
            style.write(ax, sum(memory.span(buffer)) / 2, bottom - _BAR / 2, _label_within(memory, buffer, scale))
        _name_in_lane(ax, memory, outside, bottom - _BAR, scale, width)
        look = {"color": style.VERMILION, "fontweight": "bold"} if memory.overflows else {}
        style.write(ax, reach + 3 / scale, bottom - _BAR / 2, memory.note, text.TINY, ha="left", **look)
    ax.set_yticks(bottoms - _BAR / 2, [each.label for each in memories], parse_math=False)
    percents = range(0, int(reach) + 1, 25 if scale > 1.4 else 50)
    ax.set_xticks(percents, [f"{each} %" if brief else str(each) for each in percents])
    ax.set(xlim=(0, width / scale), ylim=(bottoms[-1] + _GAP, 0))
    ax.spines["bottom"].set_bounds(0, reach)
    add_spots(ax, lambda: (spot for row in zip(memories, bottoms, strict=True) for spot in _spots(*row, width / scale)))
    return ax


def _memories(result: xr.Dataset, colours: Iterator[str]) -> list[_Memory]:
    def rows(*names: str) -> Iterator[tuple]:  # type: ignore[type-arg]
        return zip(*(result.variables[name].values.tolist() for name in names), strict=True)

    memories = {row[0]: _Memory(*row, []) for row in rows("memory", "memory_capacity_bytes", "memory_used_bytes")}  # type: ignore[call-arg]
    buffers = rows("buffer_memory", "buffer", "buffer_count", "buffer_address", "buffer_bytes", "buffer_live_bytes")
    for (memory, name, copies, address, size, live), colour in zip(buffers, colours, strict=False):
        if copies > 0 and size > 0:
            memories[memory].buffers.append(_Buffer(name, colour, copies, address, size, live))
    return list(memories.values())


def _label_within(memory: _Memory, buffer: _Buffer, scale: float) -> str:
    left, right = memory.span(buffer)
    return text.fitting(buffer.labels, (right - left) * scale - 2, text.TINY)


def _draw_boxes(ax: Axes, memories: list[_Memory], bottoms: list[float]) -> None:
    boxes, colours = [], []
    for memory, bottom in zip(memories, bottoms, strict=True):
        for buffer in memory.buffers:
            joined = buffer.copies if buffer.copies > _MOST_COPIES else 1
            for copy in range(0, buffer.copies, joined):
                start = buffer.address + copy * buffer.bytes_each
                for size, strength in ((buffer.bytes_each, 0.18), (buffer.live_bytes_each, 0.45)):
                    boxes.append((memory.percent(start), bottom, memory.percent(start + joined * size), bottom - _BAR))
                    colours.append(style.tint(buffer.colour, strength))
        if memory.overflows:
            past = style.rectangles([100], bottom, max(memory.percent(memory.used_bytes), 101), bottom - _BAR)
            style.add_boxes(ax, past, facecolor="none", edgecolor=style.VERMILION, linewidth=1.6, zorder=2)
    if boxes:
        style.add_boxes(ax, style.rectangles(*np.transpose(boxes)), facecolor=colours, edgecolor=colours, linewidth=0.5)
    frames = style.rectangles(0, bottoms, 100, np.subtract(bottoms, _BAR))
    style.add_boxes(ax, frames, facecolor="none", edgecolor=style.GREY, linewidth=0.6)


def _name_in_lane(
    ax: Axes, memory: _Memory, buffers: list[_Buffer], bar_top: float, scale: float, width: float
) -> None:
    """Each as near to its buffer as the others allow, with a line to it. The smallest go if they must."""

    def room_for(label: str) -> float:
        return 1.04 * text.width(label, text.TINY) + 7

    labels = {each: each.labels[0] for each in sorted(buffers, key=lambda each: each.address)}
    if sum(map(room_for, labels.values())) > width:
        labels = {each: each.labels[1] for each in labels}
    while sum(map(room_for, labels.values())) > width:
        del labels[min(labels, key=lambda each: each.copies * each.bytes_each)]
    if not labels:
        return
    centres, rooms = (
        np.array([sum(memory.span(each)) / 2 for each in labels]),
        np.array([*map(room_for, labels.values())]),
    )
    before = rooms.cumsum() - rooms
    starts = (np.minimum(np.maximum.accumulate(centres * scale - before), width - rooms.sum()) + before) / scale
    for start, label in zip(starts, labels.values(), strict=True):
        style.write(ax, start + 3 / scale, bar_top - 0.56 * _LANE, label, ha="left")
    lines = [
        [
            (centre, bar_top + 0.3),
            (centre, bar_top - 0.06),
            (start + 1 / scale, bar_top - 0.14),
            (start + 1 / scale, bar_top - 0.8 * _LANE),
        ]
        for centre, start in zip(centres, starts, strict=True)
    ]
    ax.add_collection(LineCollection(lines, color=style.GREY, linewidth=0.5), autolim=False)


def _spots(memory: _Memory, bottom: float, right: float) -> Iterator[Spot]:
    sizes = f"{memory.used_bytes:,.0f} B allocated, {memory.live_bytes:,} B really used"
    yield Spot(0, right, bottom, bottom - _BAR, f"{memory.label}: {memory.capacity_bytes:,} B\n{sizes}")
    for each in sorted(memory.buffers, key=lambda each: -each.copies * each.bytes_each):
        where = f"{each.name} in {memory.label}, at address {each.address:,}"
        sizes = (
            f"{each.copies} × {each.bytes_each:,} B allocated\n{each.copies} × {each.live_bytes_each:,} B really used"
        )
        yield Spot(*memory.span(each), bottom, bottom - _BAR, f"{where}\n{sizes}")
