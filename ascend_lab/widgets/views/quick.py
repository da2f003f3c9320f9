"""The tabs that draw at once. The page waits for each picture before it sends the next move."""

import functools
from abc import abstractmethod
from typing import Any

from matplotlib.axes import Axes

from ascend_lab import plots
from ascend_lab.plots.drawing.live_figure import LiveFigure
from ascend_lab.plots.drawing.spots import without_clicks
from ascend_lab.widgets.page import render
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.views.base import HEIGHT_INCHES, WIDTH_INCHES, View, against_baseline, name_the_kernel


class QuickView(View):
    _made_for: object = None

    def html(self) -> str:
        session = self.controller.session
        if (inputs := (session.compared, self.controller.subject_id)) != self._made_for:
            self._html = render("views.quick", svg=self.svg_of(session), about=self.controller.subject_id)
            self._made_for = inputs
        return self._html

    @abstractmethod
    def svg_of(self, session: Session) -> str: ...


class LoadView(QuickView):
    title = "Footprint, load"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._figure = functools.cache(functools.partial(LiveFigure, self.svg_name, WIDTH_INCHES))

    def svg_of(self, session: Session) -> str:
        result, against = session.analysis, against_baseline(session)
        both: dict[str, Any] = {
            "baseline": session.baseline.analysis,
            "baseline_name": session.baseline_name,
            "name": "current",
        }
        rows = len(session.kernel.memories) + len(session.baseline.kernel.memories) * bool(against)
        footprint_inches = 0.55 + 0.17 * rows + (0.3 if session.kernel.core_kind == "mix" else 0.16)
        heights_inches = footprint_inches, max(HEIGHT_INCHES - footprint_inches - 0.95, 2.1), 0.95
        return self._figure(heights_inches).frame(
            functools.partial(plots.footprint, result, brief=True, **against),
            *(functools.partial(plot, result, brief=True, **both) for plot in (plots.core_load, plots.time_breakdown)),
        )


class WorkMapView(QuickView):
    title = "Work map"

    def svg_of(self, session: Session) -> str:
        if not session.has_baseline_on_another_kernel:
            return self.draw(functools.partial(plots.work_map, session.analysis)).svg

        def of_baseline(ax: Axes) -> Axes:
            return without_clicks(plots.work_map(session.baseline.analysis, ax=ax))

        own = name_the_kernel(functools.partial(plots.work_map, session.analysis), session)
        return self.draw(own, name_the_kernel(of_baseline, session.baseline)).svg


class RooflineView(QuickView):
    title = "Roofline"

    def svg_of(self, session: Session) -> str:
        results = {session.baseline_name: session.baseline.analysis, "current": session.analysis}
        return self.draw(functools.partial(plots.roofline, results)).svg
