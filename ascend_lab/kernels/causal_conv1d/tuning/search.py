"""The causal conv's branch and bound: tile widths, then the cut.

The cut is the tiling's second field: `token_block_size` in prefill, and `block_dim` in decode. Each width is first
tried with the cut that just fills the cores. The best of those tilings then prunes most of the other cuts.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, ArrayRecord, as_record, compiled, jitable
from ascend_lab.hardware.costs import Machine, launch_ns
from ascend_lab.hardware.memory import least_chip_ns
from ascend_lab.kernels.base.scores import score_type
from ascend_lab.kernels.base.search import FREE, Quest, is_promising, offer, rows_of
from ascend_lab.kernels.causal_conv1d.counts.scoring import Cores, score_tiling
from ascend_lab.kernels.causal_conv1d.model.rules import CHANNEL_ALIGN
from ascend_lab.kernels.causal_conv1d.model.split import Batch
from ascend_lab.kernels.causal_conv1d.tiling import CausalConv1dTiling
from ascend_lab.kernels.causal_conv1d.tuning.floors import (
    WIDTH_COSTS,
    LiveSequences,
    decode_floor_ns,
    fill_width_costs,
    prefill_floor_ns,
    shared_decode_floor_ns,
)

# Effort is counted, not timed, so that every computer finds the same tiling. Its unit is the scoring of one tiling
# of a few sequences. The budget is our choice, and the other figures are rough estimates of the work.
_BUDGET = 8000
_VISITS_PER_EFFORT = 60
_FLOOR_EFFORT = 0.02
_TASK_KIND_EFFORT = 0.1  # decode's shared floor times each kind of task again

# The passes over the widths. Each is also its step from one cut to the next.
_FILLING, _SMALLER, _LARGER = 0, -1, 1


class ScoredTiling(NamedTuple):
    """The one tiling that is being tried, and its score. Compiled code writes each new one over the last."""

    tilings: Array
    rows: Array  # the same memory, as whole numbers
    scores: Array
    cores: Cores


def find_best(batch: Batch, sequences: Array, costs: Array, machine: Machine, quest: Quest, least_bytes: int) -> None:
    """Leaves the best tiling in `quest`. `least_bytes` is the traffic that no tiling can avoid."""
    pins = quest.pins[0]
    if pins["base_dim"] == FREE:
        widths = np.arange(CHANNEL_ALIGN, min(batch.dim, pins["row_capacity"]) + 1, CHANNEL_ALIGN)
    else:
        widths = np.array([max(pins["base_dim"], 1)])
    tilings = np.zeros(1, CausalConv1dTiling.record_type())
    tilings["row_capacity"], tilings["snapshot"] = pins["row_capacity"], pins["snapshot"]
    tried = ScoredTiling(tilings, rows_of(tilings), np.zeros(1, score_type(1)), Cores.allocate(batch.cores))
    live = LiveSequences.of(batch, sequences, costs, bool(pins["snapshot"]))
    bandwidth_ns = least_chip_ns(machine, float(least_bytes), 0.0)
    width_costs = np.zeros(len(widths) + 1, WIDTH_COSTS)  # the spare one is for the shared floor to overwrite
    quest.tally["budget"] = _BUDGET
    _search(as_record(batch), sequences, costs, machine, quest, live, bandwidth_ns, widths, width_costs, tried)


@compiled
def _search(
    batch: ArrayRecord,
    sequences: Array,
    costs: Array,
    machine: Machine,
    quest: Quest,
    live: LiveSequences,
    bandwidth_ns: float,
    widths: Array,
    width_costs: Array,
    tried: ScoredTiling,
) -> None:
    tiling, score, tally = tried.tilings[0], tried.scores[0], quest.tally[0]
    pinned_cut = quest.pins[0].token_block_size if batch.prefill else quest.pins[0].block_dim

    # The widths with the lowest floors go first, since an early good tiling prunes the most.
    filling_floors_ns = np.empty(len(widths))
    for index, width in enumerate(widths):
        # No load misses L2 here, and each core has the bandwidth to itself.
        fill_width_costs(batch, costs, machine, live, width, machine.costs.gm_to_ub, 0.0, width_costs[index])
        _, filling_cut, _ = _cuts(batch, quest, width)
        filling_floors_ns[index] = _floor_ns(batch, live, width, width_costs[index], max(filling_cut, 1))
    order = np.argsort(filling_floors_ns, kind="mergesort")

    for step in (_FILLING, _SMALLER, _LARGER):
        for index in order:
            tiling.base_dim = width = widths[index]
            tiles = ceil_div(batch.dim, width)
            least_cut, filling_cut, most_cut = _cuts(batch, quest, width)
            cut = filling_cut + step if pinned_cut == FREE else pinned_cut
            while max(least_cut, 1) <= cut <= most_cut:
                if batch.prefill:
                    tiling.token_block_size = cut
                    blocks, fewest_blocks = tiles * ceil_div(batch.tokens, cut), tiles
                    visits = batch.sequences
                else:
                    tiling.block_dim = cut
                    blocks, fewest_blocks = cut, 1 if step == _SMALLER else cut
                    visits = batch.sequences * tiles

                # Further cuts of this pass have no lower floor, and launch at least `fewest_blocks`.
                core_ns = max(_floor_ns(batch, live, width, width_costs[index], cut), bandwidth_ns)
                if not is_promising(tally, (launch_ns(machine, fewest_blocks) + core_ns) / 1000):
                    break

                # A closer floor, which holds for this cut alone.
                if not batch.prefill:
                    shared_ns = shared_decode_floor_ns(batch, sequences, costs, machine, live, tiling, width_costs[-1])
                    core_ns = max(core_ns, shared_ns)
                tally.spent += _FLOOR_EFFORT + _TASK_KIND_EFFORT * len(live.task_kinds)
                if is_promising(tally, (launch_ns(machine, blocks) + core_ns) / 1000):
                    score_tiling(batch, sequences, costs, machine, tiling, score, tried.cores)
                    offer(quest, tried.rows[0], score)
                    tally.spent += 1 + visits / _VISITS_PER_EFFORT

                if step == _FILLING:
                    break
                cut += step
        if pinned_cut != FREE:  # the first pass has tried the only cut
            break


@jitable
def _cuts(batch: Batch, quest: Quest, width: int) -> tuple[int, int, int]:
    """At this width: the least cut, the one that just fills the cores, and the most that is worth trying."""
    tiles, pins = ceil_div(batch.dim, width), quest.pins[0]
    if batch.prefill:
        token_tiles = quest.cores // max(tiles, 1)
        if token_tiles == 0:  # the channel tiles alone need too many cores
            return 0, 0, 0
        filling = ceil_div(batch.tokens, token_tiles)  # a smaller cut would need more blocks than there are cores
        return filling, filling, max(batch.tokens, pins.token_block_size)
    tasks = batch.sequences * tiles
    # More blocks than cores take turns on all the chip's cores, which a limit on the cores forbids.
    most = max(tasks, pins.block_dim) if quest.cores == batch.cores else quest.cores
    return 1, min(quest.cores, tasks), most


@jitable
def _floor_ns(batch: Batch, live: LiveSequences, width: int, width_costs: ArrayRecord, cut: int) -> float:
    if batch.prefill:
        return prefill_floor_ns(batch, live, width_costs, cut)
    return decode_floor_ns(batch, live, width, width_costs, cut)
