"""Puts the parts together: the state becomes the page, and each gesture goes to the part that handles it."""

from collections.abc import Callable

from ascend_lab.hardware import Chip
from ascend_lab.widgets import summary
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.controls import Controls
from ascend_lab.widgets.kernel_menu import KernelMenu
from ascend_lab.widgets.menus import Menus
from ascend_lab.widgets.notices import cause_of
from ascend_lab.widgets.page import Actions, Gesture, Page, render
from ascend_lab.widgets.panels.base import Panel
from ascend_lab.widgets.panels.documents import ReportPanel, StudyPanel
from ascend_lab.widgets.panels.editing import CodePanel, EditPanel
from ascend_lab.widgets.panels.exports import ExportPanel
from ascend_lab.widgets.panels.opening import OpenPanel
from ascend_lab.widgets.state.controller import Controller, route_words
from ascend_lab.widgets.tuning import TuningActions
from ascend_lab.widgets.views.base import SlowView, View
from ascend_lab.widgets.views.quick import LoadView, RooflineView, WorkMapView
from ascend_lab.widgets.views.sweeps import ParetoView, SweepView
from ascend_lab.widgets.views.tables import LayersView, PinnedView
from ascend_lab.widgets.views.tiles import TilesView
from ascend_lab.widgets.views.timeline import TimelineView
from ascend_lab.widgets.views.values import ValuesView

_VIEWS = (
    *(LoadView, LayersView, TilesView, TimelineView, WorkMapView),
    *(RooflineView, SweepView, ParetoView, ValuesView, PinnedView),
)
_KEEP_NOTICES = ("tab", "dismiss", "close")
_TOO_LATE = "The page changed before your last action arrived, so that action was not applied."


