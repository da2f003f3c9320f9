"""The base of every kernel's tiling."""

import dataclasses
import functools
import reprlib
from collections.abc import Iterable, Mapping
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from ascend_lab._util.arguments import flag, plain, whole
from ascend_lab._util.jit import Array, ArrayRecord, int_fields
from ascend_lab._util.values import Value
from ascend_lab.errors import ArgumentError, FormatError

_MOST_NAMES_LISTED = 6


def choice(
    vendor_name: str = "",
    level: str = "parameters",
    meaning: str = "",
    *,
    values: Iterable[int] = (),
    names: Iterable[str | tuple[int, ...]] = (),
    packed_into: str = "",
    **options: Any,
) -> Any:
    """Declares a tiling field, with what widgets and tables say about it.

    Args:
        vendor_name: The field's name in the kernel's source, if it has another there.
        level: The group of sliders that it belongs to. A "what-if" moves in tuning only if it is pinned.
        meaning: A few words for tables and tooltips.
        values: Those worth trying, for a kernel that has no planner of its own.
        names: For a field that is no number: all that it can be, each a text or a tuple of whole numbers.
        packed_into: The field of the vendor's record that holds it together with others.
        options: As for `dataclasses.field`, such as `default`.

    Example:
        `rows: int = choice(values=(1, 2, 4, 8), default=4)`
    """
    about = {"vendor_name": vendor_name, "level": level, "meaning": meaning, "packed_into": packed_into}
    return dataclasses.field(metadata=about | {"values": tuple(values), "names": tuple(names)}, **options)


class Tiling(Value):
    """The free choices of a launch: whole numbers, flags and named choices. Any may be illegal; `check` says so.

    Fields are declared from the coarsest choice to the finest, which is also how a sweep nests them.
    """

    def __post_init__(self) -> None:
        self._assign(**{name: self.parse(name, getattr(self, name)) for name in self.fields()})

    @classmethod
    @functools.cache
    def fields(cls) -> dict[str, dataclasses.Field[Any]]:
        fields = {field.name: field for field in dataclasses.fields(cls) if field.compare}
        for field in fields.values():  # under `from __future__ import annotations` a type is text
            field.type = {"int": int, "bool": bool}.get(str(field.type), field.type)
        return fields

    @classmethod
    def vendor_name(cls, field: str) -> str:
        """A field that the vendor packs into another, or builds in, keeps ours."""
        name: str = cls.fields()[field].metadata["vendor_name"]
        return name if name.isidentifier() else field

    @classmethod
    def names_of(cls, field: str) -> tuple[Any, ...]:
        """All that a named choice can be. Other fields have none."""
        return tuple(cls.fields()[field].metadata.get("names", ()))

    @classmethod
    @functools.cache
    def _codes(cls, field: str) -> dict[str, int]:
        return {_spelling(name): code for code, name in enumerate(cls.names_of(field))}

    @classmethod
    def parse(cls, name: str, value: object) -> Any:
        """A field's value, from what a user gave."""
        if names := cls.names_of(name):
            return names[cls.code_of(name, value)]
        return flag(name, value) if cls.fields()[name].type is bool else whole(name, value)

    @classmethod
    def code_of(cls, field: str, value: Any) -> int:
        """A value as compiled code and records hold it. For a named choice, that is its place among the names."""
        if not (names := cls.names_of(field)):
            return int(value)
        if (code := cls._codes(field).get(_spelling(value))) is None:
            listed = [*map(repr, names[:_MOST_NAMES_LISTED]), f"and so on to {names[-1]!r}"][: len(names)]
            raise ArgumentError(f"Unknown {field} {reprlib.repr(value)}. Choose from: {', '.join(listed)}.")
        return code

    @classmethod
    def value_of(cls, field: str, code: int) -> Any:
        """The inverse of `code_of`."""
        return names[code] if (names := cls.names_of(field)) else code

    @classmethod
    def in_order(cls, field: str, values: Iterable[Any]) -> list[Any]:
        """Each value once. Numbers rise, and named choices keep the order of their names."""
        return sorted(set(values), key=functools.partial(cls.code_of, field))

    @classmethod
    def texts_of(cls, field: str, codes: Array) -> Array:
        """For a table or an axis: a named choice's codes as text. Other fields stay as they are."""
        return np.array(list(map(str, names)))[codes] if (names := cls.names_of(field)) else codes

    @classmethod
    @functools.cache
    def record_type(cls) -> np.dtype[np.void]:
        """The fields as compiled code sees them."""
        return int_fields(" ".join(cls.fields()))

    @classmethod
    def from_row(cls, row: Iterable[int]) -> Self:
        """From a code for each field, in order."""
        return cls(**{name: cls.value_of(name, code) for name, code in zip(cls.fields(), row, strict=True)})

    def codes(self) -> dict[str, int]:
        return {name: self.code_of(name, getattr(self, name)) for name in self.fields()}

    def coded(self) -> ArrayRecord:
        """For calling a jitable function from Python."""
        return SimpleNamespace(**self.codes())

    def as_array(self) -> Array:
        """A structured array that holds just this tiling."""
        return np.array([tuple(self.codes().values())], self.record_type())

    def replace(self, **changes: Any) -> Self:
        """A copy with these fields changed and no others. `plan` also moves those that depend on them."""
        changed = super().replace(**changes)
        return self if changed == self else changed  # an unchanged tiling keeps the tiler's history

    def _rows(self) -> list[tuple[str, object, str]]:
        return [
            (name, getattr(self, name), ": ".join(filter(None, map(field.metadata.get, ("vendor_name", "meaning")))))
            for name, field in self.fields().items()
        ]


def value_text(value: object) -> str:
    """A field's value for a table. A flag is 0 or 1."""
    return str(int(value) if isinstance(value, bool) else value)


def _spelling(name: object) -> str:
    """The same for a tuple, a list and their text."""
    return "".join(str(plain(name)).split()).replace("[", "(").replace("]", ")")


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
