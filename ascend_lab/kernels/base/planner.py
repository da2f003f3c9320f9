"""The planner: the host code's part, which picks a tiling and keeps its fields in step."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from typing import Any, ClassVar

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.part import KernelT, Part, TilingT
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL
from ascend_lab.kernels.base.tiling import record_value


class Planner(Part[KernelT, TilingT], ABC):
    """Serves `vendor_tiling`, `plan`, the records, and the values of sliders and axes."""

    is_vendors: ClassVar[bool] = False  # whether `vendor_tiling` follows a vendor's host code

    @abstractmethod
    def vendor_tiling(self, bank: bool = True) -> TilingT:
        """What the host code picks."""

    @abstractmethod
    def follow(self, start: TilingT, pinned: Collection[str], tilings: Array) -> None:
        """Moves the unpinned fields of each record in `tilings`, a copy of `start` with the pins imposed."""

    @abstractmethod
    def useful_values(self, field: str, around: TilingT) -> Sequence[Any]:
        """The values of a field that are worth trying."""

    @abstractmethod
    def sweep_axes(self, around: TilingT) -> dict[str, Sequence[int]]:
        """The two fields that matter most, over their useful range."""

    def to_record(self, tiling: TilingT) -> dict[str, int]:
        """The tiling and all that follows from it, under the vendor's names."""
        return {tiling.vendor_name(name): code for name, code in tiling.codes().items()}

    @classmethod
    def from_record(cls, problem: Any, tiling_type: type[TilingT], record: Mapping[str, Any]) -> TilingT:
        """The inverse of `to_record`. It needs no chip."""
        return tiling_type.from_row(
            record_value(record, tiling_type.vendor_name(name), allowed=range(len(tiling_type.names_of(name))))
            for name in tiling_type.fields()
        )

    def plan(self, start: TilingT, pinned: Mapping[str, Any]) -> TilingT:
        tilings = start.replace(**pinned).as_array()
        self.follow(start, pinned, tilings)
        return start.replace(**start.from_row(tilings[0].tolist()).as_dict())

    def pins_for_blocks(self, blocks: int | None) -> dict[str, int]:
        """The count of blocks that a profile shows, if that is one of the tiling's free choices."""
        return {"block_dim": blocks} if blocks and "block_dim" in self.kernel.fields else {}

    @property
    def baseline_name(self) -> str:
        """On a variant the vendor's tiling is only a default: its time is not that of the vendor's kernel."""
        return "vendor" if self.is_vendors and self.kernel.problem.kernel_name == DEFAULT_KERNEL else "default"

    @property
    def baseline_words(self) -> str:
        """To go before "tiling"."""
        return "vendor's" if self.baseline_name == "vendor" else self.baseline_name
