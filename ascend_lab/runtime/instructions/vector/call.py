"""What all vector instructions share: recording a call, reading its operands, and declaring an element-wise one."""

import functools
import inspect
import operator
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.runtime.architecture import V
from ascend_lab.runtime.core import current_core
from ascend_lab.runtime.log import READ, WRITE, Kind, define
from ascend_lab.runtime.tensor import Tensor

Declaration = TypeVar("Declaration", bound=Callable[..., None])

REDUCTIONS = ("ReduceSum", "ReduceMax", "ReduceMin")
_OPS: dict[str, int] = {}
_ARGUMENTS = {
    "dst": "The tensor in UB that gets the result.",
    "src": "A tensor in UB, with the dtype of `dst`.",
    "src0": "The first operand: a tensor in UB, with the dtype of `dst`.",
    "src1": "The second operand, likewise.",
    "scalar": "A number, which is first converted to the dtype of `dst`.",
    "count": "How many elements to work on, from the start of each tensor.",
}


def define_vector_calls(*names: str) -> None:
    _OPS.update({name: define(name, Kind.VECTOR) for name in names})


def issue_vector_call(
    name: str, dst: Tensor, written: int, reads: tuple[tuple[Tensor, int], ...], count: int, itemsize: int
) -> bool:
    """Records a call over `count` elements, with the bytes that it writes and reads. True if values are wanted."""
    core = dst.core
    if operator.index(count) < 1:
        return False if count == 0 else core.fault("misuse", f"{name} of {count} elements.")
    for tensor, length in reads:
        core.touch(tensor, length, READ)
    core.touch(dst, written, WRITE, aligned=name not in REDUCTIONS)  # a reduction's one result may go anywhere
    for tensor, _ in (*reads, (dst, 0)):
        if tensor.buffer.space.memory != "UB":
            core.fault("misuse", f"{name} works in UB, and {tensor.buffer.name} is in {tensor.memory}.")
    heads, repeat_cycles = core.vector_costs[name, itemsize == 2, core.in_register_loop]
    repeats = (count * itemsize - 1) // REPEAT_BYTES + 1
    core.issue(_OPS[name], V, count, heads, round(repeat_cycles * repeats))
    return core.values


def tensor_operand(tensor: Tensor, count: int) -> Array:
    """16-bit floats are widened: a result is worked out in float32 and rounded once."""
    values = tensor.array(count)
    return values.astype(np.float32) if values.itemsize == 2 and values.dtype.kind not in "iu" else values


def scalar_operand(value: float, like: Tensor) -> Any:
    rounded = np.array(value).astype(like.dtype)
    return rounded if like.dtype.kind in "iu" else np.float32(rounded)


def elementwise(
    name: str, function: Callable[..., Any], reads_dst: bool = False
) -> Callable[[Declaration], Declaration]:
    """Gives a body to a declaration whose parameters are `dst`, its sources, maybe `scalar`, and `count`.

    The body takes any arguments, so that a wrong number of them is a finding like other misuses.

    Args:
        name: AscendC's name for the instruction.
        function: From the values of the sources and the scalar to those of `dst`.
        reads_dst: Whether `function` takes the old values of `dst` first.
    """
    define_vector_calls(name)

    def with_body(declaration: Declaration) -> Declaration:
        signature = inspect.signature(declaration)
        argument_count = len(signature.parameters)
        first_source = 0 if reads_dst else 1
        sources_end = argument_count - (2 if "scalar" in signature.parameters else 1)

        @functools.wraps(declaration)
        def instruction(*arguments: Any, **named: Any) -> None:
            if named or len(arguments) != argument_count:
                arguments = _in_order(name, signature, arguments, named)
            dst, sources, count = arguments[0], arguments[first_source:sources_end], arguments[-1]
            for source in sources:
                if source.dtype != dst.dtype:
                    dst.core.fault("misuse", f"{name} needs one dtype, not {source.dtype} and {dst.dtype}. Cast first.")
            length = count * dst.itemsize
            reads = tuple([(source, length) for source in sources])
            if issue_vector_call(name, dst, length, reads, count, dst.itemsize):
                tensors = [tensor_operand(source, count) for source in sources]
                scalars = [scalar_operand(value, dst) for value in arguments[sources_end:-1]]
                dst.array(count)[:] = function(*tensors, *scalars)

        instruction.__doc__ = _with_arguments(inspect.getdoc(declaration) or "", signature)
        return cast(Declaration, instruction)

    return with_body


def _in_order(
    name: str, signature: inspect.Signature, arguments: tuple[Any, ...], named: dict[str, Any]
) -> tuple[Any, ...]:
    try:
        return signature.bind(*arguments, **named).args
    except TypeError:
        core = arguments[0].core if arguments and isinstance(arguments[0], Tensor) else current_core()
    return core.fault("misuse", f"{name} takes ({', '.join(signature.parameters)}).")


def _with_arguments(docstring: str, signature: inspect.Signature) -> str:
    """The arguments go after the first paragraph, and so before any example."""
    summary, _, rest = docstring.partition("\n\n")
    arguments = "".join(f"    {name}: {_ARGUMENTS[name]}\n" for name in signature.parameters)
    return f"{summary}\n\nArgs:\n{arguments}\n{rest}".rstrip()
