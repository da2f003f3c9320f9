"""One core's timeline, cut into parts that together cover all of it."""

import contextlib
import functools
import math
from collections.abc import Callable, Hashable

import numpy as np
from matplotlib.axes import Axes

from ascend_lab import plots
from ascend_lab._util.jit import Array
from ascend_lab._util.units import counted, format_time
from ascend_lab.analysis.execution.simulate import Trace, can_simulate_part, fits_whole, simulate_core
from ascend_lab.errors import ArgumentError, AscendLabError
from ascend_lab.runtime.ordering.tasks import Tasks
from ascend_lab.widgets.page import Gesture, render
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session
from ascend_lab.widgets.views.base import Frame, SlowView, name_the_kernel

_SLOWEST = "slowest"
_INSTRUCTIONS_IN_A_PART = (30, 120, 500, 2000)
_MOST_PARTS = 2**22
_INSTANT_US = 0.001  # a window so short costs nothing beyond the sample


class TimelineView(SlowView):
    title, activity = "Timeline", "Simulating"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self._simulate = functools.lru_cache(2)(simulate_core)  # one for each kernel in the picture
        self._subject_id, self._core, self._zoom, self._at_us = "", _SLOWEST, 120, 0.0
        self._edges_us: Array = np.array([0.0, math.inf])  # of the parts of the last picture
        self.actions |= dict.fromkeys(("core", "zoom", "step", "part", "start"), self._steer)

    def _steer(self, gesture: Gesture) -> None:
        match gesture.action:
            case "core":
                self._core = gesture.value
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
            self._subject_id, self._core, self._at_us = self.controller.subject_id, _SLOWEST, 0.0
        return super().inputs(), self._core, self._zoom, self._at_us

    def tools(self) -> str:
        part = _part_at(self._edges_us, self._at_us)
        return render(
            "views.timeline_tools",
            cores={_SLOWEST: _SLOWEST} | _core_labels(self.controller.session.kernel.tasks()),
            core=self._core,
            zooms={count: f"{count} instructions" for count in _INSTRUCTIONS_IN_A_PART},
            zoom=self._zoom,
            part=part,
            parts=len(self._edges_us) - 1,
            start_us=f"{self._edges_us[part]:.3f}",
        )

    def job(self) -> Callable[[], Frame]:
        return functools.partial(self._timeline, self.controller.session, self._core, self._zoom, self._at_us)

    def present(self, frame: Frame) -> None:
        super().present(frame)
        self._edges_us = np.array([0.0, math.inf]) if frame.edges_us is None else frame.edges_us

    def _timeline(self, session: Session, chosen: str, zoom: int, at_us: float) -> Frame:
        core = session.kernel.counts.slowest_core(session.tiling) if chosen == _SLOWEST else int(chosen)
        kernel, tiling = session.kernel, session.tiling
        if kernel.is_defined(tiling) and not fits_whole(kernel, tiling, [core]):
            if can_simulate_part(kernel, tiling):
                return self._window(session, core, zoom, at_us)
            if not session.analysis["legal"]:
                return Frame("", f"Core {core} is too long to simulate until the tiling is legal.", "warning")
        trace = self._simulate(kernel, tiling, core)
        first, *partners = trace.tasks.block_of(core)
        who = f"The group of cores {first} to {partners[-1]}" if partners else f"Core {core}"
        if trace.events.empty:
            return Frame("", f"{who} issues nothing under this tiling.", "warning")
        ends_us = np.sort(trace.events["end_us"].to_numpy())
        edges_us = np.unique([0.0, *ends_us[zoom - 1 :: zoom], ends_us[-1]])
        part = _part_at(edges_us, at_us)
        plot = functools.partial(plots.timeline, trace, start_us=edges_us[part], end_us=edges_us[part + 1])
        note = f"Part {part + 1:,} of {len(edges_us) - 1:,}. {who} issues {counted(len(ends_us), 'instruction')}."
        if not math.isnan(time_us := trace.summary["time_us"].item()):
            note += f" Simulating them predicts {format_time(time_us)} for it, with the launch."
        frame = self._frame(session, plot, note, edges_us, part)
        if trace.summary["faulty"]:
            return frame._replace(note=f"{note} That is the time of a faulty kernel.", severity="warning")
        return frame

    def _window(self, session: Session, core: int, zoom: int, at_us: float) -> Frame:
        """For a core that is too long. Its parts are equal in time, and only the one on the page is simulated."""
        kernel, tiling = session.kernel, session.tiling
        summary = self._simulate(kernel, tiling, core, 0.0, _INSTANT_US).summary
        instructions = int(kernel.counts.instruction_counts(tiling)[core])
        parts = min(math.ceil(instructions / zoom), _MOST_PARTS)
        edges_us = np.linspace(0, summary["core_time_us"].sel(core=core).item(), parts + 1)
        part = _part_at(edges_us, at_us)
        trace = simulate_core(kernel, tiling, core, float(edges_us[part]), float(edges_us[part + 1]))
        plot = functools.partial(plots.timeline, trace, end_us=trace.window_us and trace.window_us[1])
        note = (
            f"Part {part + 1:,} of {parts:,}. Core {core} issues about {instructions:,} instructions, so only this "
            f"part is simulated. A sample of its tiles predicts {format_time(summary['time_us'].item())} for it, "
            "with the launch."
        )
        return self._frame(session, plot, note, edges_us, part)

    def _frame(self, session: Session, plot: Callable[..., Axes], note: str, edges_us: Array, part: int) -> Frame:
        """Under a variant's timeline is the same stretch of time on the slowest core of the baseline."""
        if not session.has_baseline_on_another_kernel:
            return Frame(self.draw(plot, height_inches=3.6).svg, note, edges_us=edges_us)
        panels, whose = [name_the_kernel(plot, session)], f"The {session.baseline_name}'s slowest core"
        start_us, end_us = edges_us[part : part + 2].tolist()
        if (trace := self._slowest_core(session.baseline, start_us, end_us)) is None:
            note += f" {whose} cannot be simulated."
        elif not (trace.events["end_us"] > start_us).any():
            note += f" {whose} has ended by then."
        else:
            theirs = functools.partial(plots.timeline, trace, start_us=start_us, end_us=end_us)
            panels.append(name_the_kernel(theirs, session.baseline))
        return Frame(self.draw(*panels, height_inches=2.4 + 1.2 * len(panels)).svg, note, edges_us=edges_us)

    def _slowest_core(self, session: Session, start_us: float, end_us: float) -> Trace | None:
        kernel, tiling = session.side
        if not session.analysis["legal"]:
            return None
        if fits_whole(kernel, tiling, [core := kernel.counts.slowest_core(tiling)]):
            return self._simulate(kernel, tiling, core)
        with contextlib.suppress(AscendLabError):  # it cannot be simulated in part, or has no such part
            return simulate_core(kernel, tiling, core, start_us, end_us)
        return None


def _core_labels(tasks: Tasks) -> dict[str, str]:
    """The cores of a mixed block are shown together, so the menu has only their cube core."""
    cores = range(0, tasks.cores, tasks.per_block)
    return {str(core): tasks.core_name(core) if tasks.kind == "mix" else str(core) for core in cores}


def _part_at(edges_us: Array, at_us: float) -> int:
    return int(np.clip(np.searchsorted(edges_us, at_us, side="right") - 1, 0, len(edges_us) - 2))


def _microseconds(text: str) -> float:
    try:
        if math.isfinite(number := float(text)):
            return number
    except ValueError:
        pass
    raise ArgumentError(f"Type a time in µs, such as 1250.5, not {text!r:.40}.")
