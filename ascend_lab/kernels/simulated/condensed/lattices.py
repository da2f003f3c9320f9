"""An access within repeats stands for a lattice of accesses, with an axis for each repeat around it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.simulated.footprint import covered_bytes, united
from ascend_lab.runtime.ordering.cells import SPACE_SHIFT

# Our choices. The first keeps a table within a few hundred megabytes.
_MOST_ROWS, _FEW_ROWS = 2**22, 2**17


def ranges_of(first: Array, end: Array) -> tuple[Array, Array]:
    """Every number of each range, and which range it is from."""
    sizes = np.maximum(end - first, 0)
    if sizes.sum(dtype=float) > _MOST_ROWS:
        raise ProblemError(
            f"The kernel's loops make a pattern of more than {_MOST_ROWS:,} pieces in global memory, which is too many "
            "to follow. Use larger tiles, or a smaller problem.",
            "too_large",
        )
    which = np.repeat(np.arange(len(sizes)), sizes)
    return np.arange(len(which)) + (first - np.cumsum(sizes) + sizes)[which], which


class Nesting:
    """Which repeats lie around each entry of a log. `repeats` is a table of `REPEAT`."""

    def __init__(self, repeats: Array, entries: int) -> None:
        self.repeats = repeats
        self.outer_first = np.lexsort([-repeats["end"], repeats["first"]])
        ordered = repeats[self.outer_first]
        self.depths = np.empty(len(repeats), np.int64)  # by repeat
        ended = np.searchsorted(np.sort(ordered["end"]), ordered["first"], "right")
        self.depths[self.outer_first] = np.arange(len(repeats)) - ended
        self.around = np.empty((entries, self.depths.max(initial=-1) + 1), np.int32)  # by entry and depth, or -1
        for depth in range(self.around.shape[1]):
            numbers, changes = np.flatnonzero(self.depths == depth), np.zeros(entries + 1, np.int32)
            changes[repeats["first"][numbers]] += numbers + 1
            changes[repeats["end"][numbers]] -= numbers + 1
            self.around[:, depth] = np.cumsum(changes[:-1]) - 1

    def times(self, counts: Array) -> Array:
        """How often each entry happens, if the repeats have these counts."""
        return np.asarray(np.append(counts, 1)[self.around].prod(axis=1))


@dataclass(frozen=True)
class Lattices:
    """Rows of `ACCESS`. The other fields are by access and depth."""

    accesses: Array
    counts: Array
    steps: Array  # in bytes
    repeats: Array  # the number of the repeat, or -1

    @classmethod
    def of(cls, accesses: Array, nesting: Nesting, advances: Array) -> Self:
        """`advances` is a table of `ADVANCE`."""
        repeats = nesting.around[accesses["entry"]]
        steps = np.zeros(repeats.shape, np.int64)
        steps[advances["access"], nesting.depths[advances["repeat"]]] = advances["step"]
        return cls(accesses, np.append(nesting.repeats["count"], 1)[repeats], steps, repeats)

    def __getitem__(self, chosen: Array) -> Self:
        return type(self)(self.accesses[chosen], self.counts[chosen], self.steps[chosen], self.repeats[chosen])

    def from_depth(self, depth: int) -> Self:
        """Only the first time round each of the repeats further out."""
        return type(self)(self.accesses, self.counts[:, depth:], self.steps[:, depth:], self.repeats[:, depth:])

    @cached_property
    def sizes(self) -> Array:
        """The bytes that one access moves."""
        return np.asarray(self.accesses["length"] * self.accesses["repeats"])

    @cached_property
    def moved_bytes(self) -> int:
        return int((self.sizes * self.counts.prod(axis=1)).sum())

    def starts(self, access: Array, turns: Array) -> Array:
        """Where these accesses are after so many `turns` of each repeat. Each tensor has its own range."""
        first = (self.accesses["buffer"][access] << SPACE_SHIFT) + self.accesses["address"][access]
        return np.asarray(first + (self.steps[access] * turns).sum(axis=1))

    def flattened(self, is_wanted: Array | bool = True) -> Array:
        """Plain accesses that cover the same bytes, each on the entry of its lattice. Those not wanted stay single."""
        return _flattened(self.accesses, self.counts, self.steps * np.reshape(is_wanted, (-1, 1)))

    def covered_bytes(self) -> int:
        """Of one tensor. From the inside out, since the tiles of an inner loop mostly unite to a few."""
        accesses, counts, steps = self.accesses, np.where(self.steps == 0, 1, self.counts), self.steps
        for depth in range(steps.shape[1] - 1, 0, -1):
            # Those that the outer loops move alike may be united. Each such group gets its own range of addresses.
            groups, group = np.unique(np.hstack([counts[:, :depth], steps[:, :depth]]), axis=0, return_inverse=True)
            accesses = accesses.copy()
            accesses["address"] += group << SPACE_SHIFT
            accesses = united(_flattened(accesses, counts[:, depth:], steps[:, depth:]))
            group, accesses["address"] = np.divmod(accesses["address"], 1 << SPACE_SHIFT)
            counts, steps = np.hsplit(groups[group], 2)
        return covered_bytes(_flattened(accesses, counts, steps))

    def holding(self, places: Array) -> tuple[Array, Array, Array]:
        """For each time that an access holds one of these sorted `starts`: that place's number, the access, its turns.

        A repeat in which the access does not move has only its first turn.
        """
        lowest, counts, steps = _axes(self.accesses, self.counts, self.steps)
        lowest, spans = lowest + (self.accesses["buffer"] << SPACE_SHIFT), steps * (counts - 1)
        room = spans.sum(axis=1) + self.accesses["length"]
        place, access = ranges_of(np.searchsorted(places, lowest), np.searchsorted(places, lowest + room))
        rest, turns = places[place] - lowest[access], np.zeros((len(access), counts.shape[1]), np.int64)
        for axes in np.argsort(-steps, axis=1).T:
            room = room - spans[np.arange(len(axes)), axes]
            step, count = np.maximum(steps[access, axes[access]], 1), counts[access, axes[access]]
            first, end = np.maximum((rest - room[access]) // step + 1, 0), np.minimum(rest // step + 1, count)
            turn, row = ranges_of(first, end)
            place, access, rest, turns = place[row], access[row], rest[row] - turn * step[row], turns[row]
            turns[np.arange(len(row)), axes[access]] = turn
        return place, access, np.where(self.steps[access] < 0, self.counts[access] - 1 - turns[:, :-1], turns[:, :-1])


def _axes(accesses: Array, counts: Array, steps: Array) -> tuple[Array, Array, Array]:
    """The lowest address, and the counts and steps with an access's own runs as the last axis. None goes down."""
    counts = np.column_stack([counts, accesses["repeats"]])
    steps = np.column_stack([steps, accesses["stride"]]) * (counts > 1)
    lowest = accesses["address"] + np.minimum(steps * (counts - 1), 0).sum(axis=1)
    return lowest, np.where(steps == 0, 1, counts), np.abs(steps)


