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
_WRITES, _READS = 0, 1  # the two directions, which share one core's part of the bandwidth
_NOT_TIMED = -1.0


class Timeline(NamedTuple):
    """By entry. A copy's pipe is free at `end_ns`, and its data have arrived at `done_ns`."""

    start_ns: Array
    end_ns: Array
    done_ns: Array
    busy_ns: Array  # without any wait for the core's share of the bandwidth
    core_ns: Array  # by core


def schedule(entries: Array, kinds: Array, machine: Machine, ns_per_byte: Array, cores: int) -> Timeline:
    """Times every entry of a log.

    Args:
        entries: The log's table of instructions, flags and barriers.
        kinds: The `Kind` of each entry.
        machine: The chip's costs.
        ns_per_byte: What a byte of global memory costs a core in each phase: before each SyncAll, and after the last.
        cores: How many cores the blocks take turns on.
    """
    start_ns, end_ns, done_ns, busy_ns = np.zeros((4, len(entries)))
    timeline = Timeline(start_ns, end_ns, done_ns, busy_ns, core_ns=np.zeros(cores))
    _schedule(entries, kinds, machine, ns_per_byte, int(entries["block"].max(initial=0)) + 1, timeline)
    return timeline


@compiled
def _schedule(
    entries: Array, kinds: Array, machine: Machine, ns_per_byte: Array, blocks: int, timeline: Timeline
) -> None:
    """A stretch runs up to a block's next barrier over all pipes, and starts with every pipe idle."""
    core_ns = timeline.core_ns
    phase_of_block, phase_start_ns = np.zeros(blocks, np.int64), np.zeros(len(ns_per_byte) + 1)
    next_on_pipe, issuer = np.empty(len(entries), np.int64), np.empty(len(entries), np.int64)
    first = 0
    while first < len(entries):
        block, end = entries[first].block, first
        while end < len(entries) and entries[end].block == block and kinds[end] < Kind.BARRIER_ALL:
            end += 1
        core, phase = block % len(core_ns), phase_of_block[block]
        begin_ns = max(core_ns[core], phase_start_ns[phase])
        core_ns[core] = _stretch(
            entries, kinds, machine, ns_per_byte[phase], first, end, begin_ns, next_on_pipe, issuer, timeline
        )
        if end < len(entries) and entries[end].block == block:  # the stretch ended at a barrier
            timeline.start_ns[end] = timeline.end_ns[end] = timeline.done_ns[end] = core_ns[core]
            if kinds[end] == Kind.SYNC_ALL:  # the next phase starts after the last block's arrival
                phase_of_block[block] += 1
                phase_start_ns[phase + 1] = max(phase_start_ns[phase + 1], core_ns[core] + sync_all_ns(machine))
            end += 1
        first = end


