"""The compiled loops around conv3d's matrix products: im2col on the way in, narrowing on the way out."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy import uint64  # unsigned indices need no check for wrapping, which would stop vectorisation

from ascend_lab._util.integers import ceil_div, clamp
from ascend_lab._util.jit import Array, ArrayRecord, compiled, int_fields
from ascend_lab.kernels.tensors.floats import FORMATS

RUN = int_fields("item depth row column length position")


class Box(NamedTuple):
    """Output positions, ordered by batch item, then depth, then pixel."""

    batch_start: int
    batch_stop: int
    depth_start: int
    depth_stop: int
    pixel_start: int
    pixel_stop: int


@compiled
def row_runs(layer: ArrayRecord, box: Box, start: int, stop: int) -> Array:
    """Positions `start` to `stop` of the box, as runs that each lie in one output row."""
    runs = np.empty(stop - start, RUN)
    pixels, depths = box.pixel_stop - box.pixel_start, box.depth_stop - box.depth_start
    position, count = start, 0
    while position < stop:
        plane, pixel = position // pixels, box.pixel_start + position % pixels
        run = runs[count]
        run.item, run.depth = box.batch_start + plane // depths, box.depth_start + plane % depths
        run.row, run.column, run.position = pixel // layer.wo, pixel % layer.wo, position - start
        run.length = min(layer.wo - run.column, box.pixel_stop - pixel, stop - position)
        position += run.length
        count += 1
    return runs[:count]


@functools.cache
def loops(operands: str) -> tuple[Callable[..., None], ...]:
    """`widen_all`, `unroll` and `write` for one number format."""
    _, widen, narrow = FORMATS[operands]

    @compiled
    def widen_all(source: Array, target: Array) -> None:
        for index in range(len(source)):
            target[index] = widen(source[index])

    @compiled
    def unroll(
        layer: ArrayRecord,
        x: Array,
        origin: tuple[int, ...],
        runs: Array,
        first: int,
        count: int,
        width: int,
        columns: Array,
    ) -> None:
        """Fills `columns` as (channel, tap, position) for `count` input channels from `first`."""
        flat, (_, channels, depths, rows, wi), step = x.ravel(), x.shape, layer.stride_w
        taps, volume = layer.kd * layer.kh * layer.kw, depths * rows * wi
        for u in range(layer.kw):
            shift = u * layer.dilation_w - layer.pad_left
            first_inside, end_inside = ceil_div(-shift, step), ceil_div(wi - shift, step)
            for run in runs:
                lead = clamp(first_inside - run.column, 0, run.length)
                inside = clamp(end_inside - run.column, lead, run.length) - lead
                for t in range(layer.kd):
                    depth = run.depth * layer.stride_d + t * layer.dilation_d - layer.pad_head
                    for r in range(layer.kh):
                        row = run.row * layer.stride_h + r * layer.dilation_h - layer.pad_up
                        length = inside if 0 <= depth < layer.di and 0 <= row < layer.hi else 0
                        plane = ((run.item - origin[0]) * channels + first) * depths + depth - origin[2]
                        source = (plane * rows + row - origin[3]) * wi + (run.column + lead) * step + shift
                        target = ((t * layer.kh + r) * layer.kw + u) * width + run.position
                        for _ in range(count):
                            if length < run.length:
                                for i in range(lead):
                                    columns[uint64(target + i)] = 0
                                for i in range(lead + length, run.length):
                                    columns[uint64(target + i)] = 0
                            at = target + lead
                            if step == 1:
                                for i in range(length):
                                    columns[uint64(at + i)] = widen(flat[uint64(source + i)])
                            elif step == 2:
                                for i in range(length):
                                    columns[uint64(at + i)] = widen(flat[uint64(source + 2 * i)])
                            else:
                                for i in range(length):
                                    columns[uint64(at + i)] = widen(flat[uint64(source + step * i)])
                            source += volume
                            target += taps * width

    @compiled
    def write(sums: Array, bias: Array, runs: Array, first: int, y: Array, origin: tuple[int, ...]) -> None:
        """Adds the bias to `sums`, which are (channel from `first`, position), and narrows them once into y."""
        flat, (_, channels, depths, rows, wo) = y.ravel(), y.shape
        for index in range(len(sums)):
            offset, channel = bias[first + index], first + index - origin[1]
            for run in runs:
                plane = ((run.item - origin[0]) * channels + channel) * depths + run.depth - origin[2]
                target, source = (plane * rows + run.row - origin[3]) * wo + run.column, run.position
                for i in range(run.length):
                    flat[uint64(target + i)] = narrow(sums[index, uint64(source + i)] + offset)

    return widen_all, unroll, write
