"""The score of a streaming tiling. Each class of cores is timed once."""

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, ArrayRecord, compiled
from ascend_lab.hardware.costs import Machine
from ascend_lab.hardware.memory import load_link, shared_ns_per_byte
from ascend_lab.kernels.base.scores import finish_score, first_rule, start_score
from ascend_lab.kernels.streaming.rules import UNCOUNTABLE, broken_rules, ub_used_bytes
from ascend_lab.kernels.streaming.split import BIG, LAST, SMALL, block_range, last_working_block
from ascend_lab.kernels.streaming.timing import Arithmetic, core_ns

# How many cores a class has, and the elements and time of each.
CORE_CLASS = np.dtype([("cores", np.int64), ("elements", np.int64), ("time_ns", np.float64)])


@compiled
def score_tilings(
    stream: ArrayRecord,
    arithmetic: Arithmetic,
    machine: Machine,
    tilings: Array,
    scores: Array,
    classes: Array,
    pipe_ns: Array,
) -> None:
    """Afterwards `classes`, and `pipe_ns` by class and pipe, describe the last tiling counted."""
    units = ceil_div(stream.elements, stream.unit)
    moved_bytes = stream.inputs * stream.in_bytes + stream.out_bytes  # for each element
    big, small, last = classes[BIG], classes[SMALL], classes[LAST]
    for point in range(len(tilings)):
        tiling, score = tilings[point], scores[point]
        broken = broken_rules(stream, tiling)
        start_score(score, first_rule(broken), not broken & UNCOUNTABLE)
        score.memory_used_bytes[0] = ub_used_bytes(stream, tiling)
        if not score.counted:
            continue

        # The split.
        units_each, last_block = units // tiling.block_dim, last_working_block(stream, tiling.block_dim)
        big.cores = min(units % tiling.block_dim, last_block)
        big.elements = (units_each + 1) * stream.unit if big.cores else 0
        small.cores = tiling.block_dim - 1 - big.cores
        small.elements = units_each * stream.unit if small.cores else 0
        start, stop = block_range(stream, tiling.block_dim, last_block)
        last.cores, last.elements = 1, stop - start

        # The traffic, and what it makes a byte cost.
        all_elements = most_elements = 0.0
        for kind in range(len(classes)):
            if classes[kind].elements:
                all_elements += classes[kind].cores * classes[kind].elements
                most_elements = max(most_elements, classes[kind].elements)
                score.active_cores += classes[kind].cores
        score.gm_read_bytes = all_elements * stream.inputs * stream.in_bytes
        score.gm_write_bytes = all_elements * stream.out_bytes
        ns_per_byte = shared_ns_per_byte(machine, all_elements * moved_bytes, most_elements * moved_bytes, 0.0)
        link = load_link(machine, machine.costs.gm_to_ub, score.gm_read_bytes, 0.0)

        # The time. LAST goes first and wins a tie, since it is the one class that always has a core.
        slowest, all_cores_ns = LAST, 0.0
        for kind in range(LAST, -1, -1):
            time_ns, busy_ns = core_ns(stream, arithmetic, machine, tiling, link, ns_per_byte, classes[kind].elements)
            classes[kind].time_ns = time_ns
            pipe_ns[kind, 0], pipe_ns[kind, 1], pipe_ns[kind, 2], pipe_ns[kind, 3] = busy_ns
            all_cores_ns += classes[kind].cores * time_ns
            if time_ns > classes[slowest].time_ns:
                slowest = kind
        mean_ns, slowest_ns = all_cores_ns / stream.cores, classes[slowest].time_ns
        bandwidth_ns = float(classes[slowest].elements) * moved_bytes * ns_per_byte
        finish_score(score, machine, tiling.block_dim, mean_ns, slowest_ns, pipe_ns[slowest], bandwidth_ns)
