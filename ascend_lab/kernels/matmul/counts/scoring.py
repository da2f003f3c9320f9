"""Scores many matmul tilings, one kind of tile at a time."""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord, compiled, outlined
from ascend_lab.hardware.costs import Machine
from ascend_lab.hardware.memory import load_link, shared_ns_per_byte
from ascend_lab.kernels.base.scores import finish_score, first_rule, start_score
from ascend_lab.kernels.matmul.counts.census import KINDS, shape_of, take_census
from ascend_lab.kernels.matmul.counts.pipeline import time_run
from ascend_lab.kernels.matmul.counts.reuse import reloaded_bytes, sharers_of
from ascend_lab.kernels.matmul.counts.work import FLOW, PIPES, RESULT, TILE_WORK, Links, S, describe_flows, time_flows
from ascend_lab.kernels.matmul.model.buffers import memory_used_bytes
from ascend_lab.kernels.matmul.model.operands import BIAS, NEITHER, A, B, scalar_cycles
from ascend_lab.kernels.matmul.model.order import deal_of
from ascend_lab.kernels.matmul.model.rules import UNCOUNTABLE, broken_rules
from ascend_lab.kernels.matmul.model.sizes import MatmulSizes


class SharedReads(NamedTuple):
    """How the cores share their reads."""

    a_sharers: float
    b_sharers: float
    unshared_read_bytes: float
    reloaded_bytes: float


class Ledger(NamedTuple):
    """Working space, which afterwards describes the last tiling counted."""

    tiles: Array  # by core and kind
    work: Array  # by kind
    flows: Array  # by kind, then for A, B, the bias and the result
    addresses: Array
    charged_bytes: Array  # by core
    time_ns: Array
    pipe_ns: Array

    @classmethod
    def allocate(cls, cores: int) -> "Ledger":
        return cls(
            tiles=np.zeros((cores, KINDS), np.int64),
            work=np.zeros(KINDS, TILE_WORK),
            flows=np.zeros((KINDS, RESULT + 1), FLOW),
            addresses=np.zeros((cores, 2), np.int64),
            charged_bytes=np.zeros(cores),
            time_ns=np.zeros(cores),
            pipe_ns=np.zeros((cores, len(PIPES))),
        )


@compiled
def score_tilings(sizes: ArrayRecord, machine: Machine, tilings: Array, scores: Array, ledger: Ledger) -> SharedReads:
    """Returns the last counted tiling's."""
    sharing = SharedReads(1.0, 1.0, 0.0, 0.0)
    for point in range(len(tilings)):
        tiling, score = tilings[point], scores[point]
        broken = broken_rules(sizes, tiling)
        start_score(score, first_rule(broken), not broken & UNCOUNTABLE)
        for memory, used_bytes in enumerate(memory_used_bytes(sizes, tiling)):
            score.memory_used_bytes[memory] = used_bytes if used_bytes >= 0 else np.nan
        if score.counted:
            sharing = _count(sizes, tiling, machine, ledger, score)
            _time(sizes, tiling, machine, sharing, ledger, score)
    return sharing


@outlined
def _count(
    sizes: MatmulSizes, tiling: ArrayRecord, machine: Machine, ledger: Ledger, score: ArrayRecord
) -> SharedReads:
    deal, tiles = deal_of(sizes, tiling), ledger.tiles
    take_census(sizes, tiling, deal, tiles)
    sharers = sharers_of(sizes, tiling, deal, ledger.addresses)
    ledger.charged_bytes[:] = 0.0
    a_bytes = b_bytes = 0.0
    for kind in range(KINDS):
        work, total = ledger.work[kind], 0.0
        work.run = 0
        for block in range(tiling.block_dim):
            if tiles[block, kind]:
                work.run, total = max(work.run, tiles[block].sum()), total + tiles[block, kind]
        if not total:
            continue
        work.rows, work.columns, work.staying = shape_of(sizes, tiling, kind)
        describe_flows(sizes, tiling, machine.costs, sharers, work, ledger.flows[kind])
        a_bytes += total * work.moved_bytes[A]
        b_bytes += total * work.moved_bytes[B]
        score.gm_read_bytes += total * (work.moved_bytes[A] + work.moved_bytes[B] + work.moved_bytes[BIAS])
        score.gm_write_bytes += total * work.moved_bytes[RESULT]
        for block in range(tiling.block_dim):
            ledger.charged_bytes[block] += tiles[block, kind] * work.charged_bytes
    a_reads, b_reads = a_bytes / sharers[A], b_bytes / sharers[B]
    return SharedReads(sharers[A], sharers[B], a_reads + b_reads, reloaded_bytes(sizes, tiling, deal, a_reads, b_reads))


@outlined
def _time(
    sizes: MatmulSizes, tiling: ArrayRecord, machine: Machine, sharing: SharedReads, ledger: Ledger, score: ArrayRecord
) -> None:
    """All cores' traffic sets the cost of a byte. That sets the time of each kind of tile, and so of each core."""
    costs, time_ns, pipe_ns = machine.costs, ledger.time_ns, ledger.pipe_ns
    read_bytes, reloaded = sharing.unshared_read_bytes, sharing.reloaded_bytes
    all_bytes = busiest_bytes = 0.0
    for core_bytes in ledger.charged_bytes:
        all_bytes, busiest_bytes = all_bytes + core_bytes, max(busiest_bytes, core_bytes)
    ns_per_byte = shared_ns_per_byte(machine, all_bytes, busiest_bytes, reloaded)
    plain = load_link(machine, costs.gm_to_l1, read_bytes, reloaded)
    links = Links(plain, load_link(machine, costs.gm_to_l1_nd2nz, read_bytes, reloaded), ns_per_byte)
    for kind in range(KINDS):
        if ledger.work[kind].run:
            time_flows(sizes, tiling, machine, links, ledger.work[kind], ledger.flows[kind])
            time_run(sizes, tiling, machine, ns_per_byte, ledger.work[kind], ledger.flows[kind])

    start_ns = scalar_cycles(costs, tiling, machine.cycle_ns)[0] * machine.cycle_ns
    time_ns[:], pipe_ns[:], slowest, total_ns = 0.0, 0.0, 0, 0.0
    for block in range(tiling.block_dim):
        openers, periods_ns, ends_ns, pipe_ns[block, S] = 0, 0.0, 0.0, start_ns
        for kind in range(KINDS):
            count = ledger.tiles[block, kind]
            if count:
                work = ledger.work[kind]
                periods_ns += count * work.period_ns
                if work.staying == NEITHER:  # only such a tile can be a core's first
                    openers, ends_ns = openers + count, ends_ns + count * work.ends_ns
                for pipe in range(len(work.pipe_ns)):
                    pipe_ns[block, pipe] += count * work.pipe_ns[pipe]
        time_ns[block] = max(start_ns + periods_ns, pipe_ns[block, S]) + ends_ns / max(openers, 1)
        total_ns += time_ns[block]
        score.active_cores += openers > 0
        if time_ns[block] > time_ns[slowest]:
            slowest = block
    mean_ns, bandwidth_ns = total_ns / sizes.cores, ledger.charged_bytes[slowest] * ns_per_byte
    finish_score(score, machine, tiling.block_dim, mean_ns, time_ns[slowest], pipe_ns[slowest], bandwidth_ns)
