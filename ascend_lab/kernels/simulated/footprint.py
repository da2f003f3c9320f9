"""How much of global memory a simulated launch touches, and which of its re-reads L2 has lost by then."""

import numpy as np

from ascend_lab._util.jit import Array, compiled
from ascend_lab.hardware.memory import missed_share
from ascend_lab.runtime.launch_log import WRITE, Log
from ascend_lab.runtime.ordering.cells import Cells

_PROBES = 509  # our choice. A prime, so that they do not line up with a tensor's rows
_GOLDEN = (5**0.5 - 1) / 2


def distinct_bytes(log: Log, accesses: Array, scale: float) -> int:
    """Each simulated task stands for `scale` tasks, which touch other bytes as far as the tensor has any."""
    total = 0
    for index in np.unique(accesses["buffer"]).tolist():
        own = accesses[accesses["buffer"] == index]
        cells = Cells(np.ascontiguousarray(own["address"]), own)
        total += min(round(cells.bytes_in(cells.depths() > 0) * scale), log.buffers[index].length)
    return total


def missed_rereads_bytes(accesses: Array, cores: Array, touched_bytes: int, l2_bytes: float, scale: float) -> float:
    """Follows a few hundred evenly spread bytes through the launch. `cores` is by access.

    The bytes that are touched between two uses of one say whether L2 still has it.
    """
    if not missed_share(l2_bytes, float(touched_bytes)):
        return 0.0
    # The ranges that are used of each tensor, end to end.
    tensor = np.unique(accesses["buffer"], return_inverse=True)[1]
    ends = accesses["address"] + (accesses["repeats"] - 1) * accesses["stride"] + accesses["length"]
    lows, highs = np.full(tensor.max() + 1, ends.max()), np.zeros(tensor.max() + 1, np.int64)
    np.minimum.at(lows, tensor, accesses["address"])
    np.maximum.at(highs, tensor, ends)
    starts = accesses["address"] + (np.cumsum(highs - lows) - highs)[tensor]
    bytes_each = (highs - lows).sum() / _PROBES
    probes = ((np.arange(_PROBES) + np.arange(_PROBES) * _GOLDEN % 1) * bytes_each).astype(np.int64)

    # The cores move their bytes side by side.
    by_core = np.argsort(cores, kind="stable")
    sizes = (accesses["length"] * accesses["repeats"])[by_core]
    before = np.cumsum(sizes) - sizes
    in_time = by_core[np.argsort(before - before[np.searchsorted(cores[by_core], cores[by_core])], kind="stable")]
    span_bytes_each, uses = bytes_each * scale, (accesses[in_time], starts[in_time])
    return float(span_bytes_each * _missed_probes(*uses, probes, span_bytes_each, float(touched_bytes), l2_bytes))


@compiled
def _missed_probes(
    accesses: Array, starts: Array, probes: Array, bytes_each: float, touched_bytes: float, l2_bytes: float
) -> float:
    last_use, missed = np.full(len(probes), -1), 0.0
    for index in range(len(accesses)):
        access, start = accesses[index], starts[index]
        end = start + (access.repeats - 1) * access.stride + access.length
        for probe in range(np.searchsorted(probes, start), np.searchsorted(probes, end)):
            if access.repeats == 1 or (probes[probe] - start) % access.stride < access.length:
                if last_use[probe] >= 0 and access.mode < WRITE:
                    span_bytes = np.count_nonzero(last_use >= last_use[probe]) * bytes_each
                    missed += missed_share(l2_bytes, min(span_bytes, touched_bytes))
                last_use[probe] = index
    return missed
