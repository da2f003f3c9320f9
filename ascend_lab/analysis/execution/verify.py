"""`verify`: a launch's outputs against a float64 reference."""

import dataclasses
import html
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import xarray as xr

from ascend_lab._util.arguments import float_limits, is_exact
from ascend_lab._util.jit import Array
from ascend_lab.analysis.execution.inputs import tensors_by_name
from ascend_lab.analysis.execution.run import Execution
from ascend_lab.analysis.tilings import resolve
from ascend_lab.errors import ArgumentError
from ascend_lab.findings import Finding
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.tensors.spec import Region, Source, TensorSpec, allowance_for, region_shape

_REFERENCE_BYTES_PER_ELEMENT = 16  # its value, its allowance, its owner and a mask
_PIECE_ELEMENTS = 2**17
_WINDOW = (48, 96)


@runtime_checkable
class _MayOverflow(Protocol):
    """A problem whose kernel can overflow on the way to a result that fits."""

    def in_working_precision(self, inputs: Mapping[str, Source], region: Region) -> Array | None: ...


@dataclass(frozen=True)
class OutputError:
    """How one output compares. The rest describes the element that uses the most of its tolerance.

    `window` has the `value` and the `error`, as a share of the tolerance, of the elements around that one.
    """

    checked: int
    failed: int
    error: float = 0.0
    tolerance: float = 0.0
    value: float = np.nan
    expected: float = np.nan
    position: Mapping[str, int] | None = None
    core: int | None = None
    window: xr.Dataset | None = dataclasses.field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        if not self.checked:
            return "no element was compared"
        if self.position is None:
            return f"all {self.checked:,} elements are exact"
        verdict = (
            f"{self.failed:,} of {self.checked:,} elements are wrong"
            if self.failed
            else f"all {self.checked:,} elements agree"
        )
        where = ", ".join(f"{dim} {index}" for dim, index in self.position.items())
        owner = "which no core writes" if self.core is None else f"on core {self.core}"
        return (
            f"{verdict}; the worst is {self.value:.6g} (expected {self.expected:.6g}, error {self.error:.2g}, "
            f"allowed {self.tolerance:.2g}) at {where}, {owner}"
        )


@dataclass(frozen=True, repr=False)
class Verification:
    """The result of `verify`. `cores` are those whose shares were compared, or None if none were chosen.

    `faults` are the launch's errors. The reference does what the operator would, so `values_agree` can be true in
    spite of them. `passed` needs both: values that agree, and no error.
    """

    errors: Mapping[str, OutputError]
    cores: tuple[int, ...] | None
    faults: tuple[Finding, ...] = ()
    nothing_compared: bool = False  # the outputs have elements, but the launch defines none of them
    sampled: bool = False  # only some tiles were compared, as in a report of a large launch

    @property
    def is_partial(self) -> bool:
        return self.sampled or self.cores is not None

    @property
    def values_agree(self) -> bool:
        return not self.nothing_compared and not any(output.failed for output in self.errors.values())

    @property
    def passed(self) -> bool:
        return self.values_agree and not self.faults

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        scope = "" if self.cores is None else f", for the shares of cores {list(self.cores)} only"
        if self.sampled:
            scope += ", for this sample only"
        if self.faults:
            verdict = f"FAILED: the launch has an error. Its values were compared with the float64 reference{scope}."
        elif self.nothing_compared:
            verdict = f"FAILED: the launch writes no element of these outputs{scope}. Nothing was compared."
        else:
            verdict = f"{'Passed' if self.passed else 'FAILED'} against the float64 reference{scope}."
        lines = [f"\n  The launch itself is WRONG [{fault.rule}]: {fault.message}" for fault in self.faults]
        lines += [f"\n  {name}: {output}" for name, output in self.errors.items()]
        return verdict + "".join(lines)

    def _repr_html_(self) -> str:
        verdict, *outputs = map(html.escape, repr(self).splitlines())
        return f"<b>{verdict}</b><ul>{''.join(f'<li>{line}</li>' for line in outputs)}</ul>"


