"""The causal conv's branch and bound: tile widths, then token tiles (prefill) or blocks (decode)."""

from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, tail
from ascend_lab._util.jit import Array, ArrayRecord, as_record, compiled, jitable
from ascend_lab.hardware.costs import Link, Machine, launch_ns
from ascend_lab.hardware.memory import least_chip_ns, load_link, shared_ns_per_byte
from ascend_lab.kernels.base.scores import score_type
from ascend_lab.kernels.base.search import FREE, Quest, is_promising, offer, rows_of
from ascend_lab.kernels.causal_conv1d.counts import scoring, stream
from ascend_lab.kernels.causal_conv1d.model.split import NONE, Batch
from ascend_lab.kernels.causal_conv1d.tiling import ELEMENT_BYTES, CausalConv1dTiling

_BUDGET = 8000  # in tilings of a few sequences; one with more visits counts for more
_VISITS_PER_TILING = 60


class Scratch(NamedTuple):
    rows: Array
    tilings: Array  # the same memory, as records
    scores: Array
    cores: scoring.Cores
    events: Array
    pipe_ns: Array


class Live(NamedTuple):
    """The sequences that yield chunks."""

    starts: Array
    ends: Array
    tokens_before: Array  # with one more entry, for all of them
    snapshot_rows: int
    least_bytes: float
    # For decode, where a sequence is one chunk on each tile:
    kinds: Array  # the events of each distinct kind of sequence
    kind_counts: Array
    rows_read: float
    rows_written: float
    most_rows: float  # moved by one task

    @classmethod
    def of(cls, batch: Batch, sequences: Array, costs: Array, snapshot: int, least_bytes: int) -> "Live":
        live = sequences[sequences["live"] == 1]
        whole = live[:0] if batch.prefill else live
        _, first, kind_counts = np.unique(whole[["length", "history_row", "keeps_drafts"]], True, return_counts=True)
        kinds = np.zeros((len(first), stream.EVENTS), np.int64)
        for events, sequence in zip(kinds, whole[first].view(np.recarray), strict=True):
            scoring.tally_chunk(batch, sequence, 0, sequence.length, events)
        read, written = kinds @ costs[:, stream.LOADS], kinds @ costs[:, stream.STORES]
        snapshots = np.count_nonzero(sequences["flagged"] & (sequences["slot"] != NONE)) * snapshot
        return cls(
            live["start"].copy(),
            live["start"] + live["length"],
            np.append(0, np.cumsum(live["length"])),
            int(snapshots * batch.history),
            float(least_bytes),
            kinds,
            kind_counts,
            float(kind_counts @ read),
            float(kind_counts @ written),
            float((read + written).max(initial=0)),
        )


def find_best(batch: Batch, sequences: Array, costs: Array, machine: Machine, quest: Quest, least_bytes: int) -> None:
    tilings, pins = np.zeros(1, CausalConv1dTiling.record_type()), quest.pins[0]
    tilings["row_capacity"], tilings["snapshot"] = pins["row_capacity"], pins["snapshot"]
    widths = np.arange(16, min(batch.dim, pins["row_capacity"]) + 1, 16)
    widths = widths if pins["base_dim"] == FREE else np.array([max(pins["base_dim"], 1)])
    cores, events = scoring.Cores.allocate(batch.cores), np.zeros(stream.EVENTS, np.int64)
    scratch = Scratch(
        rows_of(tilings), tilings, np.zeros(1, score_type(1)), cores, events, np.zeros(len(scoring.PIPES))
    )
    live = Live.of(batch, sequences, costs, pins["snapshot"], least_bytes)
    quest.tally["budget"] = _BUDGET
    _search(as_record(batch), sequences, costs, machine, quest, scratch, live, widths)


@compiled
def _search(
    batch: ArrayRecord,
    sequences: Array,
    costs: Array,
    machine: Machine,
    quest: Quest,
    scratch: Scratch,
    live: Live,
    widths: Array,
) -> None:
    """Each width first gets the tiling that fills the cores. The best of those then prunes all the others."""
    t, tally = scratch.tilings[0], quest.tally[0]
    pin = quest.pins[0].token_block_size if batch.prefill else quest.pins[0].block_dim
    unit_ns, floors = np.empty((len(widths), 3)), np.empty(len(widths))
    bandwidth_ns = least_chip_ns(machine, live.least_bytes, 0.0)
    for index, width in enumerate(widths):
        unit_ns[index] = _unit_costs(batch, costs, machine, scratch, live, width, machine.costs.gm_to_ub, 0.0)
        floors[index] = _core_floor_ns(batch, live, width, unit_ns[index], max(_values(batch, quest, width)[1], 1))

    for direction in (0, -1, 1):
        for index in np.argsort(floors, kind="mergesort"):
            t.base_dim, tiles = widths[index], ceil_div(batch.dim, widths[index])
            low, filling, high = _values(batch, quest, t.base_dim)
            value = filling + direction if pin == FREE else pin * (direction == 0)
            while max(low, 1) <= value <= high:
                blocks = tiles * ceil_div(batch.tokens, value) if batch.prefill else value
                core_ns = max(_core_floor_ns(batch, live, t.base_dim, unit_ns[index], value), bandwidth_ns)
                # Going on, the cores' floor only rises, and the launch falls no further than this.
                fewest = tiles if batch.prefill else value if direction >= 0 else 1
                if not is_promising(tally, (launch_ns(machine, fewest) + core_ns) / 1000):
                    break
                t.token_block_size, t.block_dim = value * batch.prefill, value * (1 - batch.prefill)
                if not batch.prefill:
                    core_ns = max(core_ns, _crowded_floor_ns(batch, sequences, costs, machine, scratch, live, t))
                tally.spent += 0.02 + 0.1 * len(live.kinds) * (1 - batch.prefill)
                if is_promising(tally, (launch_ns(machine, blocks) + core_ns) / 1000):
                    scoring.score_tiling(batch, sequences, costs, machine, t, scratch.scores[0], scratch.cores)
                    offer(quest, scratch.rows[0], scratch.scores[0])
                    tally.spent += 1 + batch.sequences * (1 if batch.prefill else tiles) / _VISITS_PER_TILING
                value = value + direction if direction else 0


