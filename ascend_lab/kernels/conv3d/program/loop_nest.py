"""The program view of conv3d: the kernel's loop nest on the core runtime, ordered by its queues' events."""

import itertools
from collections.abc import Iterator, Mapping

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.kernels.conv3d import layouts
from ascend_lab.kernels.conv3d.counts.work import k_sizes
from ascend_lab.kernels.conv3d.model.buffers import buffers
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.model.split import block_count, block_ranges
from ascend_lab.kernels.conv3d.model.stored import stored_tensors
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.program.operands import NormalOperands, PointwiseOperands, Span
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling
from ascend_lab.kernels.tensors.spec import arguments_of, as_array
from ascend_lab.runtime.launch import Program

_POSITIONS = {"al1": rt.A1, "bl1": rt.B1, "biasL1": rt.C1, "biasBT": rt.C2, "cl0": rt.CO1}


def program(problem: Conv3d, layer: Layer, tiling: Conv3dTiling, inputs: Mapping[str, Array] | None) -> Program:
    """Its tensors are in the chip's layouts."""
    specs, data = stored_tensors(problem, layer), inputs
    if inputs is not None and not layer.pointwise:
        x, weight = layouts.pack_ndc1hwc0(inputs["x"]), layouts.pack_fractal_z_3d(inputs["weight"], problem.groups)
        data = {**inputs, "x": as_array("x", x), "weight": as_array("weight", weight)}
    arguments = arguments_of({name: specs[name] for name in problem.inputs}, {"y": specs["y"]}, data)
    return Program(lambda core, **gm: _Block(problem, layer, tiling, core, gm).run(), block_count(tiling), arguments)


def _cut(span: Span, size: int) -> list[Span]:
    return [Span(start, min(size, span.stop - start)) for start in range(span.start, span.stop, size)]


