"""The matmul problem."""

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascend_lab._util.arguments import dtype_name, flag, one_of, whole
from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, KernelChoice, Problem
from ascend_lab.kernels.tensors.spec import Region, Source, TensorSpec

DTYPES = ("float16", "bfloat16", "float32")
LAYOUTS = ("row", "column", "nz")
_FLOAT32_EPSILON = 2.0**-24
_HF32_PRODUCT_ERROR = 2.0**-10  # two operands, each rounded to 10 bits of mantissa on the 950 and 11 on the 910B


@dataclass(frozen=True, init=False, repr=False)
class Matmul(Problem):
    """`y[m, n] = a[m, k] @ b[k, n] + bias[n]`, summed in float32. y is stored by rows.

    Its default tiling is our own plain rule, and not CANN's.

    Args:
        m: The rows of a and y.
        n: The columns of b and y.
        k: The length of each sum.
        dtype: Of a and b: "float16", "bfloat16" or "float32".
        output_dtype: Of y. None means `dtype`.
        a_layout: How a is stored: "row" as written, "column" transposed, or "nz" in fractals. Tensors are always
            given as written.
        b_layout: The same for b. The weight of a `torch.nn.Linear` is "column".
        hf32: Whether float32 operands are rounded to HF32, which doubles the cube's rate. Other dtypes ignore it.
        bias: Whether a bias is added to each row.

    Example:
        `al.analyze(al.Matmul(4096, 4096, 4096, "bfloat16", b_layout="column"), "910B2")`
    """

    kind = "matmul"
    optional_inputs = ("bias",)

    m: int
    n: int
    k: int
    dtype: str
    output_dtype: str
    a_layout: str
    b_layout: str
    hf32: bool
    bias: bool

    def __init__(
        self,
        m: int,
        n: int,
        k: int,
        dtype: Any = "float16",
        output_dtype: Any = None,
        a_layout: str = "row",
        b_layout: str = "row",
        hf32: bool = False,
        bias: bool = False,
        *,
        chosen_kernel: KernelChoice = DEFAULT_KERNEL,
    ) -> None:
        dtype = one_of("dtype", dtype_name(dtype), DTYPES, ProblemError)
        result_dtype = dtype if output_dtype is None else dtype_name(output_dtype)
        self._assign(
            m=_size("m", m),
            n=_size("n", n),
            k=_size("k", k),
            dtype=dtype,
            output_dtype=one_of("output_dtype", result_dtype, DTYPES, ProblemError),
            a_layout=one_of("a_layout", a_layout, LAYOUTS, ProblemError),
            b_layout=one_of("b_layout", b_layout, LAYOUTS, ProblemError),
            hf32=flag("hf32", hf32, ProblemError) and dtype == "float32",
            bias=flag("bias", bias, ProblemError),
            chosen_kernel=chosen_kernel,
            _shorthand={"output_dtype": None} if output_dtype is None else {},
        )

    @property
    def macs(self) -> int:
        """Multiply-adds, before any padding."""
        return self.m * self.n * self.k

    @functools.cached_property
    def inputs(self) -> dict[str, TensorSpec]:
        bias_dtype = "float16" if self.dtype == "float16" else "float32"  # the 910B's table takes no bfloat16
        return {
            "a": TensorSpec((self.m, self.k), self.dtype, ("row", "k")),
            "b": TensorSpec((self.k, self.n), self.dtype, ("k", "column"), 2 / math.sqrt(self.k)),  # y is near 1
            **({"bias": TensorSpec((self.n,), bias_dtype, ("column",))} if self.bias else {}),
        }

    @functools.cached_property
    def outputs(self) -> dict[str, TensorSpec]:
        return {"y": TensorSpec((self.m, self.n), self.output_dtype, ("row", "column"))}

    def input_regions(self, region: Region) -> dict[str, Region]:
        """The part of each input that a region of y depends on."""
        (rows, columns), depth = region, slice(0, self.k)
        return {"a": (rows, depth), "b": (depth, columns), **({"bias": (columns,)} if self.bias else {})}

    def reference(self, inputs: Mapping[str, Source], region: Region) -> dict[str, tuple[Array, Array]]:
        """The allowance is what summing in float32, in any order, may leave in each element."""
        given = {name: inputs[name][part].astype(float) for name, part in self.input_regions(region).items()}
        a, b, bias = given["a"], given["b"], given.get("bias", 0.0)
        a_size, b_size = np.abs(a, dtype=np.float32), np.abs(b, dtype=np.float32)
        allowed = (4 + math.sqrt(self.k)) * _FLOAT32_EPSILON * (a_size @ b_size + np.abs(bias))
        if self.hf32:
            allowed += _HF32_PRODUCT_ERROR * (a_size @ b_size)
        return {"y": (a @ b + bias, allowed.astype(np.float32))}

    def phrases(self, in_full: bool) -> list[str]:
        phrases = [
            (f"matmul: m×n×k = {self.m}×{self.n}×{self.k}", True),
            ("HF32" if self.hf32 else self.dtype, True),
            (f"{self.output_dtype} result", self.output_dtype != self.dtype),
            (f"{self.a_layout} A", self.a_layout != "row"),
            (f"{self.b_layout} B", self.b_layout != "row"),
            ("bias" if self.bias else "no bias", self.bias),
        ]
        return [words for words, is_telling in phrases if is_telling or in_full]


def _size(name: str, value: object) -> int:
    if (size := whole(name, value, ProblemError)) < 1:
        raise ProblemError(f"{name}={size}, but every size must be at least 1.")
    return size
