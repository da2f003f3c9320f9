"""Which block does which work. The kernel runs this on its scalar unit, and the counts run the very same code.

The channel tiles lie end to end, each with all the sequences, and every block takes an equal stretch. A block walks
its stretch piece by piece. A piece is a part of one long sequence, or several short ones that share a tile.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

from ascend_lab._util.integers import ceil_div, clamp
from ascend_lab._util.jit import Array, ArrayRecord, jitable, outlined
from ascend_lab.kernels.causal_conv1d.blocked.tiling import CallShape, tile_rows
from ascend_lab.kernels.causal_conv1d.model.split import NONE

SLOT, HISTORY_ROW = 0, 1  # the columns of `members`, which has a row for each sequence of a piece


class Indices(NamedTuple):
    """The index tensors. Each is read one element at a time, and `reads[0]` counts that."""

    offsets: Any
    slots: Any
    flags: Any
    accepted: Any
    reads: Array


class Cursor(NamedTuple):
    """Just before one token of a sequence."""

    sequence: int
    position: int


class Piece(NamedTuple):
    """The tokens from `position` to `stop` of some sequences, which have one length and follow each other in x."""

    first_channel: int
    channels: int
    sequence: int  # the first
    sequences: int  # 0 if that one is skipped
    first_row: int  # of the first sequence, in x
    length: int
    position: int
    stop: int


@jitable
def read(indices: Indices, tensor: Any, sequence: int) -> int:
    indices.reads[0] += 1
    return int(tensor[sequence])


@jitable
def offset_of(shape: CallShape, indices: Indices, sequence: int) -> int:
    if shape.reads_offsets:
        return read(indices, indices.offsets, sequence)
    return sequence * (shape.tokens // shape.sequences)


@jitable
def slot_of(shape: CallShape, indices: Indices, sequence: int) -> int:
    """Or `NONE`, for a sequence that is skipped."""
    if not shape.reads_slots:
        return sequence
    slot = read(indices, indices.slots, sequence)
    return slot if 0 <= slot < shape.cache_lines and slot != shape.pad_slot else NONE


@jitable
def history_row_of(shape: CallShape, indices: Indices, sequence: int) -> int:
    """Where the history starts in the sequence's state. `NONE` means that it is zeros."""
    if shape.speculative:
        return clamp(read(indices, indices.accepted, sequence), 1, shape.state_len - 2) - 1
    if shape.prefill and not (shape.has_flags and read(indices, indices.flags, sequence)):
        return NONE
    return 0


