"""The per-core load plot."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.ticker import MaxNLocator

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab._util.units import format_time
from ascend_lab.errors import ArgumentError
from ascend_lab.formats.profiles.counters import measured_load
from ascend_lab.plots import style


def core_load(
    result: xr.Dataset,
    *,
    measured: "pd.DataFrame | pd.Series[Any] | None" = None,
    baseline: xr.Dataset | None = None,
    baseline_name: str = "vendor",
    ax: Axes | None = None,
) -> Axes:
    """Each core's predicted time as a bar, with a line at each pipe's busy time. Idle cores are hatched.

    `measured` is one kernel's rows of `read_profile`. Its times are drawn on top: as dots, or as dotted lines if
    the profile has only the mean of the cores. `baseline` is another result of `analyze`, whose slowest core is a line.
    """
    style.require_analysis(result)
    baseline_us = style.baseline_figure(baseline, "core_time_us")
    ax = style.prepare(ax)
    times = result["core_time_us"].values
    if np.isnan(times).all():
        return style.explain_absence(ax, "Load on each core", result)
    cores, highest = np.arange(len(times)), np.nanmax(times)
    is_mixed = "kind_of_core" in result.coords
    kinds = result["kind_of_core"].values if is_mixed else np.full(len(cores), result.attrs["core_kind"])
    cores_by_kind = {str(kind): cores[kinds == kind] for kind in np.unique(kinds)}
    seen = {} if measured is None else {kind: measured_load(measured, kind) for kind in cores_by_kind}
    for each in seen.values():
        highest = np.nanmax([highest, *each["core_time_us"].values.ravel(), *each["pipe_time_us"].values.ravel()])
    top = 1.08 * np.fmax(highest, baseline_us) or 1.0
    busy, idle = cores[times > 0], cores[times == 0]
    handles: list[Artist] = []
    for kind, of_kind in cores_by_kind.items():
        shown = np.intersect1d(of_kind, busy)
        bars = PolyCollection(
            _bars(shown, times[shown]),
            facecolor=style.tint(style.GREY, 0.5) if is_mixed and kind == "cube" else style.PALE,
            edgecolor=style.tint(style.GREY, 0.5),
            linewidth=0.4,
            label=f"{kind} core" if is_mixed else "core",
        )
        handles.append(ax.add_collection(bars, autolim=False))

    pipe_times = result["pipe_time_us"].transpose("pipe", "core").values[:, busy]
    for index, pipe in enumerate(result["pipe"].values):
        # Ever shorter marks, so that pipes with equal times all stay visible.
        half_width = 0.42 - (0.04 if is_mixed else 0.08) * index
        ends = np.stack([busy - half_width, pipe_times[index], busy + half_width, pipe_times[index]], 1)
        ends = ends[(pipe_times[index] > 0) | (not is_mixed)].reshape(-1, 2, 2)  # each kind lacks some pipes
        marks = LineCollection(list(ends), color=style.PIPE_COLOURS[pipe], linewidth=2.4, label=pipe)
        handles.append(ax.add_collection(marks, autolim=False))
    partial = bool(np.isnan(times).any())
    if not partial:
        handles.append(
            ax.axhline(times.mean(), color=style.GREY, linestyle="--", linewidth=0.9, label="mean of all cores")
        )
    if not np.isnan(baseline_us):
        label = f"{style.short(baseline_name)}'s slowest core"
        handles.append(ax.axhline(baseline_us, color=style.VERMILION, linewidth=1.2, label=label))
    if len(idle):
        hatched = PolyCollection(
            _bars(idle, 1),
            transform=ax.get_xaxis_transform(),
            facecolor="none",
            edgecolor="#999999",
            hatch="///",
            linewidth=0,
            label=f"{len(idle)} idle",
        )
        handles.append(ax.add_collection(hatched, autolim=False))

    for kind, each in seen.items():
        handles += _overlay(ax, each, cores_by_kind[kind], f"measured {kind}" if is_mixed else "measured")
    ax.set(xlim=(-0.6, len(times) - 0.4), ylim=(0, top))
    ax.xaxis.set_major_locator(MaxNLocator(13, integer=True, steps=[1, 2, 4, 10], min_n_ticks=1))
    verdict = (
        f"imbalance {result['imbalance'].item():.2f}" if result["legal"] else f"illegal ({result['reason'].item()})"
    )
    title = (
        "Load on the simulated cores"
        if partial
        else f"Load on each core: {verdict}, {result['active_cores'].item()} of {len(times)} busy"
    )
    ax.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    across = "core (each cube core, then its vector cores)" if is_mixed else f"{kinds[0]} core"
    style.label(ax, title, across, "time [µs]" if seen else "predicted time [µs]")
    accuracy = result.attrs["accuracy"]
    if seen and result["legal"]:
        predicted, actual = (format_time(each["time_us"].item()) for each in (result, seen[kinds[0]]))
        accuracy = f"{predicted} against {actual} measured; {accuracy}"
    style.note_accuracy(ax, accuracy)
    columns = 5 if seen or is_mixed else 8
    style.legend_below(ax, handles, columns if baseline is None else min(ceil_div(len(handles), 2), 6))
    return ax


def _overlay(ax: Axes, seen: xr.Dataset, cores: Array, label: str) -> list[Artist]:
    if "core" in seen.dims and (last := seen["core"].values.max()) >= len(cores):
        message = f"The profile has a core {last}, and this chip has {len(cores)}. Analyze on the profiled chip."
        raise ArgumentError(message)
    series = {"core": (style.GREY, seen["core_time_us"])}
    series |= {pipe: (style.PIPE_COLOURS[pipe], seen["pipe_time_us"].sel(pipe=pipe)) for pipe in seen["pipe"].values}
    handles: list[Artist] = []
    for name, (colour, times) in series.items():
        if times.isnull().all():
            continue
        look: dict[str, Any] = {"label": f"{label} {name}", "zorder": 3}
        if "core" in seen.dims:
            look |= {"markerfacecolor": colour, "markeredgecolor": "white", "markeredgewidth": 0.6, "markersize": 5}
            handles += ax.plot(cores[seen["core"].values], times.values, "D" if name == "core" else "o", **look)
        else:
            handles.append(ax.axhline(times.item(), color=colour, linestyle=(0, (1, 1)), linewidth=1.8, **look))
    return handles


def _bars(cores: Array, heights: Array | float) -> list[Array]:
    return style.rectangles(cores - 0.42, 0, cores + 0.42, heights)
