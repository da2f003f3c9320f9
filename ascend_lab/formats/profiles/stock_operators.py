"""CANN's stock element-wise and fill operators as problems."""

from collections.abc import Sequence

from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.kernel import Problem
from ascend_lab.kernels.elementwise import Elementwise
from ascend_lab.kernels.fill import Fill

FILLS = {"Fill": 0, "FillV2": 0, "ZerosLike": 0, "OnesLike": 1}
ELEMENTWISE = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "Muls", "AddN", "Cast")},
    **{name: name.lower() for name in ("Relu", "Exp", "Sigmoid", "Tanh", "Gelu", "Mish", "Silu")},
    "RealDiv": "div",
    "LeakyRelu": "leaky_relu",
    "GeluV2": "gelu",
    "Swish": "silu",
    "TensorMove": "copy",
}


def stock_problem(operator: str, shape: Sequence[int], dtype: str, out_dtype: str, tensors: int) -> Problem:
    """`tensors` counts the full-size inputs. A scalar's value, which no time depends on, is taken as 1."""
    dtype, out_dtype = ("uint8" if name == "bool" else name for name in (dtype, out_dtype))  # stored as a byte
    if operator in FILLS:
        return Fill(shape, out_dtype, FILLS[operator])
    if operator not in ELEMENTWISE:
        raise ProblemError(f"{operator} is not modelled.", "not_modelled")
    op = ELEMENTWISE[operator]
    if op == "muls" or (op in ("add", "sub", "mul", "div") and tensors == 1):  # each is one tensor-scalar instruction
        return Elementwise("muls", shape, dtype, scalar=1)
    return Elementwise(op, shape, dtype, out_dtype if op == "cast" else None, num_inputs=tensors)
