"""The vendor's built operator behind a kernel: what its host writes, and what a launch of it takes."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, Generic, NamedTuple

from ascend_lab._util.jit import Array
from ascend_lab.errors import FormatError
from ascend_lab.kernels.base.part import KernelT, TilingT
from ascend_lab.kernels.base.problem import Problem, ProblemT
from ascend_lab.kernels.base.structs import Struct
from ascend_lab.kernels.base.tiling import record_value

VendorRecord = Mapping[str, int]


class Reading(NamedTuple):
    """A problem read from a record. Where the record and the user are silent, `problem` has stand-ins."""

    problem: Problem
    missing: tuple[str, ...]
    hides_tiling: bool = False  # the recorded tiling cannot be read without what is missing
    hides_vendors: bool = False  # nor can the vendor's be worked out
    alternatives: tuple[Problem, ...] = ()  # the few others that the record may be for


class LackError(FormatError):
    """A record does not hold a field of the tiling. `name` is the keyword that gives it."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


class VendorOperator(ABC, Generic[KernelT, ProblemT, TilingT]):
    """Serves `to_bytes`, `read_tiling`, `read_log` and `export`."""

    name: ClassVar[str]  # of the kernel function
    structs: ClassVar[dict[str, Struct]]  # the first is the operator's own
    other_releases: ClassVar[dict[int, str]] = {}  # whose struct has each of these lengths, which is not modelled
    is_mixed: ClassVar[bool]  # declared for both kinds of core, so that it has a hidden first argument
    output: ClassVar[str] = "y"
    tiling_keywords: ClassVar[tuple[str, ...]]  # fields that some record lacks
    problem_keywords: ClassVar[tuple[str, ...]]
    built_in: ClassVar[tuple[str, ...]] = ()  # fields that are free choices for other kernels with this kind of tiling

    @property
    def keywords(self) -> tuple[str, ...]:
        """All that a user may give, where a record lacks it."""
        return (*self.problem_keywords, *self.tiling_keywords)

    @abstractmethod
    def fields(self, kernel: KernelT, tiling: TilingT) -> dict[str, int]:
        """All that any of its structs or logs holds, with `blockDim`, `tilingKey` and `workspaceBytes`."""

    def packed_fields(self, kernel: KernelT, tiling: TilingT, struct: str) -> dict[str, int]:
        """The fields for one struct. It refuses what that struct's kernel would get wrong."""
        return self.fields(kernel, tiling)

    def as_built(self, tiling: TilingT) -> TilingT:
        """With the constants that the built kernel has, whatever the struct says."""
        return tiling

    @abstractmethod
    def read_problem(self, record: VendorRecord, given: Mapping[str, Any]) -> Reading:
        """`given` has some of the `problem_keywords`."""

    @abstractmethod
    def read_tiling(self, problem: ProblemT, record: VendorRecord, given: Mapping[str, int]) -> TilingT:
        """`given` has some of the `tiling_keywords`. It refuses the record of another problem."""

    def uncompared(self, record: VendorRecord) -> tuple[str, ...]:
        """Fields that hold leftovers."""
        return ()

    @abstractmethod
    def arguments(self, problem: ProblemT, inputs: Mapping[str, Array]) -> dict[str, Array | None]:
        """The kernel's inputs in their order, as they are stored. An absent one is None."""

    def stored_output(self, problem: ProblemT, y: Array) -> Array:
        return y

    def plain_output(self, problem: ProblemT, stored: Array) -> Array:
        """The inverse of `stored_output`, from flat elements."""
        return stored.reshape(problem.outputs["y"].shape)


def require_same(record: VendorRecord, expected: VendorRecord) -> None:
    """Refuses a record that holds another value for any of the problem's fields."""
    wrong = [
        f"{key} is {record[key]}, not {value}"
        for key, value in expected.items()
        if record_value(record, key, value) != value
    ]
    if wrong:
        raise FormatError(f"The record is for another problem: its {'; '.join(wrong[:4])}.")
