"""Typed views of on-chip buffers and of global memory."""

import functools
import math
import operator
from enum import StrEnum
from typing import Any, NoReturn, Self, cast

import numpy as np

from ascend_lab._util.arguments import numpy_dtype, one_of
from ascend_lab._util.jit import Array
from ascend_lab.errors import ArgumentError
from ascend_lab.runtime.architecture import S
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.known_values import is_known
from ascend_lab.runtime.launch_log import READ, WRITE, Buffer, KernelFault, Kind, ValuesNeeded, define
from ascend_lab.runtime.repeats.indices import Index

_GET_VALUE, _SET_VALUE = define("GetValue", Kind.SCALAR), define("SetValue", Kind.SCALAR)
_INT4_NAMES = ("int4b_t", "int4")
_UINT8 = np.dtype("uint8")


def as_dtype(dtype: Any) -> np.dtype[Any]:
    return dtype if isinstance(dtype, np.dtype) else _named_dtype(dtype) if type(dtype) is str else numpy_dtype(dtype)


@functools.cache
def _named_dtype(name: str) -> np.dtype[Any]:
    if name in _INT4_NAMES:
        raise ArgumentError(f'Only a view can be {name}. Take an int8 tensor, and call reinterpret_cast("{name}").')
    return numpy_dtype(name)


@functools.cache
def name_of(dtype: np.dtype[Any]) -> str:
    """NumPy takes microseconds to work it out."""
    return dtype.name


def _converted(value: float, dtype: np.dtype[Any]) -> Any:
    """An integer wraps around, and a float loses its fraction. Where C++ leaves it open, a float saturates."""
    if dtype.kind not in "iu":
        return bool(value) if dtype.kind == "b" else value
    limits = np.iinfo(dtype)
    if isinstance(value, int | np.integer | np.bool_):
        return (int(value) - limits.min) % 2**limits.bits + limits.min
    return 0 if math.isnan(value) else int(min(max(float(value), limits.min), limits.max))


class CacheMode(StrEnum):
    CACHE_MODE_DISABLE = "CACHE_MODE_DISABLE"
    CACHE_MODE_NORMAL = "CACHE_MODE_NORMAL"


class Tensor:
    """Flat, as on the chip. As in AscendC, `t[offset]` is the view from that element on; so is `t[offset:]`."""

    __slots__ = ("address", "buffer", "core", "dtype", "end", "itemsize", "shape")

    def __init__(self, core: Core, buffer: Buffer, dtype: np.dtype[Any], address: int, end: int) -> None:
        self.core, self.buffer, self.dtype, self.itemsize = core, buffer, dtype, dtype.itemsize
        self.address, self.end = address, end

    @property
    def size(self) -> int:
        return max(self.end - self.address, 0) // self.itemsize

    @property
    def memory(self) -> str:
        return self.buffer.space.memory

    def __getitem__(self, index: int | slice) -> Self:
        if type(index) is int and index >= 0:  # nearly every view, so it skips the checks
            return type(self)(self.core, self.buffer, self.dtype, self.address + index * self.itemsize, self.end)
        start, stop, step = (index.start, index.stop, index.step) if type(index) is slice else (index, None, None)
        start, end = 0 if start is None and type(index) is slice else self._offset(start), self.end
        if start < 0 or step not in (None, 1) or (stop is not None and stop < 0):
            self.core.fault("misuse", f"{self.buffer.name}[{index}]: a view has no step, and no offset below 0.")
        if stop is not None:
            end = min(end, self.address + self._offset(stop) * self.itemsize)
        return type(self)(self.core, self.buffer, self.dtype, self.address + start * self.itemsize, end)

    def _offset(self, number: Any) -> Any:
        """Only in global memory may it go on moving with a loop."""
        return number if type(number) is Index and self.buffer.space.memory == "GM" else operator.index(number)

    def _element(self, index: int) -> Self:
        """For the scalar pipe. Its accesses are followed line by line in the data cache, so none may be left out."""
        element = self[index]
        element.address = operator.index(element.address)
        return element

    __iter__ = None  # indexing never runs out, so iteration would not either

    def get_size(self) -> int:
        """How many elements it has."""
        return self.size

    def reinterpret_cast(self, dtype: Any) -> Self:
        """The same bytes as another dtype. "int4b_t" has two elements in a byte, and only `cast` takes it."""
        if type(dtype) is str and dtype in _INT4_NAMES:
            return cast(Self, Int4Tensor(self.reinterpret_cast(_UINT8)))
        return type(self)(self.core, self.buffer, as_dtype(dtype), self.address, self.end)

    def get_value(self, index: int = 0) -> Any:
        """One element, read by the scalar pipe."""
        element = self._element(index)
        self.core.touch(element, self.itemsize, READ, aligned=False)
        self.core.issue(_GET_VALUE, S, self.itemsize)
        element.require_values(self.itemsize)
        return element.array(1)[0].item()

    def require_values(self, length: int) -> None:
        """For the runtime's own use. Unless so many bytes have their values, the kernel runs again, with values."""
        if not self.core.values and not is_known(self.buffer.space, self.address, length):
            raise ValuesNeeded

    def set_value(self, index: int, value: float) -> None:
        """Writes one element on the scalar pipe. The value is converted as in C++."""
        element = self._element(index)
        self.core.touch(element, self.itemsize, WRITE, aligned=False)
        self.core.issue(_SET_VALUE, S, self.itemsize)
        if self.core.values:
            element.array(1)[0] = _converted(value, self.dtype)

    def array(self, count: int) -> Array:
        """The elements themselves, for the runtime's own use: nothing is recorded or checked."""
        end = self.address + count * self.itemsize
        return self.core.storage(self.buffer, end)[self.address : end].view(self.dtype)

    def rows(self, repeats: int, length: int, stride: int) -> Array:
        """Like `array`, for `repeats` runs of `length` bytes that start `stride` bytes apart."""
        data = self.core.storage(self.buffer, self.address + (repeats - 1) * stride + length)
        shape, strides = (repeats, length // self.itemsize), (stride, self.itemsize)
        return np.ndarray(shape, self.dtype, data, self.address, strides)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.buffer.name} at {self.memory} {self.address}, {self.size} × {self.dtype})"


