"""A sweep as a line or a heat map."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import MaxNLocator, NullLocator

from ascend_lab._util.arguments import a_type, one_of
from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.analysis.sweeps.kernel_axis import KERNEL_AXIS
from ascend_lab.analysis.variables import BOTTLENECK_WORDS
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL
from ascend_lab.plots.drawing import room, style, text
from ascend_lab.plots.drawing.spots import Spot, add_spots

_HATCHES = ("////", "\\\\\\\\", "xxx", "....", "----", "||||")
_COLOUR_RANGE = 4  # times the least value; past it all is one colour, to keep contrast near the best


def sweep(
    result: xr.Dataset,
    variable: str = "time_us",
    *,
    current: Mapping[str, Any] | None = None,
    baseline: xr.Dataset | None = None,
    baseline_name: str = "baseline",
    ax: Axes | None = None,
) -> Axes:
    """One variable over one or two swept axes, with the vendor's point and the best value marked.

    Illegal points are hatched by their reason. `current` maps the axes to a further point to mark.
    `baseline` is a result of `analyze` on another kernel. Its value is a line, in the plot or on the colour bar.
    Along the axis `kernel`, each kernel has its own bar or line.
    """
    if not (isinstance(result, xr.Dataset) and "others" in result.attrs and "legal" in result and result["legal"].size):
        raise ArgumentError("This plot takes the result of ascend_lab.sweep, or some of its points.")
    if not isinstance(current, Mapping | None):
        raise ArgumentError(f"current maps the axes to values, as tiling.as_dict() does; it is {a_type(current)}.")
    ax = style.prepare(ax, 4.4)
    numeric = [str(name) for name, v in result.data_vars.items() if v.dtype.kind in "iuf" and "memory" not in v.dims]
    dims = [str(dim) for dim in result["legal"].dims]
    dims = dims if len(dims) < 3 else [dim for dim in dims if result.sizes[dim] > 1] or dims[:1]
    if len(dims) not in (1, 2):
        raise ArgumentError(f"A plot shows one or two axes, and this sweep has {dims}. Choose with .sel() first.")
    if len(dims) == 2 and min(result.sizes[dim] for dim in dims) == 1:
        dims = [max(dims, key=result.sizes.__getitem__)]
    result = result.squeeze([dim for dim in result["legal"].dims if dim not in dims])
    shown = result[one_of("variable", variable, numeric)]
    values = shown.where(result["legal"]).values.astype(float)
    quantity = shown.attrs["long_name"] + (f" [{shown.attrs['units']}]" if shown.attrs["units"] else "")

    if KERNEL_AXIS in dims and "baseline_time_us" in result:
        return _kernels(ax, result, shown, quantity)

    levels, level_name = _baseline_levels(result, variable, baseline, baseline_name)
    level = levels.flat[0] if (levels == levels.flat[0]).all() else np.nan  # where one number holds for every point
    default_us = result.attrs.get("default_time_us", np.nan) if variable == "time_us" else np.nan
    is_gain, scale, handles = variable == "speedup", ax, list[Artist]()
    if len(dims) == 1:
        ax.plot(values, color=style.BLUE, marker="o" if len(values) <= 64 else "", markersize=4)
        ax.set_ylim(bottom=0, top=1.1 * np.nanmax([*values, *levels, default_us, 0]) or 1)
        style.number_ticks(ax.yaxis, 150)
        if np.isnan(level) and np.isfinite(levels).any():
            handles += ax.plot(levels, color=style.VERMILION, marker=".", linewidth=2, label=level_name)
    else:
        scale = _heat_map(ax, values, quantity, [level, default_us], is_gain)
    handles += _hatch_illegal(ax, result["reason"].values)
    if not np.isnan(level):
        span, label = (0, 1) if scale is ax else (-0.6, 1.3), f"{level_name}, {text.number(level)}"
        handles.append(scale.axhline(level, *span, color=style.VERMILION, linewidth=2, clip_on=False, label=label))

    def mark(place: list[float], name: str, marker: str, colour: str, size: int, on: Axes = ax) -> None:
        if len(place) == 1:
            place = [place[0], float(np.interp(place[0], range(len(values)), np.nan_to_num(values)))]
        look = {"markeredgecolor": style.INK, "markerfacecolor": colour, "markersize": size, "clip_on": False}
        handles.extend(on.plot(*place, marker, label=name, scalex=False, scaley=False, **look))  # type: ignore[arg-type]

    if np.isfinite(values).any():
        best = np.unravel_index(np.nanargmin(-values if is_gain else values), values.shape)
        mark(
            [float(index) for index in best],
            f"{'most' if is_gain else 'least'}, {text.number(values[best])} {shown.attrs['units']}".rstrip(),
            "D",
            "white",
            9,
        )
    marks = ((name, axis.attrs.get("vendor", axis.attrs.get("default"))) for name, axis in result.coords.items())
    vendor = {str(name): value for name, value in marks if value is not None}
    is_another_kernel = KERNEL_AXIS in vendor and KERNEL_AXIS not in dims and result[KERNEL_AXIS] != vendor[KERNEL_AXIS]
    star_colour = style.VERMILION if result.attrs["baseline"] == "vendor's" or np.isnan(levels).all() else style.GREEN
    if vendor and not is_another_kernel:
        (place, outside), whose = _locate(result, dims, vendor), result.attrs["baseline"]
        time = "" if np.isnan(default_us) else f", {text.number(default_us)} µs"
        if outside:
            mark(place, f"{whose} point{time and f'{time},'} is off the grid ({outside})", "*", star_colour, 13)
        elif not (why := _why_no_default_cell(result, place)):
            mark(place, f"{whose} point{time}", "*", star_colour, 13)
        else:
            name = f"{whose} tiling{time or ' is not shown'}; {why}"
            mark([place[0] if scale is ax else 0.5, default_us], name, "*", star_colour, 13, scale)
    if current is not None:
        place, outside = _locate(result, dims, current)
        mark(place, f"current is off the grid ({outside})" if outside else "current", "o", style.SKY, 7)

    if len(dims) == 2:
        _tick(ax.yaxis, result[dims[1]].values, room.cell_of(ax).height - 140)
    accuracy = result["time_us"].attrs["accuracy"] if variable in ("time_us", "speedup") else ""
    ax.set_xlim(-0.5, len(values) - 0.5)
    _tick(ax.xaxis, result[dims[0]].values, room.width_of(ax) - 20)
    style.label(ax, _title(result), dims[0], dims[1] if len(dims) == 2 else quantity, accuracy)
    style.legend_below(ax, handles)
    add_spots(ax, lambda: _spots(result, dims, shown, quantity, ax.get_ylim()))
    return ax


def _locate(result: xr.Dataset, dims: list[str], point: Mapping[str, Any]) -> tuple[list[float], str]:
    """Its place along the drawn axes, and the values that put it off the grid."""
    point = {axis: str(value) if isinstance(value, tuple) else value for axis, value in point.items()}  # as labels
    fixed = [axis for axis in point if axis in result.coords and axis not in dims]
    elsewhere = [axis for axis in fixed if result[axis].item() != point[axis]]
    place = [np.nan if elsewhere else _place(result[dim].values, point.get(dim)) for dim in dims]
    return place, ", ".join(f"{axis}={point.get(axis)}" for axis in elsewhere or dims) * bool(np.isnan(place).any())


def _why_no_default_cell(result: xr.Dataset, place: list[float]) -> str:
    if "default_time_us" not in result.attrs:
        return ""
    if not all(at.is_integer() for at in place):
        return "it lies between the steps"
    cell_us = result["time_us"].values[tuple(map(int, place))]
    is_default = np.isclose(cell_us, result.attrs["default_time_us"], rtol=1e-6, equal_nan=True)
    return "" if is_default else "its other fields differ"


def _spots(
    result: xr.Dataset, dims: list[str], shown: xr.DataArray, quantity: str, limits: tuple[float, float]
) -> Iterator[Spot]:
    labels = [result[dim].values.tolist() for dim in dims]
    columns = (each.values.ravel().tolist() for each in (shown, result["reason"], result["bottleneck"]))
    for at, value, reason, bottleneck in zip(np.ndindex(shown.shape), *columns, strict=True):
        lines = [", ".join(f"{dim}={each[index]}" for dim, each, index in zip(dims, labels, at, strict=True))]
        if reason:
            lines.append(f"illegal: {reason}")
        else:
            lines += [f"{quantity}: {text.number(value)}", f"bottleneck: {BOTTLENECK_WORDS.get(bottleneck)}"]
        bottom, top = (at[1] - 0.5, at[1] + 0.5) if len(at) == 2 else limits
        yield Spot(at[0] - 0.5, at[0] + 0.5, bottom, top, "\n".join(lines))


def _title(result: xr.Dataset) -> str:
    others = {"follow": "follow", "hold": "are held", "tune": "are tuned"}[result.attrs["others"]]
    return f"Sweep on the {result.attrs['chip']}; the other fields {others}"


def _baseline_name(result: xr.Dataset) -> str:
    return str(result["baseline_time_us"].attrs["long_name"]).rpartition(" of the ")[2]


def _baseline_levels(result: xr.Dataset, variable: str, given: xr.Dataset | None, name: str) -> tuple[Array, str]:
    """The other kernel's value, once or at each point, and its name. It is NaN if there is none."""
    if variable == "speedup":
        return np.ones(1), _baseline_name(result)
    if given is None and variable == "time_us" and "baseline_time_us" in result:
        return result["baseline_time_us"].values, _baseline_name(result)
    return np.array([style.baseline_figure(given, variable)]), f"{text.short(name)}'s kernel"


