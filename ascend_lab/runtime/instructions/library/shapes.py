"""Broadcast, and the Select that takes a whole element of its mask for each of the tensor's."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES, REPEAT_BYTES
from ascend_lab.runtime.instructions.library.forms import ARGUMENTS
from ascend_lab.runtime.instructions.library.routine import Routine, Rows, follow_padding
from ascend_lab.runtime.instructions.library.working_space import SHARED_BUFFER, Need
from ascend_lab.runtime.instructions.vector.call import scalar_operand
from ascend_lab.runtime.instructions.vector.signatures import documented, require_number
from ascend_lab.runtime.tensor import Tensor, name_of

_BROADCAST, _SELECT = Routine("Broadcast"), Routine("SelectWithBytesMask")


@documented(
    "Broadcast",
    dst_shape="The shape of the result.",
    src_shape="The shape of `src`, with as many axes. Each extent is 1, or that of the result.",
    shared_tmp_buffer=SHARED_BUFFER,
    dim="How many axes there are. It follows from the shapes, so it is only checked.",
    axis="The axis to repeat along. It is only checked too.",
    is_reuse_source=ARGUMENTS["is_reuse_source"],
)
def broadcast(
    dst: Tensor,
    src: Tensor,
    dst_shape: Sequence[int],
    src_shape: Sequence[int],
    shared_tmp_buffer: Tensor | None = None,
    *,
    dim: int | None = None,
    axis: int | None = None,
    is_reuse_source: bool = False,
) -> None:
    core = dst.core
    dst_shape, src_shape = tuple(map(operator.index, dst_shape)), tuple(map(operator.index, src_shape))
    if (axes := _repeated_axes(dst_shape, src_shape)) is None:
        core.fault("misuse", f"Shape {src_shape} does not broadcast to {dst_shape}.")
    _BROADCAST.check_operands(dst, src)
    if core.instruction_set:
        _BROADCAST.check_fields(core, ("dim",), (len(dst_shape),))
    count, given = math.prod(dst_shape), math.prod(src_shape)
    if dim not in (None, len(dst_shape)) or (axis is not None and axes not in ([], [axis])):
        message = f"Broadcast has dim={dim} and axis={axis}, which do not lead from {src_shape} to {dst_shape}."
        core.log.report("error", "misuse", message)
    if not count:
        return
    if core.instruction_set == "910B" and len(dst_shape) == 2 and axes == [0]:
        _BROADCAST.check_shape(src, 1, given, given, "src_shape[1]")
    result, need = Rows("dst", dst, count), _broadcast_need(dst.itemsize, dst_shape, given, axes == [1])
    repeats = ceil_div(result.size_bytes, REPEAT_BYTES)

    def spread(elements: Array) -> Array:
        return np.broadcast_to(elements.reshape(src_shape), dst_shape).reshape(1, -1)

    inputs = [Rows("src", src, given)]
    values = _BROADCAST.call([result], inputs, need, shared_tmp_buffer, repeats)
    follow_padding([result], inputs, spread)
    if values:
        result.array()[:] = spread(values[0])


@functools.lru_cache(256)
def _repeated_axes(dst_shape: tuple[int, ...], src_shape: tuple[int, ...]) -> list[int] | None:
    """A single element has no axes to repeat along. Shapes that do not fit give None."""
    fits = len(dst_shape) == len(src_shape) and all(s in (1, d) for s, d in zip(src_shape, dst_shape, strict=True))
    if not fits or min(dst_shape, default=0) < 0:
        return None
    return [place for place, extent in enumerate(src_shape) if extent != dst_shape[place] and math.prod(src_shape) > 1]


@functools.lru_cache(256)
def _broadcast_need(itemsize: int, dst_shape: tuple[int, ...], given: int, is_column: bool) -> Need:
    """8-bit elements go through float16. A column's elements each fill a block, and a ragged row is made padded."""
    wide_itemsize = max(itemsize, 2)
    cast_bytes = sum(round_up(2 * each, BLOCK_BYTES) for each in (given, math.prod(dst_shape))) if itemsize == 1 else 0
    if not is_column:
        return Need(cast_bytes, cast_bytes)
    row_bytes, least_rows = dst_shape[1] * wide_itemsize, BLOCK_BYTES // wide_itemsize
    bytes_each = BLOCK_BYTES + (round_up(row_bytes, BLOCK_BYTES) if row_bytes % BLOCK_BYTES else 0)
    return Need(cast_bytes + least_rows * bytes_each, cast_bytes + max(dst_shape[0], least_rows) * bytes_each)


class SelectWithBytesMaskShapeInfo(NamedTuple):
    """How many rows there are, and the elements in a row of the tensor and of the mask."""

    first_axis: int = 0
    src_last_axis: int = 0
    mask_last_axis: int = 0


@documented(
    "SelectWithBytesMask",
    src0="A tensor in UB, or a number.",
    src1="A number if `src0` is a tensor, and otherwise a tensor.",
    mask="A tensor in UB, with an element for each of the result's.",
    shared_tmp_buffer="Its working space in UB, which is left as garbage.",
    info="The shapes, as `SelectWithBytesMaskShapeInfo`.",
    is_reuse_mask="Whether a mask with longer rows than the tensor's may be left as garbage.",
)
def select_with_bytes_mask(
    dst: Tensor,
    src0: Tensor | float,
    src1: Tensor | float,
    mask: Tensor,
    shared_tmp_buffer: Tensor,
    info: Sequence[int],
    *,
    is_reuse_mask: bool = True,
) -> None:
    core = dst.core
    src, scalar = (src0, src1) if isinstance(src0, Tensor) else (src1, src0)
    if not isinstance(src, Tensor) or isinstance(scalar, Tensor):
        core.fault("misuse", "SelectWithBytesMask chooses between one tensor and one number.")
    require_number(_SELECT.name, dst, scalar)
    rows, length, mask_length = shape = _SELECT.struct(core, SelectWithBytesMaskShapeInfo, info)
    _SELECT.require_one_dtype(dst, src)
    _SELECT.check_dtypes(core, dst.dtype, mask.dtype)
    _SELECT.check_shape(src, rows, length, length, "src_last_axis")
    _SELECT.check_shape(mask, rows, mask_length, length, "mask_last_axis")
    _SELECT.check_fields(core, shape._fields, shape)
    result, choices = Rows("dst", dst, length, rows), Rows("mask", mask, mask_length, rows, length)
    # The mask is packed to the tensor's row length, in its own place or in the working space. Then it becomes float16.
    is_packed = mask_length != length
    least_bytes = _SELECT.need(name_of(dst.dtype), 0, 0).least_bytes
    least_bytes += rows * length * mask.itemsize if is_packed and not is_reuse_mask else 0
    need, spent = Need(least_bytes, max(least_bytes, 2 * rows * length)), [choices] * (is_packed and is_reuse_mask)
    inputs, repeats = [Rows("src", src, length, rows), choices], ceil_div(result.size_bytes, REPEAT_BYTES)
    values = _SELECT.call([result], inputs, need, shared_tmp_buffer, repeats, spent)
    takes_tensor = (values[1][:, :length] == 0) == (src is src0) if values else None
    if padding := core.padding:
        follow_padding(
            [result], inputs, lambda of_src, of_mask: padding.chosen(of_mask[:, :length], takes_tensor, of_src)
        )
    if values and takes_tensor is not None:
        result.array()[:] = np.where(takes_tensor, values[0], scalar_operand(scalar, dst))
