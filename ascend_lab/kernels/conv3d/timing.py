"""The predicted time of one core's conv3d work.

The stages nest: L1 loads feed L0 loads, which feed the cube, which feeds Fixpipe. Each adds the time that
its buffering leaves exposed, and the whole can be no shorter than any one pipe's busy time.
"""

from ascend_lab.hardware.costs import Machine, copy_ns, exposed_ns, l1_read_ns, mmad_ns, zero_fill_ns
from ascend_lab.jit import Array, Record, jitable
from ascend_lab.kernels.conv3d.layer import Layer
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling

PIPES = ("MTE2", "MTE1", "M", "FIX")
MTE2, MTE1, M, FIX = range(4)


@jitable
def read_bytes(work: Record) -> float:
    return float(work.gm_input_bytes + work.gm_weight_bytes + work.gm_bias_bytes)


@jitable
def core_ns(layer: Layer, tiling: Conv3dTiling, machine: Machine, shared: float, work: Record, pipe_ns: Array) -> float:
    """The core's time. Also fills in each pipe's busy time."""
    costs = machine.costs
    link = costs.gm_to_l1_nd2nz if layer.pointwise else costs.gm_to_l1
    input_busy, input_trips = copy_ns(machine, link, work.input_loads, work.gm_input_bytes, shared)
    weight_busy, weight_trips = copy_ns(machine, link, work.weight_loads, work.gm_weight_bytes, shared)
    bias_busy, _ = copy_ns(machine, costs.gm_to_l1, work.bias_loads, work.gm_bias_bytes, shared)
    output_busy, output_trips = copy_ns(machine, costs.l0c_to_gm, work.fixpipe_calls, work.gm_write_bytes, shared)
    input_fill = zero_fill_ns(machine, work.l1_input_zero_bytes)
    weight_fill = zero_fill_ns(machine, work.l1_weight_zero_bytes)

    input_rate, weight_rate = costs.l0a_bytes_per_cycle, costs.l0b_bytes_per_cycle
    if layer.pointwise:
        input_rate, weight_rate = weight_rate, input_rate
    to_l0_input = l1_read_ns(machine, input_rate, work.steps, work.l0_input_bytes)
    to_l0_input += zero_fill_ns(machine, work.l0_input_zero_bytes)
    to_l0_weights = 0.0 if tiling.bl1_bypass else l1_read_ns(machine, weight_rate, work.steps, work.l0_weight_bytes)
    bias_rate = costs.l0b_bytes_per_cycle if layer.pointwise else costs.bt_bytes_per_cycle
    bias_onward = l1_read_ns(machine, bias_rate, 0.0, work.l0_bias_bytes)

    cube = mmad_ns(machine, work.mmad_calls, work.mmad_cycles)
    pipe_ns[MTE2] = input_busy + input_fill + weight_busy + weight_fill + bias_busy
    pipe_ns[MTE1] = to_l0_input + to_l0_weights + bias_onward
    pipe_ns[M] = cube
    pipe_ns[FIX] = output_busy

    input_wait = exposed_ns(to_l0_input, work.steps, cube, tiling.double_l0a)
    if tiling.bl1_bypass:  # the two operands come by different pipes, side by side
        waits = max(input_wait, exposed_ns(weight_trips, work.steps, cube, tiling.double_l0b))
        steps = max(cube + waits, pipe_ns[MTE1], weight_busy)
    else:
        steps = max(cube + input_wait + exposed_ns(to_l0_weights, work.steps, cube, tiling.double_l0b), pipe_ns[MTE1])
    tiles = max(steps + exposed_ns(output_trips, work.fixpipe_calls, steps, tiling.double_l0c), output_busy)

    # Under bypass an input load queues on MTE2 behind the weights of every earlier step, so it cannot run ahead.
    input_runs_ahead = tiling.double_al1 and not tiling.bl1_bypass
    total = tiles + exposed_ns(input_trips + input_fill, work.input_loads, tiles, input_runs_ahead)
    if not tiling.bl1_bypass:
        total += exposed_ns(weight_trips + weight_fill, work.weight_loads, tiles, tiling.double_bl1)
    last_tile = output_trips / work.fixpipe_calls
    return float(max(total, pipe_ns[MTE2] + last_tile, (read_bytes(work) + work.gm_write_bytes) * shared))
