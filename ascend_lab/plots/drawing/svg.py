"""Figures as SVG whose text is still text: sharp, in any script, and in the page's colours."""

import html
import io
import json
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.path import Path

from ascend_lab._util.jit import Array
from ascend_lab.plots.drawing import style, text
from ascend_lab.plots.drawing.room import InCells
from ascend_lab.plots.drawing.spots import Spots

_ANCHORS = {"left": ("start", 0.0), "center": ("middle", 0.5), "right": ("end", 1.0)}
_THEME = {
    "#000000": "currentColor",
    style.INK: "currentColor",
    style.FAINT: f"var(--jp-ui-font-color2, {style.FAINT})",
    "#ffffff": "var(--jp-layout-color1, #ffffff)",
}
_COLOUR = re.compile(rf"((?:fill|stroke): )({'|'.join(_THEME)})")
_HEIGHT, _DESCENT = 0.97, 0.21  # of "lp" in DejaVu Sans, as shares of its size
_CONTROL = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


class _Renderer(RendererSVG):
    """What this buys over matplotlib's own renderer with `svg.fonttype = "none"`, whose pictures look the same:

    - Speed: about twice, from joined shapes and remembered text sizes.
    - No "missing glyph" warning for each Chinese character. The browser draws them, in its own fonts.
    - No global setting. Figures are drawn in threads, so `svg.fonttype` would also change the user's own figures.

    These methods' arguments can change with matplotlib's version, so pyproject.toml gives it an upper bound.
    """

    def get_text_width_height_descent(self, s: str, prop: FontProperties, ismath: Any) -> tuple[float, float, float]:
        size = prop.get_size_in_points()
        return text.width(s, size, prop.get_weight()), _HEIGHT * size, _DESCENT * size

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, ismath: Any = False, mtext: Any = None
    ) -> None:
        """The browser's font may be narrower than ours, so text hangs from the point by which it is aligned."""
        if angle % 180 == 90:
            anchor, share = _ANCHORS["center"]
        else:
            anchor, share = _ANCHORS[mtext.get_ha() if mtext else "left"]
        along = share * self.get_text_width_height_descent(s, prop, ismath)[0]
        look = f"fill: {to_hex(gc.get_rgb())}; font-size: {prop.get_size_in_points():g}px; text-anchor: {anchor}"
        self.writer.element(  # type: ignore[no-untyped-call]
            "text",
            _CONTROL.sub(" ", s),
            style=f"{look}; font-weight: {prop.get_weight()}",
            transform=f"translate({x:.2f} {y:.2f}) rotate({-angle:g}) translate({along:.2f})",
        )

    def draw_path_collection(self, gc: Any, transform: Any, paths: Any, *rest: Any, **options: Any) -> None:  # type: ignore[override]
        """Shapes that look alike become one path, which is much quicker to write and to paint."""
        transforms, offsets, _, faces, edges = rest[:5]
        if len(paths) > 1 and max(map(len, (transforms, offsets, faces, edges))) <= 1:
            paths = [Path.make_compound_path(*paths)]
        super().draw_path_collection(gc, transform, paths, *rest, **options)  # type: ignore[no-untyped-call]

    def open_group(self, s: str, gid: str | None = None) -> None:
        """Groups would only make the file longer."""

    def close_group(self, s: str) -> None:
        pass


class _Canvas(FigureCanvasBase):
    def get_renderer(self, stream: io.StringIO | None = None) -> _Renderer:
        width, height = self.figure.bbox.size
        no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        return _Renderer(width, height, stream or io.StringIO(), image_dpi=72, metadata=no_metadata)  # type: ignore[no-untyped-call]


class Drawing(NamedTuple):
    """Places are shares of the figure's width and height, from the lower left."""

    svg: str
    ax: Axes

    def data_at(self, across: float, up: float) -> Array | None:
        pixel = np.multiply(self.ax.figure.bbox.size, (across, up))
        return self.ax.transData.inverted().transform(pixel) if self.ax.bbox.fully_contains(*pixel) else None

    def places_of(self, points: Array) -> Array:
        return np.asarray(self.ax.transData.transform(points) / self.ax.figure.bbox.size)


def draw(
    name: str,
    width_inches: float,
    heights_inches: Sequence[float],
    *plots: Callable[..., object],
    with_spots: bool = False,
) -> Drawing:
    """The plots, which take `ax`, one under another. `name` starts each id, and must be unique on the page."""
    figure = new_figure(width_inches, heights_inches)
    for plot, ax in zip(plots, figure.axes, strict=True):
        plot(ax=ax)
    picture = to_svg(figure, name)
    return Drawing(with_spots_of(figure, picture) if with_spots else picture, figure.axes[0])


def new_figure(width_inches: float, heights_inches: Sequence[float]) -> Figure:
    figure = _Canvas(Figure((width_inches, sum(heights_inches)), 72, frameon=False, layout=InCells())).figure
    figure.subplots(len(heights_inches), height_ratios=heights_inches)
    return figure


def with_spots_of(figure: Figure, picture: str) -> str:
    """The explorer's script looks them up under the pointer."""
    spots = [spot for ax in figure.axes for each in ax.artists if isinstance(each, Spots) for spot in each.on_canvas()]
    listed = html.escape(json.dumps(spots, separators=(",", ":")), quote=False).replace("'", "&#39;")
    return picture.replace("<svg ", f"<svg style='--points: {figure.bbox.height:.0f}' data-spots='{listed}' ", 1)


def to_svg(figure: Figure, name: str, only: Artist | None = None) -> str:
    """The whole figure, or `only` one thing in its place."""
    assert isinstance(figure.canvas, _Canvas)
    for ax in figure.axes:
        ax.patch.set_visible(False)
    renderer = figure.canvas.get_renderer(stream := io.StringIO())
    (only or figure).draw(renderer)
    renderer.finalize()  # type: ignore[no-untyped-call]
    ids: dict[str, int] = {}

    def themed(tag: re.Match[str]) -> str:  # only tags, never the text between them
        renamed = re.sub(r'(?<=[#"])(?:[hmp]|C\w+_|image)[0-9a-f]{10}\b', numbered, tag[0])
        return _COLOUR.sub(lambda found: found[1] + _THEME[found[2]], renamed)

    def numbered(found: re.Match[str]) -> str:
        return f"{name}-{ids.setdefault(found[0], len(ids))}"

    # Inside a page, the file's style sheet would apply to the whole page.
    drawn = re.sub(r"<style.*?</style>", "", stream.getvalue(), count=1)
    root = '<svg font-family="DejaVu Sans, Verdana, sans-serif" stroke-linejoin="round" fill="currentColor" '
    return re.sub(r"<[^<>]+>", themed, root + drawn.partition("<svg ")[2])
