"""A comparison of many problems: where their time goes, and their speed-ups."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ascend_lab._util.units import counted, format_time
from ascend_lab.analysis.gains import totals
from ascend_lab.errors import ArgumentError
from ascend_lab.plots.drawing import room, style, text

MOST_NAMED, MOST_BY_TIME = 40, 10
_TIMES = ["baseline_time_us", "candidate_time_us"]


def _timed_rows(comparison: pd.DataFrame) -> pd.DataFrame:
    needed = {"name", "speedup", "within_error", "calls", "accuracy", *_TIMES}
    if not isinstance(comparison, pd.DataFrame) or not needed <= set(comparison):
        raise ArgumentError("This plot takes the result of ascend_lab.compare.")
    return comparison.dropna(subset="speedup")


def _label(ax: Axes, title: str, x: str, y: str, comparison: pd.DataFrame, rows: pd.DataFrame) -> None:
    title = title if len(rows) else "No problem has both times"
    if (left_out := len(comparison) - len(rows)) and len(rows):
        title += f"; {left_out} more without a time"
    kinds = sorted({words.partition(":")[0] for words in rows["accuracy"]})
    style.label(ax, title, x, y, "; ".join(kinds))


def _name_rows(ax: Axes, names: list[str]) -> None:
    labels = [
        text.shortened(name, 0.5 * room.cell_of(ax).width, text.TINY) for name in text.without_common_start(names)
    ]
    ax.set_yticks(range(len(names)), labels, parse_math=False, fontsize=text.TINY)


def workload_time(comparison: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Each problem's predicted time over all its calls, with the baseline and with the candidate. The longest is first.

    Past ten problems, the shortest share one row.
    """
    rows = _timed_rows(comparison)
    times_us = rows[_TIMES].mul(rows["calls"], axis=0).set_axis([str(name) for name in rows["name"]])
    times_us = times_us.sort_values(_TIMES[0], ascending=False, kind="stable")
    if len(times_us) > MOST_BY_TIME:
        rest = times_us.iloc[MOST_BY_TIME - 1 :]
        times_us = pd.concat([times_us.iloc[: MOST_BY_TIME - 1], rest.sum().to_frame(f"the other {len(rest)}").T])
    ax, places = style.prepare(ax, 1.6 + 0.3 * len(times_us)), np.arange(len(times_us))
    before_us, after_us = times_us.to_numpy(float).T
    ax.set_yticks([])
    ax.set_ylim(max(len(places), 1) - 0.5, -0.5)
    unit, size_us = ("ms", 1000) if before_us.sum() >= 10_000 else ("µs", 1)
    _label(
        ax, "Share of the baseline's time, and speed-up", f"predicted time of all calls [{unit}]", "", comparison, rows
    )
    entries = []
    for name, each_us, top, colour in (
        ("baseline", before_us, 0, style.HATCH),
        ("candidate", after_us, 0.2, style.BLUE),
    ):
        style.add_boxes(ax, style.rectangles(0, places + top, each_us / size_us, places + top + 0.2), facecolor=colour)
        entries.append((f"{name}, {format_time(each_us.sum())} in all", {"facecolor": colour}))
    style.legend_below(ax, entries if len(rows) else [])
    width, right = room.width_of(ax), times_us.to_numpy(float).max(initial=0) / size_us or 1
    ax.set_xlim(0, right)
    style.number_ticks(ax.xaxis, width)
    for place, (name, was_us, now_us) in enumerate(times_us.itertuples()):
        note = f"{100 * was_us / before_us.sum():.0f} %, {was_us / now_us:.2f}×"
        name = text.shortened(name, width - text.width(note, text.TINY) - 10, text.TINY)
        style.write(ax, 2 * right / width, place - 0.04, name, ha="left", va="bottom")
        style.write(ax, right, place - 0.04, note, ha="right", va="bottom")
    return ax


def speedups(comparison: pd.DataFrame, *, total: bool = True, ax: Axes | None = None) -> Axes:
    """Each problem's predicted speed-up, from the worst to the best. A bar inside the model's error is pale.

    With `total`, the title gives the speed-up of all the problems together.
    """
    rows = _timed_rows(comparison).sort_values("speedup", kind="stable")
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
            ax.barh(np.flatnonzero(chosen), gains[chosen] - 1, **look)  # type: ignore[arg-type]
            handles.append((str(look["label"]), {"facecolor": colour}))
    ax.axvline(1, color=style.INK, linewidth=0.8)
    ax.set_ylim(max(len(rows), 1) - 0.5, -0.5)
    if named:
        _name_rows(ax, [str(name) for name in rows["name"]])
    else:
        style.number_ticks(ax.yaxis, 150, integer=True)
    overall = totals(rows["calls"], rows["baseline_time_us"], rows["candidate_time_us"]).speedup
    title = f"{overall:.2f}× over {counted(len(rows), 'problem')}, weighted by calls"
    y = "" if named else "problems, worst first"
    _label(ax, title if total else "Each problem's speed-up", "predicted speed-up", y, comparison, rows)
    style.number_ticks(ax.xaxis, room.width_of(ax))
    style.legend_below(ax, handles)
    return ax
