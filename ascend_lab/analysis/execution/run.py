"""`run`: the values that a launch computes."""

import math
import operator
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab._util.arguments import flag, plain, wholes
from ascend_lab._util.jit import Array
from ascend_lab._util.units import format_bytes
from ascend_lab.analysis.execution.inputs import Supplied, labelled, sources
from ascend_lab.analysis.memory import require_memory, usable_bytes
from ascend_lab.analysis.tilings import require_problem, resolve
from ascend_lab.analysis.variables import provenance
from ascend_lab.errors import ArgumentError, TilingError
from ascend_lab.findings import Finding
from ascend_lab.hardware import Chip
from ascend_lab.kernels import entries, registry
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.simulated.compute import SimulatedCompute
from ascend_lab.kernels.simulated.counts import SimulatedCounts
from ascend_lab.kernels.tensors.spec import Region, region_shape, unwritten
from ascend_lab.kernels.tensors.wide import widened

MAX_PADDED_OUTPUT_BYTES = 2**30

_last_launch: list[tuple[tuple[object, ...], tuple[Kernel[Any, Any], Tiling]]] = []


def run(
    problem: Problem,
    chip: Chip | str,
    tiling: Tiling | None = None,
    inputs: Mapping[str, Any] | None = None,
    cores: Iterable[int] | None = None,
    strict: bool = True,
) -> xr.Dataset:
    """Executes the kernel on this computer, each core's share as the tiling cuts it.

    `inputs` maps names to labelled or plain tensors, and defaults to `example_inputs(problem)`. What the
    kernel never writes is NaN, or the lowest integer, or False.
    `cores` runs only those cores' shares and reads only what they need; if the
    whole `y` is over 1 GiB, just the box around them is returned, with coordinates.

    A launch with an `error` finding is refused; `strict=False` does what the vendor's kernel would.

    bfloat16 outputs are rounded as on the chip, and then held as float32 so that xarray can work with them.
    `y.astype(y.device_dtype)` gives the chip's own bits.
    """
    kernel, tiling = _resolved(require_problem(problem), Chip.load(chip), tiling)
    execution = Execution(kernel, tiling, inputs, cores)
    execution.require_runnable(flag("strict", strict))
    region, spec = execution.region, problem.outputs[name := problem.main_output]
    execution.require_memory(extra_bytes_per_output=4 if spec.is_widened else 0)
    arrays = execution.compute(strict)
    if region != spec.everything and spec.nbytes <= MAX_PADDED_OUTPUT_BYTES:
        part = widened(arrays[name])
        require_memory("The whole output", spec.size * part.itemsize)
        arrays[name] = unwritten(spec.shape, part.dtype)
        arrays[name][region], region = part, spec.everything
    return labelled_outputs(kernel, arrays, region)


def _resolved(problem: Problem, chip: Chip, tiling: Tiling | None) -> tuple[Kernel[Any, Any], Tiling]:
    """The same objects as last time get the same built-in kernel, which has then checked and cut the launch already."""
    given = problem, chip, tiling
    for earlier, resolved in tuple(_last_launch):
        if all(map(operator.is_, earlier, given)):
            return resolved
    kernel, _ = resolved = resolve(*given)
    is_built_in = registry.registration_for(problem, chip) in entries.built_in(problem.kind)
    has_users_code = any(map(callable, vars(problem).values()))  # which may behave differently next time
    _last_launch[:] = [(given, resolved)] if is_built_in and not (has_users_code or _is_simulated(kernel)) else []
    return resolved


def _is_simulated(kernel: Kernel[Any, Any]) -> bool:
    return isinstance(kernel.counts, SimulatedCounts) or isinstance(kernel.compute, SimulatedCompute)


def labelled_outputs(kernel: Kernel[Any, Any], arrays: Mapping[str, Array], region: Region) -> xr.Dataset:
    """The main output is `region` of the whole, and has coordinates where that cuts it."""
    problem = kernel.problem
    spec = problem.outputs[problem.main_output]
    extents = zip(spec.dims, region, spec.everything, strict=True)
    cropped = {dim: np.arange(part.start, part.stop) for dim, part, whole in extents if part != whole}
    return labelled(arrays, problem.outputs, coords=cropped or None, attrs=provenance(kernel))


