"""Conv3d's values, box by box on all of this computer's processors."""

import math
from collections.abc import Iterator, Mapping

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab._util.threads import in_parallel
from ascend_lab.kernels.conv3d.compute.boxes import OutputPart, cut
from ascend_lab.kernels.conv3d.compute.loops import Scratch, StoredTensors, convolver
from ascend_lab.kernels.conv3d.compute.registers import WIDEST_STRIP
from ascend_lab.kernels.conv3d.compute.staging import CACHE_LINE_FLOATS, InputAxis, Staging, spread, staging_of
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.tensors.floats import FORMATS
from ascend_lab.kernels.tensors.spec import Region, region_shape
from ascend_lab.kernels.tensors.wide import held_dtype, require_bfloat16_values, widened


def compute(
    problem: Conv3d, parts: list[OutputPart], inputs: Mapping[str, Array], x_region: Region, y_region: Region
) -> Array:
    """`y_region` of y, NaN outside the parts, and held as `run` returns it. `inputs["x"]` is `x_region` of x."""
    x, weight = inputs["x"], inputs["weight"].reshape(*problem.weight_shape[:2], -1)
    if x.dtype != weight.dtype:  # one of them is held as float32
        x, weight = widened(x), widened(weight)
    operands = "hf32" if problem.hf32 else x.dtype.type.__name__
    if problem.bias and problem.inputs["bias"].is_widened:
        require_bfloat16_values("bias", widened(inputs["bias"]))
    bias = inputs["bias"].astype(np.float32) if problem.bias else np.zeros(problem.out_channels, np.float32)
    y = np.empty(region_shape(y_region), held := held_dtype(problem.dtype))
    view, y_stored = FORMATS[operands].view, FORMATS[held].view(y, writable=True)
    y_origin = tuple(part.start for part in y_region)
    tensors = StoredTensors(view(x), view(weight), bias, y_stored, x_region[0].start, y_origin)
    if sum(math.prod(map(len, part)) for part in parts) != y.size:  # otherwise they cover y, as they never overlap
        y.fill(np.nan)
    settings = x_region[2:], problem.kernel_size, problem.stride, problem.dilation, problem.padding
    axes = tuple(
        InputAxis(part.stop - part.start, kernel, stride, dilation, before + part.start)
        for part, kernel, stride, dilation, (before, _) in zip(*settings, strict=True)
    )
    convolve, remarks = convolver(problem.dtype, operands), list[tuple[bool, bool]]()

    def tasks(skips: bool) -> Iterator[tuple[Staging, Array]]:
        for part in parts:
            box, batches = cut(problem, part)
            staging = staging_of(axes, part[3:], box, weight.shape[1], skips)
            yield from ((staging, boxes) for boxes in batches)

    def work(task: tuple[Staging, Array]) -> None:
        remarks.append(convolve(tensors, task[0], _scratch(tensors, *task), task[1]))

    in_parallel(work, tasks(skips=True))
    if any(has_low_bits for _, has_low_bits in remarks):
        require_bfloat16_values("x", x)
        require_bfloat16_values("weight", weight)
    if any(is_not_finite for is_not_finite, _ in remarks):  # infinity times the padding's zero is NaN
        in_parallel(work, tasks(skips=False))
    return y


def _scratch(tensors: StoredTensors, staging: Staging, boxes: Array) -> Scratch:
    (_, _, channels, depths, _, _), taps = boxes[:, :, 1].max(axis=0).tolist(), tensors.weight.shape[2]
    gathered = len(staging.phase_starts) * staging.phase_pitch
    positions = spread(depths * staging.depth_pitch + WIDEST_STRIP)
    # The last strip reads past the inputs, by up to a row and its own width.
    staged = _aligned(staging.channels * gathered + staging.row_pitch + WIDEST_STRIP)
    staged[staging.channels * gathered :] = 0
    return Scratch(
        np.empty(gathered, tensors.x.dtype),
        staged,
        np.empty((channels, staging.channels * taps), np.float32),
        _aligned(channels, positions),
        np.empty(positions, tensors.y.dtype),
    )


def _aligned(*shape: int) -> Array:
    floats = np.empty(math.prod(shape) + CACHE_LINE_FLOATS, np.float32)
    start = -floats.ctypes.data // floats.itemsize % CACHE_LINE_FLOATS
    return floats[start : start - CACHE_LINE_FLOATS].reshape(shape)
