"""A slider with a typed value, a checkbox or a menu for each tiling field."""

from typing import Any, NamedTuple

from ascend_lab.analysis.sweeps.switches import IDEAS
from ascend_lab.analysis.tuning.limits import level_of
from ascend_lab.errors import ArgumentError
from ascend_lab.widgets.page import Actions, Gesture, render
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.switches import ShownWorth, Switches

_LEVELS = {
    IDEAS: "Ideas, and their predicted worth",
    "cores": "Split over cores",
    "L0": "L0 tile",
    "L1": "L1 blocks",
    "UB": "UB tile",
    "parameters": "Tiling parameters",
    "buffering": "Buffering",
    "what-if": "What if (needs a kernel rebuild)",
}
_MOST_WITH_MEANINGS = 8  # more fields leave no room for a line under each


class _Field(NamedTuple):
    name: str
    label: str
    meaning: str
    value: Any
    steps: list[Any]
    is_flag: bool
    is_named: bool
    is_idea: bool
    worth: ShownWorth | None


class Controls:
    def __init__(self, controller: Controller) -> None:
        self._controller, self.switches = controller, Switches(controller)
        self.actions: Actions = {"move": self._move, "follow": self._switch_following} | self.switches.actions

    def html(self) -> str:
        controller, levels = self._controller, {heading: list[_Field]() for heading in _LEVELS.values()}
        tiling, steps, worths = controller.session.tiling, controller.session.steps, self.switches.worths()
        for name, field in tiling.fields().items():
            if name in steps:
                label, meaning = tiling.vendor_name(name), field.metadata["meaning"]
                meaning = meaning if label == name else ": ".join(filter(None, [name, meaning]))
                level, value = level_of(controller.session.kernel, name), getattr(tiling, name)
                is_flag, is_named = field.type is bool, bool(tiling.names_of(name))
                shown = _Field(
                    name, label, meaning, value, steps[name], is_flag, is_named, level == IDEAS, worths.get(name)
                )
                levels.setdefault(_LEVELS.get(level, level), []).append(shown)
        return render(
            "regions.controls",
            about=controller.subject_id,
            follow=controller.follow,
            switches=self.switches,
            levels={heading: fields for heading, fields in levels.items() if fields},
            has_room=len(steps) <= _MOST_WITH_MEANINGS,
        )

    def _move(self, gesture: Gesture) -> None:
        name, tiling = gesture.form["field"], self._controller.session.tiling
        try:
            value = gesture.value if tiling.names_of(name) else int(gesture.value)
        except ValueError:
            label = tiling.vendor_name(name)
            raise ArgumentError(f"{label} must be a whole number in plain digits, not {gesture.value!r:.40}.") from None
        self.switches.give_way()
        self._controller.move(name, tiling.parse(name, value), gesture.drag)

    def _switch_following(self, gesture: Gesture) -> None:
        self._controller.follow = gesture.value == "1"
        self._controller.refresh()
