"""The description of a launch that every kernel fills in: buffers, shares, per-core load and score."""

import functools
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord, jitable
from ascend_lab.hardware.costs import Machine, launch_ns

# By the kind of core, in the order of a score's `memory_used_bytes`. The main one is first.
CORE_MEMORIES = {"vector": ("UB",), "cube": ("L1", "L0A", "L0B", "L0C", "BT")}
CORE_MEMORIES["mix"] = (*CORE_MEMORIES["cube"], *CORE_MEMORIES["vector"])

# A score's `bottleneck` is one of these, or past them the index of a pipe. Entry 0 is for illegal tilings.
BOTTLENECKS = ("", "launch", "bandwidth", "latency")
_LAUNCH, _BANDWIDTH, _LATENCY, _FIRST_PIPE = 1, 2, 3, 4
_BINDING_SHARE = 0.5  # our choice: a pipe or the bandwidth is the bottleneck only if it takes this much of the time


class BufferUse(NamedTuple):
    """One allocation on the chip. The live bytes are the part of each copy that the kernel really uses."""

    name: str
    memory: str
    copies: int
    bytes_each: int
    live_bytes_each: int
    address: int | None = None


class Quantity(NamedTuple):
    """An exact count, for the launch or for each core."""

    values: Array | float
    long_name: str
    units: str = ""


def traffic_bytes(counts: Mapping[str, Quantity]) -> Array:
    """What each core reads and writes."""
    return np.asarray(counts["gm_read_bytes"].values + counts["gm_write_bytes"].values)


class Contention(NamedTuple):
    """How a launch's cores meet in L2, for a kernel whose copies are strided or shared."""

    charged_bytes: Array  # by core, as in `Burden`
    sharers: Mapping[str, float]  # by tensor: how many cores read one address of it at the same time
    unshared_read_bytes: float  # of the launch, with what cores read at the same time counted once


class Rates(NamedTuple):
    """What copies cost in a launch that was simulated on all its cores."""

    machine: Machine  # with the loads that miss L2 in its links
    ns_per_byte: Array  # by phase
    sharers: Mapping[str, float]  # by tensor: the mean over its bytes read, as in `Contention`


@dataclass(frozen=True)
class Load:
    """One tiling's score, and what each core does. Where the score is not `counted` the rest is zero."""

    score: ArrayRecord
    core_time_ns: Array
    pipe_time_ns: Array
    quantities: dict[str, Quantity]
    reloaded_bytes: float = 0.0  # re-reads that are predicted to miss L2
    # Of an illegal launch that was simulated to its end, with its time. It is only for showing: `score` is for rating.
    faulty_score: ArrayRecord | None = None
    contention: Contention | None = None
    machine: Machine | None = None  # if it follows from the bytes that a simulated launch touched
    rates: Rates | None = None


@dataclass(frozen=True)
class Shares:
    """Half-open boxes of the output, each computed by one core. A core may have several, or none."""

    axes: dict[str, int]  # name and extent; a work map puts the first half across and the rest up
    core: Array
    start: Array  # (share, axis)
    stop: Array

    @classmethod
    def from_rows(cls, axes: dict[str, int], rows: Iterable[Iterable[int]] | Array) -> Self:
        """Each row is a core, then a start and a stop for each axis."""
        table = np.array(rows, np.int64).reshape(-1, 1 + 2 * len(axes))
        return cls(axes, table[:, 0], table[:, 1::2], table[:, 2::2])

    def of_cores(self, cores: Collection[int]) -> Self:
        chosen = np.isin(self.core, list(cores))
        return type(self)(self.axes, self.core[chosen], self.start[chosen], self.stop[chosen])

    def within(self, box: Iterable[slice]) -> Self:
        """The parts of the shares that lie in a box, which has a slice for each axis."""
        low, high = np.array([(part.start, part.stop) for part in box]).T
        kept = np.ones(len(self.core), bool)
        for start, stop, first, end in zip(self.start.T, self.stop.T, low, high, strict=True):
            kept &= np.maximum(start, first) < np.minimum(stop, end)
        return type(self)(self.axes, self.core[kept], self.start[kept].clip(min=low), self.stop[kept].clip(max=high))

    def joined(self, axis: int) -> Self:
        """Sorted by core, with a core's shares made one wherever they adjoin along this axis."""
        rest = np.column_stack([self.core, np.delete(self.start, axis, 1), np.delete(self.stop, axis, 1)])
        order = np.lexsort([self.start[:, axis], *rest.T[::-1]])
        rest, start, stop = rest[order], self.start[order], self.stop[order]
        apart = (rest[1:] != rest[:-1]).any(axis=1) | (start[1:, axis] != stop[:-1, axis])  # each from the next
        first, last = np.ones((2, len(order)), bool)  # of each run of adjoining shares
        first[1:] = last[:-1] = apart
        return type(self)(self.axes, rest[first, 0], start[first], stop[last])

    def bounds(self) -> list[slice]:
        """The smallest box that holds every share."""
        if not len(self.core):
            return [slice(0, 0)] * len(self.axes)
        return list(map(slice, self.start.min(0).tolist(), self.stop.max(0).tolist()))

    def __iter__(self) -> Iterator[tuple[int, list[int], list[int]]]:
        return zip(self.core.tolist(), self.start.tolist(), self.stop.tolist(), strict=True)


