"""The explorer's tabs that draw at once. The page waits for each frame before it sends the next move."""

import functools
from collections.abc import Callable
from typing import Any, Protocol

import ipywidgets as widgets
import pandas as pd

from ascend_lab import plots
from ascend_lab.analysis import side_by_side
from ascend_lab.kernels.tiling import Tiling
from ascend_lab.plots import svg
from ascend_lab.reports.document import Table
from ascend_lab.reports.html_page import table_html
from ascend_lab.widgets.picture import HEIGHT_INCHES, WIDTH_INCHES, Picture
from ascend_lab.widgets.session import Session


class View(Protocol):
    title: str
    box: Any

    def show(self, session: Session) -> None: ...


class LoadView:
    title = "Footprint, load"

    def __init__(self) -> None:
        self.picture = Picture()
        self.box = self.picture.box
        self._screens: dict[bool, svg.Screen] = {}

    def show(self, session: Session) -> None:
        result = session.analysis
        if (several := result.sizes["memory"] > 1) not in self._screens:
            places = (
                ((0.11, 0.66, 0.88, 0.29), (0.11, 0.13, 0.88, 0.27))
                if several
                else ((0.11, 0.81, 0.88, 0.14), (0.11, 0.13, 0.88, 0.43))
            )
            self._screens[several] = svg.Screen(self.picture.name, WIDTH_INCHES, HEIGHT_INCHES, places)
        panels = (functools.partial(plot, result) for plot in (plots.footprint, plots.core_load))
        self.picture.show(self._screens[several].frame(*panels))


class PlotView:
    def __init__(self, title: str, plot: Callable[..., object]) -> None:
        self.title, self._plot, self.picture = title, plot, Picture()
        self.box = self.picture.box

    def show(self, session: Session) -> None:
        self.picture.show(self.picture.draw(functools.partial(self._plot, session)).svg)


def work_map(session: Session, ax: Any) -> None:
    plots.work_map(session.analysis, ax=ax)


def roofline(session: Session, ax: Any) -> None:
    plots.roofline({session.kernel.baseline_name: session.vendor_analysis, "current": session.analysis}, ax=ax)


class PinnedView:
    title = "Pinned"

    def __init__(self, pinned: Callable[[], dict[str, Tiling]], on_recall: Callable[[Tiling], None]) -> None:
        self._pinned, self._session = pinned, None
        self.table, self.menu = widgets.HTML().add_class("al-table"), widgets.Dropdown()
        self.recall_button, self.unpin_button = widgets.Button(description="Go to"), widgets.Button(description="Unpin")
        self.recall_button.on_click(lambda _: on_recall(pinned()[self.menu.value]))
        self.unpin_button.on_click(self._unpin)
        self._tools = widgets.HBox([self.menu, self.recall_button, self.unpin_button])
        self.box = widgets.VBox([self._tools, self.table])

    def show(self, session: Session) -> None:
        self._session, pinned, kernel = session, self._pinned(), session.kernel  # type: ignore[assignment]
        if self.menu.options != tuple(pinned):
            self.menu.options, self.menu.value = tuple(pinned), next(reversed(pinned), None)
        self._tools.layout.display = None if pinned else "none"
        columns = {session.kernel.baseline_name: kernel.vendor_tiling(), **pinned, "on the sliders": session.tiling}
        rows = pd.concat([side_by_side.outcomes(kernel, columns), side_by_side.fields(kernel, columns)])
        self.table.value = table_html(Table.of_tilings("", rows))

    def _unpin(self, _: Any) -> None:
        if self._session:
            del self._pinned()[self.menu.value]
            self.show(self._session)
