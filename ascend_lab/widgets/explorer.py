"""The explorer: from a model and a chip to an exported tiling, for any kernel."""

import dataclasses
import threading
from collections import deque
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import xarray as xr

from ascend_lab.analysis.tune import Tuning
from ascend_lab.errors import ArgumentError, AscendLabError
from ascend_lab.files import FilePath, as_path
from ascend_lab.formats import opening
from ascend_lab.formats.python_source import python_source
from ascend_lab.formats.study import Study
from ascend_lab.hardware import Chip
from ascend_lab.hardware.catalogue import chip_names
from ascend_lab.kernels.protocol import Problem
from ascend_lab.kernels.tiling import Tiling
from ascend_lab.widgets import panels, saving, slow_views, summary, views
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.controls import TilingControls
from ascend_lab.widgets.desk import Desk
from ascend_lab.widgets.preset_menu import PresetMenu
from ascend_lab.widgets.session import Session
from ascend_lab.workloads import presets

_UNDO_STEPS = 100


def explore(
    problem: Problem | Study | FilePath | None = None, chip: Chip | str | None = None, tiling: Tiling | None = None
) -> "Explorer":
    """A widget for tuning a problem, a study, a saved study or report, or a preset. End a notebook cell with it."""
    chip = None if chip is None else Chip.load(chip)
    if problem is None or (isinstance(problem, str) and problem in presets.names()):
        problem = presets.get(problem or presets.names()[0])
    elif not isinstance(problem, Problem | Study):
        problem = opening.read_study(as_path(problem), chip or Chip.load("910B2"))
    return Explorer(problem, chip, tiling)


