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
        narrow = _Drawing(next(self._ids), NARROW_INCHES, height_inches, plot)
        wide = _Drawing(next(self._ids), WIDE_INCHES, wide_height_inches, plot) if wide_height_inches else None
        return Picture(caption, narrow, wide)


class _Drawing:
    """Drawn when it is first needed. It then lets go of the plot, which may hold a whole trace."""

    def __init__(self, name: str, width_inches: float, height_inches: float, plot: Callable[..., object]) -> None:
        self._svg: str | Callable[[], svg.Drawing] = functools.partial(
            svg.draw, name, width_inches, [height_inches], plot
        )

    def __call__(self) -> str:
        if not isinstance(self._svg, str):
            self._svg = self._svg().svg
        return self._svg

    def __getstate__(self) -> dict[str, str]:
        return {"_svg": self()}
