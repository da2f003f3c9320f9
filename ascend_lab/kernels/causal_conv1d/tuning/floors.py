"""Floors on the slowest core's time, with which the search skips tilings without scoring them.

Each floor leaves out terms of the time in counts/, and must never lie above that time.
"""

from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, tail
from ascend_lab._util.jit import Array, ArrayRecord, jitable
from ascend_lab.hardware.costs import Link, Machine
from ascend_lab.hardware.memory import load_link, shared_ns_per_byte
from ascend_lab.kernels.causal_conv1d.counts import stream
from ascend_lab.kernels.causal_conv1d.counts.chunk_time import chunks_ns, row_costs
from ascend_lab.kernels.causal_conv1d.counts.scoring import tally_chunk
from ascend_lab.kernels.causal_conv1d.model.split import NONE, Batch
from ascend_lab.kernels.causal_conv1d.tiling import ELEMENT_BYTES

# What the pieces of work cost at one tile width. Each mode fills in only its own fields.
WIDTH_COSTS = np.dtype(
    [
        ("token_ns", np.float64),  # prefill: one more token in a chunk
        ("chunk_ns", np.float64),  # prefill: a chunk, apart from its tokens
        ("snapshot_ns", np.float64),  # prefill: copying all the initial states
        ("all_tasks_ns", np.float64),  # decode: the sum over all tasks
        ("least_full_task_ns", np.float64),  # decode: the quickest task on a full tile
        ("least_last_task_ns", np.float64),  # decode: the quickest task on the last tile
    ]
)


class LiveSequences(NamedTuple):
    """What the floors need to know about the sequences that yield chunks."""

    starts: Array
    ends: Array
    tokens_before: Array  # with one more entry, for all of them
    # For prefill:
    bare_chunks: Array  # the events of a chunk of one token, and of two, with no halo and no state
    snapshot_rows: int
    # For decode, where a task is one whole sequence on one tile:
    task_kinds: Array  # the events of each distinct kind of sequence
    kind_counts: Array
    rows_read: float  # by all sequences, on one tile
    rows_written: float
    most_task_rows: float  # read and written by one task

    @classmethod
    def of(cls, batch: Batch, sequences: Array, costs: Array, snapshot: bool) -> "LiveSequences":
        live = sequences[sequences["live"] == 1]
        bare_chunks = np.zeros((2, stream.EVENTS), np.int64)
        bare_chunks[:, stream.CHUNK] = bare_chunks[:, stream.PRIMING] = 1
        bare_chunks[:, stream.TOKEN] = 1, 2
        copied_states = np.count_nonzero(sequences["flagged"] & (sequences["slot"] != NONE)) if snapshot else 0

        task_kinds, kind_counts = _task_kinds(batch, live[:0] if batch.prefill else live)
        rows_read, rows_written = task_kinds @ costs[:, stream.LOADS], task_kinds @ costs[:, stream.STORES]
        return cls(
            starts=live["start"].copy(),
            ends=live["start"] + live["length"],
            tokens_before=np.append(0, np.cumsum(live["length"])),
            bare_chunks=bare_chunks,
            snapshot_rows=int(copied_states * batch.history),
            task_kinds=task_kinds,
            kind_counts=kind_counts,
            rows_read=float(kind_counts @ rows_read),
            rows_written=float(kind_counts @ rows_written),
            most_task_rows=float((rows_read + rows_written).max(initial=0)),
        )


def _task_kinds(batch: Batch, sequences: Array) -> tuple[Array, Array]:
    """The events of each distinct kind of sequence, and how many there are of it. A large batch has few kinds."""
    traits = sequences[["length", "history_row", "keeps_drafts"]]
    _, examples, counts = np.unique(traits, return_index=True, return_counts=True)
    kinds = np.zeros((len(examples), stream.EVENTS), np.int64)
    for events, sequence in zip(kinds, sequences[examples].view(np.recarray), strict=True):
        tally_chunk(batch, sequence, 0, sequence.length, events)
    return kinds, counts


