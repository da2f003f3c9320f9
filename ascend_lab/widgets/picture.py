"""A figure in the page, which can report where it was clicked."""

import uuid
from collections.abc import Callable

import ipywidgets as widgets

from ascend_lab.plots import svg

WIDTH_INCHES, HEIGHT_INCHES = 6.9, 5.0

# ipywidgets has no click on an image, so the page types the place into a hidden text box.
_REPORT_CLICK = (
    "const box = this.firstChild.getBoundingClientRect(), input = this.closest('.al-picture').querySelector('input');"
    "input.value = [(event.clientX - box.left) / box.width, (box.bottom - event.clientY) / box.height, Date.now()];"
    "input.dispatchEvent(new Event('change', {bubbles: true}))"
)


class Picture:
    """`on_click` gets the place as shares of the width and the height, from the lower left."""

    def __init__(self, on_click: Callable[[float, float], None] | None = None) -> None:
        self.name, self.image, self.clicks = f"al{uuid.uuid4().hex[:8]}", widgets.HTML(), widgets.Text()
        self.clicks.layout.display = "none"
        self.box = widgets.VBox([self.image, self.clicks]).add_class("al-picture")
        self._tag = f'<div onclick="{_REPORT_CLICK}" style="cursor:crosshair">' if on_click else "<div>"
        if on_click:
            self.clicks.observe(lambda change: on_click(*map(float, change["new"].split(",")[:2])), "value")

    def show(self, drawing: str) -> None:
        self.image.value = f"{self._tag}{drawing}</div>" if drawing else ""
        self.box.remove_class("al-stale")

    def fade(self) -> None:
        self.box.add_class("al-stale")

    def draw(self, *plots: Callable[..., object], height_inches: float = HEIGHT_INCHES) -> svg.Drawing:
        return svg.draw(self.name, WIDTH_INCHES, height_inches, *plots)
