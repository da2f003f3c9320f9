"""The per-core load plot."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.markers import CARETDOWN
from matplotlib.patheffects import withStroke

from ascend_lab._util.arguments import positive
from ascend_lab._util.jit import Array
from ascend_lab._util.units import format_bytes, format_time
from ascend_lab.analysis.variables import BOTTLENECK_WORDS
from ascend_lab.errors import ArgumentError
from ascend_lab.formats.profiles.counters import measured_load
from ascend_lab.plots.drawing import room, style, text
from ascend_lab.plots.drawing.spots import Spot, add_spots

_PIPE_POINTS, _GAP_POINTS, _HEADING_POINTS = 10, 8, 29
_WAITING = {"facecolor": style.WAITING}
_IDLE = {"facecolor": "none", "edgecolor": style.HATCH, "hatch": "////"}


def core_load(
    result: xr.Dataset,
    *,
    measured: "pd.DataFrame | pd.Series[Any] | None" = None,
    baseline: xr.Dataset | None = None,
    name: str = "",
    baseline_name: str = "baseline",
    top_us: float | None = None,
    brief: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """A bar for each core: its busiest pipe in that pipe's colour, and its waiting in grey. Idle cores are hatched.

    A triangle marks the slowest core, and all its pipes stand on the right. `baseline` is another result of `analyze`,
    which stands on the left. The scale reaches at least `top_us`. `brief` leaves out the accuracy and the x label.

    `measured` is one kernel's rows of `read_profile`. Its times are drawn on top: as dots, or as dotted lines if
    the profile has only the mean of the cores.
    """
    style.require_analysis(result)
    style.require_options(brief, name, baseline_name)
    has_baseline = not np.isnan(style.baseline_figure(baseline, "core_time_us"))
    ax = style.prepare(ax)
    if np.isnan(result["core_time_us"].values).all():
        return style.explain_absence(ax, "Load on each core", result)
    own = _Launch(result, name or ("this tiling" if has_baseline else ""))
    launches = [_Launch(baseline, baseline_name), own] if baseline is not None and has_baseline else [own]
    seen = {} if measured is None else {kind: measured_load(measured, kind) for kind in own.cores_by_kind}
    seen_us = [each[times].values.ravel() for each in seen.values() for times in ("core_time_us", "pipe_time_us")]
    least_us = 0 if top_us is None else positive("top_us", top_us)
    highest = np.nanmax([least_us, *(each.slowest_us for each in launches), *itertools.chain(*seen_us)]) or 1.0
    ax.set_ylim(0, highest)
    style.number_ticks(ax.yaxis, 130)

    binding = {pipe for each in launches for pipe in each.binding_pipes[each.busy]}
    entries: list[Any] = [(f"{pipe} busy", _look(pipe)) for pipe in style.PIPE_COLOURS if pipe in binding]
    entries += [("waiting", _WAITING), *[("idle core", _IDLE)] * any(len(each.idle) for each in launches)]
    for kind, each in seen.items():
        entries += _overlay(ax, each, own.cores_by_kind[kind], f"measured {kind}" if own.is_mixed else "measured")
    accuracy = result.attrs["accuracy"]
    if seen and result["legal"]:
        predicted, actual = (format_time(each["time_us"].item()) for each in (result, seen[own.kinds[0]]))
        accuracy = f"{predicted} against {actual} measured; {accuracy}"
    across = "core (each cube core, then its vector cores)" if own.is_mixed else f"{own.kinds[0]} core"
    up = "time [µs]" if seen else "predicted [µs]" if brief else "predicted time [µs]"
    style.label(ax, _title(launches), *(("", up) if brief else (across, up, accuracy)))
    style.legend_below(ax, entries)

    width, height = room.room_of(ax)
    top = highest * height / max(height - _HEADING_POINTS, height / 3)
    ticks = [tick for tick in ax.yaxis.get_majorticklocs() if 0 <= tick <= highest]
    ax.set_yticks(ticks[:: 1 + (highest / top * height < 11 * len(ticks))])
    ax.set_ylim(0, top)
    _draw_side_by_side(ax, launches, width, highest, top)
    return ax


def _title(launches: list["_Launch"]) -> str:
    if np.isnan(launches[-1].times_us).any():
        return "Load on the simulated cores"
    if (verdict := launches[-1].verdict).startswith("illegal"):
        return f"Load on each core: {verdict}"
    return f"Load on each core: imbalance {', against '.join(each.verdict for each in reversed(launches))}"


def _look(pipe: str) -> dict[str, Any]:
    return {"facecolor": style.PIPE_COLOURS[pipe]}


def _draw_side_by_side(ax: Axes, launches: list["_Launch"], width: float, highest: float, top: float) -> None:
    """The last launch has its cores at their own numbers along x."""
    each_points = (width - 2 * _GAP_POINTS * (len(launches) - 1)) / len(launches)
    pipes_points = _GAP_POINTS + _PIPE_POINTS * max(len(each.pipes) for each in launches)
    cores_points = max(each_points - pipes_points, each_points / 3)
    unit, ticks = len(launches[-1].times_us) / cores_points, dict[float, str]()
    starts = [-0.5 - back * (each_points + 2 * _GAP_POINTS) * unit for back in reversed(range(len(launches)))]
    for launch, start in zip(launches, starts, strict=True):
        count = len(launch.times_us)
        pitch, pipes_start = cores_points * unit / count, start + (cores_points + _GAP_POINTS) * unit
        centres = start + pitch * (np.arange(count) + 0.5)
        pipe_edges = pipes_start + _PIPE_POINTS * unit * np.arange(len(launch.pipes) + 1)
        launch.draw_cores(ax, centres, pitch)
        launch.draw_pipes(ax, pipe_edges, room.room_of(ax).height * highest / top)
        heading = "\n".join(text.fitting(line, each_points - 3) for line in launch.headings()).strip()
        style.write(ax, start + 3 * unit, top, heading, text.SMALL, ha="left", va="top")
        step = next(each for each in (1, 2, 4, 6, 12, 24, count) if each * pitch / unit >= 20 or each == count)
        ticks |= {
            centres[core]: str(core) for core in range(0, count, step) if (pipes_start - centres[core]) / unit > 20
        }
        ticks[pipe_edges.mean()] = "pipes"
        add_spots(ax, functools.partial(launch.spots, centres, pitch, pipe_edges, highest, launch is launches[-1]))
    for start in starts[1:]:
        ax.axvline(start - _GAP_POINTS * unit, color=style.GREY, linewidth=0.6)
    ax.set_xticks(list(ticks), list(ticks.values()))
    ax.set_xlim(starts[0], starts[0] + width * unit)


class _Launch:
    """One result of `analyze`, as bars."""

    def __init__(self, result: xr.Dataset, name: str) -> None:
        self._values, self.name = {key: each.values for key, each in result.variables.items()}, text.short(name)
        self.times_us, self.pipes = self._values["core_time_us"], self._values["pipe"].tolist()
        self.pipe_us = result.variables["pipe_time_us"].transpose("core", "pipe").values
        cores, self.is_mixed = np.arange(len(self.times_us)), "kind_of_core" in result.coords
        self.kinds = self._values["kind_of_core"] if self.is_mixed else np.full(len(cores), result.attrs["core_kind"])
        self.cores_by_kind = {str(kind): cores[self.kinds == kind] for kind in np.unique(self.kinds)}
        self.busy, self.idle = cores[self.times_us > 0], cores[self.times_us == 0]
        self.slowest, self.slowest_us = int(np.nanargmax(self.times_us)), np.nanmax(self.times_us)
        self.binding_pipes = self._values["pipe"][np.nan_to_num(self.pipe_us).argmax(axis=1)]
        self.binding_us = np.minimum(self.pipe_us.max(axis=1), self.times_us)
        per_block = len(cores) // len(self.cores_by_kind["cube"]) if self.is_mixed else 1
        self.slowest_pipes_us = np.nan_to_num(self.pipe_us[cores // per_block == self.slowest // per_block]).max(axis=0)

    @property
    def verdict(self) -> str:
        is_legal, imbalance, reason = (self._values[name].item() for name in ("legal", "imbalance", "reason"))
        return f"{imbalance:.2f}" if is_legal else f"illegal ({reason})"

    def headings(self) -> Iterator[list[str]]:
        """Two lines, each from its longest form to its shortest."""
        time, launch_us = format_time(self.slowest_us), self._values["launch_time_us"].item()
        name, with_launch = (
            self.name and f"{self.name}: ",
            "" if np.isnan(launch_us) else f" + {launch_us:.1f} µs launch",
        )
        slowest = [f"slowest core ({self.slowest}) {time}", f"core {self.slowest}, {time}"]
        brief_name = self.name and f"{text.short(self.name, 9)}: "
        yield [*(name + each + with_launch for each in slowest), *(name + each for each in slowest), brief_name + time]
        waiting = 100 * (1 - self.binding_us[self.slowest] / self.slowest_us) if self.slowest_us else 0
        rest, binds = f"waits {waiting:.0f} %, {len(self.idle)} idle", self._values["bottleneck"].item()
        yield [*(f"bottleneck: {each}, {rest}" for each in (BOTTLENECK_WORDS.get(binds), binds) if binds), rest]

    def draw_cores(self, ax: Axes, centres: Array, pitch: float) -> None:
        def bars(cores: Array, bottom: Any, top: Any, look: dict[str, Any]) -> None:
            if len(cores):
                sides = centres[cores] - 0.42 * pitch, centres[cores] + 0.42 * pitch
                style.add_boxes(ax, style.rectangles(sides[0], bottom, sides[1], top), **look)

        for pipe in np.unique(self.binding_pipes[self.busy]):
            cores = self.busy[self.binding_pipes[self.busy] == pipe]
            bars(cores, 0, self.binding_us[cores], _look(pipe))
        bars(self.busy, self.binding_us[self.busy], self.times_us[self.busy], _WAITING)
        bars(self.idle, 0, self.slowest_us, _IDLE)
        ax.plot(
            centres[self.slowest], self.slowest_us, marker=CARETDOWN, color=style.INK, markersize=6, markeredgewidth=0
        )

    def draw_pipes(self, ax: Axes, edges: Array, height_points: float) -> None:
        gap = 0.08 * (edges[1] - edges[0])
        colours = [style.tint(style.PIPE_COLOURS[pipe], 0.6) for pipe in self.pipes]
        style.add_boxes(
            ax, style.rectangles(edges[:-1] + gap, 0, edges[1:] - gap, self.slowest_pipes_us), facecolor=colours
        )
        level = [[(edges[0], self.slowest_us), (edges[-1], self.slowest_us)]]
        ax.add_collection(LineCollection(level, color=style.GREY, linewidth=0.6, linestyle="--"), autolim=False)
        for pipe, busy_us, left, right in zip(self.pipes, self.slowest_pipes_us, edges, edges[1:], strict=False):
            words = text.fitting(
                [f" {pipe} {100 * busy_us / (self.slowest_us or 1):.0f} %", f" {pipe}"], height_points, text.TINY
            )
            style.write(ax, (left + right) / 2, 0, words.replace(" ", "\xa0", 1), va="bottom", rotation=90)

    def spots(self, centres: Array, pitch: float, pipe_edges: Array, top: float, can_open: bool) -> Iterator[Spot]:
        whose, values = self.name and f"{self.name}, ", self._values
        for core in np.flatnonzero(self.times_us >= 0).tolist():
            name = f"core {core}" + (f" ({values['core_name'][core]})" if self.is_mixed else "")
            time_us, lines = self.times_us[core], []
            if time_us:
                busy = zip(self.pipes, self.pipe_us[core].tolist(), strict=True)
                lines = [f"{pipe} busy {format_time(each_us)}" for pipe, each_us in busy if each_us]
                read, written = (format_bytes(values[f"gm_{way}_bytes"][core]) for way in ("read", "write"))
                lines += [f"waiting {format_time(time_us - self.binding_us[core])}", f"reads {read}, writes {written}"]
            words = "\n".join([f"{whose}{name}: {f'predicted {format_time(time_us)}' if time_us else 'idle'}", *lines])
            sides = centres[core] - pitch / 2, centres[core] + pitch / 2
            yield Spot(*sides, 0, top, words, core if can_open and time_us else None)
        for pipe, busy_us, left, right in zip(
            self.pipes, self.slowest_pipes_us, pipe_edges, pipe_edges[1:], strict=False
        ):
            where = f"core {self.slowest}" + " and its block" * self.is_mixed
            share = f"{format_time(busy_us)} of {format_time(self.slowest_us)}"
            yield Spot(left, right, 0, top, f"{whose}{where}\n{BOTTLENECK_WORDS[pipe]}: busy a predicted {share}")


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
            ends = (cores[0] - 0.5, cores[-1] + 0.5)
            look["path_effects"] = [withStroke(linewidth=3, foreground="white")]  # it may cross a bar of its own colour
            handles += ax.plot(ends, [times.item()] * 2, color=colour, linestyle=(0, (1, 1)), linewidth=1.8, **look)
    return handles
