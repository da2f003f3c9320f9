"""A vector core of a cube block. It prepares tiles for the cube core, and turns half of their sums into `y`."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice

from ascend_lab import runtime as rt
from ascend_lab._util.integers import round_up
from ascend_lab.kernels.causal_conv1d.blocked.tiling import CallShape, weight_rows
from ascend_lab.kernels.causal_conv1d.diagonal.hand_over import (
    FULL,
    READY,
    VERDICT_SIZE,
    HandOver,
    new_queue,
    passed_on,
)
from ascend_lab.kernels.causal_conv1d.diagonal.tiles import CubeTile, Run, sources_of
from ascend_lab.kernels.causal_conv1d.diagonal.tiling import (
    GROUP,
    SUM_CHANNELS,
    TILE_CHANNELS,
    TILE_ROWS,
    VECTOR_CORES,
)

_STEP_ROWS = 32  # of sums in UB at a time
_OWN_ROWS = TILE_ROWS // VECTOR_CORES
_LANES, _DATA_PER_BLOCK, _FLOATS_PER_BLOCK = 128, 16, 8  # 16-bit elements in a repeat, and elements in 32 bytes
_FRACTAL = GROUP * GROUP


class VectorSide:
    def __init__(self, shape: CallShape, hand_over: HandOver) -> None:
        self.shape, self.hand_over, self.gm, self.dtype = shape, hand_over, hand_over.gm, hand_over.gm["x"].dtype
        self.sub_block, self.taps = hand_over.core.sub_block_idx, shape.history + 1
        self.pipe = pipe = rt.TPipe(hand_over.core)
        row_bytes, step_size = 2 * TILE_CHANNELS, _STEP_ROWS * TILE_CHANNELS
        self.scans = new_queue(
            pipe, rt.VECIN, "scanBuf", 1, (weight_rows(shape) + shape.history + _OWN_ROWS) * row_bytes
        )
        self.sums = new_queue(pipe, rt.VECIN, "handedBuf", 2, 4 * step_size)
        self.outputs = new_queue(pipe, rt.VECOUT, "resultBuf", 2, 2 * step_size)
        self.matrices = new_queue(pipe, rt.VECOUT, "matrixBuf", 1, self.taps * GROUP * row_bytes // VECTOR_CORES)
        self.verdicts = new_queue(pipe, rt.VECOUT, "verdictBuf", 1, 2 * VERDICT_SIZE)
        pipe.init_buffer(activated := rt.TBuf(rt.VECCALC, name="siluBuf"), 4 * step_size)
        pipe.init_buffer(largest := rt.TBuf(rt.VECCALC, name="largestBuf"), 2 * _LANES)
        self.activated, self.largest = activated.get("float32"), largest.get("float16")

    def run(self, tiles: Callable[[], Iterator[CubeTile]], slots: int) -> bool:
        """Returns whether the block's work is done. If not, it has met Inf or NaN, and has written no state."""
        rt.duplicate(self.largest, 0, _LANES)
        ahead, is_finite = enumerate(tiles()), True
        for turn, tile in islice(ahead, slots):
            self._prepare(tile, turn)
        for turn, tile in enumerate(tiles()):
            rt.cross_core_wait_flag(FULL)
            if is_finite := self.hand_over.is_finite(turn):
                rows = tile.rows_of(self.sub_block)
                for first in range(0, len(rows), _STEP_ROWS):
                    self._finish(tile, rows[first : first + _STEP_ROWS], turn)
            for later_turn, later_tile in islice(ahead, 1):
                self._prepare(later_tile, later_turn)
        if is_finite:
            self._write_states(tiles())
        self.pipe.destroy()
        return is_finite

    # Before the cube core

    def _prepare(self, tile: CubeTile, turn: int) -> None:
        """Loads all that this core's sums will come from, only to look at it."""
        loaded, channels = self.scans.alloc_tensor(self.dtype), tile.channels
        count = weight_rows(self.shape) * channels if tile.has_new_weights else 0
        if tile.has_new_weights:
            self._load(loaded, tile, "weight", 0, self.taps)
            if self.shape.has_bias:
                self._load(loaded[self.taps * channels], tile, "bias", 0, 1)
        for run in tile.runs_in(tile.rows_of(self.sub_block)):
            for _, rows, tensor, first_row in sources_of(run, self.shape.history):
                if tensor is not None:
                    self._load(loaded[count], tile, tensor, first_row, rows)
                    count += rows * channels
        loaded = passed_on(self.scans, loaded)
        if tile.has_new_weights:
            self._send_matrices(loaded, channels, turn)
        self._scan(loaded, count)
        self.scans.free_tensor(loaded)

        verdict = self.verdicts.alloc_tensor("float16")
        rt.whole_reduce_max(verdict, self.largest, _LANES, 1, 1, 1, 8)
        target = self.hand_over.slot("verdicts", turn)[self.sub_block * VERDICT_SIZE]
        rt.data_copy(target, passed_on(self.verdicts, verdict).reinterpret_cast("uint16"), VERDICT_SIZE)
        self.verdicts.free_tensor(verdict)
        rt.cross_core_set_flag(READY, mode_id=2, pipe="MTE3")

    def _scan(self, values: rt.LocalTensor, count: int) -> None:
        """Keeps each lane's largest magnitude. Shifts make it a small float16, so no float mode can hide a NaN."""
        bits, padded = values.reinterpret_cast("uint16"), round_up(count, _LANES)
        if padded > count:
            rt.duplicate(bits[count], 0, padded - count)
        rt.pipe_barrier("V")
        if count:
            rt.shift_left(bits, bits, 1, padded)
            rt.pipe_barrier("V")
            rt.shift_right(bits, bits, 2, padded)
            rt.pipe_barrier("V")
            into_one_repeat = rt.BinaryRepeatParams(dst_rep_stride=0, src1_rep_stride=0)
            rt.max(
                self.largest, bits.reinterpret_cast("float16"), self.largest, _LANES, padded // _LANES, into_one_repeat
            )
            rt.pipe_barrier("V")

    def _send_matrices(self, weights: rt.LocalTensor, channels: int, turn: int) -> None:
        """For half of the groups. A block stride of 0 gives a group's weights to each row, and the mask keeps one."""
        first, end = (channels // GROUP * half // VECTOR_CORES for half in (self.sub_block, self.sub_block + 1))
        if first == end:
            return
        matrices, group_size = self.matrices.alloc_tensor(self.dtype), self.taps * _FRACTAL
        rt.duplicate(matrices, 0, (end - first) * group_size)
        rt.pipe_barrier("V")
        group_by_group = rt.CopyRepeatParams(1, 0, group_size // _DATA_PER_BLOCK, 1)
        for top in range(0, GROUP, _LANES // GROUP):
            diagonal = sum(1 << row * GROUP + top + row for row in range(_LANES // GROUP))
            for tap in range(self.taps):
                target, source = matrices[tap * _FRACTAL + top * GROUP], weights[tap * channels + first * GROUP]
                rt.copy(target, source, [diagonal % 2**64, diagonal >> 64], end - first, group_by_group)
        slot = self.hand_over.slot("matrices", turn)
        rt.data_copy(slot[first * group_size], passed_on(self.matrices, matrices), (end - first) * group_size)
        self.matrices.free_tensor(matrices)

        if self.shape.has_bias:  # the bias table takes no bfloat16
            bias, count = self.matrices.alloc_tensor("float32"), (end - first) * GROUP
            rt.cast(bias, weights[self.taps * channels + first * GROUP], "CAST_NONE", count)
            rt.data_copy(self.hand_over.slot("biases", turn)[first * GROUP], passed_on(self.matrices, bias), count)
            self.matrices.free_tensor(bias)

    # After the cube core

    def _finish(self, tile: CubeTile, rows: range, turn: int) -> None:
        sums, count = self.sums.alloc_tensor("float32"), len(rows) * tile.channels
        for channel in range(0, tile.channels, SUM_CHANNELS):
            width = min(SUM_CHANNELS, tile.channels - channel)
            source = self.hand_over.slot("sums", turn)[channel * TILE_ROWS + rows.start * width]
            blocks, gap = width // _FLOATS_PER_BLOCK, (tile.channels - width) // _FLOATS_PER_BLOCK
            rt.data_copy(sums[channel], source, rt.DataCopyParams(len(rows), blocks, 0, gap))
        results = sums = passed_on(self.sums, sums)
        if self.shape.has_silu:
            rt.pipe_barrier("V")
            rt.silu(results := self.activated, sums, count)
            rt.pipe_barrier("V")
        output = self.outputs.alloc_tensor(self.dtype)
        rt.cast(output, results, "CAST_RINT", count)
        self.sums.free_tensor(sums)
        output = passed_on(self.outputs, output)
        for sequence, position, tokens, row in tile.runs_in(rows):
            self._store(tile, "y", sequence.first_row + position, output[row * tile.channels], tokens)
        self.outputs.free_tensor(output)

    def _write_states(self, tiles: Iterable[CubeTile]) -> None:
        """Of the sequences that start in this core's rows. The cube core has read their old states by now."""
        room, history = self.activated.reinterpret_cast(self.dtype), self.shape.history
        for tile in tiles:
            opening = [run.sequence for run in tile.runs_in(tile.rows_of(self.sub_block)) if run.position == 0]
            if not opening:
                continue
            rt.pipe_barrier("ALL")
            for number, sequence in enumerate(opening):  # the new state is the history of the token after the last
                for row, rows, tensor, first_row in sources_of(
                    Run(sequence, sequence.length, 0, number * history), history
                ):
                    if tensor is None:
                        rt.duplicate(room[row * tile.channels], 0, rows * tile.channels)
                    else:
                        self._load(room[row * tile.channels], tile, tensor, first_row, rows)
            rt.pipe_barrier("ALL")
            for number, sequence in enumerate(opening):
                self._store(tile, "state", sequence.state_row, room[number * history * tile.channels], history)

    # One copy of a tile's channels

    def _load(self, target: rt.LocalTensor, tile: CubeTile, tensor: str, first_row: int, rows: int) -> None:
        blocks, gap = tile.channels // _DATA_PER_BLOCK, (self.shape.dim - tile.channels) // _DATA_PER_BLOCK
        source = self.gm[tensor][first_row * self.shape.dim + tile.first_channel]
        rt.data_copy(target, source, rt.DataCopyParams(rows, blocks, gap, 0))

    def _store(self, tile: CubeTile, tensor: str, first_row: int, source: rt.LocalTensor, rows: int) -> None:
        blocks, gap = tile.channels // _DATA_PER_BLOCK, (self.shape.dim - tile.channels) // _DATA_PER_BLOCK
        target = self.gm[tensor][first_row * self.shape.dim + tile.first_channel]
        rt.data_copy(target, source, rt.DataCopyParams(rows, blocks, 0, gap))