class Explorer(widgets.VBox):  # type: ignore[misc]
    """`problem`, `chip` and `tiling` can be read and set from code. `outputs` holds what Execute last gave."""

    def __init__(self, subject: Problem | Study, chip: Chip | str | None = None, tiling: Tiling | None = None) -> None:
        self._desk = Desk()
        if isinstance(subject, Study):
            session = self._desk.adopt(subject.replace(chip=chip or subject.chip))
        else:
            session = Session.open(subject, chip or "910B2")
        session = session if tiling is None else session.at(tiling)
        super().__init__()
        self._lock, self._showing, self._own_chips = threading.RLock(), False, dict[str, Chip]()
        self._session, self._history, self._last_dragged = (
            session,
            deque[tuple[Session, Study | None]](maxlen=_UNDO_STEPS),
            "",
        )
        self._search = Lane(self._lock, self._give_up_search)
        self.tuning, self.writing = Lane(self._lock, self._refuse), Lane(self._lock, self._refuse)
        self._build()
        self._show(session)
        self._seek_best()

    @property
    def problem(self) -> Problem:
        return self._session.problem

    @problem.setter
    def problem(self, problem: Problem) -> None:
        self._go(self._opened(problem, self.chip))

    @property
    def chip(self) -> Chip:
        return self._session.chip

    @chip.setter
    def chip(self, chip: Chip | str) -> None:
        self._go(Session.open(self.problem, chip))

    @property
    def tiling(self) -> Tiling:
        return self._session.tiling

    @tiling.setter
    def tiling(self, tiling: Tiling) -> None:
        self._go(self._session.at(tiling))

    @property
    def outputs(self) -> xr.Dataset | None:
        return self._values.frame.outputs

    @property
    def study(self) -> Study:
        """What Save study would write."""
        return self._desk.study(self._session, self.preset_menu.preset.value)

    def wait(self) -> None:
        """Returns when the work in the background is done."""
        for lane in (self._search, self.tuning, self.writing, *(view.lane for view in self._slow_views)):
            lane.wait()

    def _build(self) -> None:
        def go_to(tiling: Tiling | None) -> None:
            self._attempt(lambda: self._session.at(tiling))

        self.preset_menu = PresetMenu(lambda chosen: self._attempt(lambda: self._opened(chosen(), self.chip)))
        self.chip_menu = widgets.Dropdown(description="chip", layout={"width": "170px"})
        self.chip_menu.observe(lambda change: self._attempt(lambda: Session.open(self.problem, change["new"])), "value")
        self.follow_switch = widgets.Checkbox(True, description="dependent fields follow", indent=False)
        self.follow_switch.observe(lambda _: self._show(self._session.at(self.tiling)), "value")
        self.controls = TilingControls(lambda name, to: self._attempt(lambda: self._session.moved(**{name: to}), name))
        self.headline, self.status, self.findings = widgets.HTML(), widgets.HTML(), summary.Findings(go_to)

        self.editor = panels.ProblemPanel(lambda problem: self._go(self._opened(problem, self.chip)))
        self.opener = panels.OpenPanel(self._open_file, opening.SUFFIXES)
        self.saver, self.code = panels.SavePanel(), panels.CodePanel()
        self._panels = (self.editor, self.opener, self.saver, self.code)

        self._values, self._pinned = slow_views.ValuesView(self._lock), views.PinnedView(self._pins, go_to)
        sweep, pareto = slow_views.SweepView(self._lock, go_to), slow_views.ParetoView(self._lock, go_to)
        self._slow_views = (sweep, pareto, slow_views.TimelineView(self._lock), self._values)
        quick = views.LoadView(), views.PlotView("Work map", views.work_map), views.PlotView("Roofline", views.roofline)
        listed: tuple[views.View, ...] = (*quick, *self._slow_views, self._pinned)
        self.views = {view.title: view for view in listed}
        self.tabs = widgets.Tab([view.box for view in listed], titles=list(self.views))
        self.tabs.observe(lambda _: self._draw(), "selected_index")

        actions: dict[str, Callable[[], object]] = {
            "Edit problem": lambda: self.editor.open(self.problem),
            "Open file": self.opener.open,
            "Tune": self._tune,
            "Execute": lambda: self._turn_to(self._values),
            "Reset to vendor": lambda: go_to(None),
            "Undo": self._undo,
            "Pin": self._pin,
            "Save study": lambda: self._save(saving.of_study, self.study),
            "Export tiling": lambda: self._save(saving.of_tiling, self._session),
            "Export report": lambda: self._save(saving.of_report, self.study),
            "Copy as Python": lambda: self.code.open(python_source(*self._session.launch)),
        }
        self.buttons = {name: widgets.Button(description=name) for name in actions}
        for name, button in self.buttons.items():
            button.on_click(lambda _, action=actions[name]: self._press(action))
        self.buttons["Tune"].button_style = "primary"
        self._lay_out()

    def _lay_out(self) -> None:
        css = resources.files(__package__).joinpath("explorer.css").read_text(encoding="utf-8")
        edit, open_file, *buttons = self.buttons.values()
        # Text that comes and goes is beside the sliders, never above, so that they keep still under the mouse.
        beside = [self.tuning.box, self.writing.box, self.status, self.findings.box, self.tabs]
        results = widgets.VBox(beside).add_class("al-results")
        side = widgets.VBox([self.follow_switch, self.controls.box]).add_class("al-side")
        self.children = [
            widgets.HTML(f"<style>{css}</style>", layout={"display": "none"}),
            widgets.HBox([self.preset_menu.box, self.chip_menu, edit, open_file]).add_class("al-wrap"),
            widgets.HBox(buttons).add_class("al-wrap"),
            *(panel.box for panel in self._panels),
            self.headline,
            widgets.HBox([side, results]).add_class("al-wrap"),
        ]
        self.add_class("al-explorer")

    def _opened(self, problem: Problem, chip: Chip) -> Session:
        session = Session.open(problem, chip)
        return session.at(next(reversed(self._desk.pins[problem].values()), None))

    def _open_file(self, path: Path, tp: int) -> None:
        before = self._session, self._desk.opened
        session = self._desk.read(path, tp, self._session)
        self._history.append(before)
        self._last_dragged = ""
        self._switch(session)

    def _pins(self) -> dict[str, Tiling]:
        return self._desk.pins[self.problem]

    def _press(self, action: Callable[[], object]) -> None:
        with self._lock:
            for panel in self._panels:
                panel.close()
            try:
                action()
            except AscendLabError as refusal:
                self._refuse(str(refusal))

    def _attempt(self, change: Callable[[], Session], dragged: str | None = None) -> None:
        """Applies a change made in the widget. One that is refused shows why, and the last good state stays."""
        with self._lock:
            if self._showing:
                return
            try:
                self._go(change(), dragged)
            except AscendLabError as refusal:
                self._show(self._session)
                self._refuse(str(refusal))

    def _refuse(self, cause: str) -> None:
        self.status.value = summary.notice("error", cause)

    def _go(self, session: Session, dragged: str | None = None) -> None:
        """One drag is one step to undo."""
        with self._lock:
            session.findings  # noqa: B018 (a refusal must come before anything changes)
            if dragged != self._last_dragged and session.launch != self._session.launch:
                self._history.append((self._session, self._desk.opened))
            self._last_dragged = dragged or ""
            self._switch(session, dragged)

    def _undo(self) -> None:
        self._last_dragged = ""
        session, self._desk.opened = self._history.pop()
        self._switch(session)

    def _switch(self, session: Session, dragged: str | None = None) -> None:
        searched = self._session.best
        self._show(session, dragged)
        if session.best is not searched:
            self.editor.close()
            self._seek_best()

    def _show(self, session: Session, dragged: str | None = None) -> None:
        with self._lock:
            if session.follow != self.follow_switch.value:
                session = dataclasses.replace(session, follow=self.follow_switch.value)
            self._session, self._showing = session, True
            try:
                self.status.value, self.headline.value = "", summary.headline(session)
                self.saver.close()  # it holds the state that was there when it opened
                self.code.close()
                self._draw()
                self.findings.show(session)
                self.controls.show(session, dragged)
                self.buttons["Undo"].disabled = not self._history
                if dragged is None:
                    self._show_subject(session)
            finally:
                self._showing = False

    def _show_subject(self, session: Session) -> None:
        self.buttons["Reset to vendor"].description = f"Reset to {session.kernel.baseline_name}"
        if study := self._desk.opened:
            for name, problem in zip(study.problems.names, study.problems, strict=True):
                self.preset_menu.offer(name, problem)
        self.preset_menu.show(session.problem)
        known = {name: Chip.load(name) for name in chip_names()}
        if session.chip not in known.values():
            self._own_chips[f"your {session.chip.name}"] = session.chip
        self.chip_menu.options = list((self._own_chips | known).items())
        self.chip_menu.value = session.chip

    def _draw(self) -> None:
        with self._lock:
            list(self.views.values())[self.tabs.selected_index or 0].show(self._session)

    def _turn_to(self, view: views.View) -> None:
        if self.tabs.selected_index == (index := list(self.views).index(view.title)):
            view.show(self._session)
        self.tabs.selected_index = index

    def _seek_best(self) -> None:
        def show(_: Tuning) -> None:
            vars(self._session).pop("findings", None)  # the best tiling may mend what no other did
            self.headline.value = summary.headline(self._session)
            self.findings.show(self._session)

        self._search.start("", self._session.best.tuning, show)

    def _give_up_search(self, _: str) -> None:
        self._session.best.failed = True
        self.headline.value = summary.headline(self._session)

    def _tune(self) -> None:
        def show(tuning: Tuning) -> None:
            if best is self._session.best:
                self._go(self._session.at(tuning.tiling))
                self.status.value = summary.notice("ok", tuning.explanation)

        best = self._session.best
        self.tuning.start("Tuning. The first search after installing compiles for about 20 s", best.tuning, show)

    def _pin(self) -> None:
        self._desk.pin(self._session, self.preset_menu.preset.value)
        self._turn_to(self._pinned)

    def _save(self, offer: Callable[[Any, str], saving.Saving], subject: Study | Session) -> None:
        def say(done: str) -> None:
            self.status.value = summary.notice("ok", done)

        def start(path: Path, kind: str, overwrite: bool) -> None:
            if self.writing.is_busy:  # a new job would drop it
                raise ArgumentError("Another file is still being written. Save again when it is done.")
            self.writing.start(f"Writing {path}", lambda: write(path, kind, overwrite), say)

        names, write = offer(subject, self.preset_menu.preset.value)
        self.saver.open(names, start)
