"""How full one core's memories are over time."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ascend_lab._util.jit import Array
from ascend_lab._util.units import format_bytes
from ascend_lab.analysis.execution.simulate import Trace
from ascend_lab.plots.drawing import room, style, text
from ascend_lab.plots.drawing.spots import Spot, add_spots
from ascend_lab.plots.drawing.stretch import Stretch

_TITLE = "Memory in use"
_LANE = 0.84  # the height of a full memory
_MOST_CHANGES = 400
_VISIBLE_SHARE = 0.01  # of a memory. A smaller buffer is not in the legend


def occupancy(
    trace: Trace,
    core: int | None = None,
    *,
    start_us: float | None = None,
    end_us: float | None = None,
    brief: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """A frame for each memory, filled by the bytes that its buffers have in use. The arguments are as in `timeline`.

    Where the changes are too many to draw, each short stretch shows its fullest moment.
    """
    style.require_options(brief)
    stretch = Stretch.of(trace, core, start_us, end_us)
    ax = style.prepare(ax, 3.8 if trace.tasks.kind != "vector" else 2.8)
    if stretch is None or (table := trace.occupancy(stretch.core)).empty:
        return style.explain_absence(ax, _TITLE, trace.summary)
    summary, capacities = trace.summary, trace.summary["memory_capacity_bytes"].to_series().to_dict()
    colours = dict(zip(summary["buffer"].values.tolist(), itertools.cycle(style.BUFFER_COLOURS), strict=False))
    lanes = list(_lanes(table, capacities, stretch))
    ax.set_yticks(range(len(lanes)), [stretch.row_name(lane.core_name, lane.memory) for lane in lanes])
    ax.set_ylim(len(lanes) - 0.5, -0.5)
    stretch.label(ax, _TITLE, "", brief)

    entries: dict[str, dict[str, Any]] = {}
    for place, lane in enumerate(lanes):
        shares = np.pad(lane.sizes_bytes, ((0, 0), (1, 0))).cumsum(axis=1) / lane.capacity_bytes
        levels = place + _LANE / 2 - _LANE * shares.clip(max=1).T
        for name, floor, level in zip(lane.buffers, levels, levels[1:], strict=False):
            look: dict[str, Any] = {"facecolor": style.tint(colours.get(name, style.GREY), 0.7)}
            across, up = lane.edges_us.repeat(2)[1:-1], np.concatenate([floor.repeat(2), level.repeat(2)[::-1]])
            style.add_boxes(ax, [np.stack([np.concatenate([across, across[::-1]]), up], 1)], **look)
            if (floor - level).max() >= _VISIBLE_SHARE * _LANE:
                entries[text.short(name)] = look
        add_spots(ax, functools.partial(lane.spots, place))
    places = np.arange(len(lanes))
    frames = style.rectangles(stretch.start_us, places - _LANE / 2, stretch.end_us, places + _LANE / 2)
    style.add_boxes(ax, frames, facecolor="none", edgecolor=style.GREY, linewidth=0.6)
    style.legend_below(ax, list(entries.items()))
    if room.room_of(ax).height / len(lanes) > text.TINY + 2:
        for place, lane in enumerate(lanes):
            peak = f"peak {100 * lane.sizes_bytes.sum(axis=1).max() / lane.capacity_bytes:.0f} %"
            paper = {"facecolor": "white", "alpha": 0.75, "linewidth": 0, "pad": 0.5}
            style.write(ax, 0.993, place, peak, ha="right", transform=ax.get_yaxis_transform(), bbox=paper)
    return ax


class _Lane(NamedTuple):
    core_name: str
    memory: str
    capacity_bytes: int
    buffers: list[str]
    edges_us: Array
    sizes_bytes: Array  # (between two edges, buffer)

    def spots(self, place: int) -> Iterator[Spot]:
        for sizes, left, right in zip(self.sizes_bytes.tolist(), self.edges_us, self.edges_us[1:], strict=False):
            lines = [f"{name}: {format_bytes(size)}" for name, size in zip(self.buffers, sizes, strict=True) if size]
            total = f"{format_bytes(sum(sizes))} of {format_bytes(self.capacity_bytes)}"
            when = f"{self.memory} of {self.core_name}, at a predicted {left:,.3f} µs"
            yield Spot(left, right, place - 0.5, place + 0.5, "\n".join([when, total, *lines]))


def _lanes(table: pd.DataFrame, capacities: dict[Any, int], stretch: Stretch) -> Iterator[_Lane]:
    times_us, sizes = np.append(-np.inf, table.index), np.pad(table.to_numpy(), ((1, 0), (0, 0)))
    rows = slice(np.searchsorted(times_us, stretch.start_us, "right") - 1, np.searchsorted(times_us, stretch.end_us))
    times_us, sizes = times_us[rows].clip(stretch.start_us), sizes[rows]
    core_names, memories, buffers = (table.columns.get_level_values(level).to_numpy() for level in range(3))
    for core_name, memory in itertools.product(map(stretch.trace.tasks.core_name, stretch.cores), capacities):
        if (is_own := (core_names == core_name) & (memories == memory)).any():
            starts_us, own = _thinned(times_us, sizes[:, is_own], stretch.end_us)
            edges_us = np.append(starts_us, stretch.end_us)
            yield _Lane(core_name, memory, max(capacities[memory], 1), buffers[is_own].tolist(), edges_us, own)


def _thinned(times_us: Array, sizes: Array, end_us: float) -> tuple[Array, Array]:
    changes = np.diff(sizes, axis=0, prepend=-1).any(axis=1)
    times_us, sizes = times_us[changes], sizes[changes]
    if len(times_us) <= _MOST_CHANGES:
        return times_us, sizes
    starts_us = np.linspace(times_us[0], end_us, _MOST_CHANGES, endpoint=False)
    firsts, totals = np.searchsorted(times_us, starts_us, "right") - 1, sizes.sum(axis=1)
    ends = zip(firsts, [*firsts[1:], len(sizes) - 1], strict=True)
    return starts_us, sizes[[first + totals[first : last + 1].argmax() for first, last in ends]]
