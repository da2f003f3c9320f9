"""How much of global memory a simulated launch touches, and which of its re-reads L2 has lost by then."""

import numpy as np

from ascend_lab._util.jit import Array, compiled, jitable
from ascend_lab.hardware.memory import missed_share
from ascend_lab.runtime.launch_log import WRITE, Log
from ascend_lab.runtime.ordering.cells import SPACE_SHIFT, Cells

_PROBES = 509  # our choice. A prime, so that they do not line up with a tensor's rows
_FEW_RUNS = 2**14  # our choice: uniting their accesses would save nothing
_GOLDEN = (5**0.5 - 1) / 2


def distinct_bytes(log: Log, accesses: Array, tasks: Array, scale: float) -> int:
    """`tasks` is by access, and each stands for `scale`. One that was not simulated adds what a later one did."""
    total = 0
    for index in np.unique(accesses["buffer"]).tolist():
        is_own = accesses["buffer"] == index
        own, users = accesses[is_own], tasks[is_own]
        known_bytes, count = covered_bytes(own), len(np.unique(users))
        more_bytes = known_bytes * (scale - 1)
        if scale > 1 and count > 1:
            more_bytes = (known_bytes - covered_bytes(own[users == users[0]])) / (count - 1) * count * (scale - 1)
        total += min(round(known_bytes + more_bytes), log.buffers[index].length)
    return total


def covered_bytes(accesses: Array) -> int:
    accesses = united_if_long(accesses)
    cells = Cells(np.ascontiguousarray(accesses["address"]), accesses)
    return cells.bytes_in(cells.depths() > 0)


def united_if_long(accesses: Array) -> Array:
    return united(accesses) if accesses["repeats"].sum() > max(_FEW_RUNS, 4 * len(accesses)) else accesses


def united(accesses: Array) -> Array:
    """The same bytes in fewer accesses: tiles that meet are made one, side by side and then one above the other."""
    start, length, repeats, stride = (accesses[name] for name in ("address", "length", "repeats", "stride"))
    for _ in range(2):
        start, length, repeats, stride = joined_ranges(start, length, repeats, np.where(repeats > 1, stride, 0))
        meet = stride <= length
        length, repeats = length + meet * (repeats - 1) * stride, np.where(meet, 1, repeats)
        stride = np.where(meet, length, stride)
        row, repeats, left, length, stride = joined_ranges(start // stride, repeats, start % stride, length, stride)
        start = row * stride + left
        length, repeats = np.where(stride == length, length * repeats, length), np.where(stride == length, 1, repeats)
    tiles = np.zeros(len(start), accesses.dtype)
    tiles["address"], tiles["length"], tiles["repeats"], tiles["stride"] = start, length, repeats, stride
    return tiles


def joined_ranges(start: Array, length: Array, *keys: Array) -> tuple[Array, ...]:
    """Ranges that meet are made one, if all their keys agree."""
    order = np.lexsort([start, *keys])
    start, end, table = start[order], (start + length)[order], np.stack(keys)[:, order]
    opens = np.asarray(np.diff(table, prepend=-1).any(axis=0))
    rising, group = np.argsort(end, kind="stable"), np.cumsum(opens) * len(end)
    rank = np.empty_like(rising)
    rank[rising] = np.arange(len(end))
    end = end[rising[np.maximum.accumulate(group + rank) - group]]  # the furthest so far with these keys
    opens[1:] |= start[1:] > end[:-1]
    return start[opens], end[np.roll(opens, -1)] - start[opens], *table[:, opens]


def evenly_spread(total: int | Array, count: int = _PROBES, which: Array | None = None) -> Array:
    """One number below `total` from each of `count` equal stretches, in no regular pattern. By default, all of them."""
    which = np.arange(count) if which is None else which
    return np.asarray((which + which * _GOLDEN % 1) * (total / count)).astype(np.int64)


def probed_places(accesses: Array, starts: Array, moved_bytes: Array) -> Array:
    """Where each access is after it has moved so many bytes, sorted."""
    row, within = np.divmod(moved_bytes, accesses["length"])
    return np.sort(starts + row * accesses["stride"] + within)


def missed_rereads_bytes(accesses: Array, cores: Array, touched_bytes: int, l2_bytes: float) -> float:
    """Follows a few hundred of the touched bytes through the launch. `cores` is by access.

    The bytes that are touched between two uses of one say whether L2 still has it.
    """
    if not missed_share(l2_bytes, float(touched_bytes)):
        return 0.0
    starts, sizes = (
        (accesses["buffer"] << SPACE_SHIFT) + accesses["address"],
        accesses["length"] * accesses["repeats"],
    )
    ends = np.cumsum(sizes)
    places = evenly_spread(ends[-1])  # over all the bytes that are moved
    chosen = np.searchsorted(ends, places, "right")
    probes = probed_places(accesses[chosen], starts[chosen], places - (ends - sizes)[chosen])

    # The cores move their bytes side by side.
    by_core = np.argsort(cores, kind="stable")
    before = np.cumsum(sizes[by_core]) - sizes[by_core]
    in_time = by_core[np.argsort(before - before[np.searchsorted(cores[by_core], cores[by_core])], kind="stable")]
    return missed_bytes(accesses[in_time], starts[in_time], probes, float(touched_bytes), l2_bytes)


@compiled
def missed_bytes(accesses: Array, starts: Array, probes: Array, touched_bytes: float, l2_bytes: float) -> float:
    """Of the re-reads among these accesses, which are in the order of time."""
    uses = np.zeros(len(probes))
    for index in range(len(accesses)):
        uses[_probes_in(accesses, starts, index, probes)] += 1
    bytes_each = touched_bytes / uses / np.sum(1 / uses)  # a byte that is moved often is chosen as often
    last_use, missed = np.full(len(probes), -1), 0.0
    for index in range(len(accesses)):
        met = _probes_in(accesses, starts, index, probes)
        for probe in met:
            if last_use[probe] >= 0 and accesses[index].mode < WRITE:
                span_bytes = np.sum(bytes_each * (last_use >= last_use[probe]))
                missed += bytes_each[probe] * missed_share(l2_bytes, span_bytes)
        last_use[met] = index
    return missed


@jitable
def _probes_in(accesses: Array, starts: Array, index: int, probes: Array) -> Array:
    access, start = accesses[index], starts[index]
    end = start + (access.repeats - 1) * access.stride + access.length
    near = np.arange(np.searchsorted(probes, start), np.searchsorted(probes, end))
    return near if access.repeats == 1 else near[(probes[near] - start) % access.stride < access.length]
