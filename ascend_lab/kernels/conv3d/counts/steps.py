"""What one K step costs, and the pace at which steps follow one another. The time and its lower bounds both use it."""

from typing import NamedTuple

from ascend_lab._util.jit import jitable
from ascend_lab.hardware.costs import Link, Machine, bookkeeping_ns, image_extra_cycles
from ascend_lab.kernels.conv3d.model.buffers import buffer_count
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_BYTES

TRIPS_BEFORE_A_LOAD = 2.0  # a tile first takes its accumulator and a buffer in L1


class StepPace(NamedTuple):
    """Times of one step, when no load into L1 is late."""

    step_ns: float  # from one Mmad's start to the next one's
    moves_ns: float  # MTE1's busy time
    exposed_ns: float  # the part of the moves that the cube must wait for
    refill_ns: float  # to fill L0 when nothing was loaded ahead


@jitable
def pace_of(
    tiling: Conv3dTiling,
    cube_ns: float,
    input_move_ns: float,
    weight_move_ns: float,
    weight_load_ns: float,
    weight_trip_ns: float,
) -> StepPace:
    """From the times of one step. Given the sums over many equal steps, it gives sums too.

    The last two count only under bypass: the busy time of the weights' load, and its time from issue to arrival.
    """
    moves_ns = input_move_ns + weight_move_ns
    # An L0 buffer without a second half is filled while the cube waits.
    exposed_ns = (0.0 if tiling.double_l0a else input_move_ns) + (0.0 if tiling.double_l0b else weight_move_ns)
    step_ns = max(cube_ns + exposed_ns, moves_ns)
    if not tiling.bl1_bypass:
        return StepPace(step_ns, moves_ns, exposed_ns, moves_ns)
    # The weights come by MTE2, beside the input. Each half of their buffer serves one load and its Mmad at a time.
    weight_cycle_ns = (cube_ns + weight_trip_ns) / buffer_count(tiling.double_l0b)
    return StepPace(max(step_ns, weight_load_ns, weight_cycle_ns), moves_ns, exposed_ns, max(moves_ns, weight_trip_ns))


@jitable
def l0_bytes_per_cycle(layer: Layer, machine: Machine) -> tuple[float, float]:
    """The rates from L1 into the input's L0 memory, and into the weights'."""
    l0a, l0b = machine.costs.l0a_bytes_per_cycle, machine.costs.l0b_bytes_per_cycle
    if layer.transposed:
        return l0b, l0a
    return FRACTAL_BYTES / (FRACTAL_BYTES / l0a + image_extra_cycles(layer.stride_w, layer.wo)), l0b


@jitable
def operand_link(layer: Layer, machine: Machine) -> Link:
    """The path from global memory. A tensor that is not packed is converted to fractals on the way."""
    return machine.costs.gm_to_l1 if layer.packed else machine.costs.gm_to_l1_nd2nz


@jitable
def trips_per_tile(layer: Layer) -> int:
    """The buffers that each tile takes from a queue: its accumulator, and the bias table."""
    return 2 if layer.has_bias and layer.has_bias_table else 1


@jitable
def issuing_ns(machine: Machine, steps: float, buffer_trips: float) -> float:
    """The scalar unit's time. As in the Matmul library's `norm`, each step is worked out afresh from the tiling."""
    return steps * machine.costs.step_cycles_norm * machine.cycle_ns + bookkeeping_ns(machine, buffer_trips)
