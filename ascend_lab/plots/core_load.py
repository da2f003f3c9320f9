"""The per-core load plot."""

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import MaxNLocator

from ascend_lab.jit import Array
from ascend_lab.plots import style


def core_load(result: xr.Dataset, *, ax: Axes | None = None) -> Axes:
    """Each core's predicted time as a bar, with a line at each pipe's busy time. Idle cores are hatched."""
    style.require(result, {"core", "pipe"}, "analyze")
    ax = style.prepare(ax)
    times = result["core_time_us"].values
    if np.isnan(times).all():
        return style.explain_absence(ax, "Load on each core", result)
    cores, top = np.arange(len(times)), 1.08 * np.nanmax(times) or 1.0
    busy, idle = cores[times > 0], cores[times == 0]
    bars = PolyCollection(
        _bars(busy, times[busy]), facecolor=style.PALE, edgecolor="#BBBBBB", linewidth=0.4, label="core"
    )
    handles: list[Artist] = [ax.add_collection(bars, autolim=False)]

    pipe_times = result["pipe_time_us"].transpose("pipe", "core").values[:, busy]
    for index, pipe in enumerate(result["pipe"].values):
        # Ever shorter marks, so that pipes with equal times all stay visible.
        half_width = 0.42 - 0.08 * index
        ends = np.stack([busy - half_width, pipe_times[index], busy + half_width, pipe_times[index]], 1).reshape(
            -1, 2, 2
        )
        marks = LineCollection(list(ends), color=style.PIPE_COLOURS[pipe], linewidth=2.4, label=pipe)
        handles.append(ax.add_collection(marks, autolim=False))
    partial = bool(np.isnan(times).any())
    if not partial:
        handles.append(
            ax.axhline(times.mean(), color=style.GREY, linestyle="--", linewidth=0.9, label="mean of all cores")
        )
    if len(idle):
        hatched = PolyCollection(
            _bars(idle, top),
            facecolor="none",
            edgecolor="#BBBBBB",
            hatch="///",
            linewidth=0,
            label=f"{len(idle)} idle",
        )
        handles.append(ax.add_collection(hatched, autolim=False))

    ax.set(xlim=(-0.6, len(times) - 0.4), ylim=(0, top))
    ax.xaxis.set_major_locator(MaxNLocator(13, integer=True, steps=[1, 2, 4, 10], min_n_ticks=1))
    verdict = (
        f"imbalance {result['imbalance'].item():.2f}" if result["legal"] else f"illegal ({result['reason'].item()})"
    )
    title = (
        "Load on the simulated cores" if partial else f"Load on each core: {verdict}, {len(busy)} of {len(times)} busy"
    )
    style.label(ax, title, f"{result.attrs['core_kind']} core", "predicted time [µs]")
    style.legend_below(ax, handles, 7)
    return ax


def _bars(cores: Array, heights: Array | float) -> list[Array]:
    return style.rectangles(cores - 0.42, 0, cores + 0.42, heights)
