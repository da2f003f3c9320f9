"""What each core writes of one output. It is kept by copy, since the rows of all copies can be many millions."""

from collections.abc import Collection, Sequence
from functools import cached_property
from typing import Self

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.simulated.footprint import joined_ranges, united_if_long
from ascend_lab.runtime.ordering.cells import Cells, runs_of

_MOST_RUNS = 2**18  # our choice: more are not listed one by one


class Writes:
    """`accesses` are from a log, and `cores` has the core of each. The tensor has `size` elements."""

    def __init__(self, accesses: Array, cores: Array, size: int, itemsize: int) -> None:
        self.accesses, self.cores, self.size, self.itemsize = accesses, cores, size, itemsize

    @classmethod
    def end_to_end(cls, parts: Sequence[Self]) -> Self:
        """As if the tensors were one."""
        moved, size = [], 0
        for part in parts:
            accesses = part.accesses.copy()
            start, accesses["length"], _, accesses["stride"] = part._in_elements()
            accesses["length"] = np.clip(part.size - start, 0, accesses["length"])
            accesses["address"], size = size + start, size + part.size
            moved.append(accesses)
        return cls(np.concatenate(moved), np.concatenate([part.cores for part in parts]), size, 1)

    def of_ranges(self, ranges: Array) -> Array:
        """Accesses to this tensor, from a start and a stop in elements for each."""
        accesses = np.zeros(len(ranges), self.accesses.dtype)
        accesses["address"], accesses["length"] = ranges[:, 0] * self.itemsize, np.diff(ranges)[:, 0] * self.itemsize
        accesses["repeats"] = 1
        return accesses

    def gaps(self, due: Array | None = None) -> tuple[int, int]:
        """How many elements nobody writes, and the first of them. With `due`, only among those accesses."""
        whole = self.of_ranges(np.array([[0, self.size]]))  # it gives the cells the tensor's two ends
        own = united_if_long(self.accesses)
        accesses = np.concatenate([whole, *([] if due is None else [united_if_long(due)]), own])
        cells, first_own = Cells(accesses["address"], accesses), len(accesses) - len(own)
        is_gap = (cells.depths(first_own) == 0) & (cells.edges[:-1] < cells.length[0])
        if due is not None:
            is_gap &= cells.depths(1, first_own) > 0
        if not is_gap.any():
            return 0, 0
        return cells.bytes_in(is_gap) // self.itemsize, cells.address(int(is_gap.argmax())) // self.itemsize

    def _in_elements(self) -> tuple[Array, Array, Array, Array]:
        """The start, length, repeats and stride of each copy. An element that is written in part counts."""
        start, length, repeats, stride = (self.accesses[name] for name in ("address", "length", "repeats", "stride"))
        first = start // self.itemsize
        return first, -(-(start + length) // self.itemsize) - first, repeats, stride // self.itemsize

    @cached_property
    def shares(self) -> Shares:
        """Ranges of flat elements. If those are too many, boxes of the rows that most copies step over."""
        start, length, repeats, stride = self._in_elements()
        if repeats.sum() > max(_MOST_RUNS, 4 * len(repeats)):
            return self._boxes(start, length, repeats, stride)
        access, starts, stops = runs_of(start, length, repeats, stride)
        starts, lengths, cores = joined_ranges(starts, stops - starts, self.cores[access])
        rows = np.stack([cores, starts, np.minimum(starts + lengths, self.size)], 1)
        return Shares.from_rows({"element": self.size}, rows[rows[:, 1] < rows[:, 2]])

    def _boxes(self, start: Array, length: Array, repeats: Array, stride: Array) -> Shares:
        """A copy that is no box of those rows gets the whole rows that it reaches."""
        strides, which = np.unique(stride, return_inverse=True)
        width = max(int(strides[np.bincount(which, repeats - 1).argmax()]), 1)
        height, (top, left) = -(-self.size // width), np.divmod(start, width)
        bottom = np.minimum(-(-(start + (repeats - 1) * stride + length) // width), height)
        is_box = ((stride == width) | (repeats == 1)) & (left + length <= width)
        rows = np.stack([self.cores, np.where(is_box, left, 0), np.where(is_box, left + length, width), top, bottom], 1)
        return Shares.from_rows({"column": width, "row": height}, rows[top < bottom]).joined(axis=1).joined(axis=0)

    def owners(self, cores: Collection[int]) -> Array:
        """For each flat element: the last of these cores to write it, or -1."""
        chosen = np.isin(self.cores, list(cores))
        start, length, repeats, stride = (each[chosen] for each in self._in_elements())
        owners = np.full(int((start + (repeats - 1) * stride + length).max(initial=self.size)), -1, np.int16)
        for core, first, count, rows, step in np.stack(
            [self.cores[chosen], start, length, repeats, stride], 1
        ).tolist():
            strides = (step * owners.itemsize, owners.itemsize)
            np.ndarray((rows, count), owners.dtype, owners, first * owners.itemsize, strides)[:] = core
        return owners[: self.size]
