"""Text that fits its place. All sizes are in points."""

import functools
import re
import unicodedata
from collections.abc import Iterable, Sequence

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import TextToPath

TINY, SMALL, NORMAL, TITLE = 7, 8, 9, 10
LINE_SPACING = 1.2
_HINTING = 1.04  # on a grid of pixels, text can be this much wider


@functools.cache
def _advance(letter: str, weight: str | int) -> float:
    """As a share of the font's size. Letters that matplotlib's own font may lack are measured as Latin ones."""
    if not " " <= letter < "\u0250":
        return 1.0 if unicodedata.east_asian_width(letter) in "WFA" else _advance("n", weight)
    font = FontProperties(family="DejaVu Sans", size=1, weight=weight)
    with_it, without = (TextToPath().get_text_width_height_descent(s, font, False)[0] for s in (f"|{letter}|", "||"))
    return with_it - without


@functools.lru_cache(4096)
def width(text: str, size: float = SMALL, weight: str | int = "normal") -> float:
    return size * max(sum(_advance(letter, weight) for letter in line) for line in text.split("\n"))


def height(text: str, size: float = SMALL) -> float:
    return LINE_SPACING * size * (text.count("\n") + 1) if text else 0.0


def fits(text: str, room: float, size: float = SMALL) -> bool:
    return _HINTING * width(text, size) <= room


def fitting(choices: Iterable[str], room: float, size: float = SMALL) -> str:
    """The first that fits, or nothing."""
    return next((text for text in choices if fits(text, room, size)), "")


def wrapped(text: str, room: float, size: float = SMALL) -> str:
    if fits(text, room, size):
        return text
    lines: list[str] = []
    for word in re.findall(r"\S+(?: (?:%|[µm]s|[KMG]?i?B\b)\S*)?", text):  # a number keeps its unit
        if lines and fits(f"{lines[-1]} {word}", room, size):
            lines[-1] += f" {word}"
        else:
            lines.append(shortened(word, room, size))
    return "\n".join(lines)


def short(name: str, letters: int = 28) -> str:
    """A user's name for something, on one line of a figure."""
    name = " ".join(str(name).split()).lstrip("_")
    return name if len(name) <= letters else f"{name[: letters // 2]}…{name[1 - (letters + 1) // 2 :]}"


def shortened(name: str, room: float, size: float = SMALL) -> str:
    """Without as much of its middle as must go."""
    return fitting((short(name, letters) for letters in range(min(max(len(name), 3), 200), 2, -1)), room, size)


def without_common_start(names: Sequence[str]) -> list[str]:
    """Layers of one network share a start such as "decoder.", which tells none from another."""
    start = 0
    parts = [name.split(".") for name in names]
    while len(names) > 1 and min(map(len, parts)) > start + 1 and len({each[start] for each in parts}) == 1:
        start += 1
    return [".".join(each[start:]) for each in parts]


def number(value: float) -> str:
    """Four digits, or all those before the point."""
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    return np.format_float_positional(value, precision=4, fractional=False, trim="-")


def span(axis: str, start: int, stop: int) -> str:
    """As a slice, which does not hold its stop."""
    return f"{axis} {start}:{stop}"
