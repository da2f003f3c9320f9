"""The heads and cycles of each vector call."""

import functools
from collections.abc import Mapping

from ascend_lab.hardware.costs import Costs

REPEAT_BYTES = 256

# Cycles per repeat, as measured in Ascend/mskpp 065b75c, for float32 where the width matters.
_REPEAT_CYCLES = {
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
_REPEAT_CYCLES_16_BIT = {"Exp": 4, "Ln": 4, "Sqrt": 4, "ReduceSum": 7}

# Library calls of several instructions. Silu's are those of CANN's public source; the others are assumed.
_EXPANSIONS = {
    "Silu": ("Muls", "Exp", "Adds", "Div"),
    "Sigmoid": ("Muls", "Exp", "Adds", "Duplicate", "Div"),
    "Tanh": ("Mins", "Maxs", "Muls", "Exp", "Adds", "Adds", "Div"),
    "Gelu": ("Mul", "Mul", "Muls", "Add", "Muls", "Exp", "Adds", "Div"),
    "PreciseTanh": ("PreciseTanh",),
    "Mish": ("Exp", "Adds", "Ln", "PreciseTanh", "Mul"),
}

# By call, whether its operands have 16 bits, and whether it is inside a register loop: heads, and cycles a repeat.
VectorTable = Mapping[tuple[str, bool, bool], tuple[int, float]]


def vector_table(costs: Costs) -> VectorTable:
    """Where the chip has register loops, a library call is one, and so has a single head."""
    return _table(costs.precise_tanh_cycles, costs.register_loop_share)


@functools.lru_cache(64)
def _table(precise_tanh_cycles: float, loop_share: float) -> VectorTable:
    table = {}
    for narrow in (False, True):
        each = _REPEAT_CYCLES | _REPEAT_CYCLES_16_BIT if narrow else _REPEAT_CYCLES
        cycles_of = each | {"PreciseTanh": precise_tanh_cycles}
        for call in cycles_of | _EXPANSIONS:
            instructions = _EXPANSIONS.get(call, (call,))
            cycles = sum(cycles_of[instruction] for instruction in instructions)
            alone = (1, cycles * loop_share) if loop_share and call in _EXPANSIONS else (len(instructions), cycles)
            table[call, narrow, False] = alone
            table[call, narrow, True] = (0, cycles * loop_share) if loop_share else alone
    return table
