"""A report's figures, in the widths at which a phone, a laptop and a printed page can read them."""

import functools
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
        narrow = self._drawing(plot, NARROW_INCHES, height_inches)
        return Picture(
            caption, narrow, self._drawing(plot, WIDE_INCHES, wide_height_inches) if wide_height_inches else None
        )

    def _drawing(self, plot: Callable[..., object], width_inches: float, height_inches: float) -> Callable[[], str]:
        name = next(self._ids)
        return functools.cache(lambda: svg.draw(name, width_inches, [height_inches], plot).svg)
