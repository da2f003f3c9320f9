"""How the conv3d program addresses its operands in the normal mode, where the tensors are packed.

Where a pitch is too long for its field, the vendor's kernel makes one copy for each run or row. The time model takes
them as one copy, and so does this program: it calls the runtime's `move_*` functions, which check no fields.
"""

from collections.abc import Iterator
from typing import NamedTuple

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div, clamp, round_up
from ascend_lab.kernels.conv3d.model.constants import BLOCK_BYTES, FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.l1_loads import overreads
from ascend_lab.kernels.conv3d.model.layer import Layer, row_window
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling
from ascend_lab.runtime.instructions.copies.data_copies import BLOCK_FIELDS, GM_TO_L1, move_blocks
from ascend_lab.runtime.instructions.copies.padded_copies import move_padded
from ascend_lab.runtime.instructions.cube.image_loads import move_image

_MOST_PAD = 255  # Load3D's limit. As the bottom pad, it covers any row past those that were loaded


class Span(NamedTuple):
    """Pixels of the whole plane, channels of a fused group, or a stretch of K."""

    start: int
    size: int

    @property
    def stop(self) -> int:
        return self.start + self.size


class StepOperands(NamedTuple):
    """What L0 holds for one K step, and its true sizes."""

    input: rt.LocalTensor
    weights: rt.LocalTensor
    m: int
    n: int
    k: int


def input_slice(layer: Layer, depth: int, tap: int) -> int:
    """The input's depth under one tap of an output depth. Outside 0 to Di it is padding."""
    return depth * layer.stride_d + tap * layer.dilation_d - layer.pad_head


def loaded_rows(layer: Layer, pixels: Span) -> Span:
    """The input rows under a block of pixels, without the padding."""
    first_row, end_row = row_window(layer, pixels.start, pixels.stop)
    top = clamp(first_row, 0, layer.hi)
    return Span(top, clamp(end_row, 0, layer.hi) - top)


