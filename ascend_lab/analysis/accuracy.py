"""How far a predicted time can be trusted, from what the published timings cover."""

import functools
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware import Chip, catalogue
from ascend_lab.hardware.parameters import with_values
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling

NOT_VALIDATED = "not validated on a device"
LEAST_FOR_PERCENTILE = 10  # with fewer timings the band is the worst error
_MARGIN = 2  # a size this far past the measured ones still counts as like them
_TIMING_FIELDS = ("costs", "instruction_cycles", "clock_mhz", "gm_bandwidth_gbps", "l2_bandwidth_gbps")
_POOR_FIT = 0.1


@dataclass(frozen=True)
class Evidence:
    """The cross-validated error of one kernel on one chip family, and the traits of the launches behind it."""

    timings: int
    band: float
    ranges: Mapping[str, Sequence[float]]
    seen: Mapping[str, Sequence[str]]

    def unlike(self, traits: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        """For each trait, whether it lies outside what was measured."""
        for name, value in traits.items():
            if name in self.seen:
                yield name, ~np.isin(value, self.seen[name])
            else:
                low, high = self.ranges.get(name, (np.inf, 0))
                yield name, (value < low / _MARGIN) | (value > high * _MARGIN)


@functools.cache
def _rows(table: str) -> dict[tuple[str, int], dict[str, Any]]:
    text = resources.files(__package__).joinpath("accuracy.toml").read_text(encoding="utf-8")
    return {(row.pop("kernel"), row.pop("arch")): row for row in tomllib.loads(text)[table]}


def _evidence_for(kernel: Kernel[Any, Any]) -> Evidence | None:
    row = _rows("evidence").get((kernel.counts.timed_as, kernel.chip.arch))
    return Evidence(**row) if row else None


def _indirect_words(kernel: Kernel[Any, Any]) -> str:
    """For a kernel without timings of its own. Those of others may have checked its costs."""
    row = _rows("indirect").get((kernel.counts.timed_as, kernel.chip.arch))
    return str(row["words"]) if row and not _has_own_costs(kernel.chip) else NOT_VALIDATED


@functools.lru_cache(64)
def _has_own_costs(chip: Chip) -> bool:
    """Whether a timing figure is neither the catalogue's nor that of the chip's calibration."""
    usual = Chip.load(chip.name) if chip.name in catalogue.chip_names() else chip
    usual = usual.replace(costs=catalogue.fitted_costs(chip.arch), instruction_cycles=())
    if chip.calibration and usual.costs:
        usual = with_values(usual, {figure.name: figure.value for figure in chip.calibration.figure_rows})
    return any(getattr(chip, name) != getattr(usual, name) for name in _TIMING_FIELDS)


def time_errors(kernel: Kernel[Any, Any], tilings: Array) -> Array | float:
    """The error band of each tiling record, or NaN where no measurement supports one."""
    if (evidence := _evidence_for(kernel)) is None or _has_own_costs(kernel.chip):
        return np.nan
    outside = functools.reduce(np.logical_or, (flags for _, flags in evidence.unlike(kernel.counts.traits(tilings))))
    return np.where(outside, np.nan, evidence.band)


class Accuracy(NamedTuple):
    band: float  # NaN if no device timing supports one
    words: str  # to go beside the time
    brief_words: str  # without the reason for an extrapolation, to sum up many times


def accuracy_of(kernel: Kernel[Any, Any], tiling: Tiling) -> Accuracy:
    calibration_words = _calibration_words(kernel.chip)
    if not (evidence := _evidence_for(kernel)):
        band, words = np.nan, _indirect_words(kernel)
    elif unlike := _unlike_words(kernel, tiling, evidence):
        return Accuracy(np.nan, f"extrapolated: no device timing has {unlike}{calibration_words}", "extrapolated")
    else:
        share = "90 % of" if evidence.timings >= LEAST_FOR_PERCENTILE else "only"
        band, words = evidence.band, f"{format_band(evidence.band)} on {share} {evidence.timings} device timings"
    return Accuracy(band, words + calibration_words, words + calibration_words)


def _unlike_words(kernel: Kernel[Any, Any], tiling: Tiling, evidence: Evidence) -> str:
    """What this launch has and no measured one had."""
    traits = {name: np.ravel(value)[0] for name, value in kernel.counts.traits(tiling.as_array()).items()}
    unlike = [
        str(traits[name]) if name in evidence.seen else _amount(traits[name], name)
        for name, outside in evidence.unlike(traits)
        if outside
    ]
    if _has_own_costs(kernel.chip):
        unlike.append("these costs (yours, or an older release's)")
    return " or ".join([", ".join(unlike[:-1]), unlike[-1]] if len(unlike) > 1 else unlike)


def _calibration_words(chip: Chip) -> str:
    if not (calibration := chip.calibration) or _has_own_costs(chip):
        return ""
    words = f"; calibrated to {calibration.timings_used} of your own" if calibration.fitted else ""
    if (error := calibration.median_error) > _POOR_FIT:
        words += f"; your own timings are missed by a median {100 * error:.0f} %"
    return words


def _amount(count: float, things: str) -> str:
    return f"{count:,.0f} " + (re.sub(r"s\b", "", things, count=1) if round(count) == 1 else things)


def sweep_accuracy(kernel: Kernel[Any, Any], start: Tiling, errors: Array, legal_points: int) -> str:
    """The words for a grid of times, whose `errors` are NaN at illegal points too."""
    band, words, _ = accuracy_of(kernel, start)
    if not (covered := int(np.isfinite(errors).sum())):
        return words if np.isnan(band) else f"extrapolated, or {NOT_VALIDATED}"
    if not np.isclose(band, widest := float(np.nanmax(errors))):
        words = f"{format_band(widest)} on device timings"
    if covered < legal_points:
        words += f"; {legal_points - covered:,} of {legal_points:,} points extrapolated"
    return words


def format_band(band: float) -> str:
    return f"±{100 * band:.{1 if band < 0.095 else 0}f} %"
