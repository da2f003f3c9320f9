"""The tabs that draw at once. The page waits for each picture before it sends the next move."""

import functools
from abc import abstractmethod

from ascend_lab import plots
from ascend_lab.plots.live_figure import LiveFigure
from ascend_lab.widgets.page import render
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.views.base import HEIGHT_INCHES, WIDTH_INCHES, View

# The places of the footprint and the load, by whether the kernel has several memories.
_PLACES = {
    True: ((0.11, 0.66, 0.88, 0.29), (0.11, 0.13, 0.88, 0.27)),
    False: ((0.11, 0.81, 0.88, 0.14), (0.11, 0.13, 0.88, 0.43)),
}


class QuickView(View):
    _made_for: object = None

    def html(self) -> str:
        session = self.controller.session
        if (inputs := (session.subject, session.tiling, session.baseline)) != self._made_for:
            self._html = render("views.picture", svg=self.svg_of(session))
            self._made_for = inputs
        return self._html

    @abstractmethod
    def svg_of(self, session: Session) -> str: ...


class LoadView(QuickView):
    title = "Footprint, load"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._figure = functools.cache(functools.partial(LiveFigure, self.svg_name, WIDTH_INCHES, HEIGHT_INCHES))

    def svg_of(self, session: Session) -> str:
        result = session.analysis
        panels = (functools.partial(plot, result) for plot in (plots.footprint, plots.core_load))
        return self._figure(_PLACES[result.sizes["memory"] > 1]).frame(*panels)


class WorkMapView(QuickView):
    title = "Work map"

    def svg_of(self, session: Session) -> str:
        return self.draw(functools.partial(plots.work_map, session.analysis)).svg


class RooflineView(QuickView):
    title = "Roofline"

    def svg_of(self, session: Session) -> str:
        results = {session.baseline_name: session.subject.analysis(session.baseline), "current": session.analysis}
        return self.draw(functools.partial(plots.roofline, results)).svg
