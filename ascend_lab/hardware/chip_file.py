"""A chip as TOML, calibration included."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

import tomli_w

from ascend_lab.arguments import one_of
from ascend_lab.errors import ArgumentError, FormatError
from ascend_lab.files import read_text, write_text
from ascend_lab.hardware.calibration import Calibration, Figure, Timing
from ascend_lab.hardware.catalogue import catalogue_name, chip_names
from ascend_lab.hardware.chip import Chip
from ascend_lab.hardware.costs import Costs
from ascend_lab.hardware.parameters import MEANINGS

FORMAT_VERSION = 1
_MOST_BYTES = 2**24

Row = TypeVar("Row", Figure, Timing)


def save(chip: Chip, path: Path) -> None:
    if path.suffix.lower() != ".toml":
        raise ArgumentError(f"A chip's file name must end in .toml, unlike {path.name!r}.")
    write_text(path, tomli_w.dumps({"format_version": FORMAT_VERSION, "chip": to_table(chip)}))


def load(path: Path) -> Chip:
    try:
        document = tomllib.loads(read_text(path, _MOST_BYTES))
        if "chip" not in document or "format_version" not in document:
            raise ArgumentError("It is not a saved chip, which has a format_version and a [chip] table.")
        if document["format_version"] != FORMAT_VERSION:
            version = document["format_version"]
            raise ArgumentError(f"Its format_version is {version!r}, and this release reads {FORMAT_VERSION}.")
        return from_table(_table("file", document, ("format_version", "chip"))["chip"])
    except (tomllib.TOMLDecodeError, ArgumentError) as error:
        raise FormatError(f"{path}: {error}") from None


def to_table(chip: Chip) -> dict[str, Any]:
    """Every figure is written, so that a later release's defaults do not change a saved chip."""
    table = {name: value for name, value in chip.as_dict().items() if value is not None}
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
    table = _table("chip", given, [*Chip.load("910B2").as_dict(), "calibration"])
    if "calibration" in table:
        rows = _table("calibration", table["calibration"], ("figure", "timing"))
        table["calibration"] = Calibration(_rows(Figure, rows.get("figure")), _rows(Timing, rows.get("timing")))
        for figure in table["calibration"].figure_rows:
            one_of("calibrated figure", figure.name, MEANINGS)
    if "arch" in table and table.get("name") not in chip_names():  # renamed by its user, so it must be whole
        fields: dict[str, Any] = {"gm_bytes": None, "costs": None, "l2": "cold"}
    else:
        table["name"] = catalogue_name(table.get("name"))
        fields = Chip.load(table["name"]).as_dict()
    if "costs" in table:
        costs = (fields["costs"]._asdict() if fields["costs"] else {}) | _table("costs", table["costs"], Costs._fields)
        _require("costs", costs, Costs._fields)
        table["costs"] = Costs(**{name: tuple(v) if isinstance(v, list) else v for name, v in costs.items()})  # type: ignore[arg-type]
    _require("chip", fields | table, list(Chip.load("910B2").as_dict()))
    return Chip(**fields | table)


def _table(what: str, given: object, known: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        raise ArgumentError(f"{what} must be a table.")
    return {one_of(f"{what} key", key, known): value for key, value in given.items()}


def _require(what: str, table: Mapping[str, Any], names: Any) -> None:
    if missing := [name for name in names if name not in table]:
        raise ArgumentError(f"{what} lacks {', '.join(missing)}.")


def _rows(kind: type[Row], given: object) -> tuple[Row, ...]:
    what = f"calibration.{kind.__name__.lower()}"
    if not isinstance(given, list) or not given:
        raise ArgumentError(f"{what} must be a list of tables.")
    for row in given:
        _require(what, _table(what, row, kind._fields), kind._fields)
        for name, wanted in get_type_hints(kind).items():
            if not isinstance(row[name], int | float if wanted is float else wanted):
                raise ArgumentError(f"{what}'s {name} must be a {wanted.__name__}, not {row[name]!r}.")
    return tuple(kind(**row) for row in given)