class Screen:
    def __init__(self, chip: Chip) -> None:
        self.controller = controller = Controller(chip, self._show)
        self.menus, self._controls, self._tuner = Menus(controller), Controls(controller), TuningActions(controller)
        self._kernels, self._writing = KernelMenu(controller), Lane(controller.changing_in_page, writes_files=True)
        self._views: dict[str, View] = {kind.title: kind(controller) for kind in _VIEWS}
        self._view = self._views[LoadView.title]
        self._panel: Panel | None = None
        self._actions = self._button_actions() | self.menus.actions | self._kernels.actions | self._controls.actions
        self.page = Page(self._handle, controller.changing_in_page)

    @property
    def values(self) -> ValuesView:
        view = self._views[ValuesView.title]
        assert isinstance(view, ValuesView)
        return view

    @property
    def lanes(self) -> list[Lane]:
        of_views = (view.lane for view in self._views.values() if isinstance(view, SlowView))
        return [self._tuner.lane, self._tuner.search_lane, self._controls.switches.lane, self._writing, *of_views]

    def _button_actions(self) -> Actions:
        controller, tuner, writing = self.controller, self._tuner, self._writing
        return {
            "tune": lambda _: tuner.tune(),
            "tune_all": lambda _: tuner.tune_all(),
            "target": lambda gesture: controller.choose_target(gesture.value),
            "execute": lambda _: self._execute(),
            "reset": lambda _: controller.go_to(None, "Reset"),
            "undo": lambda _: controller.undo(),
            "redo": lambda _: controller.redo(),
            "pin": lambda _: self._pin(),
            "fix": lambda gesture: controller.fix(gesture.value),
            "edit": lambda _: self._open(EditPanel(controller, self.menus.choose_problem)),
            "open": lambda _: self._open(OpenPanel(controller)),
            "save_study": lambda _: self._open(StudyPanel(controller, writing)),
            "export_tiling": lambda _: self._open(ExportPanel(controller, writing, is_all=False)),
            "export_all": lambda _: self._open(ExportPanel(controller, writing, is_all=True)),
            "export_report": lambda _: self._open(ReportPanel(controller, writing, is_all=False)),
            "report_all": lambda _: self._open(ReportPanel(controller, writing, is_all=True)),
            "copy": lambda _: self._open(CodePanel(controller)),
            "tab": lambda gesture: self._turn_to(gesture.value),
            "open_core": lambda gesture: self._open_core(int(gesture.value)),
            "dismiss": lambda gesture: controller.notices.by_number.pop(int(gesture.value), None),
            "cancel_tuning": lambda _: self._cancel(tuner.lane),
            "cancel_writing": lambda _: self._cancel(writing),
        }

    def _handle(self, gesture: Gesture) -> None:
        controller, panel = self.controller, self._panel
        if gesture.action not in _KEEP_NOTICES:
            controller.notices.clear(gesture.seen_notice)
        actions = self._actions | self._view.actions | (panel.actions if panel else {})
        on_the_page = ("", controller.subject_id, controller.network_id, self._view.picture_id, panel and panel.id)
        if gesture.about in on_the_page and gesture.action in actions:
            actions[gesture.action](gesture)
        elif gesture.action != "close":
            controller.notices.add("warning", _TOO_LATE)

    def _open(self, panel: Panel) -> None:
        if self._panel and self._panel.title == panel.title and self._panel.is_open:
            return  # it keeps what was typed
        if self._panel:
            self._panel.close()
        self._panel = panel

    def _turn_to(self, title: str) -> None:
        self.controller.tab = title

    def _open_core(self, core: int) -> None:
        self.controller.core = core
        self._turn_to(TilesView.title)

    def _execute(self) -> None:
        self.values.resume()
        self._turn_to(ValuesView.title)

    def _pin(self) -> None:
        self.controller.pin()
        self._turn_to(PinnedView.title)

    def _cancel(self, lane: Lane) -> None:
        if lane.jobs:
            lane.cancel()
            self.controller.notices.add("ok", "Cancelled.")

    def _show(self) -> None:
        controller = self.controller
        if not controller.workspace.entries:  # the first problem was refused
            return
        offered = {title: view for title, view in self._views.items() if view.is_offered}
        if (view := offered.get(controller.tab, self._views[LoadView.title])) is not self._view:
            self._view.leave()
        self._view, controller.tab = view, view.title
        if self._panel and not self._panel.is_open:
            self._panel.close()
            self._panel = None
        self.menus.remember()
        self._tuner.search_for_page()
        regions: dict[str, Callable[[], str]] = {
            "top": lambda: render("regions.top", menus=self.menus, kernels=self._kernels, tools=self._tools()),
            "headline": lambda: summary.headline(controller.workspace.entry, controller.session),
            "controls": self._controls.html,
            "panel": self._panel.html if self._panel else str,
            "tab_bar": lambda: render("regions.tab_bar", titles=offered, chosen=view.title),
            "notices": self._notices_html,
            "view": view.html,
        }
        self.page.show({name: _html_or_failure(html) for name, html in regions.items()})

    def _tools(self) -> dict[str, object]:
        controller = self.controller
        kernel, history = controller.session.kernel, controller.history
        return {
            "targets": {target: route_words(target) for target in ("", *kernel.tuner.targets) if kernel.tuner.targets},
            "target": controller.session.target or "",
            "baseline_words": kernel.planner.baseline_words,
            "undo": f"Take back: {history.done[-1].action}" if history.done else "",
            "redo": f"Do again: {history.undone[-1].action}" if history.undone else "",
        }

    def _notices_html(self) -> str:
        lanes = {"cancel_tuning": self._tuner.lane, "cancel_writing": self._writing}
        return render(
            "regions.notices",
            about=self.controller.subject_id,
            jobs={action: lane.jobs[0] for action, lane in lanes.items() if lane.jobs},
            messages=self.controller.notices,
            findings=summary.findings(self.controller),
            is_searching=bool(self._tuner.search_lane.jobs),
        )


def _html_or_failure(html: Callable[[], str]) -> str:
    try:
        return html()
    except Exception as error:  # a user's kernel may fail on a pinned tiling, and the other regions must not go stale
        return render("parts.notice", severity="error", text=cause_of(error))
