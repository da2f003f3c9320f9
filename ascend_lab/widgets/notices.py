"""What the page says about an action: its result, its warnings, or why it failed."""

import itertools
import re
import sysconfig
import traceback
from pathlib import Path
from typing import Literal, NamedTuple

from ascend_lab.errors import AscendLabError

Severity = Literal["ok", "warning", "error"]

# The library's advice names arguments and functions. The page has other ways, or none.
_IN_THE_PAGE = {
    r"Tune with target='knowledge_base', or export bytes\.": (
        "Choose “for a knowledge base” beside Tune, and tune again. Or export another format."
    ),
    r"Pass that: Study\.load\(path, kernels=\[\.\.\.\]\)\.": "Open this file in an explorer that offers that kernel.",
    r"Give those to ascend_lab\.read_log\.": "Use Edit problem instead, and type the tiling beside the sliders.",
    r"Say which holds the lengths with column=\.": "Remove or rename the one that does not hold the lengths.",
    r"To read it anyway, pass column=.*": "To read it anyway, name the column length.",
    r"Choose one, and pass it as pandas\.read_excel.*": "Save the one that you want as a file of its own.",
    r", or pass the result of pandas\.read_json": "",
    r", or pass overwrite=True": "",
    r"pass turn_off_hf32=True": "tick “write float32 records” before you save",
    r"Then verify\(.*? checks the y that it saved\.": "Compare the y that it saves with expected_y.bin.",
    r"\s*Run chosen cores' shares instead.*": "",
    r", not None\.": ", but it is empty.",
    r"Choose fewer cores=, scale": "Scale",
    r"\S*\(\.\.\., cores=.*? would fit\.": "Scale the problem down.",
    r"\s*Only run\(\.\.\., strict=False\) goes on anyway\.": "",
    r"\s*Store it as int64: index_format=.*": " Use a smaller slot.",
}
_LIBRARIES = (str(Path(__file__).parents[1]), *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")))


def in_page_words(message: str) -> str:
    for pattern, words in _IN_THE_PAGE.items():
        message = re.sub(pattern, words, message)
    return message


def cause_of(error: Exception) -> str:
    """Our own errors name their cause. Any other gets the line of the user's code that raised it."""
    if isinstance(error, AscendLabError):
        return in_page_words(str(error))
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in reversed(frames) if not frame.filename.startswith(_LIBRARIES)), frames[-1])
    file = "its cell" if Path(frame.filename).stem.isdigit() else Path(frame.filename).name
    place = f"{frame.name} failed at line {frame.lineno} of {file}" + (f": {frame.line}" if frame.line else ".")
    return f"{place}\n{traceback.format_exception_only(error)[-1].strip()}"


class Briefing(NamedTuple):
    """It stands in place of a notice's text, which then unfolds at a click."""

    summary: str
    table: str


class Notice(NamedTuple):
    severity: Severity
    text: str
    stays: bool = False  # until the user closes it
    result: Briefing | None = None


class Notices:
    """A notice goes at the user's next action, but only if the page had shown it by then."""

    def __init__(self) -> None:
        self.by_number: dict[int, Notice] = {}
        self._numbers = itertools.count(1)

    @property
    def newest(self) -> int:
        return max(self.by_number, default=0)

    def add(self, severity: Severity, text: str, stays: bool = False, result: Briefing | None = None) -> None:
        notice = Notice(severity, in_page_words(text), stays, result)
        self.by_number = {number: each for number, each in self.by_number.items() if each != notice}
        self.by_number[next(self._numbers)] = notice

    def clear(self, up_to: int, also_staying: bool = False) -> None:
        self.by_number = {
            number: each
            for number, each in self.by_number.items()
            if number > up_to or (each.stays and not also_staying)
        }