@jitable
def _values(batch: Batch, quest: Quest, width: int) -> tuple[int, int, int]:
    """Of `token_block_size` or `block_dim`: the least, the one that fills the cores, and the most worth trying."""
    tiles, pins = ceil_div(batch.dim, width), quest.pins[0]
    if batch.prefill:
        least = ceil_div(batch.tokens, quest.cores // max(tiles, 1))
        return least, least, max(batch.tokens, pins.token_block_size) if least else 0
    tasks = batch.sequences * tiles  # more blocks than cores take turns on them
    return 1, min(quest.cores, tasks), max(tasks, pins.block_dim) if quest.cores == batch.cores else quest.cores


@jitable
def _unit_costs(
    batch: Batch, costs: Array, machine: Machine, scratch: Scratch, live: Live, width: int, link: Link, shared: float
) -> tuple[float, float, float]:
    """Prefill: the time of a token, a chunk and the snapshot. Decode: of all tasks, and the least on a full
    tile and on the last one.
    """
    events, row = scratch.events, scoring.row_costs(machine, min(width, batch.dim), link, shared)
    if batch.prefill:
        events.fill(0)
        events[stream.CHUNK] = events[stream.PRIMING] = events[stream.TOKEN] = 1
        first_ns = scoring.chunks_ns(machine, costs, row, events, scratch.pipe_ns)
        events[stream.TOKEN] = 2
        token_ns = scoring.chunks_ns(machine, costs, row, events, scratch.pipe_ns) - first_ns
        return token_ns, first_ns - token_ns, live.snapshot_rows * (row.load_trip + row.store_trip)
    last = scoring.row_costs(machine, tail(batch.dim, width), link, shared)
    total_ns, others = 0.0, ceil_div(batch.dim, width) - 1
    least_full_ns = least_last_ns = np.inf if len(live.kinds) else 0.0
    for kind in range(len(live.kinds)):
        full_ns = scoring.chunks_ns(machine, costs, row, live.kinds[kind], scratch.pipe_ns)
        last_ns = scoring.chunks_ns(machine, costs, last, live.kinds[kind], scratch.pipe_ns)
        total_ns += live.kind_counts[kind] * (others * full_ns + last_ns)
        least_full_ns, least_last_ns = min(least_full_ns, full_ns), min(least_last_ns, last_ns)
    return total_ns, least_full_ns, least_last_ns


@jitable
def _core_floor_ns(batch: Batch, live: Live, width: int, unit_ns: Any, value: int) -> float:
    """A floor on the slowest core's time, given `token_block_size` or `block_dim`."""
    sequences = len(live.starts)
    if not batch.prefill:
        cores, full_tasks = min(value, batch.cores), sequences * max(batch.dim // max(width, 1), 1)
        return float(max(unit_ns[0] / cores, ceil_div(full_tasks, cores) * unit_ns[1]))
    token_ns, chunk_ns, snapshot_ns = unit_ns[0], unit_ns[1], unit_ns[2]
    chunks = np.searchsorted(live.starts, value)  # of the first tile
    tokens = live.tokens_before[chunks] - max(live.ends[chunks - 1] - value, 0) if chunks else 0
    mean_ns = (live.tokens_before[-1] * token_ns + sequences * chunk_ns) / ceil_div(batch.tokens, value)
    return float(snapshot_ns + max(tokens * token_ns + chunks * chunk_ns, mean_ns))


@jitable
def _crowded_floor_ns(
    batch: Batch, sequences: Array, costs: Array, machine: Machine, scratch: Scratch, live: Live, t: ArrayRecord
) -> float:
    """Decode's floor with the bandwidth shared. Its traffic is the same under every tiling."""
    width, blocks, tiles = t.base_dim, t.block_dim, ceil_div(batch.dim, t.base_dim)
    tasks = batch.sequences * tiles
    rounds = tasks // blocks * ceil_div(blocks, batch.cores) + ceil_div(tasks % blocks, batch.cores)
    row_bytes = float(batch.dim * ELEMENT_BYTES)
    busiest_bytes = rounds * live.most_rows * min(width, batch.dim) * ELEMENT_BYTES
    shared = shared_ns_per_byte(machine, (live.rows_read + live.rows_written) * row_bytes, busiest_bytes, 0.0)
    link = load_link(machine, machine.costs.gm_to_ub, live.rows_read * row_bytes, 0.0)
    unit_ns, first_core_ns = _unit_costs(batch, costs, machine, scratch, live, width, link, shared), 0.0
    for block in range(0, min(blocks, tasks), batch.cores):
        for task in range(block, tasks, blocks):
            first_core_ns += sequences[task // tiles].live * (unit_ns[2] if (task + 1) % tiles == 0 else unit_ns[1])
    return max(_core_floor_ns(batch, live, width, unit_ns, blocks), first_core_ns)
