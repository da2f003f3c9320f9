"""The `kernel` decorator, and the problems that a decorated function makes."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import xarray as xr

from ascend_lab._util.arguments import a_type, one_of, plain, positive, wholes
from ascend_lab._util.documents import table_of
from ascend_lab._util.jit import Array
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling, choice
from ascend_lab.kernels.tensors.flat import flat_shape
from ascend_lab.kernels.tensors.spec import TensorSpec, as_array, exact

Specs = Callable[..., Mapping[str, Any]]


def kernel(
    *,
    outputs: Specs,
    space: Mapping[str, Iterable[int]] | None = None,
    reference: Callable[..., Mapping[str, Any]] | None = None,
    workspace: Specs | None = None,
    core_kind: str = "vector",
    tolerance: float | None = None,
) -> Callable[[Callable[..., None]], "KernelFunction"]:
    """Decorates `function(core, *tensors, **tiling)`, which runs once for each block.

    `space` gives the values worth trying for each tiling parameter; the function's defaults are the default tiling,
    and `block_dim` is the number of blocks. `outputs` and `workspace` map the inputs' specs to specs by name.
    `reference` maps the inputs, in float64, to the outputs that `verify` expects, within the relative `tolerance`.
    """
    return lambda function: KernelFunction(function, outputs, space or {}, reference, workspace, core_kind, tolerance)


class KernelFunction:
    """A decorated kernel. `problem` gives it inputs, and the verbs take it from there."""

    def __init__(
        self,
        function: Callable[..., None],
        outputs: Specs,
        space: Mapping[str, Iterable[int]],
        reference: Callable[..., Mapping[str, Any]] | None,
        workspace: Specs | None,
        core_kind: str,
        tolerance: float | None,
    ) -> None:
        if not callable(outputs) or not all(callable(make) for make in (reference, workspace) if make is not None):
            raise ArgumentError('outputs, workspace and reference are functions, such as lambda x: {"y": x}.')
        if not inspect.isfunction(function):
            raise ArgumentError(f"ascend_lab.kernel decorates a function, not {a_type(function)}.")
        self.tolerance = None if tolerance is None else positive("tolerance", tolerance)
        self.__doc__, self.__name__ = function.__doc__, function.__name__
        self.function, self.name, self.outputs, self.reference = function, function.__name__, outputs, reference
        self.workspace, self.core_kind = workspace, one_of("core_kind", core_kind, ("vector", "cube"))
        self._parameters = dict(list(inspect.signature(function).parameters.items())[1:])
        defaults = {name: p.default for name, p in self._parameters.items() if p.default is not p.empty}
        self.space = {"block_dim": [defaults.get("block_dim", 1)]}
        for name, given in space.items():
            one_of(f"parameter of {self.name}:", name, {*self._parameters, "block_dim"})
            given = list(given) if isinstance(given, Iterator) else given
            if not wholes(f"space[{name!r}]", given):
                raise ArgumentError(f"space[{name!r}] is empty.")
            self.space[name] = list(plain(given))
        self.tensors = [name for name in self._parameters if name not in self.space and name not in defaults]
        fields = []
        for name, values in self.space.items():
            default = defaults.get(name, values[0])
            kind = bool if all(isinstance(value, bool) for value in values) else int
            fields.append(
                (name, kind, choice(name, "parameters", f"a parameter of {self.name}", values=values, default=default))
            )
        self.tiling_type: Any = dataclasses.make_dataclass(
            f"{self.name}_tiling", fields, bases=(Tiling,), frozen=True, kw_only=True
        )

    def problem(self, **inputs: Any) -> "CustomProblem":
        """Each input is a `TensorSpec`, or a tensor itself if the kernel's control flow depends on its values."""
        return CustomProblem(self, inputs)

    def bound(self, tiling: Tiling) -> Callable[..., None]:
        """The function with its tiling parameters filled in. It need not take `block_dim`."""
        taken = {name: value for name, value in tiling.as_dict().items() if name in self._parameters}
        return functools.partial(self.function, **taken)

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"


