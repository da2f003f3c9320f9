"""The program view of conv3d: the kernel's loop nest on the core runtime, ordered by its queues' events."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.kernels.conv3d.model.buffers import buffers
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.split import block_count
from ascend_lab.kernels.conv3d.model.stored import stored_tensors, stored_values
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.program.operands import NormalOperands, Span, StepOperands
from ascend_lab.kernels.conv3d.program.pointwise_operands import PointwiseOperands
from ascend_lab.kernels.conv3d.program.walk import Plane, Tile, cut, pieces_of, planes_of
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling
from ascend_lab.kernels.tensors.spec import arguments_of
from ascend_lab.runtime.instructions.copies.matrix_copies import move_bias
from ascend_lab.runtime.launch import Program

_POSITIONS = {"al1": rt.A1, "bl1": rt.B1, "biasL1": rt.C1, "biasBT": rt.C2, "cl0": rt.CO1}
_BIAS_PRODUCT_K = 8  # one block of float32, the shortest Mmad
_BIAS_STEP = -1  # the bias product comes before step 0, so it takes the other half of L0

Pieces = Iterable[tuple[Plane, list[Tile]]]


def program(
    problem: Conv3d,
    layer: Layer,
    tiling: Conv3dTiling,
    inputs: Mapping[str, Array] | None,
    pieces: Callable[[rt.Core], Pieces] | None = None,
) -> Program:
    """Its tensors are in the chip's layouts. With `pieces`, a core runs only those."""

    def all_pieces(core: rt.Core) -> Iterator[tuple[Plane, list[Tile]]]:
        for plane in planes_of(layer, tiling, core.block_idx):
            yield from ((plane, tiles) for tiles in pieces_of(layer, tiling, plane))

    def run(core: rt.Core, **gm: rt.GlobalTensor) -> None:
        _CoreRun(problem, layer, tiling, core, gm).run((pieces or all_pieces)(core))

    specs, data = stored_tensors(problem, layer), None if inputs is None else stored_values(problem, layer, inputs)
    arguments = arguments_of({name: specs[name] for name in problem.inputs}, {"y": specs["y"]}, data)
    return Program(run, block_count(tiling), arguments)


