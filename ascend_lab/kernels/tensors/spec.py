"""Descriptions of tensors, and of parts of them."""

import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import xarray as xr

from ascend_lab._util.arguments import a_type, dtype_name, float_limits, is_exact, numpy_dtype, wholes
from ascend_lab._util.jit import Array
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.kernels.tensors.wide import DEVICE_DTYPE, WIDENED_DTYPES, device_dtype, for_xarray, narrowed
from ascend_lab.runtime.launch import Argument

Region = tuple[slice, ...]  # one slice for each dimension, with both ends given and no step


@dataclass(frozen=True)
class TensorSpec:
    """A tensor's shape and dtype.

    Example values are uniform within ±`scale`, or within ±100 times it for integers. About half of the bools are True.
    """

    shape: tuple[int, ...]
    dtype: str
    dims: tuple[str, ...] = ()
    scale: float = 1.0

    def __post_init__(self) -> None:
        shape = wholes("shape", [self.shape] if isinstance(self.shape, int) else self.shape, ProblemError)
        if not isinstance(self.dims, tuple | list):
            raise ProblemError(f"dims must be a tuple of names, not {a_type(self.dims)}.")
        dims = tuple(self.dims) or tuple(f"dim_{axis}" for axis in range(len(shape)))
        self.__dict__.update(shape=shape, dtype=dtype_name(self.dtype), dims=dims)

    @cached_property
    def numpy_dtype(self) -> np.dtype[Any]:
        return numpy_dtype(self.dtype, ProblemError)

    @property
    def itemsize(self) -> int:
        return 2 if self.dtype == "bfloat16" else self.numpy_dtype.itemsize

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_widened(self) -> bool:
        """Whether a labelled tensor holds it as float32."""
        return self.dtype in WIDENED_DTYPES

    @cached_property
    def everything(self) -> Region:
        return tuple(slice(0, extent) for extent in self.shape)

    def bytes_in(self, region: Region) -> int:
        return math.prod(region_shape(region)) * self.itemsize

    @property
    def nbytes(self) -> int:
        return self.bytes_in(self.everything)


class Source(Protocol):
    """A tensor that need not be in memory whole. A region of it is contiguous and has its spec's dtype."""

    def __getitem__(self, region: Region, /) -> Array: ...


