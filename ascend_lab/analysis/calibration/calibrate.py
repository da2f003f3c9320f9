"""`calibrate`: a chip fitted to the user's own timings."""

import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ascend_lab._util.jit import Array
from ascend_lab.analysis.calibration.fitting import (
    Trial,
    fit,
    log_errors,
    predict_us,
    scatter_and_outliers,
    sensitivities,
)
from ascend_lab.analysis.calibration.measurement import as_measurements, naming_timing
from ascend_lab.errors import ArgumentError
from ascend_lab.hardware import Chip
from ascend_lab.hardware.calibration import Calibration, Figure, Timing
from ascend_lab.hardware.parameters import value_of, with_values

LEAST_TIMINGS, MOST_TIMINGS = 3, 2000

# Where timings cannot tell two figures apart, the earlier one is fitted.
_CANDIDATES = (
    "clock_mhz",
    "gm_bandwidth_gbps",
    "launch_us",
    "l2_bandwidth_gbps",
    "launch_per_block_us",
    "tiling_read_ns_per_byte",
    "host_us",
    "vector_head_cycles",
    "memory_latency_ns",
    "gm_to_ub.sustained_gbps",
    "ub_to_gm.sustained_gbps",
    "gm_to_l1.sustained_gbps",
    "l2_dirty_share",
    "step_cycles_norm",
    "gm_to_l1_nd2nz.sustained_gbps",
)
_LEAST_EFFECT = 0.04  # doubling a figure must move the times, in a way that the fitted ones cannot, by about 3 %
_MOST_UNCERTAINTY = 0.15  # of a fitted figure, given the timings' scatter
_MOST_FACTOR = 8  # no device of the family is this far from the prediction


def calibrate(chip: Chip | str, measurements: Iterable[Any] | pd.DataFrame) -> Chip:
    """`chip` with its timing figures fitted to three or more timings from your device.

    Each is a `Measurement`, a `(problem, time_us)` or `(problem, tiling, time_us)` tuple, or a row with those
    names, as `profile_problems` gives; a row's tiling fields are pinned as in `plan`. The result's `calibration` says
    which figures were fitted, which stay at their defaults and why, and which timings were set aside as outliers. Keep
    it with `save`.
    """
    chip = Chip.load(chip)
    trials = _trials(chip, measurements)
    if not 1 / _MOST_FACTOR < (ratio := np.exp(-np.median(log_errors(trials, {})))) < _MOST_FACTOR:
        raise ArgumentError(
            f"These timings are {ratio:.3g} times the predicted ones. They must be of one launch, in microseconds; "
            "mark wall times with Measurement(..., host_timed=True)."
        )
    defaults = {name: value for name in _CANDIDATES if (value := value_of(chip, name)) > 0}
    scatter, outliers = scatter_and_outliers(log_errors(trials, _fit_determined(trials, defaults)[0]))
    values, kept_because = _fit_determined([trials[index] for index in np.flatnonzero(~outliers)], defaults, scatter)
    values = {name: float(f"{value:.4g}") for name, value in values.items()}
    figures = (
        Figure(name, usual, values.get(name, usual), kept_because.get(name, "")) for name, usual in defaults.items()
    )
    columns = predict_us(trials, {}).tolist(), predict_us(trials, values).tolist(), outliers.tolist()
    timings = (
        Timing(trial.measurement.label, trial.measurement.time_us, *row)
        for trial, *row in zip(trials, *columns, strict=True)
    )
    return dataclasses.replace(with_values(chip, values), calibration=Calibration(tuple(figures), tuple(timings)))


def _fit_determined(
    trials: Sequence[Trial], defaults: Mapping[str, float], scatter: float = 0.0
) -> tuple[dict[str, float], dict[str, str]]:
    """Fits the figures that the timings determine, the best determined first. For the rest, says why not."""
    effects, chosen = sensitivities(trials, defaults), np.zeros(len(defaults), bool)
    while True:
        own = np.array([_own_effect(effects[:, chosen], effect) for effect in effects.T])
        if own.max() < max(_LEAST_EFFECT, scatter / _MOST_UNCERTAINTY):
            break
        chosen[np.argmax(own >= 0.9 * own.max())] = True
    kept_because = {
        name: "your timings hardly depend on it"
        if np.abs(effect).max() < _LEAST_EFFECT / 2
        else "your timings do not set it apart from the other figures and their own scatter"
        for name, effect, is_chosen in zip(defaults, effects.T, chosen, strict=True)
        if not is_chosen
    }
    start = {name: value for name, value in defaults.items() if name not in kept_because}
    return fit(trials, start, ignore_outliers=True), kept_because


def _own_effect(others: Array, effect: Array) -> float:
    """The part of an effect that the others cannot mimic, without whichever one timing contributes most.

    So no figure rests on a single timing, which might be the outlier.
    """
    if len(effect) < others.shape[1] + 3:  # a wrong timing could not be outvoted
        return 0.0
    basis = np.linalg.qr(others)[0]
    rest, leverage = effect - basis @ (basis.T @ effect), (basis**2).sum(axis=1)
    return float(np.sqrt(max(rest @ rest - (rest**2 / np.maximum(1 - leverage, 1e-9)).max(), 0.0)))


def _trials(chip: Chip, measurements: Iterable[Any] | pd.DataFrame) -> list[Trial]:
    given = [each for each in as_measurements(measurements, chip) if not each.of_older_code]
    if not LEAST_TIMINGS <= len(given) <= MOST_TIMINGS:
        raise ArgumentError(
            f"calibrate takes {LEAST_TIMINGS} to {MOST_TIMINGS:,} timings, not {len(given):,}. It needs a few to tell "
            "a wrong one from the rest; give the median of repeated launches."
        )
    trials = []
    for index, each in enumerate(given):
        with naming_timing(index):
            trials.append(Trial.of(each, chip))
    return trials
