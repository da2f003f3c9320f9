"""Colours and furniture that all plots share. The colours are colour-blind safe, mostly Okabe and Ito's."""

import textwrap
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.colorbar import Colorbar
from matplotlib.colors import to_rgba
from matplotlib.image import AxesImage
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation
from numpy.typing import ArrayLike

from ascend_lab._util.arguments import a_type
from ascend_lab._util.jit import Array
from ascend_lab.errors import ArgumentError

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
PIPE_COLOURS = {"S": INK, "MTE2": BLUE, "MTE1": SKY, "V": GREEN, "M": ORANGE, "FIX": VERMILION, "MTE3": PURPLE}
SMALL, NORMAL = 8, 9


def tint(colour: str, strength: float) -> tuple[float, float, float, float]:
    """The colour, with the page showing through."""
    return to_rgba(colour, strength)


def rectangles(left: ArrayLike, bottom: ArrayLike, right: ArrayLike, top: ArrayLike) -> list[Array]:
    """Corners for a `PolyCollection`."""
    sides = np.broadcast_arrays(left, bottom, left, top, right, top, right, bottom)
    return list(np.stack(sides, 1).reshape(-1, 4, 2))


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
    ax.tick_params(labelsize=SMALL)
    return ax


def label(ax: Axes, title: str, x: str, y: str = "") -> None:
    ax.set_title(title, loc="left", fontsize=NORMAL + 1, y=1, parse_math=False)
    ax.set_xlabel(x, fontsize=NORMAL, parse_math=False)
    ax.set_ylabel(y, fontsize=NORMAL, parse_math=False)


def retitle(ax: Axes, title: str) -> None:
    """It keeps its place and its look, which `set_title` would reset."""
    old = ax.get_title("left")
    for text in ax.get_children():
        if isinstance(text, Text) and text.get_text() == old:
            text.set_text(title)


def note_accuracy(ax: Axes, accuracy: str) -> None:
    """Between the title and the data, wherever a predicted time is drawn."""
    ax.set_title(ax.get_title("left"), loc="left", fontsize=NORMAL + 1, y=1, pad=15, parse_math=False)
    place = ax.transAxes + _points_down(ax, -4)
    words = textwrap.shorten(f"Predicted time: {accuracy}", 115, placeholder=" …")
    ax.text(0, 1, words, transform=place, fontsize=SMALL - 0.5, color=FAINT, parse_math=False)


def legend_below(ax: Axes, handles: Sequence[Artist], columns: int) -> None:
    """Under the x label, so that it never covers data."""
    if (old := ax.get_legend()) and [text.get_text() for text in old.get_texts()] == [h.get_label() for h in handles]:
        return  # axes that are drawn on again
    below_label = ax.transAxes + _points_down(ax, 30)
    legend = ax.legend(
        handles=handles,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=below_label,
        ncols=columns,
        frameon=False,
        fontsize=SMALL,
        borderaxespad=0,
        columnspacing=1.1,
        handlelength=1.6,
        handletextpad=0.5,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def colour_bar(ax: Axes, image: AxesImage, extended: bool) -> Colorbar:
    bar = ax.figure.colorbar(image, cax=ax.inset_axes((1.02, 0, 0.025, 1)), extend="max" if extended else "neither")
    bar.ax.collections[-1].set_edgecolor("face")  # or a browser shows seams
    bar.ax.tick_params(labelsize=SMALL)
    return bar


def short(name: str, letters: int = 28) -> str:
    """A user's name for something, on one line of a figure."""
    name = " ".join(str(name).split()).lstrip("_")
    return name if len(name) <= letters else f"{name[: letters // 2]}…{name[1 - (letters + 1) // 2 :]}"


def _points_down(ax: Axes, points: float) -> ScaledTranslation:
    return ScaledTranslation(0, -points / 72, ax.figure.dpi_scale_trans)


def explain_absence(ax: Axes, title: str, result: xr.Dataset, text: str = "") -> Axes:
    reason = result["reason"].item()
    text = text or (f"Undefined for this tiling ({reason})." if reason else "Not known for this result.")
    ax.text(0.5, 0.5, text, transform=ax.transAxes, ha="center", va="center", color=GREY, fontsize=NORMAL)
    ax.set(xticks=[], yticks=[])
    if legend := ax.get_legend():  # of what these axes showed before
        legend.remove()
    label(ax, title, "")
    return ax
