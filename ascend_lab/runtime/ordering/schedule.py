"""Turns a log into times: when each instruction starts and ends on its pipe."""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable
from ascend_lab.hardware.copy_shapes import Burden, shaped_copy_ns
from ascend_lab.hardware.costs import (
    Machine,
    bookkeeping_ns,
    l1_read_ns,
    mmad_ns,
    sync_all_ns,
    vector_ns,
    zero_fill_ns,
)
from ascend_lab.runtime.architecture import MTE2, PIPES, M, S
from ascend_lab.runtime.launch_log import UNIT_FLAG_ID, Kind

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


class ScheduleInputs(NamedTuple):
    """What `schedule` needs beside the log."""

    machine: Machine
    ns_per_byte: Array  # what a charged byte of global memory costs a core, in each phase
    phases: Array  # by entry: how many launch-wide meetings its task has passed
    stalls: Array  # by entry: a bit for each pipe that must be idle first, from the events that the compiler adds
    engine_ns: Array  # by entry, as in `Burden`
    charged_bytes: Array
    scales: Array = np.zeros(0)  # by entry: it takes so many times as long. Empty if none does


def schedule(entries: Array, kinds: Array, timing: ScheduleInputs, cores: int) -> Timeline:
    """Times every entry of a log. `kinds` is by entry, and the tasks take turns on so many `cores`."""
    start_ns, end_ns, done_ns, busy_ns = np.zeros((4, len(entries)))
    timeline = Timeline(start_ns, end_ns, done_ns, busy_ns, core_ns=np.zeros(cores))
    _schedule(entries, kinds, timing, timeline)
    return timeline


@compiled
def _schedule(entries: Array, kinds: Array, timing: ScheduleInputs, timeline: Timeline) -> None:
    """A stretch runs up to a task's next wait for other cores, or its next barrier over all pipes."""
    core_ns = timeline.core_ns
    # By core: when each pipe can start its next entry, and when all its earlier data have arrived too.
    free_ns, drained_ns = np.zeros((len(core_ns), _PIPE_COUNT)), np.zeros((len(core_ns), _PIPE_COUNT))
    bandwidth_free_ns = np.zeros((len(core_ns), 2))  # until when the writes, and the reads, use the core's share
    running = np.full(len(core_ns), -1)
    last_arrival_ns = np.zeros(len(entries))  # by meeting
    next_on_pipe, issuer = np.empty(len(entries), np.int64), np.empty(len(entries), np.int64)
    first = 0
    while first < len(entries):
        task, end = entries[first].block, first
        core = task % len(core_ns)
        if running[core] != task:
            running[core], free_ns[core], drained_ns[core] = task, core_ns[core], core_ns[core]
        while end < len(entries) and entries[end].block == task and kinds[end] < Kind.CROSS_WAIT:
            end += 1
        state = free_ns[core], drained_ns[core], bandwidth_free_ns[core]
        core_ns[core] = _stretch(entries, kinds, timing, first, end, state, next_on_pipe, issuer, timeline)
        if end < len(entries) and entries[end].block == task:
            if kinds[end] == Kind.CROSS_WAIT:  # it holds back only what is not yet issued
                passed_ns = max(drained_ns[core, S], last_arrival_ns[entries[end].work] + sync_all_ns(timing.machine))
                free_ns[core, S] = drained_ns[core, S] = passed_ns
                core_ns[core] = max(core_ns[core], passed_ns)
            else:
                free_ns[core] = drained_ns[core] = passed_ns = core_ns[core]
            timeline.start_ns[end] = timeline.end_ns[end] = timeline.done_ns[end] = passed_ns
            end += 1
        for index in range(first, end):
            if kinds[index] == Kind.CROSS_SET or kinds[index] == Kind.SYNC_ALL:
                meeting = entries[index].work
                last_arrival_ns[meeting] = max(last_arrival_ns[meeting], timeline.done_ns[index])
        first = end


