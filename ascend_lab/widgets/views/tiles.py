"""One core's tiles step by step, under the stretch of its timeline around the step."""

import functools
from collections.abc import Callable, Hashable

import numpy as np
from matplotlib.axes import Axes

from ascend_lab import plots
from ascend_lab._util.units import counted
from ascend_lab.analysis.execution.simulate import Trace, fits_whole, simulate_opening
from ascend_lab.analysis.tracing.steps import TileStep
from ascend_lab.errors import ArgumentError
from ascend_lab.plots.drawing import style
from ascend_lab.plots.drawing.stretch import Stretch
from ascend_lab.widgets.page import Gesture, render
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.views.base import Frame, Stepping
from ascend_lab.widgets.views.of_a_core import CoreView

_STRIDES = {"all": "each step", "load": "each load", "store": "each output tile"}
_OPENINGS = (30_000, 120_000, 480_000)  # instructions. A long core is simulated only as far as the step needs
_LEAST_SPAN_US = 0.4


class TilesView(CoreView):
    title, activity = "Tiles", "Simulating"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._simulate = functools.lru_cache(len(_OPENINGS))(simulate_opening)
        self._stride = "all"
        self._stepped_in: Hashable = None
        self._step: int | None = None
        self.actions |= dict.fromkeys(("stride", "next", "stop", "typed_step"), self._steer)

    def _steer(self, gesture: Gesture) -> None:
        if gesture.action == "stride":
            self._stride = gesture.value
        elif gesture.action == "typed_step":
            self._step = _step_number(gesture.value)
        elif gesture.action == "stop":
            self._step = int(gesture.value)
        elif stepping := self.frame.stepping:
            now = stepping.step if self._step is None else self._step  # the picture may lag behind quick clicks
            earlier, later = stepping.stops[stepping.stops < now], stepping.stops[stepping.stops > now]
            beyond = now + stepping.has_more
            self._step = int(earlier.max(initial=0) if gesture.value == "-1" else next(iter(later), beyond))
        self.resume()

    def inputs(self) -> Hashable:
        if (shown := (self.controller.subject_id, self.controller.core)) != self._stepped_in:
            self._stepped_in, self._step = shown, None
        return super().inputs(), self._stride, self._step

    def tools(self) -> str:
        step, stops, has_more = self.frame.stepping or Stepping(0, np.zeros(1, int), False)
        step = step if self._step is None or not self.lane.jobs else self._step
        return render(
            "views.tiles_tools",
            **self.core_menu,
            strides=_STRIDES,
            stride=self._stride,
            step=step,
            first=int(stops[0]),
            last=int(stops[-1]),
            has_more=has_more,
        )

    def job(self) -> Callable[[], Frame]:
        return functools.partial(self._tiles, self.controller.session, self.controller.core, self._stride, self._step)

    def present(self, frame: Frame) -> None:
        super().present(frame)
        if frame.stepping and self._step is not None:
            self._step = frame.stepping.step
            self._made_for = self.inputs()

    def _tiles(self, session: Session, chosen: int | None, stride: str, wanted: int | None) -> Frame:
        kernel, tiling = session.side
        core = kernel.counts.slowest_core(tiling) if chosen is None else chosen
        if not kernel.is_defined(tiling) or not (session.analysis["legal"] or fits_whole(kernel, tiling, [core])):
            return Frame("", "There are no tiles to show until the tiling is legal.", "warning")
        for instructions in _OPENINGS:
            trace = self._simulate(kernel, tiling, core, instructions)
            if trace.events.empty or not (steps := trace.steps(core)):
                return Frame("", f"Core {core} issues nothing under this tiling.", "warning")
            stops = {"load": steps.with_load, "store": steps.with_store}.get(stride, np.zeros(0, int))
            stops = stops if len(stops) else np.arange(len(steps))
            if steps.is_whole or (wanted or 0) <= stops[-1]:
                break
        at = int(np.searchsorted(stops, steps.typical if wanted is None else wanted))
        step = steps[int(stops[min(at, len(stops) - 1)])]
        panels = (
            functools.partial(_timeline_around, trace, step),
            functools.partial(plots.tiles, trace, core, step.number),
        )
        drawing = self.draw(*panels, heights_inches=[2.4 if kernel.core_kind == "mix" else 1.25, 4.1])
        note = (
            ""
            if steps.is_whole
            else f"This core is long, so only its first {counted(len(steps), 'step')} were simulated."
        )
        has_more = not steps.is_whole and instructions < _OPENINGS[-1]
        return Frame(drawing.svg, note, stepping=Stepping(step.number, stops, has_more))


def _timeline_around(trace: Trace, step: TileStep, ax: Axes) -> None:
    span_us = max(step.end_us - step.start_us, _LEAST_SPAN_US)
    end_us = min(step.end_us + span_us, trace.window_us[1] if trace.window_us else trace.events["end_us"].max())
    start_us, frames = max(end_us - 3 * span_us, 0), []
    plots.timeline(trace, step.core, start_us=start_us, end_us=end_us, brief=True, ax=ax)
    style.retitle(ax, ax.get_title("left").replace("Pipeline timeline of", "This step (framed) on"))
    # The pipes overlap in time, so one frame around the step would also hold instructions of other steps.
    stretch = Stretch.of(trace, step.core, start_us, end_us)
    rows = {label.get_text(): row for row, label in enumerate(ax.get_yticklabels())}
    for pipe, first_us, last_us in step.instructions:
        name = stretch.row_name(trace.tasks.core_name(step.core), pipe) if stretch else ""
        if pipe != "S" and (row := rows.get(name)) is not None:
            frames += style.rectangles([first_us], row - 0.42, last_us, row + 0.42)
    style.add_boxes(ax, frames, facecolor="none", edgecolor=style.INK, linewidth=0.9)


def _step_number(typed: str) -> int:
    digits = typed.strip().replace(",", "")
    if not digits.isdecimal() or len(digits) > 15:
        raise ArgumentError(f"Type the number of a step, such as 120, not {typed!r:.40}.")
    return int(digits)
