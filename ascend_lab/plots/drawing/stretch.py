"""The cores and the stretch of time that a picture of a trace shows."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ascend_lab.analysis.execution.simulate import Trace, window_of
from ascend_lab.errors import ArgumentError
from ascend_lab.plots.drawing import room, style

_OPENING_INSTRUCTIONS = 120


def require_trace(trace: object) -> None:
    if not isinstance(trace, Trace):
        raise ArgumentError("This plot takes the result of ascend_lab.simulate.")


class Stretch(NamedTuple):
    trace: Trace
    core: int
    cores: range  # with its partners, in a mixed kernel
    start_us: float
    end_us: float
    finish_us: float

    @classmethod
    def of(cls, trace: Trace, core: int | None, start_us: float | None, end_us: float | None) -> "Stretch | None":
        """None if the trace has no events."""
        require_trace(trace)
        first_us, last_us = trace.window_us or (0.0, math.inf)
        start_us, end_us = window_of(first_us if start_us is None else start_us, end_us)
        if not first_us <= start_us < last_us or (end_us or 0) > last_us:
            raise ArgumentError(
                f"This trace has only the events from {first_us:,.3f} to {last_us:,.3f} µs. "
                "For others, give start_us and end_us to simulate."
            )
        if trace.events.empty:
            return None
        cores = trace.tasks.block_of(core := trace.chosen_core(core))
        ends_us = trace.events["end_us"][trace.events["core"].isin(cores)]
        finish_us = np.fmax(trace.summary["core_time_us"].values[cores].max(), ends_us.max())  # with its last wait
        if end_us is None:
            end_us = ends_us[ends_us > start_us].nsmallest(_OPENING_INSTRUCTIONS).max()
            end_us = min(finish_us if end_us == ends_us.max() and not trace.window_us else end_us, last_us)
        if not start_us < end_us:
            raise ArgumentError(
                f"The window must lie within {first_us:g} to {ends_us.max():.3f} µs, and end after it starts."
            )
        return cls(trace, core, cores, start_us, end_us, finish_us)

    def within(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of the trace's events or waits."""
        is_now = (table["end_us"] > self.start_us) & (table["start_us"] < self.end_us)
        return table[is_now & table["core"].isin(self.cores)]

    def row_name(self, core_name: str, what: str) -> str:
        return f"{core_name.replace(' core', '')}: {what}" if len(self.cores) > 1 else what

    def label(self, ax: Axes, what: str, y: str, brief: bool) -> None:
        """The x axis and the title. The y ticks must be set."""
        digits = max(0, 2 - math.floor(math.log10(self.end_us - self.start_us)))  # enough to tell the two ends apart
        summary = self.trace.summary
        times_us = (self.start_us, self.end_us, self.finish_us)
        start, end, finish = (f"{each:,.{digits if each else 0}f}" for each in times_us)
        part = "" if self.start_us <= 0 and self.end_us >= self.finish_us else f": {start} to {end} µs of {finish}"
        if self.trace.window_us:
            part = f": {start} to {end} µs (simulated in part)"
        which = f"cores {self.cores[0]} to {self.cores[-1]}" if len(self.cores) > 1 else f"core {self.core}"
        title = f"{what} of {which}{' of a FAULTY kernel' if summary['faulty'] else ''}{part}"
        if brief:
            style.label(ax, title.replace(": ", ": predicted ") if part else f"{title}, in predicted µs", "")
        else:
            style.label(ax, title, "predicted time after the launch [µs]", y, summary.attrs["accuracy"])
        ax.set_xlim(self.start_us, self.end_us)
        style.number_ticks(ax.xaxis, room.width_of(ax))
