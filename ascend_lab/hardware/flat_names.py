"""The timing figures that can be fitted, under flat names: a chip's field, a cost, or `link.part`."""

from collections.abc import Mapping
from typing import Any

from ascend_lab.hardware.costs import Costs, Link

MEANINGS = {
    "clock_mhz": "the cores' clock",
    "gm_bandwidth_gbps": "memory bandwidth of the whole chip",
    "l2_bandwidth_gbps": "L2 bandwidth of the whole chip",
    "launch_us": "starting a task, whatever its size",
    "launch_per_block_us": "starting one more block",
    "operator_start_us": "the start-up of the vendor's causal conv and conv3d",
    "tiling_read_ns_per_byte": "the scalar unit's cold read of the tiling struct",
    "vector_head_cycles": "starting a vector instruction",
    "vector_barrier_cycles": "a barrier on the vector pipe",
    "precise_tanh_cycles": "one repeat of the stock operators' tanh routine",
    "register_loop_share": "cycles in a register loop, over those of the same work through UB",
    "memory_latency_ns": "what a miss in L2 adds to a load's latency",
    "memory_turnaround": "memory time lost where reads and write-backs alternate, in bytes for each byte",
    "l2_dirty_share": "the share of a cold L2 that holds earlier kernels' results, not yet written back",
    "gm_to_ub.sustained_gbps": "one vector core's load rate",
    "ub_to_gm.sustained_gbps": "one vector core's store rate",
    "gm_to_l1.sustained_gbps": "one cube core's load rate",
    "gm_to_l1_nd2nz.sustained_gbps": "one cube core's rate from ND to NZ",
    "cube_memory_gbps": "one cube core's rate on loads that miss L2",
    "row_request_ns": "the least that a core needs for each row of a copy",
    "row_overhead_bytes": "what each row of a strided copy costs L2 beyond its lines",
    "bank_stride_bytes": "the power of two in a pitch, above which rows crowd into few banks",
    "shared_line_penalty": "what each further core on the same line adds to its cost",
    "step_cycles_norm": "the scalar unit's work for a K step of conv3d, or of a matmul in the norm style",
    "library_start_us": "the start-up of the Matmul library, without constant tiling",
    "conversion_start_us": "the start-up of a stock TransData",
    "conversion_core_gbps": "one core's rate in a TransData",
    "conversion_piece_ns": "each plane or row of a TransData's plain tensor",
    "host_us": "the host's share of an end-to-end timing; in no predicted time",
}


def flattened(chip_fields: Mapping[str, Any]) -> dict[str, Any]:
    """With each cost, and each part of a link, under its own name."""
    flat = dict(chip_fields)
    if costs := flat.pop("costs"):
        for name, cost in costs._asdict().items():
            if isinstance(cost, Link):
                flat |= {f"{name}.{part}": value for part, value in cost._asdict().items()}
            else:
                flat[name] = cost
    return flat


def changed_costs(costs: Costs, values: Mapping[str, float]) -> Costs:
    """`costs` with those of the values that are costs."""
    fields: dict[str, Any] = costs._asdict()
    for name, value in values.items():
        field, _, part = name.partition(".")
        if field in fields:
            fields[field] = fields[field]._replace(**{part: value}) if part else value
    return Costs(**fields)
