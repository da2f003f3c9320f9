"""The small kernels behind the rows of probes, copies and row-wise operators, written on the runtime and simulated."""

import json
from collections.abc import Callable, Iterator
from typing import Any

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab.errors import ProblemError

_SIDE = 128  # of a probe's matrices
Body = Callable[[rt.Core, rt.GlobalTensor, rt.GlobalTensor], None]


def _load(core: rt.Core, x: rt.GlobalTensor, count: int, size_bytes: int, converts: bool) -> None:
    elements = size_bytes // x.itemsize
    tile, rows = rt.local_tensor(rt.A1, 0, elements, x.dtype), elements // _SIDE
    for step in range(core.block_idx * count, (core.block_idx + 1) * count):
        rt.data_copy(tile, x[step * elements], rt.Nd2NzParams(rows, _SIDE, _SIDE, rows) if converts else elements)
        rt.pipe_barrier("MTE2")


def _multiply(core: rt.Core, x: rt.GlobalTensor, y: rt.GlobalTensor, mmads: int, writes: int, rows: int) -> None:
    elements, fractals = _SIDE * _SIDE, _SIDE // 16
    in_l1 = [rt.local_tensor(rt.A1, 2 * elements * index, elements, "half") for index in range(2)]
    in_l0 = [rt.local_tensor(position, 0, elements, "half") for position in (rt.A2, rt.B2)]
    result = rt.local_tensor(rt.CO1, 0, elements, "float")
    for index, tile in enumerate(in_l1):
        rt.data_copy(tile, x[(2 * core.block_idx + index) * elements], elements)
    core.fence("MTE2_MTE1", 0)
    for operand, tile in zip(in_l0, in_l1, strict=True):
        rt.load_data(operand, tile, rt.LoadData2DParamsV2(0, 0, fractals, fractals, fractals))
    core.fence("MTE1_M", 0)
    for _ in range(mmads):
        rt.mmad(result, in_l0[0], in_l0[1], rt.MmadParams(_SIDE, _SIDE, _SIDE))
    core.fence("M_FIX", 0)
    for step in range(core.block_idx * writes, (core.block_idx + 1) * writes):
        rt.fixpipe(y[step * rows * _SIDE], result, rt.FixpipeParams(_SIDE, rows, _SIDE, _SIDE))
        rt.pipe_barrier("FIX")


