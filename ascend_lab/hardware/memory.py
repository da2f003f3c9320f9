"""The memory system that all cores share: which bytes miss L2, and what a byte then costs a core."""

from ascend_lab._util.jit import jitable
from ascend_lab.hardware.costs import Link, Machine

# In sizes of L2. Timed loops over 0.83, 1.25 and 1.5 times its size miss about 15 %, 87 % and always.
_FIRST_MISSES, _ONLY_MISSES = 0.75, 1.33


@jitable
def evicted_share(l2_bytes: float, span_bytes: float) -> float:
    """How much of so many bytes does not fit in L2."""
    return max(1 - l2_bytes / span_bytes, 0.0) if span_bytes > 0 else 0.0


@jitable
def missed_share(l2_bytes: float, span_bytes: float) -> float:
    """How much of a re-read misses L2, when the cores have touched `span_bytes` since the last use.

    L2 drops what is oldest, so a loop over a little more than it holds misses almost always.
    """
    return min(max((span_bytes / l2_bytes - _FIRST_MISSES) / (_ONLY_MISSES - _FIRST_MISSES), 0.0), 1.0)


@jitable
def memory_bytes(machine: Machine, total_bytes: float, reloaded_bytes: float) -> float:
    """The part of all traffic that reaches memory. `reloaded_bytes` are re-reads of what L2 has lost."""
    return min(machine.first_read_bytes + reloaded_bytes + machine.write_back_bytes, total_bytes)


@jitable
def shared_ns_per_byte(machine: Machine, total_bytes: float, busiest_core_bytes: float, reloaded_bytes: float) -> float:
    """What a byte costs one core when all cores share the bandwidth in proportion to their traffic."""
    missed = memory_bytes(machine, total_bytes, reloaded_bytes)
    mixed = min(machine.first_read_bytes + reloaded_bytes, machine.write_back_bytes)
    memory_ns = (missed + machine.costs.memory_turnaround * mixed) / machine.gm_gbps
    return (memory_ns + (total_bytes - missed) / machine.l2_gbps) / max(busiest_core_bytes, 1.0)


@jitable
def least_chip_ns(machine: Machine, total_bytes: float, reloaded_bytes: float) -> float:
    """A floor on the time of a launch that moves, and re-reads from memory, at least so many bytes."""
    if machine.gm_gbps > machine.l2_gbps:  # in such a what-if, more misses would be faster
        return total_bytes / machine.gm_gbps
    return shared_ns_per_byte(machine, total_bytes, 1.0, reloaded_bytes)


@jitable
def load_link(machine: Machine, link: Link, read_bytes: float, reloaded_bytes: float) -> Link:
    """The link as the launch's average load finds it: a miss adds memory's latency to L2's.

    In `read_bytes`, what several cores read at once counts once, since they all wait for the same miss.
    """
    missing = min((machine.first_read_bytes + reloaded_bytes) / max(read_bytes, 1.0), 1.0)
    sustained_gbps = link.sustained_gbps
    if machine.is_cube and missing > 0:  # it has only so many requests under way, and a miss holds one for longer
        sustained_gbps = 1 / (
            (1 - missing) / sustained_gbps + missing / min(machine.costs.cube_memory_gbps, sustained_gbps)
        )
    return Link(link.latency_ns + missing * machine.costs.memory_latency_ns, link.burst_gbps, sustained_gbps)
