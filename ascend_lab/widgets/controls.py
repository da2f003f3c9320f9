"""A slider or a checkbox for each tiling field, made from the kernel's description of it."""

import html
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from ascend_lab.analysis.side_by_side import vendor_name
from ascend_lab.kernels.tiling import Tiling
from ascend_lab.widgets.session import Session

_LEVELS = {
    "cores": "Split over cores",
    "L0": "L0 tile",
    "L1": "L1 blocks",
    "UB": "UB tile",
    "parameters": "Tiling parameters",
    "buffering": "Buffering",
    "what-if": "What if (needs a kernel rebuild)",
}


class TilingControls:
    def __init__(self, on_move: Callable[[str, int], None]) -> None:
        self.box = widgets.VBox().add_class("al-controls")
        self.by_field: dict[str, Any] = {}
        self._on_move = on_move
        self._built: dict[object, tuple[dict[str, Any], tuple[Any, ...]]] = {}

    def show(self, session: Session, dragged: str | None = None) -> None:
        """The control being dragged keeps its steps, or they would shift under the mouse."""
        if (kind := (type(session.tiling), session.kernel.fields)) not in self._built:
            self._built[kind] = self._build(session.tiling, session.kernel.fields)
        self.by_field, self.box.children = self._built[kind]
        for name, control in self.by_field.items():
            if name == dragged:
                continue
            choices = session.choices(name)
            with control.hold_sync():
                if isinstance(control, widgets.SelectionSlider) and list(control.options) != choices:
                    control.options = choices
                control.value, control.disabled = getattr(session.tiling, name), len(choices) == 1

    def _build(self, tiling: Tiling, names: tuple[str, ...]) -> tuple[dict[str, Any], tuple[Any, ...]]:
        fields, controls, rows = tiling.fields(), {}, []
        for level, heading in _LEVELS.items():
            if group := [name for name in names if fields[name].metadata["level"] == level]:
                rows.append(widgets.HTML(heading).add_class("al-level"))
            for name in group:
                controls[name] = self._control(tiling, name)
                meaning = fields[name].metadata["meaning"]
                words = html.escape(
                    meaning if vendor_name(tiling, name) == name or len(meaning) > 36 else f"{name}: {meaning}"
                )
                rows += [controls[name], widgets.HTML(f"<div title='{words}'>{words}</div>").add_class("al-meaning")]
        return controls, tuple(rows)

    def _control(self, tiling: Tiling, name: str) -> Any:
        field = tiling.fields()[name]
        common = {
            "description": vendor_name(tiling, name),
            "tooltip": "{vendor_name}: {meaning}".format(**field.metadata),
        }
        if field.type is bool:
            control = widgets.Checkbox(indent=False, **common)
        else:
            control = widgets.SelectionSlider(options=[0], **common)
        control.observe(lambda change: self._on_move(name, change["new"]), "value")
        return control