@dataclass(frozen=True, init=False, repr=False)
class CustomProblem(Problem):
    kind = "custom"

    function: KernelFunction
    specs: tuple[tuple[str, TensorSpec], ...]
    values: tuple[tuple[str, bytes], ...] = field(repr=False)

    def __init__(self, function: KernelFunction, inputs: Mapping[str, Any]) -> None:
        specs, values = {}, {}
        for name, given in inputs.items():
            one_of(f"tensor of {function.name}:", name, function.tensors, ProblemError)
            if not isinstance(given, TensorSpec):
                array = as_array(name, given)
                given, values[name] = (
                    TensorSpec(array.shape, array.dtype.name, getattr(given, "dims", ())),
                    array.tobytes(),
                )
            specs[name] = given
        try:
            inspect.signature(function.outputs).bind(**specs)
        except TypeError as mismatch:
            raise ProblemError(f"{function.name} takes other inputs than {[*specs]}: {mismatch}.") from None
        made = [make(**specs) if make else {} for make in (function.outputs, function.workspace)]
        if not all(isinstance(group, Mapping) for group in made):
            raise ProblemError(f'outputs and workspace of {function.name} must return a dict, such as {{"y": x}}.')
        for name, spec in {**specs, **made[0], **made[1]}.items():
            if not isinstance(spec, TensorSpec):
                raise ProblemError(f"{name} must be described by a TensorSpec, not {a_type(spec)}.")
        if not made[0] or {*specs, *made[0], *made[1]} != set(function.tensors):
            raise ProblemError(
                f"{function.name} takes {function.tensors}, but has inputs {[*specs]}, "
                f"outputs {[*made[0]]} and workspace {[*made[1]]}."
            )
        inputs, outputs, workspace = (
            {name: _checked(name, spec) for name, spec in group.items()} for group in (specs, *made)
        )
        self._assign(function=function, specs=tuple(sorted(inputs.items())), values=tuple(sorted(values.items())))
        self._assign(_inputs=_with_own_dims(inputs), _outputs=_with_own_dims(outputs), _workspace=workspace)

    def replace(self, **changes: Any) -> "CustomProblem":
        """A copy with these inputs changed."""
        return CustomProblem(self.function, dict(self.specs) | self.constants | changes).using(self.kernel_name)

    def as_dict(self) -> dict[str, Any]:
        return dict(self.specs)

    def to_table(self) -> dict[str, Any]:
        inputs = {name: dataclasses.asdict(spec) for name, spec in self.inputs.items()}
        for name, values in self.constants.items():
            inputs[name]["values"] = exact(values).ravel().tolist()
        return {"kernel": self.function, "inputs": inputs}

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        function = table_of("custom", table, ("kernel", "inputs"), ("kernel", "inputs"))["kernel"]
        if not isinstance(function, KernelFunction):
            raise ArgumentError(f"Its kernel must be made by ascend_lab.kernel, not be {a_type(function)}.")
        inputs = table_of("inputs", table["inputs"], function.tensors)
        return cls(function, {name: _tensor(name, each) for name, each in inputs.items()})

    @property
    def inputs(self) -> dict[str, TensorSpec]:
        return dict(self.__dict__["_inputs"])

    @property
    def outputs(self) -> dict[str, TensorSpec]:
        return dict(self.__dict__["_outputs"])

    @property
    def workspace(self) -> dict[str, TensorSpec]:
        return dict(self.__dict__["_workspace"])

    @property
    def constants(self) -> dict[str, Array]:
        specs = self.inputs
        return {
            name: np.frombuffer(data, specs[name].numpy_dtype).reshape(specs[name].shape) for name, data in self.values
        }

    @property
    def title(self) -> str:
        return "custom kernel"

    def phrases(self, in_full: bool) -> list[str]:
        tensors = ", ".join(
            f"{name} {'×'.join(map(str, spec.shape))} {spec.dtype}" for name, spec in self.inputs.items()
        )
        return [f"{self.function.name}: {tensors}"]

    def mathematics(self, **inputs: Array) -> Mapping[str, Any]:
        if self.function.reference is None:
            raise ProblemError(
                f"verify needs to know what {self.function.name} should give: pass reference= to the decorator."
            )
        return self.function.reference(**inputs)

    @property
    def relative_tolerance(self) -> float | None:
        return self.function.tolerance

    def python_call(self) -> tuple[str, dict[str, Any]]:
        return f"{self.function.name}.problem", self.inputs | self.constants

    def __repr__(self) -> str:
        return f"CustomProblem(function={self.function!r}, specs={self.specs!r})"


def _tensor(name: str, given: object) -> Any:
    table = table_of(name, given, ("shape", "dtype", "dims", "scale", "values"), ("shape", "dtype"))
    try:
        spec = TensorSpec(**{key: value for key, value in table.items() if key != "values"})
        if "values" not in table:
            return spec
        return xr.DataArray(np.array(table["values"], spec.numpy_dtype).reshape(spec.shape), dims=spec.dims)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"The tensor {name} cannot be made: {error}") from None


def _checked(name: str, spec: TensorSpec) -> TensorSpec:
    shape = flat_shape(spec.shape)
    if spec.shape and len(spec.dims) != len(shape):
        raise ProblemError(f"{name} has shape {shape} but dims {spec.dims}.")
    return TensorSpec(shape, spec.numpy_dtype.name, spec.dims, spec.scale)


def _with_own_dims(specs: dict[str, TensorSpec]) -> dict[str, TensorSpec]:
    """In a Dataset a dimension has one size, so a tensor that disagrees with an earlier one gets its own names."""
    sizes: dict[str, int] = {}
    return {
        name: dataclasses.replace(
            spec,
            dims=tuple(
                dim if sizes.setdefault(dim, size) == size else f"{name}_{dim}"
                for dim, size in zip(spec.dims, spec.shape, strict=True)
            ),
        )
        for name, spec in specs.items()
    }
