"""Follows one block through its pieces, with the waits of program.py. Each function stands for its namesake there."""

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array, ArrayRecord, jitable, outlined
from ascend_lab.hardware.costs import sync_all_ns
from ascend_lab.kernels.causal_conv1d.blocked import split
from ascend_lab.kernels.causal_conv1d.blocked.chunks import pieces_of
from ascend_lab.kernels.causal_conv1d.blocked.counts import ledger
from ascend_lab.kernels.causal_conv1d.blocked.counts.ledger import MTE2, MTE3, Prices, S, V, signal_ns, wait
from ascend_lab.kernels.causal_conv1d.blocked.program import goes_by_columns, snapshot_channels
from ascend_lab.kernels.causal_conv1d.blocked.split import Indices, Piece
from ascend_lab.kernels.causal_conv1d.blocked.tiling import (
    LANES,
    CallShape,
    takes_snapshot,
    tile_rows,
    weight_copies,
    weight_rows,
)
from ascend_lab.kernels.causal_conv1d.model.split import NONE

_SETTLING_TILES = 4  # after so many the pipes are in their stride, and no tile needs the history


@outlined
def run(
    shape: CallShape, tiling: ArrayRecord, indices: Indices, prices: Prices, block: int, members: Array, core: Array
) -> None:
    """Adds the block to `core`, from the end of any snapshot on."""
    first_channel = NONE
    for piece in pieces_of(shape, tiling, indices, block, members):
        ledger.scalar_reads(core, prices, indices.reads)
        if piece.first_channel != first_channel or not tiling.keep_weights:
            first_channel = piece.first_channel
            _load_weights(shape, tiling, prices, piece.channels, core)
        _do_piece(shape, tiling, prices, piece, members, piece.channels, core)
        if not tiling.overlap:
            wait(core, MTE2, signal_ns(core, MTE3))
    ledger.scalar_reads(core, prices, indices.reads)


@outlined
def _do_piece(
    shape: CallShape, tiling: ArrayRecord, prices: Prices, piece: Piece, members: Array, channels: int, core: Array
) -> None:
    count, rows, history, with_history = piece.sequences, tile_rows(tiling), shape.history, 0
    for member in range(count):
        with_history += members[member, split.HISTORY_ROW] != NONE
    owns_state, first_kept = piece.position == 0, split.first_kept_row(shape, piece)
    state_is_at_hand = owns_state and split.last_tile_holds_state(shape, tiling, piece)

    step = split.tokens_a_tile(tiling, piece)
    tile, tiles, settled = 0, ceil_div(piece.stop - piece.position, step), core
    while tile < tiles:
        if tile == _SETTLING_TILES:
            settled = core.copy()
        elif tile == _SETTLING_TILES + 2:  # with two input buffers, the clocks repeat after two tiles
            pairs = (tiles - 1 - tile) // 2
            for column in range(len(core)):
                core[column] += pairs * (core[column] - settled[column])
            tile += 2 * pairs
        position = piece.position + tile * step
        tokens = min(step, piece.stop - position)
        _load_rows(shape, tiling, prices, piece, with_history, position, position + tokens + history, channels, core)
        ledger.calls(core, prices, ledger.CAST, 1, (tokens + history) * count * channels)
        _note_use(core, ledger.MOST_WIDE, (tokens + history) * count * channels)
        _note_use(core, ledger.MOST_OUTPUT, tokens * count * channels)
        kept_rows = piece.length + history - first_kept if state_is_at_hand and tile == tiles - 1 else 0
        _store_state(tiling, prices, count, kept_rows, channels, core)
        _convolve(shape, tiling, prices, count * tokens, channels, core)
        _store_tokens(prices, piece, tokens, channels, core)
        tile += 1

    if owns_state and not state_is_at_hand:
        for first_row in range(first_kept, history + piece.length, history + rows):
            end_row = min(first_row + history + rows, history + piece.length)
            _load_rows(shape, tiling, prices, piece, with_history, first_row, end_row, channels, core)
            _store_state(tiling, prices, count, end_row - first_row, channels, core)


@outlined
def _load_weights(shape: CallShape, tiling: ArrayRecord, prices: Prices, channels: int, core: Array) -> None:
    rows, copies = weight_rows(shape), weight_copies(tiling)
    wait(core, MTE2, core[ledger.WEIGHTS_FREE_NS])
    ledger.copies(core, prices, MTE2, 1, shape.history + 1, channels)
    ledger.copies(core, prices, MTE2, shape.has_bias, 1, channels)
    wait(core, V, signal_ns(core, MTE2))
    ledger.barriers(core, prices, 1 if copies == 1 else 1 + rows)
    if copies == 1:
        ledger.calls(core, prices, ledger.CAST, 1, rows * channels)
    else:
        ledger.calls(core, prices, ledger.CAST, rows, channels)
        ledger.calls(core, prices, ledger.BROADCAST, rows, (copies - 1) * channels)
    core[ledger.WEIGHTS_FREE_NS] = signal_ns(core, V)
    ledger.barriers(core, prices, shape.has_bias)
    ledger.calls(core, prices, ledger.ADDS, shape.has_bias, copies * channels)


