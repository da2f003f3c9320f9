"""The vector instructions that convert, compare, select, reduce and broadcast."""

import operator
from collections.abc import Callable
from enum import StrEnum
from typing import Any

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.runtime.architecture import KIB
from ascend_lab.runtime.instructions.vector.call import (
    REDUCTIONS,
    define_vector_calls,
    issue_vector_call,
    scalar_operand,
    tensor_operand,
)
from ascend_lab.runtime.log import WRITE, KernelFault
from ascend_lab.runtime.tensor import Tensor


class RoundMode(StrEnum):
    """How `cast` rounds. NONE and RINT round a tie to even, and ROUND rounds it away from zero."""

    CAST_NONE = "CAST_NONE"
    CAST_RINT = "CAST_RINT"
    CAST_FLOOR = "CAST_FLOOR"
    CAST_CEIL = "CAST_CEIL"
    CAST_ROUND = "CAST_ROUND"
    CAST_TRUNC = "CAST_TRUNC"


class CMPMODE(StrEnum):
    """The test that `compare` makes."""

    LT = "LT"
    GT = "GT"
    EQ = "EQ"
    LE = "LE"
    GE = "GE"
    NE = "NE"


class SELMODE(StrEnum):
    """How `select` uses its mask and its second source."""

    VSEL_CMPMASK_SPR = "VSEL_CMPMASK_SPR"  # one repeat's mask serves every repeat
    VSEL_TENSOR_SCALAR_MODE = "VSEL_TENSOR_SCALAR_MODE"
    VSEL_TENSOR_TENSOR_MODE = "VSEL_TENSOR_TENSOR_MODE"


_TO_INTEGER: dict[str, Callable[[Array], Array]] = {
    "CAST_NONE": np.rint,
    "CAST_RINT": np.rint,
    "CAST_FLOOR": np.floor,
    "CAST_CEIL": np.ceil,
    "CAST_ROUND": lambda a: np.trunc(a + np.copysign(0.5, a)),
    "CAST_TRUNC": np.trunc,
}


define_vector_calls("Cast", "Compare", "CompareScalar", "Select", *REDUCTIONS, "Brcb", "Broadcast")


def cast(dst: Tensor, src: Tensor, round_mode: str, count: int) -> None:
    """AscendC's `Cast`: converts `src` to the dtype of `dst`. Integers saturate.

    Args:
        dst: The tensor in UB that gets the result.
        src: A tensor in UB.
        round_mode: A `RoundMode`, or its name.
        count: How many elements to work on, from the start of each tensor.
    """
    if round_mode not in _TO_INTEGER:
        one_of("rounding mode", round_mode, _TO_INTEGER, KernelFault)
    widest = max(dst.itemsize, src.itemsize)
    if issue_vector_call("Cast", dst, count * dst.itemsize, ((src, count * src.itemsize),), count, widest):
        dst.array(count)[:] = _converted(tensor_operand(src, count), dst.dtype, round_mode)


def _converted(values: Array, dtype: np.dtype[Any], round_mode: str) -> Array:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        whole = values if values.dtype.kind in "iu" else np.nan_to_num(_TO_INTEGER[round_mode](values.astype(float)))
        narrowed = whole.astype(dtype)
        narrowed[whole >= limits.max], narrowed[whole <= limits.min] = limits.max, limits.min
        return narrowed
    nearest = values.astype(dtype)
    if round_mode in ("CAST_NONE", "CAST_RINT"):
        return nearest
    # The other candidate is the neighbour of the nearest on the far side of the exact value.
    exact, near = values.astype(float), nearest.astype(float)
    other = np.nextafter(nearest, np.where(exact > near, np.inf, -np.inf).astype(dtype))
    far = other.astype(float)
    wrong_side = {
        "CAST_FLOOR": near > exact,
        "CAST_CEIL": near < exact,
        "CAST_TRUNC": np.abs(near) > np.abs(exact),
        "CAST_ROUND": (np.abs(far - exact) == np.abs(near - exact)) & (np.abs(far) > np.abs(near)),
    }
    return np.where(wrong_side[round_mode], other, nearest)


def compare(dst: Tensor, src0: Tensor, src1: Tensor | float, mode: str, count: int) -> None:
    """AscendC's `Compare`: writes one bit for each element, lowest bit first.

    Args:
        dst: The tensor in UB that gets the mask.
        src0: The left side: a tensor in UB.
        src1: The right side: a tensor in UB. With a number, the instruction is `CompareScalar`.
        mode: A `CMPMODE`, or its name.
        count: How many elements to compare.
    """
    test = getattr(operator, one_of("comparison", mode, CMPMODE.__members__, KernelFault).lower())
    reads = tuple((source, count * source.itemsize) for source in (src0, src1) if isinstance(source, Tensor))
    name = "Compare" if len(reads) == 2 else "CompareScalar"
    if issue_vector_call(name, dst, ceil_div(count, 8), reads, count, src0.itemsize):
        other = tensor_operand(src1, count) if isinstance(src1, Tensor) else scalar_operand(src1, src0)
        bits = np.packbits(test(tensor_operand(src0, count), other), bitorder="little")
        dst.reinterpret_cast("uint8").array(len(bits))[:] = bits


def compare_scalar(dst: Tensor, src0: Tensor, src1: float, mode: str, count: int) -> None:
    """AscendC's `CompareScalar`: like `compare`, against one number.

    Args:
        dst: The tensor in UB that gets the mask.
        src0: The left side: a tensor in UB.
        src1: The right side: a number.
        mode: A `CMPMODE`, or its name.
        count: How many elements to compare.
    """
    compare(dst, src0, src1, mode, count)


