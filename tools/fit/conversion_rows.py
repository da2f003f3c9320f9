"""The predicted time of a published timing of a layout conversion."""

import json
from typing import Any

from ascend_lab._util.arguments import numpy_dtype
from ascend_lab.errors import ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.hardware.layout_conversions import Conversion, conversion_ns


def conversion_us(row: Any, chip: Chip) -> float:
    """A hand-written conversion is timed as the stock one. A Transpose is another operator, and is refused."""
    given = json.loads(row.problem)
    if row.kernel != "transdata" or not all(given.get(name) for name in ("from_format", "to_format", "shape")):
        raise ProblemError(f"{row.op} is not a conversion between two known formats.", "not_modelled")
    shape = tuple(given["shape"])
    to_shape = tuple(given.get("output_shape") or shape)
    conversion = Conversion(given["from_format"], given["to_format"], shape, to_shape, numpy_dtype(row.dtype).itemsize)
    return conversion_ns(chip, conversion) / 1000
