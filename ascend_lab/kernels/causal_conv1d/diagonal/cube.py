"""The cube core of a cube block: the sums of each tile, as matrix products.

Load3D lays the taps' rows of 16 channels side by side. They are multiplied by the taps' diagonal matrices, which lie
one below the other. So one Mmad gives the sums of 16 channels for a whole tile.
"""

from collections.abc import Iterable

from ascend_lab import runtime as rt
from ascend_lab._util.integers import round_up
from ascend_lab.kernels.causal_conv1d.blocked.tiling import CallShape
from ascend_lab.kernels.causal_conv1d.diagonal.hand_over import FULL, READY, HandOver, new_queue, passed_on
from ascend_lab.kernels.causal_conv1d.diagonal.tiles import CubeTile, sources_of
from ascend_lab.kernels.causal_conv1d.diagonal.tiling import GROUP, SUM_CHANNELS, TILE_CHANNELS, TILE_ROWS

_L0A_BUFFERS = 2


class CubeSide:
    def __init__(self, shape: CallShape, hand_over: HandOver, step_cycles: float) -> None:
        """`step_cycles` is the scalar unit's work for a load and its Mmad. A copy is charged the same."""
        self.shape, self.hand_over, self.step_cycles = shape, hand_over, step_cycles
        self.core, self.gm, self.dtype = hand_over.core, hand_over.gm, hand_over.gm["x"].dtype
        self.k = (shape.history + 1) * GROUP
        pipe, matrices_bytes = rt.TPipe(self.core), 2 * self.k * TILE_CHANNELS
        self.tiles_l1 = new_queue(pipe, rt.A1, "tileL1", 3, 2 * (shape.history + TILE_ROWS) * TILE_CHANNELS)
        self.matrices_l1 = new_queue(pipe, rt.B1, "matrixL1", 1, matrices_bytes)
        self.matrices_l0 = new_queue(pipe, rt.B2, "matrixL0", 1, matrices_bytes)
        self.bias_l1 = new_queue(pipe, rt.C1, "biasL1", 1, 4 * TILE_CHANNELS)
        self.bias_table = new_queue(pipe, rt.C2, "biasBT", 1, 4 * TILE_CHANNELS)
        self.sums = new_queue(pipe, rt.CO1, "sumL0", 2, 4 * TILE_ROWS * SUM_CHANNELS)
        self.matrices: rt.LocalTensor | None = None
        self.bias: rt.LocalTensor | None = None

        # L0A goes round for every Mmad, so it has plain flags. A queue would cost the scalar unit twice as much.
        pipe.init_buffer(operands := rt.TBuf(rt.A2, name="tileL0"), _L0A_BUFFERS * 2 * TILE_ROWS * self.k)
        self.operands = operands.get(self.dtype)
        self.free_ids = [pipe.alloc_event_id("M_MTE1") for _ in range(_L0A_BUFFERS)]
        self.filled_ids = [pipe.alloc_event_id("MTE1_M") for _ in range(_L0A_BUFFERS)]

    def run(self, tiles: Iterable[CubeTile]) -> None:
        for event_id in self.free_ids:
            rt.set_flag("M_MTE1", event_id)
        for turn, tile in enumerate(tiles):
            rt.cross_core_wait_flag(READY)
            if self.hand_over.is_finite(turn):
                if tile.has_new_weights:
                    self._load_weights(tile.channels, turn)
                rows = self._load_tile(tile)
                for channel in range(0, tile.channels, SUM_CHANNELS):
                    self._sum_channels(tile, rows, range(channel, min(channel + SUM_CHANNELS, tile.channels)), turn)
                self.tiles_l1.free_tensor(rows)
            rt.cross_core_set_flag(FULL, mode_id=2, pipe="FIX")
        self._free_weights()
        for event_id in self.free_ids:
            rt.wait_flag("M_MTE1", event_id)

    def _load_weights(self, channels: int, turn: int) -> None:
        self._free_weights()
        staged, matrices = self.matrices_l1.alloc_tensor(self.dtype), self.matrices_l0.alloc_tensor(self.dtype)
        rt.data_copy(staged, self.hand_over.slot("matrices", turn), self.k * channels)
        fractals = rt.LoadData2DParams(repeat_times=self.k * channels // GROUP**2)
        rt.load_data(matrices, passed_on(self.matrices_l1, staged), fractals)
        self.matrices_l1.free_tensor(staged)
        self.matrices = passed_on(self.matrices_l0, matrices)
        if self.shape.has_bias:
            staged, bias = self.bias_l1.alloc_tensor("float32"), self.bias_table.alloc_tensor("float32")
            rt.data_copy(staged, self.hand_over.slot("biases", turn), channels)
            rt.data_copy(bias, passed_on(self.bias_l1, staged), channels)
            self.bias_l1.free_tensor(staged)
            self.bias = passed_on(self.bias_table, bias)

    def _free_weights(self) -> None:
        for queue, tensor in ((self.matrices_l0, self.matrices), (self.bias_table, self.bias)):
            if tensor is not None:
                queue.free_tensor(tensor)

    def _load_tile(self, tile: CubeTile) -> rt.LocalTensor:
        """In L1, each group of channels has all the tile's rows together."""
        rows, dim, height = self.tiles_l1.alloc_tensor(self.dtype), self.shape.dim, self.shape.history + tile.rows
        for run in tile.runs:
            for row, count, tensor, first_row in sources_of(run, self.shape.history):
                self.core.spend_scalar(self.step_cycles)
                if tensor is None:
                    zeros = rt.InitConstValueParams(tile.channels // GROUP, count, height - count, 0)
                    rt.init_const_value(rows[row * GROUP], zeros)
                else:
                    source = self.gm[tensor][first_row * dim + tile.first_channel]
                    rt.data_copy(rows[row * GROUP], source, rt.Nd2NzParams(count, tile.channels, dim, height))
        return passed_on(self.tiles_l1, rows)

    def _sum_channels(self, tile: CubeTile, rows: rt.LocalTensor, channels: range, turn: int) -> None:
        """Their sums go out as a matrix of their own, so that the write has no gaps."""
        assert self.matrices is not None
        sums, padded_rows, taps = self.sums.alloc_tensor("float32"), round_up(tile.rows, GROUP), self.k // GROUP
        m = max(tile.rows, 2)  # with 1, Mmad would not read fractals. Load3D then pads a second row with zeros
        padding, height = (0, m - tile.rows, 0, 0), self.shape.history + tile.rows
        image = rt.LoadData3DParamsV2(padding, 1, height, self.k, m, filter_w=taps, channel_size=tile.channels)
        product = rt.MmadParams(m, GROUP, self.k)
        for channel in channels[::GROUP]:
            number = channel // GROUP % _L0A_BUFFERS
            operand = self.operands[number * TILE_ROWS * self.k]
            self.core.spend_scalar(self.step_cycles)
            rt.wait_flag("M_MTE1", self.free_ids[number])
            rt.load_data(operand, rows, image._replace(k_start_pt=channel * taps))
            self.core.fence("MTE1_M", self.filled_ids[number])
            result = sums[(channel - channels.start) * padded_rows]
            bias = None if self.bias is None else self.bias[channel]
            rt.mmad(result, operand, self.matrices[channel * self.k], product, bias)
            rt.set_flag("M_MTE1", self.free_ids[number])
        target = self.hand_over.slot("sums", turn)[channels.start * TILE_ROWS]
        as_rows = rt.FixpipeParams(len(channels), tile.rows, padded_rows, len(channels))
        rt.fixpipe(target, passed_on(self.sums, sums), as_rows)
        self.sums.free_tensor(sums)
