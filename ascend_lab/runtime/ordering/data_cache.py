"""The data cache behind `get_value` and `set_value` on global memory.

Each core has its own. It loads a whole line at the first use, and writes the whole line back at some time up to its
clean, or up to the kernel's end. Copies go past it.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.architecture import CACHE_LINE_BYTES
from ascend_lab.runtime.launch_log import ATOMIC, READ, WRITE, Kind, Log

OVERWRITTEN, NOT_CLEANED, OLD_COPY = range(3)
_NEVER = 2**62  # as an entry


class Doubt(NamedTuple):
    """A fault, unless entry `first` is done before entry `second` starts. `earlier` and `later` are accesses."""

    first: int
    second: int
    kind: int
    earlier: int
    later: int
    line: int  # its address
    loading: int = -1  # the access that brought the line into the cache, if `later` is a scalar access


@dataclass(eq=False)
class _Cached:
    """One stay of a line in one task's cache."""

    task: int
    loading: int  # an access
    loaded: int  # an entry, like `cleaned`
    cleaned: int = _NEVER
    setting: int = -1  # its first `set_value`


@dataclass(eq=False)
class _Change:
    mask: int  # a bit for each byte of the line that no later change has replaced
    access: int
    entry: int
    cached: _Cached | None  # None for a copy

    @property
    def arrival(self) -> int:
        """The entry that puts it in global memory."""
        return self.entry if self.cached is None else self.cached.cleaned


@dataclass
class _Line:
    changes: list[_Change] = field(default_factory=list)
    last_changed: _Cached | None = None

    def record(self, change: _Change) -> None:
        for each in self.changes:
            each.mask &= ~change.mask
        self.changes = [*(each for each in self.changes if each.mask), change]


def cache_doubts(
    log: Log, entries: Array, kinds: Array, accesses: Array, addresses: Array, bases: Array
) -> list[Doubt]:
    """`accesses` are those to tensors that someone writes. Their `addresses` start from each buffer's in `bases`."""
    in_gm = np.array([buffer.space.memory == "GM" for buffer in log.buffers], bool)[accesses["buffer"]]
    is_scalar = in_gm & (kinds == Kind.SCALAR)[accesses["entry"]]
    if not is_scalar.any():
        return []
    used_lines = np.unique(addresses[is_scalar] // CACHE_LINE_BYTES * CACHE_LINE_BYTES)
    stops = addresses + (accesses["repeats"] - 1) * accesses["stride"] + accesses["length"]
    lows, highs = np.searchsorted(used_lines, addresses - CACHE_LINE_BYTES, "right"), np.searchsorted(used_lines, stops)
    chosen = np.flatnonzero(lows < highs)

    model, cleans = _CacheModel(), list(reversed(log.cleans))
    columns = (chosen, addresses[chosen], lows[chosen], highs[chosen], is_scalar[chosen], accesses[chosen])
    tasks = entries["block"][accesses["entry"][chosen]].tolist()
    for task, access, address, low, high, scalar, row in zip(tasks, *(each.tolist() for each in columns), strict=True):
        entry, _, _, length, repeats, stride, mode = row
        while cleans and cleans[-1].entry < entry:
            clean = cleans.pop()
            line = None if clean.buffer is None else int(bases[clean.buffer.index]) + clean.address
            model.clean(clean.task, clean.entry, line)
        for line, mask in _masks(used_lines[low:high], address, length, repeats, stride):
            if scalar:
                model.use(task, access, entry, line, mask, mode >= WRITE)
            else:
                model.copy(access, entry, line, mask, mode)
    return model.doubts


def _masks(lines: Array, address: int, length: int, repeats: int, stride: int) -> Iterator[tuple[int, int]]:
    """The lines that an access touches, each with a bit for each byte."""
    if repeats > 1:
        first_runs = np.maximum((lines - address - length) // stride + 1, 0)
        lines = lines[address + first_runs * stride < lines + CACHE_LINE_BYTES]
    step = stride if repeats > 1 else length
    for line in lines.tolist():
        mask, first = 0, address + max((line - address - length) // step + 1, 0) * step
        for start in range(first - line, min(address + repeats * step - line, CACHE_LINE_BYTES), step):
            mask |= (1 << min(start + length, CACHE_LINE_BYTES)) - (1 << max(start, 0))
        yield line, mask


class _CacheModel:
    """Takes the accesses in the order of the log, and notes the order that each needs."""

    def __init__(self) -> None:
        self.doubts: list[Doubt] = []
        self._lines: defaultdict[int, _Line] = defaultdict(_Line)
        self._caches: defaultdict[int, dict[int, _Cached]] = defaultdict(dict)  # by task, then by line

    def clean(self, task: int, entry: int, address: int | None) -> None:
        cache = self._caches[task]
        for line in list(cache) if address is None else [address - address % CACHE_LINE_BYTES]:
            if line in cache:
                cache.pop(line).cleaned = entry

    def use(self, task: int, access: int, entry: int, address: int, mask: int, sets: bool) -> None:
        line, cache = self._lines[address], self._caches[task]
        cached = cache.get(address) or cache.setdefault(address, _Cached(task, access, entry))
        if sets and cached.setting < 0:  # the whole line will go back, so all of it must be new
            cached.setting, line.last_changed = access, cached
            for change in line.changes:
                doubt = Doubt(
                    change.arrival, cached.loaded, OVERWRITTEN, change.access, access, address, cached.loading
                )
                self.doubts.append(doubt)
        if sets:
            line.record(_Change(mask, access, entry, cached))
            return
        for change in line.changes:
            if change.mask & mask and change.cached is not cached:
                kind = NOT_CLEANED if change.arrival == _NEVER or cached.loading == access else OLD_COPY
                if change.cached is not None or kind == OLD_COPY:  # else it is a plain race, or nothing
                    doubt = Doubt(change.arrival, cached.loaded, kind, change.access, access, address, cached.loading)
                    self.doubts.append(doubt)

    def copy(self, access: int, entry: int, address: int, mask: int, mode: int) -> None:
        line = self._lines[address]
        for change in line.changes if mode == READ or mode >= ATOMIC else ():
            if change.mask & mask and change.cached is not None:
                self.doubts.append(Doubt(change.arrival, entry, NOT_CLEANED, change.access, access, address))
        if mode >= WRITE:
            if cached := line.last_changed:
                self.doubts.append(Doubt(cached.cleaned, entry, OVERWRITTEN, cached.setting, access, address))
            line.record(_Change(mask, access, entry, None))
