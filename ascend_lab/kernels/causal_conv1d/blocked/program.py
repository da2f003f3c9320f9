"""The blocked causal conv on the core runtime. Each `rt` call is one AscendC call.

A sequence's *rows* are its history followed by its tokens, so token t needs the rows t to t + history. A tile holds
some rows of one sequence, or all the rows of several. In UB it lies row by row, and each row has every sequence:

    history 0 of A, B | history 1 of A, B | history 2 of A, B | token 0 of A, B | token 1 of A, B | ...

So each tap is the same tile, moved by one row, and one vector call serves all the tokens. Sums are taken in float32,
oldest tap first, which gives the bits of the vendor's kernel.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import jitable
from ascend_lab.kernels.causal_conv1d.blocked import split
from ascend_lab.kernels.causal_conv1d.blocked.split import Piece
from ascend_lab.kernels.causal_conv1d.blocked.tiling import (
    LANES,
    MOST_BUFFERS,
    BlockedTiling,
    Shape,
    channel_bytes,
    takes_snapshot,
    tile_rows,
    weight_copies,
    weight_rows,
)
from ascend_lab.kernels.causal_conv1d.model.split import NONE

_DATA_PER_BLOCK, _FLOATS_PER_BLOCK = 16, 8  # elements in 32 bytes
_MOST_STRIDE = 255  # blocks from one repeat to the next
_WEIGHTS_ID, _OUTPUT_ID = MOST_BUFFERS, MOST_BUFFERS + 1  # event ids; each input buffer has that of its number


@jitable
def goes_by_columns(rows: int, channels: int) -> bool:
    """Whether a product with the weights takes fewer calls down the columns of a tile than along its rows."""
    return ceil_div(channels, LANES) < rows and channels // _FLOATS_PER_BLOCK <= _MOST_STRIDE


@jitable
def snapshot_channels(shape: Shape, tiling: BlockedTiling) -> int:
    """How many a block copies at a time."""
    even_share = round_up(ceil_div(shape.dim, tiling.block_dim), _DATA_PER_BLOCK)
    return min(even_share, (shape.history + tile_rows(tiling)) * min(tiling.base_dim, shape.dim))


class _ScalarReads:
    """An index tensor, of which `[sequence]` is one GetValue."""

    def __init__(self, tensor: rt.GlobalTensor) -> None:
        self.tensor = tensor

    def __getitem__(self, sequence: int) -> int:
        return int(self.tensor.get_value(sequence * (self.tensor.size // self.tensor.shape[0])))


def indices_in(gm: dict[str, rt.GlobalTensor]) -> split.Indices:
    names = ("query_start_loc", "cache_indices", "has_initial_state", "num_accepted_tokens")
    offsets, slots, flags, accepted = (_ScalarReads(gm[name]) for name in names)
    return split.Indices(offsets, slots, flags, accepted, np.zeros(1, np.int64))


class BlockedCausalConv:
    """One block of the launch."""

    def __init__(self, shape: Shape, tiling: BlockedTiling, core: rt.Core, gm: dict[str, rt.GlobalTensor]) -> None:
        """`gm` has the tensors in global memory by name."""
        self.shape, self.tiling, self.block, self.gm = shape, tiling, core.block_idx, gm
        self.history, self.rows = shape.history, tile_rows(tiling)
        self.indices = indices_in(gm)
        self.members = np.zeros((self.rows, 2), np.int64)  # the slot and the history row of each sequence of a piece

        pipe, sizes, dtype = rt.TPipe(core), channel_bytes(shape, self.rows, weight_copies(tiling)), gm["x"].dtype

        def buffer(name: str, dtype: object, suffix: str = "") -> rt.LocalTensor:
            holder = rt.TBuf(rt.VECCALC, name=name + suffix)
            pipe.init_buffer(holder, getattr(sizes, name) * tiling.base_dim)
            return holder.get(dtype)

        self.raw_weights, self.weights = buffer("rawWeightBuf", dtype), buffer("weightBuf", "float32")
        self.inputs = [buffer("inBuf", dtype, str(number)) for number in range(tiling.buffers)]
        self.wide, self.sums = buffer("wideBuf", "float32"), buffer("sumBuf", "float32")
        self.products, self.output = buffer("productBuf", "float32"), buffer("outBuf", dtype)
        self.turn = 0  # the input buffer that is next

    def run(self) -> None:
        shape, tiling = self.shape, self.tiling
        if takes_snapshot(shape, tiling):
            self._take_snapshot()
        free_buffers = [("MTE3_MTE2", number) for number in range(tiling.buffers)]
        free_buffers += [("V_MTE2", _WEIGHTS_ID), ("MTE3_V", _OUTPUT_ID)]
        for flag in free_buffers:
            rt.set_flag(*flag)

        work = split.work_of(shape, self.indices)
        first_tile, end_tile, begin, end = split.channel_tiles_of(shape, tiling, self.block, work)
        for tile in range(first_tile, end_tile):
            self.first_channel = tile * tiling.base_dim
            self.channels = min(tiling.base_dim, shape.dim - self.first_channel)
            if tiling.keep_weights:
                self._load_weights()
            place = split.place_of(shape, self.indices, work, begin - tile * work)
            last = split.place_of(shape, self.indices, work, end - tile * work)
            while place.sequence < split.sequence_after(last):
                piece = split.piece_at(shape, tiling, self.indices, place, last, self.members)
                if piece.sequences:
                    self._do_piece(piece)
                place = split.place_after(piece)

        for flag in free_buffers:
            rt.wait_flag(*flag)

    def _do_piece(self, piece: Piece) -> None:
        if not self.tiling.keep_weights:
            self._load_weights()
        owns_state = piece.position == 0
        state_is_at_hand = owns_state and split.last_tile_holds_state(self.shape, self.tiling, piece)
        step = split.tokens_a_tile(self.tiling, piece)
        for position in range(piece.position, piece.stop, step):
            tokens = min(step, piece.stop - position)
            end_row = position + tokens + self.history
            with self._loaded_rows(piece, position, end_row) as (rows, hand_to_stores):
                rt.cast(self.wide, rows, "CAST_NONE", (end_row - position) * piece.sequences * self.channels)
                hand_to_stores()
                if state_is_at_hand and position + tokens == piece.stop:
                    self._store_state(piece, rows, position, end_row)
            self._store_tokens(piece, self._convolve(piece.sequences, tokens), position, tokens)

        if owns_state and not state_is_at_hand:  # for example, the sequence ends on another block
            first_kept, end_of_rows = split.first_kept_row(self.shape, piece), self.history + piece.length
            for first_row in range(first_kept, end_of_rows, self.history + self.rows):
                end_row = min(first_row + self.history + self.rows, end_of_rows)
                with self._loaded_rows(piece, first_row, end_row) as (rows, hand_to_stores):
                    hand_to_stores()
                    self._store_state(piece, rows, first_row, end_row)

    # Loads

    def _load_weights(self) -> None:
        """The taps and the bias, as float32."""
        taps, channels, copies = self.history + 1, self.channels, weight_copies(self.tiling)
        rt.wait_flag("V_MTE2", _WEIGHTS_ID)
        self._load(self.raw_weights, "weight", 0, taps)
        if self.shape.has_bias:
            self._load(self.raw_weights[taps * channels], "bias", 0, 1)
        _fence("MTE2_V", _WEIGHTS_ID)
        rt.pipe_barrier("V")  # the last tile is done with the old weights
        if copies == 1:
            rt.cast(self.weights, self.raw_weights, "CAST_NONE", weight_rows(self.shape) * channels)
        else:
            for row in range(weight_rows(self.shape)):
                rt.cast(self._weights(row), self.raw_weights[row * channels], "CAST_NONE", channels)
                rt.pipe_barrier("V")
                rt.broadcast(self._weights(row)[channels], self._weights(row), (copies - 1, channels), (1, channels))
        rt.set_flag("V_MTE2", _WEIGHTS_ID)
        if self.shape.has_bias:  # the vendor's sum starts from the bias plus 0, so a bias of -0 counts as +0
            rt.pipe_barrier("V")
            rt.adds(self._weights(taps), self._weights(taps), 0.0, copies * channels)

    def _weights(self, row: int) -> rt.LocalTensor:
        return self.weights[row * weight_copies(self.tiling) * self.channels]

    @contextmanager
    def _loaded_rows(self, piece: Piece, first: int, end: int) -> Iterator[tuple[rt.LocalTensor, Callable[[], None]]]:
        """Brings these rows into an input buffer. The buffer goes from MTE2 to V, on to MTE3, and back to MTE2."""
        number, self.turn = self.turn, (self.turn + 1) % self.tiling.buffers
        rows, count, row_size = self.inputs[number], piece.sequences, piece.sequences * self.channels
        rt.wait_flag("MTE3_MTE2", number)

        old_rows, without_history = max(self.history - first, 0), []
        for member, (slot, history_row) in enumerate(self.members[: count if old_rows else 0].tolist()):
            target = rows[member * self.channels]
            if history_row == NONE:
                without_history.append(target)
            elif takes_snapshot(self.shape, self.tiling):
                self._load(target, "workspace", (piece.sequence + member) * self.history + first, old_rows, count)
            else:
                self._load(target, "state", slot * self.shape.state_len + history_row + first, old_rows, count)

        first_row, new_rows = piece.first_row + first + old_rows - self.history, rows[old_rows * row_size]
        if piece.length == 1:  # such tokens follow each other in UB as they do in x
            self._load(new_rows, "x", first_row, count)
        else:
            for member in range(count):
                row = first_row + member * piece.length
                self._load(new_rows[member * self.channels], "x", row, end - first - old_rows, count)
        _fence("MTE2_V", number)

        for target in without_history:
            for row in range(old_rows):
                rt.duplicate(target[row * row_size], 0, self.channels)
        rt.pipe_barrier("V")
        yield rows, lambda: _fence("V_MTE3", number)
        rt.set_flag("MTE3_MTE2", number)

    # Arithmetic

    def _convolve(self, sequences: int, tokens: int) -> rt.LocalTensor:
        """From the tile in `wide`. Returns the float32 results."""
        rows, count, shape = sequences * tokens, sequences * tokens * self.channels, self.shape
        with rt.register_loop():
            rt.pipe_barrier("V")
            self._with_weights(rt.mul, self.sums, self.wide, 0, rows)
            if shape.has_bias:
                rt.pipe_barrier("V")
                self._with_weights(rt.add, self.sums, self.sums, self.history + 1, rows)
            for tap in range(1, self.history + 1):
                moved = self.wide[tap * sequences * self.channels]
                rt.pipe_barrier("V")
                if self.tiling.mul_and_add:
                    self._with_weights(rt.mul, self.products, moved, tap, rows)
                    rt.pipe_barrier("V")
                    rt.add(self.sums, self.sums, self.products, count)
                else:
                    self._with_weights(rt.mul_add_dst, self.sums, moved, tap, rows)
            if shape.has_silu:
                rt.pipe_barrier("V")
                rt.silu(self.products, self.sums, count)
        return self.products if shape.has_silu else self.sums

    def _with_weights(
        self, operation: Callable[..., None], dst: rt.LocalTensor, src: rt.LocalTensor, weight_row: int, rows: int
    ) -> None:
        """`dst = operation(src, weights)` for each of these rows."""
        weights, channels = self._weights(weight_row), self.channels
        if not self.tiling.zero_stride:
            operation(dst, src, weights, rows * channels)
        elif goes_by_columns(rows, channels):
            # Each repeat is 64 channels of one row. With a stride of 0, all repeats read the same weights.
            row_stride = channels // _FLOATS_PER_BLOCK
            strides = rt.BinaryRepeatParams(dst_rep_stride=row_stride, src0_rep_stride=row_stride, src1_rep_stride=0)
            for at in range(0, channels, LANES):
                operation(dst[at], src[at], weights[at], min(LANES, channels - at), rows, strides)
        else:
            for at in range(0, rows * channels, channels):
                operation(dst[at], src[at], weights, channels)

    # Stores

    def _store_tokens(self, piece: Piece, results: rt.LocalTensor, position: int, tokens: int) -> None:
        count = piece.sequences
        rt.pipe_barrier("V")
        rt.wait_flag("MTE3_V", _OUTPUT_ID)
        rt.cast(self.output, results, "CAST_RINT", count * tokens * self.channels)
        _fence("V_MTE3", _OUTPUT_ID)
        if piece.length == 1:
            self._store("y", piece.first_row, self.output, count)
        else:
            for member in range(count):
                row = piece.first_row + member * piece.length + position
                self._store("y", row, self.output[member * self.channels], tokens, count)
        rt.set_flag("MTE3_V", _OUTPUT_ID)

    def _store_state(self, piece: Piece, rows: rt.LocalTensor, first: int, end: int) -> None:
        """`rows` holds those from `first` to `end`. Stores the ones that belong to the new state."""
        count, first_kept = piece.sequences, split.first_kept_row(self.shape, piece)
        begin = max(first, first_kept)
        for member, slot in enumerate(self.members[:count, split.SLOT].tolist()):
            source = rows[((begin - first) * count + member) * self.channels]
            self._store("state", slot * self.shape.state_len + begin - first_kept, source, end - begin, count)

    # One copy of this block's channels. Rows follow each other in global memory, and are `pitch` rows apart in UB.

    def _load(self, target: rt.LocalTensor, tensor: str, first_row: int, rows: int, pitch: int = 1) -> None:
        blocks, gm_gap = self.channels // _DATA_PER_BLOCK, (self.shape.dim - self.channels) // _DATA_PER_BLOCK
        source = self.gm[tensor][first_row * self.shape.dim + self.first_channel]
        rt.data_copy(target, source, rt.DataCopyParams(rows, blocks, gm_gap, (pitch - 1) * blocks))

    def _store(self, tensor: str, first_row: int, source: rt.LocalTensor, rows: int, pitch: int = 1) -> None:
        blocks, gm_gap = self.channels // _DATA_PER_BLOCK, (self.shape.dim - self.channels) // _DATA_PER_BLOCK
        target = self.gm[tensor][first_row * self.shape.dim + self.first_channel]
        rt.data_copy(target, source, rt.DataCopyParams(rows, blocks, (pitch - 1) * blocks, gm_gap))

    # Only for `skip_snapshot=False`. A port has no need of it.

    def _take_snapshot(self) -> None:
        """As in the vendor's kernel, the initial states are copied aside row by row, and all cores wait for that."""
        shape, share = self.shape, snapshot_channels(self.shape, self.tiling)
        for first_channel in range(self.block * share, shape.dim, self.tiling.block_dim * share):
            self.first_channel, self.channels = first_channel, min(share, shape.dim - first_channel)
            for sequence in range(shape.sequences):
                slot = split.snapshot_slot(shape, self.indices, sequence)
                for row in range(self.history if slot != NONE else 0):
                    self._load(self.inputs[0], "state", slot * shape.state_len + row, 1)
                    _fence("MTE2_MTE3", 0)
                    self._store("workspace", sequence * self.history + row, self.inputs[0], 1)
                    _fence("MTE3_MTE2", 0)
        rt.sync_all()


def _fence(event: str, event_id: int) -> None:
    rt.set_flag(event, event_id)
    rt.wait_flag(event, event_id)
