"""How long each write's bytes stay in use on the chip: until the last instruction that reads them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ascend_lab._util.jit import Array, compiled, jitable
from ascend_lab.analysis.tracing.boxes import last_of_each_shape
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.runtime.launch_log import WRITE
from ascend_lab.runtime.ordering.cells import SPACE_SHIFT, runs_of


class Lives(NamedTuple):
    """By access to the chip's own memories. Each space has its own range of addresses here."""

    accesses: Array
    last_reader: Array  # of a write: the last entry that reads any of its bytes, or its own
    taken_bytes: Array  # at the start of its instruction
    freed_bytes: Array  # at the end


def lives_of(recording: Recording, cores: range) -> Lives:
    buffers, accesses, timeline = recording.log.buffers, recording.accesses, recording.timeline
    numbers: dict[int, int] = {}
    spaces = np.array([numbers.setdefault(id(each.space), len(numbers)) for each in buffers], np.int64)
    on_chip = np.array([each.space.memory != "GM" for each in buffers], bool)
    accesses = accesses[on_chip[accesses["buffer"]] & np.isin(recording.core_of[accesses["entry"]], cores)]
    accesses = accesses[np.lexsort([accesses["mode"] >= WRITE, accesses["entry"]])]  # an instruction reads first
    accesses["address"] += spaces[accesses["buffer"]] << SPACE_SHIFT
    shapes = accesses[last_of_each_shape(accesses)]
    edges = np.union1d(*runs_of(shapes["address"], shapes["length"], shapes["repeats"], shapes["stride"])[1:])
    lives = Lives(accesses, accesses["entry"].copy(), *np.zeros((2, len(accesses)), np.int64))
    _follow(lives, edges, timeline.start_ns, timeline.done_ns)
    return lives


@compiled
def _follow(lives: Lives, edges: Array, start_ns: Array, done_ns: Array) -> None:
    """Every access covers the bytes between two `edges` whole, or not at all."""
    accesses = lives.accesses
    writer, user = np.full(len(edges), -1), np.full(len(edges), -1)  # by cell: its write, and its use that ends last
    for index in range(len(accesses)):
        access, cell = accesses[index], 0
        for run in range(access.repeats):
            start = access.address + run * access.stride
            cell = _cell_at(edges, start, cell)
            while edges[cell] < start + access.length:
                size, last = edges[cell + 1] - edges[cell], user[cell]
                last_done_ns = done_ns[accesses[last].entry] if last >= 0 else 0.0
                if access.mode >= WRITE:
                    if last_done_ns <= start_ns[access.entry]:  # or else the bytes are still in use, as in place
                        lives.taken_bytes[index] += size
                        lives.freed_bytes[max(last, 0)] += size * (last >= 0)
                    writer[cell] = user[cell] = index
                elif last >= 0:
                    lives.last_reader[writer[cell]] = access.entry
                    user[cell] = index if done_ns[access.entry] > last_done_ns else last
                cell += 1
    for cell in range(len(edges) - 1):
        if user[cell] >= 0:
            lives.freed_bytes[user[cell]] += edges[cell + 1] - edges[cell]


@jitable
def _cell_at(edges: Array, address: int, low: int) -> int:
    """`np.searchsorted` from `low` on, which would take seconds to compile."""
    high = len(edges)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if edges[middle] < address else (low, middle)
    return low


def occupancy_table(recording: Recording, cores: range, offset_us: float) -> pd.DataFrame:
    """The bytes in use from each time on, with a column for each memory and buffer."""
    lives, timeline, tasks = lives_of(recording, cores), recording.timeline, recording.tasks
    used, column_of = np.unique(lives.accesses["buffer"], return_inverse=True)
    buffers = [recording.log.buffers[index] for index in used]
    labels = [(tasks.core_name(each.block % tasks.cores), each.space.memory, each.name) for each in buffers]
    columns = list(dict.fromkeys(labels))
    column_of = np.array([columns.index(label) for label in labels], np.int64)[column_of]

    entries, changes = lives.accesses["entry"], np.concatenate([lives.taken_bytes, -lives.freed_bytes])
    times_ns, row_of = np.unique(
        np.concatenate([timeline.start_ns[entries], timeline.done_ns[entries]])[changes != 0], return_inverse=True
    )
    table = np.zeros((len(times_ns), len(columns)), np.int64)
    np.add.at(table, (row_of, np.tile(column_of, 2)[changes != 0]), changes[changes != 0])
    index = pd.Index(times_ns / 1000 + offset_us, name="time_us")
    return pd.DataFrame(
        table.cumsum(axis=0), index, pd.MultiIndex.from_tuples(columns, names=["core", "memory", "buffer"])
    )
