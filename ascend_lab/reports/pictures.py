"""A report's figures, in the widths at which a phone, a laptop and a printed page can read them."""

import itertools
from collections.abc import Callable

from ascend_lab.plots.drawing import svg
from ascend_lab.reports.document import Picture

NARROW_INCHES, WIDE_INCHES = 4.3, 8.8


class Pictures:
    def __init__(self, name: str) -> None:
        """`name` must be unique on the page."""
        self._ids = (f"{name}x{count}" for count in itertools.count())

    def of(
        self, caption: str, plot: Callable[..., object], height_inches: float, wide_height_inches: float = 0
    ) -> Picture:
        """With a second height, a page that has the room gets a wide drawing."""
        narrow = svg.draw(next(self._ids), NARROW_INCHES, [height_inches], plot).svg
        if not wide_height_inches:
            return Picture(narrow, caption)
        return Picture(narrow, caption, svg.draw(next(self._ids), WIDE_INCHES, [wide_height_inches], plot).svg)
