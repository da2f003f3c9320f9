"""The compute view of conv3d: the cores' shares, cut into boxes that fit this computer's caches."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, clamp
from ascend_lab._util.jit import Array
from ascend_lab._util.threads import THREADS, in_parallel
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.conv3d.compute.loops import Corner, Scratch, loops
from ascend_lab.kernels.conv3d.compute.registers import MOST_CHANNELS, WIDEST_STRIP
from ascend_lab.kernels.conv3d.compute.staging import CACHE_LINE_FLOATS, InputAxis, spread, staging_of
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.tensors.floats import FORMATS
from ascend_lab.kernels.tensors.spec import Region, region_shape

# These sizes are chosen for speed on the host. They say nothing about the device.
_CACHED_FLOATS = 2**17  # of a box's sums and staged input
_LEAST_POSITIONS = 512  # of a box, so that reading the weights costs little
_LEAST_CHANNELS = 8 * MOST_CHANNELS  # of a box, so that staging the input costs little
_TASKS_PER_THREAD = 3
_LEAST_TASK_PRODUCTS = 2**22


class _Task(NamedTuple):
    """A box of positions, for the same output channels of some groups."""

    items: range
    outputs: tuple[range, ...]  # depths, rows and columns
    groups: range
    channels: range


def compute(
    problem: Conv3d, layer: Layer, shares: Shares, inputs: Mapping[str, Array], x_region: Region, y_region: Region
) -> Array:
    """`y_region` of y, NaN outside the shares. `inputs["x"]` is `x_region` of x."""
    operands = "hf32" if problem.hf32 else problem.dtype
    stored, (convolve, are_finite) = FORMATS[operands], loops(operands)
    out_channels, in_channels = problem.out_channels // problem.groups, problem.weight_shape[1]
    x, weight = stored.view(inputs["x"]), stored.view(inputs["weight"]).reshape(problem.out_channels, in_channels, -1)
    bias = inputs["bias"].astype(np.float32) if problem.bias else np.zeros(problem.out_channels, np.float32)
    y = np.empty(region_shape(y_region), inputs["x"].dtype)
    y_stored, y_origin = stored.view(y, writable=True), [part.start for part in y_region]
    if (
        np.prod(shares.stop - shares.start, axis=1).sum() != y.size
    ):  # otherwise the shares, which never overlap, cover y
        y_stored.fill(np.array(np.nan, y.dtype).view(stored.storage))
    settings = x_region[2:], problem.kernel_size, problem.stride, problem.dilation, problem.padding
    axes = tuple(
        InputAxis(part.stop - part.start, kernel, stride, dilation, before + part.start)
        for part, kernel, stride, dilation, (before, _) in zip(*settings, strict=True)
    )
    skips = not any(map(any, problem.padding)) or are_finite(weight.ravel())  # infinity times a zero is NaN

    def work(task: _Task) -> None:
        items, outputs, groups, channels = task
        staging = staging_of(axes, len(items), outputs, in_channels, len(channels), skips)
        phases = math.prod(map(len, staging[:3]))
        scratch = Scratch(
            _aligned_zeros(staging.channels * phases * staging.phase_pitch + 2 * WIDEST_STRIP),
            np.empty((len(channels), staging.channels * weight.shape[2]), np.float32),
            _aligned_zeros(len(channels), spread(len(outputs[0]) * staging.depth_pitch + WIDEST_STRIP)),
        )
        first_filter = groups.start * out_channels + channels.start
        in_x = Corner(items.start - x_region[0].start, groups.start * in_channels, 0, 0, 0)
        in_y = Corner(*map(int.__sub__, (items.start, first_filter, *(each.start for each in outputs)), y_origin))
        size = Corner(len(items), len(channels), *map(len, outputs))
        convolve(
            x, weight, bias, y_stored, problem.stride, staging, scratch, in_x, in_y, size, len(groups), first_filter
        )

    in_parallel(work, _tasks(problem, layer, shares))
    return y


def _aligned_zeros(*shape: int) -> Array:
    floats = np.zeros(math.prod(shape) + CACHE_LINE_FLOATS, np.float32)
    start = -floats.__array_interface__["data"][0] // floats.itemsize % CACHE_LINE_FLOATS
    return floats[start : start - CACHE_LINE_FLOATS].reshape(shape)


def _tasks(problem: Conv3d, layer: Layer, shares: Shares) -> Iterator[_Task]:
    """Adjoining shares are joined, since larger boxes run faster. A gap between shares stays a gap."""
    boxes = dataclasses.replace(shares, core=np.zeros_like(shares.core))
    for axis in (3, 1, 0, 2):
        boxes = boxes.joined(axis)
    for _, start, stop in boxes:
        depths, pixels, items, filters = map(range, start, stop)
        for rows, columns in _by_row(pixels, layer.wo):
            for groups, channels in _by_row(filters, problem.out_channels // problem.groups):
                yield from _cut(problem, _Task(items, (depths, rows, columns), groups, channels))


def _cut(problem: Conv3d, whole: _Task) -> Iterator[_Task]:
    """Into boxes that fit the cache, and into enough of them for each thread."""
    positions, (_, in_channels, *_) = len(whole.items) * math.prod(map(len, whole.outputs)), problem.weight_shape
    products = positions * len(whole.groups) * len(whole.channels) * math.prod(problem.weight_shape[1:])
    wanted = THREADS * clamp(products // (THREADS * _LEAST_TASK_PRODUCTS), 1, _TASKS_PER_THREAD)
    room = _CACHED_FLOATS // (len(whole.channels) + 2 * min(in_channels, 16) * math.prod(problem.stride))
    room = max(min(room, ceil_div(positions, ceil_div(wanted, len(whole.groups)))), _LEAST_POSITIONS)
    pieces = []
    for along in (*whole.outputs[::-1], whole.items):
        pieces.append(_even_pieces(along, ceil_div(len(along), room)))
        room = max(room // len(along), 1)
    parts = ceil_div(wanted, math.prod(map(len, pieces)))
    channel_parts = min(ceil_div(parts, len(whole.groups)), ceil_div(len(whole.channels), _LEAST_CHANNELS))
    pieces.append(_even_pieces(whole.groups, parts))
    pieces.append(_even_pieces(whole.channels, channel_parts if len(whole.groups) == 1 else 1, MOST_CHANNELS))
    for channels, groups, items, *outputs in itertools.product(*pieces[::-1]):
        yield _Task(items, tuple(outputs), groups, channels)


def _by_row(flat: range, each: int) -> Iterator[tuple[range, range]]:
    """As (rows, places within each): a part of a row at either end, and whole ones between."""
    inner_start = min(ceil_div(flat.start, each) * each, flat.stop)
    inner_stop = max(flat.stop // each * each, inner_start)
    for start, stop in itertools.pairwise((flat.start, inner_start, inner_stop, flat.stop)):
        if start < stop:
            yield range(start // each, ceil_div(stop, each)), range(start % each, (stop - 1) % each + 1)


def _even_pieces(whole: range, count: int, multiple: int = 1) -> list[range]:
    size = ceil_div(len(whole), count * multiple) * multiple
    return [whole[at : at + size] for at in range(0, len(whole), size)]
