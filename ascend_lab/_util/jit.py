"""Numba as this package uses it: rules that run both interpreted and compiled, cached on disk."""

import functools
from typing import Any, NamedTuple, cast, get_type_hints

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from ascend_lab._util.compiler.cache import Function, keep_on_disk, named_by_content, named_if_closure
from ascend_lab._util.compiler.callees import CalleeCompiler
from ascend_lab._util.compiler.watch import CALLEES

_OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}  # that wrapper would be one more copy to compile

Array = NDArray[Any]
ArrayRecord = Any  # one element of a structured array; compiled code reads and writes its fields as attributes


def jitable(function: Function) -> Function:
    """Leaves a function as plain Python, and lets compiled code call it too.

    It is always inlined, since Numba passes a tuple or an array as all its fields, which costs more than most rules.
    """
    return _callee(named_if_closure(function), forceinline=True)


def outlined(function: Function) -> Function:
    """Like `jitable`, for a long function: inlining it would only slow the compiler."""
    return _callee(named_if_closure(function))


def fused(function: Function) -> Function:
    """Like `jitable`, for the body of a vector loop, with fused multiply-adds."""
    return _callee(named_by_content(function), fastmath={"contract"}, forceinline=True)


def compiled(function: Function) -> Function:
    """Compiles an entry point on first use. It releases the GIL, so threads run it side by side."""
    entry = numba.njit(**_OPTIONS, nogil=True)(named_by_content(function))
    keep_on_disk(entry)
    return cast(Function, entry)


def compiled_generator(function: Function) -> Function:
    """A generator's twin for compiled code, which caches it as a part of each caller."""
    return cast(Function, numba.njit(**_OPTIONS)(function))


def _callee(function: Function, **options: Any) -> Function:
    CALLEES.add(function)
    return cast(Function, register_jitable(**_OPTIONS, pipeline_class=CalleeCompiler, **options)(function))


def int_fields(names: str) -> np.dtype[np.void]:
    """A record type of 64-bit integers."""
    return np.dtype([(name, np.int64) for name in names.split()])


def as_record(values: NamedTuple) -> ArrayRecord:
    """Whole numbers as a record, which compiled functions pass by address instead of copying."""
    return np.array([tuple(values)], _record_type(type(values)))[0]


@functools.cache
def _record_type(kind: type) -> np.dtype[np.void]:
    return int_fields(" ".join(get_type_hints(kind)))
