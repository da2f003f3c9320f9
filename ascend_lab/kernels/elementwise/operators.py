"""The built-in operators: each as vector instructions, and apart from that as plain mathematics."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.jit import Array

Tensors = Sequence[rt.LocalTensor]
Callback = Callable[[rt.LocalTensor, Tensors, Tensors, int], None]  # (y, inputs, float32 scratch rows, count)


class Operator(NamedTuple):
    inputs: int  # 0: as many as the problem says
    body: Callable[..., None]  # (y, inputs, count, scalar), where y may be the first input
    mathematics: Callable[..., Array]  # (*inputs, scalar)
    integers: bool = False
    in_float16: bool = True  # if not, float16 is widened, as bfloat16 always is
    uses_exp: bool = False
    scalar: float | str | None = None  # its default, or "required"


def _call(instruction: Callable[..., None]) -> Callable[..., None]:
    def body(y: rt.LocalTensor, inputs: Tensors, count: int, scalar: float | None) -> None:
        if scalar is None:
            instruction(y, *inputs, count)
        else:
            instruction(y, *inputs, scalar, count)

    return body


def _addn(y: rt.LocalTensor, inputs: Tensors, count: int, scalar: None) -> None:
    for index, x in enumerate(inputs[1:]):
        rt.add(y, y if index else inputs[0], x, count)


def _cast(y: rt.LocalTensor, inputs: Tensors, count: int, scalar: None) -> None:
    rt.cast(y, inputs[0], rt.RoundMode.CAST_TRUNC if y.dtype.kind in "iu" else rt.RoundMode.CAST_RINT, count)


def _gelu(x: Array, _: Any) -> Any:
    return x / (1 + np.exp(-2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


OPERATORS = {
    "add": Operator(2, _call(rt.add), lambda a, b, _: a + b, integers=True),
    "sub": Operator(2, _call(rt.sub), lambda a, b, _: a - b, integers=True),
    "mul": Operator(2, _call(rt.mul), lambda a, b, _: a * b, integers=True),
    "div": Operator(2, _call(rt.div), lambda a, b, _: a / b),
    "muls": Operator(1, _call(rt.muls), lambda x, scalar: x * scalar, integers=True, scalar="required"),
    "relu": Operator(1, _call(rt.relu), lambda x, _: np.maximum(x, 0), integers=True),
    "leaky_relu": Operator(1, _call(rt.leaky_relu), lambda x, slope: np.where(x < 0, x * slope, x), scalar=0.01),
    "exp": Operator(1, _call(rt.exp), lambda x, _: np.exp(x), uses_exp=True),
    "sigmoid": Operator(1, _call(rt.sigmoid), lambda x, _: 1 / (1 + np.exp(-x)), in_float16=False, uses_exp=True),
    "tanh": Operator(1, _call(rt.precise_tanh), lambda x, _: np.tanh(x), in_float16=False, uses_exp=True),
    "gelu": Operator(1, _call(rt.gelu), _gelu, in_float16=False, uses_exp=True),
    "mish": Operator(1, _call(rt.mish), lambda x, _: x * np.tanh(np.logaddexp(0, x)), in_float16=False, uses_exp=True),
    "silu": Operator(1, _call(rt.silu), lambda x, _: x / (1 + np.exp(-x)), in_float16=False, uses_exp=True),
    "cast": Operator(1, _cast, lambda x, _: x, integers=True),
    "copy": Operator(1, _call(rt.copy), lambda x, _: x, integers=True),
    "addn": Operator(0, _addn, lambda *given: functools.reduce(np.add, given[:-1]), integers=True),
}


def callback(name: str, dtype: str, inputs: int, scalar: float | None) -> tuple[Callback, int]:
    """The frame's compute callback for a built-in operator, and the scratch rows that it needs."""
    operator = OPERATORS[name]
    # The vector unit has no bfloat16 arithmetic.
    widens = name not in ("cast", "copy") and (dtype == "bfloat16" or (dtype == "float16" and not operator.in_float16))

    def compute(y: rt.LocalTensor, xs: Tensors, scratch: Tensors, count: int) -> None:
        if not widens:
            return operator.body(y, xs, count, scalar)
        for row, x in zip(scratch, xs, strict=True):
            rt.cast(row, x, rt.RoundMode.CAST_NONE, count)
        operator.body(scratch[0], scratch, count, scalar)
        return rt.cast(y, scratch[0], rt.RoundMode.CAST_RINT, count)

    return compute, inputs if widens else 0
