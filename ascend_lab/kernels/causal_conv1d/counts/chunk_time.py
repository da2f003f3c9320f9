"""The time that a core takes for its chunks of one width.

A chunk opens (weights and halo), runs its tokens, and may write the state. It ends with a drain, so chunks never
overlap and their times add up.
"""

from typing import NamedTuple

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, jitable
from ascend_lab.hardware.costs import Link, Machine, copy_ns, vector_ns
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.kernels.causal_conv1d.counts import stream
from ascend_lab.kernels.causal_conv1d.tiling import ELEMENT_BYTES

_FLOAT32_BYTES = 4


class RowCosts(NamedTuple):
    """What one row of a channel tile costs.

    A copy keeps its pipe busy for `load_ns` or `store_ns`. Its trip runs from its issue to its arrival.
    """

    load_ns: float
    load_trip_ns: float
    store_ns: float
    store_trip_ns: float
    repeats_32: int  # of a vector call on float32
    repeats_16: int  # of a vector call on the data's dtype


@jitable
def row_costs(machine: Machine, width: int, load_link: Link, shared_ns_per_byte: float) -> RowCosts:
    row_bytes = width * ELEMENT_BYTES
    load_ns, load_trip_ns = copy_ns(machine, load_link, 1.0, float(row_bytes), shared_ns_per_byte)
    store_ns, store_trip_ns = copy_ns(machine, machine.costs.ub_to_gm, 1.0, float(row_bytes), shared_ns_per_byte)
    repeats_32, repeats_16 = ceil_div(width * _FLOAT32_BYTES, REPEAT_BYTES), ceil_div(row_bytes, REPEAT_BYTES)
    return RowCosts(load_ns, load_trip_ns, store_ns, store_trip_ns, repeats_32, repeats_16)


@jitable
def chunks_ns(machine: Machine, costs: Array, row: RowCosts, events: Array) -> tuple[float, float]:
    """The time for the chunks that `events` tallies, and how long the vector pipe is busy in it."""
    chunks, tokens = events[stream.CHUNK], events[stream.TOKEN]

    # The vector work: widening the weights and zeroing the halo, priming the rolling sums, and the tokens.
    widening_ns = chunks * _event_vector_ns(machine, costs, row, stream.CHUNK)
    widening_ns += events[stream.HALO_ZERO_ROW] * _event_vector_ns(machine, costs, row, stream.HALO_ZERO_ROW)
    widening_ns += events[stream.HALO_FILL] * _event_vector_ns(machine, costs, row, stream.HALO_FILL)
    priming_ns = chunks * _event_vector_ns(machine, costs, row, stream.PRIMING)
    token_ns = _event_vector_ns(machine, costs, row, stream.TOKEN)
    vector_busy_ns = widening_ns + priming_ns + tokens * token_ns

    # Opening. Nothing can start until the weights arrive. They load back to back, so they pay one latency.
    load_latency_ns = row.load_trip_ns - row.load_ns
    weights_ns = chunks * (costs[stream.CHUNK, stream.LOADS] * row.load_ns + load_latency_ns)
    # The halo loads while the weights are widened, and priming needs both.
    halo_ns = (events[stream.HALO_X_ROW] + events[stream.HALO_HISTORY_ROW]) * row.load_ns
    sums_primed_ns = max(widening_ns, halo_ns) + priming_ns
    # The first token loads right behind the halo.
    first_token_loaded_ns = halo_ns + chunks * row.load_ns
    opening_ns = weights_ns + max(sums_primed_ns, first_token_loaded_ns)

    # Tokens. The load, arithmetic and store of three tokens run together, at the pace of the slowest pipe.
    slowest_pipe_ns = max(token_ns, row.load_ns, row.store_ns)
    # The prefetch is one token deep, so a load's whole trip and a token's arithmetic must fit in two periods.
    prefetch_bound_ns = (row.load_trip_ns + token_ns) / 2
    # There are two output rows, and each is free again only when its store has arrived.
    output_bound_ns = row.store_trip_ns / 2
    period_ns = max(slowest_pipe_ns, prefetch_bound_ns, output_bound_ns)
    # Nothing hides the last token of a chunk: the drain waits for its store.
    last_token_ns = token_ns + row.store_trip_ns
    tokens_ns = (tokens - chunks) * period_ns + chunks * last_token_ns

    # State. The plain write-back stores the history rows straight from the ring.
    plain_ns = events[stream.STATE_WRITE] * costs[stream.STATE_WRITE, stream.STORES] * row.store_ns
    # After a drain, those stores cannot share the latency of the last token's store.
    store_latency_ns = row.store_trip_ns - row.store_ns
    drained_ns = (events[stream.STATE_DRAIN] - events[stream.DRAFT_WRITE]) * store_latency_ns
    # The speculative write-back takes one round trip for its two kept rows together, and one for the first draft.
    round_trip_ns = row.load_trip_ns + row.store_trip_ns
    first_draft_ns = events[stream.DRAFT_WRITE] * (2 * round_trip_ns + row.load_ns + row.store_ns)
    # Later drafts take turns in two rows of the ring, so two round trips are under way at once.
    draft_period_ns = max(row.load_ns, row.store_ns, round_trip_ns / 2)
    later_drafts_ns = (events[stream.DRAFT_ROW] - events[stream.DRAFT_WRITE]) * draft_period_ns
    state_ns = plain_ns + drained_ns + first_draft_ns + later_drafts_ns

    return opening_ns + tokens_ns + state_ns, vector_busy_ns


@jitable
def _event_vector_ns(machine: Machine, costs: Array, row: RowCosts, event: int) -> float:
    cycles = costs[event, stream.CYCLES_32] * row.repeats_32 + costs[event, stream.CYCLES_16] * row.repeats_16
    return vector_ns(machine, costs[event, stream.HEADS], costs[event, stream.BARRIERS], cycles)
