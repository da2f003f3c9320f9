"""What the tabs share."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple

import xarray as xr
from matplotlib.axes import Axes

from ascend_lab._util.jit import Array
from ascend_lab.analysis.sides import kernel_words
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.plots.drawing import style, svg, text
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.notices import Severity
from ascend_lab.widgets.page import Actions, Gesture, render
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session

WIDTH_INCHES, HEIGHT_INCHES = 6.9, 5.0


def against_baseline(session: Session) -> dict[str, Any]:
    """The keywords that set a plot against the baseline's kernel, if that is another one."""
    if not session.has_baseline_on_another_kernel:
        return {}
    return {"baseline": session.baseline.analysis, "baseline_name": session.baseline_name}


def name_the_kernel(plot: Callable[..., Axes], session: Session) -> Callable[..., Axes]:
    """The plot with its kernel's name in the title, for a picture that shows two kernels."""

    def named(ax: Axes) -> Axes:
        name, title = kernel_words(session.kernel).removeprefix("the "), plot(ax=ax).get_title("left")
        style.retitle(ax, f"{text.short(name, 20)}: {title[0].lower()}{title[1:]}")
        return ax

    return named


class View(ABC):
    title: ClassVar[str]

    def __init__(self, controller: Controller) -> None:
        self.controller, self.actions = controller, Actions()
        self.svg_name = f"al{uuid.uuid4().hex[:8]}"

    @property
    def is_offered(self) -> bool:
        return True

    @property
    def picture_id(self) -> str:
        """Of the picture that takes clicks, if there is one."""
        return ""

    @abstractmethod
    def html(self) -> str:
        """For the present state."""

    def leave(self) -> None:  # noqa: B027 (only slow views have work to stop)
        """Another tab has come to the front."""

    def draw(self, *plots: Callable[..., object], heights_inches: Sequence[float] = ()) -> svg.Drawing:
        heights_inches = heights_inches or [HEIGHT_INCHES / len(plots)] * len(plots)
        return svg.draw(self.svg_name, WIDTH_INCHES, heights_inches, *plots, with_spots=True)


class Stepping(NamedTuple):
    """The step in a picture of tiles, and those that the controls can go to."""

    step: int
    stops: Array
    has_more: bool  # after those that were simulated


class Frame(NamedTuple):
    """`tiling_at` takes a place as shares of the picture's width and height, from the lower left."""

    svg: str = ""
    note: str = ""
    severity: Severity = "ok"
    tiling_at: Callable[[float, float], Tiling | None] | None = None
    outputs: xr.Dataset | None = None  # of Execute
    edges_us: Array | None = None  # of a timeline's parts
    stepping: Stepping | None = None


class SlowView(View):
    """It works in the background, on the newest state only. After Cancel it waits until it is asked again."""

    activity: ClassVar[str]
    paused_words, resume_words = "Cancelled.", "Start again"

    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.lane, self.frame, self.is_paused = Lane(controller.changing_in_page), Frame(), False
        self._made_for: Hashable = None
        self.actions |= {
            "cancel_view": lambda _: self.pause(),
            "resume_view": lambda _: self.resume(),
            "point": self._go_to_point,
        }

    @property
    def picture_id(self) -> str:
        return f"{hash(self._made_for):x}" if self.frame.tiling_at and not self.lane.jobs else ""

    def inputs(self) -> Hashable:
        """All that the picture depends on."""
        return self.controller.session.compared

    @abstractmethod
    def job(self) -> Callable[[], Frame]:
        """Takes the state as it is now. The result runs in the background."""

    def tools(self) -> str:
        return ""

    def html(self) -> str:
        if not self.is_paused and self.inputs() != self._made_for:
            self.start()
        return render("views.slow", view=self, tools=self.tools())

    def start(self) -> None:
        def fail(cause: str) -> None:
            self.present(Frame("", cause, "error"))

        self._made_for, self.is_paused = self.inputs(), False
        self.lane.cancel()
        self.lane.start(self.activity, self.job(), self.present, fail)

    def present(self, frame: Frame) -> None:
        self.frame = frame

    def pause(self) -> None:
        self.lane.cancel()
        self.frame, self.is_paused, self._made_for = Frame(), True, None

    def resume(self) -> None:
        if not self.lane.jobs or self.inputs() != self._made_for:  # or else it is a double click
            self.start()

    def leave(self) -> None:
        if self.lane.jobs:
            self.pause()
        self.is_paused = False

    def _go_to_point(self, gesture: Gesture) -> None:
        if self.frame.tiling_at and (tiling := self.frame.tiling_at(*map(float, gesture.value.split()))):
            self.controller.go_to(tiling, f"the click in {self.title}")
