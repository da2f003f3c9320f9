"""The reductions, and Brcb."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.runtime.instructions.vector.call import VectorOperation, tensor_operand
from ascend_lab.runtime.log import WRITE
from ascend_lab.runtime.tensor import Tensor

_OPERATIONS = {key: VectorOperation(key) for key in ("ReduceSum", "ReduceMax", "ReduceMin", "Brcb")}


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
    if _OPERATIONS[name].record(dst, dst.itemsize, ((src, count * src.itemsize),), count, src.itemsize):
        dst.array(1)[0] = function(tensor_operand(src, count))


def brcb(dst: Tensor, src: Tensor, repeat_times: int) -> None:
    """AscendC's `Brcb`: fills one 32-byte block of `dst` with each element of `src`.

    Args:
        dst: The tensor in UB that gets the result.
        src: A tensor in UB.
        repeat_times: How many groups of 8 elements to read.
    """
    count, lanes = 8 * repeat_times, 32 // dst.itemsize
    if _OPERATIONS["Brcb"].record(dst, 32 * count, ((src, count * src.itemsize),), count * lanes, dst.itemsize):
        dst.array(count * lanes)[:] = np.repeat(src.array(count), lanes)