class LocalTensor(Tensor):
    __slots__ = ("_declared_size",)

    def set_size(self, size: int) -> None:
        """Changes what `get_size` gives. As on a device, that sets no limit to what instructions may reach."""
        if operator.index(size) < 0:
            self.core.fault("misuse", f"{self.buffer.name} cannot have a size of {size}.")
        self._declared_size = size

    def get_size(self) -> int:
        """How many elements it has, or what `set_size` was given."""
        return getattr(self, "_declared_size", self.size)

    def get_length(self) -> int:
        """How many bytes the elements of `get_size` take."""
        return self.get_size() * self.itemsize

    def get_phy_addr(self, offset: int = 0) -> int:
        """The address of an element in its memory, in bytes."""
        return self[offset].address


class Int4Tensor(LocalTensor):
    """Two elements in each byte of `packed`, the first in the low bits.

    It has no `dtype` or `itemsize`. Every instruction but `cast` asks for one of them, and so refuses it.
    """

    __slots__ = ("packed",)

    def __init__(self, packed: Tensor) -> None:
        self.packed, self.core, self.buffer = packed, packed.core, packed.buffer
        self.address, self.end = packed.address, packed.end

    def __getattr__(self, name: str) -> NoReturn:
        if name not in ("dtype", "itemsize"):
            raise AttributeError(f"A tensor of int4b_t has no attribute {name!r}.")
        view = f"This view of the buffer {self.buffer.name} is int4b_t"
        if self.memory not in ("UB", "GM"):
            self.core.fault("not_modelled", f"{view}, which is not modelled for the cube. The kernel may be right.")
        fix = 'For anything else, use its bytes with reinterpret_cast("int8").'
        self.core.fault("unsupported_dtype", f"{view}, which only cast takes. {fix}")

    @property
    def size(self) -> int:
        return 2 * self.packed.size

    def __getitem__(self, index: int | slice) -> Self:
        start, stop, step = (index.start or 0, index.stop, index.step) if type(index) is slice else (index, None, None)
        if operator.index(start) % 2 or (stop or 0) % 2:
            self.core.fault("misaligned", f"{self.buffer.name}[{index}] cuts a byte of int4b_t. Give even offsets.")
        return type(self)(self.packed[operator.index(start) // 2 : stop and stop // 2 : step])

    def get_length(self) -> int:
        """How many bytes the elements of `get_size` take."""
        return self.get_size() // 2

    def reinterpret_cast(self, dtype: Any) -> Any:
        """The same bytes as another dtype."""
        return self.packed.reinterpret_cast(dtype)

    def __repr__(self) -> str:
        return f"Int4Tensor({self.buffer.name} at {self.memory} {self.address}, {self.size} × int4b_t)"


class GlobalTensor(Tensor):
    """A kernel's argument also has the `shape` that it was given with."""

    __slots__ = ()
    shape: tuple[int, ...]

    def get_phy_addr(self, offset: int = 0) -> Self:
        """The view from an element on, which stands for a pointer to global memory here."""
        return self[offset]

    def set_l2_cache_hint(self, mode: str) -> None:
        """Takes a `CacheMode`. It changes no value, and the predicted time does not follow it."""
        one_of("CacheMode", mode, CacheMode.__members__, KernelFault)
