"""What one instruction costs. Every predicted time is built from the functions here.

Times are nanoseconds, so a rate in GB/s is also bytes per nanosecond.
"""

from typing import NamedTuple

from ascend_lab._util.jit import jitable

_FRACTAL_PIXELS, _PLAIN_FRACTAL_CYCLES, _MOST_IMAGE_CYCLES = 16, 2.0, 16.0


class Link(NamedTuple):
    """One core's path to or from global memory: `max(latency + bytes/burst, bytes/sustained)`."""

    latency_ns: float
    burst_gbps: float
    sustained_gbps: float


class Costs(NamedTuple):
    """The instruction costs of one architecture."""

    launch_us: float
    launch_per_block_us: float
    host_us: float  # only for comparing with timings taken on the host
    tiling_read_ns_per_byte: float
    vector_head_cycles: float
    vector_barrier_cycles: float
    precise_tanh_cycles: float
    register_loop_share: float  # 0 on an architecture without register loops
    mmad_head_cycles: float
    copy_issue_ns: float
    scalar_read_ns: float
    buffer_trip_cycles: float
    memory_latency_ns: float
    memory_turnaround: float
    l2_dirty_share: float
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
    mmad_drain_cycles: float  # what a barrier on the M pipe adds to the next Mmad
    cube_memory_gbps: float  # one cube core's rate on loads that miss L2
    l2_read_bytes: float  # the least that L2 serves
    row_request_ns: float
    row_overhead_bytes: float
    bank_stride_bytes: float
    unaligned_gbps: float
    shared_line_penalty: float
    step_cycles_norm: float  # the scalar unit's work for one K step of a matmul, by the style of its code
    step_cycles_mdl: float
    step_cycles_constant: float
    step_cycles_hand_written: float
    launch_per_cube_block_us: float  # what a block on a cube core adds to `launch_per_block_us`
    operator_start_us: float  # of a vendor's operator, beyond the read of its tiling struct
    library_start_us: float
    conversion_start_us: float
    conversion_core_gbps: float
    conversion_piece_ns: float


class Machine(NamedTuple):
    """A chip's timing figures for one launch, in a form that compiled code can take."""

    costs: Costs
    cycle_ns: float
    tiling_bytes: float
    first_read_bytes: float  # first touches that miss L2
    write_back_bytes: float  # results that L2 must evict before the launch ends
    l2_bytes: float
    gm_gbps: float
    l2_gbps: float
    is_cube: bool = False  # whether its blocks run on cube cores alone
    has_operator_start: bool = False


@jitable
def launch_ns(machine: Machine, blocks: int) -> float:
    """Starting the blocks, and the scalar unit's reading of the tiling struct before anything else runs."""
    costs = machine.costs
    per_block_us = costs.launch_per_block_us + machine.is_cube * costs.launch_per_cube_block_us
    starting_us = costs.launch_us + per_block_us * blocks + machine.has_operator_start * costs.operator_start_us
    return 1000 * starting_us + machine.tiling_bytes * costs.tiling_read_ns_per_byte


@jitable
def bookkeeping_ns(machine: Machine, trips: float) -> float:
    """The scalar unit's work for buffers' trips through their queues, from taking one to freeing it."""
    return trips * machine.costs.buffer_trip_cycles * machine.cycle_ns


@jitable
def sync_all_ns(machine: Machine) -> float:
    """From the last core's arrival: its flag goes out, and comes back to the others."""
    return machine.costs.ub_to_gm.latency_ns + machine.costs.gm_to_ub.latency_ns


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
def image_extra_cycles(stride_w: int, out_width: int) -> float:
    """What Load3D takes for the mean fractal beyond a plain load. It has a stride, and may span rows of the image.

    The rule is that of the performance appendix of cannmirror/asc-devkit 0da921b.
    """
    if stride_w > 8 or stride_w & (stride_w - 1):
        return float(_MOST_IMAGE_CYCLES - _PLAIN_FRACTAL_CYCLES)
    further_rows = (_FRACTAL_PIXELS - min(out_width & -out_width, _FRACTAL_PIXELS)) / out_width
    for_rows = further_rows + min(further_rows, 1.0)  # a fractal that spans several rows pays a cycle for each
    return min(_PLAIN_FRACTAL_CYCLES * stride_w + for_rows, _MOST_IMAGE_CYCLES) - _PLAIN_FRACTAL_CYCLES


@jitable
def zero_fill_ns(machine: Machine, total_bytes: float) -> float:
    return total_bytes / machine.costs.zero_fill_bytes_per_cycle * machine.cycle_ns


@jitable
def vector_ns(machine: Machine, heads: float, barriers: float, repeat_cycles: float) -> float:
    costs = machine.costs
    return (
        heads * costs.vector_head_cycles + barriers * costs.vector_barrier_cycles + repeat_cycles
    ) * machine.cycle_ns


@jitable
def mmad_ns(machine: Machine, calls: float, fractal_cycles: float, barriers: float = 0.0) -> float:
    costs = machine.costs
    return (calls * costs.mmad_head_cycles + barriers * costs.mmad_drain_cycles + fractal_cycles) * machine.cycle_ns
