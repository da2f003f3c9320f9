"""The fill problem."""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ascend_lab._util.arguments import dtype_name, one_of, scalar_for
from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, KernelChoice, Problem
from ascend_lab.kernels.tensors.flat import flat_shape
from ascend_lab.kernels.tensors.spec import Region, Source, TensorSpec, region_shape

_DTYPES = ("float16", "bfloat16", "float32", "int16", "int32")


@dataclass(frozen=True, init=False, repr=False)
class Fill(Problem):
    """Sets every element of a tensor to `value`, rounded to the dtype."""

    kind = "fill"

    shape: tuple[int, ...]
    dtype: str
    value: float

    def __init__(
        self,
        shape: int | Iterable[int],
        dtype: Any = "float16",
        value: float = 0,
        *,
        chosen_kernel: KernelChoice = DEFAULT_KERNEL,
    ) -> None:
        dtype = one_of("dtype for FillV2:", dtype_name(dtype), _DTYPES, functools.partial(ProblemError, code="dtype"))
        self._assign(shape=flat_shape(shape), dtype=dtype, value=scalar_for("value", value, dtype, ProblemError))
        self._assign(chosen_kernel=chosen_kernel)

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        return {}

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        return {"y": TensorSpec(self.shape, self.dtype)}

    @property
    def stored_value(self) -> Array:
        """The one-element tensor that the kernel reads."""
        with np.errstate(over="ignore"):
            return np.array([self.value]).astype(self.outputs["y"].numpy_dtype)

    @property
    def index_tensors(self) -> dict[str, Array | None]:
        return {"fill_value": self.stored_value}

    def phrases(self, in_full: bool) -> list[str]:
        return [f"fill: {'×'.join(map(str, self.shape))} {self.dtype} with {self.value}"]

    def reference(self, inputs: Mapping[str, Source], region: Region) -> dict[str, tuple[Array, Array]]:
        stored = np.array(self.value).astype(self.outputs["y"].numpy_dtype)
        return {"y": (np.full(region_shape(region), stored, float), np.zeros(region_shape(region), np.float32))}
