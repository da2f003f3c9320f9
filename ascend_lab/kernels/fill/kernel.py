"""FillV2: its tiler, its record and its kernel."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property

from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.findings import Finding
from ascend_lab.kernels.base.scores import BufferUse
from ascend_lab.kernels.fill.operator import FillOperator
from ascend_lab.kernels.fill.problem import Fill
from ascend_lab.kernels.streaming.kernel import StreamKernel, StreamTiling, TileCall
from ascend_lab.kernels.streaming.scoring import Stream, block_range
from ascend_lab.kernels.tensors.spec import Region, arguments_of, region_shape, unwritten
from ascend_lab.runtime.launch import Argument, Program

_UB_BYTES_PER_BLOCK = 192  # the tiler budgets for three double-buffered tensors, and the kernel has one
_WORKSPACE_BYTES = 32 * 2**20


class FillKernel(StreamKernel[Fill]):
    title = "fill"
    vendor_revision = "hicann/ops-math c419332"
    stock = FillOperator()
    tolerated_rules = ("out_of_bounds_write", "pipe_race")

    @cached_property
    def stream(self) -> Stream:
        size = self.y.itemsize
        return Stream(self.y.size, 32 // size, 0, 0, size, size, 0, self.cores, self._whole_ub_bytes)

    @property
    def tile_calls(self) -> Sequence[TileCall]:
        return [TileCall("Duplicate", self.stream.out_bytes)]

    def vendor_tiling(self, bank: bool = True) -> StreamTiling:
        unit = self.stream.unit
        block_dim = max(1, min(self.cores, ceil_div(self.y.size, unit)))
        return StreamTiling(block_dim=block_dim, tile_length=max(1, self.chip.ub_bytes // _UB_BYTES_PER_BLOCK) * unit)

    def to_record(self, tiling: StreamTiling) -> dict[str, int]:
        unit, tile = self.stream.unit, tiling.tile_length
        blocks, big_cores = divmod(ceil_div(self.y.size, unit), tiling.block_dim) if tiling.block_dim > 0 else (0, 0)
        record = {"block_dim": tiling.block_dim}
        for size, count in (("small", blocks * unit), ("big", (blocks + 1) * unit)):
            kept = count % 2**32  # the tiler holds this count in 32 bits
            rest = kept - count // tile * tile if tile > 0 else 0
            record[f"{size}CoreDataNum"], record[f"{size}TailDataNum"] = kept, rest if rest > 0 else tile
            record[f"final{size.capitalize()}TileNum"] = ceil_div(count, tile)
        record |= {"tileDataNum": tile, "tailBlockNum": big_cores, "workspace_bytes": _WORKSPACE_BYTES}
        return record | ({} if tiling.buffers == 2 else {"BUFFER_NUM": tiling.buffers})  # a constant of the kernel

    def buffers(self, tiling: StreamTiling) -> list[BufferUse]:
        size = self.stream.out_bytes
        return [
            BufferUse(
                "inQueue", "UB", max(tiling.buffers, 0), tiling.tile_length * size, self.live_elements(tiling) * size
            )
        ]

    def findings(self, tiling: StreamTiling) -> Iterator[Finding]:
        yield from super().findings(tiling)
        if extra := -self.y.size % self.stream.unit:
            yield Finding(
                "warning",
                "out_of_bounds_write",
                f"FillV2 writes whole 32-byte blocks, so {extra * self.stream.out_bytes} B past the tensor's end. That "
                f"harms a neighbour if the tensor is a slice; {self.y.size + extra} elements would not.",
            )
        if self.y.size:
            yield Finding(
                "warning",
                "pipe_race",
                "FillV2 keeps its tile in a VECIN queue, so no V_MTE3 event orders the fill before the copy-out, and "
                "each buffer's first use can send stale data. A VECOUT queue would give that event.",
            )

    def compute(
        self, tiling: StreamTiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        y = unwritten(region_shape(region), self.y.numpy_dtype)
        for _, elements in self.flat_shares(tiling, cores, region):
            y.reshape(-1)[elements] = self.problem.stored_value
        return {"y": y}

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
