"""How a box of outputs has its input laid out, so that each tap is one offset from an output's position.

The input is copied once, with its padding, as (channel, phase, depth, height, batch item, width). Along one axis, taps
whose inputs are the same but for a shift share a phase. So a stride of 2 gives two phases, and a stride of 1 only one.
Outputs have the same order. The positions past the end of a row or a plane are computed too, and never read.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, int_fields
from ascend_lab.kernels.conv3d.compute.registers import WIDEST_STRIP

# The inputs of a phase are `start`, `start + stride` and so on. Those from `first` to `end` are not padding.
PHASE = int_fields("start first end")
CACHE_LINE_FLOATS = 16
_WORTH_A_COPY = 24  # output channels whose wasted products take as long as another copy of the input
_ROWS_IN_CACHE = 96  # of one strip, in a processor's first cache


class InputAxis(NamedTuple):
    size: int
    kernel: int
    stride: int
    dilation: int
    padding: int  # the inputs before the first that is there


class _Phases(NamedTuple):
    phases: Array
    length: int
    taps: tuple[tuple[int, int, int], ...]  # each with its phase, and its shift in that


class Staging(NamedTuple):
    """Sizes are in floats."""

    depth_phases: Array
    height_phases: Array
    width_phases: Array
    width_pitch: int
    depth_pitch: int
    phase_pitch: int
    channels: int  # of the input, staged at one time
    terms: Array  # by depth tap and channel: the index of each weight, and the offset of its input
    depth_taps: Array  # by output depth: the first and the end of the depth taps that are not in the padding
    terms_each: int  # for one depth tap and one channel


@functools.lru_cache(1024)
def staging_of(
    axes: tuple[InputAxis, ...],
    items: int,
    outputs: tuple[range, ...],
    in_channels: int,
    out_channels: int,
    skips: bool,
) -> Staging:
    """`axes` and `outputs` are depth, height and width. If it `skips`, taps that meet only padding are left out."""

    def phases(axis: int, is_short: bool) -> _Phases:
        shared = _phases(axes[axis], outputs[axis], skips, len(outputs[axis]))
        wastes = is_short and out_channels * (shared.length / len(outputs[axis]) - 1) > _WORTH_A_COPY
        return _phases(axes[axis], outputs[axis], skips, 1) if wastes else shared

    width = phases(2, True)
    # Whole strips past the end of a plane are left out, so only a small plane wastes much.
    height = phases(1, len(outputs[1]) * items * width.length < 4 * WIDEST_STRIP)
    depth = phases(0, False)
    depth_pitch = height.length * items * width.length
    phase_pitch = spread(depth.length * depth_pitch)
    rows = len(depth.taps) * len(height.taps) * len(width.phases)
    channels = ceil_div(in_channels, ceil_div(in_channels, max(_ROWS_IN_CACHE // max(rows, 1), 1)))
    sizes = tuple((axis.kernel, len(each.phases)) for axis, each in zip(axes, (depth, height, width), strict=True))
    terms = _terms(
        (depth.taps, height.taps, width.taps), sizes, (depth_pitch, items * width.length, 1), phase_pitch, channels
    )

    inputs = np.add.outer(np.multiply(outputs[0], axes[0].stride), [tap * axes[0].dilation for tap, *_ in depth.taps])
    bounds = axes[0].padding + np.array([0, axes[0].size]) if skips else (-math.inf, math.inf)
    depth_taps = np.less.outer(inputs, bounds).sum(axis=1)
    arrays = depth.phases, height.phases, width.phases
    terms_each = len(height.taps) * len(width.taps)
    return Staging(*arrays, width.length, depth_pitch, phase_pitch, channels, terms, depth_taps, terms_each)


def spread(floats: int) -> int:
    """Up to an odd count of cache lines, so that rows of this pitch do not all meet in one set of the cache."""
    return (ceil_div(floats, CACHE_LINE_FLOATS) | 1) * CACHE_LINE_FLOATS


@functools.lru_cache(1024)
def _phases(axis: InputAxis, outputs: range, skips: bool, farthest_shift: int) -> _Phases:
    """A tap joins a phase if it lies less than `farthest_shift` past that phase's last tap."""

    def inside(start: int, count: int) -> tuple[int, int]:
        first = max(ceil_div(-start, axis.stride), 0)
        return first, max(min(ceil_div(axis.size - start, axis.stride), count), first)

    starts, taps, latest = list[int](), list[tuple[int, int, int]](), dict[int, tuple[int, int]]()
    for tap in range(axis.kernel):
        start = outputs.start * axis.stride + tap * axis.dilation - axis.padding
        if skips and not range(*inside(start, len(outputs))):
            continue
        phase, before = latest.get(start % axis.stride, (None, 0))
        if phase is None or start - before >= farthest_shift * axis.stride:
            phase = len(starts)
            starts.append(start)
        latest[start % axis.stride] = phase, start
        taps.append((tap, phase, (start - starts[phase]) // axis.stride))
    length = len(outputs) + max((shift for *_, shift in taps), default=0)
    return _Phases(np.array([(start, *inside(start, length)) for start in starts], PHASE), length, tuple(taps))


@functools.lru_cache(64)
def _terms(
    taps: tuple[tuple[tuple[int, int, int], ...], ...],
    sizes: tuple[tuple[int, int], ...],
    pitches: tuple[int, ...],
    phase_pitch: int,
    channels: int,
) -> Array:
    """`sizes` are each axis's kernel and its count of phases."""
    weight = phase = np.arange(channels)
    offset = np.zeros(channels, np.int64)
    for of_axis, (kernel, phases), pitch in zip(taps, sizes, pitches, strict=True):
        tap, its_phase, shift = np.array(of_axis, np.int64).reshape(-1, 3).T
        weight, phase = np.add.outer(weight * kernel, tap), np.add.outer(phase * phases, its_phase)
        offset = np.add.outer(offset, shift * pitch)
    return np.stack([weight, phase * phase_pitch + offset], -1).swapaxes(0, 1).reshape(-1, 2).copy()