class NormalOperands:
    """Each `note_*` remembers what its `load_*` leaves in L1, for the moves to L0 that follow."""

    def __init__(self, problem: Conv3d, layer: Layer, tiling: Conv3dTiling, gm: dict[str, rt.GlobalTensor]) -> None:
        self.layer, self.tiling, self.gm, self.pad_right = layer, tiling, gm, problem.padding[2][1]
        self.stored_channels = round_up(layer.cout_opt, FRACTAL_SIDE)

    def start_pass(self, item: int, group: int, tap: int, width: int) -> None:
        self.item, self.group, self.tap = item, group, tap
        self.overreads = overreads(self.layer, self.tiling, width, tap)

    def _by_tap(self, k: Span) -> Iterator[tuple[int, Span]]:
        """Each depth tap that a stretch of K crosses, with the part of K in it."""
        for tap in range(k.start // self.tap, ceil_div(k.stop, self.tap)):
            start = max(k.start, tap * self.tap)
            yield tap, Span(start, min(k.stop, (tap + 1) * self.tap) - start)

    def _stored_k(self, k: Span) -> list[tuple[int, Span]]:
        """Where K lies in the weights. A short group keeps the full stored size, so its taps do not adjoin."""
        layer, full_tap = self.layer, self.layer.c1 * self.layer.slab
        pieces = [(0, k)] if self.tap == full_tap else self._by_tap(k)
        return [(self.group * layer.k + part.start + tap * (full_tap - self.tap), part) for tap, part in pieces]

    def note_input(self, depth: int, pixels: Span, k: Span) -> None:
        layer = self.layer
        self.top, self.rows = loaded_rows(layer, pixels)
        self.pad_top = self.top - row_window(layer, pixels.start, pixels.stop)[0]
        self.input_k, self.first_pixel = k.start, pixels.start // layer.wo * layer.wo
        first, last = (
            input_slice(layer, depth, k.start // self.tap),
            input_slice(layer, depth, (k.stop - 1) // self.tap),
        )
        # A chunk that lies wholly in the padding is not loaded. Its steps fill L0 with zeros.
        self.void = not self.rows or last < 0 or first >= layer.di

    def load_input(self, l1: rt.LocalTensor, depth: int, pixels: Span, k: Span, last: bool) -> None:
        self.note_input(depth, pixels, k)
        if self.void:
            return
        layer, top = self.layer, self.top
        plane, stored_blocks = self.rows * layer.wi, ceil_div(layer.cin, layer.c0)
        for tap, part in self._by_tap(k):
            index = input_slice(layer, depth, tap)
            target, blocks = l1[(part.start - k.start) // layer.slab * plane * layer.c0], part.size // layer.slab
            if not 0 <= index < layer.di:
                rt.init_const_value(target, blocks * plane * layer.c0)
                continue
            block = (
                (self.item * layer.di + index) * stored_blocks
                + self.group * layer.c1
                + part.start % self.tap // layer.slab
            )
            _copy_runs(
                target, self.gm["x"][(block * layer.hi + top) * layer.wi * layer.c0], blocks, plane, layer.hi * layer.wi
            )

    def input_to_l0(self, l0: rt.LocalTensor, l1: rt.LocalTensor, m: Span, k: Span) -> None:
        layer = self.layer
        if self.void:
            return rt.init_const_value(l0, round_up(m.size, FRACTAL_SIDE) * k.size)
        pads = (layer.pad_left, self.pad_right, self.pad_top, _MOST_PAD)
        place = (k.size, round_up(m.size, FRACTAL_SIDE), k.start - self.input_k, m.start - self.first_pixel)
        window = (layer.stride_w, layer.stride_h, layer.kw, layer.kh, layer.dilation_w, layer.dilation_h)
        # The problem's own limits and the rule `load3d_m_start` cover this load's fields.
        return move_image(l0, l1, rt.LoadData3DParamsV2(pads, self.rows, layer.wi, *place, *window))

    def note_weights(self, channels: Span, k: Span) -> None:
        self.weight_k, self.first_channel = k.start, channels.start
        self.weight_rows = self.stored_channels if self.overreads else round_up(channels.size, FRACTAL_SIDE)

    def load_weights(self, l1: rt.LocalTensor, channels: Span, k: Span, last: bool) -> None:
        self.note_weights(channels, k)
        c0, stored = self.layer.c0, self.stored_channels
        for stored_k, part in self._stored_k(k):
            source = self.gm["weight"][stored_k * stored + channels.start * c0]
            if self.overreads:  # one run of the nominal size, which may pass the weights' end
                rt.data_copy(l1, source, part.size * self.tiling.n_bl1)
            else:
                _copy_runs(
                    l1[(part.start - k.start) * self.weight_rows], source, part.size // c0, self.weight_rows, stored
                )

    def weights_to_l0(self, l0: rt.LocalTensor, l1: rt.LocalTensor | None, n: Span, k: Span) -> None:
        c0, fractals = self.layer.c0, ceil_div(n.size, FRACTAL_SIDE)
        if l1 is not None:
            corner = ((n.start - self.first_channel) // FRACTAL_SIDE, (k.start - self.weight_k) // c0)
            return rt.load_data(
                l0, l1, rt.LoadData2DParamsV2(*corner, fractals, k.size // c0, self.weight_rows // FRACTAL_SIDE)
            )
        for stored_k, part in self._stored_k(k):
            box = rt.LoadData2DParamsV2(
                n.start // FRACTAL_SIDE, stored_k // c0, fractals, part.size // c0, self.stored_channels // FRACTAL_SIDE
            )
            rt.load_data(l0[(part.start - k.start) * 16 * fractals], self.gm["weight"], box)
        return None

    def load_bias(self, l1: rt.LocalTensor, channels: Span) -> None:
        source = self.gm["bias"][self.group * self.layer.cout_opt + channels.start]
        # The vendor's copy is an ND-to-NZ one of a single row. The time model takes it as a plain copy.
        move_padded(GM_TO_L1, l1, source, 1, channels.size * source.itemsize)

    def multiply(self, result: rt.LocalTensor, step: StepOperands, first: bool, table: rt.LocalTensor | None) -> None:
        """With `first` the result starts from zero, and with a `table` from the bias."""
        params = rt.MmadParams(round_up(step.m, FRACTAL_SIDE), step.n, step.k, first)
        rt.mmad(result, step.input, step.weights, params, table)

    def write(self, result: rt.LocalTensor, depth: int, m: Span, n: Span) -> None:
        layer = self.layer
        channel = self.group * layer.cout_opt + n.start
        block = (self.item * layer.do + depth) * ceil_div(layer.cout, layer.c0) + channel // layer.c0
        params = rt.FixpipeParams(n.size, m.size, round_up(m.size, FRACTAL_SIDE), layer.pixels, nz2nd=False)
        rt.fixpipe(self.gm["y"][(block * layer.pixels + m.start) * layer.c0], result, params)


def _copy_runs(l1: rt.LocalTensor, source: rt.GlobalTensor, runs: int, blocks: int, stride: int) -> None:
    """`runs` runs of `blocks` 32-byte blocks, which start `stride` blocks apart, laid end to end."""
    lanes, length, most_runs = BLOCK_BYTES // l1.itemsize, blocks * BLOCK_BYTES, BLOCK_FIELDS["block_count"].most
    for first in range(0, runs, most_runs):
        dst, src, count = l1[first * blocks * lanes], source[first * stride * lanes], min(runs - first, most_runs)
        move_blocks(GM_TO_L1, dst, src, count, length, stride * BLOCK_BYTES, length)
