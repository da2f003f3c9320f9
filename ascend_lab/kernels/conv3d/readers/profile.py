"""A profiled launch of conv3d."""

import math
from collections.abc import Mapping
from typing import Any

from ascend_lab._util.integers import ceil_div, divisors, round_up
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.readers.profiles import Guess, ProfiledLaunch, ProfileReader, Shape


def _read(launch: ProfiledLaunch, given: Mapping[str, Any]) -> Guess:
    (x, weight, bias), y = (*launch.input_shapes, (), ())[:3], launch.output_shapes[0]
    common: dict[str, Any] = {"bias": bool(bias), "dtype": launch.input_dtypes[0], "hf32": launch.hf32}
    if len(x) == len(weight) == len(y) == 5 and weight[1:] == (x[1], 1, 1, 1) and x[2:] == y[2:]:
        return Guess(Conv3d(x, weight[0], 1, layout="NCDHW", **common), {})
    if (len(x), len(weight), len(y)) != (6, 4, 6) or 0 in (*x, *weight, *y):
        raise ProblemError("Its tensors are not stored as NDC1HWC0 and FRACTAL_Z_3D, and it is not pointwise.")
    sizes, outputs, out_channels = (x[1], *x[3:5]), (y[1], *y[3:5]), bias[0] if bias else y[2] * y[5]
    if "groups" not in given and (weight[0] % x[2] or 16 * weight[1] != round_up(out_channels, 16)):
        raise ProblemError("The weights' shape shows groups. Give groups= and kernel_size=.")
    guesses: dict[str, Any] = {"kernel_size": _kernel_size(weight[0] // x[2] or 1), "dilation": 1, "groups": 1}
    chosen = guesses | {name: given[name] for name in guesses if name in given}
    # Padded all round, so that any kernel fits while its spans are read.
    spans = Conv3d((1, 16, *sizes), 16, chosen["kernel_size"], padding="same", dilation=chosen["dilation"]).spans
    strides, pads = zip(*map(_least_stride_and_padding, sizes, outputs, spans), strict=True)
    guesses |= {"stride": strides, "padding": pads}
    chosen = guesses | {name: given[name] for name in guesses if name in given}
    problem = Conv3d((x[0], x[2] * x[5], *sizes), out_channels, **chosen, layout="NDC1HWC0", **common)
    if problem.output_shape[2:] != outputs or (
        problem.groups == 1 and math.prod(problem.kernel_size) * x[2] != weight[0]
    ):
        tried = ", ".join(f"{name}={value}" for name, value in chosen.items())
        raise ProblemError(f"Its shapes do not follow from {tried}. Give the right ones.")
    return Guess(problem, {name: value for name, value in guesses.items() if name not in given})


def _least_stride_and_padding(size: int, outputs: int, span: int) -> tuple[int, tuple[int, int]]:
    stride = max(ceil_div(size - span + 1, outputs), 1)
    padding = max((outputs - 1) * stride + span - size, 0)
    return stride, (ceil_div(padding, 2), padding // 2)


def _kernel_size(taps: int) -> Shape:
    """The widest square with so many taps that is no wider than it must be to make a cube."""
    sides = [side for side in divisors(taps) if taps % (side * side) == 0]
    side = next((side for side in sides if side**3 >= taps), sides[-1])
    return taps // side**2, side, side


PROFILE = ProfileReader(("Conv3D", "Conv3DV2"), _read, ("kernel_size", "stride", "padding", "dilation", "groups"))
