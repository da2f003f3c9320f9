"""A trace's table of instructions."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ascend_lab._util.jit import Array
from ascend_lab.analysis.tracing.boxes import StoredTensor
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.runtime.architecture import PIPES
from ascend_lab.runtime.launch_log import OPS, WRITE


def categories(labels: Iterable[str], codes: Array) -> pd.Categorical:
    """A code of -1 is the empty text."""
    code_of, names = pd.factorize(np.array([*labels, ""], object))
    return pd.Categorical.from_codes(code_of[codes], pd.Index(names, dtype=str)).remove_unused_categories()


def first_access(recording: Recording, wanted: Array) -> Array:
    """By entry: the first of its accesses that is wanted, or -1."""
    chosen, first = np.flatnonzero(wanted)[::-1], np.full(len(recording.entries), -1)
    first[recording.accesses["entry"][chosen]] = chosen
    return first


def events_table(recording: Recording, rows: Array, start_us: Array, end_us: Array) -> pd.DataFrame:
    """`rows` are entries of the recording."""
    entries, accesses, log = recording.entries[rows], recording.accesses, recording.log
    is_write = accesses["mode"] >= WRITE
    read, written = first_access(recording, ~is_write)[rows], first_access(recording, is_write)[rows]
    names, buffers, addresses = [each.name for each in log.buffers], accesses["buffer"], accesses["address"]
    buffers, addresses = np.append(buffers, -1), np.append(addresses, 0)  # for an instruction without such an access
    columns = {
        "core": recording.core_of[rows],
        "block": entries["block"] // recording.tasks.per_block,
        "pipe": categories(PIPES, entries["pipe"]),
        "name": categories((op.name for op in OPS), entries["op"]),
        "start_us": start_us,
        "end_us": end_us,
        "amount": entries["amount"],
        "source": categories(names, buffers[read]),
        "buffer": categories(names, buffers[written]),
        "line": categories(log.places(), entries["site"]),
        "source_address": pd.arrays.IntegerArray(addresses[read], read < 0),
        "address": pd.arrays.IntegerArray(addresses[written], written < 0),
    }
    return pd.DataFrame(columns | _tensor_columns(recording, rows))


def _tensor_columns(recording: Recording, rows: Array) -> dict[str, Any]:
    """Of each copy to or from global memory: its tensor, and the box around its elements."""
    accesses, row_of = recording.accesses, np.full(len(recording.entries), -1)
    row_of[rows] = np.where(recording.traffic.moves_gm[rows], np.arange(len(rows)), -1)
    copied = accesses[row_of[accesses["entry"]] >= 0]
    buffer_of, ranges = np.full(len(rows), -1), dict[str, Array]()
    for buffer, tensor in StoredTensor.by_buffer(recording).items():
        if not len(own := copied[copied["buffer"] == buffer]):
            continue
        firsts = np.flatnonzero(np.diff(own["entry"], prepend=-1))  # a copy may have several accesses
        (start, stop), places = tensor.bounds(own), row_of[own["entry"][firsts]]
        start, stop, buffer_of[places] = np.minimum.reduceat(start, firsts), np.maximum.reduceat(stop, firsts), buffer
        for at, axis in enumerate(tensor.axes.extents):
            for name, values in ((f"{axis}_start", start[:, at]), (f"{axis}_stop", stop[:, at])):
                if name not in ranges:
                    ranges[name] = np.full(len(rows), -1)
                ranges[name][places] = values
    columns: dict[str, Any] = {"tensor": categories((each.name for each in recording.log.buffers), buffer_of)}
    return columns | {name: pd.arrays.IntegerArray(values, values < 0) for name, values in ranges.items()}