class Execution:
    """Some cores' part of a launch: the box of `y` that they write, and the inputs behind it."""

    def __init__(
        self, kernel: Kernel[Any, Any], tiling: Tiling, inputs: Mapping[str, Any] | None, cores: Iterable[int] | None
    ) -> None:
        self.sources, self.tiling = sources(kernel.problem, inputs), tiling
        if inputs is not None and _is_simulated(kernel):
            kernel = kernel.steered_by(self.sources)
        self.kernel = kernel
        self.partial = cores is not None
        self.cores = range(kernel.cores) if cores is None else core_numbers(cores, kernel)
        self.defined = kernel.counts.is_defined(tiling)
        self.region = (
            self._region_of(self.cores)
            if self.partial and self.defined
            else kernel.problem.outputs[kernel.problem.main_output].everything
        )

    @cached_property
    def faults(self) -> tuple[Finding, ...]:
        return self.kernel.counts.checked_errors(self.tiling)

    def require_runnable(self, strict: bool) -> None:
        if self.defined and not strict:
            return
        if errors := self.faults:
            advice = (
                "Only run(..., strict=False) goes on anyway."
                if self.defined
                else "What the kernel would do is undefined."
            )
            if self.defined:
                advice = f"{advice} {self.kernel.counts.advice_to_tolerate([each.rule for each in errors])}".strip()
            causes = "".join(f"\n- [{finding.rule}] {finding.message}" for finding in errors)
            raise TilingError(f"This launch would not fit or would compute wrong values.{causes}\n{advice}", errors)

    def require_memory(self, extra_bytes_per_output: int = 0) -> None:
        def needed(region: Region) -> int:
            outputs = self.kernel.problem.outputs
            inputs = sum(
                self.sources[name].bytes_to_read(part)
                for name, part in self.kernel.compute.input_regions(region).items()
            )
            boxes = {
                name: region if name == self.kernel.problem.main_output else spec.everything
                for name, spec in outputs.items()
            }
            extra = extra_bytes_per_output * sum(math.prod(region_shape(box)) for box in boxes.values())
            return inputs + extra + sum(outputs[name].bytes_in(box) for name, box in boxes.items())

        def advice() -> str:
            first = (
                int(self.kernel.counts.shares(self.tiling).core.min(initial=self.kernel.cores - 1))
                if self.defined
                else 0
            )
            one_core = needed(self._region_of([first]) if self.defined else self.region)
            verdict = "" if one_core <= usable_bytes() else ", which is still too much: scale the problem down"
            return f"Run chosen cores' shares instead: cores=[{first}] takes {format_bytes(one_core)}{verdict}."

        require_memory("This run", needed(self.region), advice)

    def compute(self, strict: bool = True) -> dict[str, Array]:
        """A program may show more errors once it has values. They are refused as in `require_runnable`."""

        def values(name: str, part: Region) -> Array:
            source = self.sources[name]
            return (
                source.held(part, self.kernel.compute.checks_held_inputs)
                if self.kernel.compute.takes_held_inputs and isinstance(source, Supplied)
                else source[part]
            )

        inputs = {name: values(name, part) for name, part in self.kernel.compute.input_regions(self.region).items()}
        if not isinstance(self.kernel.compute, SimulatedCompute):
            return self.kernel.compute.outputs(self.tiling, inputs, self.cores, self.region)
        recording = self.kernel.compute.recording(self.tiling, inputs, self.cores)
        if errors := tuple(finding for finding in recording.findings if finding.severity == "error"):
            self.faults, self.defined = errors, recording.launch.completed
            self.require_runnable(strict)
        return self.kernel.program_outputs(recording.launch)

    def _region_of(self, cores: Iterable[int]) -> Region:
        return self.kernel.compute.region(self.kernel.counts.shares(self.tiling).of_cores(list(cores)))


def core_numbers(cores: Iterable[int], kernel: Kernel[Any, Any]) -> list[int]:
    """In a mixed kernel, a core brings the others of its block."""
    if isinstance(plain(cores), int):
        raise ArgumentError(f"cores is a list of core numbers: write cores=[{cores}].")
    numbers = sorted(set(wholes("cores", cores)))
    if not numbers or numbers[0] < 0 or numbers[-1] >= kernel.cores:
        kinds = "cube and vector" if kernel.core_kind == "mix" else kernel.core_kind
        raise ArgumentError(f"cores must name some of the {kinds} cores 0 to {kernel.cores - 1}, not {numbers}.")
    return sorted({partner for number in numbers for partner in kernel.tasks().block_of(number)})
