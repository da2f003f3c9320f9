"""The program view of the causal conv: the vendor's kernel, call for call, on the core runtime."""

import functools
from collections.abc import Mapping

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.jit import Array, ArrayRecord
from ascend_lab.kernels.causal_conv1d.model import split
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.tiling import CALC_ROWS, OUTPUT_ROWS, RING_ROWS, CausalConv1dTiling, buffers
from ascend_lab.kernels.causal_conv1d.vendor.record import takes_snapshot
from ascend_lab.kernels.tensors.spec import arguments_of
from ascend_lab.runtime.launch import Argument, Program

_NONE, _ROUND = rt.RoundMode.CAST_NONE, rt.RoundMode.CAST_RINT
_WEIGHTS_ID, _HALO_ID = RING_ROWS, RING_ROWS + 1  # of MTE2_V; each ring row has the id of its number
_DRAIN_ID = 2  # of MTE3_V and MTE3_MTE2; output rows and speculative copies have 0 and 1


def program(
    problem: CausalConv1d,
    batch: split.Batch,
    sequences: Array,
    tiling: CausalConv1dTiling,
    inputs: Mapping[str, Array] | None,
) -> Program:
    y, arguments = problem.outputs["y"], arguments_of(problem.inputs, problem.outputs, inputs)
    arguments["workspace"] = Argument((problem.batch, batch.history, problem.dim), y.numpy_dtype, False)
    # The chunks come from the shared split, so the index tensors are read only for what the reads cost.
    arguments["indices"] = Argument((1,), np.dtype(np.int32), True, np.zeros(1, np.int32))
    grid, row_tiling = split.grid_of(batch, tiling), tiling.replace(row_capacity=max(tiling.row_capacity // 16, 1) * 16)
    block = functools.partial(_CausalBlock, problem, batch, sequences.view(np.recarray), row_tiling, grid)
    return Program(lambda core, **tensors: block(core, tensors).run(), min(grid.blocks, 2**16), arguments)


class _CausalBlock:
    """One block of the launch: its UB rows, and the channel tile that it is working on."""

    def __init__(
        self,
        problem: CausalConv1d,
        batch: split.Batch,
        sequences: Array,
        tiling: CausalConv1dTiling,
        grid: split.TileGrid,
        core: rt.Core,
        gm: dict[str, rt.GlobalTensor],
    ) -> None:
        self.problem, self.batch, self.sequences, self.grid, self.gm = problem, batch, sequences, grid, gm
        self.block, self.history, self.snapshot = core.block_idx, batch.history, takes_snapshot(problem, tiling)
        self.rolling, self.silu = problem.prefill and not problem.bias, problem.activation is not None
        self.set, self.wait = core.set_flag, core.wait_flag
        pipe, room, rows = rt.TPipe(core), tiling.row_capacity, []
        layout = zip(
            (rt.VECIN, rt.VECOUT, rt.VECCALC),
            (RING_ROWS, OUTPUT_ROWS, CALC_ROWS),
            (gm["x"].dtype,) * 2 + ("float32",),
            strict=True,
        )
        for buffer, (position, count, dtype) in zip(buffers(tiling, problem.dim), layout, strict=True):
            holder = rt.TBuf(position, name=buffer.name)
            pipe.init_buffer(holder, buffer.bytes_each)
            rows.append([holder.get(dtype)[row * room :] for row in range(count)])
        self.ring, self.out, self.calc = rows
        # Rows 0 to 3 of calcBuf hold the taps, with the last in row 3. Row 4 has the bias, and the rest are for sums.
        self.taps, self.room = self.calc[4 - problem.width : 4], room

    def run(self) -> None:
        batch, grid, sequences = self.batch, self.grid, self.sequences
        if self.snapshot:
            if self.block < grid.channel_tiles:
                self._take_tile(self.block)
                self._copy_initial_states()
            rt.sync_all()
        first, stop, step, probes = split.visits(batch, sequences, grid, self.block)
        self._read_indices(probes)
        for visit in range(first, stop, step or 1):
            index, tile, position, tokens = map(int, split.visit(batch, sequences, grid, self.block, visit))
            if batch.reads_offsets:
                self._read_indices(2)  # the sequence's start and end
            if tokens and batch.reads_slots:
                self._read_indices(1)
            if tokens and sequences[index].live:
                self._read_indices(batch.has_flags + batch.speculative)  # its flag and its accepted count
                self._take_tile(tile)
                self._chunk(index, sequences[index], position, tokens)

    def _take_tile(self, tile: int) -> None:
        self.channel = tile * self.grid.base_dim
        self.n = min(self.grid.base_dim, self.problem.dim - self.channel)

    def _row(self, tensor: str, row: int) -> rt.GlobalTensor:
        return self.gm[tensor][row * self.problem.dim + self.channel]

    def _ring(self, token: int) -> rt.LocalTensor:
        """The row of a chunk's token. Rows 0 to 2 start with the halo, whose tokens are -3 to -1."""
        return self.ring[(token + 3) % RING_ROWS]

    def _read_indices(self, count: int) -> None:
        for _ in range(count):
            self.gm["indices"].get_value(0)

    def _pair(self, event: str, event_id: int) -> None:
        self.set(event, event_id)
        self.wait(event, event_id)

    def _drain(self) -> None:
        self._pair("MTE3_V", _DRAIN_ID)
        self._pair("MTE3_MTE2", _DRAIN_ID)

    def _copy_initial_states(self) -> None:
        for index, sequence in enumerate(self.sequences):
            self._read_indices(1)  # its flag
            if sequence.flagged and self.batch.reads_slots:
                self._read_indices(1)
            for row in range(self.history if sequence.flagged and sequence.slot != split.NONE else 0):
                rt.data_copy(self.ring[0], self._row("state", sequence.slot * self.problem.state_len + row), self.n)
                self._pair("MTE2_MTE3", 0)
                rt.data_copy(self._row("workspace", index * self.history + row), self.ring[0], self.n)
                self._pair("MTE3_MTE2", 0)

    def _chunk(self, index: int, sequence: ArrayRecord, position: int, tokens: int) -> None:
        first_row, n = int(sequence.start) + position, self.n
        self._load_weights()
        self._load_halo(index, sequence, position)
        rt.data_copy(self._ring(0), self._row("x", first_row), n)
        self.set("MTE2_V", 3)
        if tokens > 1:
            self.set("V_MTE2", 0)
        if self.rolling:
            self._prime()
        for token in range(tokens):
            self.wait("MTE2_V", (token + 3) % RING_ROWS)
            if token + 1 < tokens:
                self.wait("V_MTE2", 0)
                rt.data_copy(self._ring(token + 1), self._row("x", first_row + token + 1), n)
                self.set("MTE2_V", (token + 4) % RING_ROWS)
            (self._rolling_token if self.rolling else self._direct_token)(token)
            self._pair("V_MTE3", token % 2)
            rt.data_copy(self._row("y", first_row + token), self.out[token % 2], n)
            if token + 2 < tokens:
                self.set("MTE3_V", token % 2)
                self.set("V_MTE2", 0)
        if position + tokens == sequence.length:
            self._write_state(sequence, tokens)
        self._drain()

    def _load_weights(self) -> None:
        """Each row lands in the upper half of its own float32 row, and is widened in place."""
        sources = [self._row("weight", tap) for tap in range(self.problem.width)]
        rows = [*self.taps, self.calc[4]] if self.problem.bias else self.taps
        if self.problem.bias:
            sources.append(self._row("bias", 0))
        halves = [row.reinterpret_cast(self.gm["x"].dtype)[self.room] for row in rows]
        for half, source in zip(halves, sources, strict=True):
            rt.data_copy(half, source, self.n)
        for row in self.calc[: 4 - self.problem.width]:
            rt.duplicate(row, 0, self.n)
        self._pair("MTE2_V", _WEIGHTS_ID)
        for row, half in zip(rows, halves, strict=True):
            rt.cast(row, half, _NONE, self.n)
        rt.pipe_barrier("V")
        if not self.problem.bias:
            rt.duplicate(self.calc[4], 0, self.n)

    def _load_halo(self, index: int, sequence: ArrayRecord, position: int) -> None:
        zeroed, read = self.ring[: 3 - self.history], False
        for token in range(-self.history, 0):
            row = position + token + self.history  # of the history followed by the tokens
            if row >= self.history:
                source = self._row("x", sequence.start + position + token)
            elif sequence.history_row == split.NONE:
                zeroed.append(self._ring(token))
                continue
            elif self.snapshot:
                source = self._row("workspace", index * self.history + row)
            else:
                source = self._row("state", sequence.slot * self.problem.state_len + sequence.history_row + row)
            rt.data_copy(self._ring(token), source, self.n)
            read = True
        for ring_row in zeroed:
            rt.duplicate(ring_row, 0, self.n)
        if zeroed:
            rt.pipe_barrier("V")
        if read:
            self._pair("MTE2_V", _HALO_ID)

    def _prime(self) -> None:
        """Starts the first tokens' partial sums from the halo: the next token's in row 6, then rows 5 and 4."""
        widened, sums, n = self.calc[7], self.calc[6:3:-1], self.n
        for unused in sums[self.history :]:
            rt.duplicate(unused, 0, n)
        if self.history < 3:
            rt.pipe_barrier("V")
        for row in range(self.history):
            rt.cast(widened, self._ring(row - self.history), _NONE, n)
            rt.pipe_barrier("V")
            for token in range(row, -1, -1):
                (rt.mul if token == row else rt.mul_add_dst)(sums[token], widened, self.taps[row - token], n)
                rt.pipe_barrier("V")

    def _rolling_token(self, token: int) -> None:
        widened, sums, n, barrier = self.calc[7], self.calc[6:3:-1], self.n, rt.pipe_barrier
        with rt.register_loop():
            rt.cast(widened, self._ring(token), _NONE, n)
            barrier("V")
            rt.mul_add_dst(sums[0], widened, self.taps[-1], n)
            barrier("V")
            if self.silu:
                barrier("V")
            result = self._activated(sums[0], widened)
        self._narrow(token, result)
        with rt.register_loop():
            rt.cast(widened, self._ring(token), _NONE, n)
            barrier("V")
            for ahead in range(self.history):
                rt.mul(sums[ahead], widened, self.taps[-2 - ahead], n)
                barrier("V")
                if ahead + 1 < self.history:
                    rt.add(sums[ahead], sums[ahead + 1], sums[ahead], n)
                    barrier("V")

    def _direct_token(self, token: int) -> None:
        total, widened, n = self.calc[5], self.calc[6], self.n
        if self.problem.bias:
            rt.adds(total, self.calc[4], 0.0, n)
            rt.pipe_barrier("V")
        for tap, weight in enumerate(self.taps):
            rt.cast(widened, self._ring(token - self.history + tap), _NONE, n)
            rt.pipe_barrier("V")
            (rt.mul_add_dst if tap or self.problem.bias else rt.mul)(total, widened, weight, n)
        rt.pipe_barrier("V")
        self._narrow(token, self._activated(total, widened))

    def _activated(self, total: rt.LocalTensor, scratch: rt.LocalTensor) -> rt.LocalTensor:
        if self.silu:
            rt.silu(scratch, total, self.n)
        return scratch if self.silu else total

    def _narrow(self, token: int, result: rt.LocalTensor) -> None:
        if token >= OUTPUT_ROWS:
            self.wait("MTE3_V", token % 2)
        rt.cast(self.out[token % 2], result, _ROUND, self.n)

    def _write_state(self, sequence: ArrayRecord, tokens: int) -> None:
        line, n = sequence.slot * self.problem.state_len, self.n
        if self.problem.prefill or self.batch.speculative:
            self._drain()
        if not sequence.keeps_drafts:
            for row in range(self.history):
                rt.data_copy(self._row("state", line + row), self._ring(tokens - self.history + row), n)
            return
        # The speculative write-back moves its two kept rows to the front, and copies the drafts in behind them.
        for row in range(2):
            rt.data_copy(self.ring[row], self._row("state", line + sequence.history_row + 1 + row), n)
        self._pair("MTE2_MTE3", 0)
        for row in range(2):
            rt.data_copy(self._row("state", line + row), self.ring[row], n)
        self._pair("MTE3_MTE2", 0)
        for token in range(tokens + 2):  # the two further rounds wait for the last stores
            if token >= 2:
                self.wait("MTE3_MTE2", token % 2)
            if token < tokens:
                rt.data_copy(self.ring[token % 2], self._row("x", sequence.start + token), n)
                self._pair("MTE2_MTE3", token % 2)
                rt.data_copy(self._row("state", line + 2 + token), self.ring[token % 2], n)
                self.set("MTE3_MTE2", token % 2)
