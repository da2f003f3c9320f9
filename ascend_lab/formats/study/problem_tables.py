"""Problems and tilings as plain tables, and back. Code is never in a table, only its name."""

import contextlib
import dataclasses
from collections.abc import Mapping
from typing import Any

from ascend_lab._util.arguments import one_of, wholes
from ascend_lab._util.documents import reading, table_of
from ascend_lab.errors import ArgumentError
from ascend_lab.formats.study import own_code
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Decorated, Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.entries import is_same_class

BASELINE = "baseline"
_VARIANT = "variant"  # stands for the problem's own kernel, under whatever name that is passed


def of_problem(problem: Problem, code: dict[str, Any]) -> dict[str, Any]:
    """With its kind and its kernel's name. `code` collects the functions, each under a name of its own."""

    def stored(value: Any) -> Any:
        if not hasattr(value, "__name__") and not callable(value):
            return value
        return {"function": own_code.collect(value, code)}

    registry.registrations_for(problem)  # what is not registered could not be opened again
    table: dict[str, Any] = {"kind": problem.kind}
    if not isinstance(chosen := problem.chosen_kernel, str):
        table["using"] = stored(chosen) | ({"checksum": checksum} if (checksum := own_code.checksum(chosen)) else {})
    elif problem.is_variant:
        table["using"] = chosen
    return table | {key: stored(value) for key, value in problem.to_table().items() if value is not None}


def to_problem(given: Mapping[str, Any], code: Mapping[str, Any]) -> Problem:
    def loaded(value: Any) -> Any:
        if not isinstance(value, dict) or set(value) != {"function"}:
            return value
        return own_code.find(str(value["function"]), code)

    table = {key: loaded(value) for key, value in given.items() if key != "using"}
    problem = registry.problem_type(table.pop("kind", None)).from_table(table)
    problem = problem.using(_chosen_kernel(given.get("using", DEFAULT_KERNEL), problem, code))
    # An unknown kernel or an impossible tensor is refused now, where the message can name the file.
    registry.registrations_for(problem), problem.inputs, problem.outputs
    return problem


def _chosen_kernel(stored: object, problem: Problem, code: Mapping[str, Any]) -> Any:
    """In a typed file, a bare name may also be that of a decorated kernel."""
    if isinstance(stored, dict):
        name = str(table_of("using", stored, ("function", "checksum"), ["function"])["function"])
    elif not isinstance(stored, str):
        raise ArgumentError(f"using must be a kernel's name in quotes, not {stored!r:.60}.")
    elif (name := stored) in (known := registry.kernel_names(problem)):
        return name
    elif name not in code:
        raise ArgumentError(
            f"No {problem.title} kernel is named {name!r:.60}. The registered ones are {', '.join(map(repr, known))}. "
            "If it is your own, register it first, or pass it: Study.load(path, kernels=[...])."
        )
    if not isinstance(kernel := own_code.find(name, code), Decorated):
        raise ArgumentError(
            f"It uses your own {name!r} as a kernel for {type(problem).__name__}, but the {name!r} that you passed is "
            f"not one. Put @ascend_lab.kernel(implements=ascend_lab.{type(problem).__name__}, ...) above it."
        )
    return kernel


def of_named_tiling(problem: Problem, chip: Chip, name: str, tiling: Tiling) -> dict[str, Any]:
    """A variant's baseline says which kernel it runs on, since both may have the same fields."""
    if name != BASELINE or not problem.is_variant:
        return of_tiling(tiling)
    return {"using": _VARIANT if baseline_problem(problem, chip, tiling).is_variant else DEFAULT_KERNEL} | of_tiling(
        tiling
    )


def to_named_tiling(problem: Problem, chip: Chip, name: str, given: Mapping[str, Any]) -> Tiling:
    """A baseline that names no kernel is for the default one, if it has only that kernel's fields."""
    with reading(f"tiling {name!r}") if problem.is_variant else contextlib.nullcontext():
        if name != BASELINE or not problem.is_variant:
            return to_tiling(problem, chip, given)
        table = dict(given)
        usual_keys = {
            each.name for each in dataclasses.fields(registry.tiling_type(problem.using(DEFAULT_KERNEL), chip))
        }
        meant = on_side(problem, table.pop("using", DEFAULT_KERNEL if given.keys() <= usual_keys else _VARIANT))
        if baseline_problem(problem, chip, tiling := to_tiling(meant, chip, table)) != meant:
            raise ArgumentError(
                f"Both kernels take this tiling, so as a baseline it runs on the default one. "
                f'Write using = "{DEFAULT_KERNEL}", or give the tiling another name.'
            )
        return tiling


def on_side(problem: Problem, kernel_name: object) -> Problem:
    """The problem itself or the same on the default kernel, whichever has this name."""
    known = dict.fromkeys([DEFAULT_KERNEL, _VARIANT, problem.kernel_name])
    return problem.using(DEFAULT_KERNEL) if one_of("kernel", kernel_name, known) == DEFAULT_KERNEL else problem


def baseline_problem(problem: Problem, chip: Chip, tiling: Tiling | None) -> Problem:
    """On the kernel that runs this baseline. Neither kernel is made, since the variant may not support the problem."""
    usual = problem.using(DEFAULT_KERNEL)
    return usual if tiling is None or is_tiling_of(usual, chip, tiling) else problem


def is_tiling_of(problem: Problem, chip: Chip, tiling: object) -> bool:
    return is_same_class(type(tiling), registry.tiling_type(problem, chip))


def of_tiling(tiling: Tiling) -> dict[str, Any]:
    """With the tiler's history where there is one, so that a record comes out as it went in."""
    extras = {field.name: getattr(tiling, field.name) for field in dataclasses.fields(tiling) if not field.compare}
    return tiling.as_dict() | {name: list(values) for name, values in extras.items() if any(values)}


def to_tiling(problem: Problem, chip: Chip, given: object) -> Tiling:
    kind = registry.tiling_type(problem, chip)
    fields = {field.name: field for field in dataclasses.fields(kind)}
    required = [name for name, field in fields.items() if field.default is dataclasses.MISSING]
    try:
        table = table_of("tiling", given, fields, required)
    except ArgumentError as mismatch:
        if registry.is_built_in(problem):
            raise
        raise ArgumentError(
            f"{mismatch} If your kernel has changed since the study was saved, change these keys to match, "
            "or open the study with the earlier kernel."
        ) from None
    for name in table.keys() - kind.fields().keys():
        empty: Any = fields[name].default
        if len(values := wholes(name, table[name])) != len(empty):
            raise ArgumentError(f"{name} must have {len(empty)} numbers.")
        table[name] = empty._make(values)
    tiling: Tiling = kind(**table)
    return tiling
