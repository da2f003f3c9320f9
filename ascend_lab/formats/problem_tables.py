"""Problems and tilings as plain tables, and back. Code is never in a table, only its name."""

import dataclasses
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab.arguments import one_of, wholes
from ascend_lab.documents import table_of
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.causal_conv1d import CausalConv1d, IndexFormat
from ascend_lab.kernels.conv3d import Conv3d
from ascend_lab.kernels.custom.problem import CustomProblem, KernelFunction
from ascend_lab.kernels.elementwise import Elementwise
from ascend_lab.kernels.fill import Fill
from ascend_lab.kernels.protocol import Problem
from ascend_lab.kernels.tensors import TensorSpec
from ascend_lab.kernels.tiling import Tiling

_KINDS: dict[str, type[Problem]] = {
    "causal_conv1d": CausalConv1d,
    "conv3d": Conv3d,
    "fill": Fill,
    "elementwise": Elementwise,
}
_NONE = "none"  # TOML has no null, and for these two an absent key means the default


def by_name(kernels: Any) -> dict[str, Any]:
    """The user's decorated kernels and plain functions."""
    if isinstance(kernels, Mapping):
        return dict(kernels)
    each = kernels if isinstance(kernels, Iterable) and not isinstance(kernels, str) else [kernels]
    return {_name(code): code for code in each}


def _name(code: Any) -> str:
    name = code.name if isinstance(code, KernelFunction) else getattr(code, "__name__", None)
    if not isinstance(name, str):
        raise ArgumentError(f"A study knows your kernels and callbacks by their names, and {code!r:.60} has none.")
    return name


def _code(name: object, code: Mapping[str, Any], decorated: bool) -> Any:
    found = code.get(str(name))
    if not (isinstance(found, KernelFunction) if decorated else callable(found)):
        raise ArgumentError(f"It uses your own {name!r}. Pass that: Study.load(path, kernels=[...]).")
    return found


def of_problem(problem: Problem) -> dict[str, Any]:
    if isinstance(problem, CustomProblem):
        inputs = {
            name: dataclasses.asdict(spec)
            | ({"values": _listed(problem.constants[name])} if name in problem.constants else {})
            for name, spec in problem.inputs.items()
        }
        return {"kind": "custom", "kernel": problem.function.name, "inputs": inputs}
    table = {"kind": next(name for name, kind in _KINDS.items() if isinstance(problem, kind))} | problem.arguments()
    if isinstance(problem, CausalConv1d):
        stored = {name: _NONE if value is None else value for name, value in problem.index_format._asdict().items()}
        table |= {
            "activation": problem.activation or _NONE,
            "index_format": None if problem.index_format == IndexFormat() else stored,
        }
    return {name: {"function": _name(v)} if callable(v) else v for name, v in table.items() if v is not None}


def _listed(values: Any) -> list[float]:
    return list((values if values.dtype.kind in "iu" else values.astype(float)).ravel().tolist())


def to_problem(given: Mapping[str, Any], code: Mapping[str, Any]) -> Problem:
    table = dict(given)
    kind = one_of("kind", table.pop("kind", None), [*_KINDS, "custom"])
    if kind == "custom":
        table_of(kind, table, ("kernel", "inputs"), ("kernel", "inputs"))
        function = _code(table["kernel"], code, decorated=True)
        inputs = table_of("inputs", table["inputs"], function.tensors)
        return CustomProblem(function, {name: _tensor(name, each) for name, each in inputs.items()})
    parameters = inspect.signature(_KINDS[kind]).parameters
    table_of(kind, table, parameters, [name for name, each in parameters.items() if each.default is each.empty])
    if table.get("activation") == _NONE:
        table["activation"] = None
    if "index_format" in table:
        stored = table_of("index_format", table["index_format"], IndexFormat._fields)
        stored |= {name: None for name, value in stored.items() if value == _NONE}
        table["index_format"] = IndexFormat(**stored)
    for name in ("op", "expected"):
        if isinstance(table.get(name), dict) or (name == "expected" and name in table):
            table[name] = _code(
                table_of(name, table[name], ["function"], ["function"])["function"], code, decorated=False
            )
    return _KINDS[kind](**table)


def _tensor(name: str, given: object) -> Any:
    table = table_of(name, given, ("shape", "dtype", "dims", "scale", "values"), ("shape", "dtype"))
    try:
        spec = TensorSpec(**{key: value for key, value in table.items() if key != "values"})
        if "values" not in table:
            return spec
        return xr.DataArray(np.array(table["values"], spec.numpy_dtype).reshape(spec.shape), dims=spec.dims)
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"The tensor {name} cannot be made: {error}") from None


def of_tiling(tiling: Tiling) -> dict[str, Any]:
    """With the tiler's history where there is one, so that a record comes out as it went in."""
    extras = {field.name: getattr(tiling, field.name) for field in dataclasses.fields(tiling) if not field.compare}
    return tiling.as_dict() | {name: list(values) for name, values in extras.items() if any(values)}


def to_tiling(problem: Problem, given: object) -> Tiling:
    kind = problem.function.tiling_type if isinstance(problem, CustomProblem) else problem.kernel.tiling_type
    fields = {field.name: field for field in dataclasses.fields(kind)}
    table = table_of(
        "tiling", given, fields, [name for name, field in fields.items() if field.default is dataclasses.MISSING]
    )
    for name in table.keys() - kind.fields().keys():
        empty: Any = fields[name].default
        if len(values := wholes(name, table[name])) != len(empty):
            raise ArgumentError(f"{name} must have {len(empty)} numbers.")
        table[name] = empty._make(values)
    tiling: Tiling = kind(**table)
    return tiling
