"""The base of every kernel's tiling."""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from ascend_lab._util.arguments import flag, whole
from ascend_lab._util.jit import Array, int_fields
from ascend_lab._util.values import Value
from ascend_lab.errors import ArgumentError, FormatError


def choice(vendor_name: str, level: str, meaning: str, **options: Any) -> Any:
    """Declares a tiling field with what widgets and tables say about it."""
    return dataclasses.field(metadata={"vendor_name": vendor_name, "level": level, "meaning": meaning}, **options)


class Tiling(Value):
    """The free choices of a launch: whole numbers and flags. Any may be illegal; `check` says so.

    Fields are declared from the coarsest choice to the finest, which is also how a sweep nests them.
    """

    def __post_init__(self) -> None:
        self._assign(**{name: self.parse(name, getattr(self, name)) for name in self.fields()})

    @classmethod
    @functools.cache
    def fields(cls) -> dict[str, dataclasses.Field[Any]]:
        return {field.name: field for field in dataclasses.fields(cls) if field.compare}

    @classmethod
    def parse(cls, name: str, value: object) -> int:
        return flag(name, value) if cls.fields()[name].type is bool else whole(name, value)

    @classmethod
    @functools.cache
    def record_type(cls) -> np.dtype[np.void]:
        """The fields as compiled code sees them."""
        return int_fields(" ".join(cls.fields()))

    def as_array(self) -> Array:
        """A structured array that holds just this tiling."""
        return np.array([tuple(self.as_dict().values())], self.record_type())

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed and no others. `plan` also moves those that depend on them."""
        changed = super().replace(**changes)
        return self if changed == self else changed  # an unchanged tiling keeps the tiler's history

    def _rows(self) -> list[tuple[str, object, str]]:
        return [
            (name, getattr(self, name), "{vendor_name}: {meaning}".format(**field.metadata))
            for name, field in self.fields().items()
        ]


def record_value(record: Mapping[str, Any], key: str, default: int | None = None, allowed: range | None = None) -> int:
    """One number of a vendor record, which may still be the text of a log or a CSV cell."""
    if key not in record:
        if default is None:
            raise FormatError(f"The record has no {key!r}, which the tiling needs.")
        return default
    value = record[key]
    try:
        number = whole(key, int(value) if isinstance(value, str) else value)
    except (ArgumentError, ValueError):
        raise FormatError(f"The record's {key!r} is {value!r}, not a whole number.") from None
    if allowed and number not in allowed:
        raise FormatError(f"The record's {key!r} is {number}, outside {allowed[0]} to {allowed[-1]}.")
    return number
