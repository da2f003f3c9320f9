"""What a plot says about the place under the pointer. Only the explorer shows it."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes


class Spot(NamedTuple):
    """A box in data coordinates, or a point. A click on it opens `core`."""

    left: float
    right: float
    bottom: float
    top: float
    words: str
    core: int | None = None


class Spots(Artist):
    """It draws nothing. Where spots overlap, the later one wins."""

    def __init__(self, spots: Callable[[], Iterable[Spot]]) -> None:
        super().__init__()
        self._spots, self.takes_clicks = spots, True
        self.set_in_layout(False)

    def __getstate__(self) -> dict[str, Any]:
        """A figure can be pickled, and a closure cannot."""
        return {**super().__getstate__(), "_spots": tuple}  # type: ignore[dict-item]

    def on_canvas(self) -> list[list[Any]]:
        """Each as its left, top, right and bottom from the figure's upper left, its words and its core."""
        if not (spots := list(self._spots())):
            return []
        ax = self.axes
        assert isinstance(ax, Axes)
        corners = np.array([spot[:4] for spot in spots], float)
        ends = [
            ax.transData.transform(corners[:, columns]).clip(ax.bbox.min, ax.bbox.max) for columns in ([0, 2], [1, 3])
        ]
        (left, bottom), (right, top), height = np.minimum(*ends).T, np.maximum(*ends).T, ax.figure.bbox.height
        boxes = np.stack([left, height - top, right, height - bottom], 1).round(1)
        is_finite = np.isfinite(boxes).all(axis=1)
        return [
            [*box, spot.words, spot.core if self.takes_clicks else None]
            for box, spot, ok in zip(boxes.tolist(), spots, is_finite, strict=True)
            if ok
        ]


def add_spots(ax: Axes, spots: Callable[[], Iterable[Spot]]) -> None:
    """`spots` is called only if the picture can show them."""
    ax.add_artist(Spots(spots))


def without_clicks(ax: Axes) -> Axes:
    """For a picture of another kernel, whose cores are not those that a click would open."""
    for each in ax.artists:
        if isinstance(each, Spots):
            each.takes_clicks = False
    return ax
