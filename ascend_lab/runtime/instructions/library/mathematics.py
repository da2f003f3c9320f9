"""The mathematical functions. Each value is worked out in float32 and rounded once, where a device uses polynomials."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.instructions.library.forms import ARGUMENTS, of_one_source, of_two_sources, without_buffer
from ascend_lab.runtime.instructions.library.routine import Routine
from ascend_lab.runtime.instructions.library.working_space import buffer_first
from ascend_lab.runtime.instructions.vector.call import scalar_operand
from ascend_lab.runtime.instructions.vector.lane_wise import Formula
from ascend_lab.runtime.instructions.vector.signatures import documented, named, require_number
from ascend_lab.runtime.tensor import Tensor


def _special(name: str) -> Formula:
    def formula(a: Array) -> Any:
        import scipy.special  # which is slow to import

        return getattr(scipy.special, name)(a)

    return formula


def _clamp(key: str, formula: Formula) -> Callable[..., None]:
    run = Routine(key).run_on_lanes

    def instruction(
        dst: Tensor,
        src: Tensor,
        shared_tmp_buffer: Tensor | float | None = None,
        scalar: float | None = None,
        count: int | None = None,
        *,
        is_reuse_source: bool = False,
    ) -> None:
        shared, limit, count = buffer_first(dst.core, key, shared_tmp_buffer, scalar, count)
        require_number(key, dst, limit)
        run(lambda a: formula(a, scalar_operand(limit, src)), dst, (src,), count, shared)

    return named(key, instruction, **ARGUMENTS)


log = without_buffer("Log", np.log)
log10 = without_buffer("Log10", np.log10)
log2 = of_one_source("Log2", np.log2)
sign = of_one_source("Sign", lambda a: (a > 0).astype(a.dtype) - (a < 0))
sin = of_one_source("Sin", np.sin, can_reuse=True)
cos = of_one_source("Cos", np.cos, can_reuse=True)
tan = of_one_source("Tan", np.tan)
asin = of_one_source("Asin", np.arcsin)
acos = of_one_source("Acos", np.arccos)
atan = of_one_source("Atan", np.arctan)
sinh = of_one_source("Sinh", np.sinh)
cosh = of_one_source("Cosh", np.cosh)
tanh = of_one_source("Tanh", np.tanh)
asinh = of_one_source("Asinh", np.arcsinh)
acosh = of_one_source("Acosh", np.arccosh)
atanh = of_one_source("Atanh", np.arctanh)
erf = of_one_source("Erf", _special("erf"))
erfc = of_one_source("Erfc", _special("erfc"))
lgamma = of_one_source("Lgamma", _special("gammaln"), can_reuse=True)
digamma = of_one_source("Digamma", _special("digamma"), can_reuse=True)
floor = of_one_source("Floor", np.floor)
ceil = of_one_source("Ceil", np.ceil)
round_to_nearest = of_one_source("Round", np.rint, "round_to_nearest")
trunc = of_one_source("Trunc", np.trunc)
frac = of_one_source("Frac", lambda a: a - np.trunc(a))
fmod = of_two_sources("Fmod", lambda a, b: a - np.trunc(a / b) * b)
xor = of_two_sources("Xor", lambda a, b: (a.view(f"u{a.itemsize}") ^ b.view(f"u{a.itemsize}")).view(a.dtype))
clamp_max = _clamp("ClampMax", np.minimum)
clamp_min = _clamp("ClampMin", np.maximum)


class _Power(Routine):
    """The 910B's routines read the base again after they have written `dst`: for its sign, or for more products."""

    def _works_in_place(self, dst: Tensor, source: str) -> bool:
        return super()._works_in_place(dst, source) and not (self._writes_early(dst) and dst.dtype.kind == "i")

    def _effect_in_place(self, dst: Tensor) -> str:
        if not self._writes_early(dst):
            return super()._effect_in_place(dst)
        return "The 910B then loses the sign of a negative base, so -2 to the power of 3 gives 8, as it does here."


_POWER, _POWER_WITH_NUMBER = _Power("Power"), _Power("Power with a number")


def _raised(base: Array, exponent: Array) -> Any:
    """A whole number to a power below 0 is rounded towards zero, so only 1 and -1 leave anything."""
    if base.dtype.kind not in "iu":
        return np.power(base, exponent)
    return np.where(exponent >= 0, base ** np.maximum(exponent, 0), (np.abs(base) == 1) * base ** (exponent & 1))


@documented("Power", src0="The base: a tensor in UB, or a number.", src1="The exponent, likewise.", **ARGUMENTS)
def power(
    dst: Tensor,
    src0: Tensor | float,
    src1: Tensor | float,
    shared_tmp_buffer: Tensor | int | None = None,
    count: int | None = None,
    *,
    is_reuse_source: bool = False,
) -> None:
    shared, count = buffer_first(dst.core, "Power", shared_tmp_buffer, count)
    given = {"src0": src0, "src1": src1}
    tensors = {name: each for name, each in given.items() if isinstance(each, Tensor)}
    if not tensors:
        dst.core.fault("misuse", "Power needs a tensor as its base or as its exponent.")
    if len(tensors) == 1:
        require_number("Power", dst, src1 if "src0" in tensors else src0)

    def operands(values: Any) -> Any:
        arrays = iter(values)
        return [next(arrays) if isinstance(each, Tensor) else scalar_operand(each, dst) for each in given.values()]

    def without_sign(*values: Array) -> Any:
        base, exponent = operands(values)
        return _raised(np.abs(base), exponent)

    (_POWER if len(tensors) == 2 else _POWER_WITH_NUMBER).run_on_lanes(
        lambda *values: _raised(*operands(values)),
        dst,
        tuple(tensors.values()),
        count,
        shared,
        names=tuple(tensors),
        in_place=without_sign if "src0" in tensors and dst.dtype == np.float32 else None,
    )
