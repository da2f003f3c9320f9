"""The planner of a streaming kernel, less its first choice."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.planner import Planner
from ascend_lab.kernels.base.tiling import record_value
from ascend_lab.kernels.streaming.kernel import StreamKernelT
from ascend_lab.kernels.streaming.rules import MAX_BUFFERS
from ascend_lab.kernels.streaming.tiling import StreamTiling

# Our choices for the sliders and the default sweep. Other values are legal too.
_USEFUL_BUFFERS = range(1, 5)
_ROUND_LENGTHS = [step << power for power in range(6, 16) for step in (2, 3)]  # 128, 192, 256, 384 and so on


class StreamPlanner(Planner[StreamKernelT, StreamTiling]):
    def follow(self, start: StreamTiling, pinned: Collection[str], tilings: Array) -> None:
        stream = self.kernel.stream
        if "block_dim" not in pinned:
            tilings["block_dim"] = tilings["block_dim"].clip(1, self.kernel.cores)
        buffers = tilings["buffers"].clip(1, MAX_BUFFERS)
        if "tile_length" not in pinned:
            tile = np.minimum(tilings["tile_length"] // stream.unit * stream.unit, self.kernel.longest_tile(buffers))
            tilings["tile_length"] = np.maximum(tile, stream.unit)
        if "buffers" not in pinned:
            bytes_per_element = stream.ub_bytes // np.maximum(tilings["tile_length"], 1)
            fitting = (bytes_per_element - stream.scratch_bytes) // stream.queued_bytes
            tilings["buffers"] = np.where(fitting > 0, np.minimum(buffers, fitting), buffers)

    def useful_values(self, field: str, around: StreamTiling) -> Sequence[int]:
        if field == "block_dim":
            return range(1, self.kernel.cores + 1)
        if field != "tile_length":
            return _USEFUL_BUFFERS
        longest = min(self.kernel.longest_tile(1), max(round_up(self.kernel.y.size, 256), 1024))
        lengths = {*_ROUND_LENGTHS, self.kernel.longest_tile(max(around.buffers, 1))}
        return sorted(length for length in lengths if 0 < length <= longest)

    def sweep_axes(self, around: StreamTiling) -> dict[str, Sequence[int]]:
        blocks = sorted({ceil_div(self.kernel.cores * eighths, 8) for eighths in range(1, 9)})
        return {"tile_length": self.useful_values("tile_length", around)[-12:], "block_dim": blocks}

    @classmethod
    def from_record(cls, problem: Any, tiling_type: Any, record: Mapping[str, Any]) -> StreamTiling:
        block_dim, tile_length = record_value(record, "block_dim"), record_value(record, "tileDataNum")
        return StreamTiling(block_dim=block_dim, tile_length=tile_length, buffers=record_value(record, "BUFFER_NUM", 2))
