"""Executed values, and their error against the reference."""

import itertools
from collections.abc import Iterator

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from ascend_lab._util.arguments import one_of
from ascend_lab.analysis.execution.verify import Verification
from ascend_lab.errors import ArgumentError
from ascend_lab.plots.drawing import room, style
from ascend_lab.plots.drawing.spots import Spot, add_spots


def values(verification: Verification, output: str | None = None, *, ax: Axes | None = None) -> Axes:
    """An output around its worst element. By default it is the one that is most wrong."""
    return _window(verification, output, "value", ax)


def errors(verification: Verification, output: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The error in the same window, as a share of each element's tolerance. Past 1 it is wrong."""
    return _window(verification, output, "error", ax)


def _window(verification: Verification, output: str | None, what: str, ax: Axes | None) -> Axes:
    if not isinstance(verification, Verification):
        raise ArgumentError("This plot takes the result of ascend_lab.verify.")
    found, ax = verification.errors, style.prepare(ax, 3)
    name = max(found, key=lambda name: found[name].failed) if output is None else one_of("output", output, found)
    if (window := found[name].window) is None:
        raise ArgumentError(f"{name} is empty.")
    shown = window[what]
    ends = [(shown[dim].values[0] - 0.5, shown[dim].values[-1] + 0.5) for dim in shown.dims]
    (top, bottom), (left, right) = [(-0.5, 0.5), *ends][-2:]
    data, fixed = np.atleast_2d(shown.values), [f"{dim} {at.item()}" for dim, at in shown.coords.items() if not at.dims]
    if what == "value":
        finite = data[np.isfinite(data)]
        reach, same = float(np.abs(finite).max(initial=0)) or 1.0, np.unique(finite).size == 1
        title = ", ".join([name, *fixed]) + (f": all {finite[0]:g} here" if same else "")
        colours, low, high = "RdBu_r", -reach, reach
    else:
        failed, checked = found[name].failed, found[name].checked
        wrong = f"{failed:,} of {checked:,} are wrong" if failed else "all within it"
        wrong = wrong if checked else "nothing was compared"
        title, colours, low, high, data = f"Error over its tolerance: {wrong}", "cividis", 0, 1, data.clip(max=2)
    place = (left, right, bottom, top)
    image = ax.imshow(data, colours, aspect="auto", interpolation="none", vmin=low, vmax=high, extent=place)
    image.set_cmap(image.get_cmap().with_extremes(over=style.VERMILION))
    style.colour_bar(ax, image, what == "error")
    style.number_ticks(ax.yaxis, room.cell_of(ax).height - 50, integer=True)
    ax.yaxis.set_visible(shown.ndim == 2)
    style.label(ax, title, *map(str, shown.dims[::-1]))
    style.number_ticks(ax.xaxis, room.width_of(ax), integer=True)
    add_spots(ax, lambda: _spots(window))
    return ax


def _spots(window: xr.Dataset) -> Iterator[Spot]:
    dims = window["value"].dims
    places = [window[dim].values.tolist() for dim in dims]
    for at, value, error in zip(
        itertools.product(*places), *(window[name].values.flat for name in ("value", "error")), strict=True
    ):
        y, x = (0, *at)[-2:]
        where = ", ".join(f"{dim} {index}" for dim, index in zip(dims, at, strict=True))
        yield Spot(
            x - 0.5,
            x + 0.5,
            y - 0.5,
            y + 0.5,
            f"{where}\nvalue {value:.6g}\nerror {100 * error:.0f} % of its tolerance",
        )
