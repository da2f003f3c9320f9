"""Executing and verifying as much of a launch as a waiting user can afford."""

from typing import Any, NamedTuple

import xarray as xr

from ascend_lab.analysis.execution.run import run
from ascend_lab.analysis.execution.sample import verify_sample
from ascend_lab.analysis.execution.verify import Verification, verify
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling

# Executing and verifying this much takes about a second on two cores.
_WORK_PER_SECOND = 1.5e10
_ELEMENTS_PER_SECOND = 1.2e7


class SpotCheck(NamedTuple):
    outputs: xr.Dataset  # of a sample, the piece with the worst element
    verification: Verification | None  # None if the kernel has no reference
    words: str


def estimated_seconds(kernel: Kernel[Any, Any], tiling: Tiling) -> tuple[float, float]:
    """Roughly, for the whole launch and for one core's share. It depends on no clock, so results repeat."""
    load = kernel.counts.load(tiling)
    work = float(load.quantities["useful_work"].values) if "useful_work" in load.quantities else 0.0
    seconds = work / _WORK_PER_SECOND + kernel.problem.outputs[kernel.problem.main_output].size / _ELEMENTS_PER_SECOND
    return seconds, seconds / max(int(load.score["active_cores"]), 1)


def spot_check(kernel: Kernel[Any, Any], tiling: Tiling, whole_within_seconds: float) -> SpotCheck:
    """On example inputs: the whole launch if it is quick, or else a sample of its tiles.

    A kernel that runs only whole shares gives no sample. The slowest core's share takes its place.
    """
    layout = kernel.compute.tile_layout(tiling)
    is_quick = estimated_seconds(kernel, tiling)[0] <= whole_within_seconds
    if layout is not None and not is_quick:
        return SpotCheck(*verify_sample(kernel, tiling, layout))
    launch = kernel.problem, kernel.chip, tiling
    cores = None if is_quick or kernel.counts.load(tiling).score["reason"] else [kernel.counts.slowest_core(tiling)]
    partners = ", the slowest" + (", and of its block's other cores" if kernel.core_kind == "mix" else "")
    scope = f"only the share of core {cores[0]}{partners}, as the launch is large," if cores else "the whole launch"
    outputs = run(*launch, cores=cores)
    try:
        verification = verify(*launch, outputs=outputs, cores=cores)
    except ProblemError as refusal:
        return SpotCheck(outputs, None, f"Executed {scope} on example inputs. Not verified: {refusal}")
    return SpotCheck(outputs, verification, f"Executed {scope} on example inputs. {verification!r}")
