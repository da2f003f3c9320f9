"""The roofline plot."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullLocator

from ascend_lab.plots.drawing import room, style, text
from ascend_lab.plots.drawing.spots import Spot, add_spots

_MARKS = (("*", style.VERMILION, 14), ("o", style.SKY, 8), ("s", style.GREEN, 6), ("^", style.PURPLE, 7))


def roofline(results: xr.Dataset | Mapping[str, xr.Dataset], *, ax: Axes | None = None) -> Axes:
    """Useful work a second against work for each byte moved, for one result of `analyze` or several by name.

    All traffic passes L2. Memory's roof binds only what misses it, so a point may lie above that one.
    The roofs are those of the last result. One that counts another kind of work is only in the legend.
    """
    named: dict[str, Any] = results if isinstance(results, dict) and results else {"this tiling": results}
    for result in named.values():
        style.require_analysis(result)
    ax = style.prepare(ax, 4)
    timed = {
        name: each for name, each in named.items() if each["legal"] and each["time_us"] > 0 and each["rated_work"] > 0
    }
    if not timed:
        return style.explain_absence(ax, "Roofline", list(named.values())[-1])
    last = list(timed.values())[-1]
    peak, l2, memory = last["peak_work_per_us"].item() / 1000, last["l2_gbps"].item(), last["gm_gbps"].item()
    unit = last["rated_work"].attrs["units"]
    points = {
        name: (work / max(each["gm_traffic_bytes"].item(), 1), work / each["time_us"].item() / 1000)
        for name, each in timed.items()
        if each["rated_work"].attrs["units"] == unit
        for work in [each["rated_work"].item()]
    }
    limit = last["rated_work"].item() / max(last["compulsory_bytes"].item(), 1)
    across = [peak / l2, peak / memory, limit, *(x for x, _ in points.values())]
    left, right = min(across) / 4, max(across) * 4
    handles: list[Artist] = []
    for name, gbps, line in (("L2", l2, "-"), ("memory", memory, "--")):
        roof = ([left, peak / gbps, right], [left * gbps, peak, peak])
        handles += ax.plot(*roof, line, color=style.INK, linewidth=1, label=f"{name}, {gbps:,.0f} GB/s")
    handles.append(ax.axvline(limit, color=style.GREY, linestyle=":", label="compulsory traffic only"))
    for (name, each), (marker, colour, size) in zip(timed.items(), itertools.cycle(_MARKS)):
        look: dict[str, Any] = {
            "color": colour,
            "markersize": size,
            "markeredgecolor": style.INK,
            "markeredgewidth": 0.6,
        }
        percent = 100 * each["rated_work"].item() / each["time_us"].item() / each["peak_work_per_us"].item()
        label = f"{text.short(name)}: {percent:.{1 if percent < 10 else 0}f} % of"
        if name in points:
            handles += ax.plot(*points[name], marker, label=f"{label} peak", **look)
        else:
            handles += ax.plot([], [], " ", label=f"{label} the {each.attrs['core_kind']} peak, not drawn")
    for name in (name for name, each in named.items() if each["legal"] and name not in timed):
        handles += ax.plot([], [], " ", label=f"{text.short(name)}: no work on the rated unit, not drawn")
    lowest = np.min([left * memory, *(y / 2 for _, y in points.values())])
    ax.set(xscale="log", yscale="log", xlim=(left, right), ylim=(lowest, 1.6 * peak))
    for side, each_points, length in (
        (ax.xaxis, 45, room.cell_of(ax).width - 70),
        (ax.yaxis, 14, room.cell_of(ax).height - 130),
    ):
        low, high = side.get_view_interval()
        has_room = 3.4 * np.log10(high / low) * each_points < length
        side.set_major_locator(
            LogLocator(subs=(1, 2, 5) if has_room else (1,), numticks=max(int(length // each_points), 3))
        )
        side.set_minor_locator(NullLocator())
        side.set_major_formatter(lambda value, _: text.number(value))
    has_one_work = len({each["rated_work"].item() for each in timed.values()}) == 1
    title = "Roofline" if has_one_work else "Roofline; each point counts its own work, so higher need not be faster"
    style.label(
        ax, title, f"useful {unit} for each byte moved", f"predicted billion {unit} a second", last.attrs["accuracy"]
    )
    style.legend_below(ax, handles)
    add_spots(
        ax,
        lambda: (
            Spot(
                x,
                x,
                y,
                y,
                f"{name}\n{text.number(x)} {unit} for each byte\npredicted {text.number(y)} billion {unit} a second",
            )
            for name, (x, y) in points.items()
        ),
    )
    return ax