def region_shape(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def flat_span(region: Region, shape: tuple[int, ...]) -> slice:
    """Where a contiguous region lies in the flattened tensor."""
    first = sum(part.start * math.prod(shape[axis + 1 :]) for axis, part in enumerate(region))
    last = sum((part.stop - 1) * math.prod(shape[axis + 1 :]) for axis, part in enumerate(region))
    size = math.prod(region_shape(region))
    assert size in (0, last - first + 1), f"{region} has gaps in {shape}"
    return slice(first, first + size)


def unflattened(start: int, stop: int, shape: Sequence[int]) -> list[Region]:
    """Flat elements as contiguous regions: the rest of a first row, whole rows, and the start of a last one."""
    if len(shape) == 1:
        return [(slice(start, stop),)]
    row, regions = math.prod(shape[1:]), list[Region]()
    while start < stop:
        index, offset = divmod(start, row)
        if not offset and (rows := (stop - start) // row):
            regions.append((slice(index, index + rows), *(slice(0, extent) for extent in shape[1:])))
            start += rows * row
        else:
            end = min(stop - index * row, row)
            regions += [(slice(index, index + 1), *inner) for inner in unflattened(offset, end, shape[1:])]
            start = index * row + end
    return regions


def labelled_tensor(array: Array, dims: tuple[str, ...]) -> xr.DataArray:
    """An array of the chip's as a user gets it. `as_array` is the way back."""
    return xr.DataArray(xr.Variable(dims, for_xarray(array), {DEVICE_DTYPE: array.dtype.name}, fastpath=True))


def in_order(name: str, tensor: Any, dims: tuple[str, ...]) -> Array:
    """As `as_array`, with the dimensions in this order."""
    return _as_on_the_chip(name, tensor, view_in_order(name, tensor, dims))


def as_array(name: str, tensor: Any) -> Array:
    """A labelled, PyTorch or plain tensor as an array of the dtype that the chip stores."""
    return _as_on_the_chip(name, tensor, _view(name, tensor))


def _as_on_the_chip(name: str, tensor: Any, values: Array) -> Array:
    if isinstance(tensor, xr.DataArray | xr.Variable) and (dtype := device_dtype(tensor)) != values.dtype.name:
        return narrowed(name, values, dtype)
    return values


def view_in_order(name: str, tensor: Any, dims: tuple[str, ...]) -> Array:
    """A NumPy view of a labelled, PyTorch or plain tensor, with its dimensions in this order."""
    labels = getattr(tensor, "dims", ())
    unnamed = tuple(f"dim_{axis}" for axis in range(len(labels)))  # xarray's defaults
    if len(labels) > 1 and labels not in (dims, unnamed):
        # Where tensors disagree on the size of a dimension, the problem has put the tensor's name before it.
        order = [dim if dim in labels else dim.removeprefix(f"{name}_") for dim in dims]
        if set(labels) != set(order):
            raise ArgumentError(f"{name} has dimensions {labels}; it needs {dims}, in any order.")
        tensor = tensor.transpose(*order)
    values = _view(name, tensor)
    if values.ndim != len(dims):
        has_spare_axis = values.ndim == len(dims) + 1 and 1 in values.shape
        fix = " Drop its axis of 1, and mind the order." if has_spare_axis else ""
        raise ArgumentError(f"{name} must have the {len(dims)} dimensions {dims}; its shape is {values.shape}.{fix}")
    return values


def _view(name: str, tensor: Any) -> Array:
    if torch := sys.modules.get("torch"):
        if isinstance(tensor, torch.Tensor) and tensor.dtype == torch.bfloat16:
            tensor = tensor.detach().cpu().view(torch.int16).numpy().view(numpy_dtype("bfloat16"))
        elif isinstance(tensor, torch.Tensor):
            tensor = tensor.detach().cpu().numpy()
    try:
        return np.asarray(tensor.values if hasattr(tensor, "dims") else tensor)
    except ValueError as error:
        raise ArgumentError(f"{name} is no tensor: {error}") from None


def unwritten(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """An output before the launch: NaN, or for integers and bools the lowest value, in place of a device's garbage."""
    if dtype.kind == "b":
        return np.zeros(shape, dtype)
    return np.full(shape, np.iinfo(dtype).min if is_exact(dtype) else np.nan, dtype)


def exact(values: Array) -> Array:
    """As a reference takes its operands: floats in float64, integers and bools as they are."""
    return values if is_exact(values.dtype) else values.astype(float)


def widest(values: Array) -> Array:
    """For a user's reference: as `exact`, with integers in int64, so that a sum of int8 products does not wrap."""
    return values.astype(np.int64) if values.dtype.kind in "iu" and values.itemsize < 8 else exact(values)


def users_expectation(
    expected: Any, shape: tuple[int, ...], dtype: np.dtype[Any], tolerance: float | None = None
) -> tuple[Array, Array]:
    """A user's reference values, and the error allowed when the kernel's own rounding is unknown.

    That is `tolerance` times the element plus the output's typical size. Integers and bools must be exact.
    """
    values = np.asarray(expected)
    if values.shape != shape:
        raise ArgumentError(f"The reference returns shape {values.shape}, and the output has {shape}.")
    if is_exact(dtype):
        return values.astype(dtype), np.zeros(shape, np.float32)
    epsilon = float(float_limits(dtype).eps)
    # float32's own last place is too fine for sums that a kernel takes in another order.
    return values.astype(float), allowance_for(values.astype(float), tolerance or max(epsilon, 1e-5))


def allowance_for(expected: Array, tolerance: float) -> Array:
    """`tolerance` times each element plus their typical size."""
    size = np.nan_to_num(np.abs(expected), nan=0.0, posinf=0.0)
    return np.asarray(tolerance * (size + size.mean() if size.size else size), np.float32)


def arguments_of(
    inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec], values: Mapping[str, Array] | None
) -> dict[str, Argument]:
    """A program's tensors, with data if the inputs' `values` are given. An input that is also an output is copied."""

    def data(name: str, spec: TensorSpec) -> Array | None:
        if values is None:
            return None
        if name not in inputs:
            return unwritten(spec.shape, spec.numpy_dtype)
        return values[name].copy() if name in outputs else values[name]

    specs = {**inputs, **outputs}
    return {name: Argument(s.shape, s.numpy_dtype, name in inputs, data(name, s)) for name, s in specs.items()}
