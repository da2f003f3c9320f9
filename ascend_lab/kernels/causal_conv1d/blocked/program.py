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
    BlockedTiling,
    CallShape,
    channel_bytes,
    takes_snapshot,
    tile_rows,
    weight_copies,
    weight_rows,
)
from ascend_lab.kernels.causal_conv1d.model.split import NONE

_DATA_PER_BLOCK, _FLOATS_PER_BLOCK = 16, 8  # elements in 32 bytes
_MOST_STRIDE = 255  # blocks from one repeat to the next


@jitable
def goes_by_columns(rows: int, channels: int) -> bool:
    """Whether a product with the weights takes fewer calls down the columns of a tile than along its rows."""
    return ceil_div(channels, LANES) < rows and channels // _FLOATS_PER_BLOCK <= _MOST_STRIDE


@jitable
def snapshot_channels(shape: CallShape, tiling: BlockedTiling) -> int:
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

    def __init__(self, shape: CallShape, tiling: BlockedTiling, core: rt.Core, gm: dict[str, rt.GlobalTensor]) -> None:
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
        self.pipe, self.event_ids = pipe, dict[tuple[str, str], int]()

    def run(self) -> None:
        shape, tiling = self.shape, self.tiling
        if takes_snapshot(shape, tiling):
            self._take_snapshot()
        free_buffers = [("MTE3_MTE2", f"input {number}") for number in range(tiling.buffers)]
        free_buffers += [("V_MTE2", "weights"), ("MTE3_V", "output")]
        for flag in free_buffers:
            self._set(*flag)

        self.first_channel = NONE
        for piece in split.pieces_of(shape, tiling, self.indices, self.block, self.members):
            if piece.first_channel != self.first_channel or not tiling.keep_weights:
                self.first_channel, self.channels = piece.first_channel, piece.channels
                self._load_weights()
            self._do_piece(piece)
            if not tiling.overlap:
                self._fence("MTE3_MTE2", "drain")

        for flag in free_buffers:
            self._wait(*flag)

    def _do_piece(self, piece: Piece) -> None:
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
        self._wait("V_MTE2", "weights")
        self._load(self.raw_weights, "weight", 0, taps)
        if self.shape.has_bias:
            self._load(self.raw_weights[taps * channels], "bias", 0, 1)
        self._fence("MTE2_V", "weights")
        rt.pipe_barrier("V")  # the last tile is done with the old weights
        if copies == 1:
            rt.cast(self.weights, self.raw_weights, "CAST_NONE", weight_rows(self.shape) * channels)
        else:
            for row in range(weight_rows(self.shape)):
                rt.cast(self._weights(row), self.raw_weights[row * channels], "CAST_NONE", channels)
                rt.pipe_barrier("V")
                rt.broadcast(self._weights(row)[channels], self._weights(row), (copies - 1, channels), (1, channels))
        self._set("V_MTE2", "weights")
        if self.shape.has_bias:  # the vendor's sum starts from the bias plus 0, so a bias of -0 counts as +0
            rt.pipe_barrier("V")
            rt.adds(self._weights(taps), self._weights(taps), 0.0, copies * channels)

    def _weights(self, row: int) -> rt.LocalTensor:
        return self.weights[row * weight_copies(self.tiling) * self.channels]

    @contextmanager
    def _loaded_rows(self, piece: Piece, first: int, end: int) -> Iterator[tuple[rt.LocalTensor, Callable[[], None]]]:
        """Brings these rows into an input buffer. The buffer goes from MTE2 to V, on to MTE3, and back to MTE2."""
        rows, name = self.inputs[self.turn], f"input {self.turn}"
        self.turn = (self.turn + 1) % self.tiling.buffers
        count, row_size = piece.sequences, piece.sequences * self.channels
        self._wait("MTE3_MTE2", name)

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
        self._fence("MTE2_V", name)

        for target in without_history:
            for row in range(old_rows):
                rt.duplicate(target[row * row_size], 0, self.channels)
        rt.pipe_barrier("V")
        yield rows, lambda: self._fence("V_MTE3", name)
        self._set("MTE3_MTE2", name)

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
        self._wait("MTE3_V", "output")
        rt.cast(self.output, results, "CAST_RINT", count * tokens * self.channels)
        self._fence("V_MTE3", "output")
        if piece.length == 1:
            self._store("y", piece.first_row, self.output, count)
        else:
            for member in range(count):
                row = piece.first_row + member * piece.length + position
                self._store("y", row, self.output[member * self.channels], tokens, count)
        self._set("MTE3_V", "output")

    def _store_state(self, piece: Piece, rows: rt.LocalTensor, first: int, end: int) -> None:
        """`rows` holds those from `first` to `end`. Stores the ones that belong to the new state."""
        count, first_kept = piece.sequences, split.first_kept_row(self.shape, piece)
        begin = max(first, first_kept)
        for member, slot in enumerate(self.members[:count, split.SLOT].tolist()):
            source = rows[((begin - first) * count + member) * self.channels]
            self._store("state", slot * self.shape.state_len + begin - first_kept, source, end - begin, count)

    # Copies of this block's channels. Rows follow each other in global memory, and are `pitch` rows apart in UB.

    def _load(self, target: rt.LocalTensor, tensor: str, first_row: int, rows: int, pitch: int = 1) -> None:
        for in_ub, in_gm, (count, blocks, ub_gap, gm_gap) in self._copies(target, tensor, first_row, rows, pitch):
            rt.data_copy(in_ub, in_gm, rt.DataCopyParams(count, blocks, gm_gap, ub_gap))

    def _store(self, tensor: str, first_row: int, source: rt.LocalTensor, rows: int, pitch: int = 1) -> None:
        for in_ub, in_gm, (count, blocks, ub_gap, gm_gap) in self._copies(source, tensor, first_row, rows, pitch):
            rt.data_copy(in_gm, in_ub, rt.DataCopyParams(count, blocks, ub_gap, gm_gap))

    def _copies(
        self, local: rt.LocalTensor, tensor: str, first_row: int, rows: int, pitch: int
    ) -> Iterator[tuple[rt.LocalTensor, rt.GlobalTensor, tuple[int, int, int, int]]]:
        """One for all the rows. Only without `many_tokens` is there one for each."""
        dim, count = self.shape.dim, rows if self.tiling.many_tokens else 1
        blocks, gm_gap = self.channels // _DATA_PER_BLOCK, (dim - self.channels) // _DATA_PER_BLOCK
        for row in range(0, rows, count):
            in_gm = self.gm[tensor][(first_row + row) * dim + self.first_channel]
            yield local[row * pitch * self.channels], in_gm, (count, blocks, (pitch - 1) * blocks, gm_gap)

    # Flags. Each buffer has its own event ids, because one pipe may be a buffer ahead of another.

    def _event_id(self, event: str, buffer: str) -> int:
        if (event, buffer) not in self.event_ids:
            self.event_ids[event, buffer] = self.pipe.alloc_event_id(event)
        return self.event_ids[event, buffer]

    def _set(self, event: str, buffer: str) -> None:
        rt.set_flag(event, self._event_id(event, buffer))

    def _wait(self, event: str, buffer: str) -> None:
        rt.wait_flag(event, self._event_id(event, buffer))

    def _fence(self, event: str, buffer: str) -> None:
        self._set(event, buffer)
        self._wait(event, buffer)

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
                    self._fence("MTE2_MTE3", "snapshot")
                    self._store("workspace", sequence * self.history + row, self.inputs[0], 1)
                    self._fence("MTE3_MTE2", "snapshot")
        rt.sync_all()
