"""Finds races, reads of unwritten memory and faults of the data cache, from the instructions alone.

Whether two accesses are ordered follows from the flags and barriers between them, never from predicted times. So a
race is found even if the timeline happens to hide it.
"""

from collections.abc import Collection

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.architecture import SELF_ORDERING_MMAD_BYTES, S
from ascend_lab.runtime.launch_log import WRITE, Kind, Log
from ascend_lab.runtime.ordering.cells import SPACE_SHIFT, Cells
from ascend_lab.runtime.ordering.clocks import new_clocks
from ascend_lab.runtime.ordering.data_cache import cache_doubts
from ascend_lab.runtime.ordering.messages import Explainer
from ascend_lab.runtime.ordering.reach import report_foreign_memory
from ascend_lab.runtime.ordering.scan import (
    FOLDED,
    HAZARD,
    OUT_OF_LINKS,
    QUESTION,
    UNWRITTEN,
    UNWRITTEN_PADDING,
    Scanned,
    scan,
)

_MOST_HAZARDS = 256  # our choice: one for each line, with room for those that turn out to be harmless padding


def report_hazards(
    log: Log, entries: Array, kinds: Array, accesses: Array, harmless_sites: Collection[int] | None = None
) -> Array:
    """Adds a finding to the log for each hazard. `entries` and `accesses` are its tables, and `kinds` is by entry.

    `harmless_sites` come from a run that followed its padding. Returns the events that
    the compiler adds, as `Scanned.stalls`.
    """
    report_foreign_memory(log, entries, accesses)
    spaces = list({id(buffer.space): buffer.space for buffer in log.buffers}.values())
    numbers = {id(space): number for number, space in enumerate(spaces)}
    space_of_buffer = np.array([numbers[id(buffer.space)] for buffer in log.buffers], np.int64)
    space, initialised = space_of_buffer[accesses["buffer"]], np.array([each.initialised for each in spaces], bool)
    watched = ~initialised
    watched[space[accesses["mode"] >= WRITE]] = True  # an input that nobody writes cannot be raced for
    matters = watched[space]
    for number, each in enumerate(spaces):
        if each.unchecked:
            ends = accesses["address"] + (accesses["repeats"] - 1) * accesses["stride"] + accesses["length"]
            matters &= (space != number) | (accesses["address"] < each.unchecked.start) | (ends > each.unchecked.stop)
    accesses, space = _chosen(accesses, matters), space[matters]

    bases = space_of_buffer << SPACE_SHIFT
    addresses = (space << SPACE_SHIFT) + accesses["address"]
    cells = Cells(addresses, accesses)
    doubts = cache_doubts(log, entries, kinds, accesses, addresses, bases)
    task_of = entries["block"]
    # The compiler may well make a scalar access wait for its own core's copies to the same line.
    trusted = {task for task, record in log.tasks.items() if record.automatic_pipes >> S & 1}
    asked = {
        (second, first)
        for first, second, *_ in doubts
        if first < second and (task_of[first] != task_of[second] or task_of[first] not in trusted)
    }
    questions = np.array([(first, second, 0) for second, first in sorted(asked)], QUESTION)
    in_ub = np.array([each.memory == "UB" for each in spaces], bool)
    folded = _folded(accesses, cells, initialised[space], in_ub[space])
    results = _scanned(log, entries, kinds, folded, cells.edges, questions)

    explainer = Explainer(log, entries, kinds, accesses, bases)
    for kind, earlier, later, first_edge, last_edge in results.hazards.tolist():
        site = int(entries["site"][accesses["entry"][later]])
        if kind == UNWRITTEN_PADDING or (kind == UNWRITTEN and _may_be_padding(log, accesses, later)):
            log.may_read_padding = True
            # Until padding has been followed, it passes only where the instruction had to read it.
            is_excused = kind == UNWRITTEN_PADDING if harmless_sites is None else site in harmless_sites
            if is_excused:
                continue
            kind = UNWRITTEN
        explainer.report_hazard(kind, earlier, later, cells.address(first_edge), cells.address(last_edge))
    unordered = {(first, second) for first, second, is_ordered in questions.tolist() if not is_ordered}
    for doubt in doubts:
        if doubt.first > doubt.second or doubt[:2] in unordered:
            explainer.report_cache_fault(doubt)
    return results.stalls


def _chosen(rows: Array, is_chosen: Array) -> Array:
    """As plain bytes, rows are copied several times faster than field by field."""
    return rows if is_chosen.all() else np.asarray(rows.view(f"V{rows.itemsize}")[is_chosen].view(rows.dtype))


def _may_be_padding(log: Log, accesses: Array, read: int) -> bool:
    """Whether the read is of a buffer in UB that has been written in part."""
    buffer, before = accesses["buffer"][read], accesses[:read]
    is_written = (before["buffer"] == buffer) & (before["mode"] == WRITE)
    return log.buffers[buffer].space.memory == "UB" and bool(is_written.any())


def _folded(accesses: Array, cells: Cells, initialised: Array, in_ub: Array) -> Array:
    folded = np.empty(len(accesses), FOLDED)
    folded["in_ub"] = in_ub
    folded["entry"], folded["mode"], folded["initialised"] = accesses["entry"], accesses["mode"], initialised
    folded["is_large"] = accesses["length"] * accesses["repeats"] >= SELF_ORDERING_MMAD_BYTES
    for name in ("start", "length", "repeats", "stride"):
        folded[name] = getattr(cells, name)
    return folded


def _scanned(log: Log, entries: Array, kinds: Array, folded: Array, edges: Array, questions: Array) -> Scanned:
    holds_flags = np.zeros(len(edges), bool)
    of_sync_all = folded[(kinds == Kind.SYNC_ALL)[folded["entry"]] & (folded["mode"] < WRITE)]
    for start, length in set(of_sync_all[["start", "length"]].tolist()):
        holds_flags[slice(*np.searchsorted(edges, [start, start + length]))] = True
    automatic = np.zeros(max(log.tasks, default=0) + 1, np.int64)
    automatic[list(log.tasks)] = [task.automatic_pipes for task in log.tasks.values()]

    link_count = 4 * len(edges) + len(folded) + 2  # memory is taken only for those that are used
    while True:
        results = Scanned(np.zeros(_MOST_HAZARDS, HAZARD), questions, np.zeros(len(entries), np.uint8))
        clocks, links = new_clocks(entries, kinds, log.cores), np.empty((link_count, 2), np.int32)
        count = scan(entries, kinds, folded, edges, holds_flags, automatic, clocks, links, results)
        if count != OUT_OF_LINKS:
            return results._replace(hazards=results.hazards[:count])
        link_count *= 8
