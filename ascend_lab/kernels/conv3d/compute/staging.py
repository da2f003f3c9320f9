"""How a box of outputs has its input laid out, so that each tap is one offset from an output's position.

The input is copied once, with its padding, as (channel, phase, depth, height, batch item, width). Along one axis, taps
whose inputs are the same but for a shift share a phase. So a stride of 2 gives two phases, and a stride of 1 only one.
Outputs have the same order. The positions past the end of a row or a plane are computed too, and never read.
"""

import functools
import itertools
import math
from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, jitable
from ascend_lab.kernels.conv3d.compute.registers import WIDEST_STRIP

CACHE_LINE_FLOATS = 16
_WORTH_A_COPY = 12  # output channels whose wasted products take as long as another copy of the input
_TERMS_IN_CACHE = 128  # of one strip, in a processor's first cache


class InputAxis(NamedTuple):
    size: int
    kernel: int
    stride: int
    dilation: int
    padding: int  # the inputs before the first that is there


class _Phases(NamedTuple):
    starts: tuple[int, ...]  # a phase's inputs are `start`, `start + stride` and so on, for output 0
    length: int
    taps: tuple[tuple[int, int, int], ...]  # each with its phase, and its shift in that


class Staging(NamedTuple):
    """Sizes are in floats, and triples are depth, height and width."""

    phase_starts: Array  # (phase, axis)
    lengths: tuple[int, ...]
    strides: tuple[int, ...]
    item_pitch: int
    row_pitch: int
    depth_pitch: int
    phase_pitch: int
    channels: int  # of the input, staged at one time
    terms: Array  # by depth tap and channel: the index of each weight, and the offset of its input
    depth_taps: Array  # by output depth: the first and the end of the depth taps that are not in the padding
    terms_each: int  # for one depth tap and one channel


@functools.lru_cache(64)
def staging_of(
    axes: tuple[InputAxis, ...], outputs: tuple[range, ...], box: tuple[int, ...], in_channels: int, skips: bool
) -> Staging:
    """For any box of these outputs that is no larger than `box`: items, channels, depths, rows and columns.

    If it `skips`, taps that meet only padding are left out.
    """
    items, out_channels, *extents = box

    def phases(axis: int, is_short: bool) -> _Phases:
        lay_out = functools.partial(_phases, axes[axis], outputs[axis], extents[axis], skips)
        shared = lay_out(extents[axis])
        return lay_out(1) if is_short and out_channels * (shared.length / extents[axis] - 1) > _WORTH_A_COPY else shared

    width = phases(2, True)
    row_pitch = items * width.length
    # Whole strips past the end of a plane are left out, so only a small plane wastes much.
    height = phases(1, extents[1] * row_pitch < 4 * WIDEST_STRIP)
    depth = phases(0, False)
    depth_pitch = height.length * row_pitch
    phase_pitch = spread(depth.length * depth_pitch)
    # It depends on the layer alone, so that all tilings and all cores sum in the same order.
    most_channels = max(_TERMS_IN_CACHE // math.prod(axis.kernel for axis in axes), 1)
    channels = ceil_div(in_channels, ceil_div(in_channels, most_channels))

    weight = phase = np.arange(channels)
    offset = np.zeros(channels, np.int64)
    for axis, its_phases, pitch in zip(axes, (depth, height, width), (depth_pitch, row_pitch, 1), strict=True):
        tap, its_phase, shift = np.array(its_phases.taps, np.int64).reshape(-1, 3).T
        weight = np.add.outer(weight * axis.kernel, tap)
        phase = np.add.outer(phase * len(its_phases.starts), its_phase)
        offset = np.add.outer(offset, shift * pitch)
    terms = np.stack([weight, phase * phase_pitch + offset], -1).swapaxes(0, 1).reshape(-1, 2).copy()

    reaches = [tap * axes[0].dilation - axes[0].padding for tap, *_ in depth.taps]
    inputs = np.add.outer(np.arange(outputs[0].stop) * axes[0].stride, reaches)
    depth_taps = np.less.outer(inputs, (0, axes[0].size) if skips else (-math.inf, math.inf)).sum(axis=1)
    return Staging(
        np.array(list(itertools.product(depth.starts, height.starts, width.starts)), np.int64).reshape(-1, 3),
        (depth.length, height.length, width.length),
        tuple(axis.stride for axis in axes),
        *(width.length, row_pitch, depth_pitch, phase_pitch),
        *(channels, terms, depth_taps, len(height.taps) * len(width.taps)),
    )


def spread(floats: int) -> int:
    """Up to an odd count of cache lines, so that rows of this pitch do not all meet in one set of the cache."""
    return (ceil_div(floats, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS


@jitable
def not_padding(start: int, count: int, stride: int, size: int) -> tuple[int, int]:
    """Of so many inputs from `start` on: the first that is not padding, and how many are not."""
    first = max(ceil_div(-start, stride), 0)
    return first, max(min(ceil_div(size - start, stride), count) - first, 0)


def _phases(axis: InputAxis, outputs: range, extent: int, skips: bool, farthest_shift: int) -> _Phases:
    """For a box of this extent. A tap joins a phase if it lies less than `farthest_shift` past its last tap."""
    starts, taps, latest = list[int](), list[tuple[int, int, int]](), dict[int, tuple[int, int]]()
    for tap in range(axis.kernel):
        start = tap * axis.dilation - axis.padding
        if skips and not not_padding(start + outputs.start * axis.stride, len(outputs), axis.stride, axis.size)[1]:
            continue
        phase, before = latest.get(start % axis.stride, (None, 0))
        if phase is None or start - before >= farthest_shift * axis.stride:
            phase = len(starts)
            starts.append(start)
        latest[start % axis.stride] = phase, start
        taps.append((tap, phase, (start - starts[phase]) // axis.stride))
    return _Phases(tuple(starts), extent + max((shift for *_, shift in taps), default=0), tuple(taps))
