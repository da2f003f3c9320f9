"""The built-in operators: each as vector instructions, and apart from that as plain mathematics."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.hardware.instructions.table import INSTRUCTIONS
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.kernels.elementwise.cast_routes import cast_route, cast_to, follow_route, low_bits

Tensors = Sequence[rt.LocalTensor]
Callback = Callable[[rt.LocalTensor, Tensors, Tensors, int], None]  # (y, inputs, float32 scratch rows, count)


class Operator(NamedTuple):
    inputs: int  # 0: as many as the problem says
    body: Callable[..., None]  # (y, inputs, count, scalar), where y may be the first input if `in_place`
    mathematics: Callable[..., Array]  # (*inputs, scalar)
    integers: bool = False
    in_float16: bool = True  # if not, float16 is widened, as bfloat16 always is
    uses_exp: bool = False
    in_place: bool = True  # if not, its result needs a row of its own
    library_call: str = ""  # if it needs working space, which then follows its inputs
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


def _relu(y: rt.LocalTensor, inputs: Tensors, count: int, scalar: None) -> None:
    if y.dtype == np.int16:  # which Relu lacks
        rt.maxs(y, inputs[0], 0, count)
    else:
        rt.relu(y, inputs[0], count)


def _copy(y: rt.LocalTensor, inputs: Tensors, count: int, scalar: None) -> None:
    """In counter mode, since the 910B's Copy has no form with a count. Nor has it one for 64 bits."""
    as_words = "uint32" if y.itemsize == 8 else y.dtype
    rt.set_mask_count()
    rt.set_vector_mask(2 * count if y.itemsize == 8 else count)
    dst, src = y.reinterpret_cast(as_words), inputs[0].reinterpret_cast(as_words)
    rt.copy(dst, src, rt.MASK_PLACEHOLDER, 1, rt.CopyRepeatParams(), is_set_mask=False)
    rt.set_mask_norm()
    rt.reset_mask()


def _gelu(x: Array, _: Any) -> Any:
    return x / (1 + np.exp(-2 * np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


_LIBRARY_CALL: dict[str, Any] = {"in_float16": False, "uses_exp": True, "in_place": False}
OPERATORS = {
    "add": Operator(2, _call(rt.add), lambda a, b, _: a + b, integers=True),
    "sub": Operator(2, _call(rt.sub), lambda a, b, _: a - b, integers=True),
    "mul": Operator(2, _call(rt.mul), lambda a, b, _: a * b, integers=True),
    "div": Operator(2, _call(rt.div), lambda a, b, _: a / b),
    "muls": Operator(1, _call(rt.muls), lambda x, scalar: x * scalar, integers=True, scalar="required"),
    "relu": Operator(1, _relu, lambda x, _: np.maximum(x, 0), integers=True),
    "leaky_relu": Operator(1, _call(rt.leaky_relu), lambda x, slope: np.where(x < 0, x * slope, x), scalar=0.01),
    "exp": Operator(1, _call(rt.exp), lambda x, _: np.exp(x), uses_exp=True),
    "sigmoid": Operator(
        1, _call(rt.sigmoid), lambda x, _: 1 / (1 + np.exp(-x)), library_call="Sigmoid", **_LIBRARY_CALL
    ),
    "tanh": Operator(1, _call(rt.precise_tanh), lambda x, _: np.tanh(x), in_float16=False, uses_exp=True),
    "gelu": Operator(1, _call(rt.plain_gelu), _gelu, **_LIBRARY_CALL),
    "mish": Operator(1, _call(rt.mish), lambda x, _: x * np.tanh(np.logaddexp(0, x)), in_float16=False, uses_exp=True),
    "silu": Operator(1, _call(rt.silu), lambda x, _: x / (1 + np.exp(-x)), **_LIBRARY_CALL),
    "cast": Operator(1, _copy, lambda x, _: x, integers=True),
    "copy": Operator(1, _copy, lambda x, _: x, integers=True),
    "addn": Operator(0, _addn, lambda *given: functools.reduce(np.add, given[:-1]), integers=True),
}


def callback(
    name: str, dtype: str, out_dtype: str, inputs: int, scalar: float | None, instruction_set: str
) -> tuple[Callback, int]:
    """The frame's compute callback for a built-in operator, and the scratch rows that it needs."""
    if name == "relu" and dtype.startswith("uint"):
        name = "copy"
    if name in ("cast", "copy"):
        return _converting(dtype, out_dtype, instruction_set)
    operator = OPERATORS[name]
    # The 910B has no bfloat16 arithmetic, and no unsigned one. Signed integers wrap to the same bits.
    widens = dtype == "bfloat16" or (dtype == "float16" and not operator.in_float16)
    signed = dtype.removeprefix("u")
    if signed == "int8" and (signed,) not in INSTRUCTIONS[name.replace("addn", "add").title()].dtypes[instruction_set]:
        return _in_int16(operator, dtype, inputs, scalar, instruction_set)
    value_rows = (inputs if operator.in_place else inputs + 1) if widens else 0
    needs_space = operator.library_call and instruction_set == "910B"
    working_rows = INSTRUCTIONS[operator.library_call].scratch_rows["float32"] if needs_space else 0

    def compute(y: rt.LocalTensor, xs: Tensors, scratch: Tensors, count: int) -> None:
        if signed != dtype:
            y, xs = y.reinterpret_cast(signed), [x.reinterpret_cast(signed) for x in xs]
        # A row that is shorter than a repeat is too little, but so short a tile leaves most of UB free.
        working = [row for row in scratch[value_rows:] if row.size * row.itemsize >= REPEAT_BYTES]
        if not widens:
            return operator.body(y, [*xs, *working], count, scalar)
        for row, x in zip(scratch, xs, strict=False):
            rt.cast(row, x, rt.RoundMode.CAST_NONE, count)
        result = scratch[0 if operator.in_place else inputs]
        operator.body(result, [*scratch[:inputs], *working], count, scalar)
        return rt.cast(y, result, rt.RoundMode.CAST_RINT, count)

    return compute, value_rows + working_rows


def _in_int16(
    operator: Operator, dtype: str, inputs: int, scalar: float | None, instruction_set: str
) -> tuple[Callback, int]:
    """For 8-bit integers. The result keeps its low byte, and so wraps as the narrow dtype would."""
    widening = cast_route(dtype, "int16", instruction_set) or ()
    narrowing = [low_bits("int16", 8, signed=dtype == "int8"), *(cast_route("int16", dtype, instruction_set) or ())]

    def compute(y: rt.LocalTensor, xs: Tensors, scratch: Tensors, count: int) -> None:
        *wide, spare = (row.reinterpret_cast("int16") for row in scratch)
        for row, x in zip(wide, xs, strict=True):
            follow_route(widening, row, x, [spare], count)
        operator.body(wide[0], wide, count, scalar)
        follow_route(narrowing, y, wide[0], [spare, wide[0]], count)

    return compute, inputs + 1


def _converting(dtype: str, out_dtype: str, instruction_set: str) -> tuple[Callback, int]:
    if dtype != out_dtype:
        route = cast_route(dtype, out_dtype, instruction_set)
    elif dtype.endswith("int8") and instruction_set == "910B":  # its Copy has no 8-bit form
        route = [cast_to("float16"), cast_to(dtype)]
    else:
        return lambda y, xs, scratch, count: _copy(y, xs, count, None), 0
    if route is None:
        raise ProblemError(f"The {instruction_set} has no Casts that lead from {dtype} to {out_dtype}.", "dtype")
    return lambda y, xs, scratch, count: follow_route(route, y, xs[0], scratch, count), min(len(route) - 1, 2)
