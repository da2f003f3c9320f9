"""Robust fitting of timing figures to measured times. It serves the shipped fit and `calibrate` alike."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.analysis.calibration.measurement import Measurement
from ascend_lab.analysis.tilings import resolve
from ascend_lab.errors import ArgumentError, TilingError
from ascend_lab.hardware import Chip
from ascend_lab.hardware.parameters import with_values
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.scores import score_type
from ascend_lab.kernels.base.tiling import Tiling

LogErrors = Callable[[Mapping[str, float]], Array]  # of some timings, under these figures
OUTLIER_FACTOR = 1.25
_NOISE = 0.05  # errors past this are not squared, so that an outlier cannot pull far
_STEP = 0.01  # of the finite differences; wide enough to see over the model's kinks
_MOST_FACTOR = 30  # by which a figure may leave its start


@dataclass(frozen=True)
class Trial:
    """A measured launch, ready to be timed again under other figures."""

    measurement: Measurement
    kernel: Kernel[Any, Any]
    tiling: Tiling

    @classmethod
    def of(cls, measurement: Measurement, chip: Chip) -> Self:
        if measurement.chip and measurement.chip != chip.name:
            raise ArgumentError(f"{measurement.label} was timed on a {measurement.chip}, not a {chip.name}.")
        chip = chip.replace(l2=measurement.l2) if measurement.l2 else chip
        trial = cls(measurement, *resolve(measurement.problem, chip, measurement.tiling))
        score = trial.kernel.counts.load(trial.tiling).score
        if score["reason"] or np.isnan(score["time_us"]):
            cause = f"its tiling is illegal ({trial.kernel.counts.rules[score['reason']]})" if score["reason"] else ""
            raise TilingError(f"{measurement.label} has no predicted time: {cause or 'it is not modelled'}.")
        return trial

    @functools.cached_property
    def row(self) -> Array:
        """The tiling as compiled code takes it."""
        return self.tiling.as_array()


def predict_us(trials: Sequence[Trial], values: Mapping[str, float]) -> Array:
    """What each trial's clock would show if its chip had these figures."""
    with_figures, times = functools.cache(lambda chip: with_values(chip, values)), np.empty(len(trials))
    for index, trial in enumerate(trials):
        kernel = trial.kernel.retimed(with_figures(trial.kernel.chip))
        scores = np.empty(1, score_type(len(kernel.memories)))
        kernel.counts.score(trial.row, scores)
        times[index] = scores["time_us"][0]
        if trial.measurement.host_timed:
            times[index] += kernel.machine.costs.host_us
    return times


def log_errors(trials: Sequence[Trial], values: Mapping[str, float]) -> Array:
    return np.asarray(np.log(predict_us(trials, values) / [trial.measurement.time_us for trial in trials]))


def scatter_and_outliers(errors: Array) -> tuple[float, Array]:
    """Of log errors: a standard deviation that outliers do not move, and which of them are far outside it."""
    scatter = 1.48 * float(np.median(np.abs(errors)))
    return scatter, np.abs(errors) > max(np.log(OUTLIER_FACTOR), 3 * scatter)


def sensitivities(trials: Sequence[Trial], values: Mapping[str, float]) -> Array:
    """(trial, figure): the relative change of a time for a relative change of a figure."""
    return _slopes(functools.partial(log_errors, trials), values)


def _slopes(errors: LogErrors, values: Mapping[str, float]) -> Array:
    base = errors(values)
    moved = [errors({**values, name: value * np.exp(_STEP)}) for name, value in values.items()]
    return np.asarray((np.array(moved).reshape(len(values), len(base)) - base).T / _STEP)


def fit(trials: Sequence[Trial], start: Mapping[str, float], ignore_outliers: bool = False) -> dict[str, float]:
    return best_figures(functools.partial(log_errors, trials), start, ignore_outliers)


def best_figures(errors: LogErrors, start: Mapping[str, float], ignore_outliers: bool = False) -> dict[str, float]:
    """The figures that best explain the times, by a soft L1 loss on the relative errors, then maybe a Cauchy loss.

    Leaving its start by a factor of e costs a figure as much as one error of 5 %, which settles what the
    data leave open.
    """
    from scipy.optimize import least_squares  # slow to import, and needed only here

    def values(logs: Array) -> dict[str, float]:
        return {name: float(value * np.exp(log)) for (name, value), log in zip(start.items(), logs, strict=True)}

    def residuals(logs: Array) -> Array:
        return np.concatenate([errors(values(logs)) / _NOISE, logs])

    def jacobian(logs: Array) -> Array:
        return np.vstack([_slopes(errors, values(logs)) / _NOISE, np.eye(len(start))])

    logs, reach = np.zeros(len(start)), np.log(_MOST_FACTOR)
    losses = ("soft_l1", "cauchy") if ignore_outliers else ("soft_l1",)  # the convex one finds the right valley
    for loss in losses if start else ():
        logs = least_squares(residuals, logs, jacobian, (-reach, reach), loss=loss, ftol=1e-8, xtol=1e-6).x
    return values(logs)
