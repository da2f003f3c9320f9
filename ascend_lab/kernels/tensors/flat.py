"""The shape of a problem that sees its tensors as flat."""

import math
from collections.abc import Iterable

from ascend_lab._util.arguments import plain, whole, wholes
from ascend_lab.errors import ProblemError

_MAX_ELEMENTS = 2**48


def flat_shape(shape: int | Iterable[int]) -> tuple[int, ...]:
    """A number is a 1-D shape, and a scalar has one element."""
    given = plain(shape)
    extents = (
        (wholes("shape", given, ProblemError) or (1,))
        if isinstance(given, Iterable)
        else (whole("shape", given, ProblemError),)
    )
    if min(extents) < 0:
        raise ProblemError(f"shape={extents} has an extent below 0.")
    if math.prod(filter(None, extents)) > _MAX_ELEMENTS:
        raise ProblemError(f"shape={extents} has more than the 2**48 elements that ascend_lab models.", "too_large")
    return extents
