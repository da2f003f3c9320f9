"""A chip as TOML, calibration included."""

from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from ascend_lab._util.arguments import one_of
from ascend_lab._util.documents import read_document, reading, table_of, write_document
from ascend_lab._util.writing import Version
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware.calibration import Calibration, Figure, Timing
from ascend_lab.hardware.catalogue import catalogue_name, chip_names
from ascend_lab.hardware.chip import Chip
from ascend_lab.hardware.costs import Costs
from ascend_lab.hardware.parameters import MEANINGS

Row = TypeVar("Row", Figure, Timing)
_UNKNOWN = "unknown"  # TOML has no null, and an absent key means the catalogue's


def save(chip: Chip, path: Path, overwrite: bool) -> None:
    write_document(path, "chip", {"chip": to_table(chip)}, overwrite, chip.origin)


def load(path: Path) -> Chip:
    origin, document = Version.of(path), read_document(path, "chip")
    with reading(path):
        return from_table(table_of("A saved chip's", document, ["chip"], ["chip"])["chip"]).replace(origin=origin)


def to_table(chip: Chip) -> dict[str, Any]:
    """Every figure is written, so that a later release's defaults do not change a saved chip."""
    table = {name: value for name, value in chip.as_dict().items() if value is not None}
    table["gm_bytes"] = _UNKNOWN if chip.gm_bytes is None else chip.gm_bytes
    if chip.costs:
        table["costs"] = chip.costs._asdict()
    if chip.calibration:
        figures, timings = chip.calibration.figure_rows, chip.calibration.timing_rows
        table["calibration"] = {
            "figure": [row._asdict() for row in figures],
            "timing": [row._asdict() for row in timings],
        }
    return table


def from_table(given: object) -> Chip:
    """Figures that are left out are those of the catalogue's chip of that name."""
    names = list(Chip.load("910B2").as_dict())
    table = table_of("chip", {"name": given} if isinstance(given, str) else given, [*names, "calibration"], ["name"])
    if table.get("gm_bytes") == _UNKNOWN:
        table["gm_bytes"] = None
    if "calibration" in table:
        rows = table_of("calibration", table["calibration"], ("figure", "timing"))
        table["calibration"] = Calibration(_rows(Figure, rows.get("figure")), _rows(Timing, rows.get("timing")))
        for figure in table["calibration"].figure_rows:
            one_of("calibrated figure", figure.name, MEANINGS)
    if "arch" in table and table["name"] not in chip_names():  # renamed by its user, so it must be whole
        fields: dict[str, Any] = {"gm_bytes": None, "costs": None, "l2": "cold"}
    else:
        table["name"] = catalogue_name(table["name"])
        fields = Chip.load(table["name"]).as_dict()
    if "costs" in table:
        costs = (fields["costs"]._asdict() if fields["costs"] else {}) | table_of(
            "costs", table["costs"], Costs._fields
        )
        table_of("costs", costs, Costs._fields, Costs._fields)
        table["costs"] = Costs(**{name: tuple(v) if isinstance(v, list) else v for name, v in costs.items()})  # type: ignore[arg-type]
    table_of("chip", fields | table, [*names, "calibration"], names)
    return Chip(**fields | table)


def _rows(kind: type[Row], given: object) -> tuple[Row, ...]:
    what = f"calibration.{kind.__name__.lower()}"
    if not isinstance(given, list) or not given:
        raise ArgumentError(f"{what} must be a list of tables.")
    for row in given:
        table_of(what, row, kind._fields, kind._fields)
        for name, wanted in get_type_hints(kind).items():
            if not isinstance(row[name], int | float if wanted is float else wanted):
                raise ArgumentError(f"{what}'s {name} must be of type {wanted.__name__}, not {row[name]!r}.")
    return tuple(kind(**row) for row in given)
