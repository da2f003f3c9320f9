"""One kernel's entry in the registry."""

import dataclasses
import inspect
from dataclasses import dataclass
from typing import Any

from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.compute import Compute
from ascend_lab.kernels.base.counts import Counts
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.planner import Planner
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Problem
from ascend_lab.kernels.base.scores import CORE_MEMORIES
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.base.tuner import Tuner
from ascend_lab.kernels.base.vendor import VendorOperator
from ascend_lab.kernels.readers.logs import LogReader
from ascend_lab.kernels.readers.models import ModelReader
from ascend_lab.kernels.readers.profiles import ProfileReader
from ascend_lab.kernels.readers.sheets import SheetReader
from ascend_lab.kernels.simulated.compute import SimulatedCompute
from ascend_lab.kernels.simulated.counts import SimulatedCounts
from ascend_lab.kernels.simulated.planner import SimulatedPlanner
from ascend_lab.kernels.simulated.tuner import SimulatedTuner

CHIP_FAMILIES = {2201: ("910B", "910_93"), 3510: ("950",)}  # by the architectures that the core runtime can time
RUNTIME_ARCHS = tuple(CHIP_FAMILIES)
STUDY_KEYS = ("name", "calls", "kind", "using", "tilings")  # a study keeps these beside a problem's arguments
_OPTIONAL: dict[str, type] = {
    "operator": VendorOperator,
    "profile": ProfileReader,
    "sheet": SheetReader,
    "model": ModelReader,
    "source": str,
}


@dataclass(frozen=True, eq=False)
class Registration:
    """A kernel with its parts and its readers. Only `problem` and `kernel` are required."""

    problem: type[Problem]
    kernel: type[Kernel[Any, Any]]
    name: str = DEFAULT_KERNEL
    archs: tuple[int, ...] = RUNTIME_ARCHS
    source: str = "your own code"
    file: str = ""  # the user's Python file that registers it when it is run

    counts: type[Counts[Any, Any]] = SimulatedCounts
    compute: type[Compute[Any, Any]] = SimulatedCompute
    planner: type[Planner[Any, Any]] = SimulatedPlanner
    tuner: type[Tuner[Any, Any]] = SimulatedTuner
    operator: VendorOperator[Any, Any, Any] | None = None

    logs: tuple[type[LogReader], ...] = ()  # they need an `operator`
    profile: ProfileReader | None = None
    sheet: SheetReader | None = None
    model: ModelReader | None = None

    def require_complete(self) -> None:
        """Names a mistake now, which would otherwise show deep inside a verb."""
        for name, base in (("counts", Counts), ("compute", Compute), ("planner", Planner), ("tuner", Tuner)):
            require_subclass(name, getattr(self, name), base)
        if not (isinstance(self.name, str) and self.name.isidentifier()):
            raise ArgumentError(f"A kernel's name must be letters, digits and underscores, not {self.name!r}.")
        if not (isinstance(self.archs, tuple | list) and self.archs and set(self.archs) <= set(RUNTIME_ARCHS)):
            raise ArgumentError(f"archs must be a tuple of some of {RUNTIME_ARCHS}, not {self.archs!r}.")
        for name, kind in _OPTIONAL.items():
            if not isinstance(given := getattr(self, name), kind | None):
                raise ArgumentError(f"{name} must be an instance of {kind.__name__}, not {given!r:.80}.")
        for reader in self.logs if isinstance(self.logs, tuple | list) else [None]:
            require_subclass("Each of logs", reader, LogReader)
        if self.kernel.core_kind not in CORE_MEMORIES:
            raise ArgumentError(f'core_kind must be "vector", "cube" or "mix", not {self.kernel.core_kind!r}.')
        if self.logs and not self.operator:
            raise ArgumentError("A reader of logs needs an operator, which makes a problem of the logged fields.")
        self._require_storable_problem()
        self._require_usable_tiling()

    def _require_storable_problem(self) -> None:
        name = self.problem.__name__
        _require_dataclass(self.problem)
        if not str(getattr(self.problem, "kind", "")).isidentifier():
            raise ArgumentError(f'{name} needs a kind, its name in studies. Add a line such as kind = "row_sum".')
        for member in ("inputs", "outputs"):
            if inspect.isfunction(getattr(self.problem, member)):
                raise ArgumentError(f"Put @property above {name}.{member}.")
        for field in dataclasses.fields(self.problem):
            if field.name in STUDY_KEYS:
                raise ArgumentError(f"{name} cannot have a field `{field.name}`, which a study uses itself.")

    def _require_usable_tiling(self) -> None:
        tiling_type: Any = getattr(self.kernel, "tiling_type", None)
        require_subclass(f"{self.kernel.__name__}.tiling_type", tiling_type, Tiling)
        _require_dataclass(tiling_type)
        if not tiling_type.fields():
            raise ArgumentError(f"{tiling_type.__name__} needs at least one field, such as block_dim.")
        for name, field in tiling_type.fields().items():
            place = f"{tiling_type.__name__}.{name}"
            if "level" not in field.metadata or not (field.type in (int, bool) or field.metadata["names"]):
                raise ArgumentError(f"Declare {place} as `{name}: int = choice(...)`, as a bool, or with `names=`.")
            if self.planner is SimulatedPlanner and field.default is dataclasses.MISSING:
                raise ArgumentError(f"{place} needs a default, since no planner is registered to choose it.")


def require_subclass(what: str, given: Any, base: type) -> None:
    if not (isinstance(given, type) and issubclass(given, base)):
        raise ArgumentError(f"{what} must be a subclass of {base.__name__}, not {given!r:.80}.")
    if lacking := sorted(getattr(given, "__abstractmethods__", ())):
        raise ArgumentError(f"{given.__name__} lacks {', '.join(lacking)}.")


def _require_dataclass(kind: type) -> None:
    """Without its own decorator, a subclass's fields would silently be no part of it."""
    if inspect.get_annotations(kind) and "__dataclass_fields__" not in vars(kind):
        raise ArgumentError(f"Put @dataclass(frozen=True) above {kind.__name__}.")
