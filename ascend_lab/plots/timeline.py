"""One core's pipeline timeline."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ascend_lab._util.units import counted
from ascend_lab.analysis.execution.simulate import Trace
from ascend_lab.analysis.tracing.waits import BARRIER, OTHER_CORES
from ascend_lab.plots.drawing import room, style, text
from ascend_lab.plots.drawing.spots import Spot, add_spots
from ascend_lab.plots.drawing.stretch import Stretch

_CAUSE_COLOURS = style.PIPE_COLOURS | {OTHER_CORES: style.INK, BARRIER: style.VIOLET}
_TITLE = "Pipeline timeline"


def timeline(
    trace: Trace,
    core: int | None = None,
    *,
    start_us: float | None = None,
    end_us: float | None = None,
    brief: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """A row for each pipe and a bar for each instruction, on one core: by default the slowest one simulated.

    A thin line is a wait, in the colour of the pipe that it is for. Without `end_us` it shows as long a stretch from
    `start_us` as keeps the instructions apart. The start is by default that of the trace. For a mixed kernel it shows
    a cube core together with its vector cores.

    `brief` leaves out the accuracy, the x label and the legend.
    """
    style.require_options(brief)
    stretch = Stretch.of(trace, core, start_us, end_us)
    ax = style.prepare(ax, 4.6 if trace.tasks.kind == "mix" else 3.2)
    if stretch is None:
        return style.explain_absence(ax, _TITLE, trace.summary)
    rows = _rows(stretch)
    tables = trace.events, trace.waits, trace.scalar_work
    events, waits, scalar_work = (_with_rows(stretch.within(table), rows) for table in tables)
    ax.set_yticks(range(len(rows)), [stretch.row_name(trace.tasks.core_name(each), pipe) for each, pipe in rows])
    ax.set_ylim(len(rows) - 0.5, -0.5)
    stretch.label(ax, _TITLE, "pipe", brief)
    causes = [cause for cause in _CAUSE_COLOURS if cause in set(waits["waits_for"])]
    lines = [
        ax.plot([], [], color=_CAUSE_COLOURS[each], linewidth=1.5, label=f"waits for {each}")[0] for each in causes
    ]
    style.legend_below(ax, [] if brief else lines)

    width, height = room.room_of(ax)
    for row, (its_core, pipe) in enumerate(rows):
        if row and its_core != rows[row - 1][0]:
            ax.axhline(row - 0.5, color=style.GREY, linewidth=0.6)
        # Alternating shades keep instructions apart, and hide none however narrow.
        for parity, strength in enumerate((0.65, 0.4)):
            shade = style.tint(style.PIPE_COLOURS[pipe], strength)
            _bars(ax, events[events["row"] == row][parity::2], 0.36, facecolor=shade, edgecolor=shade, linewidth=0.3)
    _bars(ax, scalar_work, 0.36, facecolor=style.tint(style.PIPE_COLOURS["S"], 0.4))
    row_points = height / len(rows)
    for cause in causes:
        _bars(ax, waits[waits["waits_for"] == cause], 0.75 / row_points, facecolor=_CAUSE_COLOURS[cause])
    if row_points >= text.TINY + 1:
        _name_bars(ax, stretch, events, "{}", "name", width, va="center")
        _name_bars(ax, stretch, scalar_work, "loops and queues", "pipe", width, va="center")
    if row_points >= 2 * text.TINY + 4:
        _name_bars(ax, stretch, waits, "for {}", "waits_for", width, va="bottom", color=style.FAINT)
    add_spots(ax, lambda: itertools.chain(_scalar_spots(scalar_work), _wait_spots(waits), _instruction_spots(events)))
    return ax


def _rows(stretch: Stretch) -> list[tuple[int, str]]:
    """They are the same in every stretch of a trace."""
    trace = stretch.trace
    working = pd.concat([table[["core", "pipe"]].drop_duplicates() for table in (trace.events, trace.scalar_work)])
    used = set(working.itertuples(False, None))
    if trace.window_us:
        busy_us = trace.summary["pipe_time_us"].sel(core=stretch.core)
        used |= {(stretch.core, pipe) for pipe in busy_us["pipe"].values[busy_us > 0]}
    return [row for row in itertools.product(stretch.cores, style.PIPE_COLOURS) if row in used]


def _with_rows(table: pd.DataFrame, rows: list[tuple[int, str]]) -> pd.DataFrame:
    places = pd.MultiIndex.from_tuples(rows).get_indexer(pd.MultiIndex.from_frame(table[["core", "pipe"]]))
    return table.assign(row=places)[places >= 0]


def _bars(ax: Axes, table: pd.DataFrame, half_height: float, **look: Any) -> None:
    if len(table):
        row, left, right = (table[column].to_numpy() for column in ("row", "start_us", "end_us"))
        style.add_boxes(ax, style.rectangles(left, row - half_height, right, row + half_height), **look)


def _name_bars(
    ax: Axes, stretch: Stretch, table: pd.DataFrame, form: str, column: str, width: float, **look: Any
) -> None:
    left, right = (table[end].to_numpy().clip(stretch.start_us, stretch.end_us) for end in ("start_us", "end_us"))
    points = (right - left) * width / (stretch.end_us - stretch.start_us)
    for at in np.flatnonzero(points > 12):
        words = text.fitting([form.format(table[column].iloc[at])], points[at] - 2, text.TINY)
        style.write(ax, (left[at] + right[at]) / 2, table["row"].iloc[at], words, **look)


def _spot(row: dict[Any, Any], what: str, *details: str) -> Spot:
    start_us, end_us = row["start_us"], row["end_us"]
    when = f"predicted {end_us - start_us:,.3f} µs, from {start_us:,.3f} to {end_us:,.3f} µs"
    return Spot(start_us, end_us, row["row"] - 0.45, row["row"] + 0.45, "\n".join(filter(None, [what, when, *details])))


def _scalar_spots(scalar_work: pd.DataFrame) -> Iterator[Spot]:
    return (_spot(row, "S works on loops, queues and addresses") for row in scalar_work.to_dict("records"))


def _wait_spots(waits: pd.DataFrame) -> Iterator[Spot]:
    for row in waits.to_dict("records"):
        needed = f"It goes on when {row['name']} ends." if row["name"] else ""
        if row["waits_for"] == "S" and not needed:
            needed = "The scalar unit has not yet issued its next instruction."
        yield _spot(row, f"{row['pipe']} waits for {row['waits_for']}", needed, row["line"])


def _instruction_spots(events: pd.DataFrame) -> Iterator[Spot]:
    axes = [column.removesuffix("_start") for column in events if str(column).endswith("_start")]  # type: ignore[attr-defined]
    for row in events.to_dict("records"):
        unit = {"V": "element", "M": "fractal product", "S": ""}.get(row["pipe"], "byte")
        ends = (("reads", "source", "source_address"), ("writes", "buffer", "address"))
        places = [f"{verb} {row[name]} at {row[address]:,}" for verb, name, address in ends if row[name]]
        ranges = ((axis, row[f"{axis}_start"], row[f"{axis}_stop"]) for axis in axes)
        box = [text.span(*each) for each in ranges if pd.notna(each[1])]
        what = f"{row['name']} on {row['pipe']}" + (f": {counted(row['amount'], unit)}" if unit else "")
        yield _spot(row, what, ", ".join(places), row["tensor"] and f"{row['tensor']}: {', '.join(box)}", row["line"])
