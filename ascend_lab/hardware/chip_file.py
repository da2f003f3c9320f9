"""A chip's fields as a TOML table, calibration included, and back."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ascend_lab._util.documents import read_document, reading
from ascend_lab._util.writing import Version
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware import catalogue
from ascend_lab.hardware.calibration import Calibration, Figure, Timing
from ascend_lab.hardware.costs import Costs

if TYPE_CHECKING:
    from ascend_lab.hardware.chip_schema import ChipSchema

_UNKNOWN = "unknown"  # TOML has no null, and an absent key means the catalogue's


def to_table(fields: Mapping[str, Any]) -> dict[str, Any]:
    """From `Chip.arguments`. Every figure is written, so that a later release's defaults do not change a saved chip."""
    table = {name: value for name, value in fields.items() if value is not None and name != "origin"}
    table.setdefault("gm_bytes", _UNKNOWN)
    if costs := fields["costs"]:
        table["costs"] = costs._asdict()
    if own_cycles := table.pop("instruction_cycles"):
        table["instruction_cycles"] = dict(own_cycles)
    if calibration := fields["calibration"]:
        table["calibration"] = {
            "figure": [row._asdict() for row in calibration.figure_rows],
            "timing": [row._asdict() for row in calibration.timing_rows],
        }
    return table


def chip_fields(path: Path) -> dict[str, Any]:
    """Of a saved chip."""
    from ascend_lab.hardware.chip_schema import ChipFileSchema  # pydantic is slow to import

    origin, document = Version.of(path), read_document(path, "chip")
    with reading(path):
        return from_table(ChipFileSchema.check(document).chip) | {"origin": origin}


def from_table(table: "ChipSchema") -> dict[str, Any]:
    """Figures that are left out are those of the catalogue's chip of that name."""
    fields = table.given()
    is_renamed = table.arch is not None and table.name not in catalogue.chip_names()
    if is_renamed:
        defaults: dict[str, Any] = {"gm_bytes": None, "costs": None, "l2": "cold", "calibration": None}
        defaults["instruction_cycles"] = ()
        _require_all("chip", defaults | fields, type(table).model_fields)
    else:
        fields["name"] = catalogue.catalogue_name(table.name)
        defaults, _ = catalogue.figures(fields["name"])
    if table.gm_bytes == _UNKNOWN:
        fields["gm_bytes"] = None
    if table.costs is not None:
        usual = defaults["costs"] or catalogue.fitted_costs(int(table.arch or 0))  # a newer release has more costs
        costs = (usual._asdict() if usual else {}) | table.costs.given()
        _require_all("chip.costs", costs, Costs._fields)
        fields["costs"] = Costs(**costs)
    if table.calibration is not None:
        fields["calibration"] = Calibration(
            tuple(Figure(**row.given()) for row in table.calibration.figure),
            tuple(Timing(**row.given()) for row in table.calibration.timing),
        )
    return defaults | fields


def _require_all(place: str, given: Collection[str], needed: Collection[str]) -> None:
    if missing := [name for name in needed if name not in given]:
        raise ArgumentError(f"{place} lacks {', '.join(missing)}, which the catalogue does not have for this chip.")
