"""What a kernel gives the verbs. Nothing outside a kernel's folder knows more about it than this."""

import copy
import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self, TypeVar

import numpy as np

from ascend_lab._util.documents import table_of
from ascend_lab._util.jit import Array
from ascend_lab._util.units import format_bytes
from ascend_lab._util.values import Value
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.findings import Finding
from ascend_lab.hardware import Chip
from ascend_lab.hardware.costs import Machine
from ascend_lab.kernels.base.scores import BufferUse, Load, Shares
from ascend_lab.kernels.base.search import Found, Limits
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.base.vendor import VendorOperator
from ascend_lab.kernels.tensors.spec import Region, Source, TensorSpec
from ascend_lab.runtime.launch import Launch, Program

if TYPE_CHECKING:
    from ascend_lab.kernels.simulated.recording import Recording

GM_OVERFLOW = "gm_overflow"  # one of each kernel's rules
_CACHE_LINE_BYTES = 64


class Problem(Value, ABC):
    """What to compute: shapes and index metadata, never tensor data."""

    @property
    @abstractmethod
    def kernel(self) -> "type[Kernel[Any, Any]]":
        """The kernel that computes it."""

    @property
    def tiling_type(self) -> type[Tiling]:
        return self.kernel.tiling_type

    @abstractmethod
    def describe(self) -> str:
        """One line for titles."""

    def describe_in_full(self) -> str:
        """The same, with the arguments that have their usual values."""
        return self.describe()

    def edited(self, **changes: Any) -> Self:
        """As `replace`, but the arguments that depend on these follow them."""
        return self.replace(**changes)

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
    def main_output(self) -> str:
        return next(iter(self.outputs))

    @abstractmethod
    def reference(self, inputs: Mapping[str, Source], region: Region) -> dict[str, tuple[Array, Array]]:
        """Each output in float64, computed plainly and without a tiling, and the error allowed per element.

        The allowance covers the arithmetic before the last rounding. Elements that the operator leaves
        undefined get a negative one. Only `region` of `y` is computed.
        """

    def overwrites(self, live_slots: Collection[int]) -> Iterator[Finding]:
        """The states of other requests that this launch would write."""
        raise ArgumentError(f"live_slots is for a kernel with cached states, not for {self.describe()}.")

    def to_table(self) -> dict[str, Any]:
        """For a study: values that TOML can hold, and the user's functions. A None is left out."""
        return self.arguments()

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        """The inverse of `to_table`, for a table that the user may have typed."""
        parameters = inspect.signature(cls).parameters
        required = [name for name, each in parameters.items() if each.default is each.empty]
        return cls(**table_of(cls.__name__, table, parameters, required))

    def require_values(self) -> None:
        """Refuses a problem whose values are not modelled."""

    @abstractmethod
    def from_record(self, record: Mapping[str, Any]) -> Tiling:
        """The tiling that a mapping under the vendor's names describes."""


def require_vector_cores(chip: Chip, kernel: str) -> None:
    if chip.arch not in (2201, 3510):
        raise ProblemError(
            f"{kernel} is modelled for the 910B, 910_93 and 950, not the {chip.name}.", "unsupported_chip"
        )
    if not (chip.vector_cores and chip.ub_bytes):
        raise ProblemError(
            f"vector_cores={chip.vector_cores} and ub_bytes={chip.ub_bytes} must both be above 0.", "platform"
        )


ProblemT = TypeVar("ProblemT", bound=Problem)
TilingT = TypeVar("TilingT", bound=Tiling)


