"""Where a launch's time goes."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ascend_lab._util.units import format_time
from ascend_lab.analysis.time_parts import TIME_PARTS, causes_in_time, parts_of
from ascend_lab.plots.drawing import room, style, text
from ascend_lab.plots.drawing.spots import Spot, add_spots

_TITLE = "Where the time goes"


def time_breakdown(
    result: xr.Dataset,
    *,
    baseline: xr.Dataset | None = None,
    name: str = "this tiling",
    baseline_name: str = "baseline",
    brief: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """The predicted time as one bar of six parts: launch, arithmetic, copies, scalar, waiting and uneven load.

    `baseline` is another result of `analyze`. Its bar stands above, and the title names the part that changes most.
    `brief` leaves out the accuracy, the x axis, and the figures in the legend.
    """
    style.require_analysis(result)
    style.require_options(brief, name, baseline_name)
    has_baseline = not np.isnan(style.baseline_figure(baseline, "launch_time_us"))
    ax = style.prepare(ax, 2.6)
    if np.isnan(result["launch_time_us"].item()):
        return style.explain_absence(ax, _TITLE, result)
    rows, title = [(name, parts_of(result))], _TITLE
    if baseline is not None and has_baseline:
        rows.insert(0, (baseline_name, parts_of(baseline)))
        title = "".join(causes_in_time(baseline, result)[:1]).removesuffix(".") or _TITLE
    times_us = np.array([list(parts.values()) for _, parts in rows])
    stops, totals = times_us.cumsum(axis=1), [format_time(total) for total in times_us.sum(axis=1)]
    names = [text.shortened(each, room.cell_of(ax).width / 5) for each, _ in rows]
    ax.set_yticks(range(len(rows)), names, parse_math=False)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    style.label(ax, title, *(("",) if brief else ("predicted time [µs]", "", result.attrs["accuracy"])))
    width = room.width_of(ax)
    points_per_us = max(width - max(map(text.width, totals)) - 6, width / 2) / stops.max()
    ax.set_xlim(0, width / points_per_us)
    if brief:
        ax.set_xticks([])
    else:
        style.number_ticks(ax.xaxis, width)

    entries, places = [], np.arange(len(rows))
    for part, look, part_us, stop in zip(TIME_PARTS.values(), _looks(result), times_us.T, stops.T, strict=True):
        style.add_boxes(ax, style.rectangles(stop - part_us, places - 0.4, stop, places + 0.4), **look)
        if (figures := " → ".join(dict.fromkeys(f"{each:,.1f}" for each in part_us))) != "0.0" or brief:
            entries.append((part.label if brief else f"{part.label} {figures} µs", look))
        for place, each_us, end in zip(places.tolist(), part_us, stop, strict=True):
            choices = [f"{part.label} {each_us:,.1f}", f"{each_us:,.1f}"]
            style.write(ax, end - each_us / 2, place, text.fitting(choices, each_us * points_per_us - 2, text.TINY))
    for place, total in enumerate(totals):
        style.write(ax, stops[place, -1] + 3 / points_per_us, place, total, text.SMALL, ha="left")
    style.legend_below(ax, entries)
    add_spots(
        ax,
        lambda: (
            Spot(
                stop - each_us,
                stop,
                place - 0.5,
                place + 0.5,
                f"{whose}, {part.label}: predicted {format_time(each_us)}\n{part.meaning}",
            )
            for place, (whose, parts) in enumerate(rows)
            for (part, each_us), stop in zip(parts.items(), stops[place], strict=True)
            if each_us > 0
        ),
    )
    return ax


def _looks(result: xr.Dataset) -> list[dict[str, Any]]:
    """In the order of the parts, and in the colours of the load plot."""
    pipes = ("M" if result.attrs["core_kind"] == "cube" else "V", "MTE2", "S")
    colours = [style.YELLOW, *(style.PIPE_COLOURS[pipe] for pipe in pipes)]
    looks: list[dict[str, Any]] = [{"facecolor": style.tint(colour, 0.6)} for colour in colours]
    return [*looks, {"facecolor": style.WAITING}, {"facecolor": "none", "edgecolor": "#99999999", "hatch": "////"}]
