"""What the `[chip]` table of a saved chip or a study may hold."""

from typing import TYPE_CHECKING, Annotated, Literal

import pydantic

from ascend_lab._util.arguments import one_of
from ascend_lab._util.schema import Number, Schema, described_as
from ascend_lab.hardware.costs import Costs, Link
from ascend_lab.hardware.flat_names import MEANINGS

_LinkAsList = Annotated[
    list[Number],
    pydantic.Field(min_length=3, max_length=3),
    pydantic.AfterValidator(Link._make),
    described_as("three numbers, [latency_ns, burst_gbps, sustained_gbps]"),
]

if TYPE_CHECKING:  # mypy cannot follow a class that is made at run time
    CostsSchema = Schema
else:
    CostsSchema = pydantic.create_model(
        "CostsSchema",
        __base__=Schema,
        **{name: (_LinkAsList if kind is Link else Number, None) for name, kind in Costs.__annotations__.items()},
    )


class FigureSchema(Schema):
    name: Annotated[str, pydantic.AfterValidator(lambda name: one_of("calibrated figure", name, MEANINGS))]
    default: Number
    value: Number
    kept_because: str


class TimingSchema(Schema):
    name: str
    measured_us: Number
    default_us: Number
    calibrated_us: Number
    outlier: bool


class CalibrationSchema(Schema):
    figure: list[FigureSchema] = pydantic.Field(min_length=1)
    timing: list[TimingSchema] = pydantic.Field(min_length=1)


class ChipSchema(Schema):
    name: str
    arch: Number | None = None
    cube_cores: Number | None = None
    vector_cores: Number | None = None
    clock_mhz: Number | None = None
    ub_bytes: Number | None = None
    l1_bytes: Number | None = None
    l0a_bytes: Number | None = None
    l0b_bytes: Number | None = None
    l0c_bytes: Number | None = None
    bt_bytes: Number | None = None
    fixbuf_bytes: Number | None = None
    l2_bytes: Number | None = None
    gm_bytes: Annotated[Number | Literal["unknown"], described_as('a number or "unknown"')] | None = None
    l2_rate: Number | None = None
    l2_bandwidth_gbps: Number | None = None
    gm_bandwidth_gbps: Number | None = None
    l2: str | None = None
    costs: CostsSchema | None = None
    instruction_cycles: dict[str, Number] | None = None
    calibration: CalibrationSchema | None = None


def _as_table(chip: object) -> object:
    return {"name": chip} if isinstance(chip, str) else chip


ChipOrName = Annotated[ChipSchema, pydantic.BeforeValidator(_as_table)]


class ChipFileSchema(Schema):
    chip: ChipOrName
