"""The tabs that show other tilings, each one click away."""

import functools
from collections.abc import Callable, Hashable

import numpy as np

from ascend_lab import plots
from ascend_lab.analysis.sweeps.sweep import axes_around, sweep
from ascend_lab.analysis.tuning.tune import Tuning
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.widgets.page import render
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session, Subject
from ascend_lab.widgets.views.base import HEIGHT_INCHES, Frame, SlowView, against_baseline

_NEAR_ENOUGH = 0.04  # for a click on a point, as a share of the picture


class SweepView(SlowView):
    """Any one or two tiling fields, swept around the current tiling."""

    title, activity = "Sweep", "Sweeping"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._chosen: dict[Subject, dict[str, str]] = {}
        self.actions |= dict.fromkeys(("across", "up"), lambda gesture: self._choose(gesture.action, gesture.value))

    @property
    def _fields(self) -> dict[str, str]:
        """By side. An empty one leaves a line in place of the map."""
        session = self.controller.session
        if session.subject not in self._chosen:
            usual = [*session.kernel.planner.sweep_axes(session.tiling), ""]
            self._chosen[session.subject] = {"across": usual[0], "up": usual[1]}
        return self._chosen[session.subject]

    def _choose(self, side: str, field: str) -> None:
        self._fields[side] = field
        self.resume()

    def inputs(self) -> Hashable:
        return super().inputs(), self.controller.follow, *self._fields.values()

    def tools(self) -> str:
        fields = {name: name for name in self.controller.session.kernel.fields}
        return render("views.sweep_tools", fields=fields, **self._fields)

    def job(self) -> Callable[[], Frame]:
        names = list(dict.fromkeys(filter(None, self._fields.values())))
        return functools.partial(self._sweep, self.controller.session, names)

    def _sweep(self, session: Session, names: list[str]) -> Frame:
        axes = axes_around(session.kernel, session.tiling, names)
        axes = {name: values for name, values in axes.items() if len(values) > 1} or {names[0]: axes[names[0]]}
        result = sweep(*session.launch, "follow" if session.follow else "hold", **axes)
        plot = functools.partial(plots.sweep, result, current=session.tiling.as_dict(), **against_baseline(session))
        drawing = self.draw(plot, heights_inches=[HEIGHT_INCHES - 0.35])

        def tiling_at(across: float, up: float) -> Tiling | None:
            if (place := drawing.data_at(across, up)) is None:
                return None
            point = {name: values[round(at)] for (name, values), at in zip(axes.items(), place, strict=False)}
            return (
                session.kernel.planner.plan(session.tiling, point)
                if session.follow
                else session.tiling.replace(**point)
            )

        return Frame(drawing.svg, tiling_at=tiling_at)


class ParetoView(SlowView):
    title, activity = "Pareto", "Searching at each size of memory"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._against = functools.lru_cache(1)(Tuning.against)  # which would search for its front anew

    def inputs(self) -> Hashable:
        return super().inputs(), self.controller.session.target

    def job(self) -> Callable[[], Frame]:
        return functools.partial(self._front, self.controller.session)

    def _front(self, session: Session) -> Frame:
        if isinstance(tuning := session.subject.tune(session.target), str):
            return Frame("", tuning, "error")
        tuning = self._against(tuning, session.baseline_pin) if session.baseline_pin else tuning
        front = tuning.pareto
        drawing = self.draw(functools.partial(plots.pareto, tuning, current=session.analysis))
        points = [*front[["memory_bytes", "time_us"]].to_numpy(), (front.attrs["tuned_memory_bytes"], tuning.time_us)]
        places, tilings = drawing.places_of(np.clip(points, 1e-9, None)), [*front["tiling"], tuning.tiling]

        def tiling_at(across: float, up: float) -> Tiling | None:
            distances = np.hypot(*(places - (across, up)).T)
            return tilings[distances.argmin()] if distances.min() < _NEAR_ENOUGH else None

        return Frame(drawing.svg, tiling_at=tiling_at)
