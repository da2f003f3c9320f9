"""Predicted changes of time: the times that they rest on, their total, and whether one is larger than the error."""

import contextlib
import functools
import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import xarray as xr

from ascend_lab._util.units import format_time
from ascend_lab.analysis.accuracy import accuracy_of, format_band
from ascend_lab.analysis.analyze import analysis_of, summarise
from ascend_lab.analysis.sides import Side, kernel_words
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.errors import ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.simulated.sampling import Sampler

UNVALIDATED_NOISE = 0.10  # the model misranks one of the vendor's tuned conv3d tilings by about this much
SLOWER_BELOW = 1 - 1e-9  # a speed-up that is under 1 by more than rounding


class RatedTime(NamedTuple):
    time_us: float
    is_simulated: bool  # in addition to the counts


def rated_time(kernel: Kernel[Any, Any], tiling: Tiling) -> RatedTime:
    """The time on which every stated gain rests: simulated if the kernel has an outline, and else that of `analyze`."""
    counted_us = float(kernel.counts.load(tiling).score["time_us"])
    if not math.isnan(counted_us) and kernel.counts.outline(tiling) is not None:
        with contextlib.suppress(ProblemError):  # even one piece is too long to simulate
            return RatedTime(sampled_time_us(type(kernel), kernel.problem, kernel.chip, tiling), True)
    return RatedTime(counted_us, False)


def rated_analysis(kernel: Kernel[Any, Any], tiling: Tiling) -> xr.Dataset:
    """As `analyze`, but with the times of `rated_time`. A picture beside a stated gain then has the same figures."""
    if not rated_time(kernel, tiling).is_simulated or (outline := kernel.counts.outline(tiling)) is None:
        return analysis_of(kernel, tiling)
    load = Sampler(kernel, tiling, outline).launch_load()
    return summarise(kernel, tiling, load, kernel.counts.buffers(tiling), [""], with_shares=False)


def rated_speedup(old: Side, new: Side) -> float:
    return 1.0 if old.is_same(new) else rated_time(*old).time_us / rated_time(*new).time_us


@functools.lru_cache(4096)  # a comparison, its report and its export all ask for the same times
def sampled_time_us(_kernel_type: type, problem: Problem, chip: Chip, tiling: Tiling) -> float:
    """The kernel's class is part of the key, because a user may register another one for the problem."""
    kernel = kernel_for(problem, chip)
    outline = kernel.counts.outline(tiling)
    assert outline is not None
    return Sampler(kernel, tiling, outline).launch_time_us()


def struct_saved_us(old: Kernel[Any, Any], new: Kernel[Any, Any]) -> float:
    """The part of the predicted time saved that comes only from a smaller tiling struct. A larger one costs time."""
    if not (fewer_bytes := old.tiling_struct_bytes - new.tiling_struct_bytes) or new.chip.costs is None:
        return 0.0
    return fewer_bytes * new.chip.costs.tiling_read_ns_per_byte / 1000


def struct_words(old: Kernel[Any, Any], new: Kernel[Any, Any], before_us: float, after_us: float) -> str:
    """To follow a gain of one kernel over another. There are none if their tiling structs have one size."""
    if not (saved_us := struct_saved_us(old, new)) or math.isnan(before_us + after_us):
        return ""
    return (
        f"Its tiling struct has {new.tiling_struct_bytes:,} B, against {old.tiling_struct_bytes:,} B for "
        f"{kernel_words(old)}. That alone {'saves' if saved_us > 0 else 'costs'} a predicted "
        f"{format_time(abs(saved_us))}. With equal structs, the speed-up is {before_us / (after_us + saved_us):.2f}×."
    )


class Totals(NamedTuple):
    before_us: float
    after_us: float
    speedup: float


def totals(calls: Iterable[float], before_us: Iterable[float], after_us: Iterable[float]) -> Totals:
    """Weighted by calls, over the problems that have both times."""
    rows = [row for row in zip(calls, before_us, after_us, strict=True) if not math.isnan(sum(row))]
    before, after = (math.fsum(row[0] * row[side] for row in rows) for side in (1, 2))
    return Totals(before, after, before / after if after else math.nan)


def total_struct_words(total: Totals, saved_us: float) -> str:
    """As `struct_words`, for a total of which the structs save `saved_us`."""
    return (
        f"The tiling structs differ in size. That alone {'saves' if saved_us > 0 else 'costs'} a predicted "
        f"{format_time(abs(saved_us))}. With equal structs, the predicted speed-up is "
        f"{total.before_us / (total.after_us + saved_us):.2f}×."
    )


class Trust(NamedTuple):
    within_error: bool
    words: str


def trust_in_change(old: Side, new: Side, speedup: float) -> Trust:
    (old_band, old_words, _), (new_band, new_words, _) = accuracy_of(*old), accuracy_of(*new)
    if math.isnan(old_band) or math.isnan(new_band):
        band, basis = UNVALIDATED_NOISE, f"These times are {new_words if math.isnan(new_band) else old_words}"
        doubt = f". A change under {100 * band:.0f} % may then not be real"
    else:
        band, basis = max(old_band, new_band), f"The model's error here is {new_words}"
        doubt = f". The change is inside that {format_band(band)}"
    within = abs(math.log(speedup)) <= math.log1p(band)
    return Trust(within, basis + (f"{doubt}, so time both on a device." if within and not old.is_same(new) else "."))
