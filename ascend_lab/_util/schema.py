"""Checks the shape of a TOML document with pydantic, and says in plain words what is wrong.

pydantic is slow to import, so this module and the schemas are imported only when a file is read.
"""

import reprlib
from collections.abc import Sequence
from typing import Annotated, Any, Self

import pydantic

from ascend_lab._util.arguments import one_of
from ascend_lab.errors import ArgumentError

_EXPECTED = {  # by pydantic's name for the error
    "bool_type": "true or false",
    "dict_type": "a table",
    "list_type": "a list",
    "model_type": "a table",
    "string_type": "text in quotes",
    "too_short": "a list with at least one entry",
}


class _WrongTypeError(ValueError):
    """Its message is what the value should have been."""


def described_as(words: str) -> pydantic.WrapValidator:
    """Marks a type with what an error calls it. pydantic would give one error for each member of a union."""

    def check(value: object, usual_check: pydantic.ValidatorFunctionWrapHandler) -> object:
        try:
            return usual_check(value)
        except pydantic.ValidationError:
            raise _WrongTypeError(words) from None

    return pydantic.WrapValidator(check)


# Its range is checked by the class that takes it, as for a number from Python. There too, true counts as 1.
Number = Annotated[int | float | bool, described_as("a number")]


class Schema(pydantic.BaseModel):
    """One table of a file. No value is converted to another type, and an unknown key is refused."""

    model_config = pydantic.ConfigDict(strict=True, extra="forbid", defer_build=True)

    @classmethod
    def check(cls, document: object) -> Self:
        try:
            return cls.model_validate(document)
        except pydantic.ValidationError as refusal:
            raise ArgumentError(_in_plain_words(refusal, document)) from None

    def given(self) -> dict[str, Any]:
        """The keys that the file has, with their values."""
        return {key: value for key, value in self if key in self.model_fields_set}

    @pydantic.model_validator(mode="before")
    @classmethod
    def _suggest_keys(cls, table: object) -> object:
        """Runs first, so that a misspelt key is reported with the nearest one, and not as a missing key."""
        if isinstance(table, dict) and cls.model_config["extra"] == "forbid":
            for key in table:
                one_of("key", key, cls.model_fields)
        return table


def _in_plain_words(refusal: pydantic.ValidationError, document: object) -> str:
    """Of the first error."""
    errors = refusal.errors()
    first = errors[0]
    steps, cause = first["loc"], first.get("ctx", {}).get("error")
    if isinstance(cause, ArgumentError):
        return f"{_place(steps, document)}: {cause}" if steps else str(cause)
    if first["type"] == "missing":
        keys = [str(each["loc"][-1]) for each in errors if each["type"] == "missing" and each["loc"][:-1] == steps[:-1]]
        return f"{_place(steps[:-1], document) or 'It'} lacks {', '.join(keys)}."
    expected = cause if isinstance(cause, _WrongTypeError) else _EXPECTED.get(first["type"])
    if expected is None:
        return f"{_place(steps, document)}: {first['msg']}."
    return f"{_place(steps, document)} must be {expected}, not {_shown(first['input'])}."


def _place(steps: Sequence[str | int], document: Any) -> str:
    """Such as "chip.costs.launch_us", or "problem 2 ('down'): calls". Entries of a list count from 1."""
    words, separator, value = "", "", document
    for step in steps:
        if isinstance(step, str):
            value = value.get(step) if isinstance(value, dict) else None
            words, separator = f"{words}{separator}{step}", "."
        else:
            value = value[step]
            words, separator = f"{words} {step + 1}", ": "
            if isinstance(value, dict) and "name" in value:
                words += f" ({reprlib.repr(value['name'])})"
    return words


def _shown(value: object) -> str:
    if isinstance(value, dict):
        return "a table"
    return str(value).lower() if isinstance(value, bool) else reprlib.repr(value)
