"""A profiled launch of one of CANN's element-wise operators."""

import math
from collections.abc import Mapping
from typing import Any

from ascend_lab.errors import ProblemError
from ascend_lab.kernels.elementwise.problem import Elementwise
from ascend_lab.kernels.readers.profiles import Guess, ProfiledLaunch, ProfileReader, stored_dtype

_OPS = {
    **{name: name.lower() for name in ("Add", "Sub", "Mul", "Div", "Muls", "AddN", "Cast")},
    **{name: name.lower() for name in ("Relu", "Exp", "Sigmoid", "Tanh", "Gelu", "Mish", "Silu")},
    "RealDiv": "div",
    "LeakyRelu": "leaky_relu",
    "GeluV2": "gelu",
    "Swish": "silu",
    "TensorMove": "copy",
}


def _read(launch: ProfiledLaunch, given: Mapping[str, Any]) -> Guess:
    """A scalar's value, which no time depends on, is taken as 1."""
    (shape, out_dtype), op = launch.flat_output, _OPS[launch.op_type]
    sizes = [math.prod(each) for each in launch.input_shapes]
    full_size = [dtype for size, dtype in zip(sizes, launch.input_dtypes, strict=False) if size == math.prod(shape)]
    if not full_size or set(sizes) - {1, math.prod(shape)}:
        raise ProblemError("Broadcasting is not modelled.")
    if op != "cast" and set(full_size) != {launch.output_dtypes[0]}:
        raise ProblemError("Mixed dtypes are not modelled.")
    dtype, tensors = stored_dtype(full_size[0]), len(full_size)
    if op == "muls" or (op in ("add", "sub", "mul", "div") and tensors == 1):  # each is one tensor-scalar instruction
        return Guess(Elementwise("muls", shape, dtype, scalar=1), {})
    return Guess(Elementwise(op, shape, dtype, out_dtype if op == "cast" else None, num_inputs=tensors), {})


PROFILE = ProfileReader(tuple(_OPS), _read)
