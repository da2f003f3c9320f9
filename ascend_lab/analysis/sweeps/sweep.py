"""`sweep`: the counts view over a grid of tilings, chips and problems."""

import contextlib
import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from ascend_lab._util.arguments import a_type, one_of, plain
from ascend_lab._util.jit import Array
from ascend_lab._util.progress import with_progress
from ascend_lab._util.warning import warn
from ascend_lab.analysis.accuracy import sweep_accuracy
from ascend_lab.analysis.gains import rated_time
from ascend_lab.analysis.memory import require_memory
from ascend_lab.analysis.sweeps.baselines import Baselines
from ascend_lab.analysis.sweeps.grid import INTERRUPTED, SweepGrid, legality, score_grid
from ascend_lab.analysis.sweeps.kernel_axis import KERNEL_AXIS, joined
from ascend_lab.analysis.sweeps.tuned_grid import tune_grid
from ascend_lab.analysis.tilings import checked_tiling, kernel_for, require_problem
from ascend_lab.analysis.variables import labels, provenance, score_variables, variable
from ascend_lab.analysis.workload import free_name
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.counts import Pace
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.entries import is_same_class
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

    `kernel=["default", "blocked", mine]` is an axis too. Each kernel starts from its own default tiling, and keeps its
    own along a field that it lacks. With that axis, or on a variant, the result has `baseline_time_us` for the vendor's
    kernel with the vendor's tiling, and the `speedup` over it.
    """
    problem, chip = require_problem(problem), Chip.load(chip)
    one_of("value of others:", others, ("follow", "hold", "tune"))
    if executor is not None and others != "tune":
        raise ArgumentError('An executor serves only others="tune"; other sweeps use all of this computer\'s cores.')
    request = _Request(chip, tiling, others, executor)
    if KERNEL_AXIS in axes and KERNEL_AXIS not in (*problem.as_dict(), *registry.tiling_type(problem, chip).fields()):
        return _over_kernels(problem, request, axes)
    try:
        kernel = kernel_for(problem, chip)
    except ProblemError as refusal:
        if refusal.code != "unsupported_problem" or not axes:
            raise
        alone = _over_kernels(problem, request, axes | {KERNEL_AXIS: [problem.chosen_kernel]})
        return alone.isel({KERNEL_AXIS: 0}, drop=True).assign_attrs(problem=problem.describe())
    for name in axes.keys() & kernel.tiling_type.fields().keys():
        one_of("tiling field for this problem:", name, kernel.fields)
    start = _start(kernel, tiling)
    values = _checked_axes(axes, [*kernel.fields, *chip.as_dict(), *problem.as_dict()])
    values = values or _default_axes(kernel, start, others != "hold")
    result = _on_kernel(problem, kernel, request, values)
    _mark_default_point(result, kernel, list(values))
    return result.transpose(*values, "memory")


class _Request(NamedTuple):
    """The arguments of `sweep` that are the same for each kernel."""

    chip: Chip
    tiling: Tiling | None
    others: str
    executor: Executor | None


def _start(kernel: Kernel[Any, Any], tiling: Tiling | None) -> Tiling:
    start: Tiling = kernel.planner.vendor_tiling() if tiling is None else checked_tiling(kernel, tiling)
    return start


def _checked_axes(axes: Mapping[str, Any], known: Sequence[str]) -> dict[str, Sequence[Any]]:
    offered = dict.fromkeys([*known, KERNEL_AXIS])
    return {one_of("axis", name, offered): _axis_values(name, given) for name, given in axes.items()}


def _over_kernels(problem: Problem, request: _Request, axes: Mapping[str, Any]) -> xr.Dataset:
    chip, tiling = request.chip, request.tiling
    problems: dict[str, Problem] = {}
    for each in map(problem.using, _axis_values(KERNEL_AXIS, axes[KERNEL_AXIS])):
        problems[free_name(each.kernel_name, problems)] = each
    tiling_types = {label: registry.tiling_type(each, chip) for label, each in problems.items()}
    shared = [*chip.as_dict(), *problem.as_dict()]
    values = _checked_axes(axes, [*(name for each in tiling_types.values() for name in each.fields()), *shared])
    del values[KERNEL_AXIS]
    takers = [
        label for label, each in tiling_types.items() if isinstance(tiling, each) or is_same_class(type(tiling), each)
    ]
    if tiling is not None and not takers:
        raise ArgumentError(f"None of these kernels takes {a_type(tiling)} as its tiling. Leave the tiling out.")
    _require_room(len(problems) * math.prod(map(len, values.values())), tiling_types.values())

    outer = {name: given for name, given in values.items() if name in shared}
    kernels = {label: _first_kernel(each, chip, outer) for label, each in problems.items()}
    supported = [
        label for label, each in problems.items() if kernels[label].problem.chosen_kernel == each.chosen_kernel
    ]
    fields = {label: kernels[label].fields if label in supported else tiling_types[label].fields() for label in kernels}
    used = dict.fromkeys(name for each in fields.values() for name in each)
    for name in values:
        if name not in outer:
            one_of("tiling field for this problem:", name, used)
        elif name in used:
            raise ArgumentError(f"{name} is a tiling field, and also one of the problem or the chip. Rename the first.")

    sweeps, was_interrupted = {}, False
    for label, each in problems.items():
        kernel, is_supported = kernels[label], label in supported
        own = {name: given for name, given in values.items() if name in outer or name in kernel.fields}
        asked = request._replace(tiling=tiling if label in takers and is_supported else None)
        sweeps[label] = _on_kernel(each, kernel, asked, own if is_supported else outer, True, was_interrupted)
        was_interrupted |= bool((sweeps[label]["reason"] == INTERRUPTED).any())
        if not is_supported:  # all but its reasons are those of the kernel that stood in
            sweeps[label] = sweeps[label].drop_vars(kernel.fields, errors="ignore")
            sweeps[label].attrs |= {
                "accuracy": "no time",
                "start": "none",
                "vendor_revision": "none",
                "core_kind": "none",
            }
    result = joined(sweeps, {name: _coordinate(given) for name, given in values.items()})
    usual = problem.using(DEFAULT_KERNEL)
    result.attrs |= {"problem": usual.describe(), "baseline": "default"}
    with contextlib.suppress(ProblemError):  # the default kernel may refuse the problem that is swept around
        kernel = kernel_for(usual, chip)
        result.attrs["baseline"] = kernel.planner.baseline_words
        if usual in problems.values():
            _mark_default_point(result, kernel, [name for name in values if name in (*shared, *kernel.fields)])
            result[KERNEL_AXIS].attrs["vendor"] = DEFAULT_KERNEL
    return result.transpose(*axes, "memory")


def _first_kernel(problem: Problem, chip: Chip, outer: Mapping[str, Sequence[Any]]) -> Kernel[Any, Any]:
    """On the problem itself, or else at the first point that it supports. If there is none, the default stands in."""
    points = (dict(zip(outer, point, strict=True)) for point in itertools.product(*outer.values()))
    for changes in itertools.chain([{}], itertools.islice(points, MAX_VARIANTS)):
        with contextlib.suppress(ProblemError):
            return kernel_for(*_changed(problem, chip, changes))
    return kernel_for(problem.using(DEFAULT_KERNEL), chip)


def _require_room(points: int, tiling_types: Iterable[type[Tiling]]) -> None:
    fields = sum(len(each.fields()) for each in tiling_types)
    require_memory("This sweep", points * (150 + 8 * fields), lambda: "Use coarser steps.")


def _on_kernel(
    problem: Problem,
    kernel: Kernel[Any, Any],
    request: _Request,
    values: Mapping[str, Sequence[Any]],
    among_others: bool = False,
    is_cancelled: bool = False,
) -> xr.Dataset:
    """The sweep around `problem`. `kernel` gives the fields and the start, and may be that of another point."""
    chip, tiling, others, executor = request
    start, follow, stacklevel = _start(kernel, tiling), others != "hold", 3 + among_others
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

    _require_room(math.prod(shape), [type(start)])
    grid = SweepGrid.allocate(kernel, start, variants, math.prod(shape[len(outer) :]))
    reasons = list(kernel.counts.rules)
    baselines = Baselines(variants, others == "tune") if among_others or problem.is_variant else None
    to_tune = {}
    points = () if is_cancelled else with_progress(itertools.product(*outer.values()), variants, "Sweeping")
    try:
        for index, point in enumerate(points):
            changes = dict(zip(outer, point, strict=True))
            at = variant = None
            try:
                at = _changed(problem, chip, changes)
                variant = kernel if not changes and kernel.problem == problem else kernel_for(*at)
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
            if baselines and at:
                baselines.note(index, *at, variant)
    except KeyboardInterrupt:
        if others == "tune":  # no point has been tuned yet
            raise
        finished = f"{grid.is_finished.sum():,} of {grid.is_finished.size:,}"
        warn(f"Interrupted: the result has the {finished} points that had finished.", stacklevel=stacklevel)
    if not grid.is_finished.all():
        reasons.append(INTERRUPTED)
        grid.refuse(~grid.is_finished, len(reasons) - 1)
    if others == "tune":
        tune_grid(to_tune, inner, grid, reasons, executor)
    _warn_if_all_faulty(kernel, grid.scores, reasons, stacklevel + 1)

    scored = kernel
    if "name" in outer:  # the result may claim a calibration only if all its chips have one
        scored = min(to_tune.values(), key=lambda each: each.chip.calibration is not None, default=kernel)
    result = _dataset(scored, grid, reasons, outer | inner, shape, among_others)
    if baselines:
        result = result.assign(baselines.variables(result["time_us"].variable))
    result.attrs |= provenance(kernel) | {"others": others, "start": repr(start)}
    return result


def _warn_if_all_faulty(kernel: Kernel[Any, Any], scores: Array, reasons: list[str], stacklevel: int) -> None:
    """Looks at the points that run to their end. Their fault may lie in the kernel, and not in any tiling."""
    if scores["reason"].all():
        rules = [reasons[code] for code in np.unique(scores["reason"][scores["counted"]])]
        broken = [rule for rule in rules if kernel.counts.advice_to_tolerate([rule])]
        if advice := kernel.counts.advice_to_tolerate(broken):
            warn(f"No point of this sweep is legal, so none has a time. {advice}", stacklevel)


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


def _changed(problem: Problem, chip: Chip, changes: Mapping[str, Any]) -> tuple[Problem, Chip]:
    if not changes:
        return problem, chip
    of_chip = {name: value for name, value in changes.items() if name in chip.as_dict()}
    of_problem = {name: value for name, value in changes.items() if name not in of_chip}
    chip = Chip.load(of_chip.pop("name")).with_changes_of(chip) if "name" in of_chip else chip
    return problem.replace(**of_problem) if of_problem else problem, chip.replace(**of_chip)


def _dataset(
    kernel: Kernel[Any, Any],
    grid: SweepGrid,
    reasons: list[str],
    axes: Mapping[str, Any],
    shape: tuple[int, ...],
    with_all_fields: bool,
) -> xr.Dataset:
    dims, scores, fields = tuple(axes), grid.scores.reshape(shape), kernel.tiling_type.fields()
    errors, untimed = grid.time_errors.reshape(shape), np.isnan(scores["time_us"])
    errors[untimed] = np.nan
    accuracy = sweep_accuracy(kernel, grid.start, errors, int((~untimed).sum()))
    variables = score_variables(kernel, dims, scores, reasons, errors, accuracy)
    variables["gm_read_bytes"] = variable(dims, scores["gm_read_bytes"], "global memory read by all cores", "B")
    variables["gm_write_bytes"] = variable(dims, scores["gm_write_bytes"], "global memory written by all cores", "B")
    for name, values in grid.moved(kernel.fields if with_all_fields else ()).items():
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


def _mark_default_point(result: xr.Dataset, kernel: Kernel[Any, Any], axes: list[str]) -> None:
    """The other fields may differ at that point, so a plot needs the time of the default tiling too."""
    mark = "default" if kernel.problem.is_variant else "vendor"
    default = kernel.planner.vendor_tiling()
    fields = kernel.problem.as_dict() | kernel.chip.as_dict() | default.as_dict()
    is_rated = result.attrs["others"] == "tune"
    time_us = rated_time(kernel, default).time_us if is_rated else kernel.scores_of([default])[0]["time_us"]
    result.attrs["default_time_us"] = float(time_us)
    for name in axes:
        value = _coordinate([fields[name]])[0]
        result[name].attrs[mark] = int(value) if isinstance(value, np.bool_) else value
