"""The heads and cycles of each vector call."""

import functools
from collections.abc import Mapping

from ascend_lab.hardware.costs import Costs
from ascend_lab.hardware.instructions.table import INSTRUCTIONS

REPEAT_BYTES = 256

# Heads, and cycles a repeat. By the row's key, whether its operands have 16 bits, and whether it is in a register loop.
VectorTable = Mapping[tuple[str, bool, bool], tuple[int, float]]


def vector_table(costs: Costs) -> VectorTable:
    """Where the chip has register loops, a library call is one, and so has a single head."""
    return _table(costs.precise_tanh_cycles, costs.register_loop_share)


@functools.lru_cache(64)
def _table(precise_tanh_cycles: float, loop_share: float) -> VectorTable:
    table = {}
    for narrow in (False, True):
        cycles_of = {key: (narrow and row.cycles_16_bit) or row.cycles for key, row in INSTRUCTIONS.items()}
        cycles_of["PreciseTanh"] = precise_tanh_cycles  # fitted for each chip
        for key, row in INSTRUCTIONS.items():
            steps = row.steps or (key,)
            cycles = sum(cycles_of[step] for step in steps)
            alone = (1, cycles * loop_share) if loop_share and row.steps else (len(steps), cycles)
            table[key, narrow, False] = alone
            table[key, narrow, True] = (0, cycles * loop_share) if loop_share else alone
    return table
