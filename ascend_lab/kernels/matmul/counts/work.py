"""What one tile moves, and how long each of its instructions takes."""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up, tail
from ascend_lab._util.jit import Array, ArrayRecord, jitable, outlined
from ascend_lab.hardware.copy_shapes import Burden, burden_of, shaped_copy_ns
from ascend_lab.hardware.costs import Costs, Link, Machine, l1_read_ns, mmad_ns
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.kernels.matmul.model.operands import BIAS, A, B, copy_shape, load_fractals, needs_barrier, operand_of
from ascend_lab.kernels.matmul.model.rules import MOST_L1_BUFFERS
from ascend_lab.kernels.matmul.model.sizes import MatmulSizes
from ascend_lab.runtime.instructions.copies.matrix_copies import BIAS_LINE_BYTES
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_BYTES, FRACTAL_ROWS

PIPES = ("S", "MTE2", "MTE1", "M", "FIX")
S, MTE2, MTE1, M, FIX = range(len(PIPES))
WHOLE, LAST = range(2)  # the last copy, and the last step, along K may be short
RESULT = BIAS + 1

# One kind of tile.
TILE_WORK = np.dtype(
    [
        ("rows", np.int64),
        ("columns", np.int64),
        ("staying", np.int64),  # the operand that it finds in L1
        ("run", np.int64),  # the most tiles of any kinds on a core that has this kind
        ("moved_bytes", np.float64, (RESULT + 1,)),  # of A, B, the bias and the result
        ("charged_bytes", np.float64),
        ("pipe_ns", np.float64, (len(PIPES),)),
        ("period_ns", np.float64),  # what it adds to a run of such tiles, if the scalar unit keeps up
        ("ends_ns", np.float64),  # what the run takes beyond its periods, to fill and to drain
    ]
)

# The copies of A, B, the bias or the result. Pairs are by WHOLE and LAST.
FLOW = np.dtype(
    [
        ("buffers", np.int64),
        ("copy_steps", np.int64),  # the K steps that a whole copy serves
        ("copies", np.int64),  # for one tile
        ("moved_bytes", np.float64, (2,)),
        ("engine_ns", np.float64, (2,)),
        ("charged_bytes", np.float64, (2,)),
        ("busy_ns", np.float64, (2,)),
        ("trip_ns", np.float64, (2,)),
        ("load_ns", np.float64, (2,)),  # of a step, from L1
        # The rest is the state of a run of tiles.
        ("tile_copies", np.int64),
        ("allowed", np.int64),  # copies that may be issued by now
        ("issued", np.int64),
        ("used", np.int64),
        ("slot", np.int64),  # the buffer in use
        ("steps_left", np.int64),  # in it
        ("ready_ns", np.float64, (MOST_L1_BUFFERS,)),  # by buffer: when its copy arrives, or it is free for the next
    ]
)


class Links(NamedTuple):
    """Global memory as this launch finds it."""

    plain: Link
    converting: Link
    ns_per_byte: float


@outlined
def describe_flows(
    sizes: MatmulSizes, tiling: ArrayRecord, costs: Costs, sharers: tuple[float, float], work: ArrayRecord, flows: Array
) -> None:
    """Fills in the bytes of each flow, and of the tile."""
    for which, side in ((A, work.rows), (B, work.columns)):
        flow, operand = flows[which], operand_of(sizes, tiling, which)
        flow.buffers, flow.copy_steps = operand.buffers, operand.l1_k // tiling.base_k
        flow.copies = ceil_div(sizes.k, operand.l1_k)
        for place, k in ((WHOLE, min(operand.l1_k, sizes.k)), (LAST, tail(sizes.k, operand.l1_k))):
            rows, row_bytes, pitch_bytes = copy_shape(sizes, operand, side, k)
            _note(flow, place, _burden(costs, rows, row_bytes, pitch_bytes, sharers[which], not operand.is_nz))
    bias, result = flows[BIAS], flows[RESULT]
    bias.buffers, bias.copy_steps, bias.copies, result.copies = 1, 1, 1 if sizes.bias_bytes else 0, 1
    _note(bias, LAST, _burden(costs, 1, work.columns * sizes.bias_bytes, 0, 1.0, True))
    _note(result, LAST, _burden(costs, work.rows, work.columns * sizes.out_bytes, sizes.n * sizes.out_bytes, 1.0, True))

    work.charged_bytes = 0.0
    for which in range(len(flows)):
        copies = 0 if which == work.staying else flows[which].copies
        work.moved_bytes[which] = _total(copies, flows[which].moved_bytes)
        work.charged_bytes += _total(copies, flows[which].charged_bytes)


