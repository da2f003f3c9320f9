"""What a study's measurements say: each beside its prediction, and one tiling against another."""

import functools
import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ascend_lab.analysis.calibration.fitting import OUTLIER_FACTOR, Trial, predict_us, scatter_and_outliers
from ascend_lab.analysis.calibration.measurement import Measurement
from ascend_lab.analysis.sides import Side
from ascend_lab.analysis.tilings import vendor_tiling
from ascend_lab.errors import AscendLabError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling

_LEAST_TO_OUTVOTE = 3
_FAR_FROM_REPEATS = "far from its repeats"
_OF_OLDER_CODE = "of an older version of the kernel, so not used"


class Setting(NamedTuple):
    """Only times that were taken in the same setting can be compared."""

    chip: str
    l2: str
    host_timed: bool

    @property
    def words(self) -> str:
        return f"{self.l2} L2" + (", timed on the host" if self.host_timed else "")


class MeasuredRow(NamedTuple):
    measurement: Measurement
    setting: Setting
    predicted_us: float
    outlier: str  # why it is one, or empty


class Repeats(NamedTuple):
    """The measurements of one launch in one setting."""

    rows: list[MeasuredRow]

    @property
    def times_us(self) -> list[float]:
        return [row.measurement.time_us for row in self.rows]

    @property
    def time_us(self) -> float:
        """The median. No prediction removes a time."""
        return statistics.median(self.times_us)


class Change(NamedTuple):
    """Two sides of a comparison, measured in the same setting."""

    setting: Setting
    before: Repeats
    after: Repeats

    @property
    def speedup(self) -> float:
        return self.before.time_us / self.after.time_us

    @property
    def rests_on_an_outlier(self) -> bool:
        """Whether one side has only outliers, and too few of them to confirm each other."""
        sides = (self.before.rows, self.after.rows)
        return any(len(rows) < _LEAST_TO_OUTVOTE and all(row.outlier for row in rows) for rows in sides)

    @property
    def ranges_overlap(self) -> bool:
        before, after = (
            [row.measurement.time_us for row in side.rows if row.outlier != _FAR_FROM_REPEATS]
            for side in (self.before, self.after)
        )
        return min(before) <= max(after) and min(after) <= max(before)


class Measured:
    """`rows` are in the order of the measurements."""

    def __init__(self, measurements: Sequence[Measurement], chip: Chip) -> None:
        self._chip = chip
        self.usual_setting = Setting(chip.name, chip.l2, False)
        settings = [Setting(each.chip or chip.name, each.l2 or chip.l2, each.host_timed) for each in measurements]
        vendors = functools.cache(self._vendor_tiling)
        launches: dict[tuple[Problem, Tiling | None, Setting], list[int]] = defaultdict(list)
        for index, (each, setting) in enumerate(zip(measurements, settings, strict=True)):
            if not each.of_older_code:
                launches[each.problem, each.tiling or vendors(each.problem), setting].append(index)

        times = np.array([each.time_us for each in measurements])
        predicted = np.full(len(times), np.nan)
        for indices in launches.values():
            predicted[indices] = self.predict_us(measurements[indices[0]])
        reasons = self._outliers(measurements, np.log(predicted / times), list(launches.values()))
        self.rows = [MeasuredRow(*row) for row in zip(measurements, settings, predicted.tolist(), reasons, strict=True)]
        self._repeats: dict[tuple[Problem, Tiling | None], dict[Setting, Repeats]] = defaultdict(dict)
        for (problem, tiling, setting), indices in launches.items():
            if setting.chip == chip.name:
                self._repeats[problem, tiling][setting] = Repeats([self.rows[index] for index in indices])

    def of(self, side: Side) -> dict[Setting, Repeats]:
        """On the study's chip. The setting that is nearest to that of the predictions comes first."""
        found = self._repeats.get((side.kernel.problem, side.tiling), {})
        order = sorted(found, key=lambda setting: (setting.host_timed, setting.l2 != self._chip.l2))
        return {setting: found[setting] for setting in order}

    def changes(self, old: Side, new: Side) -> list[Change]:
        """One for each setting in which both sides were measured."""
        before, after = self.of(old), self.of(new)
        return [Change(setting, before[setting], after[setting]) for setting in before if setting in after]

    def _vendor_tiling(self, problem: Problem) -> Tiling | None:
        try:
            return vendor_tiling(problem, self._chip)
        except AscendLabError:
            return None

    def predict_us(self, measurement: Measurement) -> float:
        try:
            chip = self._chip if measurement.chip in ("", self._chip.name) else Chip.load(measurement.chip)
            return float(predict_us([Trial.of(measurement, chip)], {})[0])
        except AscendLabError:
            return math.nan

    def _outliers(
        self, measurements: Sequence[Measurement], log_errors: np.ndarray, launches: list[list[int]]
    ) -> list[str]:
        """Why each measurement is an outlier, or empty. A later reason here is a stronger one."""
        reasons = [_OF_OLDER_CODE if each.of_older_code else "" for each in measurements]
        known = np.flatnonzero(np.isfinite(log_errors))
        if len(known) >= _LEAST_TO_OUTVOTE:  # an error that all have in common is the model's
            is_far = scatter_and_outliers(log_errors[known] - np.median(log_errors[known]))[1]
        else:
            is_far = np.abs(log_errors[known]) > math.log(OUTLIER_FACTOR)
        for index in known[is_far]:
            reasons[index] = "far from its predicted time"
        timings = self._chip.calibration.timing_rows if self._chip.calibration else ()
        set_aside = {(timing.name, timing.measured_us) for timing in timings if timing.outlier}
        for index, each in enumerate(measurements):
            if set_aside and (each.label, each.time_us) in set_aside:
                reasons[index] = "set aside by the calibration"
        for indices in launches:
            if len(indices) >= _LEAST_TO_OUTVOTE:
                logs = np.log([measurements[index].time_us for index in indices])
                for index in np.array(indices)[scatter_and_outliers(logs - np.median(logs))[1]]:
                    reasons[index] = _FAR_FROM_REPEATS
        return reasons
