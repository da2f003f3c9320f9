"""Turns what users type into plain Python values, or says why it cannot."""

import difflib
import math
import numbers
import reprlib
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

from ascend_lab.errors import ArgumentError, AscendLabError

Refuse = Callable[[str], AscendLabError]

INT64_MAX = 2**63 - 1
_INTEGERS = tuple(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))
_DTYPES = ("float16", "bfloat16", "float32", *_INTEGERS, "bool")
_SHORT_DTYPES = {"bf16": "bfloat16", "fp16": "float16", "half": "float16", "fp32": "float32", "float": "float32"}
_SHORT_DTYPES |= {f"{name}_t": name for name in ("bfloat16", *_INTEGERS)}  # as in C++


def plain(value: Any) -> Any:
    """NumPy, pandas, xarray and PyTorch values as Python scalars and lists."""
    if hasattr(value, "to_numpy"):
        value = value.to_numpy()
    return value.tolist() if hasattr(value, "tolist") else value


def a_type(value: object) -> str:
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0].lower() in 'aeiou' else 'a'} {name}"


def whole(name: str, value: object, refuse: Refuse = ArgumentError) -> int:
    number = value if type(value) is int else plain(value)
    if isinstance(number, float) and number.is_integer():
        number = int(number)
    if not isinstance(number, int):
        raise refuse(f"{name} must be a whole number, not {reprlib.repr(value)}.")
    if abs(number) > INT64_MAX:
        raise refuse(f"{name} does not fit in 64 bits.")
    return int(number)


def wholes(name: str, values: object, refuse: Refuse = ArgumentError) -> tuple[int, ...]:
    items = plain(values)
    if getattr(values, "ndim", 1) > 1:
        raise refuse(f"{name} must be a list of whole numbers, not a tensor of shape {np.shape(items)}.")
    if isinstance(items, str | bytes | set | dict) or not isinstance(items, Iterable):
        raise refuse(f"{name} must be a list of whole numbers, not {reprlib.repr(values)}.")
    return tuple(whole(f"{name}[{index}]", item, refuse) for index, item in enumerate(items))


def positive(name: str, value: object) -> float:
    number = plain(value)
    if not isinstance(number, numbers.Real) or not 0 < float(number) < math.inf:
        raise ArgumentError(f"{name} must be a number above 0, not {reprlib.repr(value)}.")
    return number if isinstance(number, int) else float(number)


def flag(name: str, value: object, refuse: Refuse = ArgumentError) -> bool:
    truth = plain(value)
    if not isinstance(truth, int | float) or truth not in (0, 1):
        raise refuse(f"{name} must be True or False, not {reprlib.repr(value)}.")
    return bool(truth)


def one_of(what: str, name: object, known: Collection[str], refuse: Refuse = ArgumentError) -> str:
    if isinstance(name, str) and name in known:
        return name
    spelling = {candidate.lower().replace("_", ""): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).lower().replace("_", ""), spelling, n=1)
    hint = f" Did you mean {spelling[nearest[0]]!r}?" if nearest else ""
    raise refuse(f"Unknown {what} {reprlib.repr(name)}.{hint} Choose from: {', '.join(known)}.")


def dtype_name(dtype: Any) -> str:
    """NumPy's name for a dtype given as a name, a short name, or a NumPy or PyTorch object."""
    name = np.dtype(dtype).name if isinstance(dtype, type) else str(getattr(dtype, "name", dtype))
    name = name.lower().removeprefix("torch.")
    return _SHORT_DTYPES.get(name, name)


def numpy_dtype(dtype: Any, refuse: Refuse = ArgumentError) -> np.dtype[Any]:
    """One of the element types that an AI core knows."""
    name = one_of("dtype", dtype_name(dtype), _DTYPES, refuse)
    if name == "bfloat16":
        import ml_dtypes  # it takes longer to load than xarray, and counting never needs it

        name = ml_dtypes.bfloat16.__name__  # loading it has taught NumPy this name
    return np.dtype(name)


def is_exact(dtype: np.dtype[Any]) -> bool:
    """Whether it is an integer or bool, which has neither rounding nor NaN."""
    return dtype.kind in "iub"


def float_limits(dtype: Any) -> Any:
    import ml_dtypes

    return ml_dtypes.finfo(dtype)  # type: ignore[no-untyped-call]


def scalar_for(name: str, value: object, dtype: str, refuse: Refuse) -> float:
    """A number that a tensor of this dtype can take: for integers, exactly."""
    number = plain(value)
    if "int" not in dtype:
        if not isinstance(number, int | float) or (isinstance(number, int) and abs(number) > INT64_MAX):
            raise refuse(f"{name} must be a number, not {reprlib.repr(value)}.")
        return math.nan if math.isnan(number) else number  # one NaN, so that equal problems compare equal
    number, limits = whole(name, number, refuse), np.iinfo(dtype)
    if not limits.min <= number <= limits.max:
        raise refuse(f"{name}={number} is outside {dtype}'s range of {limits.min} to {limits.max}.")
    return number