@jitable
def _stretch(
    entries: Array,
    kinds: Array,
    machine: Machine,
    ns_per_byte: float,
    first: int,
    end: int,
    begin_ns: float,
    next_on_pipe: Array,
    issuer: Array,
    timeline: Timeline,
) -> float:
    """Takes the entries in order of starting time, each pipe's in their own order. Returns when all are done.

    `next_on_pipe` and `issuer` are working space, by entry.
    """
    done_ns = timeline.done_ns
    front = np.full(_PIPE_COUNT, end)  # each pipe's first entry that has no time yet
    for index in range(end - 1, first - 1, -1):
        next_on_pipe[index] = front[entries[index].pipe]
        front[entries[index].pipe] = index
    last_scalar = -1  # the scalar pipe issues everything, so nothing starts before its last entry is done
    for index in range(first, end):
        issuer[index], done_ns[index] = last_scalar, _NOT_TIMED
        if entries[index].pipe == S:
            last_scalar = index

    free_ns = np.full(_PIPE_COUNT, begin_ns)  # when each pipe can start its next entry
    drained_ns = np.full(_PIPE_COUNT, begin_ns)  # when all its earlier data have arrived too
    bandwidth_free_ns = np.full(2, begin_ns)  # until when the writes, and the reads, use the core's share
    for _ in range(end - first):
        # An entry can start when its pipe is free, it has been issued, and the flag that it waits for is set.
        pipe, start_ns = -1, np.inf
        for candidate in range(_PIPE_COUNT):
            index = front[candidate]
            if index < end:
                issued_ns = done_ns[issuer[index]] if issuer[index] >= 0 else 0.0
                signalled_ns = done_ns[entries[index].work] if kinds[index] == Kind.WAIT else 0.0
                ready_ns = max(free_ns[candidate], issued_ns, signalled_ns)
                if issued_ns != _NOT_TIMED and signalled_ns != _NOT_TIMED and ready_ns < start_ns:
                    pipe, start_ns = candidate, ready_ns
        index = front[pipe]
        kind, front[pipe] = kinds[index], next_on_pipe[index]

        busy_ns, trip_ns = _duration(machine, entries[index], kind, ns_per_byte)
        end_ns = start_ns + busy_ns
        if kind == Kind.BARRIER:
            end_ns = max(start_ns, drained_ns[pipe]) + busy_ns
        elif Kind.GM_TO_UB <= kind <= Kind.L0C_TO_GM:
            own, other = (_READS, _WRITES) if pipe == MTE2 else (_WRITES, _READS)
            transfer_ns = entries[index].amount * ns_per_byte
            transfer_start_ns = max(start_ns, bandwidth_free_ns[own])
            # While a read and a write overlap, each has half. The one under way makes up for it before its next.
            overlap_ns = min(transfer_ns, max(bandwidth_free_ns[other] - transfer_start_ns, 0.0))
            bandwidth_free_ns[own] = transfer_start_ns + transfer_ns + overlap_ns
            bandwidth_free_ns[other] += overlap_ns
            end_ns = max(end_ns, bandwidth_free_ns[own])

        free_ns[pipe] = end_ns
        done_ns[index] = drained_ns[pipe] = max(drained_ns[pipe], end_ns, start_ns + trip_ns)
        timeline.start_ns[index], timeline.end_ns[index], timeline.busy_ns[index] = start_ns, end_ns, busy_ns
    return float(max(drained_ns.max(), bandwidth_free_ns.max()))


@jitable
def _duration(machine: Machine, entry: ArrayRecord, kind: int, ns_per_byte: float) -> tuple[float, float]:
    """Busy time, and time from the start to arrival. `log.ENTRY` says what an entry's fields hold for each kind."""
    costs, amount = machine.costs, float(entry.amount)
    if Kind.GM_TO_UB <= kind <= Kind.L0C_TO_GM:  # the links are in the order of these kinds
        links = (costs.gm_to_ub, costs.ub_to_gm, costs.gm_to_l1, costs.gm_to_l1_nd2nz, costs.l0c_to_gm)
        return copy_ns(machine, links[kind - Kind.GM_TO_UB.value], 1.0, amount, ns_per_byte)
    busy_ns = 0.0  # for a flag's set or wait
    if kind == Kind.VECTOR or kind == Kind.LOOP_HEAD:
        busy_ns = vector_ns(machine, float(entry.count), 0.0, float(entry.work))
    elif kind == Kind.BARRIER:
        busy_ns = vector_ns(machine, 0.0, float(entry.work), 0.0)
    elif kind == Kind.BUFFER_TRIP:
        busy_ns = bookkeeping_ns(machine, 1.0)
    elif kind == Kind.MMAD:
        busy_ns = mmad_ns(machine, 1.0, float(entry.work))
    elif kind == Kind.SCALAR:
        busy_ns = costs.scalar_read_ns
    elif kind == Kind.ZERO_FILL:
        busy_ns = zero_fill_ns(machine, amount)
    elif kind == Kind.TO_BT:
        busy_ns = l1_read_ns(machine, costs.bt_bytes_per_cycle, 0.0, amount)
    elif kind == Kind.TO_L0A:
        busy_ns = l1_read_ns(machine, costs.l0a_bytes_per_cycle, 1.0, amount)
    elif kind == Kind.TO_L0B:
        busy_ns = l1_read_ns(machine, costs.l0b_bytes_per_cycle, 1.0, amount)
    return busy_ns, busy_ns
