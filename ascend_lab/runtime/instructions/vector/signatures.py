"""Makes a row of the table into a function, with AscendC's name and parameters and a docstring from the row."""

import inspect
import keyword
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from ascend_lab.hardware.instructions.table import INSTRUCTIONS
from ascend_lab.runtime.instructions.vector.call import scalar_operand
from ascend_lab.runtime.instructions.vector.lane_wise import Formula, LaneWise, Strides
from ascend_lab.runtime.instructions.vector.masks import Mask
from ascend_lab.runtime.tensor import Tensor

Function = TypeVar("Function", bound=Callable[..., Any])

_ARGUMENTS = {
    "dst": "The tensor in UB that gets the result.",
    "src": "A tensor in UB.",
    "src0": "The first operand: a tensor in UB.",
    "src1": "The second operand, likewise.",
    "scalar": "A number, which is first converted to the dtype of the tensors.",
    "count": "How many elements to work on, from the start of each tensor. Before `repeat_times`, it is the mask.",
    "repeat_times": "How many repeats of 256 B to run, in the form with a mask and strides.",
    "params": "The strides of that form, as the struct or as a tuple of its fields.",
    "mask": "The mask by name: how many lanes of each repeat take part, or their bits as [low word, high word].",
    "is_set_mask": "With False, the mask is the one that `set_vector_mask` or an earlier call has left.",
}


def python_name(name: str) -> str:
    snake = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).lower()
    return f"{snake}_" if keyword.iskeyword(snake) else snake


def documented(key: str, **arguments: str) -> Callable[[Function], Function]:
    """Writes a function's docstring from its row. `arguments` describes those that are not the usual ones.

    A docstring that the function has already goes at the end.
    """
    row = INSTRUCTIONS[key]

    def with_docstring(function: Function) -> Function:
        code = function.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        dtypes = [
            f"{chip}: {', '.join('/'.join(choice) for choice in choices) or 'not available'}."
            for chip, choices in row.dtypes.items()
        ]
        paragraphs = [
            f"AscendC's `{row.name}`. {row.does}." if row.page else f"Our addition. {row.does}.",
            textwrap.fill(row.notes, 116) if row.notes else "",
            "\n".join([f"The dtypes of {'/'.join(row.operands)}:", *dtypes]) if dtypes else "",
            "Args:" + "".join(f"\n    {name}: {arguments.get(name) or _ARGUMENTS[name]}" for name in names),
            inspect.cleandoc(function.__doc__ or ""),
        ]
        function.__doc__ = "\n\n".join(filter(None, paragraphs))
        return function

    return with_docstring


def named(key: str, function: Function, name: str = "", **arguments: str) -> Function:
    """For a function that a factory makes: gives it the row's name, or `name`, and its docstring."""
    function.__name__ = function.__qualname__ = name or python_name(INSTRUCTIONS[key].name)
    function.__code__ = function.__code__.replace(co_name=function.__name__, co_qualname=function.__name__)
    function.__module__ = "ascend_lab.runtime"
    return documented(key, **arguments)(function)


def binary(
    key: str, formula: Formula, reads_dst: bool = False, on_bits: bool = False, name: str = ""
) -> Callable[..., None]:
    run = LaneWise(key, reads_dst, on_bits).run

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
        run(formula, dst, (src0, src1), count, repeat_times, params, mask, is_set_mask)

    return named(key, instruction, name)


def unary(key: str, formula: Formula, on_bits: bool = False, name: str = "") -> Callable[..., None]:
    run = LaneWise(key, on_bits=on_bits).run

    def instruction(
        dst: Tensor,
        src: Tensor,
        count: Mask | None = None,
        repeat_times: int | None = None,
        params: Strides | None = None,
        *,
        mask: Mask | None = None,
        is_set_mask: bool = True,
    ) -> None:
        run(formula, dst, (src,), count, repeat_times, params, mask, is_set_mask)

    return named(key, instruction, name)


def with_scalar(key: str, formula: Formula, reads_dst: bool = False) -> Callable[..., None]:
    """`formula` takes the scalar last."""
    run = LaneWise(key, reads_dst).run

    def instruction(
        dst: Tensor,
        src: Tensor,
        scalar: float,
        count: Mask | None = None,
        repeat_times: int | None = None,
        params: Strides | None = None,
        *,
        mask: Mask | None = None,
        is_set_mask: bool = True,
    ) -> None:
        def on_values(*values: Any) -> Any:
            return formula(*values, scalar_operand(scalar, src))

        require_number(key, dst, scalar)
        run(on_values, dst, (src,), count, repeat_times, params, mask, is_set_mask)

    return named(key, instruction)


def require_number(key: str, dst: Tensor, scalar: object) -> None:
    """A run without values would not notice."""
    if not hasattr(scalar, "__float__"):
        dst.core.fault("misuse", f"{key} takes a number as its scalar, not a {type(scalar).__name__}.")
