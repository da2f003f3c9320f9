"""The chip: where a kernel runs."""

import functools
import html
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import pandas as pd

from ascend_lab._util.arguments import one_of, positive, whole
from ascend_lab._util.documents import reading, write_document
from ascend_lab._util.files import FilePath, as_path
from ascend_lab._util.values import Value
from ascend_lab._util.writing import Version
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware import catalogue, chip_file, platform_file
from ascend_lab.hardware.calibration import Calibration
from ascend_lab.hardware.costs import Costs, Link, Machine
from ascend_lab.hardware.flat_names import flattened
from ascend_lab.hardware.memory import evicted_share, missed_share
from ascend_lab.hardware.vector_costs import OwnCycles, VectorTable, checked_cycles, vector_table

MAX_CORES = 1024
MAX_CORE_MEMORY_BYTES = 2**30

_SET_BY_USER = "set by you"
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
    cache are already there at launch, as in a benchmark loop. `instruction_cycles={"Exp": 8}` sets
    what a repeat of a vector instruction costs. `sources` says where each figure comes from.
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
    l2: Literal["warm", "cold"] = "cold"
    costs: Costs | None = field(repr=False)
    instruction_cycles: OwnCycles | Mapping[str, float] = field(default=(), repr=False)
    calibration: Calibration | None = field(default=None, compare=False, repr=False)
    origin: Version | None = field(default=None, compare=False, repr=False)  # the file that it was loaded from

    def __post_init__(self) -> None:
        for name, limit in _LIMITS.items():
            count = whole(name, getattr(self, name))
            if not 0 <= count <= limit:
                raise ArgumentError(f"{name}={count} is outside 0 to {limit}.")
            self._assign(**{name: count})
        for name in ("clock_mhz", "l2_rate", "l2_bandwidth_gbps", "gm_bandwidth_gbps"):
            self._assign(**{name: positive(name, getattr(self, name))})
        if self.gm_bytes is not None:
            self._assign(gm_bytes=whole("gm_bytes", positive("gm_bytes", self.gm_bytes)))
        if not isinstance(self.name, str):
            raise ArgumentError(f"name must be text, not {self.name!r}.")
        one_of("l2 setting", self.l2, ("warm", "cold"))
        if self.costs is not None:
            self._assign(costs=_checked_costs(self.costs))
        self._assign(instruction_cycles=checked_cycles(self.instruction_cycles))

    @staticmethod
    def load(name: "FilePath | Chip") -> "Chip":
        """The chip of this name, such as "910B2" or "Ascend910_9391", in any case; or the path of a CANN
        platform .ini, or of a saved chip's .toml.
        """
        if isinstance(name, Chip):
            return name
        if str(name).lower().endswith(".ini"):
            fields = platform_file.chip_fields(as_path(name))
        elif isinstance(name, os.PathLike) or str(name).lower().endswith(".toml"):
            fields = chip_file.chip_fields(as_path(name))
        else:
            return _from_catalogue(catalogue.catalogue_name(name))
        with reading(name):
            return Chip(**fields)

    def save(self, path: FilePath, overwrite: bool = False) -> None:
        """Writes every figure, and the calibration if there is one, to a .toml file that `load` reads.

        Without `overwrite`, it replaces only the unchanged file that this chip came from or that this process saved.
        """
        write_document(as_path(path), "chip", {"chip": chip_file.to_table(self.arguments())}, overwrite, self.origin)

    @staticmethod
    def catalogue() -> pd.DataFrame:
        """Every chip that `load` knows, one row each."""
        chips = pd.DataFrame([Chip.load(name).as_dict() for name in catalogue.chip_names()])
        return chips.drop(columns=["l2", "costs", "instruction_cycles"]).set_index("name").astype({"gm_bytes": "Int64"})

    @property
    def sources(self) -> dict[str, str]:
        """Where each figure and each instruction cost comes from."""
        known = self.name in catalogue.chip_names()
        original, sources = catalogue.figures(self.name) if known else ({}, {})
        changed = [name for name, value in self.as_dict().items() if original.get(name, ()) != value]
        if self.costs and "costs" in changed:
            before = original["costs"]._asdict() if original.get("costs") else {}
            changed += [name for name, cost in self.costs._asdict().items() if before.get(name) != cost]
        sources |= {name: _SET_BY_USER for name in changed if name not in ("name", "l2", "costs")}
        if self.calibration:
            present = flattened(self.as_dict())
            for name, value in self.calibration.fitted.items():
                if present.get(name) == value:
                    sources[name.partition(".")[0]] = "calibrated: to your timings"
        return sources

    def with_changes_of(self, other: "Chip") -> "Chip":
        """This chip with each figure that the user set on the other. A calibration stays with its own device."""
        if other.name == self.name:
            return other
        if other.name not in catalogue.chip_names():
            raise ArgumentError(
                f"The chip {other.name!r} is not in the catalogue, so its changes cannot be given to the {self.name}. "
                "Start from a chip with its catalogue name."
            )
        mine = [name for name, source in other.sources.items() if source == _SET_BY_USER]
        changes = {name: value for name, value in other.as_dict().items() if name in (*mine, "l2")}
        if self.costs and other.costs:
            changes["costs"] = self.costs._replace(**{k: v for k, v in other.costs._asdict().items() if k in mine})
        return self.replace(**changes)

    @property
    def vector_costs(self) -> VectorTable:
        """The heads of each vector call, and its cycles for a repeat."""
        assert self.costs is not None
        assert isinstance(self.instruction_cycles, tuple)
        return vector_table(self.costs, self.instruction_cycles)

    @property
    def held_back_bytes(self) -> int:
        """The end of UB and of L1 that CANN keeps for messages between cores, and hides from tilers."""
        return catalogue.held_back_bytes(self.arch)

    def capacity_bytes(self, memory: str) -> int:
        """Size of "UB", "L1", "L0A", "L0B", "L0C" or "BT" on one core."""
        return int(getattr(self, f"{memory.lower()}_bytes"))

    def machine(self, input_bytes: int, output_bytes: int, tiling_bytes: int, in_place_bytes: int = 0) -> Machine:
        """The figures that time a launch with so many distinct bytes to read, to write, and among both."""
        if self.costs is None:
            raise ArgumentError(f"No instruction costs are published for the {self.name}.")
        touched = input_bytes + output_bytes - in_place_bytes
        cold_share = 1.0 if self.l2 == "cold" else missed_share(self.l2_bytes, touched)
        # The tensors take the place of earlier kernels' results, which L2 must first write back.
        displaced_bytes = cold_share * self.costs.l2_dirty_share * min(touched, self.l2_bytes)
        return Machine(
            costs=self.costs,
            cycle_ns=1000 / self.clock_mhz,
            tiling_bytes=float(tiling_bytes),
            first_read_bytes=cold_share * input_bytes,
            write_back_bytes=output_bytes * evicted_share(self.l2_bytes, touched) + displaced_bytes,
            l2_bytes=float(self.l2_bytes),
            gm_gbps=float(self.gm_bandwidth_gbps),
            l2_gbps=float(self.l2_bandwidth_gbps),
        )

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"calibration": self.calibration, "origin": self.origin}

    def _repr_html_(self) -> str:
        summary = f"<pre>{html.escape(repr(self.calibration))}</pre>" if self.calibration else ""
        return summary + super()._repr_html_()

    def _rows(self) -> list[tuple[str, object, str]]:
        sources = self.sources
        return [
            (name, value, sources.get(name, ""))
            for name, value, _ in super()._rows()
            if name != "costs" and (self.instruction_cycles or name != "instruction_cycles")
        ]


def _checked_costs(costs: object) -> Costs:
    if not isinstance(costs, Costs):
        raise ArgumentError("costs must be a chip's own with changes, such as chip.costs._replace(launch_us=3.0).")

    def figure(name: str, value: Any) -> float:
        if type(value) is float and 0 < value < math.inf:  # a fit makes thousands of chips
            return value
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
