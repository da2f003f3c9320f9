"""What a study's file may hold. The keys of a problem and of a tiling depend on the kernel, which checks them."""

from typing import Annotated, Any, TypeVar

import pydantic

from ascend_lab._util.schema import Number, Schema, described_as
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware.chip_schema import ChipOrName

_Label = Annotated[str, pydantic.BeforeValidator(str)]  # a number or a date is a good name too
_NameOrTable = Annotated[str | dict[str, Any], described_as("a name or a table")]
TilingTables = dict[str, dict[str, Any]]  # by the tiling's name


def _require_list(value: object, field: pydantic.ValidationInfo) -> object:
    if not isinstance(value, list):
        raise ArgumentError(f"Each must be a table that starts with [[{field.field_name}]], in double brackets.")
    return value


_Entry = TypeVar("_Entry")
_Tables = Annotated[list[_Entry], pydantic.BeforeValidator(_require_list)]


class ProblemSchema(Schema):
    model_config = pydantic.ConfigDict(extra="allow")

    name: _Label | None = None
    calls: Number = 1
    tilings: TilingTables = pydantic.Field(default_factory=dict)

    @property
    def kernel_keys(self) -> dict[str, Any]:
        return self.model_extra or {}


class MeasurementSchema(Schema):
    problem: _NameOrTable
    time_us: Number
    using: str | None = None
    tiling: _NameOrTable | None = None
    l2: str | None = None
    host_timed: Annotated[Number, described_as("true or false")] | None = None
    name: _Label | None = None
    chip: _Label | None = None
    of_older_code: Annotated[Number, described_as("true or false")] | None = None


class OtherChipSchema(Schema):
    chip: ChipOrName
    tilings: dict[str, TilingTables]  # by the problem's name


class BookmarkSchema(Schema):
    problem: str
    networks: dict[str, Annotated[list[str], described_as("a list of problems' names")]] | None = None
    unpinned: str | None = None
    target: str | None = None
    follow: bool | None = None
    tab: str | None = None


class StudySchema(Schema):
    title: str = ""
    notes: str = ""
    problem: _Tables[ProblemSchema]
    measurement: _Tables[MeasurementSchema] = pydantic.Field(default_factory=list)
    chip: ChipOrName
    other_chip: _Tables[OtherChipSchema] = pydantic.Field(default_factory=list)
    bookmark: BookmarkSchema | None = None
