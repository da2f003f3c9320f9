"""`sweep`: the counts view over a grid of tilings, chips and problems."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab._util.arguments import one_of, plain
from ascend_lab._util.jit import Array
from ascend_lab._util.progress import with_progress
from ascend_lab._util.warning import warn
from ascend_lab.analysis.accuracy import sweep_accuracy
from ascend_lab.analysis.memory import require_memory
from ascend_lab.analysis.sweeps.grid import SweepGrid, legality, score_grid
from ascend_lab.analysis.sweeps.tuned_grid import tune_grid
from ascend_lab.analysis.tilings import kernel_for, resolve
from ascend_lab.analysis.variables import labels, provenance, score_variables, variable
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.counts import Pace
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.simulated.proposals import spread

MAX_POINTS = Pace().sweep_points
MAX_TUNED_POINTS = 8000
MAX_VARIANTS = 100_000  # of the chip and the problem, each of which is made and planned in Python


def axes_around(kernel: Kernel[Any, Any], tiling: Tiling, names: Sequence[str] = ()) -> dict[str, Any]:
    """The useful values of these fields, or of the two that matter most, with the tiling's own and the vendor's."""
    usual, vendor = kernel.planner.sweep_axes(tiling), kernel.planner.vendor_tiling()
    if names and set(names) != set(usual):
        useful, most = (
            {name: kernel.planner.useful_values(name, tiling) for name in names},
            kernel.counts.pace.axis_values,
        )
        usual = {name: values if tiling.names_of(name) else spread(values, most) for name, values in useful.items()}
    return {
        name: tiling.in_order(name, [*usual[name], getattr(tiling, name), getattr(vendor, name)])
        for name in names or usual
    }


def sweep(
    problem: Problem,
    chip: Chip | str,
    tiling: Tiling | None = None,
    others: str = "follow",
    *,
    executor: Executor | None = None,
    **axes: Any,
) -> xr.Dataset:
    """Scores a grid with one dimension for each axis, a field of the tiling, the chip or the problem.

    The tiling fields that are not swept `"follow"` as in `plan`, `"hold"` their values in `tiling`, or are the best
    at each point (`"tune"`, which an `executor` can share out); those that moved are variables of the result. An
    illegal point stays, with its `reason` and a NaN time. With no axes, the two fields that matter most are swept
    around `tiling`. Along a `name` axis, each chip gets the figures that you set on `chip`. After Ctrl-C the result
    has the points that had finished.
    """
    kernel, start = resolve(problem, chip, tiling)
    follow = one_of("value of others:", others, ("follow", "hold", "tune")) != "hold"
    if executor is not None and others != "tune":
        raise ArgumentError('An executor serves only others="tune"; other sweeps use all of this computer\'s cores.')
    owners = {"tiling": kernel.fields, "chip": kernel.chip.as_dict(), "problem": problem.as_dict()}
    known = [name for fields in owners.values() for name in fields]
    for name in axes.keys() & start.fields().keys():
        one_of("tiling field for this problem:", name, kernel.fields)
    values = {one_of("axis", name, known): _axis_values(name, given) for name, given in axes.items()}
    values = values or _default_axes(kernel, start, follow)
    inner = {name: _tiling_values(start, name, values[name]) for name in kernel.fields if name in values}
    outer = {name: given for name, given in values.items() if name not in inner}
    shape = tuple(map(len, (outer | inner).values()))
    variants = math.prod(shape[: len(outer)])
    most_points = MAX_TUNED_POINTS if others == "tune" else kernel.counts.pace.sweep_points
    if math.prod(shape) > most_points or variants > MAX_VARIANTS:
        raise ArgumentError(
            f"{' × '.join(map(str, shape))} = {math.prod(shape):,} points. A sweep takes at most {most_points:,}, "
            f"over at most {MAX_VARIANTS:,} chips and problems: use coarser steps."
        )

    require_memory("This sweep", math.prod(shape) * (150 + 8 * len(start.fields())), lambda: "Use coarser steps.")
    grid = SweepGrid.allocate(kernel, start, variants, math.prod(shape[len(outer) :]))
    reasons = list(kernel.counts.rules)
    to_tune = {}
    try:
        for index, point in enumerate(with_progress(itertools.product(*outer.values()), variants, "Sweeping")):
            changes = dict(zip(outer, point, strict=True))
            try:
                variant = _variant(kernel, changes)
                origin = variant.planner.vendor_tiling() if changes and follow and tiling is None else start
            except ProblemError as refusal:
                if refusal.code == "invalid":  # not a problem at all, so a mistake in the axis
                    raise
                if refusal.code not in reasons:
                    reasons.append(refusal.code)
                grid.refuse(index, reasons.index(refusal.code))
            else:
                score_grid(variant, origin, inner, follow, grid, index)
                to_tune[index] = variant
    except KeyboardInterrupt:
        if others == "tune":  # no point has been tuned yet
            raise
        finished = f"{grid.is_finished.sum():,} of {grid.is_finished.size:,}"
        warn(f"Interrupted: the result has the {finished} points that had finished.", stacklevel=2)
        reasons.append("interrupted")
        grid.refuse(~grid.is_finished, len(reasons) - 1)
    if others == "tune":
        tune_grid(to_tune, inner, grid, reasons, executor)
    _warn_if_all_faulty(kernel, grid.scores, reasons)

    scored = kernel
    if "name" in outer:  # the result may claim a calibration only if all its chips have one
        scored = min(to_tune.values(), key=lambda each: each.chip.calibration is not None, default=kernel)
    result = _dataset(scored, grid, reasons, outer | inner, shape)
    _mark_vendor_point(result, kernel, list(values))
    result.attrs |= provenance(kernel) | {"others": others, "start": repr(start)}
    return result.transpose(*values, "memory")


def _warn_if_all_faulty(kernel: Kernel[Any, Any], scores: Array, reasons: list[str]) -> None:
    """Looks at the points that run to their end. Their fault may lie in the kernel, and not in any tiling."""
    if scores["reason"].all():
        rules = [reasons[code] for code in np.unique(scores["reason"][scores["counted"]])]
        broken = [rule for rule in rules if kernel.counts.advice_to_tolerate([rule])]
        if advice := kernel.counts.advice_to_tolerate(broken):
            warn(f"No point of this sweep is legal, so none has a time. {advice}", 3)


def _axis_values(name: str, given: Any) -> Sequence[Any]:
    given = plain(given)
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        given = [given]
    values = given if isinstance(given, Sequence) else list(itertools.islice(given, MAX_POINTS + 1))
    if not values or values[MAX_POINTS:]:
        raise ArgumentError(f"The axis {name} needs between 1 and {MAX_POINTS:,} values.")
    return values


def _tiling_values(start: Tiling, name: str, values: Sequence[Any]) -> Array:
    if isinstance(values, range) and start.fields()[name].type is int:
        return np.arange(start.parse(name, values.start), start.parse(name, values.stop), values.step)
    if start.names_of(name):
        return np.array([start.code_of(name, value) for value in values])
    return np.array([start.parse(name, value) for value in values])


def _default_axes(kernel: Kernel[Any, Any], start: Tiling, follow: bool) -> dict[str, Sequence[Any]]:
    """The kernel's two axes, less their most illegal values until three points in four are legal."""
    vendor = kernel.planner.vendor_tiling()
    marked = {name: {getattr(start, name), getattr(vendor, name)} for name in kernel.fields}
    proposed = kernel.planner.sweep_axes(start)
    axes = {name: np.array(sorted({*proposed[name], *marked[name]})) for name in kernel.fields if name in proposed}
    if math.prod(map(len, axes.values())) > kernel.counts.pace.preview_points:
        return {name: axes[name].tolist() for name in proposed}
    legal = xr.DataArray(legality(kernel, start, axes, follow), axes, list(axes))
    while 0 < legal.mean() < 0.75:
        shares = [
            (share, name, value)
            for name in axes
            for value, share in legal.mean([other for other in axes if other != name]).to_series().items()
            if value not in marked[name] and share < 0.75
        ]
        if not shares:
            break
        _, name, value = min(shares)
        legal = legal.drop_sel({name: value})
    return {name: legal[name].values.tolist() for name in proposed}


