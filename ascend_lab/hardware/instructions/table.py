"""Reads the table of instructions. Checks, costs and docs/instructions.md all come from it.

Its facts are from the AscendC manual and headers (cannmirror/asc-devkit 0da921b). A row may start from an earlier row
of its file, with `like`. `Instruction` says what each key means.
"""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

INSTRUCTION_SETS = ("910B", "950")
_ARCH_OF_950 = 3510
_NEVER_TAKEN_OVER = {"page", "cost_is_measured", "notes", "dtype_advice", "accumulates", "as_halves"}  # by `like`

Dtypes = tuple[str, ...]  # one for each operand, or a single one that all share


class FieldRange(NamedTuple):
    """The values that an instruction's field can hold."""

    least: int
    most: int
    step: int = 1


class Instruction(NamedTuple):
    """One row. Its key is AscendC's name, with further words if that name has several forms."""

    key: str
    family: str  # the file that it is in
    page: str  # of the manual, under api/SIMD-API
    does: str
    operands: tuple[str, ...]  # the tensors that `dtypes` is about, in that order
    dtypes: Mapping[str, Mapping[Dtypes, tuple[str, ...]]]  # by instruction set, each with its rounding modes
    fields: Mapping[str, Mapping[str, FieldRange]]  # by instruction set; `fields_950` has those that differ there
    dtype_advice: str = ""  # for a dtype that it lacks
    count_only: tuple[str, ...] = ()  # source dtypes that the form with a mask and strides lacks
    as_halves: tuple[str, ...] = ()  # dtypes that the 910B's form with a count takes, but counts as 16-bit elements
    accumulates: tuple[str, ...] = ()  # the dtypes in which each repeat may take the last one's result as `src1`
    alignment: Mapping[str, int] = {}  # bytes, for the operands that do not have their memory's
    overlap: str = "none"  # of `dst` and a source: "none", "same" (lane for lane) or "any"
    # The 910B's working space for a library call, by dtype: a multiple of the source's size, and further bytes. With
    # less, the call takes several passes. The least is that for one repeat, or for one row if the call works on rows.
    scratch_rows: Mapping[str, int] = {}
    scratch_extra_bytes: Mapping[str, int] = {}
    works_in_place: tuple[str, ...] = ()  # the sources that may be `dst` in the 910B's routine, despite the manual
    reserved_ub: tuple[str, ...] = ()  # the instruction sets on which it may use the last 8 KiB of UB
    relative_error: Mapping[str, float] = {}  # by instruction set, if it is more than a rounding
    cycles: float = 0  # of the vector unit, for a repeat
    cycles_16_bit: float = 0  # if they differ
    cost_is_measured: bool = False  # by Ascend/mskpp 065b75c; if not, it is that of a similar instruction
    steps: tuple[str, ...] = ()  # the instructions of a library call, which give its cost. "Mul*3" is three of them
    widens: bool = False  # whether a library call casts 16-bit operands to float32, and its result back
    notes: str = ""

    @property
    def name(self) -> str:
        return self.key.partition(" ")[0]


def instruction_set_of(chip_arch: int) -> str:
    return "950" if chip_arch == _ARCH_OF_950 else "910B"


def _dtypes(given: str | Mapping[str, str]) -> dict[Dtypes, tuple[str, ...]]:
    """Either "int16, float32 float16", or a table from each such choice to its rounding modes."""
    choices = dict.fromkeys(given.split(","), "") if isinstance(given, str) else given
    return {tuple(choice.split()): tuple(modes.split()) for choice, modes in choices.items() if choice}


def _steps(given: str) -> tuple[str, ...]:
    counted = (word.partition("*") for word in given.split())
    return tuple(name for name, _, times in counted for _ in range(int(times or 1)))


def _instruction(key: str, family: str, row: dict[str, Any]) -> Instruction:
    common, of_950 = row.pop("fields", {}), row.pop("fields_950", {})
    fields = {
        name: {field: FieldRange(*limits) for field, limits in each.items()}
        for name, each in zip(INSTRUCTION_SETS, (common, common | of_950), strict=True)
    }
    dtypes = {name: _dtypes(given) for name, given in row.pop("dtypes", {}).items()}
    lists = ("operands", "count_only", "as_halves", "accumulates", "reserved_ub", "works_in_place")
    row |= {name: tuple(row.get(name, "").split()) for name in lists} | {"steps": _steps(row.get("steps", ""))}
    return Instruction(key, family, row.pop("page", key), dtypes=dtypes, fields=fields, **row)


def _read_table() -> dict[str, Instruction]:
    table = {}
    for path in sorted(Path(__file__).parent.glob("*.toml")):
        rows = tomllib.loads(path.read_text("utf-8"))
        for key, own in rows.items():
            start = rows[own.pop("like")] if "like" in own else {}
            rows[key] = {name: start[name] for name in start.keys() - _NEVER_TAKEN_OVER} | own
            table[key] = _instruction(key, path.stem, dict(rows[key]))
    return table


INSTRUCTIONS = _read_table()
