"""The buffers that a simulated launch allocates, and how much of each it uses."""

from collections import Counter
from collections.abc import Container, Mapping

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.scores import CORE_MEMORIES, BufferUse
from ascend_lab.runtime.launch_log import Log
from ascend_lab.runtime.ordering.tasks import Tasks


def buffers_in_use(log: Log, accesses: Array, tasks: Tasks) -> list[BufferUse]:
    """Those of the block that allocates the most. A buffer is live as far as any block touches it.

    A mixed block has those of its cube core, and of the vector core that allocates the most.
    """
    access_ends = accesses["address"] + (accesses["repeats"] - 1) * accesses["stride"] + accesses["length"]
    touched_ends = np.zeros(len(log.buffers), np.int64)  # by buffer, as an address
    np.maximum.at(touched_ends, accesses["buffer"], access_ends)

    live_bytes: Counter[tuple[str, str]] = Counter()  # by kind of core, and name
    by_task: dict[int, dict[str, BufferUse]] = {}
    for task, copies in log.allocations:
        first, kind, named = copies[0], tasks.kind_of(task), by_task.setdefault(task, {})
        if tasks.kind == "mix" and first.space.memory not in CORE_MEMORIES[kind]:
            continue  # both kinds of core may run the same allocations
        name = _unused_name(first.name, named)
        touched_bytes = max(int(touched_ends[copy.index]) - copy.address for copy in copies)
        live_bytes[kind, name] = max(live_bytes[kind, name], touched_bytes)
        named[name] = BufferUse(name, first.space.memory, len(copies), first.length, 0, first.address)

    uses: dict[str, BufferUse] = {}
    for kind in ("cube", "vector"):
        of_kind = [named for task, named in by_task.items() if tasks.kind_of(task) == kind]
        for name, buffer in (max(of_kind, key=_allocated_bytes) if of_kind else {}).items():
            unique_name = _unused_name(name, uses)
            uses[unique_name] = buffer._replace(name=unique_name, live_bytes_each=live_bytes[kind, name])
    return list(uses.values())


def _allocated_bytes(named: Mapping[str, BufferUse]) -> int:
    return sum(buffer.copies * buffer.bytes_each for buffer in named.values())


def _unused_name(name: str, taken: Container[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3` and so on that is not taken."""
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate
