"""Finds races and reads of unwritten memory, from the instructions alone.

Whether two accesses are ordered follows from the flags and barriers between them (vector clocks), never from
predicted times, so a race is found even if the timeline happens to hide it. A pipe keeps its own order.
"""

import numpy as np

from ascend_lab._util.jit import Array, compiled, jitable
from ascend_lab.runtime.architecture import PIPES, S
from ascend_lab.runtime.log import ATOMIC, OPS, READ, WRITE, Kind, Log

_UNWRITTEN, _PIPE_RACE, _CORE_RACE = range(3)
_MOST_FOUND = 32
_SPACE_SHIFT = 44  # an address and its space make one sortable key
_PIPE_COUNT = len(PIPES)
_WRITER, _OTHER_BLOCKS_READER = _PIPE_COUNT, _PIPE_COUNT + 1  # columns of the shadow, after each pipe's last reader


def runs_of(accesses: Array) -> tuple[Array, Array, Array]:
    """Each contiguous run of bytes: its access, start and stop."""
    repeats = accesses["repeats"]
    access = np.repeat(np.arange(len(accesses)), repeats)
    step = np.arange(len(access)) - (np.cumsum(repeats) - repeats)[access]
    start = accesses["address"][access] + step * accesses["stride"][access]
    return access, start, start + accesses["length"][access]


def report_hazards(log: Log, entries: Array, kinds: Array, accesses: Array) -> None:
    spaces = list({id(buffer.space): buffer.space for buffer in log.buffers}.values())
    numbers = {id(space): number for number, space in enumerate(spaces)}
    space = np.array([numbers[id(buffer.space)] for buffer in log.buffers], np.int64)[accesses["buffer"]]
    initialised = np.array([each.initialised for each in spaces], bool)
    watched = ~initialised
    watched[space[accesses["mode"] != READ]] = True  # an input that nobody writes cannot be raced for
    accesses, space = accesses[watched[space]], space[watched[space]]

    # Memory is cut at every end of every run, and the shadow keeps the last accesses of each segment.
    access, start, stop = runs_of(accesses)
    base = space[access] << _SPACE_SHIFT
    edges, segments = np.unique(np.stack([base + start, base + stop]), return_inverse=True)
    low, high = segments.reshape(2, -1)
    found = np.zeros((_MOST_FOUND, 5), np.int64)
    blocks = int(entries["block"].max(initial=0)) + 1
    count = _scan(entries, kinds, accesses, access, low, high, edges, initialised[edges >> _SPACE_SHIFT], blocks, found)

    places, offset = log.places(), (1 << _SPACE_SHIFT) - 1

    def describe(index: int, other_block: bool) -> str:
        entry = entries[accesses["entry"][index]]
        verb, block = (
            ("reads", "writes", "adds to")[accesses["mode"][index]],
            f" of block {entry['block']}" * other_block,
        )
        return f"{OPS[entry['op']].name} on {PIPES[entry['pipe']]}{block} ({places[entry['site']]}) {verb}"

    for hazard, earlier, later, first_edge, last_edge in found[:count].tolist():
        buffer, (before, entry) = log.buffers[accesses["buffer"][later]], entries[accesses["entry"][[earlier, later]]]
        first, end = (int(edges[edge] & offset) - buffer.address for edge in (first_edge, last_edge))
        where, across = f"bytes {first} to {end} of {buffer.name}", hazard == _CORE_RACE
        if hazard == _UNWRITTEN:
            rule, message = "unwritten_read", f"{describe(later, True)} {where}, which nothing has written."
        else:
            mend = "a SyncAll" if across else f"the {PIPES[before['pipe']]}_{PIPES[entry['pipe']]} event"
            rule = "core_race" if across else "pipe_race"
            message = f"{describe(later, across)} {where}, which {describe(earlier, across)}."
            message += f" Nothing orders the two: put {mend} between them."
        log.report("error", rule, message, int(entry["site"]))


@compiled
def _scan(
    entries: Array,
    kinds: Array,
    accesses: Array,
    access_of: Array,
    low: Array,
    high: Array,
    edges: Array,
    initialised: Array,
    blocks: int,
    found: Array,
) -> int:
    """Fills `found` with rows of (hazard, earlier access, later access, first edge, last edge); returns how many."""
    shadow = np.full((len(edges), _PIPE_COUNT + 2), -1, np.int32)
    clocks = np.full((blocks, _PIPE_COUNT, _PIPE_COUNT), -1, np.int32)  # the last entry of each pipe known to be done
    at_set = np.empty((len(entries), _PIPE_COUNT), np.int32)
    passed = np.zeros(blocks, np.int64)
    epoch = epoch_start = run = count = 0
    for index in range(len(entries)):
        block, pipe, kind = entries[index].block, entries[index].pipe, kinds[index]
        if passed[block] > epoch:
            epoch, epoch_start = passed[block], index
        passed[block] += kind == Kind.SYNC_ALL
        clock = clocks[block, pipe]
        for other in range(_PIPE_COUNT):
            known = index if other == pipe or kind >= Kind.BARRIER_ALL else max(clock[other], clocks[block, S, other])
            clock[other] = max(known, at_set[entries[index].work, other]) if kind == Kind.WAIT else known
            if kind == Kind.SET:
                at_set[index, other] = clock[other]

        while run < len(access_of) and accesses[access_of[run]].entry == index:
            access = access_of[run]
            mode = accesses[access].mode
            for segment in range(low[run], high[run]):
                writer = shadow[segment, _WRITER]
                # The rest of a 32-byte block that was written in part is read harmlessly by block copies.
                block_rest = edges[segment] % 32 and edges[segment + 1] <= (edges[segment] // 32 + 1) * 32
                if writer < 0 and mode != WRITE and not initialised[segment] and not block_rest:
                    count = _note(entries, accesses, found, count, _UNWRITTEN, access, access, segment)
                for column in range(_WRITER if mode == READ else 0, _WRITER + 1 if mode == READ else _PIPE_COUNT + 2):
                    earlier = shadow[segment, column]
                    if earlier < 0 or mode == ATOMIC == accesses[earlier].mode:
                        continue
                    before = accesses[earlier].entry
                    if entries[before].block != block:
                        if before >= epoch_start:
                            count = _note(entries, accesses, found, count, _CORE_RACE, earlier, access, segment)
                    elif clock[entries[before].pipe] < before:
                        count = _note(entries, accesses, found, count, _PIPE_RACE, earlier, access, segment)
                column = pipe if mode == READ else _WRITER
                earlier = shadow[segment, column]
                if mode == READ and earlier >= 0 and entries[accesses[earlier].entry].block != block:
                    shadow[segment, _OTHER_BLOCKS_READER] = earlier
                shadow[segment, column] = access
            run += 1
    return count


@jitable
def _note(
    entries: Array, accesses: Array, found: Array, count: int, hazard: int, earlier: int, later: int, segment: int
) -> int:
    """Keeps the first hazard of each kind on each line, growing its range over adjoining segments."""
    site = entries[accesses[later].entry].site
    for row in range(count):
        if found[row, 0] == hazard and entries[accesses[found[row, 2]].entry].site == site:
            if found[row, 1] == earlier and found[row, 2] == later and found[row, 4] == segment:
                found[row, 4] += 1
            return count
    if count == len(found):
        return count
    found[count, 0], found[count, 1], found[count, 2] = hazard, earlier, later
    found[count, 3], found[count, 4] = segment, segment + 1
    return count + 1
