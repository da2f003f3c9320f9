"""Scores tilings of the blocked kernel, and lists their chunks."""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord, compiled, outlined
from ascend_lab.hardware.costs import Machine
from ascend_lab.hardware.memory import load_link, shared_ns_per_byte
from ascend_lab.kernels.base.scores import finish_score, first_rule, start_score
from ascend_lab.kernels.causal_conv1d.blocked.counts import block, ledger
from ascend_lab.kernels.causal_conv1d.blocked.counts.ledger import MTE2, MTE3, Prices
from ascend_lab.kernels.causal_conv1d.blocked.rules import UNCOUNTABLE, broken_rules, ub_bytes_of
from ascend_lab.kernels.causal_conv1d.blocked.split import Indices
from ascend_lab.kernels.causal_conv1d.blocked.tiling import MOST_TILE_TOKENS, CallShape
from ascend_lab.kernels.causal_conv1d.tiling import ELEMENT_BYTES


class Ledgers(NamedTuple):
    """Working space, which afterwards describes the last tiling scored."""

    ledgers: Array  # (core, column)
    time_ns: Array
    members: Array

    @classmethod
    def allocate(cls, cores: int) -> "Ledgers":
        return cls(np.zeros((cores, ledger.COLUMNS)), np.zeros(cores), np.zeros((MOST_TILE_TOKENS, 2), np.int64))


@compiled
def score_tilings(
    shape: ArrayRecord,
    indices: Indices,
    ub_bytes: int,
    machine: Machine,
    operations: Array,
    tilings: Array,
    scores: Array,
    cores: Ledgers,
) -> None:
    for point in range(len(tilings)):
        tiling, score = tilings[point], scores[point]
        broken = broken_rules(shape, len(cores.time_ns), ub_bytes, tiling)
        start_score(score, first_rule(broken), not broken & UNCOUNTABLE)
        score.memory_used_bytes[0] = ub_bytes_of(shape, tiling)
        if score.counted:
            _score(shape, indices, machine, operations, tiling, score, cores)


@outlined
def _score(
    shape: CallShape,
    indices: Indices,
    machine: Machine,
    operations: Array,
    tiling: ArrayRecord,
    score: ArrayRecord,
    cores: Ledgers,
) -> None:
    """What a byte costs follows from the traffic of all cores. So a first pass counts, and a second one times."""
    link, pitch_bytes, ledgers = machine.costs.gm_to_ub, shape.dim * ELEMENT_BYTES, cores.ledgers
    joins_rows = tiling.many_tokens != 0
    _follow_blocks(shape, tiling, indices, Prices(machine, operations, link, 0.0, pitch_bytes, joins_rows), cores)
    all_bytes = busiest_bytes = 0.0
    for core in ledgers:
        score.gm_read_bytes += core[ledger.AMOUNT + MTE2]
        score.gm_write_bytes += core[ledger.AMOUNT + MTE3]
        score.active_cores += core[ledger.AMOUNT + MTE2] > 0
        all_bytes += core[ledger.CHARGED_BYTES]
        busiest_bytes = max(busiest_bytes, core[ledger.CHARGED_BYTES])

    link = load_link(machine, link, score.gm_read_bytes, 0.0)
    ns_per_byte = shared_ns_per_byte(machine, all_bytes, busiest_bytes, 0.0)
    _follow_blocks(
        shape, tiling, indices, Prices(machine, operations, link, ns_per_byte, pitch_bytes, joins_rows), cores
    )
    slowest, all_cores_ns = 0, 0.0
    for number, core in enumerate(ledgers):
        time_ns = core[ledger.CHARGED_BYTES] * ns_per_byte
        for pipe in range(len(ledger.PIPES)):
            time_ns = max(time_ns, ledger.signal_ns(core, pipe))
        cores.time_ns[number] = time_ns
        all_cores_ns += time_ns
        slowest = number if time_ns > cores.time_ns[slowest] else slowest

    pipes_ns = ledgers[slowest, ledger.BUSY_NS : ledger.FREE_NS]
    mean_ns, bandwidth_ns = all_cores_ns / len(ledgers), ledgers[slowest, ledger.CHARGED_BYTES] * ns_per_byte
    finish_score(score, machine, tiling.block_dim, mean_ns, cores.time_ns[slowest], pipes_ns, bandwidth_ns)


@outlined
def _follow_blocks(shape: CallShape, tiling: ArrayRecord, indices: Indices, prices: Prices, cores: Ledgers) -> None:
    cores.ledgers.fill(0.0)
    block.take_snapshots(shape, tiling, indices, prices, cores.ledgers)
    for number in range(tiling.block_dim):
        block.run(shape, tiling, indices, prices, number, cores.members, cores.ledgers[number])
