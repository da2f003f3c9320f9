"""Problems and tilings as plain tables, and back. Code is never in a table, only its name."""

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from ascend_lab._util.arguments import wholes
from ascend_lab._util.documents import table_of
from ascend_lab.analysis.workload import free_name
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Problem
from ascend_lab.kernels.base.tiling import Tiling


def by_name(given: Any) -> dict[str, Any]:
    """The user's decorated kernels and plain functions."""
    if isinstance(given, Mapping):
        return dict(given)
    code: dict[str, Any] = {}
    for each in given if isinstance(given, Iterable) and not isinstance(given, str) else [given]:
        if code.setdefault(name := _name(each), each) is not each:
            raise ArgumentError(f"Two of the kernels are named {name!r}. Pass a dict, by the names in the study.")
    return code


def _name(code: Any) -> str:
    if not isinstance(name := getattr(code, "__name__", None), str):
        raise ArgumentError(f"A study knows your kernels and callbacks by their names, and {code!r:.60} has none.")
    return name


def of_problem(problem: Problem, code: dict[str, Any]) -> dict[str, Any]:
    """With its kind and its kernel's name. `code` collects the functions, each under a name of its own."""

    def stored(value: Any) -> Any:
        if not hasattr(value, "__name__") and not callable(value):
            return value
        name = next((name for name, known in code.items() if known == value), None) or free_name(_name(value), code)
        code[name] = value
        return {"function": name}

    registry.registrations_for(problem)  # what is not registered could not be opened again
    table = {"kind": problem.kind}
    if problem.kernel_name != DEFAULT_KERNEL:
        table["using"] = problem.kernel_name
    return table | {key: stored(value) for key, value in problem.to_table().items() if value is not None}


def to_problem(given: Mapping[str, Any], code: Mapping[str, Any]) -> Problem:
    def loaded(value: Any) -> Any:
        if not isinstance(value, dict) or set(value) != {"function"}:
            return value
        if (name := str(value["function"])) not in code:
            raise ArgumentError(f"It uses your own {name!r}. Pass that: Study.load(path, kernels=[...]).")
        return code[name]

    table = {key: loaded(value) for key, value in given.items()}
    problem_type, kernel_name = registry.problem_type(table.pop("kind", None)), table.pop("using", DEFAULT_KERNEL)
    problem = problem_type.from_table(table).using(kernel_name)
    # An unknown kernel or an impossible tensor is refused now, where the message can name the file.
    registry.registrations_for(problem), problem.inputs, problem.outputs
    return problem


def of_tiling(tiling: Tiling) -> dict[str, Any]:
    """With the tiler's history where there is one, so that a record comes out as it went in."""
    extras = {field.name: getattr(tiling, field.name) for field in dataclasses.fields(tiling) if not field.compare}
    return tiling.as_dict() | {name: list(values) for name, values in extras.items() if any(values)}


def to_tiling(problem: Problem, chip: Chip, given: object) -> Tiling:
    kind = registry.tiling_type(problem, chip)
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
