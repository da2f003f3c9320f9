"""Vector clocks: for each pipe, the last entry of every other pipe that is certain to be done.

A pipe starts its instructions in order, but may finish them in any order. So it learns even of its own only from a
barrier, or from flags that lead back to it.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, jitable
from ascend_lab.runtime.architecture import ARCHITECTURES, EVENTS, PIPES, S
from ascend_lab.runtime.launch_log import Kind

PIPE_COUNT = len(PIPES)
_EVENT_IDS = max(each.event_ids for each in ARCHITECTURES.values())


class Clocks(NamedTuple):
    own: Array  # (task, pipe that knows, pipe of the same task)
    at_set: Array  # (core, event, id, pipe): what a flag carries to its wait
    others: Array  # (core that knows, other core, pipe). A wait between cores holds back all pipes, so they know alike
    at_meeting: Array  # (slot, core, pipe)


def new_clocks(entries: Array, kinds: Array, cores: int) -> Clocks:
    tasks = int(entries["block"].max(initial=0)) + 1
    slots = int(entries["amount"][(kinds == Kind.CROSS_SET) | (kinds == Kind.SYNC_ALL)].max(initial=0)) + 1
    shapes = (tasks, PIPE_COUNT), (cores, len(EVENTS), _EVENT_IDS), (cores, cores), (slots, cores)
    return Clocks(*(np.full((*shape, PIPE_COUNT), -1, np.int32) for shape in shapes))


@jitable
def advance(clocks: Clocks, entries: Array, index: int, kind: int) -> None:
    """Brings the clocks to the start of an entry."""
    own, at_set, others, at_meeting = clocks
    entry = entries[index]
    task, pipe = entry.block, entry.pipe
    core = task % len(others)
    for other in range(PIPE_COUNT):  # the scalar pipe issues this entry, and so passes on what it knows
        known = index if kind >= Kind.BARRIER_ALL else max(own[task, pipe, other], own[task, S, other])
        if kind == Kind.WAIT:
            known = max(known, at_set[core, entry.count, entry.amount, other])
        elif kind == Kind.SET:
            at_set[core, entry.count, entry.amount, other] = index if other == pipe else known
        own[task, pipe, other] = known

    if kind == Kind.BARRIER or (kind == Kind.SCALAR and entry.work):
        own[task, pipe, pipe] = index
    elif kind == Kind.CROSS_SET or kind == Kind.SYNC_ALL:
        slot, is_first = entry.amount, entry.count
        for each in range(len(others)):
            for other in range(PIPE_COUNT):
                known = others[core, each, other]
                if each == core:
                    known = index if other in (pipe, S) else own[task, pipe, other]
                at_meeting[slot, each, other] = known if is_first else max(known, at_meeting[slot, each, other])
    elif kind == Kind.CROSS_WAIT:
        slot = entry.amount
        for other in range(PIPE_COUNT):
            own[task, S, other] = max(own[task, S, other], at_meeting[slot, core, other])
            for each in range(len(others)):
                others[core, each, other] = max(others[core, each, other], at_meeting[slot, each, other])


@jitable
def drain_before_scalar(clocks: Clocks, task: int, index: int, pipes: int) -> None:
    """The events that the compiler puts before a scalar access. `pipes` has a bit for each pipe that it waits for."""
    for pipe in range(PIPE_COUNT):
        if pipes >> pipe & 1:
            for other in range(PIPE_COUNT):
                known = index if other == pipe else clocks.own[task, pipe, other]
                clocks.own[task, S, other] = max(clocks.own[task, S, other], known)


@jitable
def is_done(own: Array, others: Array, entries: Array, earlier: int, index: int) -> bool:
    """Whether an entry is certain to be done when the entry that the clocks are at starts."""
    task, its_task, its_pipe, cores = entries[index].block, entries[earlier].block, entries[earlier].pipe, len(others)
    if task == its_task:
        return bool(own[task, entries[index].pipe, its_pipe] >= earlier)
    # Tasks meet only if they run at the same time. No order is promised between those that take turns on the cores.
    return bool(task // cores == its_task // cores and others[task % cores, its_task % cores, its_pipe] >= earlier)