def _flattened(accesses: Array, counts: Array, steps: Array) -> Array:
    moves = np.asarray(steps.any(axis=1))
    if not moves.any():
        return accesses
    moving = accesses[moves]
    (lowest, counts, steps), rows = _axes(moving, counts[moves], steps[moves]), np.arange(len(moving))
    order, lengths = np.argsort(steps, axis=1), moving["length"].copy()
    counts, steps = np.take_along_axis(counts, order, 1), np.take_along_axis(steps, order, 1)
    for axis in range(counts.shape[1]):
        meet = steps[:, axis] <= lengths
        lengths += meet * (counts[:, axis] - 1) * steps[:, axis]
        counts[meet, axis] = 1
        for outer in range(axis + 1, counts.shape[1]):
            goes_on = (counts[:, axis] > 1) & (steps[:, outer] == counts[:, axis] * steps[:, axis])
            counts[goes_on, axis] *= counts[goes_on, outer]
            counts[goes_on, outer] = 1

    # One axis stays, as the runs. A copy's own is best, since cells fold well where all have one stride.
    is_own = (steps == moving["stride"][:, None]) & (counts > 1)
    kept = np.where(is_own.any(axis=1), is_own.argmax(axis=1), counts.argmax(axis=1))
    if (counts.prod(axis=1, dtype=float) / counts[rows, kept]).sum() > _FEW_ROWS:
        kept = counts.argmax(axis=1)
    moved = moving.copy()
    moved["address"], moved["length"] = lowest, lengths
    moved["repeats"], moved["stride"] = counts[rows, kept], steps[rows, kept]
    counts[rows, kept] = 1

    pieces = np.ones(len(moves), np.int64)
    pieces[moves] = counts.prod(axis=1)
    number, lattice = ranges_of(np.zeros_like(rows), pieces[moves])
    moved = moved[lattice]
    moved["address"] += (turns_of(number, counts[lattice]) * steps[lattice]).sum(axis=1)
    flat = np.repeat(accesses, pieces)
    flat[np.repeat(moves, pieces)] = moved
    return flat


def turns_of(numbers: Array, counts: Array) -> Array:
    """The turn of each repeat, for the nth access of a lattice."""
    turns = np.empty_like(counts)
    for depth in reversed(range(counts.shape[1])):
        numbers, turns[:, depth] = np.divmod(numbers, counts[:, depth])
    return turns


class LinedUp:
    """All accesses of some lattices in the order in which they happen, each as long as its `measure`."""

    def __init__(self, lattices: Lattices, measures: Array) -> None:
        own, depths = np.arange(len(measures)), lattices.counts.shape[1]
        self._steps, self._openers = np.zeros((2, len(own), depths), np.int64)
        self.firsts, opener = np.zeros(len(own), np.int64), np.zeros(len(own), np.int64)
        before = np.append(0, np.cumsum(measures * lattices.counts.prod(axis=1)))
        self.total = int(before[-1])
        for depth, repeats in enumerate(lattices.repeats.T):
            opens = (repeats < 0) | (np.diff(repeats, prepend=-1) != 0)
            edges, group = np.append(np.flatnonzero(opens), len(own)), np.cumsum(opens) - 1
            self.firsts += before[edges[group]] - before[opener]
            self._openers[:, depth] = opener = edges[group]
            before = np.append(0, np.cumsum(measures * lattices.counts[:, depth + 1 :].prod(axis=1)))
            self._steps[:, depth] = before[edges[group + 1]] - before[opener]
        self.firsts += before[own] - before[opener]

    def places(self, access: Array, turns: Array) -> Array:
        return np.asarray(self.firsts[access] + (self._steps[access] * turns).sum(axis=1))

    def at(self, places: Array) -> tuple[Array, Array, Array]:
        """The access at each place, its turns, and how far into it the place is."""
        turns = np.empty((len(places), self._steps.shape[1]), np.int64)
        for depth in range(turns.shape[1]):
            access = np.searchsorted(self.firsts, places, "right") - 1
            step = self._steps[access, depth]
            turns[:, depth] = (places - self.firsts[self._openers[access, depth]]) // step
            places = places - turns[:, depth] * step
        access = np.searchsorted(self.firsts, places, "right") - 1
        return access, turns, places - self.firsts[access]