def _kernels(ax: Axes, result: xr.Dataset, shown: xr.DataArray, quantity: str) -> Axes:
    """A bar for each kernel, or with a second axis a line. Each names the reasons for the points that it lacks."""
    along = [str(dim) for dim in shown.dims if dim != KERNEL_AXIS]
    values = shown.where(result["legal"]).transpose(KERNEL_AXIS, *along).values.astype(float)
    reasons = [
        ", ".join(sorted(set(np.ravel(each)) - {""})) for each in result["reason"].transpose(KERNEL_AXIS, *along).values
    ]
    labels = result[KERNEL_AXIS].values.tolist()
    names = [_baseline_name(result) if label == DEFAULT_KERNEL else text.short(label) for label in labels]
    others = itertools.cycle(style.SERIES)
    colours = [style.VERMILION if label == DEFAULT_KERNEL else next(others) for label in labels]
    ax.set(
        xlim=(-0.5, values.shape[-1] - 0.5),
        ylim=(np.nanmin(values, initial=0), 1.1 * np.nanmax(values, initial=0) or 1),
    )
    style.number_ticks(ax.yaxis, 150)
    accuracy = result["time_us"].attrs["accuracy"] if shown.name in ("time_us", "speedup") else ""
    style.label(ax, _title(result), along[0] if along else KERNEL_AXIS, quantity, accuracy)
    if along:
        handles: list[Artist] = []
        for line, name, reason, colour in zip(values, names, reasons, colours, strict=True):
            label = f"{name} (gaps: {reason})" if reason else name
            handles += ax.plot(line, color=colour, marker="o" if len(line) <= 64 else "", markersize=4, label=label)
        _tick(ax.xaxis, result[along[0]].values, room.width_of(ax))
        style.legend_below(ax, handles)
    else:
        bars = ax.bar(range(len(names)), np.nan_to_num(values), 0.6, color=colours)
        texts = [reason or text.number(value) for value, reason in zip(values, reasons, strict=True)]
        ax.bar_label(bars, texts, padding=2, fontsize=text.SMALL)
        each_points = room.width_of(ax) / len(names) - 4
        ax.set_xticks(range(len(names)), [text.shortened(name, each_points) for name in names], parse_math=False)
    return ax


