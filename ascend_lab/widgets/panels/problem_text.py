"""A problem's arguments as people type them, and back."""

import ast
import contextlib
import dataclasses
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.tensors.spec import TensorSpec

_SEPARATORS = r"\s,;\uff0c\uff1b\u3001"  # with the Chinese commas and semicolon
_REAL_NUMBERS = ("value", "scalar")  # fields that may hold a fraction, though they now hold 0 or None
# What may be one number with thousands marks. In a list, "128,256" is far more likely two lengths.
_THOUSANDS = re.compile(r"(?<!\d)(?<!\d,)\d{1,3}(,\d{3}){1,3}(?!,?\d)")
_THOUSANDS_IN_A_LIST = re.compile(r"(?<!\d)(?<!\d,)\d{1,2}(,\d{3}){1,2}(?!,?\d)")
_WORDS = {"": None, "none": None, "true": True, "yes": True, "false": False, "no": False}


def as_texts(problem: Problem) -> dict[str, str]:
    """Only what can be typed: no callback, no tensor with values and no tensor list."""
    return {
        name: _text(value.shape if isinstance(value, TensorSpec) else value)
        for name, value in problem.arguments().items()
        if not (
            callable(value) or hasattr(value, "_fields") or name in problem.constants or name in problem.tensor_lists
        )
    }


def edited(problem: Problem, texts: Mapping[str, str]) -> Problem:
    shown, old, changes = as_texts(problem), problem.as_dict(), {}
    for name, text in texts.items():
        if text.strip() != shown[name]:
            value = _value(name, text, old[name])
            if isinstance(spec := old[name], TensorSpec):
                same_axes = np.size(value) == len(spec.dims)
                value = dataclasses.replace(spec, shape=value, dims=spec.dims if same_axes else ())
            changes[name] = value
    return problem.edited(**changes)


def _text(value: Any) -> str:
    if not isinstance(value, tuple | list):
        return "" if value is None else str(value)
    if len(set(value)) == 1 and isinstance(value[0], bool):
        return str(value[0])
    return ", ".join(map(str, value))


def _value(name: str, text: str, old: Any) -> Any:
    typed, text = text.strip(), text.strip().lower()
    if isinstance(old, str) and text not in ("", "none"):  # a name in one case keeps that case
        return text if old.islower() else text.upper() if old.isupper() else typed
    if text in _WORDS:
        return _WORDS[text]
    if re.search(r"\),|\],", text):  # pairs
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            return ast.literal_eval(text)
    is_list = name.endswith("s") and not isinstance(old, int | str)  # a plural, not a shape
    gaps = f"[{_SEPARATORS}]+" if is_list else rf"(?:[{_SEPARATORS}×*]|(?<=[\d ])x(?=[\d ]))+"
    if doubtful := (_THOUSANDS_IN_A_LIST if is_list else _THOUSANDS).search(text):
        raise ArgumentError(
            f"{name} has {doubtful[0]}. Remove the comma if that is one number, or put a space after it."
        )
    is_real = name in _REAL_NUMBERS or isinstance(old, float)
    items = [_item(name, part, is_real) for part in re.split(gaps, text.strip("[]() ,")) if part]
    if is_list or len(items) != 1:
        return tuple(items)
    if isinstance(items[0], str) and type(old) in (int, float):
        raise ArgumentError(f"{name} must be a number, not {typed!r:.60}.")
    return items[0]


def _item(name: str, text: str, is_real: bool) -> Any:
    if re.fullmatch(r"0\d+", text) or (not is_real and re.fullmatch(r"[1-9]\d*\.\d00", text)):
        raise ArgumentError(f"{name} has {text!r}. Remove any thousands marks.")
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(text)
    return _WORDS.get(text, text)
