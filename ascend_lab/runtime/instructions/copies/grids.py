"""Runs of bytes that repeat along several axes, such as the rows of the strips of some matrices."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from ascend_lab._util.jit import Array
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.tensor import Tensor

Axis = tuple[int, int]  # a count, and a stride
_MOST_MATRICES, _MOST_ELEMENTS = 2**16, 2**25  # our choice: far more than a memory of the cube holds


def span_of(length: int, axes: Sequence[Axis]) -> int:
    """From the start of the first run to the end of the last."""
    return length + sum((count - 1) * stride for count, stride in axes)


def grid_of(elements: Array, length: int, *axes: Axis) -> Array:
    """A view with a dimension for each axis, and one for the run. The length and the strides count elements."""
    if span_of(length, axes) > len(elements):
        raise IndexError("The runs pass the end of their elements.")
    strides = [stride * elements.strides[0] for _, stride in axes]
    return as_strided(elements, (*(count for count, _ in axes), length), (*strides, elements.strides[0]))


def tensor_grid(tensor: Tensor, length: int, *axes: Axis) -> Array:
    """`grid_of` a tensor. The length and the strides count bytes."""
    size = tensor.itemsize
    elements = tensor.array(span_of(length, axes) // size)
    return grid_of(elements, length // size, *((count, stride // size) for count, stride in axes))


def refuse_if_huge(operation: Operation, dst: Tensor, matrices: int, elements_each: int) -> None:
    """Matrices that lie on each other stay within their tensors however many they are, so bounds do not stop them."""
    if matrices > _MOST_MATRICES or matrices * elements_each > _MOST_ELEMENTS:
        dst.core.fault("field_limit", f"{operation.name} of {matrices} matrices is far more than its memory holds.")


def accesses_of(length: int, *axes: Axis) -> list[tuple[int, int, int, int]]:
    """Few accesses that cover the runs: each has a length, repeats, a stride and an offset, in bytes."""
    apart = []
    for count, stride in sorted(axes, key=lambda axis: axis[1]):
        if stride <= length or count == 1:
            length += (count - 1) * stride
        else:
            apart.append((count, stride))
    *outer, (repeats, stride) = sorted(apart) or [(1, 0)]
    starts = itertools.product(*(range(0, count * step, step) for count, step in outer))
    return [(length, repeats, stride, sum(parts)) for parts in starts]


def check_apart(operation: Operation, dst: Tensor, fix: str, length: int, *axes: Axis) -> None:
    """A device writes runs in any order, so none may land on another. The length and the strides count bytes."""
    repeated, reach = sorted((stride, count) for count, stride in axes if count > 1), length
    for stride, count in repeated:
        if stride < reach:
            break
        reach += (count - 1) * stride
    else:
        return
    if math.prod(count for _, count in repeated) * length <= span_of(length, axes):  # the runs may interleave
        starts = np.zeros(1, np.int64)
        for stride, count in repeated:
            starts = np.add.outer(starts, stride * np.arange(count)).ravel()
        if np.diff(np.sort(starts)).min() >= length:
            return
    operation.report_overlap(dst, f"it writes some bytes twice, in an order that a device does not fix. {fix}")
