"""How labelled tensors hold 16-bit floats, so that xarray's methods give right results.

xarray cannot reduce, compare or plot bfloat16, so that is held as float32, which changes no value. float16 stays as it
is, and is summed in float32. The attribute `device_dtype` names the type that the chip stores.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ascend_lab._util.arguments import dtype_name, numpy_dtype
from ascend_lab._util.jit import Array, compiled, jitable
from ascend_lab._util.threads import THREADS, in_parallel
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.tensors.floats import FORMATS

DEVICE_DTYPE = "device_dtype"
WIDENED_DTYPES = ("bfloat16",)
_ELEMENTS_PER_THREAD = 2**19  # below this a second thread costs more than it saves
_SUMS = {np.sum, np.mean, np.std, np.var, np.cumsum, np.nansum, np.nanmean, np.nanstd, np.nanvar, np.nancumsum}


class Float16Array(np.ndarray[Any, Any]):
    """NumPy would sum it in float16, where a mean over 65,504 elements is soon infinite."""

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in _SUMS and self.dtype == np.float16 and len(arguments) < 3 and options.get("dtype") is None:
            options = options | {"dtype": np.float32}
        result = super().__array_function__(function, types, arguments, options)
        return result.view(Float16Array) if type(result) is np.ndarray and result.dtype == np.float16 else result


def for_xarray(array: Array) -> Array:
    """A `Variable` keeps the class of a `Float16Array` only with `fastpath=True`."""
    return array.view(Float16Array) if array.dtype == np.float16 else widened(array)


def device_dtype(tensor: Any) -> str:
    """The name of the dtype in which the chip would store a labelled, PyTorch or plain tensor."""
    held, label = dtype_name(tensor.dtype), getattr(tensor, "attrs", {}).get(DEVICE_DTYPE)
    return str(label) if held == "float32" and label in WIDENED_DTYPES else held


def held_dtype(dtype: str) -> str:
    return "float32" if dtype in WIDENED_DTYPES else dtype


def widened(array: Array) -> Array:
    """bfloat16 as float32. Any other array is returned as it is."""
    if (dtype := array.dtype.type.__name__) not in WIDENED_DTYPES:
        return array
    wide = np.empty(array.shape, np.float32)
    _in_pieces(_widener(dtype), FORMATS[dtype].view(array.ravel()), wide.reshape(-1))
    return wide


def narrowed(name: str, array: Array, dtype: str) -> Array:
    """float32 values as the narrower `dtype`. It refuses to round."""
    narrow = np.empty(array.shape, numpy_dtype(dtype))
    source = FORMATS["float32"].view(np.ascontiguousarray(array, np.float32).ravel())
    if any(_in_pieces(_narrower(dtype), source, FORMATS[dtype].view(narrow.reshape(-1), writable=True))):
        raise would_change(name, array, dtype)
    return narrow


def require_bfloat16_values(name: str, array: Array) -> None:
    """Of a contiguous float32 array. It is much quicker than `narrowed`, since it writes nothing."""
    if any(_in_pieces(_has_low_bits, FORMATS["float32"].view(array.reshape(-1)))):
        narrowed(name, array, "bfloat16")  # which refuses it, unless only a NaN has them


@jitable
def with_low_bits(bits: Any, value: Any) -> Any:
    """Gathers the bits of float32 values that bfloat16 lacks. A loop that reads a tensor anyway saves a pass so."""
    return np.uint32(bits | np.float32(value).view(np.uint32) & 0xFFFF)


@compiled
def _has_low_bits(values: Array) -> bool:
    bits = np.uint32(0)
    for index in range(len(values)):
        bits = with_low_bits(bits, values[index])
    return bool(bits)


def would_change(name: str, array: Array, dtype: str) -> ArgumentError:
    return ArgumentError(
        f"{name} is {array.dtype}, but the kernel takes {dtype}, which would change its values. "
        f"Convert it first: {name}.astype({dtype!r})."
    )


def _in_pieces(work: Callable[..., Any], *arrays: Array) -> list[Any]:
    size, results = arrays[0].size, []
    parts = min(THREADS, 1 + size // _ELEMENTS_PER_THREAD)
    pieces = [slice(part * size // parts, (part + 1) * size // parts) for part in range(parts)]
    in_parallel(lambda piece: results.append(work(*(array[piece] for array in arrays))), pieces)
    return results


@functools.cache
def _widener(dtype: str) -> Callable[[Array, Array], None]:
    widen = FORMATS[dtype].widen

    @compiled
    def widen_all(source: Array, target: Array) -> None:
        for index in range(len(source)):
            target[index] = widen(source[index])

    return widen_all


@functools.cache
def _narrower(dtype: str) -> Callable[[Array, Array], bool]:
    _, widen, narrow = FORMATS[dtype]

    @compiled
    def narrow_all(source: Array, target: Array) -> bool:
        """Says whether a value changed."""
        changed = False
        for index in range(len(source)):
            value = source[index]
            target[index] = bits = narrow(value)
            changed |= (widen(bits) != value) & (value == value)
        return changed

    return narrow_all
