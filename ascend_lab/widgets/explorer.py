"""The explorer: presets, sliders, plots and an Execute button for any kernel."""

import time
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
import xarray as xr

from ascend_lab.analysis.run import run
from ascend_lab.analysis.verify import verify
from ascend_lab.errors import AscendLabError
from ascend_lab.hardware import Chip
from ascend_lab.hardware.catalogue import chip_names
from ascend_lab.kernels.protocol import Problem
from ascend_lab.kernels.tiling import Tiling
from ascend_lab.widgets import summary
from ascend_lab.widgets.controls import TilingControls
from ascend_lab.widgets.preset_menu import PresetMenu
from ascend_lab.widgets.session import Session
from ascend_lab.widgets.views import LoadView, SweepView, WorkMapView
from ascend_lab.workloads import presets


def explore(problem: Problem | None = None, chip: Chip | str = "910B2", tiling: Tiling | None = None) -> "Explorer":
    """A widget for trying tilings of a problem, or of the first preset. End a notebook cell with it."""
    return Explorer(presets.get(presets.names()[0]) if problem is None else problem, chip, tiling)


class Explorer(widgets.VBox):  # type: ignore[misc]
    """`problem`, `chip` and `tiling` can be read and set from code. `outputs` holds what Execute last gave."""

    def __init__(self, problem: Problem, chip: Chip | str, tiling: Tiling | None = None) -> None:
        session = Session.open(problem, chip, tiling)
        super().__init__()
        self.outputs: xr.Dataset | None = None
        self._showing = False
        self._own_chips: dict[str, Chip] = {}

        self.preset_menu = PresetMenu(lambda chosen: self._attempt(lambda: Session.open(chosen(), self.chip)))
        self.chip_menu = widgets.Dropdown(
            description="chip", layout={"width": "190px"}, style={"description_width": "32px"}
        )
        self.chip_menu.observe(lambda change: self._attempt(lambda: Session.open(self.problem, change["new"])), "value")
        self.reset_button = widgets.Button(description="Reset to vendor", layout={"width": "auto"})
        self.reset_button.on_click(lambda _: self._attempt(lambda: Session.open(self.problem, self.chip)))
        self.execute_button = widgets.Button(
            description="Execute", icon="play", button_style="primary", layout={"width": "auto"}
        )
        self.execute_button.on_click(self._execute)
        self.controls = TilingControls(
            lambda name, value: self._attempt(lambda: self._session.moved(name, value), name)
        )
        self.headline, self.findings, self.status = (widgets.HTML(layout={"max_width": "100%"}) for _ in range(3))
        self.views = (LoadView(), WorkMapView(), SweepView())
        self.tabs = widgets.Tab([view.box for view in self.views], titles=[view.title for view in self.views])
        self.tabs.observe(lambda _: self._draw(), "selected_index")
        toolbar = [self.preset_menu.box, self.chip_menu, self.reset_button, self.execute_button]
        wrapping = {"flex_flow": "row wrap"}
        # Text that comes and goes is beside the sliders, never above, so that they keep still under the mouse.
        beside = {"flex": "1 1 460px", "min_width": "0", "max_width": "860px"}
        results = widgets.VBox([self.status, self.tabs, self.findings], layout=beside)
        body = widgets.HBox([self.controls.box, results], layout=wrapping)
        self.children = [widgets.HBox(toolbar, layout=wrapping), self.headline, body]
        self._show(session)

    @property
    def problem(self) -> Problem:
        return self._session.problem

    @problem.setter
    def problem(self, problem: Problem) -> None:
        self._show(Session.open(problem, self.chip))

    @property
    def chip(self) -> Chip:
        return self._session.chip

    @chip.setter
    def chip(self, chip: Chip | str) -> None:
        self._show(Session.open(self.problem, chip))

    @property
    def tiling(self) -> Tiling:
        return self._session.tiling

    @tiling.setter
    def tiling(self, tiling: Tiling) -> None:
        self._show(Session.open(self.problem, self.chip, tiling))

    def _attempt(self, change: Callable[[], Session], dragged: str | None = None) -> None:
        """Applies a change made in the widget. One that is refused shows why, and the last good state stays."""
        if self._showing:
            return
        try:
            self._show(change(), dragged)
        except AscendLabError as refusal:
            self._show(self._session)
            self.status.value = summary.notice("error", str(refusal))

    def _show(self, session: Session, dragged: str | None = None) -> None:
        self._session, self._showing = session, True
        try:
            self.status.value = ""
            self.reset_button.description = f"Reset to {'default' if session.kernel.has_no_vendor_tiler else 'vendor'}"
            self.headline.value, self.findings.value = summary.headline(session), summary.findings(session)
            self.controls.show(session, dragged)
            if dragged is None:
                self.preset_menu.show(session.problem)
                self._show_chip(session.chip)
            self._draw()
        finally:
            self._showing = False

    def _show_chip(self, chip: Chip) -> None:
        known = {name: Chip.load(name) for name in chip_names()}
        if chip not in known.values():
            self._own_chips[f"your {chip.name}"] = chip
        self.chip_menu.options = list((self._own_chips | known).items())
        self.chip_menu.value = chip

    def _draw(self) -> None:
        self.views[self.tabs.selected_index or 0].show(self._session)

    def _execute(self, _: Any) -> None:
        launch, cores = (self.problem, self.chip, self.tiling), self._session.cores_to_execute()
        scope = (
            "the whole launch"
            if cores is None
            else f"only the share of core {cores[0]}, the slowest, as the launch is large"
        )
        self.execute_button.disabled, self.status.value = True, summary.notice("ok", f"Executing {scope}…")
        try:
            started = time.perf_counter()
            self.outputs = run(*launch, cores=cores)
            seconds = time.perf_counter() - started
            verdict = verify(*launch, outputs=self.outputs, cores=cores)
            text = f"Executed {scope} on example inputs ({seconds:.2f} s on this computer). {verdict!r}"
            self.status.value = summary.notice("ok" if verdict.passed else "error", text)
        except AscendLabError as refusal:
            self.status.value = summary.notice("error", str(refusal))
        finally:
            self.execute_button.disabled = False
