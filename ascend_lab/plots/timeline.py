"""One core's pipeline timeline."""

import itertools
import math

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection

from ascend_lab._util.arguments import whole
from ascend_lab.analysis.execution.simulate import Trace, window_of
from ascend_lab.errors import ArgumentError
from ascend_lab.plots import style

_OPENING_INSTRUCTIONS = 120


def timeline(
    trace: Trace,
    core: int | None = None,
    *,
    start_us: float | None = None,
    end_us: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A row for each pipe and a bar for each instruction, on one core: by default the slowest one simulated.

    Without `end_us` it shows as long a stretch from `start_us` as keeps the instructions apart.
    The start is by default that of the trace. For a mixed kernel it shows a cube core together with its vector cores.
    """
    if not isinstance(trace, Trace):
        raise ArgumentError("This plot takes the result of ascend_lab.simulate.")
    first_us, last_us = trace.window_us or (0.0, math.inf)
    start_us, end_us = window_of(first_us if start_us is None else start_us, end_us)
    if not first_us <= start_us < last_us or (end_us or 0) > last_us:
        raise ArgumentError(
            f"This trace has only the events from {first_us:,.3f} to {last_us:,.3f} µs. "
            "For others, give start_us and end_us to simulate."
        )
    events, ax = trace.events, style.prepare(ax, 4.2 if trace.tasks.kind == "mix" else 3.0)
    if events.empty:
        return style.explain_absence(ax, "Pipeline timeline", trace.summary)
    if core is None and trace.window_us:
        core = int(np.nanargmax(trace.summary["core_time_us"].values))
    core = int(events["core"].to_numpy()[events["end_us"].to_numpy().argmax()]) if core is None else whole("core", core)
    if (events := events[events["core"].isin(cores := trace.tasks.block_of(core))]).empty:
        raise ArgumentError(
            f"Core {core} issued nothing in this trace; these did: {trace.events['core'].unique().tolist()}."
        )
    used, finish_us = set(events[["core", "pipe"]].drop_duplicates().itertuples(False, None)), events["end_us"].max()
    if trace.window_us:
        busy_us = trace.summary["pipe_time_us"].sel(core=core).drop_sel(pipe="S")
        used |= {(core, pipe) for pipe in busy_us["pipe"].values[busy_us > 0]}  # the same rows in every window
    rows = [row for row in itertools.product(cores, style.PIPE_COLOURS) if row in used]
    events = events[events["end_us"] > start_us]
    if end_us is None:
        end_us = events["end_us"].nsmallest(_OPENING_INSTRUCTIONS).clip(upper=last_us).max()
    if not start_us < end_us:
        raise ArgumentError(f"The window must lie within {first_us:g} to {finish_us:.3f} µs, and end after it starts.")
    events = events[events["start_us"] < end_us]

    points_per_us = ax.bbox.width * 72 / ax.figure.dpi / (end_us - start_us)
    for row, (its_core, pipe) in enumerate(rows):
        if row and its_core != rows[row - 1][0]:
            ax.axhline(row - 0.5, color=style.GREY, linewidth=0.6)
        mine = events[(events["pipe"] == pipe) & (events["core"] == its_core)]
        left, right = mine["start_us"].to_numpy(), mine["end_us"].to_numpy()
        # Alternating shades keep instructions apart, and hide none however narrow.
        shades = list(
            itertools.islice(itertools.cycle(style.tint(style.PIPE_COLOURS[pipe], s) for s in (0.65, 0.4)), len(mine))
        )
        corners = style.rectangles(left, row - 0.36, right, row + 0.36)
        ax.add_collection(PolyCollection(corners, facecolors=shades, edgecolors=shades, linewidth=0.3), autolim=False)
        left, right = left.clip(start_us), right.clip(max=end_us)
        for index in np.flatnonzero((right - left) * points_per_us > 14):
            if (right[index] - left[index]) * points_per_us > 4.6 * len(name := mine["name"].iloc[index]):
                ax.text((left[index] + right[index]) / 2, row, name, ha="center", va="center", fontsize=7)
    ax.set(xlim=(start_us, end_us), ylim=(len(rows) - 0.5, -0.5))
    names = {each: trace.tasks.core_name(each).replace(" core", "") for each in cores}
    ax.set_yticks(range(len(rows)), [f"{names[each]}: {pipe}" if len(cores) > 1 else pipe for each, pipe in rows])
    ax.ticklabel_format(axis="x", style="plain", useOffset=False)
    digits = max(0, 2 - math.floor(math.log10(end_us - start_us)))  # enough to tell the two ends apart
    start, end, finish = (f"{each:,.{digits if each else 0}f}" for each in (start_us, end_us, finish_us))
    part = "" if start_us <= 0 and end_us >= finish_us else f": {start} to {end} µs of {finish}"
    if trace.window_us:
        part = f": {start} to {end} µs (simulated in part)"
    faulty = " of a FAULTY kernel" if trace.summary["faulty"] else ""
    which = f"cores {cores[0]} to {cores[-1]}" if len(cores) > 1 else f"core {core}"
    style.label(ax, f"Pipeline timeline of {which}{faulty}{part}", "predicted time [µs]", "pipe")
    style.note_accuracy(ax, trace.summary.attrs["accuracy"])
    return ax
