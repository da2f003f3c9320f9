"""The tabs that draw at once. The page waits for each picture before it sends the next move."""

import functools
from abc import abstractmethod

from ascend_lab import plots
from ascend_lab.plots.drawing.live_figure import LiveFigure
from ascend_lab.widgets.page import render
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.views.base import HEIGHT_INCHES, WIDTH_INCHES, View, against_baseline, name_the_kernel

# The places of the footprint and the load: by whether there is a second kernel, and then whether there are many rows.
_PLACES = {
    (False, False): ((0.11, 0.81, 0.88, 0.14), (0.11, 0.13, 0.88, 0.43)),
    (False, True): ((0.11, 0.66, 0.88, 0.29), (0.11, 0.13, 0.88, 0.27)),
    (True, False): ((0.13, 0.81, 0.86, 0.14), (0.13, 0.17, 0.86, 0.35)),
    (True, True): ((0.13, 0.61, 0.86, 0.34), (0.13, 0.17, 0.86, 0.16)),
}


class QuickView(View):
    _made_for: object = None

    def html(self) -> str:
        session = self.controller.session
        if (inputs := session.compared) != self._made_for:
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
        result, against = session.analysis, against_baseline(session)
        panels = (functools.partial(plot, result, **against) for plot in (plots.footprint, plots.core_load))
        has_many_rows = max(len(each.kernel.memories) for each in (session, session.baseline)) > 1
        return self._figure(_PLACES[bool(against), has_many_rows]).frame(*panels)


class WorkMapView(QuickView):
    title = "Work map"

    def svg_of(self, session: Session) -> str:
        if not session.has_baseline_on_another_kernel:
            return self.draw(functools.partial(plots.work_map, session.analysis)).svg
        sides = (session, session.baseline)
        return self.draw(
            *(name_the_kernel(functools.partial(plots.work_map, each.analysis), each) for each in sides)
        ).svg


class RooflineView(QuickView):
    title = "Roofline"

    def svg_of(self, session: Session) -> str:
        results = {session.baseline_name: session.baseline.analysis, "current": session.analysis}
        return self.draw(functools.partial(plots.roofline, results)).svg
