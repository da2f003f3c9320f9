"""The tabs that are tables: a problem's pinned tilings, and a network's layers."""

import math
from typing import NamedTuple

import pandas as pd

from ascend_lab._util.units import format_time
from ascend_lab.analysis import side_by_side
from ascend_lab.analysis.gains import totals
from ascend_lab.analysis.sides import Side
from ascend_lab.analysis.workload import free_name
from ascend_lab.formats.study.study import BASELINE
from ascend_lab.reports.document import Table
from ascend_lab.reports.html_page import table_html
from ascend_lab.widgets.kernel_menu import kernel_labels
from ascend_lab.widgets.notices import Severity, cause_of
from ascend_lab.widgets.page import Gesture, render
from ascend_lab.widgets.state.controller import LAYERS_TAB, Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.views.base import View

_REFUSALS = {"hw_mode": "needs HW-mode", "unsupported_problem": "not supported"}


class PinnedView(View):
    title = "Pinned"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.actions |= dict.fromkeys(("recall", "unpin"), self._use_pin)

    def html(self) -> str:
        session, pins = self.controller.session, self._pins()
        sides = {session.baseline_name: session.baseline.side}
        pinned = {label: Side(holder.kernel, holder.work.pins[name]) for label, (holder, name) in pins.items()}
        for label, side in [*pinned.items(), ("on the sliders", session.side)]:
            sides[label if label in sides and sides[label].is_same(side) else free_name(label, sides)] = side
        rows = pd.concat([side_by_side.outcomes(sides), side_by_side.fields(sides)])
        is_kernel = rows.index.get_level_values("what") == "kernel"
        rows = pd.concat([rows[is_kernel], rows[~is_kernel]])
        table = table_html(Table.of_tilings("", rows))
        return render("views.pinned", about=self.controller.subject_id, names=pins, table=table)

    def _pins(self) -> dict[str, tuple[Session, str]]:
        """Those of every kernel, by their labels: each with the session on its kernel, and its name there."""
        controller, pins = self.controller, dict[str, tuple[Session, str]]()
        entry, shown, kernels = controller.workspace.entry, controller.session, kernel_labels(controller)
        for place in (place for place in entry.work if place.chip == shown.place.chip):
            holder = controller.session_of(entry.using(place.kernel), place.chip)
            for name in holder.work.pins:
                is_plain = holder.subject is shown.subject or (
                    name == BASELINE and holder.subject is shown.baseline.subject
                )
                label = name if is_plain else f"{name} ({kernels[place.kernel]})"
                pins[free_name(label, pins)] = holder, name
        return pins

    def _use_pin(self, gesture: Gesture) -> None:
        if pin := self._pins().get(gesture.value):
            (self.controller.go_to_pin if gesture.action == "recall" else self.controller.unpin)(*pin)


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
    if session.best is None and session.is_at_baseline:  # so no gain needs a simulation yet
        return session.time_us, math.nan, session.time_us
    return session.baseline.rated_time_us, session.best.time_us if session.best else math.nan, session.rated_time_us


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
    return _REFUSALS.get(getattr(error, "code", ""), "refused"), "error", cause_of(error)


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
        return (
            f"{session.kernel.planner.baseline_words} is best",
            "ok",
            "It is faster than any tiling that the chosen delivery route can carry.",
        )
    if session.is_tuned:
        return "tuned", "ok", ""
    if is_vendors:
        return session.kernel.planner.baseline_words, "ok", ""
    pins = [name for name, tiling in session.work.pins.items() if tiling == session.tiling]
    return ("pinned", "ok", pins[0]) if pins else ("changed", "ok", "")
