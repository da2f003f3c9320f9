"""The few values that a run without values still has: those of index tensors, and of their copies in UB."""

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.launch_log import Space


def _marks(space: Space, address: int, length: int, repeats: int, stride: int) -> Array:
    """Whether each byte of these runs is known, as a view."""
    known = np.zeros(0, bool) if space.known is None else space.known
    if (end := address + (repeats - 1) * stride + length) > len(known):
        known = np.pad(known, (0, end - len(known)))
    space.known = known
    return np.ndarray((repeats, length), bool, known, address, (stride, 1))


def is_known(space: Space, address: int, length: int, repeats: int = 1, stride: int = 0) -> bool:
    if space.known is None:
        return False
    if repeats == 1:
        return space.known[address : address + length].tobytes().count(1) == length
    return bool(_marks(space, address, length, repeats, stride).all())


def learn(space: Space, address: int, length: int, repeats: int, stride: int) -> None:
    _marks(space, address, length, repeats, stride)[:] = True


def forget(space: Space, address: int, length: int, repeats: int, stride: int) -> None:
    if space.known is not None and address < len(space.known):
        _marks(space, address, length, repeats, stride)[:] = False
