"""Descriptions of tensors, and of parts of them."""

import math
import sys
from typing import Any, NamedTuple, Protocol

import ml_dtypes
import numpy as np

from ascend_lab.errors import ArgumentError
from ascend_lab.jit import Array

Region = tuple[slice, ...]  # one slice for each dimension, with both ends given and no step


class TensorSpec(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    dims: tuple[str, ...]
    scale: float = 1.0  # example values are uniform within ±scale

    @property
    def numpy_dtype(self) -> np.dtype[Any]:
        return np.dtype(ml_dtypes.bfloat16 if self.dtype == "bfloat16" else self.dtype)

    @property
    def everything(self) -> Region:
        return tuple(slice(0, extent) for extent in self.shape)

    def bytes_in(self, region: Region) -> int:
        return math.prod(region_shape(region)) * self.numpy_dtype.itemsize

    @property
    def nbytes(self) -> int:
        return self.bytes_in(self.everything)


class Source(Protocol):
    """A tensor that need not be in memory whole. A region of it is contiguous and has its spec's dtype."""

    def __getitem__(self, region: Region, /) -> Array: ...


def region_shape(region: Region) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in region)


def in_order(name: str, tensor: Any, dims: tuple[str, ...]) -> Array:
    """A NumPy view of a labelled, PyTorch or plain tensor, with its dimensions in this order."""
    labels = getattr(tensor, "dims", ())
    unnamed = tuple(f"dim_{axis}" for axis in range(len(labels)))  # xarray's defaults
    if len(labels) > 1 and labels not in (dims, unnamed):
        if set(labels) != set(dims):
            raise ArgumentError(f"{name} has dimensions {labels}; it needs {dims}, in any order.")
        tensor = tensor.transpose(*dims)
    if torch := sys.modules.get("torch"):
        if isinstance(tensor, torch.Tensor) and tensor.dtype == torch.bfloat16:
            tensor = tensor.detach().cpu().view(torch.int16).numpy().view(ml_dtypes.bfloat16)
        elif isinstance(tensor, torch.Tensor):
            tensor = tensor.detach().cpu().numpy()
    values = np.asarray(tensor)
    if values.ndim != len(dims):
        raise ArgumentError(f"{name} must have the {len(dims)} dimensions {dims}; its shape is {values.shape}.")
    return values
