"""The explorer: from a model and a chip to an exported tiling, for any kernel."""

from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets
import xarray as xr

from ascend_lab._util.arguments import one_of
from ascend_lab._util.files import FilePath, as_path
from ascend_lab.analysis.tilings import kernel_for, require_problem
from ascend_lab.analysis.workload import Workload
from ascend_lab.formats.study.own_code import by_name
from ascend_lab.formats.study.study import Study
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.widgets.panels.opening import open_file
from ascend_lab.widgets.screen import Screen
from ascend_lab.workloads import presets

_DEFAULT_CHIP = "910B2"


def explore(
    problem: Problem | Workload | Study | FilePath | None = None,
    chip: Chip | str | None = None,
    tiling: Tiling | None = None,
    *,
    kernels: Iterable[Any] = (),
) -> "Explorer":
    """A widget for tuning tilings. End a notebook cell with it.

    It opens a problem, a workload, a study, the name of a preset or a network, or the path of a file such as a saved
    study or report. A study's tilings belong to their chips, so with another `chip` it starts from the vendor's.

    `kernels` are your own decorated kernels. The kernel menu offers each for the problems that it implements, and a
    study that names one of them can be opened.
    """
    return Explorer(problem, chip, tiling, kernels)


def _without_registered(kernels: Any) -> Any:
    """A list may be that of a sweep's `kernel` axis. The registered ones in it are always in the menu."""
    if not isinstance(listed := [kernels] if isinstance(kernels, str) else kernels, list | tuple):
        return kernels
    for name in (each for each in listed if isinstance(each, str)):
        one_of("kernel", name, dict.fromkeys(each.name for each in registry.registrations()))
    return [each for each in listed if not isinstance(each, str)]


class Explorer(ipywidgets.VBox):  # type: ignore[misc]
    """`problem`, `chip` and `tiling` can be read and set from code. `outputs` holds what Execute last gave."""

    def __init__(
        self,
        subject: Any = None,
        chip: Chip | str | None = None,
        tiling: Tiling | None = None,
        kernels: Iterable[Any] = (),
    ) -> None:
        given_chip = None if chip is None else Chip.load(chip)
        self._screen = screen = Screen(given_chip or Chip.load(_DEFAULT_CHIP))
        self._controller = controller = screen.controller
        controller.given_code = by_name(_without_registered(kernels))
        controller.offer(controller.given_code.values())
        with controller.changing():
            if subject is None or (
                isinstance(subject, str) and subject in (*presets.names(), *presets.network_names())
            ):
                screen.menus.choose_preset(subject or presets.names()[0])
            elif isinstance(subject, Problem):
                self._show_problem(subject)
            elif isinstance(subject, Workload):
                controller.open_study(Study(subject, controller.workspace.chip), "your workload")
            elif isinstance(subject, Study):
                controller.open_study(subject, subject.title or "your study", chip=given_chip)
            else:
                open_file(controller, as_path(subject), chip=given_chip)
            if tiling is not None:
                controller.go_to(tiling, "")
            controller.history.done.clear()
        super().__init__([screen.page])

    @property
    def problem(self) -> Problem:
        return self._controller.session.launch[0]

    @problem.setter
    def problem(self, problem: Problem) -> None:
        self._set(lambda: self._show_problem(require_problem(problem)))

    @property
    def chip(self) -> Chip:
        return self._controller.session.launch[1]

    @chip.setter
    def chip(self, chip: Chip | str) -> None:
        self._set(lambda: self._controller.choose_chip(Chip.load(chip)))

    @property
    def tiling(self) -> Tiling:
        return self._controller.session.tiling

    @tiling.setter
    def tiling(self, tiling: Tiling) -> None:
        self._set(lambda: self._controller.go_to(tiling, "setting the tiling"))

    @property
    def outputs(self) -> xr.Dataset | None:
        return self._screen.values.outputs

    @property
    def study(self) -> Study:
        """What Save study would write."""
        return self._controller.study

    def wait(self) -> None:
        """Returns when the work in the background is done."""
        while any([lane.wait() for lane in self._screen.lanes]):  # noqa: C419 (one job's end can start another)
            pass

    def _show_problem(self, problem: Problem) -> None:
        """Code that names a kernel gets that kernel or an error, and never the vendor's in its place."""
        kernel_for(problem, self._controller.workspace.chip)
        self._screen.menus.choose_problem(problem)

    def _set(self, change: Callable[[], None]) -> None:
        with self._controller.changing():
            change()
            self._controller.notices.clear(self._controller.notices.newest)
