"""A tuning's Pareto front."""

import itertools
from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from matplotlib.transforms import Bbox

from ascend_lab._util.jit import Array
from ascend_lab._util.units import format_bytes, format_time
from ascend_lab.analysis.tuning.tune import Tuning
from ascend_lab.errors import ArgumentError
from ascend_lab.plots.drawing import room, style, text
from ascend_lab.plots.drawing.spots import Spot, add_spots

_MARKER_POINTS = 4


def pareto(tuning: Tuning, *, current: xr.Dataset | None = None, ax: Axes | None = None) -> Axes:
    """The front of predicted time against on-chip memory. Each point that has room is labelled with its traffic.

    `current` is a result of `analyze` to mark too.
    """
    if not isinstance(tuning, Tuning):
        raise ArgumentError("This plot takes the result of ascend_lab.tune.")
    if current is not None:
        style.require_analysis(current)
    front, ax = tuning.pareto, style.prepare(ax)
    memory, times = front["memory_bytes"].clip(lower=1), front["time_us"]
    handles = ax.plot(memory, times, "o", color=style.BLUE, label="front, with its traffic")
    tuned = max(front.attrs["tuned_memory_bytes"], 1), tuning.time_us  # a simulated time may put it behind the front
    handles += ax.plot(*tuned, "D", color="white", markeredgecolor=style.INK, markersize=9, zorder=1, label="tuned")
    if np.isfinite(tuning.baseline_time_us):
        label = f"baseline, {format_time(tuning.baseline_time_us)}"
        handles.append(ax.axhline(tuning.baseline_time_us, color=style.VERMILION, linewidth=1, label=label))
    across, up = [*memory, tuned[0]], [*times, tuned[1]]
    if current is not None and current["legal"]:
        across.append(max(current["memory_used_bytes"].values[0], 1))
        up.append(current["time_us"].item())
        handles += ax.plot(across[-1], up[-1], "o", color=style.SKY, markeredgecolor=style.INK, label="current")
    ax.set_xscale("log", base=2)
    ax.set(xlim=(min(across) / 1.5, max(across) * 1.8), ylim=(0, 1.2 * np.nanmax([*up, tuning.baseline_time_us])))
    style.number_ticks(ax.yaxis, 150)
    title, x = "Time against memory and traffic", f"{front.attrs['memory']} allocated"
    style.label(ax, title, x, "predicted time [µs]", front.attrs["accuracy"])
    ax.xaxis.set_major_locator(LogLocator(2, numticks=max(int(room.width_of(ax) // 50), 2)))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_bytes(value)))
    style.legend_below(ax, handles)
    traffic = front["gm_traffic_bytes"]
    _label_points(
        ax, np.transpose([across, up]), [*map(format_bytes, traffic if traffic.nunique() > 1 else traffic[:1])]
    )
    add_spots(ax, lambda: _spots(front))
    return ax


def _label_points(ax: Axes, points: Array, labels: list[str]) -> None:
    """The first points get the first choice of a place around them. One that finds none stays without its label."""
    size = np.array(room.room_of(ax))
    places = (ax.transScale + ax.transLimits).transform(points) * size
    taken = [Bbox([place - _MARKER_POINTS, place + _MARKER_POINTS]) for place in places]
    for place, label in zip(places, labels, strict=False):
        half = np.array([0.55 * text.width(label, text.TINY) + 1, 0.7 * text.TINY])
        for direction in itertools.islice(itertools.product((0, 1, -1), repeat=2), 1, None):
            centre = place + (half + _MARKER_POINTS + 1) * direction
            box = Bbox([centre - half, centre + half])
            if (centre > half).all() and (centre + half < size).all() and not box.count_overlaps(taken):
                taken.append(box)
                x, y = centre / size
                style.write(ax, x, y, label, transform=ax.transAxes)
                break


def _spots(front: pd.DataFrame) -> Iterator[Spot]:
    for row in front.to_dict("records"):
        memory, time_us, tiling = max(row["memory_bytes"], 1), row["time_us"], row["tiling"]
        lines = [
            f"predicted {format_time(time_us)}",
            f"{format_bytes(memory)} of {front.attrs['memory']}, {format_bytes(row['gm_traffic_bytes'])} of traffic",
            ", ".join(f"{tiling.vendor_name(name)}={row[name]}" for name in tiling.fields() if name in row),
        ]
        yield Spot(memory, memory, time_us, time_us, "\n".join(lines))
