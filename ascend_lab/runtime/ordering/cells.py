"""Cuts memory into cells: ranges of bytes that every access covers whole or not at all.

A copy of many rows would make cells for each row. So memory is folded first. Between one end of an access and the
next, the pattern of accesses only repeats, and all but the first repeats are cut out. What holds for the bytes that
are left holds for those that were cut. Folding keeps each byte's place in its 32-byte block.
"""

import itertools

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.hardware.vector_costs import BLOCK_BYTES

SPACE_SHIFT = 42  # each memory and each tensor gets its own range of addresses
_KEPT_PERIODS = 2  # so that a run, or a block, that starts in the first is whole
_RUNS_AT_ONCE = 2**20
_MOST_CELLS = 2**25  # our choice: they take about a gigabyte


def runs_of(start: Array, length: Array, repeats: Array, stride: Array) -> tuple[Array, Array, Array]:
    """Each contiguous run of bytes: its access, start and stop."""
    access = np.repeat(np.arange(len(start)), repeats)
    step = np.arange(len(access)) - (np.cumsum(repeats) - repeats)[access]
    starts = start[access] + step * stride[access]
    return access, starts, starts + length[access]


class Cells:
    """Of accesses that start at these addresses. Cell c is from `edges[c]` to `edges[c + 1]` in the folded memory.

    `start`, `length`, `repeats` and `stride` describe each access there.
    """

    def __init__(self, addresses: Array, accesses: Array) -> None:
        length, repeats, self.stride = (np.ascontiguousarray(accesses[f]) for f in ("length", "repeats", "stride"))
        stops, is_strided = addresses + (repeats - 1) * self.stride + length, repeats > 1
        ends = _distinct(np.concatenate([addresses, stops]))
        periods = _periods(ends, addresses[is_strided], stops[is_strided], self.stride[is_strided])
        cut_periods = np.where(periods > 0, np.diff(ends) // np.maximum(periods, 1) - _KEPT_PERIODS, 0)
        is_cut = cut_periods > 0
        self._periods, self._cut_periods = periods[is_cut], cut_periods[is_cut]
        self._cut_before = np.append(0, np.cumsum(self._periods * self._cut_periods))
        self._cut_ends = ends[1:][is_cut]  # each cut takes the last bytes before an end
        self._seams = self._cut_ends - self._cut_before[1:]

        self.start = self._folded(addresses)
        lost = stops - addresses - (self._folded(stops) - self.start)
        self.length = np.where(is_strided, length, length - lost)
        self.repeats = np.where(is_strided, repeats - lost // np.maximum(self.stride, 1), 1)
        self.edges = self._with_ends_of_runs(self._folded(ends), np.flatnonzero(is_strided))

    def _folded(self, ends: Array) -> Array:
        return np.asarray(ends - self._cut_before[np.searchsorted(self._cut_ends, ends, "right")])

    def address(self, edge: int) -> int:
        """Where an edge was before the folding."""
        place = self.edges[edge]
        return int(place + self._cut_before[np.searchsorted(self._seams, place, "right")])

    def _with_ends_of_runs(self, edges: Array, strided: Array) -> Array:
        shapes = np.stack([self.start[strided], self.length[strided], self.repeats[strided], self.stride[strided]])
        shapes = shapes[:, np.lexsort(shapes)]
        shapes = shapes[:, np.diff(shapes, prepend=-1).any(axis=0)]  # a loop makes the same access many times
        runs, first = np.cumsum(shapes[2]), 0
        while first < len(runs):
            stop = int(np.searchsorted(runs, runs[first] + max(_RUNS_AT_ONCE, len(edges) // 2), "right"))
            edges, first = _distinct(np.concatenate([edges, *runs_of(*shapes[:, first:stop])[1:]])), stop
            if len(edges) > _MOST_CELLS:
                raise ProblemError(
                    f"The kernel's copies cut its tensors into more than {_MOST_CELLS:,} pieces, which is too many to "
                    "check. Scale the problem down, or copy longer rows.",
                    "too_large",
                )
        return edges

    def depths(self, first: int = 0, stop: int | None = None) -> Array:
        """For each cell, how many accesses cover it, of those from `first` to `stop`."""
        changes, stop = np.zeros(len(self.edges), np.int64), len(self.start) if stop is None else stop
        batch_starts = first + np.flatnonzero(np.diff(np.cumsum(self.repeats[first:stop]) // _RUNS_AT_ONCE, prepend=-1))
        for batch in itertools.starmap(slice, itertools.pairwise([*batch_starts, stop])):
            _, starts, stops = runs_of(self.start[batch], self.length[batch], self.repeats[batch], self.stride[batch])
            np.add.at(changes, np.searchsorted(self.edges, starts), 1)
            np.subtract.at(changes, np.searchsorted(self.edges, stops), 1)
        return np.asarray(np.cumsum(changes)[:-1])

    def bytes_in(self, chosen: Array) -> int:
        """How many bytes the chosen cells stand for, with those that were cut out."""
        if not chosen.any():
            return 0
        totals = np.append(0, np.cumsum(np.diff(self.edges) * chosen))

        def before(places: Array) -> Array:
            cell = np.minimum(np.searchsorted(self.edges, places, "right") - 1, len(chosen) - 1)
            return np.asarray(totals[cell] + (places - self.edges[cell]) * chosen[cell])

        in_a_period = before(self._seams) - before(self._seams - self._periods)
        return int(totals[-1] + (in_a_period * self._cut_periods).sum())


def _distinct(values: Array) -> Array:
    """Sorted. `np.unique` hashes first, which is several times slower here."""
    values.sort()
    return np.asarray(values[np.append(values[:1] >= 0, values[1:] != values[:-1])])


def _periods(ends: Array, starts: Array, stops: Array, strides: Array) -> Array:
    """From each end to the next: after how many bytes the strided accesses repeat, or 0 if they do not."""
    widths = np.diff(ends)
    wide = np.flatnonzero(widths > (_KEPT_PERIODS + 1) * BLOCK_BYTES - 1)
    lows, widths = ends[wide], widths[wide]
    periods, is_crossed = np.full(len(wide), BLOCK_BYTES), np.zeros(len(wide), bool)
    order = np.argsort(strides)
    for group in np.split(order, np.flatnonzero(np.diff(strides[order])) + 1) if len(order) else ():
        stride, near = strides[group[0]], slice(*np.searchsorted(lows, [starts[group].min(), stops[group].max()]))
        begun, ended = (np.searchsorted(np.sort(each[group]), lows[near], "right") for each in (starts, stops))
        crossed = near.start + np.flatnonzero(begun > ended)
        factors = stride // np.gcd(periods[crossed], stride)
        fits = factors <= widths[crossed] // periods[crossed]  # if not, the product might not fit 64 bits
        periods[crossed], is_crossed[crossed] = np.where(fits, periods[crossed] * factors, widths[crossed]), True
    by_gap = np.zeros(max(len(ends) - 1, 0), np.int64)
    by_gap[wide[is_crossed]] = periods[is_crossed]
    return by_gap
