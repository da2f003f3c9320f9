"""Conv3d in plain float64. It knows no tiling and shares no code with the tiled kernel."""

import itertools
import math
from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ascend_lab._util.jit import Array
from ascend_lab.kernels.conv3d.shape import Conv3dShape
from ascend_lab.kernels.tensors.spec import Region, Source, region_shape

_FLOAT32_EPSILON = 2.0**-24
_HF32_SIGNIFICAND_BITS = 12  # 11 of mantissa, and the leading 1
_PIECE_ELEMENTS = 2**23  # of unrolled input at one time, to limit memory


def reference(problem: Conv3dShape, inputs: Mapping[str, Source], region: Region) -> tuple[Array, Array]:
    """`region` of y, and the error that summing in float32, in any order, may leave in each element."""
    cout_each, cin_each = problem.out_channels // problem.groups, problem.weight_shape[1]
    groups = range(region[1].start // cout_each, (region[1].stop - 1) // cout_each + 1)
    # Several groups are computed whole, so that they are one product.
    channels = region[1] if len(groups) == 1 else slice(groups.start * cout_each, groups.stop * cout_each)
    wanted = slice(region[1].start - channels.start, region[1].stop - channels.start)
    read, count = slice(groups.start * cin_each, groups.stop * cin_each), channels.stop - channels.start
    given = {
        name: inputs[name][(channels, *spec.everything[1:])].astype(float)
        for name, spec in problem.inputs.items()
        if name != "x"
    }
    weight = _operand(problem, given["weight"]).reshape(len(groups), count // len(groups), -1)
    weight_size, terms = np.abs(weight).astype(np.float32), weight.shape[-1]
    bias = given.get("bias", np.zeros(count))[:, None, None, None]
    y, allowed = np.empty(region_shape(region)), np.empty(region_shape(region), np.float32)

    # Pieces of whole output rows, as many as keep the unrolled input small.
    room = max(1, _PIECE_ELEMENTS // (len(groups) * terms * y.shape[4]))
    extents = (y.shape[0], y.shape[2], y.shape[3])
    steps = [max(1, room // max(1, math.prod(extents[axis + 1 :]))) for axis in range(3)]
    for corner in itertools.product(*(range(0, extent, step) for extent, step in zip(extents, steps, strict=True))):
        items, depths, rows = (
            slice(at, min(at + step, end)) for at, step, end in zip(corner, steps, extents, strict=True)
        )
        piece = (items, slice(0, y.shape[1]), depths, rows, slice(0, y.shape[4]))
        absolute = tuple(slice(o.start + p.start, o.start + p.stop) for o, p in zip(region, piece, strict=True))
        windows = _windows(problem, inputs["x"], read, absolute)
        columns = windows.transpose(1, 5, 6, 7, 0, 2, 3, 4).reshape(len(groups), terms, -1)
        shape = (count, windows.shape[0], *windows.shape[2:5])
        total = (weight @ columns).reshape(shape).swapaxes(0, 1) + bias
        magnitude = (weight_size @ np.abs(columns, dtype=np.float32)).reshape(shape).swapaxes(0, 1) + np.abs(bias)
        y[piece] = total[:, wanted]
        allowed[piece] = (4 + math.sqrt(terms)) * _FLOAT32_EPSILON * magnitude[:, wanted]
    return y, allowed


def _windows(problem: Conv3dShape, x: Source, channels: slice, region: Region) -> Array:
    """The input under the kernel at each position: (batch, channel, D, H, W, kernel D, H, W)."""
    inside, pads = [], [(0, 0), (0, 0)]
    axes = zip(region[2:], problem.input_shape[2:], problem.stride, problem.spans, problem.padding, strict=True)
    for outputs, size, stride, span, (before, _) in axes:
        first, end = outputs.start * stride - before, (outputs.stop - 1) * stride + span - before
        low, high = min(max(first, 0), size), min(max(end, 0), size)
        inside.append(slice(low, high))
        lead = min(max(low - first, 0), end - first)
        pads.append((lead, end - first - lead - (high - low)))
    padded = np.pad(_operand(problem, x[(region[0], channels, *inside)].astype(float)), pads)
    steps = tuple(slice(None, None, step) for step in (1, 1, *problem.stride, *problem.dilation))
    return sliding_window_view(padded, problem.spans, axis=(2, 3, 4))[steps]


def _operand(problem: Conv3dShape, values: Array) -> Array:
    if not problem.hf32:
        return values
    fraction, exponent = np.frexp(values)
    return np.asarray(np.ldexp(np.rint(fraction * 2**_HF32_SIGNIFICAND_BITS), exponent - _HF32_SIGNIFICAND_BITS))
