"""The counts view of the causal conv: each core's events, and the time that they take.

A core's chunks have one of two widths, the full channel tile's or the last one's, so its whole work is
two small tallies of events. `costs` is always the table of `stream.cost_table`.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import tail
from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable
from ascend_lab.hardware.costs import Machine, sync_all_ns
from ascend_lab.hardware.memory import load_link, shared_ns_per_byte
from ascend_lab.kernels.base.scores import finish_score, first_rule, start_score
from ascend_lab.kernels.causal_conv1d.counts import stream
from ascend_lab.kernels.causal_conv1d.counts.chunk_time import chunks_ns, row_costs
from ascend_lab.kernels.causal_conv1d.model.rules import UNCOUNTABLE, broken_rules
from ascend_lab.kernels.causal_conv1d.model.split import NONE, Batch, TileGrid, grid_of, visit, visits, working_blocks
from ascend_lab.kernels.causal_conv1d.tiling import ELEMENT_BYTES, UB_BYTES_PER_CHANNEL

PIPES = ("S", "MTE2", "V", "MTE3")
S, MTE2, V, MTE3 = range(len(PIPES))
FULL, LAST = 0, 1  # the kinds of channel tile
_TILE_KINDS = 2


class Cores(NamedTuple):
    """Working space, which afterwards describes the last tiling scored."""

    events: Array  # (core, FULL or LAST, event)
    scalar_reads: Array
    traffic_bytes: Array
    pipe_ns: Array  # (core, pipe): how long it is busy
    time_ns: Array

    @classmethod
    def allocate(cls, cores: int) -> "Cores":
        return cls(
            events=np.zeros((cores, _TILE_KINDS, stream.EVENTS), np.int64),
            scalar_reads=np.zeros(cores, np.int64),
            traffic_bytes=np.zeros(cores),
            pipe_ns=np.zeros((cores, len(PIPES))),
            time_ns=np.zeros(cores),
        )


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
        busiest_bytes = _count_traffic(batch, grid, costs, cores.events, cores.traffic_bytes, score)
        _time(batch, grid, snapshot, costs, machine, busiest_bytes, cores, score)


@jitable
def _tally(batch: Batch, sequences: Array, grid: TileGrid, snapshot: bool, events: Array, scalar_reads: Array) -> None:
    """Walks each block's visits, and adds their events and their reads of the index tensors to its core."""
    events.fill(0)
    scalar_reads.fill(0)
    last_tile = grid.channel_tiles - 1
    for block in range(working_blocks(batch, grid)):
        core = block % batch.cores
        if batch.prefill and block % grid.channel_tiles:  # the same chunks as the block before, on other channels
            kind = LAST if block % grid.channel_tiles == last_tile else FULL
            for event in range(stream.EVENTS):
                events[core, kind, event] = events[core - 1, FULL, event]
            scalar_reads[core] = scalar_reads[core - 1]
            continue
        first, stop, step, reads = visits(batch, sequences, grid, block)
        for index in range(first, stop, step):
            sequence, tile, position, tokens = visit(batch, sequences, grid, block, index)
            if batch.reads_offsets:
                reads += 2  # the sequence's start and end
            if tokens and batch.reads_slots:
                reads += 1
            if tokens and sequences[sequence].live:
                reads += batch.has_flags + batch.speculative  # its flag and its accepted count, if they are passed
                kind = LAST if tile == last_tile else FULL
                tally_chunk(batch, sequences[sequence], position, tokens, events[core, kind])
        if snapshot and block == 0:  # the other blocks of the first token tile get this tally above
            kind = LAST if last_tile == 0 else FULL
            for sequence in range(batch.sequences):
                reads += 1  # its flag
                if sequences[sequence].flagged and batch.reads_slots:
                    reads += 1
                if sequences[sequence].flagged and sequences[sequence].slot != NONE:
                    events[core, kind, stream.SNAPSHOT_ROW] += batch.history
        scalar_reads[core] += reads


@jitable
def tally_chunk(batch: Batch, sequence: ArrayRecord, position: int, tokens: int, events: Array) -> None:
    """Adds the events of one chunk, which starts at `position` within its sequence."""
    events[stream.CHUNK] += 1
    events[stream.PRIMING] += 1

    # The halo is the rows before the first token. Those before the sequence's start are its history, or zeros.
    x_rows = min(position, batch.history)
    zero_rows = batch.history - x_rows if sequence.history_row == NONE else 0
    events[stream.HALO_X_ROW] += x_rows
    events[stream.HALO_HISTORY_ROW] += batch.history - x_rows - zero_rows
    events[stream.HALO_ZERO_ROW] += zero_rows
    if zero_rows > 0 or batch.history < stream.MAX_WIDTH - 1:  # a narrow filter also zeroes the rows that it lacks
        events[stream.HALO_FILL] += 1
    if zero_rows < batch.history:
        events[stream.HALO_READ] += 1

    events[stream.TOKEN] += tokens
    events[stream.LATE_TOKEN] += max(tokens - 2, 0)

    if position + tokens == sequence.length:  # only a sequence's last chunk writes its state
        if batch.prefill or batch.speculative:
            events[stream.STATE_DRAIN] += 1
        if sequence.keeps_drafts:
            events[stream.DRAFT_WRITE] += 1
            events[stream.DRAFT_ROW] += tokens
        else:
            events[stream.STATE_WRITE] += 1