class _L0Buffer:
    """An L0 operand buffer. With two halves, K step i uses half i mod 2."""

    def __init__(
        self, pipe: rt.TPipe, holder: rt.TBuf, dtype: np.dtype[np.generic], doubled: bool, loader: str
    ) -> None:
        self.core, self.filled, self.emptied = pipe.core, f"{loader}_M", f"M_{loader}"
        self._scalar_cycles = self.core.costs.step_cycles_norm / 2 if self.core.costs else 0  # a step has two operands
        whole = holder.get(dtype)
        self.halves = [whole[: whole.size // 2], whole[whole.size // 2 :]] if doubled else [whole]
        self.ids = [(pipe.alloc_event_id(self.filled), pipe.alloc_event_id(self.emptied)) for _ in self.halves]
        self.half_count, self.site = len(self.halves), holder.site
        for step in range(self.half_count):
            self.release(step)

    def acquire(self, step: int) -> rt.LocalTensor:
        self.core.spend_scalar(self._scalar_cycles)
        self.core.wait_flag(self.emptied, self.ids[step % self.half_count][1])
        return self.halves[step % self.half_count]

    def hand_over(self, step: int) -> None:
        self.core.fence(self.filled, self.ids[step % self.half_count][0], self.site)

    def release(self, step: int) -> None:
        self.core.set_flag(self.emptied, self.ids[step % self.half_count][1], self.site)

    def close(self) -> None:
        for step in range(len(self.halves)):
            self.acquire(step)


class _CoreRun:
    """One core's run: the tiles of `walk.py`, each cut into K steps."""

    def __init__(
        self, problem: Conv3d, layer: Layer, tiling: Conv3dTiling, core: rt.Core, gm: dict[str, rt.GlobalTensor]
    ) -> None:
        self.layer, self.tiling, self.gm = layer, tiling, gm
        self.hf32 = problem.hf32
        rt.set_hf32_mode(self.hf32)
        pipe, self.queues, operands = rt.TPipe(core), {}, {}
        for name, memory, copies, length, *_ in buffers(layer, tiling):
            if name not in _POSITIONS:
                operands[name] = rt.TBuf(rt.A2 if memory == "L0A" else rt.B2, name=name)
                pipe.init_buffer(operands[name], length)
            elif copies:
                self.queues[name] = rt.TQue(_POSITIONS[name], name=name)
                pipe.init_buffer(self.queues[name], copies, length)
        self.dtype = gm["x"].dtype
        self.l0a = _L0Buffer(pipe, operands["l0a"], self.dtype, tiling.double_l0a, "MTE1")
        self.l0b = _L0Buffer(
            pipe, operands["l0b"], self.dtype, tiling.double_l0b, "MTE2" if tiling.bl1_bypass else "MTE1"
        )
        self.held: dict[str, rt.LocalTensor] = {}
        self.operands = (PointwiseOperands if problem.pointwise else NormalOperands)(problem, layer, tiling, gm)

    def run(self, pieces: Pieces) -> None:
        for plane, tiles in pieces:
            self.operands.start_pass(plane.item, plane.group, plane.k_sizes.tap, plane.channels.size)
            if tiles[0].opens_pass:
                self._free(*self.held)
                if self.layer.has_bias and self.tiling.bias_full_load:
                    self._load_bias(plane.channels)
            for tile in tiles:
                self._tile(plane, tile)
        self._free(*self.held)
        rt.set_hf32_mode(False)  # the vendor's kernel leaves it on, which changes neither its values nor its time
        self.l0a.close()
        self.l0b.close()

    def _free(self, *names: str) -> None:
        for name in names:
            if name in self.held:
                self.queues[name].free_tensor(self.held.pop(name))

    def _pass_on(self, name: str, tensor: rt.LocalTensor) -> rt.LocalTensor:
        self.queues[name].enque(tensor)
        self.held[name] = self.queues[name].deque()
        return self.held[name]

    def _load_bias(self, channels: Span) -> None:
        tensor = self.queues["biasL1"].alloc_tensor(self.gm["bias"].dtype)
        self.operands.load_bias(tensor, channels)
        self._pass_on("biasL1", tensor)
        self.bias_start = channels.start

    def _tile(self, plane: Plane, tile: Tile) -> None:
        layer, operands, depth = self.layer, self.operands, plane.depth
        (tap, k_al1, k_bl1, k_l0), (m_block, n_block, m, n, _, input_due, weights_due) = plane.k_sizes, tile
        whole_k = Span(0, stored_k := min(layer.kd * tap, layer.stored_k))
        # An earlier tile loaded these, and it may have been left out of this run.
        if not input_due:
            operands.note_input(depth, m_block, whole_k)
        if not weights_due:
            operands.note_weights(n_block, whole_k)
        result = self.queues["cl0"].alloc_tensor("float32")
        for step, k in enumerate(cut(whole_k, k_l0)):
            new_input = input_due and k.start % k_al1 == 0
            new_weights = weights_due and k.start % k_bl1 == 0
            # Both are freed first, so that neither load waits for the other to land.
            if new_input:
                self._free("al1")
            if new_weights:
                self._free("bl1")
            table = self._start_from_bias(result, m, n) if step == 0 and layer.has_bias else None
            if new_input:
                tensor = self.queues["al1"].alloc_tensor(self.dtype)
                chunk = Span(k.start, min(k_al1, stored_k - k.start))
                operands.load_input(tensor, depth, m_block, chunk, m_block.stop == plane.pixels.stop)
                self._pass_on("al1", tensor)
            if new_weights:
                tensor = self.queues["bl1"].alloc_tensor(self.dtype)
                chunk = Span(k.start, min(k_bl1, stored_k - k.start))
                operands.load_weights(tensor, n_block, chunk, n_block.stop == plane.channels.stop)
                self._pass_on("bl1", tensor)
            loaded = self._fill_l0(step, m, n, k)
            self.l0a.core.barrier("M")
            operands.multiply(result, loaded, step == 0 and not layer.has_bias, table)
            self.l0a.release(step)
            self.l0b.release(step)
            if table is not None:
                self._free("biasBT")
        self.queues["cl0"].enque(result)
        operands.write(self.queues["cl0"].deque(), depth, m, n)
        self.queues["cl0"].free_tensor(result)

    def _fill_l0(self, step: int, m: Span, n: Span, k: Span) -> StepOperands:
        """The operand that can run ahead goes first, so that it does not queue behind the other's wait."""
        for buffer in (self.l0a, self.l0b) if self.tiling.double_l0a else (self.l0b, self.l0a):
            if buffer is self.l0a:
                inputs = buffer.acquire(step)
                self.operands.input_to_l0(inputs, self.held["al1"], m, k)
            else:
                weights = buffer.acquire(step)
                self.operands.weights_to_l0(weights, self.held.get("bl1"), n, k)
            buffer.hand_over(step)
        return StepOperands(inputs, weights, m.size, n.size, k.size)

    def _start_from_bias(self, result: rt.LocalTensor, m: Span, n: Span) -> rt.LocalTensor | None:
        """The bias table for the first step. A mode that has none puts the bias in `result` instead."""
        if not self.tiling.bias_full_load:
            self._load_bias(n)
        offset, table = n.start - self.bias_start, None
        if self.layer.has_bias_table:
            table = self.queues["biasBT"].alloc_tensor("float32")
            move_bias(table, self.held["biasL1"][offset], n.size)
            table = self._pass_on("biasBT", table)
        else:
            self._multiply_bias_by_ones(result, offset, m, n)
        if not self.tiling.bias_full_load:
            self._free("biasL1")
        return table

    def _multiply_bias_by_ones(self, result: rt.LocalTensor, offset: int, m: Span, n: Span) -> None:
        ones, column = (buffer.acquire(_BIAS_STEP).reinterpret_cast("float32") for buffer in (self.l0a, self.l0b))
        fractals = ceil_div(n.size, FRACTAL_SIDE)
        box = rt.LoadData2DParamsV2(offset // FRACTAL_SIDE, 0, fractals, 1, fractals)
        rt.load_data(column, self.held["biasL1"], box)
        rt.init_const_value(ones, _BIAS_PRODUCT_K * round_up(m.size, FRACTAL_SIDE), 1)
        for buffer in (self.l0a, self.l0b):
            buffer.hand_over(_BIAS_STEP)
        rt.set_hf32_mode(False)  # the bias is never rounded
        rt.mmad(result, column, ones, rt.MmadParams(fractals * FRACTAL_SIDE, m.size, _BIAS_PRODUCT_K))
        rt.set_hf32_mode(self.hf32)
        for buffer in (self.l0a, self.l0b):
            buffer.release(_BIAS_STEP)
