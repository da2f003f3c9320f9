"""A decorated function with tensors of its own, and the problems that it makes."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ascend_lab._util.arguments import a_type, one_of
from ascend_lab._util.documents import table_of
from ascend_lab._util.jit import Array
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.custom.arguments import (
    checked_spec,
    described,
    list_lengths,
    spec_and_values,
    tensor_from_table,
    with_own_dims,
)
from ascend_lab.kernels.custom.function import BuildOptions, DecoratedFunction, TilingSpace
from ascend_lab.kernels.tensors.lists import flattened, grouped
from ascend_lab.kernels.tensors.spec import TensorSpec, exact

Specs = Callable[..., Mapping[str, Any]]


class KernelFunction(DecoratedFunction):
    """A decorated kernel. `problem` gives it inputs, and the verbs take it from there."""

    def __init__(
        self,
        function: Callable[..., None],
        space: TilingSpace,
        options: BuildOptions,
        outputs: Specs,
        reference: Callable[..., Mapping[str, Any]] | None,
        workspace: Specs | None,
    ) -> None:
        if not callable(outputs) or not all(callable(make) for make in (reference, workspace) if make is not None):
            raise ArgumentError('outputs, workspace and reference are functions, such as lambda x: {"y": x}.')
        super().__init__(function, space, options)
        self.outputs, self.reference, self.workspace = outputs, reference, workspace
        self.tensors = [name for name in self._parameters if name not in self.space and name not in self._defaults]
        self.tiling_type = self._tiling_type()

    def require_runs(self, problem: Problem) -> None:
        raise ArgumentError(
            f"{self.name} has problems of its own, which {self.name}.problem(...) makes. To run it on this one, "
            f"give its decorator implements={type(problem).__name__} in place of outputs=."
        )

    def problem(self, **inputs: Any) -> "CustomProblem":
        """Each input is a `TensorSpec`, or a tensor itself if the kernel's control flow depends on its values.

        A list of those is a tensor list. In results, the members of `xs` are named `xs_0`, `xs_1` and so on.
        """
        return CustomProblem(self, inputs)


@dataclass(frozen=True, init=False, repr=False)
class CustomProblem(Problem):
    kind = "custom"

    function: KernelFunction
    specs: tuple[tuple[str, TensorSpec], ...]
    values: tuple[tuple[str, bytes], ...] = field(repr=False)
    lists: tuple[tuple[str, int], ...] = field(repr=False)

    def __init__(self, function: KernelFunction, inputs: Mapping[str, Any]) -> None:
        for name in inputs:
            one_of(f"tensor of {function.name}:", name, function.tensors, ProblemError)
        lists = list_lengths([inputs], function.tensors)
        given = {name: spec_and_values(name, each) for name, each in flattened("inputs", inputs, lists).items()}
        values = {name: data for name, (_, data) in given.items() if data is not None}
        specs = grouped({name: spec for name, (spec, _) in given.items()}, lists)
        try:
            inspect.signature(function.outputs).bind(**specs)
        except TypeError as mismatch:
            raise ProblemError(f"{function.name} takes other inputs than {[*specs]}: {mismatch}.") from None
        made = [make(**specs) if make else {} for make in (function.outputs, function.workspace)]
        if not all(isinstance(group, Mapping) for group in made):
            raise ProblemError(f'outputs and workspace of {function.name} must return a dict, such as {{"y": x}}.')
        lists = list_lengths([specs, *made], function.tensors)
        inputs, outputs, workspace = (
            {name: checked_spec(name, spec) for name, spec in flattened(what, group, lists, ProblemError).items()}
            for what, group in zip(("inputs", "outputs", "workspace"), (specs, *made), strict=True)
        )
        if not made[0] or {*specs, *made[0], *made[1]} != set(function.tensors):
            raise ProblemError(
                f"{function.name} takes {function.tensors}, but has inputs {[*specs]}, "
                f"outputs {[*made[0]]} and workspace {[*made[1]]}."
            )
        self._assign(function=function, specs=tuple(sorted(inputs.items())), values=tuple(sorted(values.items())))
        self._assign(lists=tuple(sorted(lists.items())))
        self._assign(_inputs=with_own_dims(inputs), _outputs=with_own_dims(outputs), _workspace=workspace)

    def replace(self, **changes: Any) -> "CustomProblem":
        """A copy with these inputs changed."""
        inputs = grouped(dict(self.specs) | self.constants, self.tensor_lists)
        return CustomProblem(self.function, inputs | changes).using(self.chosen_kernel)

    def as_dict(self) -> dict[str, Any]:
        return grouped(dict(self.specs), self.tensor_lists)

    def to_table(self) -> dict[str, Any]:
        inputs = {name: dataclasses.asdict(spec) for name, spec in self._given_specs.items()}
        for name, values in self.constants.items():
            inputs[name]["values"] = exact(values).ravel().tolist()
        return {"kernel": self.function, "inputs": grouped(inputs, self.tensor_lists)}

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        function = table_of("custom", table, ("kernel", "inputs"), ("kernel", "inputs"))["kernel"]
        if not isinstance(function, KernelFunction):
            raise ArgumentError(f"Its kernel must be made by ascend_lab.kernel, not be {a_type(function)}.")
        inputs = table_of("inputs", table["inputs"], function.tensors)
        return cls(function, {name: tensor_from_table(name, each) for name, each in inputs.items()})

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
    def _given_specs(self) -> dict[str, TensorSpec]:
        """As `inputs`, with the dimensions under the user's names."""
        return self.inputs | dict(self.specs)

    @property
    def tensor_lists(self) -> dict[str, int]:
        return dict(self.lists)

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
        inputs = grouped(self.inputs, self.tensor_lists)
        tensors = ", ".join(f"{name} {described(each)}" for name, each in inputs.items())
        return [f"{self.function.name}: {tensors}"]

    def mathematics(self, **inputs: Array) -> Mapping[str, Any]:
        if self.function.reference is None:
            raise ProblemError(
                f"verify needs to know what {self.function.name} should give: pass reference= to the decorator."
            )
        return self.function.reference(**inputs)

    @property
    def relative_tolerance(self) -> float | None:
        return self.function.options.tolerance

    def python_call(self) -> tuple[str, dict[str, Any]]:
        return f"{self.function.name}.problem", grouped(self._given_specs | self.constants, self.tensor_lists)

    def __repr__(self) -> str:
        return f"CustomProblem(function={self.function!r}, specs={self.specs!r})"
