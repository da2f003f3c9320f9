"""Where the cube and the vector unit are separate cores, each has only its own memories."""

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.architecture import FIX, MTE1, MTE3
from ascend_lab.runtime.launch_log import OPS, WRITE, Buffer, Log

# The pipes on which a core may write to a memory of the other kind. The table of instructions says on which chip.
_CROSSING_PIPES = {"UB": (MTE1, FIX), "L1": (MTE3,)}


def _is_foreign(log: Log, buffer: Buffer) -> bool:
    if buffer.space.memory == "GM" or buffer.is_tscm or buffer.block not in log.tasks:
        return False
    return log.tasks[buffer.block].kind == ("cube" if buffer.space.memory == "UB" else "vector")


def report_foreign_memory(log: Log, entries: Array, accesses: Array) -> None:
    """Adds a finding for each line on which a core uses a memory that it lacks."""
    is_foreign = np.array([_is_foreign(log, buffer) for buffer in log.buffers], bool)
    foreign = accesses[is_foreign[accesses["buffer"]]]
    issued = entries[foreign["entry"]][["op", "pipe", "site"]].tolist()
    for (op, pipe, site), (index, mode) in zip(issued, foreign[["buffer", "mode"]].tolist(), strict=True):
        buffer = log.buffers[index]
        memory, kind = buffer.space.memory, log.tasks[buffer.block].kind
        if mode < WRITE or pipe not in _CROSSING_PIPES.get(memory, ()):
            message = f"{OPS[op].name} uses {buffer.name}, which is in {memory}. A {kind} core has no {memory}."
            log.report("error", "wrong_core", message + log.guard_advice(kind), site)
