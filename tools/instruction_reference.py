"""Writes docs/instructions.md from the table of instructions: `python -m tools.instruction_reference`."""

import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ascend_lab.hardware.instructions.table import INSTRUCTION_SETS, INSTRUCTIONS, Dtypes, FieldRange, Instruction

PAGE = Path(__file__).parents[1] / "docs" / "instructions.md"

_FAMILIES = {
    "vector": "Vector instructions, lane by lane",
    "lanes": "Vector instructions across lanes",
    "library": "Library calls",
    "copies": "Copies",
    "cube": "Cube instructions",
    "control": "Synchronisation and the cache",
}
_OVERLAPS = {
    "none": "`dst` may not overlap a source.",
    "same": "It may work in place.",
    "any": "Operands may overlap.",
}
_SHORT = {"float16": "f16", "bfloat16": "bf16", "float32": "f32"}
_INTRODUCTION = """\
# Instructions

`python -m tools.instruction_reference` writes this page from the table in `ascend_lab/hardware/instructions/`.
The checks and the costs read the same table. Its facts are from the AscendC manual and headers
(cannmirror/asc-devkit `0da921b`). Each row names its page under `api/SIMD-API`.
[Simulating and writing kernels](runtime.md) explains the forms and the rules.

- In Python the names are in snake case: `WholeReduceSum` is `rt.whole_reduce_sum`. `help` gives the arguments.
- `f16`, `bf16` and `f32` are floats. `i8` to `i64` and `u8` to `u64` are integers.
  `f32/f16` gives each operand's dtype, in the order of the arguments.
- Cycles are those of the vector unit for one repeat of 256 B. A cost with * is measured (Ascend/mskpp `065b75c`).
  Any other is assumed to be that of a similar instruction. A library call costs what its steps cost.
"""


def _short(dtypes: Dtypes) -> str:
    return "/".join(_SHORT.get(name, name.replace("uint", "u").replace("int", "i")) for name in dtypes)


def _listed(dtypes: Iterable[str]) -> str:
    return " ".join(_short((dtype,)) for dtype in dtypes)


def _dtypes(choices: Mapping[Dtypes, tuple[str, ...]] | None) -> str:
    if choices is None:
        return "any"
    by_modes: dict[tuple[str, ...], list[str]] = {}
    for dtypes, modes in choices.items():
        by_modes.setdefault(modes, []).append(_short(dtypes))
    groups = (
        " ".join(names) + (f" ({' '.join(modes).replace('CAST_', '')})" if modes else "")
        for modes, names in by_modes.items()
    )
    return "; ".join(groups) or "none"


def _ranges(fields: Iterable[tuple[str, FieldRange]]) -> str:
    by_range: dict[FieldRange, list[str]] = {}
    for name, limits in fields:
        by_range.setdefault(limits, []).append(f"`{name}`")
    return "; ".join(
        f"{', '.join(names)}: {least:,} to {most:,}" + (f" in steps of {step}" if step > 1 else "")
        for (least, most, step), names in by_range.items()
    )


def _fields(row: Instruction) -> str:
    usual, of_950 = (row.fields[name] for name in INSTRUCTION_SETS)
    others = _ranges(each for each in of_950.items() if each not in usual.items())
    return _ranges(usual.items()) + (f". On the 950, {others}" if others else "")


def _rules(row: Instruction) -> Iterator[str]:
    if row.operands[:1] == ("dst",) and len(row.operands) > 1 and (row.cycles or row.steps):
        yield _OVERLAPS[row.overlap]
    if row.accumulates:
        yield f"It may accumulate through `src1` in {_listed(row.accumulates)}."
    if row.count_only:
        yield f"Only the form with a count takes {_listed(row.count_only)}."
    if row.as_halves:
        yield f"With a count, the 910B takes {_listed(row.as_halves)} as 16-bit elements."
    for operand, alignment_bytes in row.alignment.items():
        yield f"`{operand}` is aligned to {alignment_bytes} B."
    if row.scratch_rows:
        multiples = ", ".join(f"{rows:g} × for {_short((dtype,))}" for dtype, rows in row.scratch_rows.items())
        yield f"Working space, against the source: {multiples}."
    if row.scratch_extra_bytes:
        sizes = ", ".join(f"{size:,} B for {_short((dtype,))}" for dtype, size in row.scratch_extra_bytes.items())
        yield f"Fixed working space: {sizes}."
    for chip in row.reserved_ub:
        yield f"On the {chip} it needs the last 8 KiB of UB."
    for chip, error in row.relative_error.items():
        yield f"On the {chip} its relative error is up to 2^{math.log2(error):.0f}."
    yield row.dtype_advice
    yield row.notes


def _cost(row: Instruction) -> str:
    if row.steps:
        return f"{len(row.steps)} step{'s' if len(row.steps) > 1 else ''}"
    narrow = f" ({row.cycles_16_bit:g} for 16 bits)" if row.cycles_16_bit else ""
    return f"{row.cycles:g}{narrow}{'*' if row.cost_is_measured else ''}" if row.cycles else ""


def _table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    header = list(header)
    lines = ["| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |" for cells in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def _section(title: str, rows: list[Instruction]) -> str:
    instructions = (
        (
            f"**{row.key}**",
            " ".join(filter(None, (f"{row.does}.", *_rules(row)))),
            *(_dtypes(row.dtypes.get(chip)) for chip in INSTRUCTION_SETS),
            _cost(row),
            row.page or "our addition",
        )
        for row in rows
    )
    parts = [f"## {title}", _table(("Instruction", "What it does", *INSTRUCTION_SETS, "Cycles", "Page"), instructions)]
    by_fields: dict[str, list[str]] = {}
    for row in rows:
        if fields := _fields(row):
            by_fields.setdefault(fields, []).append(row.key)
    if by_fields:
        parts.append(_table(("Instructions", "Fields"), ((", ".join(keys), text) for text, keys in by_fields.items())))
    return "\n\n".join(parts)


def page_text() -> str:
    in_order = sorted(INSTRUCTIONS.values(), key=lambda row: list(_FAMILIES).index(row.family))
    sections = (
        _section(_FAMILIES[family], list(rows)) for family, rows in itertools.groupby(in_order, lambda row: row.family)
    )
    return _INTRODUCTION + "\n" + "\n\n".join(sections) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page_text(), "utf-8")
