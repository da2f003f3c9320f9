"""Which cached states a batch reads and writes."""

from collections.abc import Collection, Iterator

import numpy as np
import pandas as pd

from ascend_lab._util.jit import Array
from ascend_lab.findings import Finding
from ascend_lab.kernels.causal_conv1d.model.split import NONE, sequence_table
from ascend_lab.kernels.causal_conv1d.shape import CausalConv1dShape


def sequences(problem: CausalConv1dShape) -> pd.DataFrame:
    table, asked = sequence_table(problem), np.array(problem.seq_lens)
    live, slots = table["live"] == 1, pd.Series(table["slot"], dtype="Int64")
    padded = np.array(problem.cache_indices) == problem.pad_slot_id
    causes = {
        "its offsets fall or pass the last row": (table["length"] == 0) & (asked != 0),
        "it has no tokens": table["length"] == 0,
        "it has the pad slot": padded & ~live,
        "its slot is out of range": ~live,
    }
    columns = {
        "first_row": table["start"],
        "tokens": table["length"],
        "slot_read": slots.where(live & (table["history_row"] != NONE)),
        "slot_written": slots.where(live),
        "skipped_because": np.select(list(causes.values()), list(causes), ""),
    }
    return pd.DataFrame(columns).rename_axis("sequence")


def shared_slots(problem: CausalConv1dShape, table: Array) -> list[int]:
    """The slots that a request shares with another sequence. Dummies may share theirs among themselves."""
    live, slots = table["live"] == 1, table["slot"]
    used, users = np.unique(slots[live], return_counts=True)
    requests = slice(problem.dummies.start)
    return list(np.intersect1d(used[users > 1], slots[requests][live[requests]]).tolist())


def overwrites(problem: CausalConv1dShape, live_slots: Collection[int]) -> Iterator[Finding]:
    written = sequences(problem)["slot_written"]
    if len(hit := written[written.isin(list(live_slots))]):
        pairs = ", ".join(f"slot {slot} by sequence {index}" for index, slot in hit.items())
        fix = (
            "Without cache_indices sequence i uses slot i: pass each request's own."
            if problem.cache_indices is None
            else f"Give each its own slot in cache_indices, and dummy sequences pad_slot_id ({problem.pad_slot_id})."
        )
        yield Finding("error", "overwrites_live_slot", f"Other requests' states would be overwritten: {pairs}. {fix}")
