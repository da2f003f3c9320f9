"""How a cube block cuts its work into tiles. Its three cores each run this on their scalar unit.

A tile holds runs of tokens one below the other, each after its own history:

    history of A | tokens of A | history of B | tokens of B

Row r of the sums comes from the rows r to r + history of the tile. The sums that straddle two runs are thrown away.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ascend_lab._util.integers import ceil_div
from ascend_lab.kernels.causal_conv1d.blocked import split
from ascend_lab.kernels.causal_conv1d.blocked.tiling import BlockedTiling, CallShape
from ascend_lab.kernels.causal_conv1d.diagonal.tiling import TILE_ROWS, VECTOR_CORES
from ascend_lab.kernels.causal_conv1d.model.split import NONE


class Sequence(NamedTuple):
    first_row: int  # in x
    length: int
    state_row: int  # the first of its slot
    has_history: bool


class Run(NamedTuple):
    """So many tokens of a sequence, from `position`. Its history starts at `row` of the tile, and so do its sums."""

    sequence: Sequence
    position: int
    tokens: int
    row: int = 0


class RowSource(NamedTuple):
    """Where some rows of a tile come from."""

    row: int  # in the tile
    rows: int
    tensor: str | None  # None for zeros
    first_row: int  # in that tensor


class CubeTile(NamedTuple):
    first_channel: int
    channels: int
    has_new_weights: bool  # whether it is the block's first tile of these channels
    runs: list[Run]

    @property
    def rows(self) -> int:
        """Of sums."""
        return self.runs[-1].row + self.runs[-1].tokens

    def rows_of(self, sub_block: int) -> range:
        """The sums that one vector core finishes."""
        return range(self.rows * sub_block // VECTOR_CORES, self.rows * (sub_block + 1) // VECTOR_CORES)

    def runs_in(self, rows: range) -> Iterator[Run]:
        """The parts that give these sums, with the first of `rows` as row 0."""
        for run in self.runs:
            first, end = max(run.row, rows.start), min(run.row + run.tokens, rows.stop)
            if first < end:
                yield Run(run.sequence, run.position + first - run.row, end - first, first - rows.start)


def sources_of(run: Run, history: int) -> Iterator[RowSource]:
    sequence, old_rows = run.sequence, max(history - run.position, 0)
    if old_rows:
        yield RowSource(run.row, old_rows, "state" if sequence.has_history else None, sequence.state_row + run.position)
    first_row = sequence.first_row + run.position + old_rows - history
    yield RowSource(run.row + old_rows, history + run.tokens - old_rows, "x", first_row)


def tiles_of(shape: CallShape, blocked: BlockedTiling, indices: split.Indices, shares: range) -> Iterator[CubeTile]:
    """Those of some shares. They are the work that the blocked kernel gives to the blocks of these numbers."""
    work = split.work_of(shape, indices, shape.sequences)
    begin, end = (split.work_before(shape, blocked, share, work) for share in (shares.start, shares.stop))
    for channel_tile in range(begin // work, ceil_div(end, work)):
        first_channel = channel_tile * blocked.base_dim
        channels = min(blocked.base_dim, shape.dim - first_channel)
        first, last = (
            split.cut_at(shape, indices, 0, shape.sequences, work, done - channel_tile * work) for done in (begin, end)
        )
        for number, runs in enumerate(_packed(_runs_between(shape, indices, first, last), shape.history)):
            yield CubeTile(first_channel, channels, number == 0, runs)


def _runs_between(shape: CallShape, indices: split.Indices, first: split.Cursor, last: split.Cursor) -> Iterator[Run]:
    for index in range(first.sequence, split.sequence_after(last)):
        first_row = split.offset_of(shape, indices, index)
        length = split.offset_of(shape, indices, index + 1) - first_row
        position = first.position if index == first.sequence else 0
        stop = min(last.position, length) if index == last.sequence else length
        if position < stop and (slot := split.slot_of(shape, indices, index)) != NONE:
            has_history = split.history_row_of(shape, indices, index) != NONE
            yield Run(Sequence(first_row, length, slot * shape.state_len, has_history), position, stop - position)


def _packed(runs: Iterator[Run], history: int) -> Iterator[list[Run]]:
    packed, row = [], 0
    for sequence, position, left, _ in runs:
        while left:
            tokens = min(left, TILE_ROWS - row)
            packed.append(Run(sequence, position, tokens, row))
            position, left, row = position + tokens, left - tokens, row + tokens + history
            if row >= TILE_ROWS:
                yield packed
                packed, row = [], 0
    if packed:
        yield packed
