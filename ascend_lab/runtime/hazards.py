"""Finds races and reads of unwritten memory, from the instructions alone.

Whether two accesses are ordered follows from the flags and barriers between them (vector clocks), never from
predicted times, so a race is found even if the timeline happens to hide it. A pipe keeps its own order.
"""

from collections.abc import Sequence

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord, compiled, int_fields, jitable
from ascend_lab.runtime.architecture import PIPES, S
from ascend_lab.runtime.log import ATOMIC, OPS, PEEK, READ, SCRATCH, WRITE, Kind, Log

_UNWRITTEN, _PIPE_RACE, _CORE_RACE = range(3)
_HAZARD = int_fields("kind earlier later first_edge last_edge")  # two accesses, and the segments that they share
_MOST_HAZARDS = 32  # our choice: more would not help the reader
_SPACE_SHIFT = 44  # an address and its space make one sortable key
_ADDRESS_MASK = (1 << _SPACE_SHIFT) - 1
_BLOCK_BYTES = 32  # the least that DataCopy moves
_VERBS = {READ: "reads", PEEK: "reads", WRITE: "writes", SCRATCH: "writes", ATOMIC: "adds to"}

# The shadow has a row for each segment of memory. It holds each pipe's last read, and then these two accesses.
_PIPE_COUNT = len(PIPES)
_LAST_WRITE, _OTHER_BLOCKS_READ = _PIPE_COUNT, _PIPE_COUNT + 1
_SHADOW_COLUMNS = _PIPE_COUNT + 2


def runs_of(accesses: Array) -> tuple[Array, Array, Array]:
    """Each contiguous run of bytes: its access, start and stop."""
    repeats = accesses["repeats"]
    access = np.repeat(np.arange(len(accesses)), repeats)
    step = np.arange(len(access)) - (np.cumsum(repeats) - repeats)[access]
    start = accesses["address"][access] + step * accesses["stride"][access]
    return access, start, start + accesses["length"][access]


def report_hazards(log: Log, entries: Array, kinds: Array, accesses: Array) -> None:
    """Adds a finding to the log for each hazard. `entries` and `accesses` are its tables, and `kinds` is by entry."""
    spaces = list({id(buffer.space): buffer.space for buffer in log.buffers}.values())
    numbers = {id(space): number for number, space in enumerate(spaces)}
    space = np.array([numbers[id(buffer.space)] for buffer in log.buffers], np.int64)[accesses["buffer"]]
    initialised = np.array([each.initialised for each in spaces], bool)
    watched = ~initialised
    watched[space[accesses["mode"] >= WRITE]] = True  # an input that nobody writes cannot be raced for
    accesses, space = accesses[watched[space]], space[watched[space]]

    # Memory is cut at every end of every run, and the shadow keeps the last accesses of each segment.
    access, start, stop = runs_of(accesses)
    base = space[access] << _SPACE_SHIFT
    edges, segments = np.unique(np.stack([base + start, base + stop]), return_inverse=True)
    low, high = segments.reshape(2, -1)
    hazards, blocks = np.zeros(_MOST_HAZARDS, _HAZARD), int(entries["block"].max(initial=0)) + 1
    segment_initialised = initialised[edges >> _SPACE_SHIFT]
    count = _scan(entries, kinds, accesses, access, low, high, edges, segment_initialised, blocks, hazards)

    places = log.places()
    for hazard in hazards[:count]:
        rule, message = _explain(hazard, log, places, entries, accesses, edges)
        log.report("error", rule, message, int(entries["site"][accesses["entry"][hazard["later"]]]))


