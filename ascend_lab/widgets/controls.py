"""A slider or a checkbox for each tiling field, made from the kernel's description of it."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from ascend_lab.widgets.session import Session

_LEVELS = {
    "cores": "Split over cores",
    "L1": "L1 blocks",
    "L0": "L0 tile",
    "UB": "UB tile",
    "parameters": "Tiling parameters",
    "buffering": "Buffering",
    "what-if": "What if (needs a kernel rebuild)",
}
_WIDTH_PX = 340
_STYLE = "<style>.ascend-lab-controls .widget-readout { min-width: 44px; max-width: 60px }</style>"


class TilingControls:
    """Each control offers only values from which the other fields can follow to a legal tiling."""

    def __init__(self, on_move: Callable[[str, int], None]) -> None:
        layout = {"width": f"{_WIDTH_PX}px", "flex": "none", "flex_flow": "row wrap", "align_content": "flex-start"}
        self.box = widgets.Box(layout=layout).add_class("ascend-lab-controls")
        self.by_field: dict[str, Any] = {}
        self._on_move = on_move
        self._showing = False
        self._built_for: object = None

    def show(self, session: Session, dragged: str | None = None) -> None:
        """The control being dragged is left alone, or its steps would shift under the mouse."""
        if self._built_for != (type(session.tiling), session.kernel.fields):
            self._built_for = (type(session.tiling), session.kernel.fields)
            self._build(session)
        self._showing = True
        try:
            for name, control in self.by_field.items():
                if name == dragged:
                    continue
                choices = session.choices(name)
                with control.hold_sync():
                    if isinstance(control, widgets.SelectionSlider) and list(control.options) != choices:
                        control.options = choices
                    control.value, control.disabled = getattr(session.tiling, name), len(choices) == 1
        finally:
            self._showing = False

    def _build(self, session: Session) -> None:
        fields = session.tiling.fields()
        self.by_field = {name: self._control(name, fields[name]) for name in session.kernel.fields}
        children, previous = [widgets.HTML(_STYLE, layout={"display": "none"})], self.box.children
        for level, heading in _LEVELS.items():
            if group := [control for name, control in self.by_field.items() if fields[name].metadata["level"] == level]:
                children += [widgets.HTML(f"<b>{heading}</b>", layout={"height": "24px", "width": "100%"}), *group]
        self.box.children = children
        for child in previous:
            child.close()

    def _control(self, name: str, field: Any) -> Any:
        common = {"description": name, "tooltip": "{vendor_name}: {meaning}".format(**field.metadata)}
        if field.type is bool:
            control = widgets.Checkbox(indent=False, layout={"width": "46%", "height": "22px"}, **common)
        else:
            control = widgets.SelectionSlider(
                options=[0], layout={"width": "98%", "height": "24px"}, style={"description_width": "122px"}, **common
            )
        control.observe(lambda change: self._showing or self._on_move(name, change["new"]), "value")
        return control
