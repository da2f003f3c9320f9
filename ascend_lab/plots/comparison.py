"""The speed-ups of a comparison, and a tuning's Pareto front."""

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

from ascend_lab._util.units import format_bytes
from ascend_lab.analysis.gains import totals
from ascend_lab.analysis.tuning.tune import Tuning
from ascend_lab.errors import ArgumentError
from ascend_lab.plots import style

MOST_NAMED = 40


def speedups(comparison: pd.DataFrame, *, total: bool = True, ax: Axes | None = None) -> Axes:
    """Each problem's predicted speed-up, from the worst to the best. A bar inside the model's error is pale.

    With `total`, the title gives the speed-up of all the problems together.
    """
    if not isinstance(comparison, pd.DataFrame) or not {"name", "speedup", "within_error", "calls"} <= set(comparison):
        raise ArgumentError("This plot takes the result of ascend_lab.compare.")
    rows = comparison.dropna(subset="speedup").sort_values("speedup", kind="stable")
    named, gains, doubtful = len(rows) <= MOST_NAMED, rows["speedup"].to_numpy(), rows["within_error"].to_numpy(bool)
    ax, handles = style.prepare(ax, 1.9 + 0.17 * len(rows) if named else 3.8), []
    for label, chosen, colour in (
        ("slower", (gains < 1) & ~doubtful, style.VERMILION),
        ("slower, within the error", (gains < 1) & doubtful, style.tint(style.VERMILION, 0.4)),
        ("faster, within the error", (gains > 1) & doubtful, style.tint(style.BLUE, 0.4)),
        ("faster", (gains > 1) & ~doubtful, style.BLUE),
    ):
        if chosen.any():
            look = {
                "height": 0.8 if named else 1,
                "left": 1,
                "color": colour,
                "label": f"{label}: {chosen.sum()} of {len(rows)}",
            }
            handles.append(ax.barh(np.flatnonzero(chosen), gains[chosen] - 1, **look))  # type: ignore[arg-type]
    ax.axvline(1, color=style.INK, linewidth=0.8)
    ax.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    if named:
        ax.set_yticks(
            range(len(rows)),
            [style.short(name, 44) for name in rows["name"]],
            fontsize=style.SMALL - 1,
            parse_math=False,
        )
    else:
        ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    overall = totals(rows["calls"], rows["baseline_time_us"], rows["candidate_time_us"]).speedup
    title = f"{overall:.2f}× over {len(rows)} problems, weighted by calls" if total else "Each problem's speed-up"
    title = title if len(rows) else "No problem has both times"
    if failed := len(comparison) - len(rows):
        title += f"; {failed} more failed"
    style.label(ax, title, "predicted speed-up", "" if named else "problems, worst first")
    kinds = sorted({words.partition(":")[0] for words in rows["accuracy"]})
    style.note_accuracy(ax, "; ".join(kinds) or "none")
    if handles:
        style.legend_below(ax, handles, 4)  # type: ignore[arg-type]
    return ax


def pareto(tuning: Tuning, *, current: xr.Dataset | None = None, ax: Axes | None = None) -> Axes:
    """The front of predicted time against on-chip memory, each point labelled with its traffic.

    `current` is a result of `analyze` to mark too.
    """
    if not isinstance(tuning, Tuning):
        raise ArgumentError("This plot takes the result of ascend_lab.tune.")
    if current is not None:
        style.require_analysis(current)
    front, ax = tuning.pareto, style.prepare(ax)
    memory, times = front["memory_bytes"].clip(lower=1), front["time_us"]
    handles = ax.plot(memory, times, "o", color=style.BLUE, label="front, with its traffic")
    handles += ax.plot(
        memory[0], times[0], "D", color="white", markeredgecolor=style.INK, markersize=9, zorder=1, label="tuned"
    )
    for x, y, traffic in zip(memory, times, front["gm_traffic_bytes"], strict=True):
        if front["gm_traffic_bytes"].nunique() > 1 or y == times[0]:
            ax.annotate(format_bytes(traffic), (x, y), (3, 6), textcoords="offset points", rotation=45, fontsize=7)
    if np.isfinite(tuning.baseline_time_us):
        handles.append(ax.axhline(tuning.baseline_time_us, color=style.VERMILION, linewidth=1, label="baseline's time"))
    across, up = list(memory), [*times, tuning.baseline_time_us]
    if current is not None and current["legal"]:
        across.append(max(current["memory_used_bytes"].values[0], 1))
        up.append(current["time_us"].item())
        handles += ax.plot(across[-1], up[-1], "o", color=style.SKY, markeredgecolor=style.INK, label="current")
    ax.set_xscale("log", base=2)
    ax.set(xlim=(min(across) / 1.5, max(across) * 1.8), ylim=(0, 1.3 * np.nanmax(up)))
    ax.xaxis.set_major_locator(LogLocator(2, numticks=8))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: format_bytes(value)))
    style.label(ax, "Time against memory and traffic", f"{front.attrs['memory']} used", "predicted time [µs]")
    style.note_accuracy(ax, front.attrs["accuracy"])
    style.legend_below(ax, handles, 4)
    return ax