def select(dst: Tensor, mask: Tensor, src0: Tensor, src1: Tensor | float, mode: str, count: int) -> None:
    """AscendC's `Select`: `src0` where the mask's bit is set, and `src1` elsewhere.

    Args:
        dst: The tensor in UB that gets the result.
        mask: One bit for each element, as `compare` writes them.
        src0: A tensor in UB.
        src1: A tensor in UB, or a number.
        mode: A `SELMODE`, or its name.
        count: How many elements to work on, from the start of each tensor.
    """
    core, repeating = dst.core, one_of("selection mode", mode, SELMODE.__members__, KernelFault) == "VSEL_CMPMASK_SPR"
    scratch = core.capacities["UB"] - (core.arch.ub_kib - core.arch.scratch_offset_kib) * KIB
    if not repeating and core.arch.number == 220 and core.pipe and core.pipe.cursors["UB"] > scratch:
        core.log.report(
            "error", "reserved_memory", f"Select in this mode overwrites UB from {scratch}, where buffers lie."
        )
    bit_count = min(count, REPEAT_BYTES // dst.itemsize) if repeating else count
    sources = [(source, count * source.itemsize) for source in (src0, src1) if isinstance(source, Tensor)]
    mask_bytes = ceil_div(bit_count, 8)
    if issue_vector_call("Select", dst, count * dst.itemsize, ((mask, mask_bytes), *sources), count, dst.itemsize):
        bits = np.unpackbits(mask.reinterpret_cast("uint8").array(mask_bytes), count=bit_count, bitorder="little")
        other = tensor_operand(src1, count) if isinstance(src1, Tensor) else scalar_operand(src1, dst)
        dst.array(count)[:] = np.where(np.resize(bits, count), tensor_operand(src0, count), other)


def reduce_sum(dst: Tensor, src: Tensor, work: Tensor, count: int) -> None:
    """AscendC's `ReduceSum`: the sum of the elements of `src`.

    Args:
        dst: The tensor in UB whose first element gets the result. It need not be aligned.
        src: A tensor in UB.
        work: Scratch space in UB, of one element for each 256 bytes that are read.
        count: How many elements to read.
    """
    _reduce("ReduceSum", np.sum, dst, src, work, count)


def reduce_max(dst: Tensor, src: Tensor, work: Tensor, count: int) -> None:
    """AscendC's `ReduceMax`: the largest of the elements of `src`.

    Args:
        dst: The tensor in UB whose first element gets the result. It need not be aligned.
        src: A tensor in UB.
        work: Scratch space in UB, of one element for each 256 bytes that are read.
        count: How many elements to read.
    """
    _reduce("ReduceMax", np.max, dst, src, work, count)


def reduce_min(dst: Tensor, src: Tensor, work: Tensor, count: int) -> None:
    """AscendC's `ReduceMin`: the smallest of the elements of `src`.

    Args:
        dst: The tensor in UB whose first element gets the result. It need not be aligned.
        src: A tensor in UB.
        work: Scratch space in UB, of one element for each 256 bytes that are read.
        count: How many elements to read.
    """
    _reduce("ReduceMin", np.min, dst, src, work, count)


def _reduce(name: str, function: Callable[[Array], Any], dst: Tensor, src: Tensor, work: Tensor, count: int) -> None:
    if count > 0:
        dst.core.touch(work, ceil_div(count * src.itemsize, REPEAT_BYTES) * src.itemsize, WRITE)
    if issue_vector_call(name, dst, dst.itemsize, ((src, count * src.itemsize),), count, src.itemsize):
        dst.array(1)[0] = function(tensor_operand(src, count))


def brcb(dst: Tensor, src: Tensor, repeat_times: int) -> None:
    """AscendC's `Brcb`: fills one 32-byte block of `dst` with each element of `src`.

    Args:
        dst: The tensor in UB that gets the result.
        src: A tensor in UB.
        repeat_times: How many groups of 8 elements to read.
    """
    count, lanes = 8 * repeat_times, 32 // dst.itemsize
    if issue_vector_call("Brcb", dst, 32 * count, ((src, count * src.itemsize),), count * lanes, dst.itemsize):
        dst.array(count * lanes)[:] = np.repeat(src.array(count), lanes)


def broadcast(dst: Tensor, src: Tensor, dst_shape: tuple[int, ...], src_shape: tuple[int, ...]) -> None:
    """AscendC's `Broadcast`: repeats `src` along its axes of extent 1.

    Args:
        dst: The tensor in UB that gets the result.
        src: A tensor in UB.
        dst_shape: The shape of the result.
        src_shape: The shape of `src`, with as many axes. Each extent is 1, or that of the result.
    """
    if len(dst_shape) != len(src_shape) or any(s not in (1, d) for s, d in zip(src_shape, dst_shape, strict=True)):
        dst.core.fault("misuse", f"Shape {src_shape} does not broadcast to {dst_shape}.")
    count, given = int(np.prod(dst_shape)), int(np.prod(src_shape))
    if issue_vector_call("Broadcast", dst, count * dst.itemsize, ((src, given * src.itemsize),), count, dst.itemsize):
        dst.array(count)[:] = np.broadcast_to(src.array(given).reshape(src_shape), dst_shape).ravel()
