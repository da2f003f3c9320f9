"""FillV2 as it is built."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.errors import FormatError
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.structs import Struct
from ascend_lab.kernels.base.vendor import LackError, Reading, VendorOperator, VendorRecord, require_same
from ascend_lab.kernels.fill.problem import Fill
from ascend_lab.kernels.streaming.tiling import StreamTiling

_LAYOUT = np.dtype([
    ("smallCoreDataNum", "<i8"), ("bigCoreDataNum", "<i8"), ("finalBigTileNum", "<i8"), ("finalSmallTileNum", "<i8"),
    ("tileDataNum", "<i8"), ("smallTailDataNum", "<i8"), ("bigTailDataNum", "<i8"), ("tailBlockNum", "<i8"),
], align=True)  # fmt: skip
STRUCT = Struct("FillV2TilingData", _LAYOUT)


class FillOperator(VendorOperator[Kernel[Fill, StreamTiling], Fill, StreamTiling]):
    name, structs, is_mixed, output = "fill_v2", {"operator": STRUCT}, False, "x_out"
    tiling_keywords, problem_keywords = ("block_dim",), ("shape", "dtype", "value")
    built_in = ("buffers",)

    def fields(self, kernel: Kernel[Fill, StreamTiling], tiling: StreamTiling) -> dict[str, int]:
        record = kernel.planner.to_record(tiling)
        return record | {"blockDim": tiling.block_dim, "tilingKey": 0, "workspaceBytes": record["workspace_bytes"]}

    def as_built(self, tiling: StreamTiling) -> StreamTiling:
        return tiling.replace(buffers=2)

    def read_problem(self, record: VendorRecord, given: Mapping[str, Any]) -> Reading:
        unit = _unit(record)
        blocks = given.get("block_dim", record["tailBlockNum"] + 1)
        shape = max(blocks * record["smallCoreDataNum"] + record["tailBlockNum"] * unit, 0)
        stand_ins: dict[str, Any] = {"shape": shape, "dtype": "float16" if unit == 16 else "float32"}
        problem = Fill(**stand_ins | {name: given[name] for name in self.problem_keywords if name in given})
        missing = tuple(name for name in ("shape", "dtype") if name not in given)
        return Reading(problem, missing, "shape" in missing and "block_dim" not in given, "shape" in missing)

    def read_tiling(self, problem: Fill, record: VendorRecord, given: Mapping[str, int]) -> StreamTiling:
        unit, y = _unit(record), problem.outputs["y"]
        require_same({"element size": 32 // unit}, {"element size": y.itemsize})
        blocks, each = ceil_div(y.size, unit), record["smallCoreDataNum"] // unit
        if blocks and not each and "block_dim" not in given:
            raise LackError(
                "With idle cores the record does not show the count of blocks. Give block_dim=.", "block_dim"
            )
        block_dim = given.get("block_dim", max((blocks - record["tailBlockNum"]) // max(each, 1), 1))
        small, big_cores = divmod(blocks, max(block_dim, 1))
        require_same(record, {"smallCoreDataNum": small * unit, "tailBlockNum": big_cores})
        return StreamTiling(block_dim=block_dim, tile_length=record["tileDataNum"])

    def arguments(self, problem: Fill, inputs: Mapping[str, Array]) -> dict[str, Array | None]:
        y = problem.outputs["y"]
        return {"x": np.zeros(y.shape, y.numpy_dtype), "fill_value": problem.stored_value}


def _unit(record: VendorRecord) -> int:
    unit = (record["bigCoreDataNum"] - record["smallCoreDataNum"]) % 2**32
    if unit not in (8, 16) or record["tileDataNum"] <= 0 or min(record.values()) < 0:
        raise FormatError("It has the length of a FillV2TilingData, but not its values.")
    return unit
