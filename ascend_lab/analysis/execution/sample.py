"""Executing and verifying a sample of a large launch, one small piece at a time."""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from threadpoolctl import threadpool_limits

from ascend_lab._util.jit import Array
from ascend_lab._util.units import counted
from ascend_lab.analysis.execution.inputs import Supplied
from ascend_lab.analysis.execution.pieces import SamplePieces
from ascend_lab.analysis.execution.run import Execution, labelled_outputs
from ascend_lab.analysis.execution.verify import OutputError, Verification, compare_with_reference
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.compute import TileLayout
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.tensors.spec import Region, region_shape, unwritten

_OPENING = "The launch is large, so only a sample was executed, on example inputs"
_HOW_TO_CHECK_ALL = "To check every element, use al.verify or ascend-lab verify --whole."


def verify_sample(
    kernel: Kernel[Any, Any], tiling: Tiling, layout: TileLayout
) -> tuple[xr.Dataset, Verification | None, str]:
    """The piece with the worst element, the verification if the kernel has a reference, and both in words."""
    execution = Execution(kernel, tiling, None, None)
    execution.require_runnable(strict=True)
    with threadpool_limits(1, "blas"):  # the products are small, and on a busy computer its threads wait for each other
        return _verified(execution, SamplePieces(kernel, tiling, layout))


def _verified(execution: Execution, pieces: SamplePieces) -> tuple[xr.Dataset, Verification | None, str]:
    kernel, main = execution.kernel, execution.kernel.problem.main_output
    errors, shown = dict[str, OutputError](), None
    for region, values, owners, left_out in _executed(execution, pieces):
        compared = {name: values[name] for name, mask in left_out.items() if not mask.all()}
        try:
            found = compare_with_reference(execution, region, compared, owners, left_out) if compared else {}
        except ProblemError as refusal:
            return labelled_outputs(kernel, values, region), None, f"{_OPENING}. Not verified: {refusal}"
        if shown is None or (main in found and _badness(found[main]) > _badness(errors[main])):
            shown = values, region
        errors |= {name: _merged(errors[name], each) if name in errors else each for name, each in found.items()}
    assert shown is not None
    outputs = labelled_outputs(kernel, *shown)
    if not any(each.checked for each in errors.values()):  # as in a batch that is all padding
        return outputs, None, f"{_OPENING}. Not verified: the operator defines no element of the sample."
    verification = Verification(errors, None, execution.faults, sampled=True)
    size = f"{errors[main].checked:,} of the {kernel.problem.outputs[main].size:,} elements of {main}"
    return outputs, verification, f"{_OPENING}. {_described(pieces, size)} {_HOW_TO_CHECK_ALL} {verification!r}"


def _described(pieces: SamplePieces, size: str) -> str:
    tiles = f"{'' if pieces.has_whole_tiles else 'parts of '}{counted(pieces.tiles, 'tile')}"
    kinds = f" from {pieces.kinds} kinds of core share" if pieces.kinds > 1 else ""
    doubled = " Some elements are written twice, so they count as WRONG."
    contents = f"It has {tiles}{kinds}, the edges of the output, and the borders between cores. That is {size}."
    return contents + doubled if pieces.doubled else contents


def _executed(
    execution: Execution, pieces: SamplePieces
) -> Iterator[tuple[Region, dict[str, Array], dict[str, Array], dict[str, Array]]]:
    """Each piece's region, values and owners, and masks that leave out what an earlier piece had.

    An output other than the main one is whole. A piece has only the elements of it that it writes.
    """
    problem, done = execution.kernel.problem, list[Region]()
    main = problem.main_output
    seen = {name: np.zeros(spec.shape, bool) for name, spec in problem.outputs.items() if name != main}
    computed = [pieces.computed_for(region) for region in pieces.regions]
    for box in (box for at, box in enumerate(computed) if box not in computed[:at]):
        execution.region = box
        execution.require_memory()
        _keep_whole_inputs(execution)
        values, owners = execution.compute(), execution.kernel.compute.owners(execution.tiling, execution.cores, box)
        for place in pieces.doubled:  # both writers give the same value here, which on a device they need not
            values[main][_inside(place, box)] = unwritten((), values[main].dtype)
        for region in (region for region, its_box in zip(pieces.regions, computed, strict=True) if its_box == box):
            left_out = {main: np.zeros(region_shape(region), bool)}
            for earlier in done:
                left_out[main][_inside(earlier, region)] = True
            done.append(region)
            for name, mask in seen.items():
                left_out[name] = mask | (owners[name] < 0)
                mask |= ~left_out[name]
            cut = _inside(region, box)
            yield region, values | {main: values[main][cut].copy()}, owners | {main: owners[main][cut]}, left_out


def _keep_whole_inputs(execution: Execution) -> None:
    """An input that one piece reads whole, such as the weights, the others read too. So it is made once."""
    for name, part in execution.kernel.compute.input_regions(execution.region).items():
        spec, source = execution.kernel.problem.inputs[name], execution.sources[name]
        if part == spec.everything and not isinstance(source, Supplied):
            execution.sources[name] = Supplied(name, spec, source[part])


def _inside(region: Region, box: Region) -> Region:
    """What a region has of a box, as an index into the box."""
    pairs = zip(region, box, strict=True)
    return tuple(slice(max(part.start - own.start, 0), max(part.stop - own.start, 0)) for part, own in pairs)


def _badness(output: OutputError) -> tuple[bool, bool, float]:
    is_finite = output.tolerance > 0 and math.isfinite(output.error)
    share = output.error / output.tolerance if is_finite else math.inf if output.failed else 0.0
    return output.failed > 0, output.checked > 0, share


def _merged(first: OutputError, second: OutputError) -> OutputError:
    worst = max(first, second, key=_badness)
    return dataclasses.replace(worst, checked=first.checked + second.checked, failed=first.failed + second.failed)
