"""One core's timeline, cut into parts that together cover all of it."""

import contextlib
import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ascend_lab import plots
from ascend_lab._util.jit import Array
from ascend_lab._util.units import counted
from ascend_lab.analysis.execution.simulate import (
    Trace,
    can_simulate_part,
    fits_whole,
    simulate_core,
    time_beside_stated,
)
from ascend_lab.errors import ArgumentError, AscendLabError
from ascend_lab.widgets.page import Gesture, render
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.views.base import Frame, name_the_kernel
from ascend_lab.widgets.views.of_a_core import CoreView

_MEMORY, _BASELINE = "memory", "baseline"
_INSTRUCTIONS_IN_A_PART = (30, 120, 500, 2000)
_MOST_PARTS = 2**22
_INSTANT_US = 0.001  # a window so short costs nothing beyond the sample


class TimelineView(CoreView):
    title, activity = "Timeline", "Simulating"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._simulate = functools.lru_cache(2)(simulate_core)  # one for each kernel in the picture
        self._subject_id, self._zoom, self._at_us, self._below = "", 120, 0.0, _BASELINE
        self._edges_us: Array = np.array([0.0, math.inf])  # of the parts of the last picture
        self.actions |= dict.fromkeys(("below", "zoom", "step", "part", "start"), self._steer)

    def _steer(self, gesture: Gesture) -> None:
        match gesture.action:
            case "below":
                self._below = gesture.value
            case "zoom":
                self._zoom = int(gesture.value)
            case "step" | "part":
                part = int(gesture.value) + (_part_at(self._edges_us, self._at_us) if gesture.action == "step" else 0)
                self._at_us = float(self._edges_us[np.clip(part, 0, len(self._edges_us) - 2)])
            case "start":
                self._at_us = _microseconds(gesture.value)
        self.resume()

    def inputs(self) -> Hashable:
        if self._subject_id != self.controller.subject_id:
            self._subject_id, self._at_us = self.controller.subject_id, 0.0
        return super().inputs(), self._below, self._zoom, self._at_us

    def tools(self) -> str:
        part, session = _part_at(self._edges_us, self._at_us), self.controller.session
        belows = {_BASELINE: f"the {session.baseline_name}", _MEMORY: "memory in use"}
        return render(
            "views.timeline_tools",
            **self.core_menu,
            belows=belows if session.has_baseline_on_another_kernel else {},
            below=self._below,
            zooms={count: f"{count} instructions" for count in _INSTRUCTIONS_IN_A_PART},
            zoom=self._zoom,
            part=part,
            parts=len(self._edges_us) - 1,
            start_us=f"{self._edges_us[part]:.3f}",
        )

    def job(self) -> Callable[[], Frame]:
        session, core = self.controller.session, self.controller.core
        with_baseline = session.has_baseline_on_another_kernel and self._below == _BASELINE
        return functools.partial(self._timeline, session, core, self._zoom, self._at_us, with_baseline)

    def present(self, frame: Frame) -> None:
        super().present(frame)
        self._edges_us = np.array([0.0, math.inf]) if frame.edges_us is None else frame.edges_us

    def _timeline(self, session: Session, chosen: int | None, zoom: int, at_us: float, with_baseline: bool) -> Frame:
        kernel, tiling = session.side
        slowest = kernel.counts.slowest_core(tiling)
        core = slowest if chosen is None else chosen
        is_long = kernel.is_defined(tiling) and not fits_whole(kernel, tiling, [core])
        if is_long and not session.analysis["legal"]:
            return Frame("", f"Core {core} is too long to simulate until the tiling is legal.", "warning")
        if is_long and can_simulate_part(kernel, tiling):  # its parts are equal in time
            summary = self._simulate(kernel, tiling, core, 0.0, _INSTANT_US).summary
            instructions = int(kernel.counts.instruction_counts(tiling)[core])
            parts = min(math.ceil(instructions / zoom), _MOST_PARTS)
            edges_us = np.linspace(0, summary["core_time_us"].sel(core=core).item(), parts + 1)
            trace = simulate_core(kernel, tiling, core, *edges_us[_part_at(edges_us, at_us) :][:2].tolist())
            size = f"Core {core} issues about {instructions:,} instructions, so only this part is simulated."
        else:
            trace, (first, *partners) = self._simulate(kernel, tiling, core), kernel.tasks().block_of(core)
            who = f"The group of cores {first} to {partners[-1]}" if partners else f"Core {core}"
            if trace.events.empty:
                return Frame("", f"{who} issues nothing under this tiling.", "warning")
            ends_us = np.sort(trace.events["end_us"].to_numpy())
            finish_us = np.nanmax([ends_us[-1], *trace.summary["core_time_us"].values])
            edges_us = np.unique([0.0, *ends_us[zoom - 1 : -1 : zoom], finish_us])
            size = f"{who} issues {counted(len(ends_us), 'instruction')}."
        part = _part_at(edges_us, at_us)
        times = time_beside_stated(
            trace, session.time_us, f"a quicker estimate{' of the slowest core' * (core != slowest)}"
        )
        note = f"Part {part + 1:,} of {len(edges_us) - 1:,}. {size} {times}".strip()
        frame = self._frame(session, trace, trace.window_us or tuple(edges_us[part : part + 2].tolist()), with_baseline)
        frame = frame._replace(note=note + frame.note, edges_us=edges_us)
        if trace.summary["faulty"]:
            return frame._replace(note=f"{frame.note} That is the time of a faulty kernel.", severity="warning")
        return frame

    def _frame(self, session: Session, trace: Trace, window_us: tuple[float, ...], with_baseline: bool) -> Frame:
        """Under the timeline is the same stretch of time: of the memories, or on the baseline's slowest core."""
        start_us, end_us = window_us
        window, note = dict[str, Any](start_us=start_us, end_us=end_us), ""
        panels: list[Callable[..., Axes]] = [
            functools.partial(plots.timeline, trace, **window),
            functools.partial(plots.occupancy, trace, brief=True, **window),
        ]
        heights_inches = {"vector": [2.7, 1.5], "cube": [2.5, 1.9], "mix": [3.8, 2.2]}[session.kernel.core_kind]
        if with_baseline:
            whose = f"The {session.baseline_name}'s slowest core"
            if (theirs := self._slowest_core(session.baseline, start_us, end_us)) is None:
                note = f" {whose} cannot be simulated."
            elif not (theirs.events["end_us"] > start_us).any():
                note = f" {whose} has ended by then."
            else:
                panels[1] = name_the_kernel(functools.partial(plots.timeline, theirs, **window), session.baseline)
                heights_inches = [heights_inches[0] - 0.4, 2.3]
            panels[0] = name_the_kernel(panels[0], session)
        return Frame(self.draw(*panels, heights_inches=heights_inches).svg, note)

    def _slowest_core(self, session: Session, start_us: float, end_us: float) -> Trace | None:
        kernel, tiling = session.side
        if not session.analysis["legal"]:
            return None
        if fits_whole(kernel, tiling, [core := kernel.counts.slowest_core(tiling)]):
            return self._simulate(kernel, tiling, core)
        with contextlib.suppress(AscendLabError):  # it cannot be simulated in part, or has no such part
            return simulate_core(kernel, tiling, core, start_us, end_us)
        return None


def _part_at(edges_us: Array, at_us: float) -> int:
    return int(np.clip(np.searchsorted(edges_us, at_us, side="right") - 1, 0, len(edges_us) - 2))


def _microseconds(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ArgumentError(f"Type a time in µs, such as 1250.5, not {text!r:.40}.")
