"""A figure that follows a slider. Most of its time would go into what a move does not change."""

import functools
from collections.abc import Callable, Hashable, Iterable

from matplotlib.artist import Artist
from matplotlib.axis import Axis
from matplotlib.legend import Legend
from matplotlib.offsetbox import OffsetBox

from ascend_lab.plots import svg


class LiveFigure:
    """Its axes stand at fixed places, and are drawn on again. An axis or a legend keeps its SVG until it changes."""

    def __init__(
        self, name: str, width_inches: float, height_inches: float, places: Iterable[tuple[float, float, float, float]]
    ) -> None:
        self._name, self._figure = name, svg.new_figure(width_inches, height_inches, "none")
        self._kept: dict[str, tuple[Hashable, str]] = {}
        for place in places:
            ax = self._figure.add_axes(place, autoscale_on=False)
            ax.xaxis.set_label_coords(0.5, -19 / ax.bbox.height)
            ax.yaxis.set_label_coords(-38 / ax.bbox.width, 0.5)

    def frame(self, *plots: Callable[..., object]) -> str:
        furniture: list[Artist] = []
        pieces = []
        for index, (plot, ax) in enumerate(zip(plots, self._figure.axes, strict=True)):
            for artist in (*ax.collections, *ax.lines, *ax.patches, *ax.texts):
                artist.remove()
            plot(ax=ax)
            for side, axis in (("x", ax.xaxis), ("y", ax.yaxis)):
                furniture.append(axis)
                pieces.append(self._piece(f"{side}{index}", axis, _look_of(axis)))
            if legend := ax.get_legend():
                furniture.append(legend)
                pieces.append(self._piece(f"legend{index}", legend, legend))  # the plots keep one that still holds
        for artist in furniture:
            artist.set_visible(False)
        try:
            rest = svg.to_svg(self._figure, self._name)
        finally:
            for artist in furniture:
                artist.set_visible(True)
        return rest.replace("</svg>", "".join(pieces) + "</svg>")

    def _piece(self, part: str, artist: Artist, look: Hashable) -> str:
        if part not in self._kept or self._kept[part][0] != look:
            if isinstance(artist, Legend):
                _measure_once(artist)
            whole = svg.to_svg(self._figure, f"{self._name}-{part}", only=artist)
            self._kept[part] = look, whole.partition(">")[2].rpartition("</svg>")[0]
        return self._kept[part][1]


def _look_of(axis: Axis) -> Hashable:
    places = axis.get_majorticklocs().tolist()
    labels = axis.get_major_formatter().format_ticks(places)
    return *axis.get_view_interval(), *places, *labels, axis.get_label_text()


def _measure_once(legend: Legend) -> None:
    """Each of a legend's nested boxes would measure all the text inside it again."""
    for box in legend.findobj(OffsetBox):
        box.get_bbox = functools.lru_cache(1)(box.get_bbox)  # type: ignore[method-assign]