@jitable
def _burden(costs: Costs, rows: int, row_bytes: int, pitch_bytes: int, sharers: float, converts: bool) -> Burden:
    if pitch_bytes <= row_bytes:  # rows that meet are one run, as in a simulation
        rows, row_bytes = 1, rows * row_bytes
    return burden_of(costs, rows, row_bytes, pitch_bytes, sharers, converts)


@jitable
def _note(flow: ArrayRecord, place: int, burden: Burden) -> None:
    flow.moved_bytes[place], flow.engine_ns[place], flow.charged_bytes[place] = burden


@jitable
def _total(count: int, pair: Array) -> float:
    return float((count - 1) * pair[WHOLE] + pair[LAST]) if count else 0.0


@jitable
def step_fractals(sizes: MatmulSizes, rows: int, columns: int, k: int) -> int:
    """The products of fractals in so much of a tile's K."""
    return ceil_div(rows, FRACTAL_ROWS) * ceil_div(columns, FRACTAL_ROWS) * ceil_div(k * sizes.in_bytes, BLOCK_BYTES)


@jitable
def product_ns(sizes: MatmulSizes, machine: Machine, work: ArrayRecord, k: int) -> float:
    """An Mmad, with the barrier before it."""
    cycles = float(step_fractals(sizes, work.rows, work.columns, k) * sizes.fractal_cycles)
    return mmad_ns(machine, 1.0, cycles, 1.0 if needs_barrier(work.rows, work.columns) else 0.0)


@outlined
def time_flows(
    sizes: MatmulSizes, tiling: ArrayRecord, machine: Machine, links: Links, work: ArrayRecord, flows: Array
) -> None:
    """After `describe_flows`: fills in the times of each flow, and how long the tile keeps MTE2 to FIX busy."""
    costs, steps = machine.costs, ceil_div(sizes.k, tiling.base_k)
    whole_k, last_k = min(tiling.base_k, sizes.k), tail(sizes.k, tiling.base_k)
    for which, side, rate in ((A, work.rows, costs.l0a_bytes_per_cycle), (B, work.columns, costs.l0b_bytes_per_cycle)):
        flow, operand = flows[which], operand_of(sizes, tiling, which)
        for place, k in ((WHOLE, whole_k), (LAST, last_k)):
            _time_copy(machine, links.plain if operand.is_nz else links.converting, links.ns_per_byte, flow, place)
            down, across = load_fractals(sizes, operand, side, k)
            flow.load_ns[place] = l1_read_ns(machine, rate, 1.0, float(down * across * FRACTAL_BYTES))
    bias, result = flows[BIAS], flows[RESULT]
    _time_copy(machine, links.converting, links.ns_per_byte, bias, LAST)
    _time_copy(machine, costs.l0c_to_gm, links.ns_per_byte, result, LAST)
    table_bytes = round_up(round_up(work.columns, FRACTAL_ROWS) * sizes.bias_bytes, BIAS_LINE_BYTES)
    bias.load_ns[LAST] = l1_read_ns(machine, costs.bt_bytes_per_cycle, 0.0, float(table_bytes))

    work.pipe_ns[MTE2] = 0.0
    for which in range(RESULT):
        work.pipe_ns[MTE2] += 0.0 if which == work.staying else _total(flows[which].copies, flows[which].busy_ns)
    work.pipe_ns[MTE1] = _total(steps, flows[A].load_ns) + _total(steps, flows[B].load_ns) + bias.load_ns[LAST]
    work.pipe_ns[M] = (steps - 1) * product_ns(sizes, machine, work, whole_k) + product_ns(sizes, machine, work, last_k)
    work.pipe_ns[FIX] = result.busy_ns[LAST]


@jitable
def _time_copy(machine: Machine, link: Link, ns_per_byte: float, flow: ArrayRecord, place: int) -> None:
    burden = Burden(flow.moved_bytes[place], flow.engine_ns[place], flow.charged_bytes[place])
    flow.busy_ns[place], flow.trip_ns[place] = shaped_copy_ns(machine, link, 1.0, burden, ns_per_byte)
