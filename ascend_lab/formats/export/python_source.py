"""A problem, a chip and a tiling as the Python that makes them. Every value goes through `repr`."""

import inspect
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import ascend_lab as al
from ascend_lab.hardware import Chip
from ascend_lab.hardware.catalogue import chip_names
from ascend_lab.kernels.base.kernel import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.custom.problem import CustomProblem


def python_source(problem: Problem, chip: Chip, tiling: Tiling) -> str:
    """The user's own kernels and callbacks appear by name."""
    base = Chip.load(chip.name if chip.name in chip_names() else "910B2")
    changed = {name: value for name, value in chip.as_dict().items() if value != getattr(base, name)}
    lines = ["import ascend_lab as al", *["import numpy as np"] * bool(problem.constants), ""]
    lines += [f"problem = {_problem(problem)}", f"chip = al.Chip.load({base.name!r})"]
    if chip.costs and base.costs and changed.pop("costs", None):
        costs = {name: value for name, value in chip.costs._asdict().items() if value != getattr(base.costs, name)}
        lines.append(f"chip = chip.replace(costs=chip.costs._replace({_keywords(costs)}))")
    lines += [f"chip = chip.replace({_keywords(changed)})"] * bool(changed)
    lines.append(f"tiling = al.vendor_tiling(problem, chip).replace({_keywords(tiling.as_dict())})")
    return "\n".join([*lines, "al.analyze(problem, chip, tiling)"])


def _problem(problem: Problem) -> str:
    if isinstance(problem, CustomProblem):
        tensors = {
            name: f"np.array({_source(problem.constants[name].tolist())}, {spec.dtype!r})"
            if name in problem.constants
            else f"al.TensorSpec({spec.shape}, {spec.dtype!r}, {spec.dims}, {spec.scale})"
            for name, spec in problem.inputs.items()
        }
        return f"{problem.function.name}.problem({', '.join(f'{name}={text}' for name, text in tensors.items())})"
    parameters = inspect.signature(type(problem)).parameters
    given = {name: value for name, value in problem.arguments().items() if value != parameters[name].default}
    return f"al.{type(problem).__name__}({_keywords(given)})"


def _keywords(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_source(value)}" for name, value in values.items())


def _source(value: Any) -> str:
    if isinstance(value, tuple) and hasattr(al, type(value).__name__):
        return f"al.{value!r}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_source, value))}{',' * (len(value) == 1)})"
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return f"float('{value}')"
    if callable(value):
        return name if (name := getattr(value, "__name__", "")).isidentifier() else "your_function"
    return repr(value)
