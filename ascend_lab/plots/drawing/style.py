"""Colours and furniture that all plots share. The colours are colour-blind safe, mostly Okabe and Ito's."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import PathCollection
from matplotlib.colorbar import Colorbar
from matplotlib.colors import to_rgba
from matplotlib.image import AxesImage
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import IdentityTransform, ScaledTranslation, TransformedPath
from numpy.typing import ArrayLike

from ascend_lab._util.arguments import a_type, flag
from ascend_lab._util.jit import Array
from ascend_lab.errors import ArgumentError
from ascend_lab.plots.drawing import room, text

BLUE, ORANGE, GREEN, PURPLE, SKY, YELLOW, VERMILION = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#F0E442",
    "#D55E00",
)
INK, FAINT, GREY, PALE = "#222222", "#555555", "#777777", "#77777733"
SERIES = (BLUE, ORANGE, GREEN, PURPLE, SKY, YELLOW, "#882255", "#999933")
PIPE_COLOURS = {"S": "#66738C", "MTE2": BLUE, "MTE1": SKY, "V": GREEN, "M": ORANGE, "FIX": VERMILION, "MTE3": PURPLE}
# For what lies in a memory. None is near a pipe's.
VIOLET, SAND, BROWN, OLIVE = "#8468D0", "#DDCC77", "#8C5A3C", "#8A9A1F"
LIME = "#8CC820"  # beside a tint of sand, olive is too alike on a dark page
BUFFER_COLOURS = (VIOLET, SAND, BROWN, OLIVE, "#882255", "#B040C8", "#B5651D", "#3F34A8")
WAITING, HATCH = "#99999966", "#999999"
# Text is not clipped, but matplotlib would still make a clip box for each.
_UNUSED_CLIP = TransformedPath(Path.unit_rectangle(), IdentityTransform())


def tint(colour: str, strength: float) -> tuple[float, float, float, float]:
    """The colour, with the page showing through."""
    return to_rgba(colour, strength)


def rectangles(left: ArrayLike, bottom: ArrayLike, right: ArrayLike, top: ArrayLike) -> list[Array]:
    """Corners for `add_boxes` or a `PolyCollection`."""
    sides = np.broadcast_arrays(left, bottom, left, top, right, top, right, bottom)
    return list(np.stack(sides, 1).reshape(-1, 4, 2))


def add_boxes(ax: Axes, corners: Sequence[Array], **look: Any) -> None:
    """Each has as many corners. They have no outline unless `look` gives a line width."""
    if len(corners):
        are_alike = not any(isinstance(value, list | np.ndarray) for value in look.values())
        groups = [corners] if are_alike else [[each] for each in corners]  # one path is much quicker than many
        paths = [Path.make_compound_path_from_polys(np.asarray(group)) for group in groups]
        ax.add_collection(PathCollection(paths, linewidth=look.pop("linewidth", 0), **look), autolim=False)


def write(ax: Axes, x: float, y: float, words: str, size: float = text.TINY, **look: Any) -> None:
    """Plain text, by default centred on the place."""
    if words:
        usual: dict[str, Any] = {"ha": "center", "va": "center", "linespacing": text.LINE_SPACING, "in_layout": False}
        ax.text(x, y, words, fontsize=size, parse_math=False, clip_path=_UNUSED_CLIP, **usual | look)


def require_analysis(result: object) -> None:
    """A selection would be drawn as if it were the whole launch."""
    if not (
        isinstance(result, xr.Dataset)
        and {"core", "pipe", "buffer", "memory"} <= set(result.dims)
        and {"legal", "core_time_us", "buffer_memory"} <= set(result)
        and result["legal"].ndim == 0
        and result["core"].values[:1].tolist() == [0]
        and set(result["buffer_memory"].values) <= set(result["memory"].values)
    ):
        raise ArgumentError("This plot takes the whole result of ascend_lab.analyze.")


def require_options(brief: object, *names: object) -> None:
    flag("brief", brief)
    for name in names:
        if not isinstance(name, str):
            raise ArgumentError(f"A name in a plot must be text, not {a_type(name)}.")


def baseline_figure(baseline: xr.Dataset | None, variable: str) -> float:
    """The largest value of a variable, or NaN if there is no legal baseline to draw."""
    if baseline is None:
        return np.nan
    require_analysis(baseline)
    return float(baseline[variable].values.max()) if baseline["legal"] and variable in baseline else np.nan


def prepare(ax: Axes | None, height_inches: float = 3.4) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt  # widgets bring their own figure, and need no pyplot

        _, ax = plt.subplots(figsize=(8, height_inches), layout="constrained")
    elif not isinstance(ax, Axes):
        raise ArgumentError(f"ax must be one matplotlib Axes, not {a_type(ax)}.")
    ax.spines[["top", "right"]].set_visible(False)
    if ax.xaxis.get_tick_params().get("labelsize") != text.SMALL:
        ax.tick_params(labelsize=text.SMALL)
    return ax


def number_ticks(axis: Axis, length_points: float, integer: bool = False) -> None:
    """Plain numbers, as many as have room. The limits must be set."""
    low, high = sorted(axis.get_view_interval())
    digits = max(0, 1 - int(np.floor(np.log10(high - low or 1)))) * (not integer)
    each = text.width(f"{high:,.{digits}f}") + 22 if axis.axis_name == "x" else 24  # type: ignore[attr-defined]
    bins = int(np.clip(length_points // each, 1, 8))
    axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10], integer=integer, min_n_ticks=min(bins, 2 - integer)))
    axis.set_major_formatter("{x:,.15g}")


def label(ax: Axes, title: str, x: str, y: str = "", accuracy: str = "") -> None:
    """Call it when the y ticks are set. `accuracy` goes under the title, wherever a predicted time is drawn."""
    ax.set_ylabel(text.wrapped(y, room.cell_of(ax).height - 20, text.NORMAL), fontsize=text.NORMAL, parse_math=False)
    width = room.width_of(ax)
    ax.set_xlabel(text.wrapped(x, width, text.NORMAL), fontsize=text.NORMAL, parse_math=False)
    note = accuracy and text.wrapped(f"Predicted time: {accuracy}", width, room.NOTE_SIZE)
    place = ax.transAxes + _points_down(ax, -3)
    look = {"ha": "left", "va": "bottom", "color": FAINT, "gid": room.NOTE_ID, "in_layout": True}
    write(ax, 0, 1, note, room.NOTE_SIZE, transform=place, **look)
    pad = 5 + (text.height(note, room.NOTE_SIZE) + 1 if note else 0)
    ax.set_title(
        text.wrapped(title, width, text.TITLE), loc="left", fontsize=text.TITLE, y=1, pad=pad, parse_math=False
    )


def retitle(ax: Axes, title: str) -> None:
    """It keeps its place and its look, which `set_title` would reset."""
    old = ax.get_title("left")
    for each in ax.get_children():
        if isinstance(each, Text) and each.get_text() == old:
            each.set_text(text.wrapped(" ".join(title.split()), room.width_of(ax), text.TITLE))


def legend_below(ax: Axes, entries: Sequence[Artist | tuple[str, dict[str, Any]]]) -> None:
    """Under the x label, so that it never covers data. An entry is an artist, or a label and the look of a patch."""
    width, old = round(room.width_of(ax)), ax.get_legend()
    names = [each[0] if isinstance(each, tuple) else str(each.get_label()) for each in entries]
    labels = tuple(text.wrapped(name, width - room.ENTRY_POINTS) for name in names)
    look = repr((labels, width, room.below_axis(ax), [each for each in entries if isinstance(each, tuple)]))
    if old and old.get_label() == look and all(isinstance(each, tuple) for each in entries):
        return  # axes that are drawn on again
    if old:
        old.remove()
    if not entries:
        return
    legend: Legend = ax.legend(
        [Patch(linewidth=0, **each[1]) if isinstance(each, tuple) else each for each in entries],
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + _points_down(ax, room.below_axis(ax) + 2),
        ncols=room.legend_shape(labels, width)[0],
        frameon=False,
        fontsize=text.SMALL,
        borderpad=0,
        borderaxespad=0,
        labelspacing=room.ROW_GAP,
        columnspacing=room.COLUMN_GAP,
        handlelength=room.HANDLE_LENGTH,
        handletextpad=room.HANDLE_GAP,
    )
    legend.set_label(look)
    for each in legend.get_texts():
        each.set_parse_math(False)


def colour_bar(ax: Axes, image: AxesImage, extended: bool) -> Colorbar:
    place = (1.02, 0, room.BAR_SHARE - 0.02, 1)
    bar = ax.figure.colorbar(image, cax=ax.inset_axes(place), extend="max" if extended else "neither")
    bar.ax.collections[-1].set_edgecolor("face")  # or a browser shows seams
    bar.ax.tick_params(labelsize=text.SMALL)
    return bar


def _points_down(ax: Axes, points: float) -> ScaledTranslation:
    return ScaledTranslation(0, -points / 72, ax.figure.dpi_scale_trans)


def explain_absence(ax: Axes, title: str, result: xr.Dataset, words: str = "") -> Axes:
    reason = result["reason"].item()
    words = words or (f"Undefined for this tiling ({reason})." if reason else "Not known for this result.")
    ax.set(xticks=[], yticks=[])
    label(ax, title, "")
    legend_below(ax, [])
    write(
        ax,
        0.5,
        0.5,
        text.wrapped(words, room.width_of(ax), text.NORMAL),
        text.NORMAL,
        transform=ax.transAxes,
        color=GREY,
    )
    return ax