class Kernel(ABC, Generic[ProblemT, TilingT]):
    """One problem on one chip. Making it refuses a chip on which the operator would not run the problem."""

    title: ClassVar[str]
    vendor_revision: ClassVar[str]
    core_kind: ClassVar[str]
    memories: ClassVar[tuple[str, ...]]
    pipes: ClassVar[tuple[str, ...]]
    rules: ClassVar[tuple[str, ...]]  # indexed by a score's `reason`; entry 0 is empty and means legal
    tiling_type: type[TilingT]
    targets: ClassVar[tuple[str, ...]] = ()  # for `pins_for`
    fixed_memory: ClassVar[str] = ""  # in words, what no tuning can shrink
    stock: ClassVar[VendorOperator[Any, Any] | None] = None  # the vendor's built operator, if there is one
    baseline_name: ClassVar[str] = "vendor"  # or "default", if `vendor_tiling` is not a vendor's
    takes_held_inputs: ClassVar[bool] = False  # if so, `compute` also takes bfloat16 values that are held as float32
    counts_by_simulation: ClassVar[bool] = False  # if so, a score takes milliseconds, not microseconds

    def __init__(self, problem: ProblemT, chip: Chip) -> None:
        self.problem = problem
        self.chip = chip

    @property
    def cores(self) -> int:
        return int(getattr(self.chip, f"{self.core_kind}_cores"))

    @property
    def baseline_words(self) -> str:
        """To go before "tiling"."""
        return "vendor's" if self.baseline_name == "vendor" else self.baseline_name

    @cached_property
    def _distinct_bytes(self) -> tuple[int, int]:
        """The least that the problem must read and write: by default, each tensor once."""
        inputs, outputs = self.problem.inputs, self.problem.outputs
        return sum(spec.nbytes for spec in inputs.values()), sum(spec.nbytes for spec in outputs.values())

    @property
    def compulsory_bytes(self) -> int:
        return sum(self._distinct_bytes)

    @property
    def peak_work_per_cycle(self) -> float:
        """Of one core, at best: a fractal product, or a repeat of the narrowest dtype; two in a 950's register loop."""
        itemsize = min(spec.itemsize for spec in (self.problem.inputs | self.problem.outputs).values())
        return 16**3 if self.core_kind == "cube" else 256 / itemsize * (2 if self.chip.arch == 3510 else 1)

    @cached_property
    def machine(self) -> Machine:
        """The chip's timing figures for this problem's working set."""
        tiling_bytes = self.stock.structs["operator"].size if self.stock else _CACHE_LINE_BYTES
        return self.chip.machine(*self._distinct_bytes, tiling_bytes)

    def retimed(self, chip: Chip) -> Self:
        """This kernel on a chip that differs only in its speeds, keeping all that it has worked out."""
        kernel = copy.copy(self)
        kernel.chip = chip
        vars(kernel).pop("machine", None)
        return kernel

    @property
    def timed_as(self) -> str:
        """Device timings speak only for launches that have the same name here."""
        return self.title

    def traits(self, tilings: Array) -> dict[str, Any]:
        """What sets a launch apart for timing: phrases, and sizes by their unit. Each is one value, or one a tiling.

        A launch is extrapolated if no device timing had its phrases and about its sizes. NaN is no size at all.
        """
        return {}

    # Global memory

    @property
    def stored_tensors(self) -> dict[str, TensorSpec]:
        """Each tensor once, as it lies in global memory."""
        return self.problem.inputs | self.problem.outputs

    @cached_property
    def fits_global_memory(self) -> bool:
        """True also if the size of the chip's memory is not known."""
        capacity = self.chip.gm_bytes
        return capacity is None or sum(spec.nbytes for spec in self.stored_tensors.values()) <= capacity

    def mark_gm_overflow(self, scores: Array) -> None:
        """If the tensors do not fit, that is every tiling's first broken rule."""
        if not self.fits_global_memory:
            scores["reason"], scores["bottleneck"] = self.rules.index(GM_OVERFLOW), 0
            scores["time_us"] = scores["imbalance"] = np.nan

    def gm_findings(self) -> Iterator[Finding]:
        if self.fits_global_memory:
            return
        sizes = {name: spec.nbytes for name, spec in self.stored_tensors.items()}
        needed, capacity, largest = sum(sizes.values()), self.chip.gm_bytes or 0, max(sizes, key=sizes.__getitem__)
        yield Finding(
            "error",
            GM_OVERFLOW,
            f"The tensors need {format_bytes(needed)} of global memory, but the {self.chip.name} has "
            f"{format_bytes(capacity)}. The largest is {largest}, with {format_bytes(sizes[largest])} as the chip "
            f"stores it. No tiling changes this. Make the tensors at least {format_bytes(needed - capacity)} smaller, "
            "or cut the work into several launches.",
        )

    # Choosing a tiling

    @property
    def fields(self) -> tuple[str, ...]:
        """The tiling fields that mean something for this problem."""
        return tuple(self.tiling_type.fields())

    @abstractmethod
    def vendor_tiling(self, bank: bool = True) -> TilingT:
        """What the vendor's host code picks."""

    @abstractmethod
    def follow(self, start: TilingT, pinned: Collection[str], tilings: Array) -> None:
        """Moves the unpinned fields of each record in `tilings`, a copy of `start` with the pins imposed."""

    def plan(self, start: TilingT, pinned: Mapping[str, int]) -> TilingT:
        tilings = start.replace(**pinned).as_array()
        self.follow(start, pinned, tilings)
        return start.replace(**dict(zip(start.fields(), tilings[0].tolist(), strict=True)))

    def pins_for_blocks(self, blocks: int | None) -> dict[str, int]:
        """The count of blocks that a profile shows, if that is one of the tiling's free choices."""
        return {"block_dim": blocks} if blocks and "block_dim" in self.fields else {}

    @abstractmethod
    def useful_values(self, field: str, around: TilingT) -> Sequence[int]:
        """The values of a field that are worth trying."""

    @abstractmethod
    def sweep_axes(self, around: TilingT) -> dict[str, Sequence[int]]:
        """The two fields that matter most, over their useful range."""

    @abstractmethod
    def to_record(self, tiling: TilingT) -> dict[str, int]:
        """The tiling and all that follows from it, under the vendor's names."""

    # Tuning

    @property
    def telling_fields(self) -> tuple[str, ...]:
        """The fields in which two tilings must differ to be worth timing both."""
        return self.fields

    @abstractmethod
    def search(self, limits: Limits) -> Found:
        """The fastest tiling within the limits that has no known defect."""

    @abstractmethod
    def explain(self, old: TilingT, new: TilingT, before: Load, after: Load) -> Iterator[str]:
        """Sentences on what changes between two legal tilings, from their exact counts."""

    def pins_for(self, target: str) -> dict[str, int]:
        """What a route back into the vendor's operator demands of a tiling."""
        raise ArgumentError(f"A {self.title} has no target {target!r}; only conv3d has one, 'knowledge_base'.")

    # Counting

    @abstractmethod
    def score(self, tilings: Array, scores: Array) -> None:
        """Fills one `score_type` record for each tiling record."""

    @abstractmethod
    def load(self, tiling: TilingT) -> Load:
        """The score of one tiling, with the per-core figures from which it was made."""

    def is_exact(self, quantity: str) -> bool:
        """Whether one of a load's counts is that of this chip's own kernel."""
        return True

    @abstractmethod
    def buffers(self, tiling: TilingT) -> list[BufferUse]:
        """One core's buffers, in the order in which the kernel allocates them."""

    @abstractmethod
    def is_defined(self, tiling: TilingT) -> bool:
        """Whether the kernel's loops are well defined for this tiling, legal or not."""

    @abstractmethod
    def shares(self, tiling: TilingT) -> Shares:
        """Which core computes which part of `y`, for a tiling that `is_defined`."""

    @abstractmethod
    def findings(self, tiling: TilingT) -> Iterator[Finding]:
        """Every broken rule, the tiling's first, and every hazard."""

    # Computing

    @abstractmethod
    def region(self, shares: Shares) -> Region:
        """A box of `y` that holds these shares."""

    @abstractmethod
    def input_regions(self, region: Region) -> dict[str, Region]:
        """The part of each input that a region of `y` depends on."""

    @abstractmethod
    def compute(
        self, tiling: TilingT, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        """The outputs after these cores have run, given `input_regions(region)` of the inputs."""

    @abstractmethod
    def owners(self, tiling: TilingT, cores: Collection[int], region: Region) -> dict[str, Array]:
        """Which of these cores writes each element of each output, or -1, shaped like the result of `compute`."""

    # Simulating

    @abstractmethod
    def program(self, tiling: TilingT, inputs: Mapping[str, Array] | None) -> Program:
        """The kernel on the core runtime, for a tiling that `is_defined`. It leaves `inputs` as they are."""

    def steered_by(self, inputs: Mapping[str, Source]) -> Self:
        """This kernel, for a launch on these inputs. It differs only if their values can change its instructions."""
        return self

    def record(self, tiling: TilingT, cores: Sequence[int], inputs: Mapping[str, Array] | None) -> "Recording":
        """Runs the program on these cores."""
        from ascend_lab.kernels.simulated.recording import Recording

        whole = None if self.counts_by_simulation else self.load(tiling)
        return Recording(self, self.program(tiling, inputs), cores, inputs is not None, whole)

    def program_outputs(self, launch: Launch) -> dict[str, Array]:
        """What a program with inputs has computed, shaped like the result of `compute`."""
        return {name: launch.data(name) for name in self.problem.outputs}

    @abstractmethod
    def instruction_counts(self, tiling: TilingT) -> Array:
        """About how many instructions each core issues, or zeros if only running can tell."""

    @property
    def tolerated_rules(self) -> Collection[str]:
        """Runtime errors that the vendor's kernel is known to live with. They are reported as warnings."""
        return ()
