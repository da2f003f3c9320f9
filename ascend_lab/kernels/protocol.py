"""What a kernel gives the verbs. Nothing outside a kernel's folder knows more about it than this."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from ascend_lab.findings import Finding
from ascend_lab.hardware import Chip
from ascend_lab.jit import Array
from ascend_lab.kernels.launch import Buffer, Load, Shares
from ascend_lab.kernels.tensors import Region, Source, TensorSpec
from ascend_lab.kernels.tiling import Tiling
from ascend_lab.values import Value


class Problem(Value, ABC):
    """What to compute: shapes and index metadata, never tensor data."""

    @property
    @abstractmethod
    def kernel(self) -> "type[Kernel[Any, Any]]":
        """The kernel that computes it."""

    @abstractmethod
    def describe(self) -> str:
        """One line for titles."""

    @property
    @abstractmethod
    def inputs(self) -> dict[str, TensorSpec]:
        """The tensors that `run` takes."""

    @property
    @abstractmethod
    def outputs(self) -> dict[str, TensorSpec]:
        """The tensors that `run` returns."""

    @abstractmethod
    def reference(self, inputs: Mapping[str, Source], region: Region) -> dict[str, tuple[Array, Array]]:
        """Each output in float64, computed plainly and without a tiling, and the error allowed per element.

        The allowance covers the arithmetic before the last rounding. Elements that the operator leaves
        undefined get a negative one. Only `region` of `y` is computed.
        """

    def require_values(self) -> None:
        """Refuses a problem whose values are not modelled."""

    @abstractmethod
    def from_record(self, record: Mapping[str, Any]) -> Tiling:
        """The tiling that a mapping under the vendor's names describes."""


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

    def __init__(self, problem: ProblemT, chip: Chip) -> None:
        self.problem = problem
        self.chip = chip

    @property
    def cores(self) -> int:
        return int(getattr(self.chip, f"{self.core_kind}_cores"))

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

    @abstractmethod
    def useful_values(self, field: str, around: TilingT) -> Sequence[int]:
        """The values of a field that are worth trying."""

    @abstractmethod
    def sweep_axes(self, around: TilingT) -> dict[str, Sequence[int]]:
        """The two fields that matter most, over their useful range."""

    @abstractmethod
    def to_record(self, tiling: TilingT) -> dict[str, int]:
        """The tiling and all that follows from it, under the vendor's names."""

    # Counting

    @abstractmethod
    def score(self, tilings: Array, scores: Array) -> None:
        """Fills one `score_type` record for each tiling record."""

    @abstractmethod
    def load(self, tiling: TilingT) -> Load:
        """The score of one tiling, with the per-core figures from which it was made."""

    @abstractmethod
    def buffers(self, tiling: TilingT) -> list[Buffer]:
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
    def owners(self, shares: Shares, region: Region) -> dict[str, Array]:
        """The core that writes each element of each output, or -1, shaped like the result of `compute`."""
