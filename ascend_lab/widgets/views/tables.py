"""The tabs that are tables: a problem's pinned tilings, and a network's layers."""

import math
from typing import NamedTuple

import pandas as pd

from ascend_lab._util.units import format_time
from ascend_lab.analysis import side_by_side
from ascend_lab.analysis.gains import totals
from ascend_lab.analysis.sides import Side
from ascend_lab.analysis.workload import free_name
from ascend_lab.reports.document import Table
from ascend_lab.reports.html_page import table_html
from ascend_lab.widgets.notices import Severity, cause_of
from ascend_lab.widgets.page import Gesture, render
from ascend_lab.widgets.state.controller import LAYERS_TAB, Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.views.base import View


class PinnedView(View):
    title = "Pinned"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.actions |= {"recall": self._recall, "unpin": lambda gesture: controller.unpin(gesture.value)}

    def html(self) -> str:
        session = self.controller.session
        pins, kernel = session.work.pins, session.kernel
        columns = {session.baseline_name: session.baseline}
        for name, tiling in [*pins.items(), ("on the sliders", session.tiling)]:
            columns[name if columns.get(name) == tiling else free_name(name, columns)] = tiling
        sides = {name: Side(kernel, tiling) for name, tiling in columns.items()}
        rows = pd.concat([side_by_side.outcomes(sides), side_by_side.fields(sides)])
        table = table_html(Table.of_tilings("", rows))
        return render("views.pinned", about=self.controller.subject_id, names=pins, table=table)

    def _recall(self, gesture: Gesture) -> None:
        if tiling := self.controller.session.work.pins.get(gesture.value):
            self.controller.go_to(tiling, f"going to {gesture.value}")


class _Layer(NamedTuple):
    key: str
    name: str
    description: str
    is_shown: bool
    cells: list[str]
    state: str
    severity: Severity
    cause: str


class LayersView(View):
    title = LAYERS_TAB

    @property
    def is_offered(self) -> bool:
        return bool(self.controller.workspace.entry.network)

    def html(self) -> str:
        workspace = self.controller.workspace
        entries, rows, times = workspace.layers(workspace.entry.network), [], []
        sessions, failures = self.controller.sessions_of(entries)
        for entry in entries:
            session = sessions.get(entry.key)
            times.append(_times_us(session) if session else (math.nan, math.nan, math.nan))
            cells, about = _cells(entry.calls, *times[-1]), entry.problem.describe()
            state = _state(session) if session else _failed_state(failures[entry.key])
            rows.append(_Layer(entry.key, entry.label, about, entry.key == workspace.key, cells, *state))
        total = _total([entry.calls for entry in entries], times)
        return render("views.layers", about=self.controller.network_id, rows=rows, total=total)


def _times_us(session: Session) -> tuple[float, float, float]:
    """Of the baseline, the tuner's tiling and the user's."""
    is_untouched = session.best is None and session.tiling == session.baseline  # so no gain needs a simulation yet
    time_us = session.time_us if is_untouched else session.rated_time_us
    return time_us(session.baseline), session.best.time_us if session.best else math.nan, time_us(session.tiling)


def _cells(calls: float, baseline_us: float, best_us: float, yours_us: float) -> list[str]:
    times = ["" if math.isnan(time_us) else format_time(time_us) for time_us in (baseline_us, best_us, yours_us)]
    gain = baseline_us / yours_us
    return [f"{calls:,.10g}", *times, "" if math.isnan(gain) else f"{gain:.2f}×"]


def _total(calls: list[float], times_us: list[tuple[float, float, float]]) -> list[str]:
    """As in a report: over the layers that have a time under both the baseline and the user's tiling."""
    timed = [(count, *each) for count, each in zip(calls, times_us, strict=True) if not math.isnan(each[0] + each[2])]
    if not timed:
        return []
    counts, baseline, best, yours = zip(*timed, strict=True)
    baseline_us, yours_us, _ = totals(counts, baseline, yours)
    best_us = math.nan if math.isnan(sum(best)) else totals(counts, baseline, best).after_us
    scope = "" if len(timed) == len(calls) else f"{len(timed)} of {len(calls)} layers"
    return ["total of all calls", *_cells(sum(counts), baseline_us, best_us, yours_us), scope]


def _failed_state(error: Exception) -> tuple[str, Severity, str]:
    return "needs HW-mode" if getattr(error, "code", "") == "hw_mode" else "refused", "error", cause_of(error)


def _state(session: Session) -> tuple[str, Severity, str]:
    """In a word or two, how much it matters, and the cause in full."""
    if reason := session.subject.score(session.tiling)["reason"]:
        return "illegal", "error", session.kernel.counts.rules[reason]
    is_vendors = session.tiling == session.subject.vendor_tiling
    if not is_vendors and not session.fits_target:
        return "not for this route", "warning", "The chosen delivery route cannot carry this tiling."
    if isinstance(cause := session.search_result, str):
        return "cannot be tuned", "warning", cause
    if is_vendors and session.is_best_slower:
        return "vendor's is best", "ok", "It is faster than any tiling that the chosen delivery route can carry."
    if session.is_tuned:
        return "tuned", "ok", ""
    if is_vendors:
        return session.kernel.planner.baseline_words, "ok", ""
    pins = [name for name, tiling in session.work.pins.items() if tiling == session.tiling]
    return ("pinned", "ok", pins[0]) if pins else ("changed", "ok", "")
