"""Predicted changes of time: their total, and whether one is larger than the model's error."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from ascend_lab.analysis.accuracy import accuracy_of, format_band
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling

UNVALIDATED_NOISE = 0.10  # the model misranks one of the vendor's tuned conv3d tilings by about this much
SLOWER_BELOW = 1 - 1e-9  # a speed-up that is under 1 by more than rounding


class Totals(NamedTuple):
    before_us: float
    after_us: float
    speedup: float


def totals(calls: Iterable[float], before_us: Iterable[float], after_us: Iterable[float]) -> Totals:
    """Weighted by calls, over the problems that have both times."""
    rows = [row for row in zip(calls, before_us, after_us, strict=True) if not math.isnan(sum(row))]
    before, after = (math.fsum(row[0] * row[side] for row in rows) for side in (1, 2))
    return Totals(before, after, before / after if after else math.nan)


class Trust(NamedTuple):
    within_error: bool
    words: str


def trust_in_change(kernel: Kernel[Any, Any], old: Tiling, new: Tiling, speedup: float) -> Trust:
    (old_band, old_words, _), (new_band, new_words, _) = accuracy_of(kernel, old), accuracy_of(kernel, new)
    if math.isnan(old_band) or math.isnan(new_band):
        band, basis = UNVALIDATED_NOISE, f"These times are {new_words if math.isnan(new_band) else old_words}"
        doubt = f". A change under {100 * band:.0f} % may then not be real"
    else:
        band, basis = max(old_band, new_band), f"The model's error here is {new_words}"
        doubt = f". The change is inside that {format_band(band)}"
    within = abs(math.log(speedup)) <= math.log1p(band)
    return Trust(within, basis + (f"{doubt}, so time both on a device." if within and old != new else "."))
