"""The compute view of conv3d: each core's share as matrix products over cache-sized unrolled blocks."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, as_record
from ascend_lab._util.threads import THREADS, in_parallel
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.conv3d.compute.unroll import Box, loops, row_runs
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.tensors.floats import FORMATS
from ascend_lab.kernels.tensors.spec import Region, region_shape

# These sizes are chosen for speed on the host. They say nothing about the device.
_BLOCK_ELEMENTS = 2**19  # of one unrolled block, so that it stays in cache until it is multiplied
_LEAST_POSITIONS = 1536  # of one block, so that BLAS does not spend its time packing weights
_MOST_POSITIONS = 4096
_LEAST_REDUCTION = 256  # terms of one product, so that adding up partial sums costs little
_TASK_POSITIONS = 2**15  # short enough for an interrupt to take effect soon


class _Task(NamedTuple):
    """Consecutive positions of a box, for the same output channels of some whole groups."""

    box: Box
    positions: range
    groups: range
    channels: range


def compute(
    problem: Conv3d, layer: Layer, shares: Shares, inputs: Mapping[str, Array], x_region: Region, y_region: Region
) -> Array:
    """`y_region` of y, NaN outside the shares. `inputs["x"]` is `x_region` of x."""
    operands = "hf32" if problem.hf32 else problem.dtype
    stored, (widen, unroll, write) = FORMATS[operands], loops(operands)
    cout_each, cin_each = problem.out_channels // problem.groups, problem.weight_shape[1]
    taps, geometry = math.prod(problem.kernel_size), as_record(layer)
    x, x_origin, y_origin = stored.view(inputs["x"]), *(tuple(p.start for p in r) for r in (x_region, y_region))
    bias = inputs["bias"].astype(np.float32) if problem.bias else np.zeros(problem.out_channels, np.float32)
    y = np.empty(region_shape(y_region), inputs["x"].dtype)
    y_stored = stored.view(y, writable=True)
    weight = np.empty((problem.groups, cout_each, cin_each * taps), np.float32)
    blank = np.array(np.nan, y.dtype).view(stored.storage)

    def prepare(part: int) -> None:
        source, target, output = (
            np.array_split(a.ravel(), THREADS)[part] for a in (inputs["weight"], weight, y_stored)
        )
        widen(stored.view(source), target)
        output.fill(blank)

    def convolve(task: _Task) -> None:
        width = min(max(_BLOCK_ELEMENTS // (cin_each * taps + len(task.channels)), _LEAST_POSITIONS), _MOST_POSITIONS)
        blocks = _even_pieces(task.positions, width)
        room = max(_BLOCK_ELEMENTS // (len(blocks[0]) * taps), 1)  # input channels in one block
        reductions = _even_pieces(range(cin_each), max(room, ceil_div(_LEAST_REDUCTION, taps)))
        group_sets = _even_pieces(task.groups, max(room // cin_each, 1))
        columns = np.empty(len(group_sets[0]) * len(reductions[0]) * taps * len(blocks[0]), np.float32)
        sums = np.empty((2, len(group_sets[0]) * len(task.channels) * len(blocks[0])), np.float32)
        for block in blocks:
            runs = row_runs(geometry, task.box, block.start, block.stop)
            for groups in group_sets:
                total, part = sums[:, : len(groups) * len(task.channels) * len(block)].reshape(
                    2, len(groups), -1, len(block)
                )
                rows = weight[groups.start : groups.stop, task.channels.start : task.channels.stop]
                for channels in reductions:  # several only if there is one group in the set
                    first, count = groups.start * cin_each + channels.start, len(groups) * len(channels)
                    unrolled = columns[: count * taps * len(block)]
                    unroll(geometry, x, x_origin, runs, first, count, len(block), unrolled)
                    factor = rows[:, :, channels.start * taps : channels.stop * taps]
                    np.matmul(
                        factor, unrolled.reshape(len(groups), -1, len(block)), out=part if channels.start else total
                    )
                    if channels.start:
                        total += part
                first_channel = groups.start * cout_each + task.channels.start
                write(total.reshape(-1, len(block)), bias, runs, first_channel, y_stored, y_origin)

    def quietly(task: _Task) -> None:
        with np.errstate(all="ignore"):  # overflow and NaN are values here, as on the device
            convolve(task)

    in_parallel(prepare, range(THREADS))
    with _blas().limit(limits=1, user_api="blas"):  # the threads are ours, so that unrolling runs in parallel too
        in_parallel(quietly, _tasks(shares, cout_each))
    return y


@functools.cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController()


def _tasks(shares: Shares, cout_each: int) -> Iterator[_Task]:
    """Adjoining shares are joined, since larger products run faster. A gap between shares stays a gap."""
    boxes = dataclasses.replace(shares, core=np.zeros_like(shares.core))
    for axis in (3, 1, 0, 2):
        boxes = boxes.joined(axis)
    for _, start, stop in boxes:
        box = Box(start[2], stop[2], start[0], stop[0], start[1], stop[1])
        size = math.prod(high - low for low, high in zip(start[:3], stop[:3], strict=True))
        rounds = max(min(size // (THREADS * _LEAST_POSITIONS), 4), size // (THREADS * _TASK_POSITIONS), 1)
        for positions in _even_pieces(range(size), ceil_div(size, rounds * THREADS)):
            yield from (_Task(box, positions, *part) for part in _by_group(range(start[3], stop[3]), cout_each))


def _by_group(channels: range, each: int) -> Iterator[tuple[range, range]]:
    """Output channels as (groups, channels within each): a part of a group at either end, whole ones between."""
    inner_start = min(ceil_div(channels.start, each) * each, channels.stop)
    inner_stop = max(channels.stop // each * each, inner_start)
    for start, stop in itertools.pairwise((channels.start, inner_start, inner_stop, channels.stop)):
        if start < stop:
            yield range(start // each, ceil_div(stop, each)), range(start % each, (stop - 1) % each + 1)


def _even_pieces(whole: range, longest: int) -> list[range]:
    size = ceil_div(len(whole), ceil_div(len(whole), longest))
    return [whole[at : at + size] for at in range(0, len(whole), size)]
