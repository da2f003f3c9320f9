"""DataCopy and DataCopyPad."""

import operator
from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab.runtime.architecture import MTE1, MTE2, MTE3, V
from ascend_lab.runtime.log import ATOMIC, READ, WRITE, Kind, define
from ascend_lab.runtime.tensor import Tensor

BLOCK_BYTES = 32
# The limits of the instructions' fields, from the AscendC manual.
MAX_BLOCK_COUNT = 4095
_MAX_BLOCK_LEN = 65535  # of DataCopy, in 32-byte blocks
_MAX_PAD_BLOCK_BYTES = 2**21 - 1

_PATHS = {
    ("GM", "UB"): (MTE2, Kind.GM_TO_UB),
    ("UB", "GM"): (MTE3, Kind.UB_TO_GM),
    ("GM", "L1"): (MTE2, Kind.GM_TO_L1),
    ("UB", "UB"): (V, Kind.VECTOR),
    ("UB", "L1"): (MTE3, Kind.TO_L0B),  # these two have L1-to-L0B's rate in the platform files
    ("L1", "UB"): (MTE1, Kind.TO_L0B),
}
_OPS = {
    (name, *path): (define(name, kind), pipe)
    for name in ("DataCopy", "DataCopyPad")
    for path, (pipe, kind) in _PATHS.items()
}
_ND2NZ, _TO_BT = define("DataCopy", Kind.GM_TO_L1_ND2NZ), define("DataCopy", Kind.TO_BT)


class DataCopyParams(NamedTuple):
    """The length and the gaps between blocks count 32-byte blocks."""

    block_count: int
    block_len: int
    src_stride: int = 0
    dst_stride: int = 0


class DataCopyExtParams(NamedTuple):
    """`block_len` is bytes. A gap is bytes in global memory, and 32-byte blocks on the chip."""

    block_count: int
    block_len: int
    src_stride: int = 0
    dst_stride: int = 0


class DataCopyPadExtParams(NamedTuple):
    """The paddings count elements."""

    is_pad: bool = False
    left_padding: int = 0
    right_padding: int = 0
    padding_value: float = 0


_NO_PADDING = DataCopyPadExtParams()


class Nd2NzParams(NamedTuple):
    """One matrix of `n_value` rows and `d_value` columns, whose rows are `src_d_value` elements apart.

    It lands as 32-byte-wide strips, `dst_nz_c0_stride` rows apart, with the last strip padded with zeros.
    """

    n_value: int
    d_value: int
    src_d_value: int
    dst_nz_c0_stride: int


def data_copy(dst: Tensor, src: Tensor, size: int | DataCopyParams | Nd2NzParams) -> None:
    """AscendC's `DataCopy`: copies whole 32-byte blocks. The two tensors' memories decide which pipe does it.

    Args:
        dst: Where the data go.
        src: Where they come from. It has the dtype of `dst`, unless that is the bias table.
        size: A count of elements, or `DataCopyParams` for blocks with gaps, or `Nd2NzParams` for a matrix that goes
            into the cube's NZ layout.

    Example:
        >>> import ascend_lab as al
        >>> from ascend_lab import runtime as rt
        >>> @al.kernel(outputs=lambda x: {"y": x}, reference=lambda x: {"y": x})
        ... def through_ub(core, x, y):
        ...     pipe, buffer = rt.TPipe(core), rt.TBuf()
        ...     pipe.init_buffer(buffer, x.size * x.itemsize)
        ...     tile = buffer.get(x.dtype)
        ...     rt.data_copy(tile, x, x.size)
        ...     pipe.fence("MTE2_MTE3")  # the store waits for the load
        ...     rt.data_copy(y, tile, x.size)
        >>> al.verify(through_ub.problem(x=al.TensorSpec((256,), "float16")), "910B2").passed
        True
    """
    core = dst.core
    if isinstance(size, Nd2NzParams):
        return _nd_to_nz(dst, src, size)
    if isinstance(size, DataCopyParams):
        count, blocks, src_gap, dst_gap = size
        if not (1 <= count <= MAX_BLOCK_COUNT and 1 <= blocks <= _MAX_BLOCK_LEN and min(src_gap, dst_gap) >= 0):
            limits = f"1 to {MAX_BLOCK_COUNT} blocks of 1 to {_MAX_BLOCK_LEN} × 32 B"
            core.fault("field_limit", f"DataCopy takes {limits}, not {size}.")
        length = blocks * BLOCK_BYTES
        return _move(
            "DataCopy", dst, src, count, length, length + src_gap * BLOCK_BYTES, length + dst_gap * BLOCK_BYTES
        )
    if dst.buffer.space.memory == "BT":
        return _to_bias_table(dst, src, size)
    length = operator.index(size) * src.itemsize
    if length % BLOCK_BYTES or length <= 0:
        if length < 0:
            core.fault("misuse", f"DataCopy of {size} elements.")
        moved = length // BLOCK_BYTES * BLOCK_BYTES
        message = (
            f"DataCopy of bytes 0 to {length} from {src.buffer.name} to {dst.buffer.name} is not whole 32-byte blocks, "
            f"so a device moves only {moved} B. Use data_copy_pad."
        )
        if moved < length:
            core.log.report("error", "misaligned", message)
        length = moved
    return _move("DataCopy", dst, src, 1, length, length, length) if length else None


