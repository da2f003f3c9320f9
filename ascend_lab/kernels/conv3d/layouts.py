"""Conv3d's on-chip layouts, NDC1HWC0 and FRACTAL_Z_3D, to and from PyTorch's order.

Each function takes a labelled array in any dimension order, or a plain one in the usual order, and returns
a labelled one. C0 is the number of elements in 32 bytes of the tensor's `device_dtype`, and padding is zeros.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab._util.arguments import whole, wholes
from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.conv3d.model.constants import BLOCK_BYTES, FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.layer import fused_groups
from ascend_lab.kernels.conv3d.shape import ACTIVATION_DIMS, WEIGHT_DIMS
from ascend_lab.kernels.tensors.spec import in_order, labelled_tensor

NDC1HWC0_DIMS = ("batch", "depth", "c1", "height", "width", "c0")
FRACTAL_Z_3D_DIMS = ("k1", "n1", "n0", "c0")


def pack_ndc1hwc0(x: Any) -> xr.DataArray:
    """An input or output as (batch, depth, c1, height, width, c0); channel c is at (c // C0, c % C0)."""
    values = in_order("x", x, ACTIVATION_DIMS)
    (batch, channels, *space), c0 = values.shape, BLOCK_BYTES // values.itemsize
    padded = np.zeros((batch, ceil_div(channels, c0) * c0, *space), values.dtype)
    padded[:, :channels] = values
    return labelled_tensor(padded.reshape(batch, -1, c0, *space).transpose(0, 3, 1, 4, 5, 2).copy(), NDC1HWC0_DIMS)


def unpack_ndc1hwc0(packed: Any, channels: int) -> xr.DataArray:
    """The inverse of `pack_ndc1hwc0` for a tensor of so many channels."""
    values, channels = in_order("packed", packed, NDC1HWC0_DIMS), whole("channels", channels)
    batch, depth, c1, height, width, c0 = values.shape
    if ceil_div(channels, c0) != c1:
        raise ArgumentError(f"channels={channels}, but {c1} blocks of {c0} hold {(c1 - 1) * c0 + 1} to {c1 * c0}.")
    unpacked = values.transpose(0, 2, 5, 1, 3, 4).reshape(batch, -1, depth, height, width)
    return labelled_tensor(unpacked[:, :channels].copy(), ACTIVATION_DIMS)


def pack_fractal_z_3d(weight: Any, groups: int = 1) -> xr.DataArray:
    """Weights as (k1, n1, n0, c0), with real groups fused along a block diagonal.

    `k1` nests fused group, depth tap, channel block, kernel row and kernel column; `n1` and `n0` are the
    output channel within the fused group, in sixteens.
    """
    values = in_order("weight", weight, WEIGHT_DIMS)
    shape, places = _fractal_places(values.shape, groups, values.itemsize)
    packed = np.zeros(shape, values.dtype)
    packed[places] = values
    return labelled_tensor(packed, FRACTAL_Z_3D_DIMS)


def unpack_fractal_z_3d(packed: Any, weight_shape: Sequence[int], groups: int = 1) -> xr.DataArray:
    """The inverse of `pack_fractal_z_3d` for weights of this shape in PyTorch's order."""
    values = in_order("packed", packed, FRACTAL_Z_3D_DIMS)
    shape, places = _fractal_places(wholes("weight_shape", weight_shape), groups, values.itemsize)
    if values.shape != shape:
        raise ArgumentError(
            f"Weights of shape {tuple(weight_shape)} in {groups} groups pack to {shape}, not {values.shape}."
        )
    return labelled_tensor(values[places], WEIGHT_DIMS)


def _fractal_places(
    weight_shape: tuple[int, ...], groups: int, itemsize: int
) -> tuple[tuple[int, ...], tuple[Array, ...]]:
    """The packed shape, and where in it each weight goes."""
    if len(weight_shape) != 5 or min(*weight_shape, whole("groups", groups)) < 1 or weight_shape[0] % groups:
        raise ArgumentError(
            f"Weights must be (out, in / groups, D, H, W) with groups={groups} dividing out, not {weight_shape}."
        )
    (cout, cin_each, kd, kh, kw), c0 = weight_shape, BLOCK_BYTES // itemsize
    cout_each = cout // groups
    fused = fused_groups(groups, cin_each, cout_each, c0)
    c1 = ceil_div(fused * cin_each, c0)
    out, channel, t, r, u = np.indices(weight_shape, sparse=True)
    group, n = np.divmod(out, fused * cout_each)
    k = n // cout_each * cin_each + channel
    k1 = (((group * kd + t) * c1 + k // c0) * kh + r) * kw + u
    shape = (ceil_div(groups, fused) * kd * c1 * kh * kw, ceil_div(fused * cout_each, FRACTAL_SIDE), FRACTAL_SIDE, c0)
    return shape, (k1, n // FRACTAL_SIDE, n % FRACTAL_SIDE, k % c0)
