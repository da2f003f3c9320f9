"""The record of how a chip was fitted to a user's timings."""

from dataclasses import dataclass
from typing import NamedTuple

import pandas as pd

from ascend_lab.hardware.parameters import MEANINGS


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

    def __repr__(self) -> str:
        used = self.timings.query("not outlier")
        before, after = (
            (used[name] / used["measured_us"] - 1).abs().median() for name in ("default_us", "calibrated_us")
        )
        lines = [f"Calibrated to {len(used)} timings, whose median error went from {before:.1%} to {after:.1%}."]
        for figure in sorted(self.figure_rows, key=lambda figure: figure.kept_because):
            change = f"stays at {figure.default:.4g}: {figure.kept_because}"
            lines.append(
                f"  {figure.name} " + (change if figure.kept_because else f"{figure.default:.4g} → {figure.value:.4g}")
            )
        lines += [
            f"  Set aside as an outlier: {timing.name}, measured {timing.measured_us:.4g} µs against a predicted "
            f"{timing.calibrated_us:.4g}."
            for timing in self.timing_rows
            if timing.outlier
        ]
        return "\n".join(lines)
