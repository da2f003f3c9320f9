"""Follows the unwritten bytes of UB that a kernel reads, to tell padding from a fault.

Real kernels round their counts up, so they often compute on lanes that nothing wrote. That is harmless while their
results stay in UB. Each such byte has a mark, which names the line that read it. Marks move as the data do. An
instruction that does not say how it moves them is taken to let them out.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.launch_log import ENTRY, PEEK, WRITE, Log, Space, ValuesNeeded

_ENTRY_FIELDS = ENTRY.names or ()
_MOST_MARKS = 255
_LEAST_BYTES = 2**19  # more than any UB has


def marks_of(elements: Array) -> Array:
    """One mark for each element, from an array that holds the marks of their bytes."""
    return np.asarray(np.ascontiguousarray(elements)[..., None].view(np.uint8).max(-1))


def as_elements(marks: Array, dtype: np.dtype[Any]) -> Array:
    """The reverse of `marks_of`."""
    return np.repeat(np.asarray(marks)[..., None], dtype.itemsize, -1).view(dtype)[..., 0]


def merged_marks(*marks: Array) -> Array:
    """Those of a result. Where two meet, one of the two lines is enough to name."""
    return functools.reduce(np.maximum, marks)


class _Access(NamedTuple):
    entry: int
    buffer: int
    address: int
    length: int
    repeats: int
    stride: int
    mode: int

    @property
    def end(self) -> int:
        return self.address + (self.repeats - 1) * self.stride + self.length

    def bytes_in(self, memory: Array) -> Array:
        return np.ndarray((self.repeats, self.length), memory.dtype, memory, self.address, (self.stride, 1))


class _Shadow:
    """Of one core's UB, by byte."""

    def __init__(self) -> None:
        self.marks, self.is_written = np.zeros(_LEAST_BYTES, np.uint8), np.zeros(_LEAST_BYTES, bool)
        self.clean_bits = np.zeros(_LEAST_BYTES, np.uint8)

    def reach(self, end: int) -> None:
        if end > len(self.marks):
            more = (end // BLOCK_BYTES + 1) * BLOCK_BYTES
            self.marks, self.is_written = np.pad(self.marks, (0, more)), np.pad(self.is_written, (0, more))
            self.clean_bits = np.pad(self.clean_bits, (0, more))

    def unwritten(self, access: _Access) -> Array | None:
        """Which of its bytes are, if any. As in the race checker, the rest of a block that was begun does not count."""
        if access.bytes_in(self.is_written).all():
            return None
        first = access.address // BLOCK_BYTES
        blocks = self.is_written.reshape(-1, BLOCK_BYTES)[first : access.end // BLOCK_BYTES + 1]
        has_value = np.logical_or.accumulate(blocks, axis=1)
        is_unwritten = ~access._replace(address=access.address - first * BLOCK_BYTES).bytes_in(has_value)
        return is_unwritten if is_unwritten.any() else None


class Padding:
    """Reads a log as it grows. With `may_ask_for_values`, a Select may make the kernel run again, with values."""

    def __init__(self, log: Log, may_ask_for_values: bool) -> None:
        self._log, self._accesses_read, self._may_ask_for_values = log, 0, may_ask_for_values
        self._shadows: dict[Space, _Shadow] = defaultdict(_Shadow)
        self._mark_of_site: dict[int, int] = {}
        self._escaped_marks: set[int] = set()

    def harmless_sites(self) -> set[int]:
        """Those that read unwritten bytes of UB, none of which got out."""
        self._catch_up(self._log.count)
        marks = self._mark_of_site.items()
        return {site for site, mark in marks if mark not in self._escaped_marks and mark < _MOST_MARKS}

    def follow(self, move: Callable[[], None], reads_marked_register: bool = False) -> None:
        """For the instruction just issued. While `move` runs, the tensors of UB hold marks in place of values."""
        self._catch_up(self._log.count - 1)
        for accesses in self._next_instructions(self._log.count):
            self._apply(accesses, move, reads_marked_register)

    def chosen(self, of_choices: Array, takes_first: Array | None, first: Array, second: Array | int = 0) -> Array:
        """The marks of a Select's results. `takes_first` is known only in a run with values."""
        if takes_first is not None:
            return np.asarray(np.maximum(of_choices, np.where(takes_first, first, second)))
        if self._may_ask_for_values and np.any((of_choices == 0) & (first != second)):  # it may blank padding out
            raise ValuesNeeded
        return np.asarray(np.maximum(of_choices, np.maximum(first, second)))

    def clean_bits(self, space: Space, address: int, length: int) -> Array:
        """For `move`. Of bytes that Compare wrote: the bits that their marks do not apply to."""
        return self._shadows[space].clean_bits[address : address + length]

    def let_out(self, marks: Array) -> None:
        self._escaped_marks.update(np.unique(marks).tolist())

    def state(self, space: Space) -> tuple[bytes, ...]:
        """All that later instructions on this core could meet."""
        self._catch_up(self._log.count)
        shadow = self._shadows[space]
        return shadow.marks.tobytes(), shadow.is_written.tobytes(), shadow.clean_bits.tobytes()

    def forget(self, space: Space) -> None:
        """For a core that has ended."""
        self._catch_up(self._log.count)
        self._shadows.pop(space, None)

    def _catch_up(self, end_entry: int) -> None:
        for accesses in self._next_instructions(end_entry):
            self._apply(accesses, None)

    def _next_instructions(self, end_entry: int) -> Iterator[list[_Access]]:
        """The accesses to UB of each."""
        table, width, of_one = self._log.accesses, len(_Access._fields), []
        while (at := self._accesses_read * width) < len(table) and table[at] < end_entry:
            access = _Access(*table[at : at + width])
            self._accesses_read += 1
            if self._log.buffers[access.buffer].space.memory == "UB":
                of_one.append(access)
            if of_one and (at + width == len(table) or table[at + width] != access.entry):
                yield of_one
                of_one = []

    def _apply(self, accesses: list[_Access], move: Callable[[], None] | None, must_move: bool = False) -> None:
        space = self._log.buffers[accesses[0].buffer].space
        shadow = self._shadows[space]
        shadow.reach(max(access.end for access in accesses))
        reads, newly_marked = [access for access in accesses if access.mode < WRITE], []
        for access in reads:
            if access.mode != PEEK and (is_unwritten := shadow.unwritten(access)) is not None:
                access.bytes_in(shadow.marks)[is_unwritten] = self._mark_for(access.entry)
                newly_marked.append(access)
        marked = [marks for access in reads if (marks := access.bytes_in(shadow.marks)).any()]
        writes, moves = [access for access in accesses if access.mode >= WRITE], bool(move and (marked or must_move))
        for access in writes:
            access.bytes_in(shadow.clean_bits)[:] = 0
        if move and moves:
            values, space.data = space.data, shadow.marks
            try:
                move()
            finally:
                space.data = values
        else:
            for marks in marked:
                self.let_out(marks)
        for access in writes:
            access.bytes_in(shadow.is_written)[:] = access.mode == WRITE
            if not moves:
                access.bytes_in(shadow.marks)[:] = 0
        for access in (*newly_marked, *writes) if marked else ():  # the next line that reads these gives its own mark
            access.bytes_in(shadow.marks)[~access.bytes_in(shadow.is_written)] = 0

    def _mark_for(self, entry: int) -> int:
        site = self._log.entries[entry * len(_ENTRY_FIELDS) + _ENTRY_FIELDS.index("site")]
        return self._mark_of_site.setdefault(site, min(len(self._mark_of_site) + 1, _MOST_MARKS))