class _L0Buffer:
    """An L0 operand buffer. With two halves, K step i uses half i mod 2."""

    def __init__(
        self, pipe: rt.TPipe, holder: rt.TBuf, dtype: np.dtype[np.generic], doubled: bool, loader: str
    ) -> None:
        self.core, self.filled, self.emptied = pipe.core, f"{loader}_M", f"M_{loader}"
        whole = holder.get(dtype)
        self.halves = [whole[: whole.size // 2], whole[whole.size // 2 :]] if doubled else [whole]
        self.ids = [(pipe.alloc_event_id(self.filled), pipe.alloc_event_id(self.emptied)) for _ in self.halves]
        for step in range(len(self.halves)):
            self.release(step)

    def acquire(self, step: int) -> rt.LocalTensor:
        self.core.take_buffer()
        self.core.wait_flag(self.emptied, self.ids[step % len(self.ids)][1])
        return self.halves[step % len(self.ids)]

    def hand_over(self, step: int) -> None:
        self.core.set_flag(self.filled, self.ids[step % len(self.ids)][0])
        self.core.wait_flag(self.filled, self.ids[step % len(self.ids)][0])

    def release(self, step: int) -> None:
        self.core.set_flag(self.emptied, self.ids[step % len(self.ids)][1])

    def close(self) -> None:
        for step in range(len(self.halves)):
            self.acquire(step)


class _Block:
    def __init__(
        self, problem: Conv3d, layer: Layer, tiling: Conv3dTiling, core: rt.Core, gm: dict[str, rt.GlobalTensor]
    ) -> None:
        self.layer, self.tiling, self.block, self.gm = layer, tiling, core.block_idx, gm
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
        self.operands = (PointwiseOperands if layer.pointwise else NormalOperands)(problem, layer, tiling, gm)

    def run(self) -> None:
        layer = self.layer
        items, groups, depths, channels, pixels = block_ranges(layer, self.tiling, self.block)
        for item, group in itertools.product(items, groups):
            short = layer.short_cout > 0 and group == layer.group_opt - 1
            width = min(channels.stop, layer.short_cout if short else layer.cout_opt) - channels.start
            if width > 0 and depths and pixels:
                tap, self.k_al1, self.k_bl1, self.k_l0 = k_sizes(layer, self.tiling, short)
                self.k = layer.kd * tap
                self.operands.start_pass(item, group, tap, width)
                self._pass(depths, Span(pixels.start, len(pixels)), Span(channels.start, width))
        self.l0a.close()
        self.l0b.close()

    def _nest(self, depths: range, pixels: Span, channels: Span) -> Iterator[tuple[int, Span, Span]]:
        m_blocks, n_blocks = _cut(pixels, self.tiling.m_al1), _cut(channels, self.tiling.n_bl1 or channels.size)
        if self.tiling.iterate_mn_order:
            return itertools.product(depths, m_blocks, n_blocks)
        return ((depth, m, n) for n in n_blocks for depth in depths for m in m_blocks)

    def _pass(self, depths: range, pixels: Span, channels: Span) -> None:
        tiling, order = self.tiling, self.tiling.iterate_mn_order
        self.pixels, self.channels = pixels, channels
        if self.layer.has_bias and tiling.bias_full_load:
            self._load_bias(channels)
        for depth, m_block, n_block in self._nest(depths, pixels, channels):
            first_m, first_n = (depth, m_block.start) == (depths[0], pixels.start), n_block.start == channels.start
            # An operand with all of K in L1 stays there until the loops come to another block of it.
            self.input_stale, self.weights_stale = not order or first_n, bool(order) or first_m
            m_tiles, n_tiles = _cut(m_block, tiling.m_l0), _cut(n_block, tiling.n_l0)
            for m, n in itertools.product(m_tiles, n_tiles) if order else ((m, n) for n in n_tiles for m in m_tiles):
                self._tile(depth, m_block, n_block, m, n)
        self._free(*self.held)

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

    def _tile(self, depth: int, m_block: Span, n_block: Span, m: Span, n: Span) -> None:
        layer, tiling, operands, held = self.layer, self.tiling, self.operands, self.held
        result = self.queues["cl0"].alloc_tensor("float32")
        true_k, table = layer.cin if layer.pointwise else self.k, None
        for step, k in enumerate(_cut(Span(0, true_k), self.k_l0)):
            new_input = k.start % self.k_al1 == 0 and (self.input_stale or self.k_al1 != self.k)
            new_weights = self.k_bl1 and k.start % self.k_bl1 == 0 and (self.weights_stale or self.k_bl1 != self.k)
            if new_input or new_weights:  # both are freed first, so that neither load waits for the other to land
                self._free(*["al1"] * new_input, *["bl1"] * bool(new_weights))
            if step == 0 and layer.has_bias:
                table = self._start_from_bias(result, m, n)
                self._free(*["biasL1"] * (not tiling.bias_full_load))
            if new_input:
                tensor, self.input_stale = self.queues["al1"].alloc_tensor(self.dtype), False
                chunk = Span(k.start, min(self.k_al1, true_k - k.start))
                operands.load_input(tensor, depth, m_block, chunk, m_block.stop == self.pixels.stop)
                self._pass_on("al1", tensor)
            if new_weights:
                tensor, self.weights_stale = self.queues["bl1"].alloc_tensor(self.dtype), False
                chunk = Span(k.start, min(self.k_bl1, true_k - k.start))
                operands.load_weights(tensor, n_block, chunk, n_block.stop == self.channels.stop)
                self._pass_on("bl1", tensor)
            # The operand that can run ahead goes first, so that it does not queue behind the other's wait.
            for which in "ab" if tiling.double_l0a else "ba":
                if which == "a":
                    operands.input_to_l0(a := self.l0a.acquire(step), held["al1"], m, k)
                    self.l0a.hand_over(step)
                else:
                    operands.weights_to_l0(b := self.l0b.acquire(step), held.get("bl1"), n, k)
                    self.l0b.hand_over(step)
            first = step == 0 and not layer.has_bias
            if layer.pointwise:
                rt.mmad(result, b, a, rt.MmadParams(n.size, m.size, round_up(k.size, 16), first))
            else:
                rt.mmad(result, a, b, rt.MmadParams(m.size, n.size, k.size, first), table)
            self.l0a.release(step)
            self.l0b.release(step)
            if table is not None:
                self._free("biasBT")
                table = None
        self.queues["cl0"].enque(result)
        operands.write(self.queues["cl0"].deque(), depth, m, n)
        self.queues["cl0"].free_tensor(result)

    def _start_from_bias(self, result: rt.LocalTensor, m: Span, n: Span) -> rt.LocalTensor | None:
        """The bias table for the first step. Pointwise mode has none, and multiplies the bias by ones instead."""
        if not self.tiling.bias_full_load:
            self._load_bias(n)
        offset, bias = n.start - self.bias_start, self.held["biasL1"]
        if not self.layer.pointwise:
            table = self.queues["biasBT"].alloc_tensor("float32")
            rt.data_copy(table, bias[offset], n.size)
            return self._pass_on("biasBT", table)
        ones, column = (buffer.acquire(-1).reinterpret_cast("float32") for buffer in (self.l0a, self.l0b))
        fractals = ceil_div(n.size, 16)
        rt.load_data(column, bias, rt.LoadData2DParamsV2(offset // 16, 0, fractals, 1, fractals))
        rt.init_const_value(ones, 8 * round_up(m.size, 16), 1)
        for buffer in (self.l0a, self.l0b):
            buffer.hand_over(-1)
        rt.set_hf32_mode(False)  # the bias is never rounded
        rt.mmad(result, column, ones, rt.MmadParams(n.size, m.size, 8))
        rt.set_hf32_mode(self.hf32)
        for buffer in (self.l0a, self.l0b):
            buffer.release(-1)
        return None
