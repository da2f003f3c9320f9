"""Reads the chip catalogue into figures, each with its source."""

import functools
import tomllib
from importlib import resources
from typing import Any

from ascend_lab._util.arguments import one_of
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware.costs import Costs, Link
from ascend_lab.hardware.flat_names import changed_costs


@functools.cache
def _tables(file: str = "chips") -> dict[str, Any]:
    return tomllib.loads(resources.files(__package__).joinpath(f"{file}.toml").read_text(encoding="utf-8"))


def chip_names() -> list[str]:
    return list(_tables()["chips"])


def catalogue_name(name: object) -> str:
    """The catalogue's spelling of a name given with or without "Ascend", in any case."""
    wanted = str(name).strip().lower().removeprefix("ascend").lstrip(" _-")
    if wanted == "910b":
        raise ArgumentError(
            "'910B' is a family (and CANN's Ascend910B.ini is a first-generation part). Name the one "
            "that `npu-smi info` shows: 910B1 or 910B2 (24 cube cores), 910B3 or 910B4 (20)."
        )
    spellings = {known.lower(): known for known in chip_names()}
    return one_of("chip", spellings.get(wanted, name), chip_names())


def _family_of(arch: int) -> dict[str, Any]:
    return next((family for family in _tables()["families"].values() if family["arch"] == arch), {})


def held_back_bytes(arch: int) -> int:
    return int(_family_of(arch).get("held_back_bytes", 0))


def bandwidths(arch: int, core_mhz: int, l2_rate: int, ddr_rate: int) -> dict[str, tuple[int, str]]:
    """The whole chip's, each with its source, from rates in bytes per cycle and cube core."""
    achieved = _family_of(arch).get("l2_achieved_rate")
    return {
        "l2_bandwidth_gbps": (round((achieved or l2_rate) * core_mhz / 1000), "l2_copy" if achieved else "rate"),
        "gm_bandwidth_gbps": (round(ddr_rate * core_mhz / 1000), "rate"),
    }


def figures(name: str) -> tuple[dict[str, Any], dict[str, str]]:
    """A chip's fields, and the source of each field and each instruction cost."""
    tables = _tables()
    chip = tables["chips"][name]
    family = tables["families"][chip["family"]]
    held_back = held_back_bytes(family["arch"])
    sourced = {
        "arch": (family["arch"], "platform"),
        "cube_cores": (chip["cube"], "platform"),
        "vector_cores": (chip["vector"], "platform"),
        "clock_mhz": (chip["mhz"], "platform"),
        **{
            f"{memory}_bytes": (family[memory] * 1024 - held_back, "held_back" if held_back else "platform")
            for memory in ("ub", "l1")
        },
        **{f"{memory}_bytes": (family[memory] * 1024, "platform") for memory in ("l0a", "l0b", "l0c", "bt", "fixbuf")},
        "l2_bytes": (chip["l2_mib"] << 20, "platform"),
        "gm_bytes": (chip["gm_gib"] << 30 if "gm_gib" in chip else chip.get("gm_bytes"), "platform"),
        "l2_rate": (family["l2_rate"], "platform"),
        **bandwidths(family["arch"], chip["cube"] * chip["mhz"], family["l2_rate"], chip["ddr_rate"]),
        **({"gm_bandwidth_gbps": chip["gm_gbps"]} if "gm_gbps" in chip else {}),
    }
    arch, fields = family["arch"], {field: value for field, (value, _) in sourced.items()}
    costs = tables["costs"].get(str(arch), {})
    sources = {field: tables["sources"][source] for field, (_, source) in (sourced | costs).items()}
    for name in _tables("fitted").get(str(arch), {}):
        field = name.partition(".")[0]
        sources[field] = f"fitted: {name} to published device timings, from a start that was {sources[field]}"
    return fields | {"costs": fitted_costs(arch)}, sources


def published_costs(arch: int) -> Costs | None:
    """Before the fit."""
    costs = _tables()["costs"].get(str(arch))
    return Costs._make(_cost(costs[field][0]) for field in Costs._fields) if costs else None


@functools.cache
def fitted_costs(arch: int) -> Costs | None:
    costs = published_costs(arch)
    return costs and changed_costs(costs, _tables("fitted")[str(arch)])


def _cost(value: float | list[float]) -> float | Link:
    return Link._make(map(float, value)) if isinstance(value, list) else float(value)
