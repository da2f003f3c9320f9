"""What FillV2 adds to the streaming parts: its tiler, its record, its buffer and its values."""

from collections.abc import Collection, Mapping

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.scores import BufferUse
from ascend_lab.kernels.fill.kernel import FillKernel
from ascend_lab.kernels.streaming.compute import StreamCompute
from ascend_lab.kernels.streaming.counts import StreamCounts
from ascend_lab.kernels.streaming.planner import StreamPlanner
from ascend_lab.kernels.streaming.tiling import StreamTiling
from ascend_lab.kernels.tensors.spec import Region, region_shape, unwritten

_UB_BYTES_PER_BLOCK = 192  # the tiler budgets for three double-buffered tensors, and the kernel has one
_WORKSPACE_BYTES = 32 * 2**20  # the tiler asks for 16 MiB, and adds the platform library's 16 MiB


class FillPlanner(StreamPlanner[FillKernel]):
    is_vendors = True

    def vendor_tiling(self, bank: bool = True) -> StreamTiling:
        unit = self.kernel.stream.unit
        block_dim = max(1, min(self.kernel.cores, ceil_div(self.kernel.y.size, unit)))
        blocks_per_tile = max(1, self.kernel.chip.ub_bytes // _UB_BYTES_PER_BLOCK)
        return StreamTiling(block_dim=block_dim, tile_length=blocks_per_tile * unit)

    def to_record(self, tiling: StreamTiling) -> dict[str, int]:
        unit, tile = self.kernel.stream.unit, tiling.tile_length
        all_blocks = ceil_div(self.kernel.y.size, unit)
        blocks, big_cores = divmod(all_blocks, tiling.block_dim) if tiling.block_dim > 0 else (0, 0)
        record = {"block_dim": tiling.block_dim}
        for size, count in (("small", blocks * unit), ("big", (blocks + 1) * unit)):
            kept = count % 2**32  # the tiler holds this count in 32 bits
            rest = kept - count // tile * tile if tile > 0 else 0
            record[f"{size}CoreDataNum"], record[f"{size}TailDataNum"] = kept, rest if rest > 0 else tile
            record[f"final{size.capitalize()}TileNum"] = ceil_div(count, tile)
        record |= {"tileDataNum": tile, "tailBlockNum": big_cores, "workspace_bytes": _WORKSPACE_BYTES}
        return record | ({} if tiling.buffers == 2 else {"BUFFER_NUM": tiling.buffers})  # a constant of the kernel


class FillCounts(StreamCounts[FillKernel]):
    def buffers(self, tiling: StreamTiling) -> list[BufferUse]:
        size, live = self.kernel.stream.out_bytes, self.kernel.live_elements(tiling)
        return [BufferUse("inQueue", "UB", max(tiling.buffers, 0), tiling.tile_length * size, live * size)]


class FillCompute(StreamCompute[FillKernel]):
    def outputs(
        self, tiling: StreamTiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        y = unwritten(region_shape(region), self.kernel.y.numpy_dtype)
        for _, elements in self.flat_shares(tiling, cores, region):
            y.reshape(-1)[elements] = self.kernel.problem.stored_value
        return {"y": y}