def _variant(kernel: Kernel[Any, Any], changes: Mapping[str, Any]) -> Kernel[Any, Any]:
    if not changes:
        return kernel
    of_chip = {name: value for name, value in changes.items() if name in kernel.chip.as_dict()}
    of_problem = {name: value for name, value in changes.items() if name not in of_chip}
    chip = Chip.load(of_chip.pop("name")).with_changes_of(kernel.chip) if "name" in of_chip else kernel.chip
    return kernel_for(kernel.problem.replace(**of_problem) if of_problem else kernel.problem, chip.replace(**of_chip))


def _dataset(
    kernel: Kernel[Any, Any], grid: SweepGrid, reasons: list[str], axes: Mapping[str, Any], shape: tuple[int, ...]
) -> xr.Dataset:
    dims, scores, fields = tuple(axes), grid.scores.reshape(shape), kernel.tiling_type.fields()
    errors, untimed = grid.time_errors.reshape(shape), np.isnan(scores["time_us"])
    errors[untimed] = np.nan
    accuracy = sweep_accuracy(kernel, grid.start, errors, int((~untimed).sum()))
    variables = score_variables(kernel, dims, scores, reasons, errors, accuracy)
    variables["gm_read_bytes"] = variable(dims, scores["gm_read_bytes"], "global memory read by all cores", "B")
    variables["gm_write_bytes"] = variable(dims, scores["gm_write_bytes"], "global memory written by all cores", "B")
    for name, values in grid.moved().items():
        if name not in axes:
            moved = values.astype(bool) if fields[name].type is bool else grid.start.texts_of(name, values)
            variables[name] = variable(dims, moved.reshape(shape), name)
    axes = {name: grid.start.texts_of(name, values) if name in fields else values for name, values in axes.items()}
    coords = {name: (name, _coordinate(values), labels(name)) for name, values in axes.items()}
    return xr.Dataset(variables, coords | {"memory": ("memory", list(kernel.memories), {})}, {"accuracy": accuracy})


def _coordinate(values: Sequence[Any] | Array) -> Any:
    """Numbers stay numbers. Anything else, such as a shape or None, is labelled by its text."""
    if isinstance(values, np.ndarray) or all(isinstance(plain(value), int | float) for value in values):
        return np.asarray(values)
    return [str(plain(value)) for value in values]


def _mark_vendor_point(result: xr.Dataset, kernel: Kernel[Any, Any], axes: list[str]) -> None:
    fields = kernel.problem.as_dict() | kernel.chip.as_dict() | kernel.planner.vendor_tiling().as_dict()
    for name in axes:
        value = _coordinate([fields[name]])[0]
        result[name].attrs["vendor"] = int(value) if isinstance(value, np.bool_) else value
