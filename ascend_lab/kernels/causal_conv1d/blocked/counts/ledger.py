"""One core's running totals and clocks, and what each kind of instruction adds to them.

They are one row of floats. So a stretch of equal tiles is skipped by adding a multiple of what two of them added.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, jitable, outlined
from ascend_lab.hardware import Chip
from ascend_lab.hardware.copy_shapes import burden_of, shaped_copy_ns
from ascend_lab.hardware.costs import Link, Machine, vector_ns
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.kernels.causal_conv1d.tiling import ELEMENT_BYTES

PIPES = ("S", "MTE2", "V", "MTE3")
S, MTE2, V, MTE3 = range(len(PIPES))

# The columns. The first five have an entry for each pipe, in the order of `PIPES`.
BUSY_NS, FREE_NS, ARRIVED_NS, CALLS, AMOUNT = range(0, 5 * len(PIPES), len(PIPES))  # an amount is bytes or elements
CHARGED_BYTES, BARRIERS, TURNS, OUTPUT_FREE_NS, WEIGHTS_FREE_NS = range(20, 25)
MOST_WIDE, MOST_OUTPUT = 25, 26  # the most elements that a buffer has held
INPUT_FREE_NS, MOST_INPUT = 27, 29  # these two have an entry for each input buffer
_STORES_NS, _KEPT_STORES = 31, 3  # the start and the end of the latest transfers to global memory, the newest first
COLUMNS = _STORES_NS + 2 * _KEPT_STORES

_OPERATIONS = ("Cast", "Duplicate", "Adds", "Broadcast", "Mul", "Add", "MulAddDst", "Silu")
CAST, DUPLICATE, ADDS, BROADCAST, MUL, ADD, MUL_ADD_DST, SILU = range(len(_OPERATIONS))


def operation_costs(chip: Chip) -> Array:
    """The heads and the cycles a repeat of each. Those from `MUL` on are in the kernel's register loop."""
    keys = [(name, place == DUPLICATE, place >= MUL) for place, name in enumerate(_OPERATIONS)]
    return np.array([chip.vector_costs[key] for key in keys], float)


class Prices(NamedTuple):
    """What the instructions of one launch cost."""

    machine: Machine
    operations: Array  # from `operation_costs`
    load_link: Link
    ns_per_byte: float  # of a core's share of the bandwidth
    pitch_bytes: int  # from one row to the next, in global memory
    joins_rows: bool  # whether one copy may take several


@jitable
def wait(core: Array, pipe: int, until_ns: float) -> None:
    """Nothing starts before the scalar unit has issued it, either."""
    core[FREE_NS + pipe] = max(core[FREE_NS + pipe], until_ns, core[FREE_NS + S])


@jitable
def signal_ns(core: Array, pipe: int) -> float:
    """When a flag that this pipe sets now is seen."""
    return float(max(core[FREE_NS + pipe], core[ARRIVED_NS + pipe]))


@jitable
def _occupy(core: Array, pipe: int, calls: int, amount: float, busy_ns: float) -> None:
    core[CALLS + pipe] += calls
    core[AMOUNT + pipe] += amount
    core[BUSY_NS + pipe] += busy_ns
    core[FREE_NS + pipe] += busy_ns


@jitable
def scalar_reads(core: Array, prices: Prices, reads: Array) -> None:
    """Takes the count out of `reads[0]`."""
    _occupy(core, S, reads[0], 0.0, reads[0] * prices.machine.costs.scalar_read_ns)
    reads[0] = 0


@outlined
def copies(core: Array, prices: Prices, pipe: int, count: int, rows: int, channels: int) -> None:
    """So many equal copies, back to back."""
    if not count:
        return
    machine = prices.machine
    if not prices.joins_rows:
        count, rows = count * rows, 1
    burden = burden_of(machine.costs, float(rows), channels * ELEMENT_BYTES, prices.pitch_bytes, 1.0, False)
    link = prices.load_link if pipe == MTE2 else machine.costs.ub_to_gm
    busy_ns, trip_ns = shaped_copy_ns(machine, link, 1.0, burden, prices.ns_per_byte)
    start_ns, transfer_ns = core[FREE_NS + pipe], count * burden.charged_bytes * prices.ns_per_byte
    _occupy(core, pipe, count, count * burden.moved_bytes, count * busy_ns)
    if pipe == MTE2:
        core[FREE_NS + pipe] = max(core[FREE_NS + pipe], _end_of_load_ns(core, start_ns, transfer_ns))
    else:
        for column in range(COLUMNS - 1, _STORES_NS + 1, -1):
            core[column] = core[column - 2]
        core[_STORES_NS], core[_STORES_NS + 1] = start_ns, start_ns + transfer_ns
    core[CHARGED_BYTES] += count * burden.charged_bytes
    core[ARRIVED_NS + pipe] = max(core[ARRIVED_NS + pipe], core[FREE_NS + pipe] + trip_ns - busy_ns)


@jitable
def _end_of_load_ns(core: Array, start_ns: float, transfer_ns: float) -> float:
    """Loads and stores share the core's bandwidth. While they overlap, each has half."""
    end_ns = start_ns + transfer_ns
    for column in range(COLUMNS - 2, _STORES_NS - 1, -2):
        end_ns += max(min(end_ns, core[column + 1]) - max(start_ns, core[column]), 0.0)
    return min(end_ns, start_ns + 2 * transfer_ns)


@jitable
def calls(core: Array, prices: Prices, operation: int, count: int, elements: int) -> None:
    """So many calls in the form with a count, each on so many elements."""
    element_bytes = ELEMENT_BYTES if operation == DUPLICATE else 4
    repeats = count * ceil_div(elements * element_bytes, REPEAT_BYTES)
    repeated_calls(core, prices, operation, count, count * elements, repeats)


@jitable
def repeated_calls(core: Array, prices: Prices, operation: int, count: int, elements: int, repeats: int) -> None:
    """`elements` and `repeats` are of all the calls together."""
    heads, cycles = prices.operations[operation, 0], prices.operations[operation, 1]
    _occupy(core, V, count, float(elements), vector_ns(prices.machine, count * heads, 0.0, repeats * cycles))


@jitable
def barriers(core: Array, prices: Prices, count: int) -> None:
    core[BARRIERS] += count
    _occupy(core, V, 0, 0.0, vector_ns(prices.machine, 0.0, float(count), 0.0))


@jitable
def loop_with_barriers(core: Array, prices: Prices, count: int) -> None:
    """Where the chip has register loops, the loop has one head and its barriers are free."""
    if prices.machine.costs.register_loop_share:
        core[BARRIERS] += count
        _occupy(core, V, 0, 0.0, vector_ns(prices.machine, 1.0, 0.0, 0.0))
    else:
        barriers(core, prices, count)