def lay_out(buffers: list[BufferUse]) -> list[int]:
    """Each buffer's address: its own if it has one, or else the end of the one before it in its memory."""
    cursors: Counter[str] = Counter()
    addresses = []
    for buffer in buffers:
        addresses.append(cursors[buffer.memory] if buffer.address is None else buffer.address)
        cursors[buffer.memory] = addresses[-1] + buffer.copies * max(buffer.bytes_each, 0)
    return addresses


@functools.cache
def score_type(memories: int) -> np.dtype[np.void]:
    """All that a sweep keeps of one point. A tiling is `counted` if the kernel's loops are defined for it."""
    return np.dtype(
        [
            ("time_us", np.float64),
            ("imbalance", np.float64),  # the slowest core's time over the mean
            ("gm_read_bytes", np.float64),
            ("gm_write_bytes", np.float64),
            ("memory_used_bytes", np.float64, (memories,)),
            ("active_cores", np.int32),
            ("reason", np.uint8),  # the first broken rule, or 0
            ("bottleneck", np.uint8),  # see BOTTLENECKS
            ("counted", np.bool_),
        ],
        align=True,
    )


@jitable
def start_score(score: ArrayRecord, reason: int, counted: bool) -> None:
    """Clears a score. It has no time until `finish_score`, and its traffic is ready to be added to."""
    score.reason = reason
    score.counted = counted
    score.time_us = score.imbalance = np.nan
    score.gm_read_bytes = score.gm_write_bytes = 0.0 if counted else np.nan
    score.active_cores = score.bottleneck = 0


@jitable
def finish_score(
    score: ArrayRecord,
    machine: Machine,
    blocks: int,
    mean_core_ns: float,
    slowest_core_ns: float,
    slowest_pipes_ns: Array,
    slowest_bandwidth_ns: float,
) -> None:
    """Times a legal tiling from its slowest core: its own time, its pipes' and its bandwidth floor."""
    if score.reason:
        return
    starting_ns = launch_ns(machine, blocks)
    score.time_us = (starting_ns + slowest_core_ns) / 1000
    score.imbalance = slowest_core_ns / mean_core_ns if mean_core_ns > 0 else 1.0
    busiest = 0
    for pipe in range(len(slowest_pipes_ns)):
        if slowest_pipes_ns[pipe] > slowest_pipes_ns[busiest]:
            busiest = pipe
    busiest_pipe_ns, binding_ns = slowest_pipes_ns[busiest], _BINDING_SHARE * slowest_core_ns
    if starting_ns > slowest_core_ns:
        score.bottleneck = _LAUNCH
    elif slowest_bandwidth_ns >= busiest_pipe_ns and slowest_bandwidth_ns >= binding_ns:
        score.bottleneck = _BANDWIDTH
    elif busiest_pipe_ns < binding_ns:  # every pipe mostly waits
        score.bottleneck = _LATENCY
    else:
        score.bottleneck = _FIRST_PIPE + busiest


@jitable
def first_rule(broken: int) -> int:
    """The lowest rule in a bit mask of broken rules, or 0 if there is none."""
    rule = 0
    while broken and not broken >> rule & 1:
        rule += 1
    return rule
