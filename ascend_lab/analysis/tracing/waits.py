"""Why each pipe stands still between its instructions."""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.runtime.architecture import PIPES, S
from ascend_lab.runtime.launch_log import Kind

OTHER_CORES, BARRIER = "other cores", "a barrier"
CAUSES = (*PIPES, OTHER_CORES, BARRIER)
_OTHER_CORES, _BARRIER = len(PIPES), len(PIPES) + 1
_INSTANT_NS = 1e-3


class Waits(NamedTuple):
    """By wait. `cause` indexes `CAUSES`. `awaited` is the last instruction that it needs of another pipe, or -1."""

    entry: Array  # the one that is held back
    start_ns: Array
    end_ns: Array
    cause: Array
    awaited: Array


def waits_of(recording: Recording) -> Waits:
    """Up to each pipe's last instruction. The scalar unit waits only at a flag, a barrier or for other cores."""
    none = np.zeros(0, np.int64)
    found = [Waits(none, np.zeros(0), np.zeros(0), none, none)]
    for core in recording.cores:
        rows = np.flatnonzero(recording.core_of == core)
        by_pipe = [rows[recording.entries["pipe"][rows] == pipe] for pipe in range(len(PIPES))]
        instructions = [each[recording.kinds[each] < Kind.SET] for each in by_pipe]
        for pipe, (own, issued) in enumerate(zip(by_pipe, instructions, strict=True)):
            if len(own) and (len(issued) or pipe == S):
                own = own if pipe == S else own[own <= issued[-1]]
                found.append(_of_pipe(recording, own, by_pipe[S], instructions))
    return Waits(*map(np.concatenate, zip(*found, strict=True)))


def _last_before(candidates: Array, entries: Array) -> Array:
    return np.asarray(np.append(candidates, -1)[np.searchsorted(candidates, entries) - 1])


def _of_pipe(recording: Recording, own: Array, scalar: Array, instructions: list[Array]) -> Waits:
    timeline, entries, kinds = recording.timeline, recording.entries, recording.kinds
    done_ns = np.append(timeline.done_ns, 0.0)  # so that entry -1 is done from the start
    free_ns = np.append(0.0, timeline.end_ns[own[:-1]])
    held_ns = np.where(kinds[own] == Kind.BARRIER, timeline.end_ns[own], timeline.start_ns[own])
    is_held = held_ns > free_ns + _INSTANT_NS
    own, free_ns, held_ns, kind = own[is_held], free_ns[is_held], held_ns[is_held], kinds[own[is_held]]

    # First it waits to be issued, and the scalar unit may itself be waiting. Only then can its own cause hold it.
    issued_ns = done_ns[_last_before(scalar, own)].clip(free_ns, held_ns)
    meeting = _last_before(scalar[kinds[scalar] >= Kind.CROSS_WAIT], own)
    released_ns = done_ns[meeting].clip(free_ns, issued_ns)
    meeting_cause = np.where(kinds[meeting] == Kind.CROSS_WAIT, _OTHER_CORES, _BARRIER)

    cause, awaited = np.where(kind == Kind.CROSS_WAIT, _OTHER_CORES, _BARRIER), np.full(len(own), -1)
    flag = np.where(kind == Kind.WAIT, entries["work"][own], own)
    for pipe, issued in enumerate(instructions):
        last = _last_before(issued, flag)
        is_flagged = (kind == Kind.WAIT) & (entries["pipe"][flag] == pipe)
        is_stalled = (recording.stalls[own] >> pipe & 1 == 1) & (done_ns[last] > done_ns[awaited])  # by the compiler
        cause, awaited = np.where(is_flagged | is_stalled, (np.full_like(last, pipe), last), (cause, awaited))

    nothing = np.full_like(own, -1)
    parts = [
        (own, free_ns, released_ns, meeting_cause, nothing),
        (own, released_ns, issued_ns, np.full_like(own, S), nothing),
        (own, issued_ns, held_ns, cause, awaited),
    ]
    return _joined(Waits(*(np.stack(each, 1).ravel() for each in zip(*parts, strict=True))))


def _joined(waits: Waits) -> Waits:
    """Without the empty ones, and with those made one that adjoin and have the same cause."""
    entry, start_ns, end_ns, cause, awaited = (each[waits.end_ns > waits.start_ns + _INSTANT_NS] for each in waits)
    is_first = np.ones(len(entry), bool)
    is_first[1:] = (cause[1:] != cause[:-1]) | (start_ns[1:] > end_ns[:-1] + _INSTANT_NS)
    is_last = np.roll(is_first, -1)
    return Waits(entry[is_last], start_ns[is_first], end_ns[is_last], cause[is_last], awaited[is_last])