def pieces_of(shape: CallShape, tiling: ArrayRecord, indices: Indices, block: int, members: Array) -> Iterator[Piece]:
    """A block's work in order. `members` describes the latest piece."""
    # A decode batch may end with padding. The blocks share the requests evenly, and then check the rest evenly.
    requests = shape.sequences if shape.prefill else _requests_of(shape, indices)
    for first, sequences in ((0, requests), (requests, shape.sequences - requests)):
        if not sequences:
            continue
        work = work_of(shape, indices, sequences)
        begin, end = work_before(shape, tiling, block, work), work_before(shape, tiling, block + 1, work)
        for tile in range(begin // work, ceil_div(end, work) if end > begin else 0):
            start = cut_at(shape, indices, first, sequences, work, begin - tile * work)
            stop = cut_at(shape, indices, first, sequences, work, end - tile * work)
            while start.sequence < sequence_after(stop):
                piece = _piece_at(shape, tiling, indices, tile, start, stop, members)
                if piece.sequences:
                    yield piece
                start = Cursor(piece.sequence + max(piece.sequences, 1), 0)


@jitable
def work_of(shape: CallShape, indices: Indices, sequences: int) -> int:
    """Of one channel tile. Decode counts sequences. Prefill counts tokens, and one more for each sequence's state."""
    return sequences + (offset_of(shape, indices, sequences) if shape.prefill else 0)


@jitable
def work_before(shape: CallShape, tiling: ArrayRecord, block: int, work: int) -> int:
    """That of all earlier blocks, if each channel tile has so much `work`."""
    return int(ceil_div(shape.dim, tiling.base_dim) * work * block // tiling.block_dim)


@jitable
def sequence_after(end: Cursor) -> int:
    """The first that has no token before `end`."""
    return end.sequence + (end.position > 0)


@outlined
def _requests_of(shape: CallShape, indices: Indices) -> int:
    """Where the skipped sequences at the end seem to start. A wrong answer only costs time."""
    low, high = 0, shape.sequences
    middle = high - 1  # most batches have no padding
    while low < high:
        has_rows = offset_of(shape, indices, middle) < offset_of(shape, indices, middle + 1)
        if has_rows and slot_of(shape, indices, middle) != NONE:
            low = middle + 1
        else:
            high = middle
        middle = (low + high) // 2
    return low


@outlined
def cut_at(shape: CallShape, indices: Indices, first: int, sequences: int, work: int, done: int) -> Cursor:
    """Where these sequences are cut, with so much of their `work` done.

    No cut falls inside the first tokens of a sequence. So only one block reads its state, and that block writes it.
    """
    if done <= 0 or done >= work or not shape.prefill:
        return Cursor(first + clamp(done, 0, sequences), 0)
    low, high, position = 0, sequences, NONE
    while high - low > 1:  # finds the last sequence that starts by then
        middle = (low + high) // 2
        beyond = done - (offset_of(shape, indices, middle) + middle)
        if beyond >= 0:
            low, position = middle, beyond
        else:
            high = middle
    if position == NONE:
        position = done - offset_of(shape, indices, 0)
    return Cursor(low, position if position >= shape.history else 0)


@outlined
def _piece_at(
    shape: CallShape, tiling: ArrayRecord, indices: Indices, tile: int, start: Cursor, end: Cursor, members: Array
) -> Piece:
    """The longest piece from `start` that stays before `end`. It fills in `members`."""
    sequence = start.sequence
    first_row, end_row = offset_of(shape, indices, sequence), offset_of(shape, indices, sequence + 1)
    length = end_row - first_row
    stop = min(end.position, length) if sequence == end.sequence else length

    most = 1 if first_row >= 0 and start.position < stop else 0
    if most and start.position == 0 and sequence < end.sequence:  # each sequence brings its history into the tile
        fitting = (shape.history + tile_rows(tiling)) // (shape.history + length)
        most = clamp(fitting, 1, end.sequence - sequence)
    count = 0
    while count < most and end_row <= shape.tokens:
        if count and offset_of(shape, indices, sequence + count + 1) != end_row:
            break
        slot = slot_of(shape, indices, sequence + count)
        if slot == NONE:
            break
        members[count, SLOT] = slot
        members[count, HISTORY_ROW] = history_row_of(shape, indices, sequence + count)
        count += 1
        end_row += length
    first_channel = tile * tiling.base_dim
    channels = min(tiling.base_dim, shape.dim - first_channel)
    return Piece(first_channel, channels, sequence, count, first_row, length, start.position, stop)


@jitable
def tokens_a_tile(tiling: ArrayRecord, piece: Piece) -> int:
    """Of each sequence. Tiles are evened out, since a short one cannot hide the copies of its neighbours."""
    tokens = piece.stop - piece.position
    return ceil_div(tokens, ceil_div(tokens, tile_rows(tiling)))


@jitable
def first_kept_row(shape: CallShape, piece: Piece) -> int:
    """The new state is the history and the tokens from this row on. Speculation keeps two old rows and every draft."""
    return 1 if shape.speculative and piece.length + 2 <= shape.state_len else piece.length


@jitable
def last_tile_holds_state(shape: CallShape, tiling: ArrayRecord, piece: Piece) -> bool:
    """For a piece that starts its sequences. If not, the rows of the new state must be loaded again."""
    step = tokens_a_tile(tiling, piece)
    last_position = (piece.stop - 1) // step * step
    return piece.stop == piece.length and last_position <= first_kept_row(shape, piece)


@jitable
def snapshot_slot(shape: CallShape, indices: Indices, sequence: int) -> int:
    """The slot to copy aside for a sequence, or `NONE`."""
    return NONE if history_row_of(shape, indices, sequence) == NONE else slot_of(shape, indices, sequence)
