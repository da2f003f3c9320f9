"""The counts view of the causal conv: each core's events, and the time that they take.

A core's chunks have one of two widths, the full channel tile's or the last one's, so its whole work is
two small tallies of events.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, tail
from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable
from ascend_lab.hardware.costs import Link, Machine, copy_ns, sync_all_ns, vector_ns
from ascend_lab.hardware.memory import load_link, shared_ns_per_byte
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.kernels.base.scores import finish_score, first_rule, start_score
from ascend_lab.kernels.causal_conv1d.counts import stream
from ascend_lab.kernels.causal_conv1d.model.rules import UNCOUNTABLE, broken_rules
from ascend_lab.kernels.causal_conv1d.model.split import NONE, Batch, TileGrid, grid_of, visit, visits, working_blocks
from ascend_lab.kernels.causal_conv1d.tiling import ELEMENT_BYTES, UB_BYTES_PER_CHANNEL

PIPES = ("S", "MTE2", "V", "MTE3")
S, MTE2, V, MTE3 = range(4)
FULL, LAST = 0, 1


class Cores(NamedTuple):
    """Working space, which afterwards describes the last tiling scored."""

    events: Array  # (core, FULL or LAST, event)
    scalar_reads: Array
    traffic_bytes: Array
    pipe_ns: Array
    time_ns: Array

    @classmethod
    def allocate(cls, cores: int) -> "Cores":
        events, scalar_reads = np.zeros((cores, 2, stream.EVENTS), np.int64), np.zeros(cores, np.int64)
        return cls(events, scalar_reads, np.zeros(cores), np.zeros((cores, len(PIPES))), np.zeros(cores))


@jitable
def tile_width(batch: Batch, grid: TileGrid, kind: int) -> int:
    return tail(batch.dim, grid.base_dim) if kind == LAST else min(grid.base_dim, batch.dim)


@compiled
def score_tilings(
    batch: ArrayRecord, sequences: Array, costs: Array, machine: Machine, tilings: Array, scores: Array, cores: Cores
) -> None:
    for point in range(len(tilings)):
        score_tiling(batch, sequences, costs, machine, tilings[point], scores[point], cores)


@jitable
def score_tiling(
    batch: Batch,
    sequences: Array,
    costs: Array,
    machine: Machine,
    tiling: ArrayRecord,
    score: ArrayRecord,
    cores: Cores,
) -> None:
    broken = broken_rules(batch, sequences, tiling)
    start_score(score, first_rule(broken), not broken & UNCOUNTABLE)
    score.memory_used_bytes[0] = UB_BYTES_PER_CHANNEL * float(max(tiling.row_capacity, 0))
    if score.counted:
        grid = grid_of(batch, tiling)
        snapshot = bool(batch.has_flags and tiling.snapshot)
        _tally(batch, sequences, grid, snapshot, cores.events, cores.scalar_reads)
        _time(batch, grid, snapshot, costs, machine, cores, score)


@jitable
def _tally(batch: Batch, sequences: Array, grid: TileGrid, snapshot: bool, events: Array, scalar_reads: Array) -> None:
    events.fill(0)
    scalar_reads.fill(0)
    for block in range(working_blocks(batch, grid)):
        core = block % batch.cores
        if batch.prefill and block % grid.channel_tiles:  # the same chunks as the block before, on other channels
            kind = int((block + 1) % grid.channel_tiles == 0)
            for event in range(stream.EVENTS):
                events[core, kind, event] = events[core - 1, FULL, event]
            scalar_reads[core] = scalar_reads[core - 1]
            continue
        first, stop, step, reads = visits(batch, sequences, grid, block)
        for index in range(first, stop, step):
            sequence, tile, position, tokens = visit(batch, sequences, grid, block, index)
            reads += 2 * batch.reads_offsets + (batch.reads_slots if tokens else 0)
            if tokens and sequences[sequence].live:
                reads += batch.has_flags + batch.speculative
                kind = int(tile == grid.channel_tiles - 1)
                tally_chunk(batch, sequences[sequence], position, tokens, events[core, kind])
        if snapshot and block == 0:
            for sequence in range(batch.sequences):
                reads += 1 + sequences[sequence].flagged * batch.reads_slots
                if sequences[sequence].flagged and sequences[sequence].slot != NONE:
                    events[core, int(grid.channel_tiles == 1), stream.SNAPSHOT_ROW] += batch.history
        scalar_reads[core] += reads


@jitable
def tally_chunk(batch: Batch, sequence: ArrayRecord, position: int, tokens: int, events: Array) -> None:
    from_x = min(position, batch.history)
    zeroed = batch.history - from_x if sequence.history_row == NONE else 0
    events[stream.CHUNK] += 1
    events[stream.PRIMING] += 1
    events[stream.HALO_X_ROW] += from_x
    events[stream.HALO_HISTORY_ROW] += batch.history - from_x - zeroed
    events[stream.HALO_ZERO_ROW] += zeroed
    events[stream.HALO_FILL] += zeroed > 0 or batch.history < 3
    events[stream.HALO_READ] += zeroed < batch.history
    events[stream.TOKEN] += tokens
    events[stream.LATE_TOKEN] += max(tokens - 2, 0)
    if position + tokens == sequence.length:
        events[stream.STATE_DRAIN] += batch.prefill or batch.speculative
        events[stream.DRAFT_WRITE if sequence.keeps_drafts else stream.STATE_WRITE] += 1
        events[stream.DRAFT_ROW] += tokens * sequence.keeps_drafts


class Row(NamedTuple):
    """What one row of a channel tile costs. `*_trip` runs from a copy's issue to its arrival."""

    load: float
    load_trip: float
    store: float
    store_trip: float
    repeats_32: int
    repeats_16: int


