"""Broadcast."""

import numpy as np

from ascend_lab.runtime.instructions.vector.call import VectorOperation
from ascend_lab.runtime.tensor import Tensor

_BROADCAST = VectorOperation("Broadcast")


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
    if _BROADCAST.record(dst, count * dst.itemsize, ((src, given * src.itemsize),), count, dst.itemsize):
        dst.array(count)[:] = np.broadcast_to(src.array(given).reshape(src_shape), dst_shape).ravel()
