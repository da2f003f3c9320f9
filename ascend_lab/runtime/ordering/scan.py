"""One pass over a log, which holds each access against the earlier ones to the same cells.

A cell remembers its last write, and the reads and each kind of atomic write since then.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, compiled, int_fields, jitable
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.architecture import M, S, V
from ascend_lab.runtime.launch_log import ATOMIC, PADDED, PEEK, READ, SCRATCH, WRITE, Kind
from ascend_lab.runtime.ordering.clocks import Clocks, advance, drain_before_scalar, is_done

UNWRITTEN, UNWRITTEN_PADDING, PIPE_RACE, CORE_RACE = range(4)
HAZARD = int_fields("kind earlier later first_edge last_edge")  # two accesses, and the cells that they share
QUESTION = int_fields("earlier later is_ordered")  # about two entries
# An access in the folded memory. `is_large` says whether it is so large that one Mmad may follow another there.
FOLDED = np.dtype(
    {
        "names": ["start", "length", "stride", "repeats", "entry", "mode", "is_large", "initialised", "in_ub"],
        "formats": ["i8", "i8", "i8", "i4", "i4", "i1", "?", "?", "?"],
    },
    align=True,
)
# Of a cell: an access, and the first links of some lists. Each atomic mode has a list, from `_ATOMICS` on.
_READS, _LAST_WRITE, _ATOMICS = range(3)
_ACCESS, _NEXT = range(2)  # of a link
_POOL = 0  # this link holds the highest that was ever used, and starts the list of free ones
_NONE = -1
OUT_OF_LINKS = -1


class Scanned(NamedTuple):
    """What the scan fills in."""

    hazards: Array
    questions: Array  # in the order of their later entries
    stalls: Array  # by entry: a bit for each pipe that the compiler makes this scalar access wait for


@compiled
def scan(
    entries: Array,
    kinds: Array,
    accesses: Array,
    edges: Array,
    holds_flags: Array,
    automatic: Array,
    clocks: Clocks,
    links: Array,
    results: Scanned,
) -> int:
    """Returns how many hazards there are, or `OUT_OF_LINKS`.

    `holds_flags` is by cell: whether a software SyncAll uses it. `automatic` has each task's `automatic_pipes`.
    """
    (hazards, questions, stalls), own, others = results, clocks.own, clocks.others
    columns = _ATOMICS
    for access in range(len(accesses)):
        columns = max(columns, _column_of(accesses[access].mode) + 1)
    shadow = np.full((len(edges), columns), _NONE, np.int32)
    links[_POOL, _ACCESS], links[_POOL, _NEXT] = _POOL, _NONE
    count = access = question = 0
    for index in range(len(entries)):
        advance(clocks, entries, index, kinds[index])
        task, pipe, is_sync_all = entries[index].block, entries[index].pipe, kinds[index] == Kind.SYNC_ALL
        while question < len(questions) and questions[question].later == index:
            questions[question].is_ordered = is_done(own, others, entries, questions[question].earlier, index)
            question += 1

        while access < len(accesses) and accesses[access].entry == index:
            this = accesses[access]
            mode, cell, harmless = this.mode, 0, _NONE
            own_list, needs_value = _column_of(mode), (mode < WRITE and mode != PEEK) or mode >= ATOMIC
            unwritten = UNWRITTEN_PADDING if mode == PADDED else UNWRITTEN
            for run in range(this.repeats):
                start = this.start + run * this.stride
                cell = _cell_at(edges, start, cell) - 1
                while edges[cell + 1] < start + this.length:
                    cell += 1
                    if needs_value and _is_unwritten(accesses, edges, shadow, cell, this.initialised):
                        count = _note(
                            entries, accesses, hazards, count, unwritten, shadow[cell, _LAST_WRITE], access, cell
                        )

                    # Reads do not race with reads, nor atomic writes with those of the same mode.
                    for column in range(columns):
                        link = shadow[cell, column] if column != own_list or column == _LAST_WRITE else _NONE
                        while link != _NONE:
                            earlier = link if column == _LAST_WRITE else links[link, _ACCESS]
                            link = _NONE if column == _LAST_WRITE else links[link, _NEXT]
                            before = accesses[earlier].entry
                            if earlier == harmless or before == index or is_done(own, others, entries, before, index):
                                harmless = earlier
                            elif entries[before].block != task:
                                if not (holds_flags[cell] and _may_share_flags(accesses, kinds, earlier, access)):
                                    count = _note(entries, accesses, hazards, count, CORE_RACE, earlier, access, cell)
                                    break
                            elif _is_ordered_anyway(entries, accesses, automatic[task], earlier, access):
                                harmless = earlier
                            elif pipe == S and automatic[task] >> S & 1:
                                stalls[index] |= 1 << entries[before].pipe
                            else:
                                count = _note(entries, accesses, hazards, count, PIPE_RACE, earlier, access, cell)

                    if own_list == _LAST_WRITE:
                        shadow[cell, _LAST_WRITE] = access
                        for column in range(columns):
                            while column != _LAST_WRITE and shadow[cell, column] != _NONE:
                                shadow[cell, column] = _release(links, shadow[cell, column])
                    elif not is_sync_all:
                        link = _without_outlasted(entries, accesses, own, others, links, shadow[cell, own_list], index)
                        shadow[cell, own_list] = _new_link(links, access, link)
                        if shadow[cell, own_list] == len(links) - 1:
                            return OUT_OF_LINKS
            access += 1
        if stalls[index]:
            drain_before_scalar(clocks, task, index, stalls[index])
    return count


@jitable
def _column_of(mode: int) -> int:
    return _READS if mode < WRITE else _LAST_WRITE if mode < ATOMIC else _ATOMICS + mode - ATOMIC


@jitable
def _new_link(links: Array, access: int, following: int) -> int:
    link = int(links[_POOL, _NEXT])
    if link == _NONE:
        link = links[_POOL, _ACCESS] = links[_POOL, _ACCESS] + 1
    else:
        links[_POOL, _NEXT] = links[link, _NEXT]
    links[link, _ACCESS], links[link, _NEXT] = access, following
    return link


@jitable
def _release(links: Array, link: int) -> int:
    """Returns the link that followed it."""
    following = int(links[link, _NEXT])
    links[link, _NEXT], links[_POOL, _NEXT] = links[_POOL, _NEXT], link
    return following


@jitable
def _without_outlasted(
    entries: Array, accesses: Array, own: Array, others: Array, links: Array, head: int, index: int
) -> int:
    """Drops the accesses that this entry stands for: whatever races with one of them races with it too."""
    previous, link = _NONE, head
    while link != _NONE:
        before = accesses[links[link, _ACCESS]].entry
        is_own = entries[before].block == entries[index].block
        if is_own and entries[before].pipe != entries[index].pipe:
            previous, link = link, links[link, _NEXT]
        elif is_own or is_done(own, others, entries, before, index):
            link = _release(links, link)
            if previous == _NONE:
                head = link
            else:
                links[previous, _NEXT] = link
        else:
            break  # thousands of blocks may read one cell, so the rest is left as it is
    return head


@jitable
def _cell_at(edges: Array, start: int, low: int) -> int:
    """The cell that starts there, which is not before `low`. The next run of an access is mostly close by."""
    high = low + 4 if low + 4 < len(edges) and edges[low + 4] >= start else len(edges) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if edges[middle] < start else (low, middle)
    return low


@jitable
def _has_value(accesses: Array, shadow: Array, cell: int, initialised: int) -> bool:
    for column in range(_ATOMICS, shadow.shape[1]):
        if shadow[cell, column] != _NONE:
            return True
    write = shadow[cell, _LAST_WRITE]
    return bool(initialised if write == _NONE else accesses[write].mode != SCRATCH)


@jitable
def _is_unwritten(accesses: Array, edges: Array, shadow: Array, cell: int, initialised: int) -> bool:
    """The rest of a 32-byte block that was written in part does not count: block copies read it harmlessly."""
    if _has_value(accesses, shadow, cell, initialised):
        return False
    block_start = edges[cell] - edges[cell] % BLOCK_BYTES
    if edges[cell + 1] <= block_start + BLOCK_BYTES:
        while edges[cell] > block_start:
            if cell == 0:
                return not initialised
            cell -= 1
            if _has_value(accesses, shadow, cell, initialised):
                return False
    return True


@jitable
def _is_ordered_anyway(entries: Array, accesses: Array, automatic: int, earlier: int, later: int) -> bool:
    """Whether the hardware or the compiler orders two accesses of one task, at no cost that the schedule lacks."""
    first, second = accesses[earlier], accesses[later]
    first_pipe, second_pipe = entries[first.entry].pipe, entries[second.entry].pipe
    if first_pipe == S:  # the scalar unit has a value that it read before it goes on
        return bool(second_pipe == S or first.mode < WRITE or automatic >> S & 1)
    if first_pipe == M and second_pipe == M:
        return bool(first.is_large or second.is_large)
    return bool(first_pipe == V and second_pipe == V and automatic >> V & 1)


@jitable
def _may_share_flags(accesses: Array, kinds: Array, earlier: int, later: int) -> bool:
    """Every core zeroes all of a software SyncAll's flags, unless the host has. Only the first call is a READ."""
    if kinds[accesses[later].entry] == Kind.SYNC_ALL:
        return bool(accesses[later].initialised and accesses[later].mode == READ)
    return bool(accesses[earlier].mode == WRITE and accesses[later].mode == WRITE)


@jitable
def _note(
    entries: Array, accesses: Array, hazards: Array, count: int, kind: int, earlier: int, later: int, cell: int
) -> int:
    """Keeps the first hazard of each kind on each line, in UB and elsewhere. It grows over adjoining cells.

    Returns the new count of hazards.
    """
    site = entries[accesses[later].entry].site
    for row in range(count):
        known = hazards[row]
        is_alike = known.kind == kind and accesses[known.later].in_ub == accesses[later].in_ub
        if is_alike and entries[accesses[known.later].entry].site == site:
            if known.earlier == earlier and known.later == later and known.last_edge == cell:
                known.last_edge += 1
            return count
    if count == len(hazards):
        return count
    new = hazards[count]
    new.kind, new.earlier, new.later, new.first_edge, new.last_edge = kind, earlier, later, cell, cell + 1
    return count + 1
