"""A decorated function that is another kernel for a registered class of problems."""

import hashlib
import inspect
import marshal
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.arguments import a_type, one_of, whole
from ascend_lab._util.jit import Array
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.findings import Finding
from ascend_lab.hardware import Chip
from ascend_lab.hardware.layout_conversions import Conversion
from ascend_lab.kernels import entries, registry
from ascend_lab.kernels.base.kernel import Parts
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.custom.arguments import checked_spec
from ascend_lab.kernels.custom.function import BuildOptions, DecoratedFunction, TilingSpace
from ascend_lab.kernels.custom.kernel_base import DecoratedKernel
from ascend_lab.kernels.registration import Registration, require_subclass
from ascend_lab.kernels.simulated.planner import SimulatedPlanner
from ascend_lab.kernels.tensors.lists import grouped
from ascend_lab.kernels.tensors.spec import TensorSpec
from ascend_lab.runtime.launch import Program


class HostCode(NamedTuple):
    """What runs on the host before a launch, as the decorator describes it."""

    host: Callable[..., Mapping[str, int]] | None
    supports: Callable[[Any], bool | str] | None
    workspace: Callable[..., Mapping[str, Any]] | None
    tiling_struct_bytes: int | Callable[[Any], int] | None

    def require_usable(self) -> None:
        _require_function("host", self.host, "problem", "chip")
        _require_function("supports", self.supports, "problem")
        if not (self.workspace is None or callable(self.workspace)):
            _require_function("workspace", self.workspace, "problem")
        if callable(self.tiling_struct_bytes):
            _require_function("tiling_struct_bytes", self.tiling_struct_bytes, "problem")
        elif self.tiling_struct_bytes is not None:
            _struct_bytes(self.tiling_struct_bytes)


class Implementation(DecoratedFunction):
    """A decorated kernel that `problem.using` takes. Two of them are two kernels, even under one name."""

    def __init__(
        self,
        function: Callable[..., None],
        space: TilingSpace,
        options: BuildOptions,
        implements: Any,
        host_code: HostCode,
    ) -> None:
        super().__init__(function, space, options)
        require_subclass("implements", implements, Problem)
        host_code.require_usable()
        self.implements, self.host_code = implements, host_code
        if not self.name.isidentifier():
            raise ArgumentError("A kernel needs a name. Write it with def, not as a lambda.")
        if self.name == DEFAULT_KERNEL:
            raise ArgumentError(f"{DEFAULT_KERNEL!r} is the name of the vendor's kernel. Rename the function.")
        # So the host rule can set a parameter that has only a default.
        self.space |= {
            name: [default]
            for name, default in self._defaults.items()
            if isinstance(default, int) and name not in self.space
        }
        self.tiling_type = self._tiling_type(__reduce__=lambda tiling: (_tiling_of, (self, tiling.as_dict())))
        self.registrations = [
            Registration(implements, ImplementingKernel, self.name, usual.archs, planner=HostPlanner)
            for usual in registry.registrations_of_class(implements)
            if usual.name == DEFAULT_KERNEL
        ]

    def require_runs(self, problem: Problem) -> None:
        if not entries.is_same_class(type(problem), self.implements):
            raise ArgumentError(f"{self.name} implements {self.implements.__name__}, not {type(problem).__name__}.")

    def problem(self, **inputs: Any) -> Problem:
        raise ArgumentError(
            f"{self.name} implements {self.implements.__name__}, which gives it its tensors. "
            f"Write {self.implements.__name__}(...).using({self.name})."
        )

    # Another process finds it by its name, as it finds a plain function.

    @cached_property
    def _fingerprint(self) -> str:
        """Tells it from an earlier kernel of its name, which a worker that started before may still have."""
        functions = [each for each in (self.function, *self.host_code) if inspect.isfunction(each)]
        code = [marshal.dumps(each.__code__.replace(co_filename=""), 2) for each in functions]
        size = None if callable(self.host_code.tiling_struct_bytes) else self.host_code.tiling_struct_bytes
        return hashlib.sha256(repr((code, self.space, self.tiling_type(), self.options, size)).encode()).hexdigest()

    def __reduce__(self) -> tuple[Any, ...]:
        for module in (self.function.__module__, "__main__"):
            for name, value in list(getattr(sys.modules.get(module), "__dict__", {}).items()):
                if value is self:
                    return _found, (module, name, self._fingerprint)
        raise ArgumentError(
            f"Another process cannot find this {self.name}: it is not at the top level of its module, "
            "or it was defined again there. Use the newest one from the top level, or leave out the executor."
        )

    def __deepcopy__(self, copies: object) -> "Implementation":
        return self


def _found(module: str, name: str, fingerprint: str) -> Implementation:
    __import__(module)
    found = getattr(sys.modules[module], name, None)
    if not isinstance(found, Implementation) or found._fingerprint != fingerprint:
        raise ArgumentError(
            f"This process has another kernel {name} in {module}, or none. "
            "Put the kernel in a .py file, and start the executor after its last change."
        )
    return found


def _tiling_of(implementation: Implementation, fields: dict[str, int]) -> Any:
    return implementation.tiling_type(**fields)


