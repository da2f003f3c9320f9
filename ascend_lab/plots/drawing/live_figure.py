"""A figure that follows a slider. Most of its time would go into what a move does not change."""

import functools
from collections.abc import Callable, Hashable, Sequence

from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.legend import Legend
from matplotlib.offsetbox import OffsetBox
from matplotlib.ticker import FixedLocator

from ascend_lab.plots.drawing import svg
from ascend_lab.plots.drawing.room import tick_labels


class LiveFigure:
    """Its axes are drawn on again. An axis or a legend keeps its SVG until it changes."""

    def __init__(self, name: str, width_inches: float, heights_inches: Sequence[float]) -> None:
        self._name, self._figure = name, svg.new_figure(width_inches, heights_inches)
        self._kept: dict[str, tuple[Hashable, str]] = {}
        for ax in self._figure.axes:
            ax.set_autoscale_on(False)

    def frame(self, *plots: Callable[..., object]) -> str:
        furniture: dict[str, tuple[Artist, Hashable]] = {}
        for index, (plot, ax) in enumerate(zip(plots, self._figure.axes, strict=True)):
            for artist in (*ax.collections, *ax.lines, *ax.patches, *ax.texts, *ax.artists):
                artist.remove()
            ax.xaxis.set_major_locator(FixedLocator([0]))  # the last plot may have had no ticks, and so more room
            plot(ax=ax)
            furniture |= {f"x{index}": (ax.xaxis, _look_of(ax.xaxis)), f"y{index}": (ax.yaxis, _look_of(ax.yaxis))}
            if legend := ax.get_legend():
                furniture[f"legend{index}"] = legend, legend  # the plots keep one that still holds
        for artist, _ in furniture.values():
            artist.set_visible(False)
        try:
            rest = svg.to_svg(self._figure, self._name)  # which also moves the axes to their places
        finally:
            for artist, _ in furniture.values():
                artist.set_visible(True)
        pieces = "".join(
            self._piece(part, artist, (look, artist.axes and artist.axes.bbox.bounds))
            for part, (artist, look) in furniture.items()
        )
        return svg.with_spots_of(self._figure, rest.replace("</svg>", f"{pieces}</svg>"))

    def _piece(self, part: str, artist: Artist, look: Hashable) -> str:
        if part not in self._kept or self._kept[part][0] != look:
            if isinstance(artist, Legend):
                _measure_once(artist)
            whole = svg.to_svg(self._figure, f"{self._name}-{part}", only=artist)
            self._kept[part] = look, whole.partition(">")[2].rpartition("</svg>")[0]
        return self._kept[part][1]


def _look_of(axis: Axis) -> Hashable:
    return *axis.get_view_interval(), *axis.get_majorticklocs(), *tick_labels(axis), axis.get_label_text()


def _measure_once(legend: Legend) -> None:
    """Each of a legend's nested boxes would measure all the text inside it again."""
    for box in legend.findobj(OffsetBox):
        box.get_bbox = functools.lru_cache(1)(box.get_bbox)  # type: ignore[method-assign]
