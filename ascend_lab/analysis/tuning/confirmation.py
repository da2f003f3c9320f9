"""Checks the search's best by simulation, and looks further if it does not hold."""

import dataclasses
import math
from typing import Any

from ascend_lab.analysis.gains import rated_time
from ascend_lab.analysis.tuning.limits import best_within
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.search import Found, Limits

# These figures are our own choices. benchmarks/confirmation.py checks them.
LEAST_GAIN = 0.01  # more than the errors of two samples together
_WORTH_LOOKING_FOR = 1.02  # a speed-up over the best that is confirmed so far
_MOST_RUNNERS_UP = 4


def confirmed_best(kernel: Kernel[Any, Any], limits: Limits) -> Found:
    """The search's result, with the tiling that simulates fastest. `time_us` stays the least time by the counts."""
    found = best_within(kernel, limits)
    if found.tiling is None or not (first := rated_time(kernel, found.tiling)).is_simulated:
        return found
    times_us = {found.tiling: first.time_us}
    vendor, to_beat_us = kernel.planner.vendor_tiling(), math.inf
    if kernel.tuner.is_within(limits, vendor):
        has_more_warnings = len(list(kernel.counts.findings(vendor))) > len(list(kernel.counts.findings(found.tiling)))
        to_beat_us = rated_time(kernel, vendor).time_us * (1 if has_more_warnings else 1 - LEAST_GAIN)

    # Each runner-up is slower by the counts than the last, so the search ends when they promise too little.
    latest = found
    for _ in range(_MOST_RUNNERS_UP):
        if latest.tiling is None or latest.time_us * _WORTH_LOOKING_FOR >= min(to_beat_us, *times_us.values()):
            break
        pinned = {**kernel.tuner.safer_pins(latest.tiling), **limits.pinned}
        unlike = (*limits.unlike, latest.tiling) if pinned == limits.pinned else limits.unlike
        limits = dataclasses.replace(limits, pinned=pinned, unlike=unlike)
        latest = kernel.tuner.search(limits)
        if latest.tiling is not None and latest.time_us < min(to_beat_us, *times_us.values()):
            times_us[latest.tiling] = rated_time(kernel, latest.tiling).time_us
    fastest = min(times_us, key=times_us.__getitem__)
    return found._replace(tiling=fastest if times_us[fastest] <= to_beat_us else vendor)
