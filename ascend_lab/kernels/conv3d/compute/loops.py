"""The compiled loops of conv3d's values: staging the input, the products, and narrowing the sums."""

import functools
from collections.abc import Callable
from typing import NamedTuple

from numpy import uint32, uint64  # unsigned indices need no check for wrapping, which would stop vectorisation

from ascend_lab._util.jit import Array, compiled, jitable, outlined
from ascend_lab.kernels.conv3d.compute.registers import MOST_CHANNELS, add_products, copy_box, strip_width
from ascend_lab.kernels.conv3d.compute.staging import Staging, not_padding
from ascend_lab.kernels.tensors.floats import FORMATS, use_widest_vectors
from ascend_lab.kernels.tensors.wide import held_dtype, with_low_bits


class StoredTensors(NamedTuple):
    """x and y may be parts of the whole tensors. x has all channels and whole rows."""

    x: Array
    weight: Array  # (filter, input channel, tap)
    bias: Array
    y: Array
    x_first_item: int
    y_origin: tuple[int, ...]


class Scratch(NamedTuple):
    gathered: Array  # one channel of x, in the staged order
    staged: Array
    weights: Array  # (output channel, staged channel and tap)
    sums: Array  # (output channel, position)
    rounded: Array  # one channel of the sums


@functools.cache
def convolver(dtype: str, operands: str) -> Callable[..., tuple[bool, bool]]:
    """For the problem's dtype, and the format in which x and the weights come. y is held as `run` returns it."""
    widen, (_, widen_result, narrow) = FORMATS[operands].widen, FORMATS[dtype]
    holds_wide = held_dtype(dtype) != dtype

    @compiled
    def convolve(tensors: StoredTensors, staging: Staging, scratch: Scratch, boxes: Array) -> tuple[bool, bool]:
        """Says whether a weight was not finite, and whether a value may not be bfloat16 though it should be.

        `boxes` is (box, axis, start or count). The axes are those of `OutputPart`.
        """
        use_widest_vectors()
        (x, weight, bias, y, x_first_item, y_origin), (gathered, staged, weights, sums, rounded) = tensors, scratch
        in_channels, taps = weight.shape[1:]
        out_channels, flat_weight, any_other = len(weight) * in_channels // x.shape[1], weight.ravel(), False
        in_sums = 0, staging.item_pitch, staging.depth_pitch, staging.row_pitch, 1
        y_item, y_channel, y_depth, y_row = _pitches(y)
        low_bits = uint32(0)
        for box in boxes:
            item, depth, row, column = box[1, 0], box[3, 0], box[4, 0], box[5, 0]
            items, channels, depths, rows, columns = box[1, 1], box[2, 1], box[3, 1], box[4, 1], box[5, 1]
            plane_length = rows * staging.row_pitch
            for at in range(len(gathered)):
                gathered[at] = 0
            for group in range(box[0, 0], box[0, 0] + box[0, 1]):
                first_filter = group * out_channels + box[2, 0]
                for first in range(0, in_channels, staging.channels):
                    count = min(staging.channels, in_channels - first)
                    for channel in range(count):
                        in_x = item - x_first_item, group * in_channels + first + channel, depth, row, column
                        _gather(x, in_x, items, staging, gathered)
                        for at in range(len(gathered)):
                            staged[uint64(channel * len(gathered) + at)] = value = widen(gathered[at])
                            low_bits = with_low_bits(low_bits, value)
                    for channel in range(channels):
                        source = ((first_filter + channel) * in_channels + first) * taps
                        for at in range(count * taps):
                            weights[channel, uint64(at)] = value = widen(flat_weight[uint64(source + at)])
                            any_other |= value - value != 0
                            low_bits = with_low_bits(low_bits, value)
                    arrays = sums[:channels], bias[first_filter:], weights, staged, staging.terms
                    _multiply(arrays, staging, count, depth, depths, plane_length, first == 0)
                target = (item - y_origin[0]) * y_item + (first_filter - y_origin[1]) * y_channel
                target += (depth - y_origin[2]) * y_depth + (row - y_origin[3]) * y_row + column - y_origin[4]
                for channel in range(channels):
                    for at in range((depths - 1) * staging.depth_pitch + plane_length):
                        result = narrow(sums[channel, uint64(at)])
                        rounded[uint64(at)] = widen_result(result) if holds_wide else result
                    in_y = target + channel * y_channel, y_item, y_depth, y_row, 1
                    copy_box(rounded, in_sums, y, in_y, (items, depths, rows, columns))
        return any_other, holds_wide and low_bits != 0

    return convolve


