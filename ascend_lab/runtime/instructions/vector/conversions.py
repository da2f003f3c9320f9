"""Cast, and the instructions that compute and then convert."""

from collections.abc import Callable
from enum import StrEnum
from typing import Any

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.jit import Array
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.instructions.vector.half_bytes import cast_int4
from ascend_lab.runtime.instructions.vector.lane_wise import Formula, LaneWise, Strides
from ascend_lab.runtime.instructions.vector.masks import Mask
from ascend_lab.runtime.instructions.vector.signatures import documented, named
from ascend_lab.runtime.launch_log import KernelFault
from ascend_lab.runtime.tensor import Int4Tensor, Tensor


class RoundMode(StrEnum):
    """How `cast` rounds. NONE and RINT round a tie to even, and ROUND rounds it away from zero.

    ODD takes the neighbour whose last bit is 1, so that a second rounding adds no error.
    """

    CAST_NONE = "CAST_NONE"
    CAST_RINT = "CAST_RINT"
    CAST_FLOOR = "CAST_FLOOR"
    CAST_CEIL = "CAST_CEIL"
    CAST_ROUND = "CAST_ROUND"
    CAST_TRUNC = "CAST_TRUNC"
    CAST_ODD = "CAST_ODD"


_TO_WHOLE: dict[str, Callable[[Array], Array]] = {
    "CAST_NONE": np.rint,
    "CAST_RINT": np.rint,
    "CAST_FLOOR": np.floor,
    "CAST_CEIL": np.ceil,
    "CAST_ROUND": lambda a: np.trunc(a + np.copysign(0.5, a)),
    "CAST_TRUNC": np.trunc,
    "CAST_ODD": lambda a: np.where(np.floor(a) % 2, np.floor(a), np.ceil(a)),
}
_CAST = LaneWise("Cast")
_INT32, _FLOAT16 = np.dtype("int32"), np.dtype("float16")


@documented("Cast", round_mode="A `RoundMode`, or its name. A pair of dtypes has only some of the modes.")
def cast(
    dst: Tensor,
    src: Tensor,
    round_mode: str,
    count: Mask | None = None,
    repeat_times: int | None = None,
    params: Strides | None = None,
    *,
    mask: Mask | None = None,
    is_set_mask: bool = True,
) -> None:
    if round_mode not in _TO_WHOLE:
        one_of("rounding mode", round_mode, _TO_WHOLE, KernelFault)
    if type(dst) is Int4Tensor or type(src) is Int4Tensor:
        cast_int4(converted, dst, src, round_mode, count, repeat_times, params, mask, is_set_mask)
        return
    scale = _deq_scale(dst.core, "Cast") if src.itemsize == 4 and (src.dtype, dst.dtype) == (_INT32, _FLOAT16) else None

    def on_values(values: Array) -> Any:
        if scale is not None:
            return values * scale
        if src.dtype == dst.dtype and dst.dtype.kind not in "iu":
            return _TO_WHOLE[round_mode](values.astype(float))
        return converted(values, dst.dtype, round_mode)

    _CAST.run(on_values, dst, (src,), count, repeat_times, params, mask, is_set_mask, round_mode)


def converted(values: Array, dtype: np.dtype[Any], round_mode: str) -> Array:
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        whole = values if values.dtype.kind in "iu" else np.nan_to_num(_TO_WHOLE[round_mode](values.astype(float)))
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
        "CAST_ODD": ((near > exact) | (near < exact)) & (nearest.view(f"u{dtype.itemsize}") % 2 == 0),
    }
    return np.where(wrong_side[round_mode], other, nearest)


def set_deq_scale(scale: float) -> None:
    """AscendC's `SetDeqScale`.

    Args:
        scale: What `add_deq_relu`, and `cast` from int32 to float16, multiply by. It is kept as a float16.
    """
    current_core().mask.deq_scale = float(np.float16(scale))


def _deq_scale(core: Core, name: str) -> float:
    if core.mask.deq_scale is not None:
        return core.mask.deq_scale
    message = f"{name} from int32 to float16 multiplies by a scale that nothing has set. Call set_deq_scale(1.0) first."
    core.log.report("error", "unwritten_read", message)
    return np.nan


def _narrowing(key: str, formula: Formula, uses_scale: bool = False) -> Callable[..., None]:
    operation = LaneWise(key)

    def instruction(
        dst: Tensor,
        src0: Tensor,
        src1: Tensor,
        count: Mask | None = None,
        repeat_times: int | None = None,
        params: Strides | None = None,
        *,
        mask: Mask | None = None,
        is_set_mask: bool = True,
    ) -> None:
        def on_values(a: Array, b: Array) -> Array:
            return converted(formula(a.astype(float), b, scale), dst.dtype, "CAST_RINT")

        scale = _deq_scale(dst.core, key) if uses_scale else 1
        operation.check_reserved_ub(dst.core)
        operation.run(on_values, dst, (src0, src1), count, repeat_times, params, mask, is_set_mask)

    return named(key, instruction)


add_relu_cast = _narrowing("AddReluCast", lambda a, b, scale: np.maximum(a + b, 0))
sub_relu_cast = _narrowing("SubReluCast", lambda a, b, scale: np.maximum(a - b, 0))
mul_cast = _narrowing("MulCast", lambda a, b, scale: a * b)
add_deq_relu = _narrowing("AddDeqRelu", lambda a, b, scale: np.maximum((a + b) * scale, 0), uses_scale=True)
