"""The `kernel` decorator, and the problems that a decorated function makes."""

import dataclasses
import functools
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from ascend_lab._util.arguments import a_type, flag, one_of, plain, positive, whole, wholes
from ascend_lab._util.documents import table_of
from ascend_lab._util.jit import Array
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.scores import CORE_MEMORIES
from ascend_lab.kernels.base.tiling import Tiling, choice
from ascend_lab.kernels.base.tolerated import named_rules
from ascend_lab.kernels.custom.arguments import (
    checked_spec,
    described,
    list_lengths,
    spec_and_values,
    tensor_from_table,
    with_own_dims,
)
from ascend_lab.kernels.tensors.lists import flattened, grouped
from ascend_lab.kernels.tensors.spec import TensorSpec, exact
from ascend_lab.runtime.ordering.tasks import TASK_RATIOS

Specs = Callable[..., Mapping[str, Any]]


def kernel(
    *,
    outputs: Specs,
    space: Mapping[str, Iterable[int]] | None = None,
    reference: Callable[..., Mapping[str, Any]] | None = None,
    workspace: Specs | None = None,
    core_kind: str = "vector",
    tolerance: float | None = None,
    tolerate: str | Iterable[str] = (),
    auto_sync: bool = True,
    task_ratio: int = 2,
) -> Callable[[Callable[..., None]], "KernelFunction"]:
    """Decorates `function(core, *tensors, **tiling)`, which runs once for each block.

    `space` gives the values worth trying for each tiling parameter; the function's defaults are the default tiling,
    and `block_dim` is the number of blocks. `outputs` and `workspace` map the inputs' specs to specs by name.
    `reference` maps the inputs, in float64 or int64, to what `verify` expects, within the relative `tolerance`.
    For a tensor list, all three take and return Python lists.

    `tolerate` names rules whose errors become warnings, such as "pipe_race". An overflow of a memory stays an error,
    and so does a fault that stops the run. `auto_sync=False` is for a build without the compiler's automatic
    synchronisation.

    `core_kind` is "vector", "cube" or "mix". Each block of a mixed kernel runs once on a cube core, and once on each
    of `task_ratio` vector cores. `core.kind` tells which.
    """
    options = core_kind, tolerance, named_rules(tolerate), flag("auto_sync", auto_sync), whole("task_ratio", task_ratio)
    return lambda function: KernelFunction(function, outputs, space or {}, reference, workspace, *options)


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
        tolerated_rules: tuple[str, ...],
        auto_sync: bool,
        task_ratio: int,
    ) -> None:
        if not callable(outputs) or not all(callable(make) for make in (reference, workspace) if make is not None):
            raise ArgumentError('outputs, workspace and reference are functions, such as lambda x: {"y": x}.')
        if not inspect.isfunction(function):
            raise ArgumentError(f"ascend_lab.kernel decorates a function, not {a_type(function)}.")
        self.tolerance = None if tolerance is None else positive("tolerance", tolerance)
        if task_ratio not in TASK_RATIOS:
            raise ArgumentError(f"task_ratio must be 1 or 2, not {task_ratio}.")
        self.tolerated_rules, self.auto_sync, self.task_ratio = tolerated_rules, auto_sync, task_ratio
        self.__doc__, self.__name__ = function.__doc__, function.__name__
        self.function, self.name, self.outputs, self.reference = function, function.__name__, outputs, reference
        self.workspace, self.core_kind = workspace, one_of("core_kind", core_kind, CORE_MEMORIES)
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
        """Each input is a `TensorSpec`, or a tensor itself if the kernel's control flow depends on its values.

        A list of those is a tensor list. In results, the members of `xs` are named `xs_0`, `xs_1` and so on.
        """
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
        return CustomProblem(self.function, inputs | changes).using(self.kernel_name)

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
        return self.function.tolerance

    def python_call(self) -> tuple[str, dict[str, Any]]:
        return f"{self.function.name}.problem", grouped(self._given_specs | self.constants, self.tensor_lists)

    def __repr__(self) -> str:
        return f"CustomProblem(function={self.function!r}, specs={self.specs!r})"
