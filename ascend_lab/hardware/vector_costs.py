"""The heads and cycles of each vector call."""

import functools
import itertools
from collections.abc import Mapping

from ascend_lab._util.arguments import a_type, one_of, positive
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware.costs import Costs
from ascend_lab.hardware.instructions.table import INSTRUCTIONS

BLOCK_BYTES = 32  # the unit of the on-chip memories, and the least that DataCopy moves
REPEAT_BYTES = 256
_TIMED = [key for key, row in INSTRUCTIONS.items() if row.cycles or row.steps]

# Heads, and cycles a repeat. By the row's key, whether its operands have 16 bits, and whether it is in a register loop.
VectorTable = Mapping[tuple[str, bool, bool], tuple[int, float]]


OwnCycles = tuple[tuple[str, float], ...]  # instructions, each with its cycles for a repeat


def checked_cycles(given: object) -> OwnCycles:
    """From a dict, or from its items."""
    if not (isinstance(given, Mapping) or (isinstance(given, tuple) and all(type(each) is tuple for each in given))):
        raise ArgumentError(f'instruction_cycles must be a dict such as {{"Exp": 8}}, not {a_type(given)}.')
    return tuple(
        sorted(
            (one_of("vector instruction", key, _TIMED), positive(key, cycles)) for key, cycles in dict(given).items()
        )
    )


def vector_table(costs: Costs, own_cycles: OwnCycles) -> VectorTable:
    """Where the chip has register loops, a library call is one, and so has a single head."""
    return _table(costs.precise_tanh_cycles, costs.register_loop_share, own_cycles)


@functools.lru_cache(64)
def _table(precise_tanh_cycles: float, loop_share: float, own_cycles: OwnCycles) -> VectorTable:
    own = dict(own_cycles)
    table = {}
    wide_cycles, narrow_cycles = (
        {key: (narrow and row.cycles_16_bit) or row.cycles for key, row in INSTRUCTIONS.items()}
        | {"PreciseTanh": precise_tanh_cycles}  # fitted for each chip
        | own
        for narrow in (False, True)
    )
    for (key, row), narrow in itertools.product(INSTRUCTIONS.items(), (False, True)):
        steps = row.steps or (key,)
        if narrow and row.widens:  # a Cast for each operand, and each 16-bit repeat becomes two
            steps += ("Cast",) * len(row.operands)
            cycles = 2 * sum(wide_cycles[step] for step in steps)
        else:
            cycles = sum((narrow_cycles if narrow else wide_cycles)[step] for step in steps)
        heads, looped_cycles = len(steps), cycles * loop_share
        if loop_share and row.steps:
            heads, cycles = 1, own.get(key, looped_cycles)
            looped_cycles = cycles
        table[key, narrow, False] = alone = (heads, own.get(key, cycles))
        table[key, narrow, True] = (0, looped_cycles) if loop_share else alone
    return table