def _heat_map(ax: Axes, values: Array, quantity: str, levels: list[float], is_gain: bool) -> Axes:
    """Gives the colour bar. It reaches those `levels` too that are not NaN. The best values are bright."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
    wide = not is_gain and 0 < _COLOUR_RANGE * low < high
    ends = np.nanmin([low, *levels]), np.nanmax([_COLOUR_RANGE * low if wide else high, *levels])
    norm = LogNorm(*ends) if wide else Normalize(*ends)
    colours = "viridis" if is_gain else "viridis_r"
    image = ax.imshow(values.T, origin="lower", aspect="auto", cmap=colours, norm=norm, interpolation="none")
    bar = style.colour_bar(ax, image, wide)
    bar.set_label(quantity, fontsize=text.NORMAL)
    bar.ax.yaxis.set_major_locator(MaxNLocator(6))
    bar.ax.yaxis.set_minor_locator(NullLocator())
    bar.ax.yaxis.set_major_formatter("{x:,.15g}")
    return bar.ax


def _hatch_illegal(ax: Axes, reasons: Array) -> list[Artist]:
    handles: list[Artist] = []
    for index, reason in enumerate(sorted(set(reasons.ravel().tolist()) - {""})):
        # One rectangle for each run of cells along x.
        row, edge = np.nonzero(np.diff(np.atleast_2d((reasons == reason).T), prepend=False, append=False))
        left, right = edge[::2] - 0.5, edge[1::2] - 0.5
        bottom, top = (row[::2] - 0.5, row[::2] + 0.5) if reasons.ndim == 2 else (0, 1)
        cells = PolyCollection(
            style.rectangles(left, bottom, right, top),
            facecolor="none",
            edgecolor="#999999",
            linewidth=0,
            hatch=_HATCHES[index % len(_HATCHES)],
            label=f"illegal: {reason}",
            transform=ax.transData if reasons.ndim == 2 else ax.get_xaxis_transform(),
        )
        handles.append(ax.add_collection(cells, autolim=False))
    return handles


def _place(labels: Array, value: Any) -> float:
    """Where a value lies among an axis's evenly drawn steps, or NaN if it is outside them."""
    if value in labels.tolist():
        return float(labels.tolist().index(value))
    if value is None or labels.dtype.kind not in "iuf" or (np.diff(labels) <= 0).any():
        return np.nan
    return float(np.interp(value, labels, range(len(labels)), left=np.nan, right=np.nan))


def _tick(side: Axis, labels: Array, length_points: float) -> None:
    words = [text.shortened(str(label), 90) for label in labels[:: ceil_div(len(labels), 100)]]
    each_points = max(map(text.width, words)) + 10 if isinstance(side, XAxis) else 14
    places = range(0, len(labels), math.ceil(len(labels) * each_points / max(length_points, each_points)))
    side.set_ticks(places, [text.shortened(str(labels[place]), 90) for place in places], parse_math=False)
