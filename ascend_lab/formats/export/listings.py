"""Tilings as C++, JSON and CSV."""

import json
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pandas as pd

from ascend_lab._util.arguments import one_of
from ascend_lab.analysis.accuracy import accuracy_of
from ascend_lab.analysis.gains import rated_time
from ascend_lab.formats.sheets.tables import csv_text
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling, value_text

# Those that Python allows as names, and that a field might have.
_CPP_KEYWORDS = {
    *("auto", "bool", "case", "char", "const", "default", "double", "float", "inline", "int", "long", "new"),
    *(
        "operator",
        "register",
        "short",
        "signed",
        "static",
        "switch",
        "template",
        "union",
        "unsigned",
        "using",
        "virtual",
    ),
}
_LAUNCH = ("blockDim", "tilingKey", "workspaceBytes")


class ExportItem(NamedTuple):
    name: str
    kernel: Kernel[Any, Any]
    tiling: Tiling
    number: int | None = None  # its place among several problems, which goes into its names

    @property
    def rebuilds(self) -> list[str]:
        """What the vendor's kernel must be built with, beyond the struct."""
        built = self.kernel.operator.as_built(self.tiling) if self.kernel.operator else self.tiling
        return [
            f"Rebuild the kernel with {name} = {value}; it ships with {getattr(built, name)}."
            for name, value in self.tiling.as_dict().items()
            if value != getattr(built, name)
        ]

    @property
    def fields(self) -> dict[str, int]:
        operator = self.kernel.operator
        return operator.fields(self.kernel, self.tiling) if operator else self.kernel.planner.to_record(self.tiling)

    @property
    def prediction(self) -> dict[str, Any]:
        time_us = rated_time(self.kernel, self.tiling).time_us
        return {
            "predicted_time_us": None if math.isnan(time_us) else time_us,
            "accuracy": accuracy_of(self.kernel, self.tiling).words,
        }


def as_cpp(items: Sequence[ExportItem], struct: str = "operator") -> str:
    """A namespace for each tiling, with its launch constants and a function that sets every field of the struct."""
    lines = [
        "// Written by ascend_lab. Not tried on a device.",
        "#pragma once",
        "#include <cstdint>",
    ]
    for item in items:
        name = "ascend_lab_tiling" if item.number is None else f"ascend_lab_tiling_{item.number}"
        # Quoted, so that no line break or closing backslash of the user's can end the comment.
        about = (
            json.dumps(text, ensure_ascii=False)
            for text in (item.name, item.kernel.problem.describe(), item.kernel.chip.name)
        )
        lines += [
            "",
            f"// {', '.join(about)}",
            f"namespace {name} {{",
            *_cpp_body(item, struct),
            f"}}  // namespace {name}",
        ]
    return "\n".join(lines) + "\n"


def _cpp_body(item: ExportItem, struct: str) -> Iterator[str]:
    if (operator := item.kernel.operator) is None:
        for name, value in item.fields.items():
            choice = getattr(item.tiling, name, value)
            meaning = f"  // {json.dumps(choice)}" if isinstance(choice, str | tuple) else ""
            yield f"constexpr int64_t {name}{'_' * (name in _CPP_KEYWORDS)} = {value};{meaning}"
        return
    layout = operator.structs[one_of("struct", struct, operator.structs)]
    fields = operator.packed_fields(item.kernel, item.tiling, struct)
    yield from (f"// {step}" for step in item.rebuilds)
    yield from (f"constexpr uint64_t {name} = {fields[name]};" for name in _LAUNCH)
    yield from ("", f"template <typename {layout.name}>", f"void SetTiling({layout.name}& tiling)", "{")
    for member, value in zip(layout.members, layout.values(fields).values(), strict=True):
        target = f"for (auto& each : tiling.{member.path}) each" if member.dtype.shape else f"tiling.{member.path}"
        yield f"    {target} = {value};"
    yield "}"


def _kernel_entries(items: Sequence[ExportItem]) -> list[dict[str, str]]:
    """Each names its kernel, unless all are on the default one."""
    problems = [item.kernel.problem for item in items]
    matters = any(problem.is_variant for problem in problems)
    return [{"kernel": problem.kernel_name} if matters else {} for problem in problems]


def as_json(items: Sequence[ExportItem]) -> str:
    tilings = [
        {
            "name": item.name,
            "description": item.kernel.problem.describe(),
            **kernel,
            "chip": item.kernel.chip.name,
            "vendor_revision": item.kernel.source,
            "tiling": item.tiling.as_dict(),
            "record": item.fields,
            **item.prediction,
        }
        for item, kernel in zip(items, _kernel_entries(items), strict=True)
    ]
    return json.dumps({"format_version": 1, "tilings": tilings}, indent=2, ensure_ascii=False) + "\n"


def as_csv(items: Sequence[ExportItem]) -> str:
    rows = [
        {"name": item.name, "description": item.kernel.problem.describe(), **kernel, **item.prediction}
        | {name: value_text(getattr(item.tiling, name)) for name in item.kernel.fields}
        for item, kernel in zip(items, _kernel_entries(items), strict=True)
    ]
    return csv_text(pd.DataFrame(rows, dtype=object))
