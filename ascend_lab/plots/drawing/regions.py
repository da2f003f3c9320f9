"""The union of many boxes, as few rectangles and as one outline. All places are in points."""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.geometry import runs_in_rows
from ascend_lab.plots.drawing.style import rectangles

_GRAIN, _LEAST_SIZE = 0.25, 1.0  # so a million boxes take no longer than the picture has places, and none is unseen


class BoxUnion(NamedTuple):
    xs: Array
    ys: Array
    is_covered: Array  # (x, y), between the edges

    @classmethod
    def of(cls, low: Array, high: Array) -> "BoxUnion":
        """Each box has a row with its x and y in both."""
        low = np.round(low / _GRAIN) * _GRAIN
        high = np.maximum(np.round(high / _GRAIN) * _GRAIN, low + _LEAST_SIZE)
        (xs, across), (ys, down) = (np.unique([low[:, at], high[:, at]], return_inverse=True) for at in (0, 1))
        across, down, changes = across.reshape(2, -1), down.reshape(2, -1), np.zeros((len(xs), len(ys)), np.int64)
        for x, y in np.ndindex(2, 2):
            np.add.at(changes, (across[x], down[y]), 1 if x == y else -1)
        return cls(xs, ys, changes.cumsum(axis=0).cumsum(axis=1)[:-1, :-1] > 0)

    @property
    def thickness(self) -> float:
        """The width or the height of all that it covers, whichever is less."""
        return float(
            min(np.diff(self.xs) @ self.is_covered.any(axis=1), np.diff(self.ys) @ self.is_covered.any(axis=0))
        )

    def corners(self) -> list[Array]:
        row, start, stop = runs_in_rows(self.is_covered.T)
        return rectangles(self.xs[start], self.ys[row], self.xs[stop], self.ys[row + 1])

    def outline(self) -> list[Array]:
        row, start, stop = runs_in_rows(np.diff(self.is_covered.T, axis=0, prepend=False, append=False))
        level = np.stack([self.xs[start], self.ys[row], self.xs[stop], self.ys[row]], 1)
        column, start, stop = runs_in_rows(np.diff(self.is_covered, axis=0, prepend=False, append=False))
        upright = np.stack([self.xs[column], self.ys[start], self.xs[column], self.ys[stop]], 1)
        return list(np.concatenate([level, upright]).reshape(-1, 2, 2))
