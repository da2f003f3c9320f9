"""The record of how a chip was fitted to a user's timings."""

import statistics
from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from ascend_lab.hardware.flat_names import MEANINGS


class Figure(NamedTuple):
    name: str
    default: float
    value: float
    kept_because: str  # empty if it was fitted


class Timing(NamedTuple):
    name: str
    measured_us: float
    default_us: float
    calibrated_us: float
    outlier: bool


@dataclass(frozen=True, repr=False)
class Calibration:
    """What `calibrate` fitted, what it left alone and why, and how well each timing is now predicted."""

    figure_rows: tuple[Figure, ...]
    timing_rows: tuple[Timing, ...]

    @property
    def fitted(self) -> dict[str, float]:
        return {figure.name: figure.value for figure in self.figure_rows if not figure.kept_because}

    @property
    def undetermined(self) -> dict[str, str]:
        """The figures that stay at their defaults, each with the reason."""
        return {figure.name: figure.kept_because for figure in self.figure_rows if figure.kept_because}

    @property
    def figures(self) -> pd.DataFrame:
        table = pd.DataFrame(self.figure_rows, columns=Figure._fields).set_index("name")
        return table.assign(meaning=table.index.map(MEANINGS))

    @property
    def timings(self) -> pd.DataFrame:
        """Each timing, with the predictions before and after. `error` is that of a timing the fit has seen."""
        table = pd.DataFrame(self.timing_rows, columns=Timing._fields)
        return table.assign(error=table["calibrated_us"] / table["measured_us"] - 1)

    @property
    def timings_used(self) -> int:
        return sum(not timing.outlier for timing in self.timing_rows)

    @property
    def median_error(self) -> float:
        """Over all the timings, outliers too."""
        return statistics.median(abs(timing.calibrated_us / timing.measured_us - 1) for timing in self.timing_rows)

    def __repr__(self) -> str:
        table = self.timings
        before, after = ((table[name] / table["measured_us"] - 1).abs() for name in ("default_us", "calibrated_us"))
        lines = [
            f"Calibrated to {self.timings_used} timings. Over all {len(table)}, the median error went from "
            f"{before.median():.1%} to {after.median():.1%}, the worst from {before.max():.1%} to {after.max():.1%}."
            if self.fitted
            else f"Nothing was fitted. The median error of the {len(table)} timings stays at {before.median():.1%}."
        ]
        for figure in sorted(self.figure_rows, key=lambda figure: figure.kept_because):
            change = f"stays at {figure.default:.4g}: {figure.kept_because}"
            lines.append(
                f"  {figure.name} " + (change if figure.kept_because else f"{figure.default:.4g} → {figure.value:.4g}")
            )
        lines += [
            f"  Set aside as an outlier: {timing.name} (timing {index}), measured {timing.measured_us:.4g} µs "
            f"against a predicted {timing.calibrated_us:.4g}."
            for index, timing in enumerate(self.timing_rows)
            if timing.outlier
        ]
        return "\n".join(lines)
