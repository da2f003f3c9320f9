"""The footprint plot."""

import itertools
import math
from typing import Any

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.collections import PatchCollection
from matplotlib.patches import Patch, Rectangle

from ascend_lab._util.units import format_bytes
from ascend_lab.plots import style

_BAR_HEIGHT = 0.66
_FARTHEST_PERCENT = 200  # an overflow is drawn this far, and its true size is written beside it


def footprint(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """One core's buffers at their addresses in each memory: allocated, really used, and past capacity."""
    style.require_analysis(result)
    ax = style.prepare(ax, 1.9 + 0.3 * result.sizes["memory"])
    memories = result["memory"].values.tolist()
    capacity = dict(zip(memories, result["memory_capacity_bytes"].values.tolist(), strict=True))
    percent = {memory: 100 / max(size, 1) for memory, size in capacity.items()}
    fields = ("buffer", "buffer_memory", "buffer_count", "buffer_address", "buffer_bytes", "buffer_live_bytes")
    boxes, handles, live_in = [], [], dict.fromkeys(memories, 0)
    buffers = zip(*(result[field].values.tolist() for field in fields), strict=True)
    for (name, memory, copies, address, size, live), colour in zip(buffers, itertools.cycle(style.SERIES)):
        row, scale = memories.index(memory), percent[memory]
        for start in (address + copy * size for copy in range(copies)):
            boxes.append(_box(row, start * scale, size * scale, facecolor=style.tint(colour, 0.25), edgecolor="white"))
            boxes.append(_box(row, start * scale, live * scale, facecolor=colour, edgecolor="none"))
        live_in[memory] += copies * live
        if copies:
            handles.append(
                Patch(color=colour, label=f"{name} {f'{copies} × ' if copies > 1 else ''}{format_bytes(size)}")
            )
    frames = [_box(row, 0, 100, fill=False, edgecolor=style.GREY, linewidth=0.6) for row in range(len(memories))]
    ax.add_collection(PatchCollection(boxes + frames, match_original=True), autolim=False)

    used = dict(zip(memories, result["memory_used_bytes"].values.tolist(), strict=True))
    reach = min(max(100, *(used[memory] * percent[memory] for memory in memories)), _FARTHEST_PERCENT)
    for row, memory in enumerate(memories):
        excess = used[memory] - capacity[memory]
        overflows = excess > 0 and live_in[memory] > 0
        if overflows:
            ax.add_patch(
                _box(row, 100, max(excess * percent[memory], 1), fill=False, hatch="////", edgecolor=style.VERMILION)
            )
        note = f"{format_bytes(excess)} too much" if overflows else f"{format_bytes(live_in[memory])} live"
        text = "undefined" if math.isnan(excess) else f"{format_bytes(used[memory])} allocated\n{note}"
        colour, weight = (style.VERMILION, "bold") if overflows else (style.INK, "normal")
        ax.text(
            reach * 1.02,
            row,
            text,
            va="center",
            fontsize=style.SMALL,
            color=colour,
            fontweight=weight,
            linespacing=1.1,
        )

    handles.append(Patch(color=style.tint(style.GREY, 0.25), linewidth=0, label="pale: allocated but unused"))
    ax.set(xlim=(0, reach * 1.3), ylim=(len(memories) - 0.5, -0.5))
    ax.set_yticks(
        range(len(memories)), [f"{memory}\n{format_bytes(capacity[memory])}" for memory in memories], linespacing=1.1
    )
    ax.set_xticks(range(0, int(reach) + 1, 25))
    ax.spines["bottom"].set_bounds(0, reach)
    where = "one core of each kind" if result.attrs["core_kind"] == "mix" else "one core"
    style.label(ax, f"Footprint on {where}", "address, % of the memory's capacity")
    style.legend_below(ax, handles, 4)
    return ax


def _box(row: int, left: float, width: float, **look: Any) -> Rectangle:
    left, right = min(left, _FARTHEST_PERCENT), min(left + width, _FARTHEST_PERCENT)
    return Rectangle((left, row - _BAR_HEIGHT / 2), right - left, _BAR_HEIGHT, **look)
