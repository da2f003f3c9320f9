"""The compiled loops of conv3d's values: staging the input, the products, and narrowing the sums."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import uint64  # unsigned indices need no check for wrapping, which would stop vectorisation

from ascend_lab._util.jit import Array, compiled, jitable
from ascend_lab.kernels.conv3d.compute.registers import MOST_CHANNELS, add_products, strip_width
from ascend_lab.kernels.conv3d.compute.staging import Staging
from ascend_lab.kernels.tensors.floats import FORMATS


class Corner(NamedTuple):
    """A place or a size, in the order of x's and y's axes."""

    item: int
    channel: int
    depth: int
    row: int
    column: int


class Scratch(NamedTuple):
    staged: Array  # its padding is zero
    weights: Array  # (output channel, staged channel and tap)
    sums: Array  # (output channel, position)


class Loops(NamedTuple):
    convolve: Callable[..., None]
    are_finite: Callable[[Array], bool]


@functools.cache
def loops(operands: str) -> Loops:
    """For one number format."""
    _, widen, narrow = FORMATS[operands]

    @jitable
    def copy(flat: Array, source: int, step: int, staged: Array, target: int, count: int) -> None:
        if step == 1:
            for at in range(count):
                staged[uint64(target + at)] = widen(flat[uint64(source + at)])
        elif step == 2:
            for at in range(count):
                staged[uint64(target + at)] = widen(flat[uint64(source + 2 * at)])
        else:
            for at in range(count):
                staged[uint64(target + at)] = widen(flat[uint64(source + step * at)])

    @compiled
    def convolve(
        x: Array,
        weight: Array,
        bias: Array,
        y: Array,
        strides: tuple[int, ...],
        staging: Staging,
        scratch: Scratch,
        in_x: Corner,
        in_y: Corner,
        size: Corner,
        groups: int,
        first_filter: int,
    ) -> None:
        """A box of y, for `size.channel` output channels of each of some groups. `in_x` has the first input channel.

        `weight` is (filter, input channel, tap). With several groups, the box has all their filters.
        """
        (staged, weights, sums), (_, in_channels, taps) = scratch, weight.shape
        flat_x, flat_weight, flat_y, flat_weights = x.ravel(), weight.ravel(), y.ravel(), weights.ravel()
        x_item, x_channel, x_depth, x_row = _pitches(x)
        y_item, y_channel, y_depth, y_row = _pitches(y)
        height_pitch = size.item * staging.width_pitch
        for group in range(groups):
            filters = first_filter + group * size.channel
            for channel in range(size.channel):
                for position in range(sums.shape[1]):
                    sums[channel, uint64(position)] = bias[filters + channel]
            for first in range(0, in_channels, staging.channels):
                count, phase_start = min(staging.channels, in_channels - first), 0
                for channel in range(count):
                    origin = in_x.item * x_item + (in_x.channel + group * in_channels + first + channel) * x_channel
                    for depths in staging.depth_phases:
                        for rows in staging.height_phases:
                            for columns in staging.width_phases:
                                start = origin + columns.start + columns.first * strides[2]
                                items, step, length = size.item, strides[2], columns.end - columns.first
                                if staging.width_pitch == length == 1:  # then the items make one row
                                    items, step, length = 1, x_item, size.item
                                for depth in range(depths.first, depths.end):
                                    for row in range(rows.first, rows.end):
                                        source = start + (depths.start + depth * strides[0]) * x_depth
                                        source += (rows.start + row * strides[1]) * x_row
                                        target = phase_start + depth * staging.depth_pitch + row * height_pitch
                                        for item in range(items):
                                            at = target + item * staging.width_pitch + columns.first
                                            copy(flat_x, source + item * x_item, step, staged, at, length)
                                phase_start += staging.phase_pitch
                for channel in range(size.channel):
                    source = ((filters + channel) * in_channels + first) * taps
                    copy(flat_weight, source, 1, flat_weights, channel * weights.shape[1], count * taps)
                _multiply(staging, scratch, count, size.depth, size.row * height_pitch)
            for channel in range(size.channel):
                for item in range(size.item):
                    origin = (in_y.item + item) * y_item + (in_y.channel + group * size.channel + channel) * y_channel
                    for depth in range(size.depth):
                        for row in range(size.row):
                            target = origin + (in_y.depth + depth) * y_depth + (in_y.row + row) * y_row + in_y.column
                            source = depth * staging.depth_pitch + row * height_pitch + item * staging.width_pitch
                            for at in range(size.column):
                                flat_y[uint64(target + at)] = narrow(sums[channel, uint64(source + at)])

    @compiled
    def are_finite(values: Array) -> bool:
        any_other = False
        for index in range(len(values)):
            any_other |= widen(values[index]) - widen(values[index]) != 0
        return not any_other

    return Loops(convolve, are_finite)


@jitable
def _pitches(tensor: Array) -> tuple[int, int, int, int]:
    _, channels, depths, rows, columns = tensor.shape
    return channels * depths * rows * columns, depths * rows * columns, rows * columns, columns


@compiled
def _multiply(staging: Staging, scratch: Scratch, in_channels: int, depths: int, plane_length: int) -> None:
    """Adds the products of so many staged channels. The first `plane_length` positions of each depth are outputs."""
    staged, weights, sums = scratch
    position, strip = 0, strip_width()
    while position < (depths - 1) * staging.depth_pitch + plane_length:
        depth, last_depth = position // staging.depth_pitch, (position + strip - 1) // staging.depth_pitch
        first_tap, end_tap = staging.depth_taps[min(last_depth, depths - 1), 0], staging.depth_taps[depth, 1]
        # The terms of the depth taps adjoin, unless fewer channels are staged than there is room for.
        taps_at_once = end_tap - first_tap if in_channels == staging.channels else 1
        for tap in range(first_tap, end_tap, max(taps_at_once, 1)):
            first = tap * staging.channels * staging.terms_each
            end, channel = first + taps_at_once * in_channels * staging.terms_each, 0
            while channel < len(sums):
                places = channel, position, first, end
                if len(sums) - channel >= MOST_CHANNELS:
                    add_products(MOST_CHANNELS, sums, weights, staged, staging.terms, places)
                    channel += MOST_CHANNELS
                elif len(sums) - channel >= 2:
                    add_products(2, sums, weights, staged, staging.terms, places)
                    channel += 2
                else:
                    add_products(1, sums, weights, staged, staging.terms, places)
                    channel += 1
        position += strip
        if position % staging.depth_pitch >= plane_length:
            position += -position % staging.depth_pitch