class ImplementingKernel(DecoratedKernel[Problem]):
    """Its tensors lie in global memory as those of the default kernel do."""

    def __init__(self, problem: Problem, chip: Chip, parts: Parts) -> None:
        self.implementation = _implementation_of(problem)
        self.host_code = self.implementation.host_code
        self._require_support(problem)
        self.usual = parts.kernel_on(problem.using(DEFAULT_KERNEL), chip)
        self.take_options(self.implementation.options, self.usual.core_kind)
        self.tolerance = self.implementation.options.tolerance
        super().__init__(problem, chip, parts)

    @classmethod
    def tiling_type_for(cls, problem: Problem) -> type[Tiling]:
        tiling_type: type[Tiling] = _implementation_of(problem).tiling_type
        return tiling_type

    def _require_support(self, problem: Problem) -> None:
        name, supports = self.implementation.name, self.host_code.supports
        answer = True if supports is None else supports(problem)
        if isinstance(answer, bool | np.bool_) and answer:
            return
        if not isinstance(answer, bool | np.bool_ | str):
            raise ArgumentError(f"supports of {name} must return True, False or a reason, not {a_type(answer)}.")
        why = f": {answer.removesuffix('.')}" if isinstance(answer, str) and answer else ""
        raise ProblemError(f"{name} does not support this problem{why}.", "unsupported_problem")

    def prepare(self) -> None:
        self.workspace = self._workspace()
        for field in self.fields:
            if field in ("problem", "chip", *self.tensor_names(self.workspace)):
                raise ArgumentError(f"{field} is a tiling field of {self.problem.kernel_name}, but that name is taken.")
        function = self._function(self.tiling_type())
        self.tensors_taken(function, self.workspace, also=("problem", "chip"))
        for name, parameter in inspect.signature(function).parameters.items():
            if parameter.default is None:  # a misspelt tensor would always be None, and its work would be left out
                one_of(f"parameter of {self.title}:", name, self.tensor_names(self.workspace))

    def _workspace(self) -> dict[str, TensorSpec]:
        make, problem = self.host_code.workspace, self.problem
        if make is None:
            return {}
        inputs, wanted = grouped(problem.inputs, problem.tensor_lists), inspect.signature(make).parameters
        if wanted.keys() <= inputs.keys():  # as for a kernel with problems of its own
            specs = make(**{name: inputs[name] for name in wanted})
        else:
            _require_function("workspace", make, "problem")
            specs = make(problem)
        if not isinstance(specs, Mapping):
            raise ArgumentError(f"workspace of {problem.kernel_name} must return a dict, not {a_type(specs)}.")
        if taken := specs.keys() & {"problem", "chip", *self.tensor_names()}:
            raise ArgumentError(f"{min(taken)} is a workspace of {problem.kernel_name}, but that name is taken.")
        return {name: checked_spec(name, spec) for name, spec in specs.items()}

    def _function(self, tiling: Tiling) -> Callable[..., None]:
        return self.implementation.bound(tiling, problem=self.problem, chip=self.chip)

    def program(self, tiling: Tiling, inputs: Mapping[str, Array] | None) -> Program:
        return self.program_of(self._function(tiling), tiling.as_dict()["block_dim"], inputs, self.workspace)

    @property
    def tolerated_rules(self) -> tuple[str, ...]:
        return self.implementation.options.tolerated_rules

    def findings(self, tiling: Tiling) -> Iterator[Finding]:
        return self.problem_findings()

    def problem_findings(self) -> Iterator[Finding]:
        return self.usual.problem_findings()

    @cached_property
    def tiling_struct_bytes(self) -> int:
        size = self.host_code.tiling_struct_bytes
        if size is None:
            return self.usual.tiling_struct_bytes
        return _struct_bytes(size(self.problem) if callable(size) else size)

    @property
    def peak_work_per_cycle(self) -> float:
        is_alike = (self.core_kind == "vector") == (self.usual.core_kind == "vector")
        return self.usual.peak_work_per_cycle if is_alike else super().peak_work_per_cycle

    @cached_property
    def distinct_bytes(self) -> tuple[int, int]:
        return self.usual.distinct_bytes

    @property
    def stored_tensors(self) -> dict[str, TensorSpec]:
        return self.usual.stored_tensors

    def stored_values(self, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        return self.usual.stored_values(inputs)

    def plain_output(self, name: str, stored: Array) -> Array:
        return self.usual.plain_output(name, stored)

    @property
    def conversions(self) -> dict[str, Conversion]:
        return self.usual.conversions


class HostPlanner(SimulatedPlanner):
    """The host rule gives the default tiling, and each of its values is worth trying."""

    kernel: ImplementingKernel

    def vendor_tiling(self, bank: bool = True) -> Tiling:
        return self._chosen

    @cached_property
    def _chosen(self) -> Tiling:
        kernel, name = self.kernel, self.kernel.problem.kernel_name
        fields = kernel.host_code.host(kernel.problem, kernel.chip) if kernel.host_code.host else {}
        if not isinstance(fields, Mapping):
            raise ArgumentError(f'host of {name} must return a dict, such as {{"block_dim": 8}}, not {a_type(fields)}.')
        for field in fields:
            one_of(f"tiling field from the host rule of {name}:", field, kernel.fields)
        chosen: Tiling = kernel.tiling_type(**fields)
        return chosen

    def useful_values(self, field: str, around: Tiling) -> Sequence[Any]:
        return around.in_order(field, [*super().useful_values(field, around), getattr(self._chosen, field)])


def _implementation_of(problem: Problem) -> Implementation:
    assert isinstance(problem.chosen_kernel, Implementation)
    return problem.chosen_kernel


def _require_function(name: str, given: Any, *parameters: str) -> None:
    if given is None:
        return
    try:
        inspect.signature(given).bind(*parameters)
    except (TypeError, ValueError):
        raise ArgumentError(f"{name} must be a function, such as lambda {', '.join(parameters)}: ...") from None


def _struct_bytes(given: object) -> int:
    if (size := whole("tiling_struct_bytes", given)) < 1:
        raise ArgumentError(f"tiling_struct_bytes must be at least 1, not {size}.")
    return size
