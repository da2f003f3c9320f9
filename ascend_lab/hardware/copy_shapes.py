"""What the shape of a copy in global memory adds to its cost: short rows, its pitch, and other cores on its address."""

from typing import NamedTuple

from ascend_lab._util.integers import round_up
from ascend_lab._util.jit import jitable
from ascend_lab.hardware.costs import Costs, Link, Machine, copy_ns
from ascend_lab.hardware.vector_costs import BLOCK_BYTES

_WORST_PITCH_BYTES = 65536  # rows at a multiple of this were the slowest on a device, and equally so
_TIMED_ROW_BYTES = 1024  # of those rows. A longer one reaches more banks


class Burden(NamedTuple):
    """Of one copy. The burdens of several add up."""

    moved_bytes: float
    engine_ns: float  # the least time that the core needs to ask for its rows
    charged_bytes: float  # so many contiguous bytes would take as much of the chip's bandwidth


@jitable
def crowding_of(costs: Costs, sharers: float) -> float:
    """How many times as long L2 takes for a line that so many cores want at once."""
    return 1 + costs.shared_line_penalty * (sharers - 1)


@jitable
def burden_of(costs: Costs, rows: float, row_bytes: int, pitch_bytes: int, sharers: float, converts: bool) -> Burden:
    """Of `rows` rows that start `pitch_bytes` apart, when so many cores read them at once.

    A copy that `converts` changes between ND and NZ. It is slow on rows that do not start on a 32-byte block.
    """
    moved_bytes, crowding = float(rows) * row_bytes, crowding_of(costs, sharers)
    is_unaligned = converts and rows > 1 and pitch_bytes % BLOCK_BYTES != 0
    unaligned_ns = moved_bytes / costs.unaligned_gbps if is_unaligned else 0.0
    if rows <= 1 or pitch_bytes <= row_bytes:
        return Burden(moved_bytes, unaligned_ns, moved_bytes * crowding)

    # L2 serves whole lines. Rows start at every multiple of `step` in a line, so this is their mean.
    regularity = min(pitch_bytes & -pitch_bytes, _WORST_PITCH_BYTES)  # the power of two in it
    unit_bytes = max(int(costs.l2_read_bytes), 1)
    step = min(regularity, unit_bytes)
    line_bytes = min(round_up(row_bytes, step) + unit_bytes - step, pitch_bytes)
    # With a large power of two as their pitch, short rows all fall into a few banks.
    conflicts = max(regularity / max(costs.bank_stride_bytes, 1.0) * min(_TIMED_ROW_BYTES / line_bytes, 1.0), 1.0)
    charged_bytes = rows * (line_bytes + costs.row_overhead_bytes) * conflicts * crowding
    return Burden(moved_bytes, max(rows * costs.row_request_ns, unaligned_ns), charged_bytes)


@jitable
def shaped_copy_ns(machine: Machine, link: Link, copies: float, burden: Burden, shared: float) -> tuple[float, float]:
    """As `copy_ns`, for copies with this burden in all. `shared` is what a charged byte costs the core."""
    busy_ns, trips_ns = copy_ns(machine, link, copies, burden.moved_bytes, 0.0)
    busy_ns = max(busy_ns, burden.engine_ns, burden.charged_bytes * shared)
    return busy_ns, max(busy_ns, trips_ns, copies * link.latency_ns + burden.engine_ns)
