"""The chip: where a kernel runs."""

import functools
import math
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from ascend_lab.arguments import one_of, positive, whole
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware import catalogue
from ascend_lab.hardware.costs import Costs, Link, Machine
from ascend_lab.values import Value

MAX_CORES = 1024
MAX_CORE_MEMORY_BYTES = 2**30

_LIMITS = {
    "arch": 9999,
    "cube_cores": MAX_CORES,
    "vector_cores": MAX_CORES,
    **{f"{name}_bytes": MAX_CORE_MEMORY_BYTES for name in ("ub", "l1", "l0a", "l0b", "l0c", "bt", "fixbuf")},
    "l2_bytes": 2**50,
}


@dataclass(frozen=True, kw_only=True)
class Chip(Value):
    """An Ascend part. Get one with `Chip.load`, and try a what-if with `replace`.

    Core counts and per-core sizes are what CANN tells a tiler: on the 910B and 910_93, `ub_bytes` and
    `l1_bytes` are 256 less than the platform file's. `l2` says whether tensors that fit in the shared
    cache are already there at launch. `sources` says where each figure comes from.
    """

    name: str
    arch: int
    cube_cores: int
    vector_cores: int
    clock_mhz: float
    ub_bytes: int
    l1_bytes: int
    l0a_bytes: int
    l0b_bytes: int
    l0c_bytes: int
    bt_bytes: int
    fixbuf_bytes: int
    l2_bytes: int
    gm_bytes: int | None
    l2_rate: float
    l2_bandwidth_gbps: float
    gm_bandwidth_gbps: float
    l2: Literal["warm", "cold"] = "warm"
    costs: Costs | None = field(repr=False)

    def __post_init__(self) -> None:
        for name, limit in _LIMITS.items():
            count = whole(name, getattr(self, name))
            if not 0 <= count <= limit:
                raise ArgumentError(f"{name}={count} is outside 0 to {limit}.")
            self._assign(**{name: count})
        for name in ("clock_mhz", "l2_rate", "l2_bandwidth_gbps", "gm_bandwidth_gbps"):
            self._assign(**{name: positive(name, getattr(self, name))})
        one_of("l2 setting", self.l2, ("warm", "cold"))
        if self.costs is not None:
            self._assign(costs=_checked_costs(self.costs))

    @staticmethod
    def load(name: "str | Chip") -> "Chip":
        """The chip of this name, such as "910B2" or "Ascend910_9391", in any case."""
        return name if isinstance(name, Chip) else _from_catalogue(catalogue.catalogue_name(name))

    @staticmethod
    def catalogue() -> pd.DataFrame:
        """Every chip that `load` knows, one row each."""
        chips = pd.DataFrame([Chip.load(name).as_dict() for name in catalogue.chip_names()])
        return chips.drop(columns=["l2", "costs"]).set_index("name").astype({"gm_bytes": "Int64"})

    @property
    def sources(self) -> dict[str, str]:
        """Where each figure and each instruction cost comes from."""
        known = self.name in catalogue.chip_names()
        original, sources = catalogue.figures(self.name) if known else ({}, {})
        changed = [name for name, value in self.as_dict().items() if original.get(name, ...) != value]
        if self.costs and "costs" in changed:
            before = original["costs"]._asdict() if original.get("costs") else {}
            changed += [name for name, cost in self.costs._asdict().items() if before.get(name) != cost]
        return sources | {name: "set by you" for name in changed if name not in ("name", "l2", "costs")}

    def capacity_bytes(self, memory: str) -> int:
        """Size of "UB", "L1", "L0A", "L0B", "L0C" or "BT" on one core."""
        return int(getattr(self, f"{memory.lower()}_bytes"))

    def machine(self, tensor_bytes: int) -> Machine:
        """The figures that time a launch which touches `tensor_bytes` of global memory."""
        if self.costs is None:
            raise ArgumentError(f"No instruction costs are published for the {self.name}.")
        cached = self.l2 == "warm" and tensor_bytes <= self.l2_bytes
        return Machine(
            costs=self.costs,
            cycle_ns=1000 / self.clock_mhz,
            l2_miss_bytes=0.0 if cached else float(tensor_bytes),
            gm_gbps=float(self.gm_bandwidth_gbps),
            l2_gbps=float(self.l2_bandwidth_gbps),
        )

    def _rows(self) -> list[tuple[str, object, str]]:
        sources = self.sources
        return [(name, value, sources.get(name, "")) for name, value, _ in super()._rows() if name != "costs"]


def _checked_costs(costs: object) -> Costs:
    if not isinstance(costs, Costs):
        raise ArgumentError("costs must be a chip's own with changes, such as chip.costs._replace(launch_us=3.0).")

    def figure(name: str, value: Any) -> float:
        is_rate = name.endswith(("_gbps", "_per_cycle"))
        return float(value if value == (math.inf if is_rate else 0) else positive(name, value))

    def checked(name: str, value: Any) -> float | Link:
        if Costs.__annotations__[name] is not Link:
            return figure(name, value)
        if not isinstance(value, tuple) or len(value) != 3:
            raise ArgumentError(f"{name} must be (latency_ns, burst_gbps, sustained_gbps).")
        return Link._make(figure(f"{name}.{part}", each) for part, each in zip(Link._fields, value, strict=True))

    return Costs._make(checked(name, value) for name, value in costs._asdict().items())


@functools.cache
def _from_catalogue(name: str) -> Chip:
    return Chip(name=name, **catalogue.figures(name)[0])