@outlined
def _load_rows(
    shape: CallShape,
    tiling: ArrayRecord,
    prices: Prices,
    piece: Piece,
    with_history: int,
    first: int,
    end: int,
    channels: int,
    core: Array,
) -> None:
    old_rows, buffer = max(shape.history - first, 0), int(core[ledger.TURNS]) % tiling.buffers
    _note_use(core, ledger.MOST_INPUT + buffer, (end - first) * piece.sequences * channels)
    wait(core, MTE2, core[ledger.INPUT_FREE_NS + buffer])
    ledger.copies(core, prices, MTE2, with_history if old_rows else 0, old_rows, channels)
    _copy_tokens(prices, MTE2, piece, end - first - old_rows, channels, core)
    wait(core, V, signal_ns(core, MTE2))
    ledger.calls(core, prices, ledger.DUPLICATE, (piece.sequences - with_history) * old_rows, channels)
    ledger.barriers(core, prices, 1)


@jitable
def _copy_tokens(prices: Prices, pipe: int, piece: Piece, tokens: int, channels: int, core: Array) -> None:
    count, rows = (1, piece.sequences) if piece.length == 1 else (piece.sequences, tokens)
    ledger.copies(core, prices, pipe, count, rows, channels)


@outlined
def _store_state(tiling: ArrayRecord, prices: Prices, sequences: int, rows: int, channels: int, core: Array) -> None:
    """And frees the input buffer."""
    wait(core, MTE3, signal_ns(core, V))
    ledger.copies(core, prices, MTE3, sequences if rows else 0, rows, channels)
    core[ledger.INPUT_FREE_NS + int(core[ledger.TURNS]) % tiling.buffers] = signal_ns(core, MTE3)
    core[ledger.TURNS] += 1


@jitable
def _note_use(core: Array, column: int, elements: int) -> None:
    core[column] = max(core[column], elements)


@outlined
def _convolve(shape: CallShape, tiling: ArrayRecord, prices: Prices, rows: int, channels: int, core: Array) -> None:
    if not tiling.zero_stride:
        count, repeats = 1, ceil_div(rows * channels, LANES)
    else:
        count = ceil_div(channels, LANES) if goes_by_columns(rows, channels) else rows
        repeats = rows * ceil_div(channels, LANES)
    elements, apart = rows * channels, shape.history if tiling.mul_and_add else 0
    for operation, uses in (
        (ledger.MUL, 1 + apart),
        (ledger.ADD, shape.has_bias),
        (ledger.MUL_ADD_DST, shape.history - apart),
    ):
        ledger.repeated_calls(core, prices, operation, uses * count, uses * elements, uses * repeats)
    ledger.calls(core, prices, ledger.ADD, apart, elements)
    ledger.calls(core, prices, ledger.SILU, shape.has_silu, elements)
    ledger.loop_with_barriers(core, prices, weight_rows(shape) + apart + shape.has_silu)


@outlined
def _store_tokens(prices: Prices, piece: Piece, tokens: int, channels: int, core: Array) -> None:
    ledger.barriers(core, prices, 1)
    wait(core, V, core[ledger.OUTPUT_FREE_NS])
    ledger.calls(core, prices, ledger.CAST, 1, piece.sequences * tokens * channels)
    wait(core, MTE3, signal_ns(core, V))
    _copy_tokens(prices, MTE3, piece, tokens, channels, core)
    core[ledger.OUTPUT_FREE_NS] = signal_ns(core, MTE3)


@outlined
def take_snapshots(shape: CallShape, tiling: ArrayRecord, indices: Indices, prices: Prices, cores: Array) -> None:
    """Of all blocks, up to the end of their SyncAll. Each row is a round trip, with the bandwidth to itself."""
    if not takes_snapshot(shape, tiling):
        return
    rows, share = 0, snapshot_channels(shape, tiling)
    for sequence in range(shape.sequences):
        rows += shape.history * (split.snapshot_slot(shape, indices, sequence) != NONE)
    reads, last_ns = indices.reads[0], 0.0
    alone = Prices(prices.machine, prices.operations, prices.load_link, 0.0, prices.pitch_bytes, False)
    for block in range(tiling.block_dim):
        core = cores[block]
        for first_channel in range(block * share, shape.dim, tiling.block_dim * share):
            before = core.copy()
            for pipe, other in ((MTE2, MTE3), (MTE3, MTE2)):
                core[ledger.FREE_NS + pipe] = signal_ns(core, other)
                ledger.copies(core, alone, pipe, 1, 1, min(share, shape.dim - first_channel))
            round_trip_ns = signal_ns(core, MTE3) - signal_ns(before, MTE3)
            for column in range(len(core)):
                core[column] = before[column] + rows * (core[column] - before[column])
            core[ledger.FREE_NS + MTE3] = core[ledger.ARRIVED_NS + MTE3] = (
                signal_ns(before, MTE3) + rows * round_trip_ns
            )
            _note_use(core, ledger.MOST_INPUT, min(share, shape.dim - first_channel) if rows else 0)
            indices.reads[0] = reads
            ledger.scalar_reads(core, prices, indices.reads)
        last_ns = max(last_ns, signal_ns(core, MTE3), signal_ns(core, S))
    indices.reads[0] = 0
    for core in cores[: tiling.block_dim]:
        core[ledger.FREE_NS : ledger.CALLS] = last_ns + sync_all_ns(prices.machine)