def _explain(
    hazard: ArrayRecord, log: Log, places: Sequence[str], entries: Array, accesses: Array, edges: Array
) -> tuple[str, str]:
    """The rule's name and the message."""
    kind, earlier, later, first_edge, last_edge = hazard.tolist()

    def describe(access: int) -> str:
        entry = entries[accesses["entry"][access]]
        block = "" if kind == _PIPE_RACE else f" of block {entry['block']}"
        verb = _VERBS[accesses["mode"][access]]
        return f"{OPS[entry['op']].name} on {PIPES[entry['pipe']]}{block} ({places[entry['site']]}) {verb}"

    buffer = log.buffers[accesses["buffer"][later]]
    first, end = (int(edges[edge] & _ADDRESS_MASK) - buffer.address for edge in (first_edge, last_edge))
    what = f"{describe(later)} bytes {first} to {end} of {buffer.name}"
    if kind == _UNWRITTEN:
        return "unwritten_read", f"{what}, which nothing has written."
    if kind == _CORE_RACE:
        rule, fix = "core_race", "a SyncAll"
    else:
        earlier_pipe, later_pipe = entries["pipe"][accesses["entry"][[earlier, later]]]
        rule, fix = "pipe_race", f"the {PIPES[earlier_pipe]}_{PIPES[later_pipe]} event"
    return rule, f"{what}, which {describe(earlier)}. Nothing orders the two: put {fix} between them."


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
    hazards: Array,
) -> int:
    """Fills `hazards`, and returns how many there are.

    Run r belongs to access `access_of[r]`, and covers segments `low[r]` to `high[r]`. Segment s starts at `edges[s]`.
    """
    shadow = np.full((len(edges), _SHADOW_COLUMNS), -1, np.int32)
    # A pipe's clock has, for every pipe of its block, the last entry that it knows to be done.
    clocks = np.full((blocks, _PIPE_COUNT, _PIPE_COUNT), -1, np.int32)
    clock_at_set = np.empty((len(entries), _PIPE_COUNT), np.int32)
    phase_of_block = np.zeros(blocks, np.int64)  # how many SyncAlls it has passed
    phase = phase_start = run = count = 0
    for index in range(len(entries)):
        block, pipe, kind = entries[index].block, entries[index].pipe, kinds[index]
        if phase_of_block[block] > phase:  # the first entry after a SyncAll: all before it is done, on every core
            phase, phase_start = phase_of_block[block], index
        if kind == Kind.SYNC_ALL:
            phase_of_block[block] += 1

        clock = clocks[block, pipe]
        for other in range(_PIPE_COUNT):
            if other == pipe or kind >= Kind.BARRIER_ALL:
                clock[other] = index
            else:  # the scalar pipe issues this entry, and so passes on what it knows
                clock[other] = max(clock[other], clocks[block, S, other])
            if kind == Kind.WAIT:  # a flag passes on what was known at its set
                clock[other] = max(clock[other], clock_at_set[entries[index].work, other])
            elif kind == Kind.SET:
                clock_at_set[index, other] = clock[other]

        while run < len(access_of) and accesses[access_of[run]].entry == index:
            access = access_of[run]
            mode = accesses[access].mode
            # A read can race only with the last write. A write can race with every access in the shadow.
            first_column, end_column = (_LAST_WRITE, _LAST_WRITE + 1) if mode < WRITE else (0, _SHADOW_COLUMNS)
            own_column = pipe if mode < WRITE else _LAST_WRITE
            for segment in range(low[run], high[run]):
                last_write = shadow[segment, _LAST_WRITE]
                is_garbage = accesses[last_write].mode == SCRATCH if last_write >= 0 else not initialised[segment]
                if is_garbage and mode in (READ, ATOMIC):
                    # The rest of a 32-byte block that was written in part is read harmlessly by block copies.
                    block_end = (edges[segment] // _BLOCK_BYTES + 1) * _BLOCK_BYTES
                    is_rest_of_block = edges[segment] % _BLOCK_BYTES != 0 and edges[segment + 1] <= block_end
                    if not is_rest_of_block:
                        count = _note(entries, accesses, hazards, count, _UNWRITTEN, access, access, segment)

                for column in range(first_column, end_column):
                    earlier = shadow[segment, column]
                    if earlier < 0 or (mode == ATOMIC and accesses[earlier].mode == ATOMIC):
                        continue
                    before = accesses[earlier].entry
                    if entries[before].block != block:
                        if before >= phase_start:
                            count = _note(entries, accesses, hazards, count, _CORE_RACE, earlier, access, segment)
                    elif clock[entries[before].pipe] < before:
                        count = _note(entries, accesses, hazards, count, _PIPE_RACE, earlier, access, segment)

                # Another block's read is kept aside, since a later write by this block would race with it.
                replaced = shadow[segment, own_column]
                if mode < WRITE and replaced >= 0 and entries[accesses[replaced].entry].block != block:
                    shadow[segment, _OTHER_BLOCKS_READ] = replaced
                shadow[segment, own_column] = access
            run += 1
    return count


@jitable
def _note(
    entries: Array, accesses: Array, hazards: Array, count: int, kind: int, earlier: int, later: int, segment: int
) -> int:
    """Keeps the first hazard of each kind on each line, growing its range over adjoining segments.

    Returns the new count of hazards.
    """
    site = entries[accesses[later].entry].site
    for row in range(count):
        known = hazards[row]
        if known.kind == kind and entries[accesses[known.later].entry].site == site:
            if known.earlier == earlier and known.later == later and known.last_edge == segment:
                known.last_edge += 1
            return count
    if count == len(hazards):
        return count
    new = hazards[count]
    new.kind, new.earlier, new.later, new.first_edge, new.last_edge = kind, earlier, later, segment, segment + 1
    return count + 1
