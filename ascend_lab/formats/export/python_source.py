"""A problem, a chip and a tiling as the Python that makes them. Every value goes through `repr`."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import ascend_lab as al
from ascend_lab.hardware import Chip
from ascend_lab.hardware.catalogue import chip_names
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.tensors.spec import TensorSpec


def python_source(problem: Problem, chip: Chip, tiling: Tiling) -> str:
    """The user's own kernels and callbacks appear by name."""
    base = Chip.load(chip.name if chip.name in chip_names() else "910B2")
    changed = {name: value for name, value in chip.as_dict().items() if value != getattr(base, name)}
    lines = ["import ascend_lab as al"]
    if problem.constants:
        lines.append("import numpy as np")
    lines += ["", f"problem = {_problem(problem)}", f"chip = al.Chip.load({base.name!r})"]
    if chip.costs and base.costs and changed.pop("costs", None):
        costs = {name: value for name, value in chip.costs._asdict().items() if value != getattr(base.costs, name)}
        lines.append(f"chip = chip.replace(costs=chip.costs._replace({_keywords(costs)}))")
    if changed:
        lines.append(f"chip = chip.replace({_keywords(changed)})")
    lines.append(f"tiling = al.vendor_tiling(problem, chip).replace({_keywords(tiling.as_dict())})")
    return "\n".join([*lines, "al.analyze(problem, chip, tiling)"])


def _problem(problem: Problem) -> str:
    """A class of the user's own appears by its bare name."""
    name, keywords = problem.python_call()
    module = "al." if getattr(al, name, None) is type(problem) else ""
    return f"{module}{name}({_keywords(keywords)}){problem.using_source}"


def _keywords(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_source(value)}" for name, value in values.items())


def _source(value: Any) -> str:
    if isinstance(value, TensorSpec):
        return f"al.TensorSpec({value.shape}, {value.dtype!r}, {value.dims}, {value.scale})"
    if isinstance(value, np.ndarray):
        return f"np.array({_source(value.tolist())}, {value.dtype.name!r})"
    if isinstance(value, tuple) and hasattr(al, type(value).__name__):
        return f"al.{value!r}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_source, value))}{',' if len(value) == 1 else ''})"
    if isinstance(value, float | np.floating) and not math.isfinite(value):
        return f"float('{value}')"
    if callable(value):
        return name if (name := getattr(value, "__name__", "")).isidentifier() else "your_function"
    return repr(value)