def verify(
    problem: Problem,
    chip: Chip | str,
    tiling: Tiling | None = None,
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[Any, Any] | None = None,
    cores: Iterable[int] | None = None,
) -> Verification:
    """Compares `run`, or your own `outputs` from a device, with a float64 reference that knows no tiling.

    An element may be off by one unit in the last place of its dtype, plus what summing in float32 can lose.
    States must be exact. Elements that the operator never writes are not compared, nor with `cores` those
    of other cores. A launch with an `error` finding never passes, nor do outputs of which nothing can be compared.
    """
    kernel, tiling = resolve(problem, chip, tiling)
    execution = Execution(kernel, tiling, inputs, cores)
    region = execution.region
    if outputs is None or execution.partial:
        execution.require_runnable(strict=outputs is None)
    execution.require_memory(_REFERENCE_BYTES_PER_ELEMENT)
    owners = execution.kernel.compute.owners(tiling, execution.cores, region) if execution.defined else {}
    if execution.partial and not any((each >= 0).any() for each in owners.values()):
        raise ArgumentError(
            f"Cores {list(execution.cores)} write nothing under this tiling, so there is nothing to verify."
        )
    values = execution.compute() if outputs is None else _given_outputs(outputs, problem, region)
    left_out = {name: each < 0 for name, each in owners.items()} if execution.partial else {}
    errors = compare_with_reference(execution, region, values, owners, left_out)
    nothing_compared = any(each.size for each in values.values()) and not any(each.checked for each in errors.values())
    return Verification(
        errors, tuple(execution.cores) if execution.partial else None, execution.faults, nothing_compared
    )


def compare_with_reference(
    execution: Execution,
    region: Region,
    values: Mapping[str, Array],
    owners: Mapping[str, Array],
    left_out: Mapping[str, Array],
) -> dict[str, OutputError]:
    """Of the main output, the arrays hold `region`. `left_out` masks the elements that are not compared."""
    kernel, problem = execution.kernel, execution.kernel.problem
    specs, main = problem.outputs, problem.main_output
    with np.errstate(all="ignore"):  # overflow and NaN are values here, as on the device
        reference = problem.reference(execution.sources, region)
        errors = {}
        for name, actual in values.items():
            (expected, allowance), spec = reference[name], specs[name]
            if isinstance(problem, _MayOverflow) and not np.isfinite(actual).all():
                expected = _with_overflows(expected, problem.in_working_precision(execution.sources, region), actual)
            allowance[np.isnan(allowance)] = 0  # where an input is NaN, the output must be NaN too
            if kernel.tolerance and name not in problem.inputs and not is_exact(spec.numpy_dtype):
                np.maximum(allowance, allowance_for(expected, kernel.tolerance), out=allowance, where=allowance >= 0)
            if name in left_out:
                allowance[left_out[name]] = -1
            box = region if name == main else spec.everything
            errors[name] = _compare(spec, box, actual.ravel(), expected, allowance.ravel(), owners.get(name))
    return errors


def _with_overflows(expected: Array, stepwise: Array | None, actual: Array) -> Array:
    """Where a step overflows, its infinity or NaN is right. So is the exact result, which another order may give."""
    if stepwise is None:
        return expected
    overflowed = (np.isinf(stepwise) & (actual == stepwise)) | (np.isnan(stepwise) & np.isnan(actual))
    return np.where(overflowed, stepwise, expected)


def _given_outputs(outputs: Mapping[str, Any], problem: Problem, region: Region) -> dict[str, Array]:
    """The main output may be whole, or just the box that `run` returns for some cores of a large launch."""
    specs, main = problem.outputs, problem.main_output
    box = dataclasses.replace(specs[main], shape=region_shape(region))
    boxed = isinstance(outputs, Mapping) and getattr(outputs.get(main), "size", None) == box.size
    values = tensors_by_name("outputs", outputs, specs | {main: box} if boxed else specs, problem.tensor_lists)
    if not values:
        raise ArgumentError(f"outputs is empty; give one or more of {', '.join(specs)}.")
    return {name: array[region] if name == main and not boxed else array for name, array in values.items()}