@jitable
def fill_width_costs(
    batch: Batch,
    costs: Array,
    machine: Machine,
    live: LiveSequences,
    width: int,
    link: Link,
    ns_per_byte: float,
    width_costs: ArrayRecord,
) -> None:
    full_row = row_costs(machine, min(width, batch.dim), link, ns_per_byte)
    if batch.prefill:
        one_token_ns = chunks_ns(machine, costs, full_row, live.bare_chunks[0])[0]
        two_tokens_ns = chunks_ns(machine, costs, full_row, live.bare_chunks[1])[0]
        width_costs.token_ns = two_tokens_ns - one_token_ns
        width_costs.chunk_ns = one_token_ns - width_costs.token_ns
        width_costs.snapshot_ns = live.snapshot_rows * (full_row.load_trip_ns + full_row.store_trip_ns)
        return

    last_row = row_costs(machine, tail(batch.dim, width), link, ns_per_byte)
    tiles_before_last = ceil_div(batch.dim, width) - 1
    all_tasks_ns = 0.0
    least_full_ns = least_last_ns = np.inf if len(live.task_kinds) else 0.0
    for kind in range(len(live.task_kinds)):
        full_ns = chunks_ns(machine, costs, full_row, live.task_kinds[kind])[0]
        last_ns = chunks_ns(machine, costs, last_row, live.task_kinds[kind])[0]
        all_tasks_ns += live.kind_counts[kind] * (tiles_before_last * full_ns + last_ns)
        least_full_ns, least_last_ns = min(least_full_ns, full_ns), min(least_last_ns, last_ns)
    width_costs.all_tasks_ns = all_tasks_ns
    width_costs.least_full_task_ns = least_full_ns
    width_costs.least_last_task_ns = least_last_ns


@jitable
def prefill_floor_ns(batch: Batch, live: LiveSequences, width_costs: ArrayRecord, token_block_size: int) -> float:
    token_ns, chunk_ns = width_costs.token_ns, width_costs.chunk_ns

    # The slowest core is no faster than the first, which has the sequences that start in the first token tile.
    first_chunks = np.searchsorted(live.starts, token_block_size)
    first_tokens = 0
    if first_chunks:
        tokens_past_tile = max(live.ends[first_chunks - 1] - token_block_size, 0)
        first_tokens = live.tokens_before[first_chunks] - tokens_past_tile
    first_core_ns = first_tokens * token_ns + first_chunks * chunk_ns

    # Nor is it faster than the mean, even if no sequence were cut into two chunks.
    all_work_ns = live.tokens_before[-1] * token_ns + len(live.starts) * chunk_ns
    mean_core_ns = all_work_ns / ceil_div(batch.tokens, token_block_size)
    return float(width_costs.snapshot_ns + max(first_core_ns, mean_core_ns))


@jitable
def decode_floor_ns(batch: Batch, live: LiveSequences, width: int, width_costs: ArrayRecord, blocks: int) -> float:
    cores = min(blocks, batch.cores)
    mean_core_ns = width_costs.all_tasks_ns / cores
    # Tasks cannot be divided, so some core gets its share of those on full tiles, rounded up.
    full_tasks = len(live.starts) * max(batch.dim // max(width, 1), 1)
    whole_tasks_ns = ceil_div(full_tasks, cores) * width_costs.least_full_task_ns
    return float(max(mean_core_ns, whole_tasks_ns))


@jitable
def shared_decode_floor_ns(
    batch: Batch,
    sequences: Array,
    costs: Array,
    machine: Machine,
    live: LiveSequences,
    tiling: ArrayRecord,
    width_costs: ArrayRecord,
) -> float:
    """A higher floor for decode, in which the cores share the bandwidth. It overwrites `width_costs`."""
    width, blocks = tiling.base_dim, tiling.block_dim
    tiles = ceil_div(batch.dim, width)
    tasks = batch.sequences * tiles

    # All tilings move the same bytes. A byte costs least if the busiest core moves as much as it possibly can.
    row_bytes = float(batch.dim * ELEMENT_BYTES)
    total_bytes = (live.rows_read + live.rows_written) * row_bytes
    most_tasks = tasks // blocks * ceil_div(blocks, batch.cores) + ceil_div(tasks % blocks, batch.cores)
    most_bytes = most_tasks * live.most_task_rows * min(width, batch.dim) * ELEMENT_BYTES
    ns_per_byte = shared_ns_per_byte(machine, total_bytes, most_bytes, 0.0)
    link = load_link(machine, machine.costs.gm_to_ub, live.rows_read * row_bytes, 0.0)
    fill_width_costs(batch, costs, machine, live, width, link, ns_per_byte, width_costs)

    # The slowest core is no faster than the first, whose tasks are quick to walk.
    first_core_ns = 0.0
    for block in range(0, min(blocks, tasks), batch.cores):
        for task in range(block, tasks, blocks):
            if sequences[task // tiles].live:
                on_last_tile = task % tiles == tiles - 1
                first_core_ns += width_costs.least_last_task_ns if on_last_tile else width_costs.least_full_task_ns
    return max(decode_floor_ns(batch, live, width, width_costs, blocks), first_core_ns)
