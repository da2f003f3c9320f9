"""What a core's place along each axis of the split means for its loads, in closed form.

Most cores along an axis are alike, so each axis is reduced to a few classes. A core's work is then the
product of one class from each axis.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, clamp, floor_sum, round_up, tail
from ascend_lab._util.jit import Array, ArrayRecord, int_fields, jitable
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.split import channel_share, owned, pixel_share, short_group_width
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

IDLE = -1
BATCH, CHANNEL, DEPTH, PIXEL = range(4)

# A class is an extent and up to three more figures, named below for each axis.
CLASS = int_fields("cores extent first second third")


class Axes(NamedTuple):
    classes: Array  # (axis, class)
    class_count: Array  # (axis)
    class_of: Array  # (axis, index along it)

    @classmethod
    def allocate(cls, cores: int) -> "Axes":
        return cls(np.zeros((4, cores), CLASS), np.zeros(4, np.int64), np.zeros((4, cores), np.int64))


class Channels(NamedTuple):
    width: int
    whole_groups: int
    short_width: int  # 0 if the core has no part of a short group


class Depths(NamedTuple):
    size: int
    real_taps: int  # over all its depths, taps that read an input slice
    void_taps: int  # taps in chunks that lie wholly in the padding, and are not loaded


class Pixels(NamedTuple):
    size: int
    full_block_rows: int  # input rows over all blocks but the last
    last_block_rows: int
    void_pixels: int  # padded pixels of the blocks that see only padding


@jitable
def _place(axes: Axes, axis: int, index: int, size: int, first: int, second: int, third: int) -> None:
    """Puts the core at `index` along an axis into the class with these figures, which may be a new one."""
    if size <= 0:
        axes.class_of[axis, index] = IDLE
        return
    found = 0
    while found < axes.class_count[axis]:
        known = axes.classes[axis, found]
        if known.extent == size and known.first == first and known.second == second and known.third == third:
            break
        found += 1
    entry = axes.classes[axis, found]
    if found == axes.class_count[axis]:
        axes.class_count[axis] += 1
        entry.cores, entry.extent, entry.first, entry.second, entry.third = 0, size, first, second, third
    entry.cores += 1
    axes.class_of[axis, index] = found


@jitable
def channels_of(entry: ArrayRecord) -> Channels:
    return Channels(entry.extent, entry.first, entry.second)


@jitable
def depths_of(entry: ArrayRecord) -> Depths:
    return Depths(entry.extent, entry.first, entry.second)


@jitable
def pixels_of(entry: ArrayRecord) -> Pixels:
    return Pixels(entry.extent, entry.first, entry.second, entry.third)


@jitable
def classify(layer: Layer, tiling: Conv3dTiling, previous: Conv3dTiling, axes: Axes) -> None:
    """`axes` describes `previous`, or that is all zeros. Only the axes that differ are worked out again."""
    t = tiling
    if t.batch_dim != previous.batch_dim:
        axes.class_count[BATCH] = 0
        for index in range(t.batch_dim):
            start, stop = owned(layer.batch, ceil_div(layer.batch, t.batch_dim), index)
            _place(axes, BATCH, index, stop - start, 0, 0, 0)
    if t.group_dim != previous.group_dim or t.n_dim != previous.n_dim:
        _classify_channels(layer, t, axes)
    if t.do_dim != previous.do_dim or t.k_al1 != previous.k_al1:
        axes.class_count[DEPTH] = 0
        share, taps_per_chunk = ceil_div(layer.do, t.do_dim), ceil_div(t.k_al1, layer.c1 * layer.slab)
        for index in range(t.do_dim):
            start, stop = owned(layer.do, share, index)
            void_taps = _void_taps(layer, start, stop, taps_per_chunk)
            _place(axes, DEPTH, index, stop - start, real_taps(layer, start, stop), void_taps, 0)
    if t.m_dim != previous.m_dim or t.m_al1 != previous.m_al1:
        _classify_pixels(layer, t, axes)


@jitable
def _classify_channels(layer: Layer, tiling: Conv3dTiling, axes: Axes) -> None:
    axes.class_count[CHANNEL] = 0
    groups, share = layer.group_opt // tiling.group_dim, channel_share(layer, tiling.n_dim)
    for group_index in range(tiling.group_dim):
        has_short = layer.short_cout > 0 and group_index == tiling.group_dim - 1
        whole_groups = groups - 1 if has_short else groups
        for n_index in range(tiling.n_dim):
            start, stop = owned(layer.cout_opt, share, n_index)
            short_width = short_group_width(layer, tiling.n_dim, tiling.group_dim, n_index) if has_short else 0
            width = stop - start if whole_groups or short_width else 0
            _place(axes, CHANNEL, group_index * tiling.n_dim + n_index, width, whole_groups, short_width, 0)


@jitable
def real_taps(layer: Layer, start: int, stop: int) -> int:
    """Over output depths `start` to `stop`, the taps that read an input slice."""
    return layer.kd * (stop - start) - _void_taps(layer, start, stop, 1)


@jitable
def _void_taps(layer: Layer, start: int, stop: int, taps_per_chunk: int) -> int:
    """Over output depths `start` to `stop`, the taps of chunks wholly before or wholly after the input."""
    first_slice = start * layer.stride_d - layer.pad_head
    end_slice = (stop - 1) * layer.stride_d + layer.span_d - layer.pad_head
    if first_slice >= 0 and end_slice <= layer.di:
        return 0
    void = 0
    for first_tap in range(0, layer.kd, taps_per_chunk):
        last_tap = min(first_tap + taps_per_chunk, layer.kd) - 1
        # The output depths at which the chunk first meets the input, and first lies past it.
        arrives = ceil_div(layer.pad_head - last_tap * layer.dilation_d, layer.stride_d)
        leaves = ceil_div(layer.di + layer.pad_head - first_tap * layer.dilation_d, layer.stride_d)
        void += (last_tap - first_tap + 1) * (clamp(arrives, start, stop) - start + stop - clamp(leaves, start, stop))
    return void


@jitable
def _classify_pixels(layer: Layer, tiling: Conv3dTiling, axes: Axes) -> None:
    axes.class_count[PIXEL] = 0
    share, block = pixel_share(layer, tiling.m_dim), tiling.m_al1
    for index in range(tiling.m_dim):
        start, stop = owned(layer.pixels, share, index)
        full_rows, last_rows, void_pixels = input_rows(layer, start, stop, block)
        _place(axes, PIXEL, index, stop - start, full_rows, last_rows, void_pixels)


@jitable
def input_rows(layer: Layer, start: int, stop: int, block: int) -> tuple[int, int, int]:
    """The last three figures of `Pixels`, for a core's pixels cut into blocks."""
    if not layer.packed or start >= stop:
        return 0, 0, 0
    last = tail(stop - start, block)
    full_rows, full_void = _rows_of_blocks(layer, start, block, (stop - start - 1) // block)
    last_rows, last_void = _rows_of_blocks(layer, stop - last, last, 1)
    return full_rows, last_rows, full_void * block + last_void * round_up(last, FRACTAL_SIDE)


@jitable
def _rows_of_blocks(layer: Layer, start: int, size: int, blocks: int) -> tuple[int, int]:
    """Input rows loaded by consecutive blocks of `size` pixels, and how many of the blocks load none.

    This is `row_window`, clipped to the input and summed over the blocks in closed form.
    """
    tops, _, below = _edge_sum(layer, start, size, blocks, -layer.pad_up)
    bottoms, above, _ = _edge_sum(layer, start + size - 1, size, blocks, layer.span_h - layer.pad_up)
    return bottoms - tops, above + below


@jitable
def _edge_sum(layer: Layer, pixel: int, step: int, count: int, offset: int) -> tuple[int, int, int]:
    """Sums `output row × stride + offset`, clipped to 0..Hi, over evenly spaced pixels.

    Also returns how many of them were clipped to 0, and how many to Hi.
    """
    at_zero = clamp(ceil_div(ceil_div(1 - offset, layer.stride_h) * layer.wo - pixel, step), 0, count)
    below_hi = clamp(ceil_div(ceil_div(layer.hi - offset, layer.stride_h) * layer.wo - pixel, step), at_zero, count)
    rows = floor_sum(below_hi - at_zero, pixel + at_zero * step, step, layer.wo)
    at_hi = count - below_hi
    return rows * layer.stride_h + (below_hi - at_zero) * offset + at_hi * layer.hi, at_zero, at_hi
