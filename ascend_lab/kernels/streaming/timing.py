"""The time that one core takes to stream its elements through UB: load, compute and store, tile after tile."""

from typing import NamedTuple

from ascend_lab._util.integers import ceil_div, tail
from ascend_lab._util.jit import ArrayRecord, jitable
from ascend_lab.hardware.costs import Link, Machine, bookkeeping_ns, copy_ns, vector_ns
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.kernels.streaming.split import Stream


class Arithmetic(NamedTuple):
    """The vector work on one tile."""

    heads: float
    barriers: float
    cycles: tuple[float, ...]  # for each repeat, over the calls whose widest operand has 1, 2, 4 and 8 bytes


class _TileTimes(NamedTuple):
    """How long one tile keeps each pipe busy. A trip runs from the first copy's issue to the last one's arrival."""

    load_ns: float
    load_trip_ns: float
    compute_ns: float
    store_ns: float
    store_trip_ns: float
    bandwidth_ns: float  # for its bytes, at this core's share of the bandwidth


@jitable
def core_ns(
    stream: Stream,
    arithmetic: Arithmetic,
    machine: Machine,
    tiling: ArrayRecord,
    link: Link,
    ns_per_byte: float,
    elements: int,
) -> tuple[float, tuple[float, float, float, float]]:
    """The core's time, and how long its pipes S, MTE2, V and MTE3 are busy."""
    setup_ns = stream.scalar_reads * machine.costs.scalar_read_ns
    if not elements:
        return setup_ns, (setup_ns, 0.0, 0.0, 0.0)

    # All tiles are full, apart from the last.
    earlier_tiles = ceil_div(elements, tiling.tile_length) - 1
    last = _tile_times(stream, arithmetic, machine, tail(elements, tiling.tile_length), link, ns_per_byte)
    full = _tile_times(stream, arithmetic, machine, tiling.tile_length, link, ns_per_byte) if earlier_tiles else last
    take_buffer_ns = bookkeeping_ns(machine, 1.0)
    scalar_ns = setup_ns + (earlier_tiles + 1) * take_buffer_ns * stream.queues
    loads_ns = earlier_tiles * full.load_ns + last.load_ns
    computing_ns = earlier_tiles * full.compute_ns + last.compute_ns
    stores_ns = earlier_tiles * full.store_ns + last.store_ns

    if stream.stores_wait_for_compute:
        tiles_ns = _pipeline_ns(full, last, earlier_tiles, tiling.buffers)
        # The last tile's load is issued before its output buffer is taken, and so overlaps that.
        last_tile_ns = max(last.load_trip_ns - take_buffer_ns, 0.0) + last.compute_ns + last.store_trip_ns
    else:  # the two pipes run side by side, and only the last store's latency shows
        tiles_ns = max(computing_ns, stores_ns + last.store_trip_ns - last.store_ns)
        last_tile_ns = max(last.compute_ns, last.store_trip_ns)
    # The first tile waits for its buffer. The last waits for all the bookkeeping, which binds if the tiles are small.
    time_ns = max(setup_ns + take_buffer_ns + tiles_ns, scalar_ns + last_tile_ns)
    return time_ns, (scalar_ns, loads_ns, computing_ns, stores_ns)


@jitable
def _tile_times(
    stream: Stream, arithmetic: Arithmetic, machine: Machine, elements: int, link: Link, ns_per_byte: float
) -> _TileTimes:
    input_bytes, output_bytes = float(elements * stream.in_bytes), float(elements * stream.out_bytes)
    one_load_ns, one_trip_ns = copy_ns(machine, link, 1.0, input_bytes, ns_per_byte)
    load_ns = stream.inputs * one_load_ns
    load_trip_ns = load_ns + one_trip_ns - one_load_ns  # the inputs load back to back, so they pay one latency
    store_ns, store_trip_ns = copy_ns(machine, machine.costs.ub_to_gm, 1.0, output_bytes, ns_per_byte)
    cycles = 0.0
    for power, repeat_cycles in enumerate(arithmetic.cycles):  # the operands have 2**power bytes
        cycles += repeat_cycles * ceil_div(elements << power, REPEAT_BYTES)
    compute_ns = vector_ns(machine, arithmetic.heads, arithmetic.barriers, cycles)
    bandwidth_ns = (stream.inputs * input_bytes + output_bytes) * ns_per_byte
    return _TileTimes(load_ns, load_trip_ns, compute_ns, store_ns, store_trip_ns, bandwidth_ns)


@jitable
def _pipeline_ns(full: _TileTimes, last: _TileTimes, earlier_tiles: int, buffers: int) -> float:
    """From the first load's issue to the last store's arrival."""
    if not earlier_tiles:  # nothing overlaps
        return last.load_trip_ns + last.compute_ns + last.store_trip_ns

    # A buffer is held for its copy's trip and for the arithmetic, and a queue's buffers take turns.
    copying_ns = max(full.load_trip_ns, full.store_trip_ns)
    if buffers == 1:  # a tile's store and the next one's load then start together, and share the bandwidth
        copying_ns = max(copying_ns, full.bandwidth_ns)
    buffer_bound_ns = (copying_ns + full.compute_ns) / buffers
    period_ns = max(full.load_ns, full.compute_ns, full.store_ns, full.bandwidth_ns, buffer_bound_ns)
    full_tiles_computed_ns = full.load_trip_ns + full.compute_ns + (earlier_tiles - 1) * period_ns

    # With one buffer, the last tile's arithmetic waits for its whole load, and for the store that frees its output.
    # With more, it waits only for the part of its load that the arithmetic before it did not hide.
    wait_ns = max(last.load_trip_ns, full.store_trip_ns) if buffers == 1 else max(last.load_ns - full.compute_ns, 0.0)
    # Its store waits for that arithmetic, and for the store before it.
    ending_ns = max(wait_ns + last.compute_ns, full.store_ns) + last.store_trip_ns

    bandwidth_ns = earlier_tiles * full.bandwidth_ns + last.bandwidth_ns
    return max(full_tiles_computed_ns + ending_ns, bandwidth_ns)
