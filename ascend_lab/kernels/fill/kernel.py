"""FillV2's kernel."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from ascend_lab import runtime as rt
from ascend_lab._util.jit import Array
from ascend_lab.findings import Finding
from ascend_lab.kernels.fill.operator import STRUCT
from ascend_lab.kernels.fill.problem import Fill
from ascend_lab.kernels.streaming.kernel import StreamKernel, TileCall
from ascend_lab.kernels.streaming.rules import Rule
from ascend_lab.kernels.streaming.split import BLOCK_BYTES, Stream, block_range
from ascend_lab.kernels.streaming.tiling import StreamTiling
from ascend_lab.kernels.tensors.spec import arguments_of
from ascend_lab.runtime.launch import Argument, Program


class FillKernel(StreamKernel[Fill]):
    tolerated_rules = ("out_of_bounds_write", "pipe_race")

    @cached_property
    def stream(self) -> Stream:
        return Stream(
            elements=self.y.size,
            unit=BLOCK_BYTES // self.y.itemsize,
            inputs=0,
            in_bytes=0,
            out_bytes=self.y.itemsize,
            queued_bytes=self.y.itemsize,
            scratch_bytes=0,
            queues=1,
            cores=self.cores,
            ub_bytes=self._whole_ub_bytes,
            scalar_reads=1,  # the value
            writes_whole_blocks=True,
            has_32_bit_offsets=True,
            stores_wait_for_compute=False,  # its queue is VECIN, which has no V_MTE3 event
        )

    @property
    def tile_calls(self) -> Sequence[TileCall]:
        return [TileCall("Duplicate", self.stream.out_bytes)]

    def explain_rule(self, rule: Rule, tiling: StreamTiling) -> str:
        if rule != Rule.OFFSET_OVERFLOW:
            return super().explain_rule(rule, tiling)
        return (
            f"The kernel keeps offsets in 32 bits, and {self.y.size} elements pass 2**32: some cores would write near "
            "the start and leave their own range unfilled. Fill the tensor in parts."
        )

    def findings(self, tiling: StreamTiling) -> Iterator[Finding]:
        yield from super().findings(tiling)
        stream = self.stream
        if extra := -stream.elements % stream.unit:
            yield Finding(
                "warning",
                "out_of_bounds_write",
                f"FillV2 writes whole 32-byte blocks, so {extra * stream.out_bytes} B past the tensor's end. That "
                f"harms a neighbour if the tensor is a slice; {stream.elements + extra} elements would not.",
            )
        if self.y.size:
            yield Finding(
                "warning",
                "pipe_race",
                "FillV2 keeps its tile in a VECIN queue, so no V_MTE3 event orders the fill before the copy-out, and "
                "each buffer's first use can send stale data. A VECOUT queue would give that event.",
            )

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