def _probe(op: str, given: dict[str, Any], blocks: int) -> tuple[Body, int, int]:
    """With the elements of its input and of its output."""
    count, size_bytes, matrices = given["count"], given.get("bytes", 0), 2 * blocks * _SIDE * _SIDE
    if op == "Empty":
        return lambda core, x, y: None, 1, 1
    if op == "Mmad":
        return lambda core, x, y: _multiply(core, x, y, count, 1, _SIDE), matrices, matrices
    elements = blocks * count * size_bytes // 2
    if op == "Fixpipe":
        return lambda core, x, y: _multiply(core, x, y, 1, count, size_bytes // (2 * _SIDE)), matrices, elements
    if op in ("CopyGmToL1", "CopyGmToL1Nd2Nz"):
        return lambda core, x, y: _load(core, x, count, size_bytes, op.endswith("Nz")), elements, 1
    raise ProblemError(f"The probe {op} is not modelled.", "not_modelled")


def _corners(core: rt.Core, given: dict[str, Any], tiling: dict[str, Any]) -> Iterator[tuple[int, int]]:
    """Of the tiles that a core reads, in order."""
    (rows, columns), (tile_rows, tile_columns), blocks = given["shape"], tiling["tile"], core.block_dim
    band_rows, slice_columns = ceil_div(rows, blocks), ceil_div(columns, tiling.get("column_slices", 1))
    first_band = core.block_idx if tiling.get("staggered") else 0
    bands = [(first_band + step) % blocks for step in range(blocks)]
    for left in range(0, columns, slice_columns):
        for band in bands if "staggered" in tiling else [core.block_idx] * given.get("passes", 1):
            for row in range(band * band_rows, min((band + 1) * band_rows, rows), tile_rows):
                for column in range(left, min(left + slice_columns, columns), tile_columns):
                    yield row, column


def _copy(core: rt.Core, x: rt.GlobalTensor, given: dict[str, Any], tiling: dict[str, Any]) -> None:
    (rows, columns), (tile_rows, tile_columns) = given["shape"], tiling["tile"]
    position = rt.A1 if core.kind == "cube" else rt.VECIN
    tile = rt.local_tensor(position, 0, tile_rows * round_up(tile_columns, 32 // x.itemsize), x.dtype)
    for row, column in _corners(core, given, tiling):
        height, width = min(tile_rows, rows - row), min(tile_columns, columns - column)
        if core.kind == "cube":
            rt.data_copy(tile, x[row * columns + column], rt.Nd2NzParams(height, width, columns, height))
        else:
            params = rt.DataCopyExtParams(height, width * x.itemsize, (columns - width) * x.itemsize)
            rt.data_copy_pad(tile, x[row * columns + column], params)


def _by_rows(core: rt.Core, x: rt.GlobalTensor, y: rt.GlobalTensor, rows: int, columns: int, op: str) -> None:
    pipe, inbox, outbox, holder = rt.TPipe(core), rt.TQue(rt.VECIN), rt.TQue(rt.VECOUT), rt.TBuf()
    length, share = round_up(columns, 16), ceil_div(rows, core.block_dim)
    for queue in (inbox, outbox):
        pipe.init_buffer(queue, 2, length * x.itemsize)
    pipe.init_buffer(holder, 12 * length)
    wide, work, number = (holder.get("float32")[index * length] for index in range(3))
    for row in range(core.block_idx * share, min((core.block_idx + 1) * share, rows)):
        tile = inbox.alloc_tensor(x.dtype)
        rt.data_copy_pad(tile, x[row * columns], rt.DataCopyExtParams(1, columns * x.itemsize))
        inbox.enque(tile)
        tile, result = inbox.deque(), outbox.alloc_tensor(y.dtype)
        if op == "Softmax":
            rt.cast(wide, tile, "CAST_NONE", columns)
            rt.reduce_max(number, wide, work, columns)
            rt.adds(wide, wide, -number.get_value(0), columns)
            rt.exp(wide, wide, columns)
            rt.reduce_sum(number, wide, work, columns)
            rt.muls(wide, wide, 1 / number.get_value(0), columns)
            rt.cast(result, wide, "CAST_NONE", columns)
        else:
            rt.reduce_sum(result, tile, work.reinterpret_cast(x.dtype), columns)
        outbox.enque(result)
        inbox.free_tensor(tile)
        result, written = outbox.deque(), columns if op == "Softmax" else 1
        rt.data_copy_pad(y[row * written], result, rt.DataCopyExtParams(1, written * y.itemsize))
        outbox.free_tensor(result)


def probe_us(row: Any, chip: al.Chip) -> float:
    """The predicted time of a row of `cube_probe`, `copy`, `softmax` or `reduce_sum`."""
    given, tiling = json.loads(row.problem), json.loads(row.tiling or "{}")
    if not (blocks := tiling.get("block_dim")) or (row.kernel == "copy" and "tile" not in tiling):
        raise ProblemError("The row states no tiling.", "not_modelled")
    body: Body
    if row.kernel == "cube_probe":
        body, read, written = _probe(row.op, given, blocks)
    elif row.kernel == "copy":
        body, read, written = lambda core, x, y: _copy(core, x, given, tiling), given["elements"], 1
    else:
        shape, read = (given["rows"], given["columns"]), given["elements"]
        body, written = lambda core, x, y: _by_rows(core, x, y, *shape, row.op), read

    @al.kernel(
        outputs=lambda x: {"y": al.TensorSpec((written,), row.dtype)},
        space={"block_dim": (blocks,)},
        core_kind="cube" if row.kernel == "cube_probe" or "L1" in row.op else "vector",
        tolerate="pipe_race",  # the copies use one buffer, and no waits
    )
    def timed(core: rt.Core, x: rt.GlobalTensor, y: rt.GlobalTensor, *, block_dim: int = blocks) -> None:
        body(core, x, y)

    result = al.analyze(timed.problem(x=al.TensorSpec((read,), row.dtype)), chip)
    if not result["legal"]:
        raise ProblemError(f"Its kernel is illegal: {result['reason'].item()}.", "not_modelled")
    return float(result["time_us"])
