"""DataCopyPad."""

from typing import Any

import numpy as np

from ascend_lab._util.integers import round_up
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.architecture import MTE2, MTE3
from ascend_lab.runtime.instructions.copies.copy_modes import bytes_of
from ascend_lab.runtime.instructions.copies.copy_params import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
)
from ascend_lab.runtime.instructions.copies.data_copies import CopyPath, carry_known, move_blocks, path_of
from ascend_lab.runtime.instructions.copies.forms import refuse_path
from ascend_lab.runtime.instructions.copies.leftovers import note_written
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.launch_log import GARBAGE_BYTE, READ, WRITE, Kind
from ascend_lab.runtime.tensor import Tensor

_PATHS = {
    ("GM", "UB"): path_of(Operation("DataCopyPad to UB"), Kind.GM_TO_UB, MTE2),
    ("GM", "L1"): path_of(Operation("DataCopyPad to L1"), Kind.GM_TO_L1, MTE2),
    ("UB", "GM"): path_of(Operation("DataCopyPad to GM"), Kind.UB_TO_GM, MTE3),
}
_NARROW = Operation("DataCopyPad with DataCopyParams")
_Padding = DataCopyPadExtParams | DataCopyPadParams
_NO_PADDING = DataCopyPadExtParams()
_RANDOM_BYTES = np.full(8, GARBAGE_BYTE, np.uint8)


def data_copy_pad(
    dst: Tensor,
    src: Tensor,
    params: DataCopyExtParams | DataCopyParams | tuple[int, ...],
    pad: DataCopyPadExtParams | DataCopyPadParams | tuple[Any, ...] | None = None,
) -> None:
    """AscendC's `DataCopyPad`: copies exact byte counts, to or from global memory.

    On the chip each block starts on a 32-byte boundary, and is padded to the next.

    Args:
        dst: Where the data go.
        src: Where they come from. It has the dtype of `dst`.
        params: How many blocks, their length in bytes, and the gaps between them. A plain tuple stands for
            `DataCopyExtParams`.
        pad: What to put on each side of a block, in a copy from global memory.
    """
    core, size = dst.core, src.itemsize
    if core.arch.number not in (220, 300):
        core.fault("misuse", f"Arch {core.arch.number} has no DataCopyPad.")
    memories = (src.buffer.space.memory, dst.buffer.space.memory)
    path = _PATHS.get(memories) or refuse_path("DataCopyPad", dst, src, device_has_it=memories == ("UB", "L1"))
    path.form.check_operands(dst, src)
    is_narrow = type(params) is DataCopyParams
    if type(params) is tuple:
        params = DataCopyExtParams(*params)
    count, length, src_gap, dst_gap = params[:4]
    if count == 1 and (src_gap or dst_gap):  # a single block has no use for them
        params, src_gap, dst_gap = DataCopyExtParams(1, length), 0, 0
    (_NARROW if is_narrow else path.form).check_struct(core, params)
    if length % size:
        message = (
            f"DataCopyPad has block_len={length}, which is not whole elements of {size} B. The field counts bytes."
        )
        core.log.report("error", "field_limit", message)
        length -= length % size
    if not (count and length):
        return
    if path.pipe == MTE3:
        src_stride = round_up(length, BLOCK_BYTES) + BLOCK_BYTES * src_gap
        move_blocks(path, dst, src, count, length, src_stride, length + dst_gap)
    else:
        padding = _NO_PADDING if pad is None else _checked_padding(path.form, src, pad, is_narrow)
        move_padded(path, dst, src, count, length, src_gap, dst_gap, padding)


def _checked_padding(form: Operation, src: Tensor, pad: tuple[Any, ...], is_narrow: bool) -> _Padding:
    core, size = src.core, src.itemsize
    if not isinstance(pad, DataCopyPadExtParams | DataCopyPadParams):
        pad = DataCopyPadParams(*pad) if is_narrow else DataCopyPadExtParams(*pad)
    if isinstance(pad, DataCopyPadParams) != is_narrow:
        pairs = "DataCopyParams with DataCopyPadParams, or DataCopyExtParams with DataCopyPadExtParams"
        core.log.report("error", "misuse", f"DataCopyPad does not compile with this pair of structs. Give {pairs}.")
    _, left, right, value = pad
    if left or right:
        form.check_fields(core, ("left_padding_bytes", "right_padding_bytes"), (left * size, right * size))
    if size == 8 and value:
        message = (
            f"DataCopyPad has padding_value={value}, and pads {src.dtype} only with 0. Set the padding afterwards."
        )
        core.log.report("error", "field_limit", message)
    return pad


def move_padded(
    path: CopyPath,
    dst: Tensor,
    src: Tensor,
    count: int,
    length: int,
    src_gap: int = 0,
    dst_gap: int = 0,
    pad: _Padding = _NO_PADDING,
) -> None:
    """One copy from global memory, whose fields are not checked."""
    core, size, (_, left, right, _) = dst.core, src.itemsize, pad
    if src_gap < -length:
        core.fault("field_limit", f"DataCopyPad has src_stride={src_gap}, and the least is -block_len, or {-length}.")
    occupied = round_up(length + (left + right) * size, BLOCK_BYTES)
    src_stride, dst_stride = length + src_gap, occupied + BLOCK_BYTES * dst_gap
    core.touch(src, length, READ, count, src_stride)
    core.touch(dst, occupied, WRITE, count, dst_stride)
    if dst.buffer.space.memory == "L1":
        note_written(dst, occupied, count, dst_stride)
    core.issue(path.op, path.pipe, count * length)
    if core.values:
        data, blocks = src.rows(count, length, src_stride), dst.rows(count, occupied, dst_stride)
        filler = _padding_bytes(dst, pad)[:size].view(dst.dtype)
        blocks[:] = filler if left or right else data[:, :1]
        blocks[:, left : left + length // size] = data
    elif src.buffer.space.known is not None and dst.memory == "UB":
        carry_known(dst[left], src, count, length, src_stride, dst_stride)


def _padding_bytes(dst: Tensor, pad: _Padding) -> Array:
    modes = dst.core.modes
    if not pad.is_pad:
        value = _RANDOM_BYTES if modes.pad_value is None else modes.pad_value
        return value if isinstance(value, np.ndarray) else bytes_of(value, dst.dtype)
    own = bytes_of(pad.padding_value, "uint64" if isinstance(pad, DataCopyPadParams) else dst.dtype)
    if modes.pad_value is not None:  # the two share a register. Without SetPadValue, the manual promises nothing
        modes.pad_value = own
    return own
