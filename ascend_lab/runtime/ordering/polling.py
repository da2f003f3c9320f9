"""Finds a loop that polls global memory. No other core runs meanwhile, so it would go on to the limit."""

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.launch_log import ACCESS, ENTRY, WRITE, Kind, Log, kinds_of

_POLLING_ACCESSES = 100_000  # our choice: so many that only repeat themselves are taken for an endless loop
_LONGEST_LOOP = 256  # in accesses


def _repeats(places: Array, period: int) -> bool:
    return bool((places[period:] == places[:-period]).all())


def polling_message(log: Log) -> str:
    """Empty, unless the running core has long been reading the same values, and writing nothing to global memory."""
    accesses = np.frombuffer(log.accesses, ACCESS)[-_POLLING_ACCESSES:]
    if len(accesses) < _POLLING_ACCESSES:
        return ""
    entries, last = np.frombuffer(log.entries, ENTRY), accesses[-_LONGEST_LOOP:]
    last = last[last["entry"] < log.count]
    if Kind.SCALAR not in kinds_of(entries[last["entry"]]):
        return ""
    in_gm = last[[log.buffers[buffer].space.memory == "GM" for buffer in last["buffer"]]]
    if not len(in_gm) or (in_gm["mode"] >= WRITE).any():
        return ""
    places, since = accesses[["buffer", "address"]], entries[accesses["entry"][0] :]
    periods = (np.flatnonzero(places[-2 : -_LONGEST_LOOP - 1 : -1] == places[-1]) + 1).tolist()
    if not any(_repeats(places[-2 * _LONGEST_LOOP :], period) and _repeats(places, period) for period in periods):
        return ""
    if (since["block"] != since["block"][0]).any() or Kind.CROSS_WAIT in kinds_of(since):
        return ""
    name, place = log.buffers[in_gm["buffer"][-1]].name, log.place(entries["site"][in_gm["entry"][-1]])
    return (
        f"{log.tasks[since['block'][0]].name.capitalize()} keeps reading the same bytes of {name} ({place}). Polling "
        "between cores is not modelled, so they never change. Use sync_all or a cross-core flag."
    )