def _compare(
    spec: TensorSpec, box: Region, values: Array, expected: Array, allowance: Array, owners: Array | None
) -> OutputError:
    wanted, checked, failed = expected.ravel(), 0, 0
    worst = (0.0, 0, 0.0, 0.0)  # share of its tolerance, index, error, tolerance
    for start in range(0, values.size, _PIECE_ELEMENTS):
        piece = slice(start, start + _PIECE_ELEMENTS)
        if (allowance[piece] < 0).all():
            continue
        share, error, tolerance = _misses(spec, values[piece], wanted[piece], allowance[piece])
        checked, failed = checked + int((allowance[piece] >= 0).sum()), failed + int((share > 1).sum())
        # Among infinite shares, which exact outputs give, the largest error is the worst.
        at = int(
            np.argmax(
                np.where(np.isinf(share), np.nan_to_num(error, nan=np.inf), -1) if share.max() == np.inf else share
            )
        )
        if (share[at], error[at]) > (worst[0], worst[2]) and share[at]:
            worst = (float(share[at]), start + at, float(error[at]), float(tolerance[at]))
    share_of_tolerance, index, *sizes = worst
    if not share_of_tolerance:
        first = int(np.argmax(allowance >= 0)) if values.size else None
        return OutputError(checked, failed, window=_window(spec, box, first, values, expected, allowance))
    place = np.unravel_index(index, expected.shape)
    position = {dim: int(part.start + at) for dim, part, at in zip(spec.dims, box, place, strict=True)}
    core = None if owners is None or owners[place] < 0 else int(owners[place])
    pair, window = (float(values[index]), float(wanted[index])), _window(spec, box, index, values, expected, allowance)
    return OutputError(checked, failed, sizes[0], sizes[1], *pair, position, core, window)


def _misses(spec: TensorSpec, values: Array, want: Array, allowed: Array) -> tuple[Array, Array, Array]:
    """For flat elements: the error's share of the tolerance, the error, and the tolerance."""
    integers, value = is_exact(spec.numpy_dtype), values.astype(float)
    precision = float_limits(float if integers else spec.numpy_dtype)
    allowed = np.minimum(allowed, np.finfo(np.float32).max)  # one that overflowed would allow anything
    last_place = float(precision.eps) * np.abs(want) + float(precision.smallest_subnormal)
    error, tolerance = np.abs(value - want), np.where(allowed > 0, allowed + last_place, 0)
    if integers:  # float64 cannot tell large ones apart
        error = np.maximum(error, values != want)
    share = np.where((error == 0) | (allowed < 0), 0, error / tolerance)
    odd = np.flatnonzero(~np.isfinite(error) & (allowed >= 0))
    same = (value[odd] == want[odd].astype(spec.numpy_dtype)) | (np.isnan(value[odd]) & np.isnan(want[odd]))
    share[odd] = np.where(same, 0, np.inf)
    return share, error, tolerance


def _window(
    spec: TensorSpec, box: Region, index: int | None, values: Array, expected: Array, allowance: Array
) -> xr.Dataset | None:
    """Around one element, along the two longest axes. What was not compared has no error."""
    if index is None or not (shape := expected.shape):
        return None
    cut: list[Any] = list(np.unravel_index(index, shape))
    axes = sorted(np.argsort(shape, kind="stable")[-2:].tolist())
    for axis, size in zip(axes, _WINDOW[-len(axes) :], strict=True):
        start = max(min(cut[axis] - size // 2, shape[axis] - size), 0)
        cut[axis] = slice(start, min(start + size, shape[axis]))
    value, want, allowed = (array.reshape(shape)[tuple(cut)] for array in (values, expected, allowance))
    share = _misses(spec, value.ravel(), want.ravel(), allowed.ravel())[0].reshape(value.shape)
    dims = [spec.dims[axis] for axis in axes]
    return xr.Dataset(
        {"value": (dims, value.astype(float)), "error": (dims, np.where(allowed < 0, np.nan, share))},
        {
            dim: part.start + (np.arange(at.start, at.stop) if isinstance(at, slice) else at)
            for dim, part, at in zip(spec.dims, box, cut, strict=True)
        },
    )
