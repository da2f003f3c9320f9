"""The explorer's tabs that work in the background. Each shows only the newest state's picture."""

import functools
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import ipywidgets as widgets
import numpy as np
import xarray as xr

from ascend_lab import plots
from ascend_lab.analysis.simulate import simulate
from ascend_lab.analysis.spot_check import slowest_core, spot_check
from ascend_lab.analysis.sweep import axes_around, sweep
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.kernels.tiling import Tiling
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.picture import HEIGHT_INCHES, Picture
from ascend_lab.widgets.session import Session
from ascend_lab.widgets.summary import notice

_NO_AXIS, _SLOWEST = "(none)", "slowest"
_EXECUTE_WHOLE_WITHIN_SECONDS = 3


class Frame(NamedTuple):
    svg: str
    note: str = ""
    tiling_at: Callable[[float, float], Tiling | None] | None = None
    outputs: xr.Dataset | None = None


class SlowView(ABC):
    title: str
    activity: str

    def __init__(self, lock: threading.RLock, on_choice: Callable[[Tiling], None] | None = None) -> None:
        self.lane, self.note = (
            Lane(lock, lambda cause: self._present(Frame("", notice("error", cause)))),
            widgets.HTML(),
        )
        self.picture, self.tools = Picture(self._click if on_choice else None), widgets.HBox()
        self.box = widgets.VBox([self.tools, self.note, self.picture.box, self.lane.box]).add_class("al-slow")
        self.frame, self._on_choice = Frame(""), on_choice
        self._session: Session | None = None

    def show(self, session: Session) -> None:
        if session is not self._session or not self.frame.svg:
            previous, self._session = self._session, None  # silences the tools while they are refilled
            if previous is None or previous.kernel is not session.kernel:
                self._fit_tools(session)
            self._session = session
            self.refresh()

    def refresh(self, _: Any = None) -> None:
        if self._session:
            self.frame, self.note.value = Frame(""), ""
            self.picture.fade()
            self.lane.start(self.activity, functools.partial(self._make, self._session), self._present)

    def _fit_tools(self, session: Session) -> None:  # noqa: B027 (not every view has tools)
        """Called for each new problem or chip."""

    @abstractmethod
    def _make(self, session: Session) -> Frame:
        """Runs in the background."""

    def _use_tools(self, *tools: Any) -> None:
        self.tools.children = tools
        for tool in tools:
            tool.observe(self.refresh, "value")

    def _present(self, frame: Frame) -> None:
        self.frame, self.note.value = frame, frame.note
        self.picture.show(frame.svg)

    def _click(self, across: float, up: float) -> None:
        if self._on_choice and self.frame.tiling_at and (tiling := self.frame.tiling_at(across, up)):
            self._on_choice(tiling)


class SweepView(SlowView):
    """Any one or two tiling fields, swept around the current tiling."""

    title, activity = "Sweep", "Sweeping"

    def __init__(self, lock: threading.RLock, on_choice: Callable[[Tiling], None]) -> None:
        super().__init__(lock, on_choice)
        self.across, self.up = (widgets.Dropdown(description=side) for side in ("across", "up"))
        self._use_tools(self.across, self.up, widgets.Label("Click a point to go there."))

    def _fit_tools(self, session: Session) -> None:
        self.across.options, self.up.options = session.kernel.fields, (_NO_AXIS, *session.kernel.fields)
        self.across.value, self.up.value = [*session.kernel.sweep_axes(session.tiling), _NO_AXIS][:2]

    def _make(self, session: Session) -> Frame:
        names = [name for name in dict.fromkeys((self.across.value, self.up.value)) if name != _NO_AXIS]
        axes = axes_around(session.kernel, session.tiling, names)
        axes = {name: values for name, values in axes.items() if len(values) > 1} or {names[0]: axes[names[0]]}
        result = sweep(*session.launch, "follow" if session.follow else "hold", **axes)
        plot = functools.partial(plots.sweep, result, current=session.tiling.as_dict())
        drawing = self.picture.draw(plot, height_inches=HEIGHT_INCHES - 0.35)

        def tiling_at(across: float, up: float) -> Tiling | None:
            if (place := drawing.data_at(across, up)) is None:
                return None
            point = {name: values[round(at)] for (name, values), at in zip(axes.items(), place, strict=False)}
            return session.kernel.plan(session.tiling, point) if session.follow else session.tiling.replace(**point)

        return Frame(drawing.svg, tiling_at=tiling_at)


class ParetoView(SlowView):
    title, activity = "Pareto", "Searching at each size of memory"

    def _make(self, session: Session) -> Frame:
        tuning = session.best.tuning()
        drawing = self.picture.draw(functools.partial(plots.pareto, tuning, current=session.analysis))
        places = drawing.places_of(tuning.pareto[["memory_bytes", "time_us"]].clip(lower=1e-9).to_numpy(float))

        def tiling_at(across: float, up: float) -> Tiling | None:
            distances = np.hypot(*(places - (across, up)).T)
            return tuning.pareto["tiling"].iloc[int(distances.argmin())] if distances.min() < 0.04 else None

        return Frame(drawing.svg, tiling_at=tiling_at)


class TimelineView(SlowView):
    title, activity = "Timeline", "Simulating"

    def __init__(self, lock: threading.RLock) -> None:
        super().__init__(lock)
        self.core = widgets.Dropdown(description="core")
        self.start = widgets.FloatSlider(description="from", max=0.99, step=0.01, readout_format=".0%")
        self._use_tools(self.core, self.start)
        self._simulate = functools.lru_cache(1)(simulate)

    def _fit_tools(self, session: Session) -> None:
        self.core.options, self.core.value = (_SLOWEST, *range(session.kernel.cores)), _SLOWEST

    def _make(self, session: Session) -> Frame:
        core = slowest_core(session.kernel, session.tiling) if self.core.value == _SLOWEST else self.core.value
        trace = self._simulate(*session.launch, cores=(core,))
        if trace.events.empty:
            return Frame("", notice("warning", f"Core {core} issues nothing under this tiling."))
        plot = functools.partial(plots.timeline, trace, start_us=self.start.value * trace.events["end_us"].max())
        return Frame(self.picture.draw(plot, height_inches=3.6).svg)


class ValuesView(SlowView):
    title, activity = "Values", "Executing"

    def _make(self, session: Session) -> Frame:
        check = spot_check(kernel_for(session.problem, session.chip), session.tiling, _EXECUTE_WHOLE_WITHIN_SECONDS)
        verdict = check.verification
        note = notice("warning" if verdict is None else "ok" if verdict.passed else "error", check.words)
        if verdict is None or not all(output.window for output in verdict.errors.values()):
            return Frame("", note, outputs=check.outputs)
        panels = (functools.partial(plot, verdict) for plot in (plots.values, plots.errors))
        return Frame(self.picture.draw(*panels, height_inches=HEIGHT_INCHES - 1).svg, note, outputs=check.outputs)
