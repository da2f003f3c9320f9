"""Turns a log into times: when each instruction starts and ends on its pipe."""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable
from ascend_lab.hardware.costs import (
    Machine,
    bookkeeping_ns,
    copy_ns,
    l1_read_ns,
    mmad_ns,
    sync_all_ns,
    vector_ns,
    zero_fill_ns,
)
from ascend_lab.runtime.architecture import MTE2, PIPES, S
from ascend_lab.runtime.log import Kind

_PIPE_COUNT = len(PIPES)


class Timeline(NamedTuple):
    """By entry. A copy's pipe is free at `end_ns`, and its data have arrived at `done_ns`."""

    start_ns: Array
    end_ns: Array
    done_ns: Array
    busy_ns: Array  # without any wait for the core's share of the bandwidth
    core_ns: Array  # by core


def schedule(entries: Array, kinds: Array, machine: Machine, shared: Array, cores: int) -> Timeline:
    """`kinds` is by entry. `shared` is the cost of a byte of global memory before each SyncAll and after the last."""
    timeline = Timeline(*np.zeros((4, len(entries))), np.zeros(cores))  # type: ignore[call-arg]
    _schedule(entries, kinds, machine, shared, int(entries["block"].max(initial=0)) + 1, timeline)
    return timeline


@compiled
def _schedule(entries: Array, kinds: Array, machine: Machine, shared: Array, blocks: int, timeline: Timeline) -> None:
    """A stretch runs up to a block's next barrier over all pipes, and starts with every pipe idle."""
    core_ns, passed, release_ns = timeline.core_ns, np.zeros(blocks, np.int64), np.zeros(len(shared) + 1)
    following, gate = np.empty(len(entries), np.int64), np.empty(len(entries), np.int64)
    first = 0
    while first < len(entries):
        block, end = entries[first].block, first
        while end < len(entries) and entries[end].block == block and kinds[end] < Kind.BARRIER_ALL:
            end += 1
        core, epoch = block % len(core_ns), passed[block]
        begin_ns = max(core_ns[core], release_ns[epoch])
        core_ns[core] = _stretch(
            entries, kinds, machine, shared[epoch], first, end, begin_ns, following, gate, timeline
        )
        if end < len(entries) and entries[end].block == block:
            timeline.start_ns[end] = timeline.end_ns[end] = timeline.done_ns[end] = core_ns[core]
            if kinds[end] == Kind.SYNC_ALL:
                passed[block] += 1
                release_ns[epoch + 1] = max(release_ns[epoch + 1], core_ns[core] + sync_all_ns(machine))
            end += 1
        first = end


@jitable
def _stretch(
    entries: Array,
    kinds: Array,
    machine: Machine,
    shared: float,
    first: int,
    end: int,
    begin_ns: float,
    following: Array,
    gate: Array,
    timeline: Timeline,
) -> float:
    """Takes the entries in order of starting time, each pipe's in their own order. Returns when all are done."""
    done_ns, cursor = timeline.done_ns, np.full(_PIPE_COUNT, end)
    for index in range(end - 1, first - 1, -1):
        following[index], cursor[entries[index].pipe] = cursor[entries[index].pipe], index
    scalar = -1  # the scalar pipe issues everything, so nothing starts before its last entry is done
    for index in range(first, end):
        gate[index], done_ns[index] = scalar, -1.0
        scalar = index if entries[index].pipe == S else scalar

    free_ns, drained_ns = np.full(_PIPE_COUNT, begin_ns), np.full(_PIPE_COUNT, begin_ns)
    port_ns = np.full(2, begin_ns)  # until when the writes, and the reads, use the core's share of the bandwidth
    for _ in range(end - first):
        pipe, start = -1, np.inf
        for candidate in range(_PIPE_COUNT):
            index = cursor[candidate]
            if index < end:
                issued = done_ns[gate[index]] if gate[index] >= 0 else 0.0
                signalled = done_ns[entries[index].work] if kinds[index] == Kind.WAIT else 0.0
                if min(issued, signalled) >= 0 and max(free_ns[candidate], issued, signalled) < start:
                    pipe, start = candidate, max(free_ns[candidate], issued, signalled)
        index = cursor[pipe]
        kind, cursor[pipe] = kinds[index], following[index]
        busy, trip = _duration(machine, entries[index], kind, shared)
        stop = (max(start, drained_ns[pipe]) if kind == Kind.BARRIER else start) + busy
        if Kind.GM_TO_UB <= kind <= Kind.L0C_TO_GM:
            side, needed = int(pipe == MTE2), entries[index].amount * shared
            begin = max(start, port_ns[side])
            # While a read and a write overlap, each has half. The one under way makes up for it before its next.
            overlap = min(needed, max(port_ns[1 - side] - begin, 0.0))
            port_ns[side], port_ns[1 - side] = begin + needed + overlap, port_ns[1 - side] + overlap
            stop = max(stop, port_ns[side])
        free_ns[pipe], drained_ns[pipe] = stop, max(drained_ns[pipe], stop, start + trip)
        timeline.start_ns[index], timeline.end_ns[index], timeline.busy_ns[index] = start, stop, busy
        done_ns[index] = drained_ns[pipe]
    return float(max(drained_ns.max(), port_ns.max()))


@jitable
def _duration(machine: Machine, entry: ArrayRecord, kind: int, shared: float) -> tuple[float, float]:
    """Busy time, and time from the start to arrival."""
    costs, amount, busy = machine.costs, float(entry.amount), 0.0
    if Kind.GM_TO_UB <= kind <= Kind.L0C_TO_GM:
        links = (costs.gm_to_ub, costs.ub_to_gm, costs.gm_to_l1, costs.gm_to_l1_nd2nz, costs.l0c_to_gm)
        return copy_ns(machine, links[kind - Kind.GM_TO_UB.value], 1.0, amount, shared)
    if kind == Kind.VECTOR or kind == Kind.LOOP_HEAD:
        busy = vector_ns(machine, float(entry.count), 0.0, float(entry.work))
    elif kind == Kind.BARRIER:
        busy = vector_ns(machine, 0.0, float(entry.work), 0.0)
    elif kind == Kind.BUFFER_TRIP:
        busy = bookkeeping_ns(machine, 1.0)
    elif kind == Kind.MMAD:
        busy = mmad_ns(machine, 1.0, float(entry.work))
    elif kind == Kind.SCALAR:
        busy = costs.scalar_read_ns
    elif kind == Kind.ZERO_FILL:
        busy = zero_fill_ns(machine, amount)
    elif kind == Kind.TO_BT:
        busy = l1_read_ns(machine, costs.bt_bytes_per_cycle, 0.0, amount)
    elif kind < Kind.TO_BT:
        busy = l1_read_ns(
            machine, costs.l0a_bytes_per_cycle if kind == Kind.TO_L0A else costs.l0b_bytes_per_cycle, 1.0, amount
        )
    return busy, busy
