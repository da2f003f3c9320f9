"""What the tabs share that show one core. A core that is chosen in one is chosen in all."""

from collections.abc import Hashable
from typing import Any

from ascend_lab.widgets.page import Gesture
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.views.base import SlowView

_SLOWEST = "slowest"


class CoreView(SlowView):
    def __init__(self, controller: Controller) -> None:
        super().__init__(controller)
        self.actions["core"] = self._choose_core

    def _choose_core(self, gesture: Gesture) -> None:
        self.controller.core = None if gesture.value == _SLOWEST else int(gesture.value)
        self.resume()

    def inputs(self) -> Hashable:
        return super().inputs(), self.controller.core

    @property
    def core_menu(self) -> dict[str, Any]:
        tasks, core = self.controller.session.kernel.tasks(), self.controller.core
        labels = {str(each): tasks.core_name(each) if tasks.kind == "mix" else str(each) for each in range(tasks.cores)}
        return {"cores": {_SLOWEST: _SLOWEST} | labels, "core": _SLOWEST if core is None else str(core)}
