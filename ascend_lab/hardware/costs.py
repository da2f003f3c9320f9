"""What one instruction costs. Every predicted time is built from the functions here.

Times are nanoseconds, so a rate in GB/s is also bytes per nanosecond.
"""

import functools
from typing import NamedTuple

from ascend_lab.jit import jitable

REPEAT_BYTES = 256

# Cycles per repeat, as measured in Ascend/mskpp 065b75c, for float32 where the width matters.
REPEAT_CYCLES = {
    **dict.fromkeys(("Duplicate", "Adds", "Muls", "Abs", "Reciprocal", "Cast", "Copy"), 1),
    **dict.fromkeys(("Add", "Sub", "Mul", "Max", "Axpy", "Exp", "Ln", "Sqrt"), 2),
    "ReduceSum": 3,
    "Div": 4,
    "MulAddDst": 6,
    "ReduceMax": 7,
    # Not published: each is assumed to cost what the measured instruction with the same operands does.
    **dict.fromkeys(("Maxs", "Mins", "Relu", "LeakyRelu", "Rsqrt", "Not", "ShiftLeft", "ShiftRight"), 1),
    **dict.fromkeys(("CompareScalar", "Brcb", "Broadcast"), 1),
    **dict.fromkeys(("Min", "And", "Or", "Compare", "Select"), 2),
    "FusedMulAdd": 6,
    "ReduceMin": 7,
}
_REPEAT_CYCLES_16_BIT = REPEAT_CYCLES | {"Exp": 4, "Ln": 4, "Sqrt": 4, "ReduceSum": 7}

# Library calls of several instructions. Silu's are those of CANN's public source; the others are assumed.
EXPANSIONS = {
    "Silu": ("Muls", "Exp", "Adds", "Div"),
    "Sigmoid": ("Muls", "Exp", "Adds", "Duplicate", "Div"),
    "Tanh": ("Mins", "Maxs", "Muls", "Exp", "Adds", "Adds", "Div"),
    "Gelu": ("Mul", "Mul", "Muls", "Add", "Muls", "Exp", "Adds", "Div"),
}


@functools.cache
def vector_cost(call: str, itemsize: int) -> tuple[int, int]:
    """The instructions behind a vector call, and their cycles for each repeat."""
    instructions = EXPANSIONS.get(call, (call,))
    cycles = _REPEAT_CYCLES_16_BIT if itemsize == 2 else REPEAT_CYCLES
    return len(instructions), sum(cycles[instruction] for instruction in instructions)


class Link(NamedTuple):
    """One core's path to or from global memory: `max(latency + bytes/burst, bytes/sustained)`."""

    latency_ns: float
    burst_gbps: float
    sustained_gbps: float


class Costs(NamedTuple):
    """The instruction costs of one architecture."""

    launch_us: float
    launch_per_block_us: float
    vector_head_cycles: float
    mmad_head_cycles: float
    copy_issue_ns: float
    scalar_read_ns: float
    gm_to_ub: Link
    ub_to_gm: Link
    gm_to_l1: Link
    gm_to_l1_nd2nz: Link
    l0c_to_gm: Link
    l1_read_head_cycles: float
    l0a_bytes_per_cycle: float
    l0b_bytes_per_cycle: float
    bt_bytes_per_cycle: float
    zero_fill_bytes_per_cycle: float


class Machine(NamedTuple):
    """A chip's timing figures for one launch, in a form that compiled code can take."""

    costs: Costs
    cycle_ns: float
    l2_miss_bytes: float
    gm_gbps: float
    l2_gbps: float


@jitable
def launch_ns(machine: Machine, blocks: int) -> float:
    return 1000 * (machine.costs.launch_us + machine.costs.launch_per_block_us * blocks)


@jitable
def shared_ns_per_byte(machine: Machine, total_bytes: float, busiest_core_bytes: float) -> float:
    """What a byte costs one core when all cores share the bandwidth in proportion to their traffic.

    First touches of a cold or oversized working set come from memory; everything else hits L2.
    """
    missed = min(machine.l2_miss_bytes, total_bytes)
    chip_ns = missed / machine.gm_gbps + (total_bytes - missed) / machine.l2_gbps
    return chip_ns / max(busiest_core_bytes, 1.0)


@jitable
def copy_ns(machine: Machine, link: Link, copies: float, total_bytes: float, shared: float) -> tuple[float, float]:
    """Time for which equal copies keep their pipe busy, and the sum of their times from issue to arrival.

    Latency is not busy time: copies issued back to back overlap.
    """
    busy = max(copies * machine.costs.copy_issue_ns, total_bytes / link.sustained_gbps, total_bytes * shared)
    return busy, max(busy, copies * link.latency_ns + total_bytes / link.burst_gbps)


@jitable
def l1_read_ns(machine: Machine, bytes_per_cycle: float, copies: float, total_bytes: float) -> float:
    return (copies * machine.costs.l1_read_head_cycles + total_bytes / bytes_per_cycle) * machine.cycle_ns


@jitable
def zero_fill_ns(machine: Machine, total_bytes: float) -> float:
    return total_bytes / machine.costs.zero_fill_bytes_per_cycle * machine.cycle_ns


@jitable
def vector_ns(machine: Machine, instructions: float, repeat_cycles: float) -> float:
    return (instructions * machine.costs.vector_head_cycles + repeat_cycles) * machine.cycle_ns


@jitable
def mmad_ns(machine: Machine, calls: float, fractal_cycles: float) -> float:
    return (calls * machine.costs.mmad_head_cycles + fractal_cycles) * machine.cycle_ns
