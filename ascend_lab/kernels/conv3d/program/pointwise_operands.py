"""How the conv3d program addresses its operands in pointwise mode. `model/mode.py` lists what differs."""

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE
from ascend_lab.kernels.conv3d.program.operands import NormalOperands, Span, StepOperands
from ascend_lab.runtime.instructions.copies.matrix_copies import move_matrices


class PointwiseOperands(NormalOperands):
    """The product is transposed, weights times input, so that it lands in NCDHW."""

    def note_input(self, depth: int, pixels: Span, k: Span) -> None:
        self.input_k, self.first_pixel, self.rows = k.start, pixels.start, round_up(k.size, FRACTAL_SIDE)

    def load_input(self, l1: rt.LocalTensor, depth: int, pixels: Span, k: Span, last: bool) -> None:
        self.note_input(depth, pixels, k)
        layer, volume = self.layer, self.layer.do * self.layer.pixels
        if last or k.stop == layer.cin:
            _zero_before_copy(l1, self.rows * round_up(pixels.size, FRACTAL_SIDE))
        source = self.gm["x"][(self.item * layer.cin + k.start) * volume + depth * layer.pixels + pixels.start]
        move_matrices(l1, source, rt.Nd2NzParams(k.size, pixels.size, volume, self.rows))

    def input_to_l0(self, l0: rt.LocalTensor, l1: rt.LocalTensor, m: Span, k: Span) -> None:
        c0 = self.layer.c0
        corner = ((k.start - self.input_k) // FRACTAL_SIDE, (m.start - self.first_pixel) // c0)
        extent = (ceil_div(k.size, FRACTAL_SIDE), round_up(m.size, FRACTAL_SIDE) // c0)
        rt.load_data(l0, l1, rt.LoadData2DParamsV2(*corner, *extent, self.rows // FRACTAL_SIDE, True))

    def load_weights(self, l1: rt.LocalTensor, channels: Span, k: Span, last: bool) -> None:
        self.note_weights(channels, k)
        if last or k.stop == self.layer.cin:
            _zero_before_copy(l1, self.weight_rows * round_up(k.size, FRACTAL_SIDE))
        source = self.gm["weight"][channels.start * self.layer.cin + k.start]
        move_matrices(l1, source, rt.Nd2NzParams(channels.size, k.size, self.layer.cin, self.weight_rows))

    def weights_to_l0(self, l0: rt.LocalTensor, l1: rt.LocalTensor | None, n: Span, k: Span) -> None:
        super().weights_to_l0(l0, l1, n, Span(k.start, round_up(k.size, FRACTAL_SIDE)))

    def load_bias(self, l1: rt.LocalTensor, channels: Span) -> None:
        """Each value starts its own 32-byte row. A tile loads whole fractals, which may pass the bias's end."""
        padded = round_up(channels.size, FRACTAL_SIDE)
        rows = channels.size if self.tiling.bias_full_load else padded
        if rows < padded:
            lanes = self.layer.bias_slot_bytes // l1.itemsize
            rt.init_const_value(l1[lanes * rows], lanes * (padded - rows))
        rt.data_copy(l1, self.gm["bias"][channels.start], rt.Nd2NzParams(rows, 1, 1, padded))

    def multiply(self, result: rt.LocalTensor, step: StepOperands, first: bool, table: rt.LocalTensor | None) -> None:
        params = rt.MmadParams(round_up(step.n, FRACTAL_SIDE), step.m, round_up(step.k, FRACTAL_SIDE), first)
        rt.mmad(result, step.weights, step.input, params)

    def write(self, result: rt.LocalTensor, depth: int, m: Span, n: Span) -> None:
        layer, volume = self.layer, self.layer.do * self.layer.pixels
        target = self.gm["y"][(self.item * layer.cout + n.start) * volume + depth * layer.pixels + m.start]
        rt.fixpipe(target, result, rt.FixpipeParams(m.size, n.size, round_up(n.size, FRACTAL_SIDE), volume))


def _zero_before_copy(l1: rt.LocalTensor, count: int) -> None:
    """The barrier is the vendor's. The closed form has no term for its stall, so the schedule leaves it out too."""
    rt.init_const_value(l1, count)
    l1.core.barrier("MTE2", is_timed=False)
