"""Joins the sweeps of several kernels into one, along the axis `kernel`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab.analysis.variables import labels

KERNEL_AXIS = "kernel"


def joined(sweeps: Mapping[str, xr.Dataset], axes: Mapping[str, Any]) -> xr.Dataset:
    """`sweeps` is by the kernel's label, and `axes` has the coordinates of the other axes.

    A sweep that lacks an axis is the same all along it. A field or a memory that a kernel lacks is NaN, or empty text.
    """
    memories = list(dict.fromkeys(name for each in sweeps.values() for name in each["memory"].values.tolist()))
    parts = [each.reindex(memory=memories) for each in sweeps.values()]
    sizes = {name: len(values) for name, values in axes.items()}
    variables = {}
    for name in dict.fromkeys(str(name) for part in parts for name in part.data_vars):
        first = next(part[name] for part in parts if name in part.data_vars)
        extents = sizes | ({"memory": len(memories)} if "memory" in first.dims else {})
        layers = [_spread(part[name], extents) if name in part.data_vars else None for part in parts]
        variables[name] = xr.Variable((KERNEL_AXIS, *extents), _stacked(layers, tuple(extents.values())), first.attrs)

    coords: dict[str, Any] = {KERNEL_AXIS: (KERNEL_AXIS, list(sweeps), labels(KERNEL_AXIS))}
    for name, values in axes.items():
        coordinate = next((part[name].values for part in parts if name in part.dims), values)
        coords[name] = (name, coordinate, labels(name))
    attrs = {name: _for_each_kernel(sweeps, name) for name in parts[0].attrs}
    variables["time_us"].attrs["accuracy"] = attrs["accuracy"]
    return xr.Dataset(variables, coords | {"memory": ("memory", memories, {})}, attrs)


def _spread(values: xr.DataArray, extents: Mapping[str, int]) -> Any:
    lacking = {name: size for name, size in extents.items() if name not in values.dims}
    return values.expand_dims(lacking).transpose(*extents).values


def _stacked(layers: Sequence[Any], shape: tuple[int, ...]) -> Any:
    is_text = any(layer is not None and layer.dtype.kind in "OU" for layer in layers)
    filled = [np.full(shape, "" if is_text else np.nan) if layer is None else layer for layer in layers]
    return np.stack([layer.astype(str).astype(object) for layer in filled] if is_text else filled)


def _for_each_kernel(sweeps: Mapping[str, xr.Dataset], attribute: str) -> str:
    """Once if it is the same for all. The shortest come first, since a plot cuts off the end."""
    kernels: dict[str, list[str]] = {}
    for label, each in sweeps.items():
        kernels.setdefault(each.attrs[attribute], []).append(label)
    if len(kernels) == 1:
        return next(iter(kernels))
    return "; ".join(
        f"{', '.join(names)}: {words}" for words, names in sorted(kernels.items(), key=lambda each: len(each[0]))
    )
