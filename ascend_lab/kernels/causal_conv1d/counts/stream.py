"""The kernel's instruction stream on the 910B, as a table: what each event in a chunk's life issues.

The figures count the calls of the vendor's kernel, which program.py makes one by one. A pair is a flag's set and its
wait. The rolling path serves prefill without a bias, and the direct path serves all else.
"""

import functools
from collections import Counter

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.chip import Chip

(
    CHUNK,  # weights, and the closing drain
    PRIMING,  # the rolling path's partial sums; once a chunk
    HALO_X_ROW,  # a row before the chunk's first token, read again from x
    HALO_HISTORY_ROW,  # such a row from the state or its snapshot
    HALO_ZERO_ROW,  # such a row of a sequence with no history
    HALO_FILL,  # a chunk that zeroes any ring row
    HALO_READ,  # a chunk that reads any halo row
    TOKEN,
    LATE_TOKEN,  # the third and later of a chunk, which wait for an output row
    STATE_WRITE,  # the plain write-back of the history
    STATE_DRAIN,  # the wait for all stores, before a write-back
    DRAFT_WRITE,  # the speculative write-back's two kept rows
    DRAFT_ROW,  # a draft token, copied from x to the state
    SNAPSHOT_ROW,  # a row of an initial state, copied to the workspace
) = range(14)
EVENTS = 14

MAX_WIDTH = 4  # the kernel has rows for this many taps, and zeroes those that the filter lacks

READS = ("x", "weight", "bias", "state", "workspace")
WRITES = ("y", "state", "workspace")
OPERATIONS = ("Duplicate", "Cast", "Mul", "MulAddDst", "Add", "Adds", "Silu")
COLUMNS = (
    *(f"read {tensor}" for tensor in READS),
    *(f"write {tensor}" for tensor in WRITES),
    *OPERATIONS,
    "Duplicate16",  # on the data dtype, so with half the repeats
    "barriers",
    "pairs",
)

# Columns of the cost table. The cycles are for each repeat, of the calls on float32 and on the data's dtype.
_COST_COLUMNS = 6
LOADS, STORES, HEADS, BARRIERS, CYCLES_32, CYCLES_16 = range(_COST_COLUMNS)


@functools.cache
def issue_table(width: int, bias: bool, silu: bool, prefill: bool, snapshot: bool) -> Array:
    """Rows copied and calls made, by event and by `COLUMNS`."""
    history, unused = width - 1, MAX_WIDTH - width
    rolling = prefill and not bias
    if rolling:  # widens the token twice: to finish its own sum, and to add it to the sums of the next tokens
        token = {"Cast": 3, "MulAddDst": 1, "Mul": width - 1, "Add": width - 2, "barriers": 2 * width + int(silu)}
    elif bias:  # widens the row of each tap, and adds its product to a copy of the bias
        token = {"Adds": 1, "Cast": width + 1, "MulAddDst": width, "barriers": width + 2}
    else:  # the first product starts the sum
        token = {"Mul": 1, "Cast": width + 1, "MulAddDst": history, "barriers": width + 1}
    priming = {  # halo row i goes into i + 1 sums: it starts one, and adds to the others
        "Duplicate": unused,
        "Cast": history,
        "Mul": history,
        "MulAddDst": history * (history - 1) // 2,
        "barriers": 3 * history,
    }
    events: dict[int, dict[str, int]] = {
        CHUNK: {
            "read weight": width,
            "read bias": int(bias),
            "Duplicate": unused if bias else unused + 1,  # a missing bias is zeroed too
            "Duplicate16": unused,
            "Cast": width + int(bias),
            "barriers": 1,
            "pairs": 2,  # the weights' and the drain's two, less the prefetch permit that the last token skips
        },
        PRIMING: priming if rolling else {},
        HALO_X_ROW: {"read x": 1},
        HALO_HISTORY_ROW: {"read workspace" if snapshot else "read state": 1},
        HALO_ZERO_ROW: {"Duplicate16": 1},
        HALO_FILL: {"barriers": 1},
        HALO_READ: {"pairs": 1},
        TOKEN: {"read x": 1, "write y": 1, "Silu": int(silu), "pairs": 3, **token},
        LATE_TOKEN: {"pairs": 1},
        STATE_WRITE: {"write state": history},
        STATE_DRAIN: {"pairs": 2},
        DRAFT_WRITE: {"read state": 2, "write state": 2, "pairs": 2},
        DRAFT_ROW: {"read x": 1, "write state": 1, "pairs": 2},
        SNAPSHOT_ROW: {"read state": 1, "write workspace": 1, "pairs": 2},
    }
    return np.array([[Counter(events[event])[column] for column in COLUMNS] for event in range(EVENTS)], np.int64)


def cost_table(issues: Array, chip: Chip, rolling: bool) -> Array:
    """Loads, stores, and the vector unit's heads, barriers and cycles per repeat, by event."""
    table = np.asarray(issues @ _column_costs(chip, in_loop=False))
    if (
        rolling and chip.costs and chip.costs.register_loop_share
    ):  # two register loops, with the output's Cast between them
        looped, cast = _column_costs(chip, in_loop=True), COLUMNS.index("Cast")
        lone_cast = _column_costs(chip, in_loop=False)[cast]
        table[TOKEN] = issues[TOKEN] @ looped - looped[cast] + lone_cast
        table[TOKEN, HEADS] += 2  # one for each loop
    return table


@functools.lru_cache(64)
def _column_costs(chip: Chip, in_loop: bool) -> Array:
    """What one of each of `COLUMNS` adds to the cost table."""
    weights, calls = np.zeros((len(COLUMNS), _COST_COLUMNS)), chip.vector_costs
    for row, column in zip(weights, COLUMNS, strict=True):
        row[LOADS], row[STORES] = column.startswith("read"), column.startswith("write")
        row[BARRIERS] = column == "barriers" and not in_loop
        if column in OPERATIONS:
            row[HEADS], row[CYCLES_32] = calls[column, False, in_loop]
        elif column == "Duplicate16":
            row[HEADS], row[CYCLES_16] = calls["Duplicate", True, in_loop]
    return weights
