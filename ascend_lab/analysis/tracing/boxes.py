"""From bytes of a stored tensor to boxes in its own axes."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.geometry import Ranges, TensorAxes
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.simulated.footprint import joined_ranges, united_if_long
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.runtime.ordering.cells import runs_of

SHAPE_FIELDS = ["address", "length", "repeats", "stride"]


class ByteRuns(NamedTuple):
    """A set of bytes, as sorted ranges that do not meet."""

    start: Array
    stop: Array

    @classmethod
    def joining(cls, start: Array, stop: Array) -> "ByteRuns":
        if not len(start):
            return cls(start, stop)
        start, length, _ = joined_ranges(start, stop - start, np.zeros_like(start))
        return cls(start, start + length)

    @classmethod
    def of_accesses(cls, accesses: Array) -> "ByteRuns":
        accesses = united_if_long(accesses[last_of_each_shape(accesses)])
        return cls.joining(*runs_of(*(accesses[field] for field in SHAPE_FIELDS))[1:])

    @classmethod
    def of_bytes(cls, addresses: Array) -> "ByteRuns":
        addresses = np.sort(addresses)
        is_first = np.diff(addresses, prepend=-2) > 1
        return cls(addresses[is_first], addresses[np.roll(is_first, -1)] + 1)

    @classmethod
    def union(cls, parts: Iterable["ByteRuns"]) -> "ByteRuns":
        none = np.zeros(0, np.int64)
        return cls.joining(*map(np.concatenate, zip((none, none), *parts, strict=True)))

    def shared_with(self, other: "ByteRuns") -> "ByteRuns":
        edges = np.union1d(np.concatenate(self), np.concatenate(other))
        in_both = np.flatnonzero(self.holds(edges) & other.holds(edges))
        return ByteRuns.joining(edges[in_both], edges[in_both + 1])

    def holds(self, addresses: Array) -> Array:
        begun, ended = (np.searchsorted(side, addresses, "right") for side in self)
        return np.asarray(begun > ended)

    @property
    def size(self) -> int:
        return int((self.stop - self.start).sum())


def last_of_each_shape(accesses: Array) -> Array:
    """Their indices, rising. A loop makes the same access many times."""
    shapes = np.stack([accesses[field] for field in SHAPE_FIELDS])
    order = np.lexsort(shapes)
    return np.sort(order[np.diff(shapes[:, order], append=-1).any(axis=0)])


def ends_of(accesses: Array) -> Array:
    return np.asarray(accesses["address"] + (accesses["repeats"] - 1) * accesses["stride"] + accesses["length"])


class StoredTensor(NamedTuple):
    """A tensor in global memory. Bytes past its end, and the padding of its layout, are in no box."""

    name: str
    axes: TensorAxes
    itemsize: int

    @classmethod
    def by_buffer(cls, recording: Recording) -> dict[int, "StoredTensor"]:
        launch, geometry = recording.launch, recording.kernel.geometry
        return {
            launch.buffers[name].index: cls(name, geometry.axes(name, tuple(argument.shape)), argument.dtype.itemsize)
            for name, argument in launch.program.arguments.items()
            if math.prod(argument.shape)
        }

    @property
    def _pitches(self) -> list[int]:
        shape = self.axes.stored_shape
        return [math.prod(shape[at + 1 :]) for at in range(len(shape))]

    def boxes(self, runs: ByteRuns) -> Shares:
        """Exactly the elements of these bytes."""
        shape, pitches = self.axes.stored_shape, self._pitches
        start, stop = runs.start // self.itemsize, np.minimum(-(-runs.stop // self.itemsize), math.prod(shape))
        edges = [start]  # a run climbs to ever larger whole blocks, and then comes down through ever smaller ones
        for unit, block in zip(pitches[:0:-1], pitches[-2::-1], strict=True):
            edges.append(np.maximum(edges[-1], np.minimum(-(-edges[-1] // block) * block, stop // unit * unit)))
        for unit in pitches:
            edges.append(np.maximum(edges[-1], stop // unit * unit))
        first, end = np.concatenate(edges[:-1]), np.concatenate(edges[1:])
        low, last = (np.stack(np.unravel_index(each[end > first], shape), 1) for each in (first, end - 1))
        low, high = self._in_own_axes(low, last)
        boxes = self._shares(low, high)
        for axis in reversed(range(len(boxes.axes))):
            boxes = boxes.joined(axis)
        return boxes

    def bounds(self, accesses: Array) -> tuple[Array, Array]:
        """A box around each access: its starts and its stops, with a column for each axis."""
        lows, lasts = list[Array](), list[Array]()
        for extent, pitch in zip(self.axes.stored_shape, self._pitches, strict=True):
            unit, period = pitch * self.itemsize, extent * pitch * self.itemsize
            is_outermost = not lows
            first = accesses["address"] if is_outermost else accesses["address"] % period
            step = accesses["stride"] if is_outermost else accesses["stride"] % period
            last = first + (accesses["repeats"] - 1) * step + accesses["length"] - 1
            wraps = (last >= period) & (not is_outermost)
            lows.append(np.where(wraps, 0, first // unit))
            lasts.append(np.where(wraps, extent - 1, last // unit))
        return self._in_own_axes(np.stack(lows, 1), np.stack(lasts, 1))

    def _in_own_axes(self, low: Array, last: Array) -> tuple[Array, Array]:
        shape, weights = self.axes.stored_shape, np.zeros((low.shape[1], len(self.axes.extents)), np.int64)
        for axis, dims in enumerate(self.axes.stored_dims.values()):
            for at, dim in enumerate(dims):
                weights[dim, axis] = math.prod(shape[inner] for inner in dims[at + 1 :])
        extents = list(self.axes.extents.values())
        return np.minimum(low @ weights, extents), np.minimum(last @ weights + 1, extents)

    def listed(self, boxes: Iterable[Ranges]) -> Shares:
        """They may reach outside the tensor."""
        table = np.array([[box[axis] for axis in self.axes.extents] for box in boxes], np.int64)
        table = table.reshape(-1, len(self.axes.extents), 2)
        return self._shares(table[..., 0], table[..., 1])

    def overlap(self, some: Shares, others: Shares) -> Shares:
        start, stop = np.maximum(some.start[:, None], others.start), np.minimum(some.stop[:, None], others.stop)
        return self._shares(start.reshape(-1, len(some.axes)), stop.reshape(-1, len(some.axes)))

    def _shares(self, start: Array, stop: Array) -> Shares:
        is_real = (stop > start).all(axis=1)
        return Shares(self.axes.extents, np.zeros(is_real.sum(), np.int64), start[is_real], stop[is_real])


def each_box(boxes: Shares) -> list[Ranges]:
    return [dict(zip(boxes.axes, zip(start, stop, strict=True), strict=True)) for _, start, stop in boxes]
