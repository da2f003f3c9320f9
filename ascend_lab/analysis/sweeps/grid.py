"""Scores a grid of tilings in batches, across threads."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array, compiled
from ascend_lab.analysis.accuracy import time_errors
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.scores import score_type
from ascend_lab.kernels.base.tiling import Tiling

INTERRUPTED = "interrupted"  # the reason of a point that was not reached


@dataclass
class SweepGrid:
    """Results by variant (a problem on a chip) and by point."""

    start: Tiling
    scores: Array
    time_errors: Array
    # Each field's distance from `start`. Most fields never move, and untouched zeros take no memory.
    offsets: Array
    has_moved: Array = field(init=False)
    is_finished: Array = field(init=False)

    def __post_init__(self) -> None:
        self.has_moved = np.zeros(len(self.offsets), bool)
        self.is_finished = np.zeros(self.scores.shape, bool)

    @classmethod
    def allocate(cls, kernel: Kernel[Any, Any], start: Tiling, variants: int, points: int) -> "SweepGrid":
        scores = np.empty((variants, points), score_type(len(kernel.memories)))
        return cls(
            start,
            scores,
            np.empty((variants, points), np.float32),
            np.zeros((len(start.fields()), variants * points), np.int64),
        )

    def refuse(self, points: int | Array, reason: int) -> None:
        """`points` is a whole variant, or a mask."""
        self.scores[points] = (np.nan, np.nan, np.nan, np.nan, np.nan, 0, reason, 0, False)
        self.is_finished[points] = True

    def put(self, kernel: Kernel[Any, Any], tiling: Tiling, variant: int, point: int) -> None:
        record = tiling.as_array()
        kernel.counts.score(record, self.scores[variant, point : point + 1])
        self.time_errors[variant, point : point + 1] = time_errors(kernel, record)
        offsets = record.view(np.int64) - self.start.as_array().view(np.int64)
        self.offsets[:, variant * self.scores.shape[1] + point] = offsets
        self.has_moved |= offsets != 0

    def moved(self, also: Collection[str] = ()) -> dict[str, Array]:
        """The codes of each field that left its start at some point, or is in `also`. Call it once, at the end."""
        fields = zip(self.start.codes().items(), self.offsets, self.has_moved, strict=True)
        return {
            name: np.add(offsets, value, out=offsets)
            for (name, value), offsets, moved in fields
            if moved or name in also
        }


def score_grid(
    kernel: Kernel[Any, Any], origin: Tiling, axes: Mapping[str, Array], follow: bool, grid: SweepGrid, variant: int
) -> None:
    """Scores `origin` with each combination of the axes' values imposed, the last axis varying fastest."""
    names, points = list(origin.fields()), grid.scores.shape[1]
    columns = np.array([names.index(name) for name in axes], np.int64)
    sizes = np.array([len(values) for values in axes.values()], np.int64)
    values = np.concatenate([np.zeros(0, np.int64), *axes.values()])
    origin_row, start_row = (tiling.as_array().view(np.int64) for tiling in (origin, grid.start))
    free = np.array([column for column, name in enumerate(names) if name not in axes], np.int64)

    batch_points = kernel.counts.pace.batch_points

    def score_batch(first: int) -> None:
        rows = np.empty((min(batch_points, points - first), len(names)), np.int64)
        _impose(origin_row, columns, sizes, values, first, rows)
        tilings = rows.view(origin.record_type())[:, 0]
        if follow:
            kernel.planner.follow(origin, axes, tilings)
        kernel.counts.score(tilings, grid.scores[variant, first : first + len(rows)])
        grid.time_errors[variant, first : first + len(rows)] = time_errors(kernel, tilings)
        _note_moves(start_row, free, rows, grid.offsets, variant * points + first, grid.has_moved)
        grid.is_finished[variant, first : first + len(rows)] = True

    kernel.counts.for_each_batch(score_batch, range(0, points, batch_points))


def legality(kernel: Kernel[Any, Any], start: Tiling, axes: Mapping[str, Array], follow: bool) -> Array:
    """Whether each point of a small grid around `start` is legal, with one dimension for each axis."""
    shape = tuple(map(len, axes.values()))
    tilings = np.repeat(start.as_array(), math.prod(shape))
    for name, codes in zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True):
        tilings[name] = codes.ravel()
    if follow:
        kernel.planner.follow(start, axes, tilings)
    return kernel.counts.are_legal(tilings).reshape(shape)


@compiled
def _impose(origin: Array, columns: Array, sizes: Array, values: Array, first: int, rows: Array) -> None:
    """`values` holds the axes' values end to end."""
    for point in range(len(rows)):
        for column in range(len(origin)):
            rows[point, column] = origin[column]
    end, repeats = len(values), 1
    for axis in range(len(columns) - 1, -1, -1):
        end -= sizes[axis]
        index, held = first // repeats % sizes[axis], first % repeats
        for point in range(len(rows)):
            rows[point, columns[axis]] = values[end + index]
            held += 1
            if held == repeats:
                index, held = index + 1 if index + 1 < sizes[axis] else 0, 0
        repeats *= sizes[axis]


@compiled
def _note_moves(start: Array, columns: Array, rows: Array, offsets: Array, first: int, has_moved: Array) -> None:
    for column in columns:
        moved = False
        for point in range(len(rows)):
            if rows[point, column] != start[column]:
                offsets[column, first + point] = rows[point, column] - start[column]
                moved = True
        if moved:
            has_moved[column] = True