@jitable
def row_costs(machine: Machine, width: int, link: Link, shared: float) -> Row:
    size = float(width * ELEMENT_BYTES)
    load, load_trip = copy_ns(machine, link, 1.0, size, shared)
    store, store_trip = copy_ns(machine, machine.costs.ub_to_gm, 1.0, size, shared)
    return Row(load, load_trip, store, store_trip, ceil_div(4 * width, REPEAT_BYTES), ceil_div(2 * width, REPEAT_BYTES))


@jitable
def _time(
    batch: Batch, grid: TileGrid, snapshot: bool, costs: Array, machine: Machine, cores: Cores, score: ArrayRecord
) -> None:
    events, traffic, pipe_ns, time_ns = cores.events, cores.traffic_bytes, cores.pipe_ns, cores.time_ns
    used = min(grid.blocks, batch.cores)
    widths = (tile_width(batch, grid, FULL), tile_width(batch, grid, LAST))
    total_bytes = busiest_bytes = 0.0
    for core in range(batch.cores):
        read = written = 0.0
        for kind in range(2):
            if events[core, kind, stream.CHUNK] or events[core, kind, stream.SNAPSHOT_ROW]:
                for event in range(stream.EVENTS):
                    row_bytes = float(events[core, kind, event]) * widths[kind] * ELEMENT_BYTES
                    read += row_bytes * costs[event, stream.LOADS]
                    written += row_bytes * costs[event, stream.STORES]
        traffic[core] = read + written
        score.gm_read_bytes += read
        score.gm_write_bytes += written
        score.active_cores += read > 0
        total_bytes += read + written
        busiest_bytes = max(busiest_bytes, read + written)
    shared = shared_ns_per_byte(machine, total_bytes, busiest_bytes, 0.0)
    link = load_link(machine, machine.costs.gm_to_ub, score.gm_read_bytes, 0.0)
    rows = (row_costs(machine, widths[FULL], link, shared), row_costs(machine, widths[LAST], link, shared))

    barrier_ns = 0.0
    if snapshot:  # serial round trips on the widest tile, with the bandwidth to themselves, while all wait
        alone = row_costs(machine, widths[FULL], link, 0.0)
        copied_rows = events[0, FULL, stream.SNAPSHOT_ROW] + events[0, LAST, stream.SNAPSHOT_ROW]
        barrier_ns = copied_rows * (alone.load_trip + alone.store_trip) + sync_all_ns(machine)

    pipe_ns.fill(0.0)
    time_ns.fill(0.0)
    slowest, total_ns = 0, 0.0
    for core in range(used):
        pipe_ns[core, S] = cores.scalar_reads[core] * machine.costs.scalar_read_ns
        # The scalar pipe runs ahead, so only its reads before the first chunk hold the others up.
        own_ns = pipe_ns[core, S] / max(events[core, FULL, stream.CHUNK] + events[core, LAST, stream.CHUNK], 1)
        for kind in range(2):
            if events[core, kind, stream.CHUNK] or events[core, kind, stream.SNAPSHOT_ROW]:
                own_ns += chunks_ns(machine, costs, rows[kind], events[core, kind], pipe_ns[core])
        time_ns[core] = max(
            barrier_ns + own_ns, traffic[core] * shared, pipe_ns[core, S], pipe_ns[core, MTE2], pipe_ns[core, MTE3]
        )
        total_ns += time_ns[core]
        if time_ns[core] > time_ns[slowest]:
            slowest = core
    mean_ns = total_ns / batch.cores
    finish_score(score, machine, grid.blocks, mean_ns, time_ns[slowest], pipe_ns[slowest], traffic[slowest] * shared)


