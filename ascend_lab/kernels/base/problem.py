"""The base of every problem."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self, TypeVar

from ascend_lab._util.arguments import a_type, plain
from ascend_lab._util.documents import table_of
from ascend_lab._util.jit import Array
from ascend_lab._util.values import Value
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.findings import Finding
from ascend_lab.kernels import entries
from ascend_lab.kernels.tensors.lists import flattened, grouped
from ascend_lab.kernels.tensors.spec import Region, Source, TensorSpec, users_expectation, widest

DEFAULT_KERNEL = "default"
_STORED_NONE = {"none": True}  # TOML has no null, and an absent key means the default


class Decorated(ABC):
    """A function under `ascend_lab.kernel`, as far as a problem and the registry know it."""

    name: str
    registrations: Sequence[Any] = ()  # its entries, which are in no registry

    @abstractmethod
    def require_runs(self, problem: "Problem") -> None:
        """Refuses a problem of a class that it is not written for."""


KernelChoice = str | Decorated


@dataclass(frozen=True, repr=False)
class Problem(Value, ABC):
    """What to compute: shapes and index metadata, never tensor data.

    A subclass is a frozen dataclass. It needs a `kind`, `inputs` and `outputs`, and `mathematics` for `verify`.
    """

    kind: ClassVar[str]  # its name in the registry and in studies
    optional_inputs: ClassVar[tuple[str, ...]] = ()  # where `inputs` lacks one, a program that takes it gets None
    chosen_kernel: KernelChoice = field(default=DEFAULT_KERNEL, kw_only=True)  # `using` sets it

    @property
    @abstractmethod
    def inputs(self) -> dict[str, TensorSpec]:
        """The tensors that `run` takes."""

    @property
    @abstractmethod
    def outputs(self) -> dict[str, TensorSpec]:
        """The tensors that `run` returns. The first is the one that shares and regions refer to, called `y` here."""

    @property
    def constants(self) -> dict[str, Array]:
        """Inputs whose values belong to the problem, such as offsets that steer the kernel."""
        return {}

    @property
    def index_tensors(self) -> dict[str, Array | None]:
        """The metadata as the operator gets it in global memory. A tensor that the call leaves out is None."""
        return {}

    @property
    def tensor_lists(self) -> dict[str, int]:
        """The length of each argument that is a list. The members of `xs` are the tensors `xs_0`, `xs_1` and so on."""
        return {}

    @property
    def main_output(self) -> str:
        return next(iter(self.outputs))

    # Copies

    def using(self, kernel: KernelChoice) -> Self:
        """The same problem on another kernel: a registered one by its name, or one from `ascend_lab.kernel`.

        The usual one is named "default".
        """
        if not isinstance(kernel, KernelChoice):
            raise ArgumentError(
                "using takes the name of a registered kernel, or a function under @ascend_lab.kernel(implements=...), "
                f"not {a_type(kernel)}."
            )
        if kernel == self.chosen_kernel:
            return self
        other = copy.copy(self)
        other._assign(chosen_kernel=kernel)
        if other.is_variant:
            other.require_kernel()
        return other

    def require_kernel(self) -> None:
        """Refuses a chosen kernel that does not exist, or is for other problems."""
        if isinstance(self.chosen_kernel, Decorated):
            self.chosen_kernel.require_runs(self)
        elif self.chosen_kernel not in (names := entries.names(getattr(self, "kind", ""))):
            raise ArgumentError(
                f"No {self.title} kernel is named {self.chosen_kernel!r:.60}. "
                f"The registered ones are {', '.join(map(repr, names)) or 'none'}. "
                "If it is your own, register it first. Give a decorated kernel itself, without quotes."
            )

    @property
    def kernel_name(self) -> str:
        """For titles and tables. Two decorated kernels can have one name, so compare `chosen_kernel`."""
        return self.chosen_kernel.name if isinstance(self.chosen_kernel, Decorated) else self.chosen_kernel

    @property
    def is_variant(self) -> bool:
        """Whether it is on another kernel than the default one."""
        return self.kernel_name != DEFAULT_KERNEL

    def replace(self, **changes: Any) -> Self:
        """A copy with these arguments changed, on the same kernel."""
        return super().replace(**changes).using(self.chosen_kernel)

    def edited(self, **changes: Any) -> Self:
        """As `replace`, but the arguments that depend on these follow them."""
        return self.replace(**changes)

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in super().as_dict().items() if name != "chosen_kernel"}

    # Words

    @property
    def title(self) -> str:
        """The kind, in words."""
        return self.kind.replace("_", " ")

    @property
    def kernel_title(self) -> str:
        """The kind, and the kernel's name if it is not the default."""
        return f"{self.title} using {self.kernel_name}" if self.is_variant else self.title

    def phrases(self, in_full: bool) -> list[str]:
        """The parts of `describe`. `in_full` adds the arguments that have their usual values."""
        arguments = ", ".join(f"{name} {value}" for name, value in self.as_dict().items())
        return [f"{self.title}: {arguments}" if arguments else self.title]

    def describe(self, in_full: bool = False) -> str:
        """One line for titles."""
        phrases = self.phrases(in_full)
        if self.is_variant:
            phrases.append(f"using {self.kernel_name}")
        return ", ".join(phrases)

    @property
    def using_source(self) -> str:
        """The call that chooses its kernel, to go after the constructor's."""
        if isinstance(self.chosen_kernel, Decorated):
            return f".using({self.kernel_name})"
        return f".using({self.kernel_name!r})" if self.is_variant else ""

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self.as_dict().items())
        return f"{type(self).__name__}({arguments}){self.using_source}"

    def _rows(self) -> list[tuple[str, object, str]]:
        if not self.is_variant:
            return super()._rows()
        return [*super()._rows(), ("using", self.kernel_name, "the kernel that computes it")]

    # Values

    def mathematics(self, **inputs: Array) -> Mapping[str, Any]:
        """The outputs by name, computed with plain NumPy from the inputs in float64."""
        raise ProblemError(
            f"verify needs to know what {self.title} should give: give {type(self).__name__} a method `mathematics`."
        )

    @property
    def relative_tolerance(self) -> float | None:
        """How far an output may be from `mathematics`. None allows the last place of its dtype."""
        return None

    def reference(self, inputs: Mapping[str, Source], region: Region) -> dict[str, tuple[Array, Array]]:
        """Each output in float64, computed plainly and without a tiling, and the error allowed per element.

        The allowance covers the arithmetic before the last rounding. Elements that the operator leaves
        undefined get a negative one. Of `y`, only `region` is returned.
        """
        operands = {name: widest(inputs[name][spec.everything]) for name, spec in self.inputs.items()}
        lists = self.tensor_lists
        expected, names = self.mathematics(**grouped(operands, lists)), list(grouped(self.outputs, lists))
        if not isinstance(expected, Mapping) or set(expected) != set(names):
            raise ProblemError(f"The reference of {self.describe()} must return a dict of {names}.")
        expected = flattened("the reference's result", expected, lists, ProblemError)
        pairs = {
            name: users_expectation(expected[name], spec.shape, spec.numpy_dtype, self.relative_tolerance)
            for name, spec in self.outputs.items()
        }
        y, allowance = pairs[self.main_output]
        box: Any = (*region, ...)  # with the ellipsis, a tensor of no dimensions stays an array
        return pairs | {self.main_output: (y[box], allowance[box])}

    def require_values(self) -> None:
        """Refuses a problem whose values are not modelled."""

    def overwrites(self, live_slots: Collection[int]) -> Iterator[Finding]:
        """The states of other requests that this launch would write."""
        raise ArgumentError(f"live_slots is for a kernel with cached states, not for {self.describe()}.")

    # Storing

    def to_table(self) -> dict[str, Any]:
        """For a study: values that TOML can hold, and the user's functions. A None is left out."""
        parameters = inspect.signature(type(self)).parameters
        return {
            name: None if value is None and parameters[name].default is None else _stored(value)
            for name, value in self.arguments().items()
        }

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """The inverse of `to_table`, for a table that the user may have typed."""
        parameters = dict(inspect.signature(cls).parameters)
        parameters.pop("chosen_kernel", None)
        required = [name for name, each in parameters.items() if each.default is each.empty]
        given = table_of(cls.__name__, table, parameters, required)
        return cls(**{name: _frozen(value) for name, value in given.items()})

    def python_call(self) -> tuple[str, dict[str, Any]]:
        """The name to call and its keywords, to make this problem in Python."""
        parameters = inspect.signature(type(self)).parameters
        given = {name: value for name, value in self.arguments().items() if value != parameters[name].default}
        return type(self).__name__, given


ProblemT = TypeVar("ProblemT", bound=Problem)


def _stored(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_stored(each) for each in value]
    return _STORED_NONE if value is None else plain(value)


def _frozen(value: Any) -> Any:
    """The inverse of `_stored`. A problem must be hashable, so it has no lists."""
    if value == _STORED_NONE:
        return None
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
