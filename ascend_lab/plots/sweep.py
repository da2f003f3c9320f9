"""A sweep as a line or a heat map."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PolyCollection
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import MaxNLocator, NullLocator

from ascend_lab._util.arguments import a_type, one_of
from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.analysis.sweeps.kernel_axis import KERNEL_AXIS
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL
from ascend_lab.plots import style

_HATCHES = ("////", "\\\\\\\\", "xxx", "....", "----", "||||")
_MOST_TICKS = 14
_COLOUR_RANGE = 4  # times the least value; past it all is one colour, to keep contrast near the best


def sweep(
    result: xr.Dataset,
    variable: str = "time_us",
    *,
    current: Mapping[str, Any] | None = None,
    baseline: xr.Dataset | None = None,
    baseline_name: str = "vendor",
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
    is_gain, scale, handles = variable == "speedup", ax, list[Artist]()
    if len(dims) == 1:
        ax.plot(values, color=style.BLUE, marker="o" if len(values) <= 64 else "", markersize=4)
        ax.set_ylim(bottom=0, top=1.1 * np.nanmax([*values, *levels, 0]) or 1)
        if np.isnan(level) and np.isfinite(levels).any():
            handles += ax.plot(levels, color=style.VERMILION, marker=".", linewidth=2, label=level_name)
    else:
        scale = _heat_map(ax, values, quantity, level, is_gain)
    handles += _hatch_illegal(ax, result["reason"].values)
    if not np.isnan(level):
        span, label = (0, 1) if scale is ax else (-0.6, 1.3), f"{level_name}, {level:,.4g}"
        handles.append(scale.axhline(level, *span, color=style.VERMILION, linewidth=2, clip_on=False, label=label))

    def mark(place: list[float], name: str, marker: str, colour: str, size: int) -> None:
        height = place[1] if len(dims) == 2 else np.interp(place[0], range(len(values)), np.nan_to_num(values))
        look = {"markeredgecolor": style.INK, "markerfacecolor": colour, "markersize": size, "clip_on": False}
        handles.extend(ax.plot(place[0], height, marker, label=name, **look))  # type: ignore[arg-type]

    if np.isfinite(values).any():
        best = np.unravel_index(np.nanargmin(-values if is_gain else values), values.shape)
        mark(
            [float(index) for index in best], f"{'most' if is_gain else 'least'}, {values[best]:,.4g}", "D", "white", 9
        )
    marks = ((name, axis.attrs.get("vendor", axis.attrs.get("default"))) for name, axis in result.coords.items())
    vendor = {str(name): value for name, value in marks if value is not None}
    is_another_kernel = KERNEL_AXIS in vendor and KERNEL_AXIS not in dims and result[KERNEL_AXIS] != vendor[KERNEL_AXIS]
    star_colour = style.VERMILION if result.attrs["baseline"] == "vendor's" or np.isnan(levels).all() else style.GREEN
    for point, name, look in (
        (None if is_another_kernel else vendor or None, f"{result.attrs['baseline']} point", ("*", star_colour, 16)),
        (current, "current", ("o", style.SKY, 7)),
    ):
        if point is not None:
            point = {
                axis: str(value) if isinstance(value, tuple) else value for axis, value in point.items()
            }  # as labels
            fixed = [axis for axis in point if axis in result.coords and axis not in dims]
            elsewhere = [axis for axis in fixed if result[axis].item() != point[axis]]
            place = [np.nan if elsewhere else _place(result[dim].values, point.get(dim)) for dim in dims]
            if np.isnan(place).any():
                name += f" is off the grid ({', '.join(f'{axis}={point.get(axis)}' for axis in elsewhere or dims)})"
            mark(place, name, *look)

    for side, dim in zip((ax.xaxis, ax.yaxis), dims, strict=False):
        _tick(side, result[dim].values)
    ax.set_xlim(-0.5, len(values) - 0.5)
    style.label(ax, _title(result), dims[0], dims[1] if len(dims) == 2 else quantity)
    if variable in ("time_us", "speedup"):
        style.note_accuracy(ax, result["time_us"].attrs["accuracy"])
    style.legend_below(ax, handles, 4 if len(handles) == 4 else 3)  # a fourth entry would be alone in its row
    return ax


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
    return np.array([style.baseline_figure(given, variable)]), f"{style.short(name)}'s kernel"


def _kernels(ax: Axes, result: xr.Dataset, shown: xr.DataArray, quantity: str) -> Axes:
    """A bar for each kernel, or with a second axis a line. Each names the reasons for the points that it lacks."""
    along = [str(dim) for dim in shown.dims if dim != KERNEL_AXIS]
    values = shown.where(result["legal"]).transpose(KERNEL_AXIS, *along).values.astype(float)
    reasons = [
        ", ".join(sorted(set(np.ravel(each)) - {""})) for each in result["reason"].transpose(KERNEL_AXIS, *along).values
    ]
    labels = result[KERNEL_AXIS].values.tolist()
    names = [_baseline_name(result) if label == DEFAULT_KERNEL else style.short(label) for label in labels]
    others = itertools.cycle(style.SERIES)
    colours = [style.VERMILION if label == DEFAULT_KERNEL else next(others) for label in labels]
    if along:
        handles: list[Artist] = []
        for line, name, reason, colour in zip(values, names, reasons, colours, strict=True):
            label = f"{name} (gaps: {reason})" if reason else name
            handles += ax.plot(line, color=colour, marker="o" if len(line) <= 64 else "", markersize=4, label=label)
        _tick(ax.xaxis, result[along[0]].values)
        style.legend_below(ax, handles, 3)
    else:
        bars = ax.bar(range(len(names)), np.nan_to_num(values), 0.6, color=colours)
        texts = [reason or f"{value:,.4g}" for value, reason in zip(values, reasons, strict=True)]
        ax.bar_label(bars, texts, padding=2, fontsize=style.SMALL)
        _tick(ax.xaxis, np.array(names))
    ax.set(
        xlim=(-0.5, values.shape[-1] - 0.5),
        ylim=(np.nanmin(values, initial=0), 1.1 * np.nanmax(values, initial=0) or 1),
    )
    style.label(ax, _title(result), along[0] if along else KERNEL_AXIS, quantity)
    if shown.name in ("time_us", "speedup"):
        style.note_accuracy(ax, result["time_us"].attrs["accuracy"])
    return ax


def _heat_map(ax: Axes, values: Array, quantity: str, level: float, is_gain: bool) -> Axes:
    """Gives the colour bar. It reaches `level` too, unless that is NaN. The best values are bright."""
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 1.0)
    wide = not is_gain and 0 < _COLOUR_RANGE * low < high
    ends = np.fmin(low, level), np.fmax(_COLOUR_RANGE * low if wide else high, level)
    norm = LogNorm(*ends) if wide else Normalize(*ends)
    colours = "viridis" if is_gain else "viridis_r"
    image = ax.imshow(values.T, origin="lower", aspect="auto", cmap=colours, norm=norm, interpolation="none")
    bar = style.colour_bar(ax, image, wide)
    bar.set_label(quantity, fontsize=style.NORMAL)
    bar.ax.yaxis.set_major_locator(MaxNLocator(6))
    bar.ax.yaxis.set_minor_locator(NullLocator())
    bar.ax.yaxis.set_major_formatter("{x:,g}")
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


def _tick(side: Axis, labels: Array) -> None:
    places = range(0, len(labels), ceil_div(len(labels), _MOST_TICKS))
    side.set_ticks(places, [str(labels[place]) for place in places], parse_math=False)
