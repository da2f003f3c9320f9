"""Where a run's inputs come from: the user's tensors, or seeded examples."""

import itertools
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab._util.arguments import a_type, whole
from ascend_lab._util.jit import Array
from ascend_lab.analysis.memory import require_memory
from ascend_lab.analysis.tilings import require_problem
from ascend_lab.analysis.variables import labels
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.tensors.examples import Example
from ascend_lab.kernels.tensors.lists import ListLengths, flattened
from ascend_lab.kernels.tensors.spec import Region, TensorSpec, view_in_order
from ascend_lab.kernels.tensors.wide import DEVICE_DTYPE, for_xarray, narrowed, require_bfloat16_values, would_change


def example_inputs(problem: Problem, seed: int = 0) -> xr.Dataset:
    """Labelled pseudo-random inputs for `run`. A seed gives the same values on every machine.

    bfloat16 is held as float32, as in the result of `run`.
    """
    examples = sources(require_problem(problem), None, whole("seed", seed))
    specs = problem.inputs
    widened_bytes = sum(4 * spec.size for spec in specs.values() if spec.is_widened)
    require_memory("The example inputs", widened_bytes + sum(spec.nbytes for spec in specs.values()))
    return labelled({name: examples[name][spec.everything] for name, spec in specs.items()}, specs)


def labelled(arrays: Mapping[str, Array], specs: Mapping[str, TensorSpec], **extras: Any) -> xr.Dataset:
    def variable(name: str) -> xr.Variable:
        attrs = labels(name) | {DEVICE_DTYPE: specs[name].dtype}
        encoding = {"dtype": "float32"} if specs[name].dtype == "float16" else {}  # netCDF has no 16-bit floats
        return xr.Variable(specs[name].dims, for_xarray(arrays[name]), attrs, encoding, fastpath=True)

    return xr.Dataset({name: variable(name) for name in arrays}, **extras)


def sources(problem: Problem, inputs: Mapping[str, Any] | None, seed: int = 0) -> "dict[str, Example | Supplied]":
    problem.require_values()
    specs = problem.inputs
    given = problem.constants | (
        {} if inputs is None else tensors_by_name("inputs", inputs, specs, problem.tensor_lists)
    )
    if inputs is None:
        return {n: Supplied(n, spec, given[n]) if n in given else Example(n, spec, seed) for n, spec in specs.items()}
    if missing := [name for name in specs if name not in given]:
        raise ArgumentError(
            f"inputs lacks {' and '.join(missing)}. Give all of {', '.join(specs)}, or none to use example_inputs."
        )
    return {name: Supplied(name, spec, given[name]) for name, spec in specs.items()}


def tensors_by_name(
    what: str, tensors: object, specs: Mapping[str, TensorSpec], lists: ListLengths
) -> dict[str, Array]:
    """The user's tensors as arrays in the specs' dimension order, with names and shapes checked."""
    if not isinstance(tensors, Mapping):
        raise ArgumentError(f"{what} must map names ({', '.join(specs)}) to tensors, not be {a_type(tensors)}.")
    arrays = {}
    # A dataset's variables are much quicker to take out than its data arrays.
    pairs: Iterable[tuple[Any, Any]] = (
        ((name, tensors.variables[name]) for name in tensors)
        if isinstance(tensors, xr.Dataset)
        else flattened(what, tensors, lists).items()
    )
    for name, tensor in pairs:
        if tensor is None:
            continue
        if name not in specs:
            raise ArgumentError(f"{what} has {name!r}, but this problem has only {', '.join(specs)}.")
        spec = specs[name]
        array = arrays[name] = view_in_order(name, tensor, spec.dims)
        if array.shape != spec.shape:
            swapped = _reordering(name, array.shape, spec.shape)
            raise ArgumentError(
                f"{name} has shape {array.shape}; the problem needs {spec.shape}, as {spec.dims}.{swapped}"
            )
        if array.dtype.kind in "iu" and array.itemsize == 2 and spec.dtype.endswith("float16"):
            raise ArgumentError(
                f"{name} is {array.dtype}, not {spec.dtype}. If it holds the bits, pass {name}.view({spec.dtype!r}); "
                f"if the numbers, {name}.astype({spec.dtype!r})."
            )
        if not np.can_cast(array.dtype, np.float64):
            raise ArgumentError(f"{name} holds {array.dtype}; the problem needs {spec.dtype}.")
    return arrays


def _reordering(name: str, given: tuple[int, ...], wanted: tuple[int, ...]) -> str:
    for order in itertools.permutations(range(len(given))) if len(given) <= 6 else ():
        if tuple(given[axis] for axis in order) == wanted:
            return f" Transpose it, as {name}.transpose{order}, or label its dimensions."
    return ""


class Supplied:
    """A tensor of the user's. Another dtype is accepted only if no value would change."""

    def __init__(self, name: str, spec: TensorSpec, array: Array) -> None:
        self.name, self.spec, self.array = name, spec, array

    def bytes_to_read(self, region: Region) -> int:
        ready = self.array.dtype == self.spec.numpy_dtype and self.array[region].flags.c_contiguous
        return 0 if ready else self.spec.bytes_in(region)

    def held(self, region: Region, is_checked_later: bool) -> Array:
        """As `self[region]`, except that bfloat16 values which came as float32 stay so."""
        if not (self.spec.is_widened and self.array.dtype == np.float32):
            return self[region]
        values = np.ascontiguousarray(self.array[region])
        if not is_checked_later:
            require_bfloat16_values(self.name, values)
        return values

    def __getitem__(self, region: Region) -> Array:
        given = self.array[region]
        if self.spec.is_widened and given.dtype == np.float32:
            return narrowed(self.name, given, self.spec.dtype)
        with np.errstate(all="ignore"):
            array = np.ascontiguousarray(given, self.spec.numpy_dtype)
            rounded = given.dtype != array.dtype and ((array.astype(given.dtype) != given) & (given == given)).any()
            wrapped = {given.dtype.kind, array.dtype.kind} == {"i", "u"} and ((array < 0) != (given < 0)).any()
        if rounded or wrapped:
            raise would_change(self.name, given, self.spec.dtype)
        return array
