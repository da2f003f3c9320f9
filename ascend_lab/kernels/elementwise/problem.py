"""The element-wise problem."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascend_lab._util.arguments import numpy_dtype, one_of, positive, scalar_for, whole
from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, KernelChoice, Problem
from ascend_lab.kernels.elementwise.operators import OPERATORS, Callback, callback
from ascend_lab.kernels.tensors.flat import flat_shape
from ascend_lab.kernels.tensors.spec import Region, Source, TensorSpec, exact, users_expectation

_MAX_INPUTS = 64


@dataclass(frozen=True, init=False, repr=False)
class Elementwise(Problem):
    """An operator applied to tensors of one shape: `x`, or `x1`, `x2` and so on, giving `y`.

    `op` is a name such as "add", "gelu" or "cast" (which needs `out_dtype`). "muls" and "leaky_relu" take a `scalar`,
    and "addn" `num_inputs`. It may also be your own `op(y, inputs, scratch, count)`, written with the runtime's vector
    instructions, where `scratch` is `scratch_rows` float32 tiles; `verify` then needs `expected`, a NumPy function,
    and allows the relative `tolerance`.
    """

    kind = "elementwise"

    op: str | Callback
    shape: tuple[int, ...]
    dtype: str
    out_dtype: str
    scalar: float | None
    num_inputs: int
    scratch_rows: int
    expected: Callable[..., Array] | None
    tolerance: float | None

    def __init__(
        self,
        op: str | Callback,
        shape: int | Iterable[int],
        dtype: Any = "float16",
        out_dtype: Any = None,
        scalar: float | None = None,
        num_inputs: int | None = None,
        *,
        scratch_rows: int = 0,
        expected: Callable[..., Array] | None = None,
        tolerance: float | None = None,
        chosen_kernel: KernelChoice = DEFAULT_KERNEL,
    ) -> None:
        dtype = numpy_dtype(dtype, ProblemError).name
        operator = None if callable(op) else OPERATORS[one_of("op", op, OPERATORS, ProblemError)]
        if callable(op):
            try:
                inspect.signature(op).bind("y", "inputs", "scratch", "count")
            except (TypeError, ValueError):
                raise ProblemError("A callback as op must take (y, inputs, scratch, count).") from None
        usual_inputs = (operator.inputs or 2) if operator else 1
        if scalar is None and operator and isinstance(operator.scalar, float):
            scalar = operator.scalar
        self._assign(
            op=op,
            shape=flat_shape(shape),
            dtype=dtype,
            out_dtype=dtype if out_dtype is None else numpy_dtype(out_dtype, ProblemError).name,
            scalar=None if scalar is None else scalar_for("scalar", scalar, dtype, ProblemError),
            num_inputs=usual_inputs if num_inputs is None else whole("num_inputs", num_inputs, ProblemError),
            scratch_rows=whole("scratch_rows", scratch_rows, ProblemError),
            expected=expected,
            chosen_kernel=chosen_kernel,
            tolerance=None if tolerance is None else positive("tolerance", tolerance),
            _shorthand={
                name: None for name, given in (("out_dtype", out_dtype), ("num_inputs", num_inputs)) if given is None
            },
        )
        if "bool" in (dtype, self.out_dtype):
            raise ProblemError(
                "Elementwise does not take bool. Use uint8, or write the kernel with ascend_lab.kernel.", "dtype"
            )
        if not (1 <= self.num_inputs <= _MAX_INPUTS and 0 <= self.scratch_rows <= _MAX_INPUTS):
            raise ProblemError(f"num_inputs must be 1 to {_MAX_INPUTS}, and scratch_rows 0 to {_MAX_INPUTS}.")
        if (self.scalar is None) != (operator is None or operator.scalar is None):
            raise ProblemError(f"{self.name} {'needs a' if self.scalar is None else 'takes no'} scalar.")
        if not (expected is None or callable(expected)):
            raise ProblemError("expected must be a function of the inputs.")
        if operator is None:
            return
        if expected or tolerance is not None:
            raise ProblemError(f"expected and tolerance are for your own callback; {op} has its own reference.")
        if self.num_inputs != operator.inputs and (operator.inputs or self.num_inputs < 2):
            raise ProblemError(f"{op} takes {operator.inputs or 'at least 2'} inputs, not {self.num_inputs}.")
        if "int" in dtype and not operator.integers:
            raise ProblemError(f"{op} is for float dtypes, not {dtype}.", "dtype")
        if out_dtype is None if op == "cast" else self.out_dtype != dtype:
            raise ProblemError(
                "cast needs out_dtype." if op == "cast" else f"{op} keeps its dtype; only cast takes out_dtype.",
                "dtype",
            )

    @property
    def name(self) -> str:
        return self.op if isinstance(self.op, str) else getattr(self.op, "__name__", "your op")

    def callback(self, instruction_set: str) -> tuple[Callback, int]:
        """The compute callback, and its scratch rows."""
        if isinstance(self.op, str):
            return callback(self.op, self.dtype, self.out_dtype, self.num_inputs, self.scalar, instruction_set)
        return self.op, self.scratch_rows

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        names = ["x"] if self.num_inputs == 1 else [f"x{index + 1}" for index in range(self.num_inputs)]
        return dict.fromkeys(names, TensorSpec(self.shape, self.dtype, scale=1 if "int" in self.dtype else 4))

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        return {"y": TensorSpec(self.shape, self.out_dtype)}

    def phrases(self, in_full: bool) -> list[str]:
        result = f" to {self.out_dtype}" if self.out_dtype != self.dtype else ""
        return [f"elementwise {self.name}: {'×'.join(map(str, self.shape))} {self.dtype}{result}"]

    def reference(self, inputs: Mapping[str, Source], region: Region) -> dict[str, tuple[Array, Array]]:
        operands, out = [exact(inputs[name][region]) for name in self.inputs], self.outputs["y"].numpy_dtype
        if not isinstance(self.op, str):
            if self.expected is None:
                raise ProblemError(f"verify needs to know what {self.name} should give: pass expected= to Elementwise.")
            return {"y": users_expectation(self.expected(*operands), operands[0].shape, out, self.tolerance)}
        y = OPERATORS[self.op].mathematics(*operands, self.scalar)
        if out.kind in "iu":  # arithmetic has wrapped already; a cast truncates and saturates
            limits = np.iinfo(out)
            clipped = np.where(
                y >= limits.max, limits.max, np.where(y <= limits.min, limits.min, np.nan_to_num(y).astype(out))
            )
            return {"y": (clipped.astype(out), np.zeros(y.shape, np.float32))}
        # exp magnifies its argument's rounding, and float16 rounds a scalar and each partial sum.
        size = sum(map(np.abs, operands)) if self.op == "addn" else np.abs(y)
        steps = 8 * (1 + np.minimum(np.abs(operands[0]), 10) ** 3 / 8) if OPERATORS[self.op].uses_exp else 0
        early_roundings = size * max(self.num_inputs - 2, 0)
        if self.scalar is not None:
            early_roundings = early_roundings + np.abs(y)
        allowance = (steps + self.num_inputs) * 2.0**-24 * size + 1e-36
        if self.dtype == "float16":
            allowance = allowance + 2.0**-11 * early_roundings
            if self.scalar and abs(self.scalar) < 2.0**-14:  # a subnormal scalar keeps fewer digits
                allowance = allowance + 2.0**-25 * np.abs(operands[0])
        return {"y": (y.astype(float), np.nan_to_num(allowance, nan=0.0).astype(np.float32))}

    def in_working_precision(self, inputs: Mapping[str, Source], region: Region) -> Array | None:
        """`y` with each step rounded as on the vector unit, if a partial sum or a scalar can overflow there."""
        if not isinstance(self.op, str) or "int" in self.dtype or (self.op != "addn" and self.scalar is None):
            return None
        working = np.float16 if self.dtype == "float16" else np.float32
        operands = [inputs[name][region].astype(working) for name in self.inputs]
        y = OPERATORS[self.op].mathematics(*operands, None if self.scalar is None else working(self.scalar))
        return y.astype(self.outputs["y"].numpy_dtype).astype(float)
