"""DataCopy, and its form for blocks of bytes."""

import operator
from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab.hardware.vector_costs import BLOCK_BYTES, REPEAT_BYTES
from ascend_lab.runtime.architecture import MTE1, MTE2, MTE3, V
from ascend_lab.runtime.instructions.copies.copy_modes import atomic_access, store
from ascend_lab.runtime.instructions.copies.copy_params import DataCopyExtParams, DataCopyParams, Nd2NzParams
from ascend_lab.runtime.instructions.copies.forms import refuse_path, whole_blocks
from ascend_lab.runtime.instructions.copies.leftovers import note_written
from ascend_lab.runtime.instructions.copies.matrix_copies import copy_bias, copy_matrices
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.known_values import is_known, learn
from ascend_lab.runtime.launch_log import READ, WRITE, Kind, define
from ascend_lab.runtime.tensor import Tensor


class CopyPath(NamedTuple):
    form: Operation
    op: int
    pipe: int


def path_of(form: Operation, kind: Kind, pipe: int) -> CopyPath:
    return CopyPath(form, define(form.name, kind), pipe)


_PLAIN = Operation("DataCopy")
GM_TO_L1 = path_of(_PLAIN, Kind.GM_TO_L1, MTE2)
_PATHS = {
    ("GM", "UB"): path_of(_PLAIN, Kind.GM_TO_UB, MTE2),
    ("UB", "GM"): path_of(_PLAIN, Kind.UB_TO_GM, MTE3),
    ("GM", "L1"): GM_TO_L1,
    ("L1", "GM"): path_of(Operation("DataCopy from L1 to GM"), Kind.UB_TO_GM, MTE3),
    ("UB", "UB"): path_of(Operation("DataCopy within UB"), Kind.VECTOR, V),
    ("UB", "L1"): path_of(_PLAIN, Kind.TO_L0B, MTE3),  # these two have L1-to-L0B's rate in the platform files
    ("L1", "UB"): path_of(Operation("DataCopy from L1 to UB"), Kind.TO_L0B, MTE1),
}
BLOCK_FIELDS = _PLAIN.row.fields["910B"]
_MOST_BLOCK_BYTES = BLOCK_FIELDS["block_len"].most * BLOCK_BYTES


def data_copy(dst: Tensor, src: Tensor, size: int | DataCopyParams | Nd2NzParams | tuple[int, ...]) -> None:
    """AscendC's `DataCopy`: copies whole 32-byte blocks. The two tensors' memories decide which pipe does it.

    Args:
        dst: Where the data go.
        src: Where they come from. It has the dtype of `dst`, unless that is the bias table.
        size: A count of elements, or `DataCopyParams` for blocks with gaps, or `Nd2NzParams` for a matrix that goes
            into the cube's NZ layout. A plain tuple stands for either, in AscendC's order.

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
    if type(size) is not int and type(size) is not DataCopyParams:  # those two are nearly every call
        if type(size) is tuple:
            size = Nd2NzParams(*size) if len(size) == len(Nd2NzParams._fields) else DataCopyParams(*size)
        if isinstance(size, Nd2NzParams):
            return copy_matrices(dst, src, size)
        if isinstance(size, DataCopyExtParams):
            fix = "Call data_copy_pad, or give DataCopyParams, whose block_len counts 32-byte blocks."
            dst.core.fault("misuse", f"DataCopy does not take DataCopyExtParams. {fix}")
    memories = (src.buffer.space.memory, dst.buffer.space.memory)
    path = _PATHS.get(memories)
    if path is None:
        if memories == ("L1", "BT"):
            return copy_bias(dst, src, size)
        refuse_path("DataCopy", dst, src, device_has_it=memories == ("L0C", "UB") and dst.core.arch.number < 220)
    form = path.form
    form.check_operands(dst, src)
    if (dst.address % src.itemsize or src.address % src.itemsize) and set(memories) == {"GM", "UB"}:
        message = f"DataCopy needs addresses that are multiples of an element's {src.itemsize} B. Use data_copy_pad."
        dst.core.log.report("error", "misaligned", message)
    if isinstance(size, tuple):
        count, blocks, src_gap, dst_gap = size
        if count == 1 and (src_gap or dst_gap):  # a single block has no use for them
            size, src_gap, dst_gap = DataCopyParams(1, blocks), 0, 0
        form.check_struct(dst.core, size)
        length = blocks * BLOCK_BYTES
    else:
        count, length, src_gap, dst_gap = 1, operator.index(size) * src.itemsize, 0, 0
        if length % BLOCK_BYTES or not 0 <= length <= _MOST_BLOCK_BYTES:
            length = BLOCK_BYTES * whole_blocks("DataCopy", src, size, BLOCK_BYTES, "Use data_copy_pad.")
            form.check_fields(dst.core, ["block_len"], [length // BLOCK_BYTES])
    if count and length:
        move_blocks(path, dst, src, count, length, length + src_gap * BLOCK_BYTES, length + dst_gap * BLOCK_BYTES)
    return None


def move_blocks(
    path: CopyPath, dst: Tensor, src: Tensor, count: int, length: int, src_stride: int, dst_stride: int
) -> None:
    """One copy, whose fields are not checked. The length and the strides count bytes."""
    core, (form, op, pipe), memory = dst.core, path, dst.buffer.space.memory
    access = atomic_access(dst) if core.modes.atomic and memory == "GM" else WRITE
    core.touch(src, length, READ, count, src_stride)
    core.touch(dst, length, access, count, dst_stride)
    if memory == "L1":
        note_written(dst, length, count, dst_stride)
    if pipe == V:
        _check_overlap(form, dst, src, count, length, src_stride, dst_stride)
        core.issue(op, pipe, count * length // src.itemsize, 1, ceil_div(count * length, REPEAT_BYTES))
        core.move(lambda: np.copyto(dst.rows(count, length, dst_stride), src.rows(count, length, src_stride)))
        return
    core.issue(op, pipe, count * length)
    if core.values:
        data = src.rows(count, length, src_stride)
        store(core, dst.rows(count, length, dst_stride), data, access)
    elif memory == "UB" and src.buffer.space.known is not None:
        carry_known(dst, src, count, length, src_stride, dst_stride)


def carry_known(dst: Tensor, src: Tensor, count: int, length: int, src_stride: int, dst_stride: int) -> None:
    """In a run without values: brings those of an index tensor along into UB."""
    if is_known(src.buffer.space, src.address, length, count, src_stride):
        dst.rows(count, length, dst_stride)[:] = src.rows(count, length, src_stride)
        learn(dst.buffer.space, dst.address, length, count, dst_stride)


def _check_overlap(
    form: Operation, dst: Tensor, src: Tensor, count: int, length: int, src_stride: int, dst_stride: int
) -> None:
    """Blocks may lie in each other's gaps, and a block may be copied onto itself."""
    if count == 1 or src_stride == dst_stride == length:
        return form.check_overlap(dst, count * length, src, count * length)
    if dst.address >= src.address + count * src_stride or src.address >= dst.address + count * dst_stride:
        return None
    steps = np.arange(count)
    targets, sources = dst.address + steps * dst_stride, src.address + steps * src_stride
    met = np.searchsorted(sources, targets + length) - np.searchsorted(sources, targets - length, "right")
    if (clashes := np.flatnonzero((met > 0) & (targets != sources))).size:
        form.report_overlap(
            dst, f"its block {clashes[0]} lands on its source. Use the very same bytes, or separate ones."
        )
    return None
