"""The split, rules and counts view of the streaming kernels."""

from typing import NamedTuple

from ascend_lab._util.integers import ceil_div, tail
from ascend_lab._util.jit import Array, ArrayRecord, compiled, jitable
from ascend_lab.hardware.costs import Link, Machine, bookkeeping_ns, copy_ns, vector_ns
from ascend_lab.hardware.memory import load_link, shared_ns_per_byte
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.kernels.base.scores import finish_score, first_rule, start_score

MAX_BUFFERS = 8
PIPES = ("S", "MTE2", "V", "MTE3")
S, MTE2, V, MTE3, TIME, ELEMENTS, TILES, CORES = range(8)  # the columns that describe a class of cores
COLUMNS = 8
BIG, SMALL, LAST = range(3)

RULES = ("", "block_dim_range", "tile_length_align", "buffers_range", "ub_overflow", "offset_overflow")
BLOCK_DIM, TILE_LENGTH, BUFFERS, UB_OVERFLOW, OFFSET_OVERFLOW = range(1, len(RULES))
UNCOUNTABLE = 1 << BLOCK_DIM | 1 << TILE_LENGTH | 1 << BUFFERS


class Stream(NamedTuple):
    """Bytes are for one element. A stream with no inputs is FillV2, whose habits the counts follow."""

    elements: int
    unit: int  # elements in a 32-byte block of the narrowest tensor
    inputs: int
    in_bytes: int
    out_bytes: int
    queued_bytes: int  # in one buffer of every queue
    scratch_bytes: int
    cores: int
    ub_bytes: int  # all of it, with the end that CANN holds back


class Arithmetic(NamedTuple):
    """The vector work on one tile."""

    heads: float
    barriers: float
    cycles: tuple[float, ...]  # for each repeat, over the calls whose widest operand has 1, 2, 4 and 8 bytes


@jitable
def block_range(stream: Stream, block_dim: int, block: int) -> tuple[int, int]:
    """The first cores get one 32-byte block more. Fill writes its last block whole, even past the tensor."""
    each, big = divmod(ceil_div(stream.elements, stream.unit), block_dim)
    start = (block * each + min(block, big)) * stream.unit
    stop = start + (each + (block < big)) * stream.unit
    return (min(start, stream.elements), min(stop, stream.elements)) if stream.inputs else (start, stop)


@jitable
def _last_block(stream: Stream, block_dim: int) -> int:
    return max(min(block_dim, ceil_div(stream.elements, stream.unit)), 1) - 1


def class_of(stream: Stream, block_dim: int, block: int) -> int:
    if block == _last_block(stream, block_dim):
        return LAST
    return BIG if block < ceil_div(stream.elements, stream.unit) % block_dim else SMALL


@jitable
def ub_used_bytes(stream: Stream, tiling: ArrayRecord) -> float:
    return float(max(tiling.tile_length, 0)) * (
        float(max(tiling.buffers, 0)) * stream.queued_bytes + stream.scratch_bytes
    )


@jitable
def broken_rules(stream: Stream, tiling: ArrayRecord) -> int:
    broken = (not 1 <= tiling.block_dim <= stream.cores) << BLOCK_DIM
    broken |= (tiling.tile_length < 1 or tiling.tile_length % stream.unit != 0) << TILE_LENGTH
    broken |= (not 1 <= tiling.buffers <= MAX_BUFFERS) << BUFFERS
    broken |= (ub_used_bytes(stream, tiling) > stream.ub_bytes) << UB_OVERFLOW
    if not stream.inputs and not broken & UNCOUNTABLE:
        last_start = block_range(stream, tiling.block_dim, tiling.block_dim - 1)[0]
        broken |= (max(last_start, block_range(stream, tiling.block_dim, 0)[1]) >= 2**32) << OFFSET_OVERFLOW
    return int(broken)