@jitable
def _pitches(tensor: Array) -> tuple[int, int, int, int]:
    _, channels, depths, rows, columns = tensor.shape
    return channels * depths * rows * columns, depths * rows * columns, rows * columns, columns


@outlined
def _gather(x: Array, corner: tuple[int, ...], items: int, staging: Staging, gathered: Array) -> None:
    """One channel's inputs but for the padding. `corner` is the item and channel in x, and the first output."""
    (x_item, x_channel, x_depth, x_row), strides, lengths = _pitches(x), staging.strides, staging.lengths
    for phase in range(len(staging.phase_starts)):
        depth = staging.phase_starts[phase, 0] + corner[2] * strides[0]
        row = staging.phase_starts[phase, 1] + corner[3] * strides[1]
        column = staging.phase_starts[phase, 2] + corner[4] * strides[2]
        first_depth, depths = not_padding(depth, lengths[0], strides[0], x.shape[2])
        first_row, rows = not_padding(row, lengths[1], strides[1], x.shape[3])
        first_column, columns = not_padding(column, lengths[2], strides[2], x.shape[4])
        source = corner[0] * x_item + corner[1] * x_channel + (depth + first_depth * strides[0]) * x_depth
        source += (row + first_row * strides[1]) * x_row + column + first_column * strides[2]
        target = phase * staging.phase_pitch + first_depth * staging.depth_pitch + first_row * staging.row_pitch
        in_x = source, x_item, x_depth * strides[0], x_row * strides[1], strides[2]
        in_gathered = target + first_column, staging.item_pitch, staging.depth_pitch, staging.row_pitch, 1
        copy_box(x, in_x, gathered, in_gathered, (items, depths, rows, columns))


@outlined
def _multiply(
    arrays: tuple[Array, ...],
    staging: Staging,
    in_channels: int,
    first_depth: int,
    depths: int,
    plane_length: int,
    is_first: bool,
) -> None:
    """Adds the products of so many staged channels. The first `plane_length` positions of each depth are outputs."""
    position, strip, out_channels = 0, strip_width(), len(arrays[0])
    while position < (depths - 1) * staging.depth_pitch + plane_length:
        depth, last_depth = position // staging.depth_pitch, (position + strip - 1) // staging.depth_pitch
        first_tap = staging.depth_taps[first_depth + min(last_depth, depths - 1), 0]
        taps = staging.depth_taps[first_depth + depth, 1] - first_tap
        # The terms of the depth taps adjoin, unless fewer channels are staged than there is room for.
        calls, taps_at_once = (1, taps) if in_channels == staging.channels else (taps, 1)
        for tap in range(first_tap, first_tap + calls):
            first = tap * staging.channels * staging.terms_each
            end, channel = first + taps_at_once * in_channels * staging.terms_each, 0
            while channel < out_channels:
                places = channel, position, first, end
                if out_channels - channel >= MOST_CHANNELS:
                    add_products(MOST_CHANNELS, arrays, places, is_first)
                    channel += MOST_CHANNELS
                elif out_channels - channel >= 2:
                    add_products(2, arrays, places, is_first)
                    channel += 2
                else:
                    add_products(1, arrays, places, is_first)
                    channel += 1
        position += strip
        if position % staging.depth_pitch >= plane_length:
            position += -position % staging.depth_pitch