@jitable
def _vector_ns(machine: Machine, costs: Array, row: Row, event: int) -> float:
    cycles = costs[event, stream.CYCLES_32] * row.repeats_32 + costs[event, stream.CYCLES_16] * row.repeats_16
    return vector_ns(machine, costs[event, stream.HEADS], costs[event, stream.BARRIERS], cycles)


@jitable
def chunks_ns(machine: Machine, costs: Array, row: Row, events: Array, pipe_ns: Array) -> float:
    """Time for a core's chunks of one width; adds to its pipes' busy times. Chunks never overlap."""
    for event in range(stream.EVENTS):
        pipe_ns[MTE2] += events[event] * costs[event, stream.LOADS] * row.load
        pipe_ns[MTE3] += events[event] * costs[event, stream.STORES] * row.store
    chunks = events[stream.CHUNK]
    token = _vector_ns(machine, costs, row, stream.TOKEN)
    widening = chunks * _vector_ns(machine, costs, row, stream.CHUNK)
    widening += events[stream.HALO_ZERO_ROW] * _vector_ns(machine, costs, row, stream.HALO_ZERO_ROW)
    widening += events[stream.HALO_FILL] * _vector_ns(machine, costs, row, stream.HALO_FILL)
    priming = chunks * _vector_ns(machine, costs, row, stream.PRIMING)
    pipe_ns[V] += widening + priming + events[stream.TOKEN] * token
    load_wait, store_wait = row.load_trip - row.load, row.store_trip - row.store

    # The halo and the first token load behind the weights, while those are widened and the sums primed.
    weights = chunks * (costs[stream.CHUNK, stream.LOADS] * row.load + load_wait)
    halo = (events[stream.HALO_X_ROW] + events[stream.HALO_HISTORY_ROW]) * row.load
    opening = weights + max(max(widening, halo) + priming, halo + chunks * row.load)

    # The prefetch is one token deep: a load's whole trip and a token's arithmetic fit in two periods.
    period = max(token, row.load, row.store, (row.load_trip + token) / 2, row.store_trip / 2)
    loop = (events[stream.TOKEN] - chunks) * period + chunks * (token + row.store_trip)

    round_trip = row.load_trip + row.store_trip
    state = events[stream.STATE_WRITE] * costs[stream.STATE_WRITE, stream.STORES] * row.store
    state += (events[stream.STATE_DRAIN] - events[stream.DRAFT_WRITE]) * store_wait
    state += events[stream.DRAFT_WRITE] * (2 * round_trip + row.load + row.store)
    state += (events[stream.DRAFT_ROW] - events[stream.DRAFT_WRITE]) * max(row.load, row.store, round_trip / 2)
    return float(opening + loop + state)