@compiled
def score_tilings(
    stream: ArrayRecord, arithmetic: Arithmetic, machine: Machine, tilings: Array, scores: Array, by_class: Array
) -> None:
    """Afterwards `by_class` describes the last tiling counted."""
    for point in range(len(tilings)):
        tiling, score = tilings[point], scores[point]
        broken = broken_rules(stream, tiling)
        start_score(score, first_rule(broken), not broken & UNCOUNTABLE)
        score.memory_used_bytes[0] = ub_used_bytes(stream, tiling)
        if not score.counted:
            continue
        blocks, last = ceil_div(stream.elements, stream.unit), _last_block(stream, tiling.block_dim)
        big = min(blocks % tiling.block_dim, last)
        by_class.fill(0.0)
        by_class[BIG, CORES], by_class[SMALL, CORES], by_class[LAST, CORES] = big, tiling.block_dim - 1 - big, 1
        by_class[BIG, ELEMENTS] = (blocks // tiling.block_dim + 1) * stream.unit if big else 0
        by_class[SMALL, ELEMENTS] = blocks // tiling.block_dim * stream.unit if by_class[SMALL, CORES] else 0
        start, stop = block_range(stream, tiling.block_dim, last)
        by_class[LAST, ELEMENTS] = stop - start

        total = most = 0.0
        for kind in range(3):
            total += by_class[kind, CORES] * by_class[kind, ELEMENTS]
            most = max(most, by_class[kind, ELEMENTS])
            score.active_cores += int(by_class[kind, CORES]) if by_class[kind, ELEMENTS] else 0
        score.gm_read_bytes, score.gm_write_bytes = total * stream.inputs * stream.in_bytes, total * stream.out_bytes
        moved = stream.inputs * stream.in_bytes + stream.out_bytes
        shared, slowest, total_ns = shared_ns_per_byte(machine, total * moved, most * moved, 0.0), LAST, 0.0
        link = load_link(machine, machine.costs.gm_to_ub, score.gm_read_bytes, 0.0)
        for kind in range(LAST, -1, -1):
            _time(stream, arithmetic, machine, tiling, link, shared, by_class[kind])
            total_ns += by_class[kind, CORES] * by_class[kind, TIME]
            slowest = kind if by_class[kind, TIME] > by_class[slowest, TIME] else slowest
        row = by_class[slowest]
        finish_score(
            score,
            machine,
            tiling.block_dim,
            total_ns / stream.cores,
            row[TIME],
            row[:TIME],
            row[ELEMENTS] * moved * shared,
        )


class _Tile(NamedTuple):
    """One tile's busy times. A trip runs from the first copy's issue to the last one's arrival."""

    load: float
    load_trip: float
    compute: float
    store: float
    store_trip: float
    bandwidth: float


@jitable
def _tile(stream: Stream, arithmetic: Arithmetic, machine: Machine, elements: int, link: Link, shared: float) -> _Tile:
    read, written = float(elements * stream.in_bytes), float(elements * stream.out_bytes)
    load, load_trip = copy_ns(machine, link, 1.0, read, shared)
    store, store_trip = copy_ns(machine, machine.costs.ub_to_gm, 1.0, written, shared)
    cycles = 0.0
    for power, each in enumerate(arithmetic.cycles):
        cycles += each * ceil_div(elements << power, REPEAT_BYTES)
    compute, loads = vector_ns(machine, arithmetic.heads, arithmetic.barriers, cycles), stream.inputs * load
    return _Tile(loads, loads + load_trip - load, compute, store, store_trip, (stream.inputs * read + written) * shared)


@jitable
def _period(tile: _Tile, buffers: int) -> float:
    """From one tile to the next. A buffer is taken for its copy's trip and for the arithmetic."""
    trips = max(tile.load_trip, tile.store_trip, tile.bandwidth if buffers == 1 else 0.0)
    return max(tile.load, tile.compute, tile.store, tile.bandwidth, (trips + tile.compute) / buffers)


@jitable
def _time(
    stream: Stream, arithmetic: Arithmetic, machine: Machine, tiling: ArrayRecord, link: Link, shared: float, row: Array
) -> None:
    elements = int(row[ELEMENTS])
    row[S] = row[TIME] = 0.0 if stream.inputs else machine.costs.scalar_read_ns
    if not elements:
        return
    row[TILES] = ceil_div(elements, tiling.tile_length)
    before, last = row[TILES] - 1, _tile(stream, arithmetic, machine, tail(elements, tiling.tile_length), link, shared)
    full = _tile(stream, arithmetic, machine, tiling.tile_length, link, shared) if before else last
    row[MTE2], row[V], row[MTE3] = (
        before * full.load + last.load,
        before * full.compute + last.compute,
        before * full.store + last.store,
    )
    trip = bookkeeping_ns(machine, 1.0)
    row[S] += row[TILES] * trip * (2 if stream.inputs else 1)
    if not stream.inputs:  # no event ties FillV2's stores to its Duplicates
        flowing = row[TIME] + trip + max(row[V], row[MTE3] + last.store_trip - last.store)
        row[TIME] = max(flowing, row[S] + max(last.compute, last.store_trip))
        return
    if not before:
        row[TIME] = last.load_trip + last.compute + last.store_trip
    else:
        # The last full tile has been computed by then. The final tile follows it, through whichever stage is slowest.
        computed = full.load_trip + full.compute + (before - 1) * _period(full, tiling.buffers)
        alone = tiling.buffers == 1
        waits = max(last.load_trip, full.store_trip) if alone else max(last.load - full.compute, 0.0)
        ending = max(waits + last.compute, full.store) + last.store_trip
        row[TIME] = max(computed + ending, before * full.bandwidth + last.bandwidth)
    # The first load waits for its buffer, and the last for all the bookkeeping before it.
    row[TIME] = max(trip + row[TIME], row[S] + max(last.load_trip - trip, 0.0) + last.compute + last.store_trip)