@jitable
def _stretch(
    entries: Array,
    kinds: Array,
    timing: ScheduleInputs,
    first: int,
    end: int,
    state: tuple[Array, Array, Array],
    next_on_pipe: Array,
    issuer: Array,
    timeline: Timeline,
) -> float:
    """Takes the entries in order of starting time, each pipe's in their own order. Returns when all are done.

    `state` is the core's, and is brought up to date. `next_on_pipe` and `issuer` are working space, by entry.
    """
    machine, ns_per_byte, stalls = timing.machine, timing.ns_per_byte[timing.phases[first]], timing.stalls
    (free_ns, drained_ns, bandwidth_free_ns), done_ns = state, timeline.done_ns
    begin_ns, last_mmad_ns = drained_ns[S], 0.0
    front = np.full(_PIPE_COUNT, end)  # each pipe's first entry that has no time yet
    for index in range(end - 1, first - 1, -1):
        next_on_pipe[index] = front[entries[index].pipe]
        front[entries[index].pipe] = index
    last_scalar = -1  # the scalar pipe issues everything, so nothing starts before its last entry is done
    for index in range(first, end):
        issuer[index], done_ns[index] = last_scalar, _NOT_TIMED
        if entries[index].pipe == S:
            last_scalar = index

    for _ in range(end - first):
        # An entry can start when its pipe is free, it has been issued, and the flag that it waits for is set.
        pipe, start_ns = -1, np.inf
        for candidate in range(_PIPE_COUNT):
            index = front[candidate]
            if index < end:
                issued_ns = done_ns[issuer[index]] if issuer[index] >= 0 else begin_ns
                signalled_ns = done_ns[entries[index].work] if kinds[index] == Kind.WAIT else 0.0
                if signalled_ns > 0 and entries[index].amount == UNIT_FLAG_ID:  # it passes L0C on in parts
                    signalled_ns = max(signalled_ns - last_mmad_ns, 0.0)
                for other in range(_PIPE_COUNT if stalls[index] else 0):
                    if stalls[index] >> other & 1 and signalled_ns != _NOT_TIMED:
                        signalled_ns = max(signalled_ns, drained_ns[other]) if front[other] > index else _NOT_TIMED
                ready_ns = max(free_ns[candidate], issued_ns, signalled_ns)
                if issued_ns != _NOT_TIMED and signalled_ns != _NOT_TIMED and ready_ns < start_ns:
                    pipe, start_ns = candidate, ready_ns
        index = front[pipe]
        kind, front[pipe] = kinds[index], next_on_pipe[index]

        burden = Burden(float(entries[index].amount), timing.engine_ns[index], timing.charged_bytes[index])
        busy_ns, trip_ns = _duration(machine, entries[index], kind, burden, ns_per_byte)
        scale = timing.scales[index] if len(timing.scales) else 1.0
        busy_ns, trip_ns = busy_ns * scale, trip_ns * scale
        last_mmad_ns = busy_ns if kind == Kind.MMAD else last_mmad_ns
        end_ns = start_ns + busy_ns
        if kind == Kind.BARRIER and not entries[index].count:
            end_ns = max(start_ns, drained_ns[pipe]) + busy_ns
        elif Kind.GM_TO_UB <= kind <= Kind.L0C_TO_GM:
            own, other = (_READS, _WRITES) if pipe == MTE2 else (_WRITES, _READS)
            transfer_ns = burden.charged_bytes * ns_per_byte * scale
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
def _duration(
    machine: Machine, entry: ArrayRecord, kind: int, burden: Burden, ns_per_byte: float
) -> tuple[float, float]:
    """Busy time, and time from the start to arrival. `ENTRY` says what the fields hold for each kind."""
    costs, amount = machine.costs, float(entry.amount)
    if Kind.GM_TO_UB <= kind <= Kind.L0C_TO_GM:  # the links are in the order of these kinds
        links = (costs.gm_to_ub, costs.ub_to_gm, costs.gm_to_l1, costs.gm_to_l1_nd2nz, costs.l0c_to_gm)
        return shaped_copy_ns(machine, links[kind - Kind.GM_TO_UB.value], 1.0, burden, ns_per_byte)
    busy_ns = 0.0  # for a flag's set or wait
    if kind == Kind.VECTOR or kind == Kind.LOOP_HEAD:
        busy_ns = vector_ns(machine, float(entry.count), 0.0, float(entry.work))
    elif kind == Kind.BARRIER and entry.pipe == M:
        busy_ns = mmad_ns(machine, 0.0, 0.0, 1.0)
    elif kind == Kind.BARRIER:
        busy_ns = vector_ns(machine, 0.0, float(entry.work), 0.0)
    elif kind == Kind.BUFFER_TRIP:
        busy_ns = bookkeeping_ns(machine, float(entry.count)) + entry.work * machine.cycle_ns
    elif kind == Kind.MMAD:
        busy_ns = mmad_ns(machine, 1.0, float(entry.work))
    elif kind == Kind.SCALAR:
        busy_ns = costs.scalar_read_ns
    elif kind == Kind.ZERO_FILL:
        busy_ns = zero_fill_ns(machine, amount)
    elif kind == Kind.TO_BT:
        busy_ns = l1_read_ns(machine, costs.bt_bytes_per_cycle, 0.0, amount)
    elif kind == Kind.TO_L0A:
        busy_ns = l1_read_ns(machine, costs.l0a_bytes_per_cycle, 1.0, amount) + entry.work * machine.cycle_ns
    elif kind == Kind.TO_L0B:
        busy_ns = l1_read_ns(machine, costs.l0b_bytes_per_cycle, 1.0, amount) + entry.work * machine.cycle_ns
    return busy_ns, busy_ns
