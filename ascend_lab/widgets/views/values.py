"""What Execute computes. It can take long, so only that button starts it."""

import functools
from collections.abc import Callable, Hashable

import xarray as xr

from ascend_lab import plots
from ascend_lab.analysis.execution.spot_check import spot_check
from ascend_lab.widgets.notices import Severity
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.views.base import Frame, SlowView

_EXECUTE_WHOLE_WITHIN_SECONDS = 3


class ValuesView(SlowView):
    title, activity = "Values", "Executing"
    paused_words, resume_words = "This tiling has not been executed.", "Execute it"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.outputs: xr.Dataset | None = None
        self.pause()

    def inputs(self) -> Hashable:
        return self.controller.session.subject, self.controller.session.tiling

    def leave(self) -> None:
        """The user asked for this work, so it goes on behind another tab."""

    def html(self) -> str:
        if self.inputs() != self._made_for:
            self.pause()
        return super().html()

    def job(self) -> Callable[[], Frame]:
        return functools.partial(self._execute, self.controller.session)

    def present(self, frame: Frame) -> None:
        super().present(frame)
        self.outputs = frame.outputs

    def _execute(self, session: Session) -> Frame:
        check = spot_check(session.kernel, session.tiling, _EXECUTE_WHOLE_WITHIN_SECONDS)
        verdict, drawing = check.verification, ""
        severity: Severity = "warning" if verdict is None else "ok" if verdict.passed else "error"
        if verdict is not None and all(output.window for output in verdict.errors.values()):
            panels = (functools.partial(plot, verdict) for plot in (plots.values, plots.errors))
            drawing = self.draw(*panels, heights_inches=[2, 2]).svg
        return Frame(drawing, check.words, severity, outputs=check.outputs)
