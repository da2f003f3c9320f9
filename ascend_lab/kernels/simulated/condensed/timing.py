"""Times a condensed log, by scheduling a few hundred periods of each repeat in slow motion.

If a period runs w times as slowly, it takes as long as w periods do, on every pipe and for the bandwidth. So a pipe
that runs ahead gets just as far ahead. Only filling and draining the pipes comes out too long, in proportion to w - 1.
A second schedule with twice that error shows how large it is.
"""

import numpy as np

from ascend_lab._util.jit import Array, compiled
from ascend_lab.kernels.simulated.condensed.lattices import Nesting
from ascend_lab.runtime.launch_log import Kind
from ascend_lab.runtime.ordering.schedule import ScheduleInputs, schedule

# Our choices: how many periods of a repeat to schedule, if all then come to no more than so many entries.
_PERIODS = ((256, 60_000), (128, 120_000), (64, 500_000), (32, 1_000_000), (16, 2_000_000), (8, 4_000_000), (4, np.inf))


def core_and_busy_ns(
    entries: Array, kinds: Array, timing: ScheduleInputs, cores: int, nesting: Nesting, copied_tasks: list[int]
) -> tuple[Array, Array]:
    """When each core is done, and how long each entry keeps its pipe busy, each time that it happens."""
    tasks = entries["block"]
    # A copy of a block has no accesses on the chip, from which its stalls would follow.
    timing = timing._replace(stalls=timing.stalls[_originals(tasks, copied_tasks, np.zeros(len(tasks), bool))])
    if is_in_step := bool(((kinds == Kind.CROSS_WAIT) | (kinds == Kind.SYNC_ALL)).any()):
        like, lanes = np.arange(len(entries)), tasks
    else:  # a task's time is its own, so each is timed as if on a core to itself
        like = _originals(tasks, copied_tasks, timing.charged_bytes)
        is_own = like == np.arange(len(entries))
        lanes = (np.cumsum(is_own & (np.diff(tasks, prepend=-1) != 0)) - 1)[like]
    is_timed, counts = like == np.arange(len(entries)), nesting.repeats["count"]
    chosen = nesting.outer_first[is_timed[nesting.repeats["first"][nesting.outer_first]]]
    busy_ns = np.zeros(len(entries))

    def lane_ns(periods: Array) -> Array:
        size = int(nesting.times(periods)[is_timed].sum())
        sources, works, scales = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
        _unroll(entries, kinds, is_timed, nesting.repeats[chosen], periods[chosen], sources, works, scales)
        unrolled = entries.view(f"V{entries.itemsize}")[sources].view(entries.dtype)
        unrolled["work"], unrolled["block"] = works, lanes[sources]
        by_entry = {name: getattr(timing, name)[sources] for name in ("phases", "stalls", "engine_ns", "charged_bytes")}
        inputs = timing._replace(**by_entry, scales=scales)
        timeline = schedule(unrolled, kinds[sources], inputs, cores if is_in_step else int(lanes.max()) + 1)
        busy_ns[sources] = timeline.busy_ns / scales
        return timeline.core_ns

    for most, most_entries in _PERIODS:
        periods = np.where(counts > 2 * most, most, counts)
        if nesting.times(periods)[is_timed].sum() <= most_entries:
            break
    time_ns = lane_ns(periods)
    if (periods < counts).any():
        time_ns = 2 * time_ns - lane_ns(np.rint(counts / (2 * counts / periods - 1)).astype(np.int64))
    if not is_in_step:
        firsts = np.flatnonzero(np.diff(tasks, prepend=-1))
        time_ns = np.bincount(tasks[firsts] % cores, time_ns[lanes[firsts]], cores)
    return time_ns, busy_ns[like]


def _originals(tasks: Array, copied_tasks: list[int], costs: Array) -> Array:
    """By entry: itself, or that of an earlier task that its own is a copy of, with the same `costs`."""
    own, opens = np.arange(len(tasks)), np.diff(tasks, prepend=-1) != 0
    firsts, number = np.flatnonzero(opens), np.cumsum(opens) - 1
    is_copy = np.isin(tasks[firsts], copied_tasks)
    before = own - (np.diff(firsts, prepend=0) * is_copy)[number]
    differs = np.logical_or.reduceat(costs != costs[before], firsts)
    return np.asarray(own - (firsts - np.maximum.accumulate(np.where(differs | ~is_copy, firsts, 0)))[number])


@compiled
def _unroll(
    entries: Array,
    kinds: Array,
    is_timed: Array,
    repeats: Array,
    periods: Array,
    sources: Array,
    works: Array,
    scales: Array,
) -> None:
    """Lists the entries with so many `periods` of each repeat, the outer repeats first. Each wait gets its new set."""
    latest = np.zeros(len(entries), np.int64)  # by entry: where it was last listed
    stack, left = np.empty(len(repeats), np.int64), np.empty(len(repeats), np.int64)
    scale = np.ones(len(repeats) + 1)  # by depth
    index = listed = depth = coming = 0
    while index < len(entries):
        while coming < len(repeats) and repeats[coming].first == index:
            stack[depth], left[depth] = coming, periods[coming]
            scale[depth + 1] = scale[depth] * repeats[coming].count / periods[coming]
            depth, coming = depth + 1, coming + 1
        if is_timed[index]:
            work = entries[index].work
            sources[listed], scales[listed] = index, scale[depth]
            works[listed], latest[index] = latest[work] if kinds[index] == Kind.WAIT else work, listed
            listed += 1
        index += 1
        while depth and repeats[stack[depth - 1]].end == index:
            left[depth - 1] -= 1
            if not left[depth - 1]:
                depth -= 1
                continue
            first, end = repeats[stack[depth - 1]].first, index
            for wait in range(first, end):  # one that paired with a set of the period before now pairs with this one's
                old, new = entries[wait].work, entries[wait].work + end - first
                is_across = kinds[wait] == Kind.WAIT and old < first <= new and kinds[new] == Kind.SET
                if is_across and (entries[new].count, entries[new].amount) == (entries[old].count, entries[old].amount):
                    latest[old] = latest[new]
            index, coming = first, stack[depth - 1] + 1