def data_copy_pad(dst: Tensor, src: Tensor, params: DataCopyExtParams, pad: DataCopyPadExtParams | None = None) -> None:
    """AscendC's `DataCopyPad`: copies exact byte counts.

    On the chip each block starts on a 32-byte boundary, and is padded to the next.

    Args:
        dst: Where the data go.
        src: Where they come from. It has the dtype of `dst`.
        params: How many blocks, their length in bytes, and the gaps between them.
        pad: What to put on each side of a block, in a copy from global memory.
    """
    core, (count, length, src_gap, dst_gap), size = dst.core, params, src.itemsize
    is_pad, left, right, value = pad or _NO_PADDING
    if core.arch.number not in (220, 300):
        core.fault("misuse", f"Arch {core.arch.number} has no DataCopyPad.")
    within_limits = 0 <= count <= MAX_BLOCK_COUNT and 0 <= length <= _MAX_PAD_BLOCK_BYTES
    if not (within_limits and src_gap >= 0 and dst_gap >= 0) or length % size:
        core.fault(
            "field_limit",
            f"DataCopyPad takes 0 to {MAX_BLOCK_COUNT} blocks of whole elements, under 2 MiB each, not {params}.",
        )
    if pad and (not 0 <= min(left, right) <= max(left, right) <= BLOCK_BYTES // size or (size == 8 and value)):
        core.fault("field_limit", f"A padding is at most 32 B, and of value 0 for 8-byte types, not {pad}.")
    if not (count and length):
        return None
    if src.buffer.space.memory != "GM":
        return _move("DataCopyPad", dst, src, count, length, round_up(length, 32) + 32 * src_gap, length + dst_gap)

    occupied = round_up(length + (left + right) * size, BLOCK_BYTES)
    src_stride, dst_stride = length + src_gap, occupied + BLOCK_BYTES * dst_gap
    op, pipe = _op("DataCopyPad", dst, src)
    core.touch(src, length, READ, count, src_stride)
    core.touch(dst, occupied, WRITE, count, dst_stride)
    core.issue(op, pipe, count * length)
    if core.values:
        data, blocks = src.rows(count, length, src_stride), dst.rows(count, occupied, dst_stride)
        filler = (value if is_pad else core.modes.pad_value) if left or right else data[:, :1]
        blocks[:] = np.frombuffer(b"\xff" * size, dst.dtype) if filler is None else filler
        blocks[:, left : left + length // size] = data
    return None


def _op(name: str, dst: Tensor, src: Tensor) -> tuple[int, int]:
    found = _OPS.get((name, src.buffer.space.memory, dst.buffer.space.memory))
    if found is None:
        dst.core.fault(
            "misuse", f"{name} has no path from {src.buffer.name} in {src.memory} to {dst.buffer.name} in {dst.memory}."
        )
    if dst.dtype != src.dtype:
        dst.core.fault(
            "misuse", f"{name} does not convert: {src.buffer.name} is {src.dtype} and {dst.buffer.name} is {dst.dtype}."
        )
    return found


def _move(name: str, dst: Tensor, src: Tensor, count: int, length: int, src_stride: int, dst_stride: int) -> None:
    core, (op, pipe) = dst.core, _op(name, dst, src)
    adds = core.modes.atomic_add and dst.memory == "GM"
    core.touch(src, length, READ, count, src_stride)
    core.touch(dst, length, ATOMIC if adds else WRITE, count, dst_stride)
    if pipe == V:
        core.issue(op, pipe, count * length // src.itemsize, 1, ceil_div(count * length, 256))
    else:
        core.issue(op, pipe, count * length)
    if core.values:
        data = src.rows(count, length, src_stride)
        target = dst.rows(count, length, dst_stride)
        target[:] = target + data if adds else data


def _nd_to_nz(dst: Tensor, src: Tensor, params: Nd2NzParams) -> None:
    core, (rows, columns, src_columns, dst_rows), size = dst.core, params, src.itemsize
    if (src.memory, dst.memory) != ("GM", "L1") or min(rows, columns) < 1 or dst_rows < rows:
        core.fault("misuse", f"An ND-to-NZ copy goes from global memory to L1, with room for its rows, not {params}.")
    strips = ceil_div(columns * size, BLOCK_BYTES)
    core.touch(src, columns * size, READ, rows, src_columns * size)
    core.touch(dst, rows * BLOCK_BYTES, WRITE, strips, dst_rows * BLOCK_BYTES)
    core.issue(_ND2NZ, MTE2, rows * columns * size)
    if core.values:
        padded = np.zeros((rows, strips * BLOCK_BYTES // size), src.dtype)
        padded[:, :columns] = src.rows(rows, columns * size, src_columns * size)
        by_strip = padded.reshape(rows, strips, -1).transpose(1, 0, 2).reshape(strips, -1)
        dst.rows(strips, rows * BLOCK_BYTES, dst_rows * BLOCK_BYTES)[:] = by_strip


def _to_bias_table(dst: Tensor, src: Tensor, count: int) -> None:
    """Widens `count` values to the table's type. The transfer is of whole 64-byte lines."""
    core, padded = dst.core, round_up(count, 16)
    core.touch(src, count * src.itemsize, READ)
    core.touch(dst, padded * dst.itemsize, WRITE)
    core.issue(_TO_BT, MTE1, round_up(padded * src.itemsize, 64))
    if core.values:
        dst.array(padded)[:] = np.pad(src.array(count).astype(dst.dtype), (0, padded - count))
