"""The cores' shares of a conv3d, cut into boxes that fit this computer's caches."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, clamp
from ascend_lab._util.jit import Array
from ascend_lab._util.threads import THREADS
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.conv3d.compute.registers import MOST_CHANNELS
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.tensors.spec import region_shape, unflattened

# These sizes are chosen for speed on the host. They say nothing about the device.
_CACHED_FLOATS = 2**17  # of a box's sums and staged input
_LEAST_POSITIONS = 1024  # of a box, so that reading the weights costs little
_LEAST_CHANNELS = 8 * MOST_CHANNELS  # of a box, so that staging the input costs little
_TASKS_PER_THREAD = 2
_LEAST_TASK_PRODUCTS = 2**26  # for a second task in each thread
_MOST_TASK_PRODUCTS = 2**30  # so that progress shows, and an interrupt is heard


class OutputPart(NamedTuple):
    """Of y: a box of positions, for the same output channels of some groups."""

    groups: range
    items: range
    channels: range
    depths: range
    rows: range
    columns: range


def parts_of(problem: Conv3d, shares: Shares) -> Iterator[OutputPart]:
    """Adjoining shares are joined, since larger boxes run faster. A gap between shares stays a gap."""
    whole = tuple(shares.bounds())
    if np.prod(shares.stop - shares.start, axis=1).sum() == math.prod(region_shape(whole)):
        joined = [[range(part.start, part.stop) for part in whole]]
    else:
        boxes = dataclasses.replace(shares, core=np.zeros_like(shares.core))
        for axis in (3, 1, 0, 2):
            boxes = boxes.joined(axis)
        joined = [list(map(range, start, stop)) for _, start, stop in boxes]
    for depths, pixels, items, filters in joined:
        for rows, columns in _by_row(pixels, problem.output_shape[4]):
            for groups, channels in _by_row(filters, problem.out_channels // problem.groups):
                yield OutputPart(groups, items, channels, depths, rows, columns)


@functools.lru_cache(64)
def cut(problem: Conv3d, part: OutputPart) -> tuple[tuple[int, ...], list[Array]]:
    """Into boxes that fit the cache: the shape of the largest in one group, and the boxes of each task."""
    groups, items, channels, *outputs = map(len, part)
    positions, in_channels = items * math.prod(outputs), problem.weight_shape[1]
    products = positions * groups * channels * math.prod(problem.weight_shape[1:])
    wanted = THREADS * clamp(products // (THREADS * _LEAST_TASK_PRODUCTS), 1, _TASKS_PER_THREAD)
    room = _CACHED_FLOATS // (channels + 2 * min(in_channels, 16) * math.prod(problem.stride))
    # Threads that share positions each stage the input, and threads that share channels each read the weights.
    for_threads = max(ceil_div(positions, ceil_div(wanted, groups)), min(4 * channels, _LEAST_POSITIONS))
    room = min(max(room, _LEAST_POSITIONS), for_threads)
    counts = []
    for extent in (*outputs[::-1], items):
        counts.append(ceil_div(extent, room))
        room = max(room // extent, 1)
    lacking = ceil_div(wanted, math.prod(counts))
    channel_count = min(lacking, ceil_div(channels, _LEAST_CHANNELS)) if groups == 1 else 1
    axes = [
        _even_pieces(along, count, MOST_CHANNELS if along is part.channels else 1)
        for along, count in zip(part, (lacking, counts[3], channel_count, *counts[2::-1]), strict=True)
    ]
    boxes = np.array(list(itertools.product(*axes)), np.int64)
    tasks = min(max(wanted, products // _MOST_TASK_PRODUCTS), len(boxes))
    return tuple(pieces[0][1] for pieces in axes[1:]), np.array_split(boxes, tasks)


def _by_row(flat: range, each: int) -> Iterator[tuple[range, ...]]:
    """As (rows, places within each)."""
    for region in unflattened(flat.start, flat.stop, (ceil_div(flat.stop, each), each)):
        yield tuple(range(part.start, part.stop) for part in region)


def _even_pieces(whole: range, count: int, multiple: int) -> list[tuple[int, int]]:
    """As (start, count). The first is the largest."""
    size = ceil_div(len(whole), count * multiple) * multiple
    return [(start, min(size, whole.stop - start)) for start in whole[::size]]