@jitable
def _count_traffic(
    batch: Batch, grid: TileGrid, costs: Array, events: Array, traffic_bytes: Array, score: ArrayRecord
) -> float:
    """Fills in each core's traffic and the score's totals. Returns the bytes of the busiest core."""
    widths = (tile_width(batch, grid, FULL), tile_width(batch, grid, LAST))
    busiest_bytes = 0.0
    for core in range(batch.cores):
        read_bytes = written_bytes = 0.0
        for kind in range(_TILE_KINDS):
            if events[core, kind, stream.CHUNK] or events[core, kind, stream.SNAPSHOT_ROW]:
                for event in range(stream.EVENTS):
                    one_row_each_bytes = float(events[core, kind, event]) * widths[kind] * ELEMENT_BYTES
                    read_bytes += one_row_each_bytes * costs[event, stream.LOADS]
                    written_bytes += one_row_each_bytes * costs[event, stream.STORES]
        traffic_bytes[core] = read_bytes + written_bytes
        busiest_bytes = max(busiest_bytes, read_bytes + written_bytes)
        score.gm_read_bytes += read_bytes
        score.gm_write_bytes += written_bytes
        if read_bytes > 0:
            score.active_cores += 1
    return busiest_bytes


@jitable
def _time(
    batch: Batch,
    grid: TileGrid,
    snapshot: bool,
    costs: Array,
    machine: Machine,
    busiest_bytes: float,
    cores: Cores,
    score: ArrayRecord,
) -> None:
    events, pipe_ns, time_ns = cores.events, cores.pipe_ns, cores.time_ns
    ns_per_byte = shared_ns_per_byte(machine, score.gm_read_bytes + score.gm_write_bytes, busiest_bytes, 0.0)
    link = load_link(machine, machine.costs.gm_to_ub, score.gm_read_bytes, 0.0)
    full_width, last_width = tile_width(batch, grid, FULL), tile_width(batch, grid, LAST)
    rows = (row_costs(machine, full_width, link, ns_per_byte), row_costs(machine, last_width, link, ns_per_byte))

    snapshot_ns = 0.0
    if snapshot:  # serial round trips on the widest tile, with the bandwidth to themselves, while all wait
        alone = row_costs(machine, full_width, link, 0.0)
        copied_rows = events[0, FULL, stream.SNAPSHOT_ROW] + events[0, LAST, stream.SNAPSHOT_ROW]
        snapshot_ns = copied_rows * (alone.load_trip_ns + alone.store_trip_ns) + sync_all_ns(machine)

    pipe_ns.fill(0.0)
    time_ns.fill(0.0)
    slowest, all_cores_ns = 0, 0.0
    for core in range(min(grid.blocks, batch.cores)):
        # The scalar pipe runs ahead, so only its reads before the first chunk hold the others up.
        pipe_ns[core, S] = cores.scalar_reads[core] * machine.costs.scalar_read_ns
        chunks = events[core, FULL, stream.CHUNK] + events[core, LAST, stream.CHUNK]
        work_ns = pipe_ns[core, S] / max(chunks, 1)
        for kind in range(_TILE_KINDS):
            if events[core, kind, stream.CHUNK] or events[core, kind, stream.SNAPSHOT_ROW]:
                row = rows[kind]
                for event in range(stream.EVENTS):
                    pipe_ns[core, MTE2] += events[core, kind, event] * costs[event, stream.LOADS] * row.load_ns
                    pipe_ns[core, MTE3] += events[core, kind, event] * costs[event, stream.STORES] * row.store_ns
                kind_ns, vector_busy_ns = chunks_ns(machine, costs, row, events[core, kind])
                work_ns += kind_ns
                pipe_ns[core, V] += vector_busy_ns

        # However well its work overlaps, a core is no faster than its share of the bandwidth or its busiest pipe.
        bandwidth_ns = cores.traffic_bytes[core] * ns_per_byte
        busiest_pipe_ns = max(pipe_ns[core, S], pipe_ns[core, MTE2], pipe_ns[core, MTE3])  # V is within `work_ns`
        time_ns[core] = max(snapshot_ns + work_ns, bandwidth_ns, busiest_pipe_ns)
        all_cores_ns += time_ns[core]
        if time_ns[core] > time_ns[slowest]:
            slowest = core

    mean_ns, bandwidth_ns = all_cores_ns / batch.cores, cores.traffic_bytes[slowest] * ns_per_byte
    finish_score(score, machine, grid.blocks, mean_ns, time_ns[slowest], pipe_ns[slowest], bandwidth_ns)
