"""Where the text of an SVG figure lies, measured from the font's own outlines."""

import functools
import html
import re
from typing import NamedTuple

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

_TEXT = re.compile(r"<text ([^>]*)>(.*?)</text>", re.DOTALL)
_TOUCH = 0.3  # points


class TextBox(NamedTuple):
    text: str
    left: float
    top: float
    right: float
    bottom: float


@functools.cache
def _measure(text, size, weight):
    font = FontProperties(family="DejaVu Sans", size=size, weight=weight)
    return TextToPath().get_text_width_height_descent(text, font, False)


def boxes_of(svg):
    boxes = []
    for attributes, text in _TEXT.findall(svg):
        look = re.search(r"font-size: ([\d.]+)px; text-anchor: (\w+); font-weight: (\w+)", attributes)
        place = re.search(r"translate\((\S+) (\S+)\) rotate\((\S+)\) translate\((\S+)\)", attributes)
        (x, y, angle, along), text = map(float, place.groups()), html.unescape(text)
        width, height, descent = _measure(text, float(look[1]), look[3])
        start = along - width * {"start": 0, "middle": 0.5, "end": 1}[look[2]]
        turn = np.exp(1j * np.radians(angle))
        corners = complex(x, y) + turn * np.array([complex(start, descent - height), complex(start + width, descent)])
        (left, right), (top, bottom) = sorted(corners.real), sorted(corners.imag)
        boxes.append(TextBox(text, left, top, right, bottom))
    return boxes


def faults_of(svg):
    """Each text that leaves the figure, and each pair that overlaps."""
    boxes, (width, height) = boxes_of(svg), map(float, re.search(r'viewBox="0 0 (\S+) (\S+?)"', svg).groups())
    assert boxes
    corners = np.array([box[1:] for box in boxes])
    low, high = corners[:, :2] + _TOUCH, corners[:, 2:] - _TOUCH
    is_clipped = (low < 0).any(axis=1) | (high > (width, height)).any(axis=1)
    overlaps = np.triu((np.maximum(low[:, None], low) < np.minimum(high[:, None], high)).all(axis=2), 1)
    return [f"{boxes[at].text!r} is clipped" for at in np.flatnonzero(is_clipped)] + [
        f"{boxes[one].text!r} overlaps {boxes[other].text!r}" for one, other in np.argwhere(overlaps)
    ]
