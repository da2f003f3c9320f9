"""The explorer's pictures. Each keeps its figure, and sends one PNG for each change."""

import io
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

from ascend_lab import plots
from ascend_lab.analysis.sweep import sweep
from ascend_lab.widgets.session import Session

_INCHES = (6.6, 5.4)
_DPI = 150
_NO_AXIS = "(none)"


class _Picture:
    def __init__(self) -> None:
        self.figure = Figure(_INCHES, _DPI)
        FigureCanvasAgg(self.figure)
        # Hidden until it is drawn, since a browser shows an empty image as broken.
        layout = {"width": "100%", "max_width": "820px", "margin": "0", "visibility": "hidden"}
        self.image = widgets.Image(format="png", layout=layout)

    def draw(self, *panels: tuple[Callable[..., object], tuple[float, float, float, float]]) -> None:
        """Each panel is a plot that takes `ax`, and its left, bottom, width and height in the figure."""
        self.figure.clear()
        for plot, rectangle in panels:
            plot(ax=self.figure.add_axes(rectangle))
        png = io.BytesIO()
        self.figure.canvas.print_png(png, pil_kwargs={"compress_level": 1})  # type: ignore[attr-defined]
        self.image.value, self.image.layout.visibility = png.getvalue(), "visible"


class LoadView:
    title = "Footprint and load"

    def __init__(self) -> None:
        self.picture = _Picture()
        self.box = self.picture.image

    def show(self, session: Session) -> None:
        result = session.analysis
        several = result.sizes["memory"] > 1
        self.picture.draw(
            (
                lambda ax: plots.footprint(result, ax=ax),
                (0.1, 0.66, 0.88, 0.29) if several else (0.1, 0.79, 0.88, 0.16),
            ),
            (lambda ax: plots.core_load(result, ax=ax), (0.1, 0.13, 0.88, 0.32 if several else 0.47)),
        )


class WorkMapView:
    title = "Work map"

    def __init__(self) -> None:
        self.picture = _Picture()
        self.box = self.picture.image

    def show(self, session: Session) -> None:
        self.picture.draw((lambda ax: plots.work_map(session.analysis, ax=ax), (0.1, 0.13, 0.86, 0.81)))


class SweepView:
    """Any one or two tiling fields, swept around the current tiling."""

    title = "Sweep"

    def __init__(self) -> None:
        self.picture = _Picture()
        self.across, self.up = (
            widgets.Dropdown(description=side, layout={"width": "240px"}) for side in ("across", "up")
        )
        self.box = widgets.VBox([widgets.HBox([self.across, self.up]), self.picture.image])
        self._session: Session | None = None
        for menu in (self.across, self.up):
            menu.observe(self._redraw, "value")

    def show(self, session: Session) -> None:
        if self._session is None or self._session.kernel.problem != session.problem:
            self._session = None  # silences the menus while they are refilled
            self.across.options, self.up.options = session.kernel.fields, (_NO_AXIS, *session.kernel.fields)
            self.across.value, self.up.value = [*session.kernel.sweep_axes(session.tiling), None, None][:2]
        self._session = session
        self._redraw()

    def _redraw(self, _: Any = None) -> None:
        if (session := self._session) is None:
            return
        kernel, current = session.kernel, session.tiling.as_dict()
        names = [name for name in dict.fromkeys((self.across.value, self.up.value)) if name not in (_NO_AXIS, None)]
        if not names:
            return
        vendor, usual = kernel.vendor_tiling().as_dict(), kernel.sweep_axes(session.tiling)
        usual = (
            usual if set(usual) == set(names) else {name: kernel.useful_values(name, session.tiling) for name in names}
        )
        axes: dict[str, Any] = {name: sorted({*usual[name], current[name], vendor[name]}) for name in names}
        result = sweep(session.problem, session.chip, session.tiling, **axes)
        self.picture.draw((lambda ax: plots.sweep(result, current=current, ax=ax), (0.1, 0.19, 0.76, 0.75)))
