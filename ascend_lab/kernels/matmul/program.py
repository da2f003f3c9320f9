"""The program view of the matmul: its loop on the core runtime, ordered by flags."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array, ArrayRecord
from ascend_lab.hardware.costs import Machine
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.kernels.base.outline import ChosenPieces
from ascend_lab.kernels.matmul.model import operands
from ascend_lab.kernels.matmul.model.buffers import buffers
from ascend_lab.kernels.matmul.model.operands import BIAS, A, B, as_stored, operand_of
from ascend_lab.kernels.matmul.model.order import Patch, deal_of, tile_at, tile_count
from ascend_lab.kernels.matmul.model.rules import lacks_event_ids
from ascend_lab.kernels.matmul.model.sizes import MatmulSizes
from ascend_lab.kernels.matmul.problem import Matmul
from ascend_lab.kernels.matmul.stored import stored_inputs, stored_values
from ascend_lab.kernels.matmul.tiling import MatmulTiling
from ascend_lab.kernels.tensors.spec import arguments_of
from ascend_lab.runtime.instructions.copies.data_copies import GM_TO_L1, move_blocks
from ascend_lab.runtime.instructions.copies.matrix_copies import move_bias, move_matrices
from ascend_lab.runtime.instructions.cube.conversions import plainest_mode
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS
from ascend_lab.runtime.instructions.cube.unit_flags import TAKES, TAKES_AND_HANDS_OVER
from ascend_lab.runtime.launch import Program

# By buffer: its position, and the pipes that fill and empty it.
_ROUTES = {
    "al1": (rt.A1, "MTE2", "MTE1"),
    "bl1": (rt.B1, "MTE2", "MTE1"),
    "biasL1": (rt.C1, "MTE2", "MTE1"),
    "l0a": (rt.A2, "MTE1", "M"),
    "l0b": (rt.B2, "MTE1", "M"),
    "l0c": (rt.CO1, "M", "FIX"),
    "biasBT": (rt.C2, "MTE1", "M"),
}


def program(
    problem: Matmul,
    sizes: MatmulSizes,
    tiling: MatmulTiling,
    machine: Machine,
    inputs: Mapping[str, Array] | None,
    chosen: ChosenPieces | None = None,
) -> Program:
    """Its tensors are as the chip stores them. With `chosen`, a core runs only those of its tiles."""
    coded = tiling.coded()
    deal = deal_of(sizes, coded)
    start_cycles, step_cycles = operands.scalar_cycles(machine.costs, coded, machine.cycle_ns)

    def turns(core: rt.Core) -> Iterable[int]:
        return chosen(core) if chosen else range(tile_count(sizes, coded, deal, core.block_idx))

    def run(core: rt.Core, **gm: rt.GlobalTensor) -> None:
        core.held_back_bytes = 0  # with no vector part, the kernel gets no messages at the end of L1
        rt.set_hf32_mode(problem.hf32)
        tiles = [tile_at(sizes, coded, deal, core.block_idx, turn) for turn in turns(core)]  # copies look ahead in it
        block = _BlockRun(sizes, coded, core, gm, tiles)
        core.spend_scalar(start_cycles)
        for turn, _ in enumerate(turns(core)):
            block.run_tile(turn, step_cycles)
        block.close()
        rt.set_hf32_mode(False)

    values = None if inputs is None else stored_values(problem, inputs)
    return Program(run, tiling.block_dim, arguments_of(stored_inputs(problem), problem.outputs, values))


class _Ring:
    """Buffers that are filled and used up in turn. Each has a flag for "filled" and one for "free"."""

    def __init__(self, pipe: rt.TPipe, name: str, count: int, length: int, dtype: object, ids: int) -> None:
        position, filler, user = _ROUTES[name]
        holder = rt.TBuf(position, name=name)
        pipe.init_buffer(holder, count * length)
        whole = holder.get(dtype)
        self.tensors = [whole[slot * whole.size // count] for slot in range(count)]
        self.core, self.site, self.issued, self.used_up = pipe.core, holder.site, 0, 0
        self.filled, self.freed = f"{filler}_{user}", f"{user}_{filler}"
        self.ids = [(pipe.alloc_event_id(self.filled), pipe.alloc_event_id(self.freed)) for _ in range(ids)]

    def to_fill(self) -> rt.LocalTensor:
        if self.issued >= len(self.tensors):
            self._await_free(self.issued - len(self.tensors))
        return self.tensors[self.issued % len(self.tensors)]

    def _await_free(self, use: int) -> None:
        if self.ids:
            self.core.wait_flag(self.freed, self.ids[use % len(self.ids)][1])

    def hand_over(self) -> None:
        if self.ids:
            self.core.set_flag(self.filled, self.ids[self.issued % len(self.ids)][0], self.site)
        self.issued += 1

    def to_use(self) -> rt.LocalTensor:
        if self.ids:
            self.core.wait_flag(self.filled, self.ids[self.used_up % len(self.ids)][0])
        return self.tensors[self.used_up % len(self.tensors)]

    def free(self) -> None:
        if self.ids:
            self.core.set_flag(self.freed, self.ids[self.used_up % len(self.ids)][1], self.site)
        self.used_up += 1

    def close(self) -> None:
        for use in range(max(self.used_up - len(self.tensors), 0), self.used_up):
            self._await_free(use)


class _Chunk(NamedTuple):
    """One copy to L1: a stretch of M or N, and of K."""

    turn: int  # of the first tile that needs it
    start: int
    side: int
    k_start: int
    k: int


class _BlockRun:
    def __init__(
        self, sizes: MatmulSizes, tiling: ArrayRecord, core: rt.Core, gm: dict[str, rt.GlobalTensor], tiles: list[Patch]
    ) -> None:
        self.sizes, self.tiling, self.core, self.gm, self.tiles = sizes, tiling, core, gm, tiles
        self.operands = [operand_of(sizes, tiling, which) for which in (A, B)]
        self.staying = operands.staying_operand(sizes, tiling)
        self.first_k = operands.first_k(sizes, tiling, core.block_idx)
        self.steps = self._walk(tiling.base_k)

        pipe, self.rings = rt.TPipe(core), {}
        dtypes = {"l0c": "float32", "biasBT": "float32", "biasL1": gm.get("bias", gm["a"]).dtype}
        for name, memory, count, length, *_ in buffers(sizes, self.tiling):
            ids = 1 if memory == "L1" and lacks_event_ids(sizes, self.tiling) else count
            ids = 0 if memory == "L0C" and tiling.unit_flag else ids
            self.rings[name] = _Ring(pipe, name, count, length, dtypes.get(name, gm["a"].dtype), ids)
        self.l1 = [self.rings[name] for name in ("al1", "bl1", "biasL1") if name in self.rings]
        self.l0 = [self.rings["l0a"], self.rings["l0b"]]
        self.chunks = [self._chunks(which) for which in range(len(self.l1))]
        self.next_chunks = [next(chunks, None) for chunks in self.chunks]
        self.in_l1: list[deque[_Chunk]] = [deque() for _ in self.l1]
        self.in_use: list[rt.LocalTensor | None] = [None, None]

    def _walk(self, stride: int) -> list[tuple[int, int]]:
        """K in pieces, each a start and a length, from this block's first."""
        starts = (*range(self.first_k, self.sizes.k, stride), *range(0, self.first_k, stride))
        return [(start, min(stride, self.sizes.k - start)) for start in starts]

    def _finds_in_l1(self, which: int, turn: int) -> bool:
        if which != self.staying or not 0 < turn < len(self.tiles):
            return False
        before, tile = self.tiles[turn - 1 : turn + 1]
        fits = before.rows == tile.rows if which == A else before.columns == tile.columns  # a sample has gaps
        return fits and operands.finds_in_l1(self.tiling, which, tile)

    def _chunks(self, which: int) -> Iterator[_Chunk]:
        walk = [(0, 1)] if which == BIAS else self._walk(self.operands[which].l1_k)
        for turn, tile in enumerate(self.tiles):
            if not self._finds_in_l1(which, turn):
                side = (tile.top, tile.rows) if which == A else (tile.left, tile.columns)
                yield from (_Chunk(turn, *side, *piece) for piece in walk)

    def run_tile(self, turn: int, step_cycles: float) -> None:
        tile, l0c = self.tiles[turn], self.rings["l0c"]
        result = l0c.to_fill()
        for step, (k_start, k) in enumerate(self.steps):
            self._issue_copies(turn)
            self.core.spend_scalar(step_cycles)
            for which in (A, B):
                self._load(which, turn, k_start, k)
            self._multiply(result, tile, k, step == 0, step == len(self.steps) - 1)
        l0c.hand_over()
        self._write(l0c.to_use(), tile)
        l0c.free()

    def close(self) -> None:
        for ring in self.rings.values():
            ring.close()

    def _issue_copies(self, turn: int) -> None:
        """The operands take turns, until no buffer is left to fill."""
        is_issuing = True
        while is_issuing:
            is_issuing = False
            for which, ring in enumerate(self.l1):
                chunk = self.next_chunks[which]
                if chunk is None or len(self.in_l1[which]) == len(ring.tensors):
                    continue
                if chunk.turn <= turn or self.tiling.prefetch_across_tiles:
                    self._copy(which, ring.to_fill(), chunk)
                    ring.hand_over()
                    self.in_l1[which].append(chunk)
                    self.next_chunks[which], is_issuing = next(self.chunks[which], None), True

    def _copy(self, which: int, l1: rt.LocalTensor, chunk: _Chunk) -> None:
        """`move_*` check no fields, so rows of any pitch make one copy."""
        if which == BIAS:
            return move_matrices(l1, self.gm["bias"][chunk.start], rt.Nd2NzParams(1, chunk.side, chunk.side, 1))
        operand, source, size = self.operands[which], self.gm["ab"[which]], self.sizes.in_bytes
        runs, run_bytes, pitch_bytes = operands.copy_shape(self.sizes, operand, chunk.side, chunk.k)
        row, column = as_stored(operand, chunk.start, chunk.k_start)
        if operand.is_nz:
            first_byte = column * size // BLOCK_BYTES * pitch_bytes + row * BLOCK_BYTES
            return move_blocks(GM_TO_L1, l1, source[first_byte // size], runs, run_bytes, pitch_bytes, run_bytes)
        params = rt.Nd2NzParams(runs, run_bytes // size, pitch_bytes // size, round_up(runs, FRACTAL_ROWS))
        return move_matrices(l1, source[row * pitch_bytes // size + column], params)

    def _load(self, which: int, turn: int, k_start: int, k: int) -> None:
        operand, chunk, l0 = self.operands[which], self.in_l1[which][0], self.l0[which]
        target, source = l0.to_fill(), self.in_use[which]
        if source is None:
            source = self.in_use[which] = self.l1[which].to_use()
        row, column = as_stored(operand, 0, k_start - chunk.k_start)
        strip_fractals = ceil_div(as_stored(operand, chunk.side, chunk.k)[0], FRACTAL_ROWS)
        corner = row // FRACTAL_ROWS, column * self.sizes.in_bytes // BLOCK_BYTES
        extent = operands.load_fractals(self.sizes, operand, chunk.side, k)
        rt.load_data(target, source, rt.LoadData2DParamsV2(*corner, *extent, strip_fractals, operand.is_transposed))
        l0.hand_over()
        if k_start + k == chunk.k_start + chunk.k and not self._finds_in_l1(which, turn + 1):
            self.l1[which].free()
            self.in_l1[which].popleft()
            self.in_use[which] = None

    def _load_bias(self) -> rt.LocalTensor:
        table, l1 = self.rings["biasBT"], self.l1[BIAS]
        move_bias(table.to_fill(), l1.to_use(), self.in_l1[BIAS].popleft().side)
        l1.free()
        table.hand_over()
        return table.to_use()

    def _multiply(self, result: rt.LocalTensor, tile: Patch, k: int, is_first: bool, is_last: bool) -> None:
        bias = self._load_bias() if is_first and self.sizes.bias_bytes else None
        unit_flag = (TAKES_AND_HANDS_OVER if is_last else TAKES) if self.tiling.unit_flag else 0
        rows = max(tile.rows, 2)  # with 1, Mmad would not read A as fractals
        params = rt.MmadParams(
            rows, tile.columns, k, is_first, unit_flag=unit_flag, k_direction_align=self.operands[A].is_transposed
        )
        a, b = self.l0[A].to_use(), self.l0[B].to_use()
        if operands.needs_barrier(tile.rows, tile.columns):
            self.core.barrier("M")
        rt.mmad(result, a, b, params, bias)
        for ring in self.l0 if bias is None else (*self.l0, self.rings["biasBT"]):
            ring.free()

    def _write(self, result: rt.LocalTensor, tile: Patch) -> None:
        y, n = self.gm["y"], self.sizes.n
        params = rt.FixpipeParamsV220(
            n_size=tile.columns,
            m_size=tile.rows,
            src_stride=round_up(tile.rows, FRACTAL_ROWS),
            dst_stride=n,
            quant_pre=plainest_mode(self.core.instruction_set, y.dtype, result.dtype),
            unit_flag=TAKES_AND_HANDS_OVER if self.tiling.unit_flag else 0,
        )
        rt.fixpipe(y[tile.top * n + tile.left], result, params)
