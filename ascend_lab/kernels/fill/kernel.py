"""FillV2's kernel."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from ascend_lab import runtime as rt
from ascend_lab._util.jit import Array
from ascend_lab.kernels.fill.operator import STRUCT
from ascend_lab.kernels.fill.problem import Fill
from ascend_lab.kernels.streaming.kernel import StreamKernel, TileCall
from ascend_lab.kernels.streaming.scoring import Stream, block_range
from ascend_lab.kernels.streaming.tiling import StreamTiling
from ascend_lab.kernels.tensors.spec import arguments_of
from ascend_lab.runtime.launch import Argument, Program


class FillKernel(StreamKernel[Fill]):
    tolerated_rules = ("out_of_bounds_write", "pipe_race")

    @cached_property
    def stream(self) -> Stream:
        size = self.y.itemsize
        return Stream(self.y.size, 32 // size, 0, 0, size, size, 0, self.cores, self._whole_ub_bytes)

    @property
    def tile_calls(self) -> Sequence[TileCall]:
        return [TileCall("Duplicate", self.stream.out_bytes)]

    def program(self, tiling: StreamTiling, inputs: Mapping[str, Array] | None) -> Program:
        def fill_v2(core: rt.Core, y: rt.GlobalTensor, fill_value: rt.GlobalTensor) -> None:
            pipe, queue = rt.TPipe(core), rt.TQue(rt.VECIN, 2, name="inQueue")
            pipe.init_buffer(queue, tiling.buffers, tiling.tile_length * y.itemsize)
            value, (first, stop) = fill_value.get_value(0), block_range(self.stream, core.block_dim, core.block_idx)
            for start in range(first, stop, tiling.tile_length):
                count = min(tiling.tile_length, stop - start)
                queue.enque(queue.alloc_tensor(y.dtype))
                tile = queue.deque()
                rt.duplicate(tile, value, count)
                queue.enque(tile)
                tile = queue.deque()
                rt.data_copy(y[start], tile, count)
                queue.free_tensor(tile)

        value = {"fill_value": Argument((1,), self.y.numpy_dtype, True, self.problem.stored_value)}
        return Program(fill_v2, tiling.block_dim, arguments_of({}, self.problem.outputs, inputs) | value)

    @property
    def tiling_struct_bytes(self) -> int:
        return STRUCT.size
