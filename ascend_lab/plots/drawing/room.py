"""How large a plot's axes will be, known while it is drawn. A plot needs that to choose the labels that fit.

The sizes are in points. They hold once the ticks, the labels and the legend are set.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.layout_engine import LayoutEngine
from matplotlib.ticker import FixedLocator

from ascend_lab.plots.drawing import text

NOTE_ID, NOTE_SIZE = "note", 7.5
HANDLE_LENGTH, HANDLE_GAP, COLUMN_GAP, ROW_GAP = 1.4, 0.5, 1.1, 0.3  # of a legend, in font sizes
ENTRY_POINTS = (HANDLE_LENGTH + HANDLE_GAP) * text.SMALL
BAR_SHARE = 0.045  # of the axes' width, for a colour bar and the gap before it
_EDGE, _TICK, _LEAST_LEFT, _RIGHT = 4, 7, 48, 20


class Room(NamedTuple):
    width: float
    height: float


def room_of(ax: Axes) -> Room:
    return Room(width_of(ax), max(cell_of(ax).height - _is_moved(ax) * (_head(ax) + _foot(ax)), 1))


def width_of(ax: Axes) -> float:
    return max(cell_of(ax).width - _is_moved(ax) * (_left(ax) + _right(ax)), 1)


def cell_of(ax: Axes) -> Room:
    """The axes with all that is around them. Axes that no layout moves are their own cell."""
    points = 72 / ax.figure.dpi
    if not _is_moved(ax):
        return Room(ax.bbox.width * points, ax.bbox.height * points)
    _, _, across, up = _cell_shares(ax)
    return Room(across * ax.figure.bbox.width * points, up * ax.figure.bbox.height * points)


def _is_moved(ax: Axes) -> bool:
    return bool(ax.figure.canvas.figure.get_layout_engine() and ax.get_subplotspec())


def _cell_shares(ax: Axes) -> tuple[float, float, float, float]:
    """Left, top, width and height."""
    spec: Any = ax.get_subplotspec()
    across, down = spec.get_gridspec().get_width_ratios(), spec.get_gridspec().get_height_ratios()
    left, top = sum(across[: spec.colspan.start]) / sum(across), sum(down[: spec.rowspan.start]) / sum(down)
    return (
        left,
        top,
        sum(across[: spec.colspan.stop]) / sum(across) - left,
        sum(down[: spec.rowspan.stop]) / sum(down) - top,
    )


def tick_labels(axis: Axis) -> list[str]:
    low, high = sorted(axis.get_view_interval())
    places = axis.get_majorticklocs().tolist()
    labels = axis.get_major_formatter().format_ticks(places)
    return [label for place, label in zip(places, labels, strict=True) if low <= place <= high]


def _beside(axis: Axis) -> float:
    size = axis.majorTicks[0].label1.get_fontsize()
    labels = max((text.width(label, size) for label in tick_labels(axis)), default=0)
    return _TICK + 1.04 * labels + text.height(axis.get_label_text(), text.NORMAL) + 4 + _EDGE


def _left(ax: Axes) -> float:
    if not ax.axison:
        return _EDGE
    is_bare = not len(ax.yaxis.get_majorticklocs())
    return _beside(ax.yaxis) if is_bare else max(_beside(ax.yaxis), _LEAST_LEFT)


def _right(ax: Axes) -> float:
    bars = [BAR_SHARE * cell_of(ax).width + _beside(bar.yaxis) for bar in ax.child_axes]
    last = tick_labels(ax.xaxis)[-1:] if isinstance(ax.xaxis.get_major_locator(), FixedLocator) else []
    return max([_RIGHT if ax.axison else _EDGE, *bars, *(text.width(each) / 2 + 2 for each in last)])


def _head(ax: Axes) -> float:
    notes = sum(text.height(each.get_text(), NOTE_SIZE) + 1 for each in ax.texts if each.get_gid() == NOTE_ID)
    return text.height(ax.get_title("left"), text.TITLE) + notes + 3 + _EDGE


def below_axis(ax: Axes) -> float:
    """The ticks and the label."""
    label = text.height(ax.get_xlabel(), text.NORMAL)
    has_ticks = ax.axison and len(ax.xaxis.get_majorticklocs()) > 0
    return 1 + has_ticks * (_TICK + text.SMALL) + (label and label + 3)


def _foot(ax: Axes) -> float:
    labels = tuple(each.get_text() for each in legend.get_texts()) if (legend := ax.get_legend()) else ()
    return below_axis(ax) + (legend_shape(labels, round(width_of(ax)))[1] if labels else 0) + _EDGE


@functools.lru_cache(64)
def legend_shape(labels: tuple[str, ...], room: int) -> tuple[int, float]:
    """The columns and the height of the lowest legend that fits."""
    for rows in range(1, len(labels) + 1):
        columns = np.array_split(np.array(labels, object), -(-len(labels) // rows))
        widths = [ENTRY_POINTS + 1.04 * max(map(text.width, column)) for column in columns]
        if sum(widths) + COLUMN_GAP * text.SMALL * (len(columns) - 1) <= room:
            break
    return len(columns), max(sum(text.height(label) + ROW_GAP * text.SMALL - 1 for label in each) for each in columns)


class InCells(LayoutEngine):
    """Gives each axes exactly the room that its plot was told. It measures no artist, so it takes next to no time."""

    _adjust_compatible, _colorbar_gridspec = False, False

    def execute(self, fig: Figure) -> None:
        across, up = 72 * fig.get_size_inches()
        for ax in fig.axes:
            (left, top, _, _), room = _cell_shares(ax), room_of(ax)
            bottom = 1 - top - (_head(ax) + room.height) / up
            ax.set_position((left + _left(ax) / across, bottom, room.width / across, room.height / up))
