"""The parts of a report, free of any markup. Every string in them is plain text."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pandas as pd


class Heading(NamedTuple):
    text: str
    level: int = 2


class Text(NamedTuple):
    text: str


class Code(NamedTuple):
    """Lines to type."""

    text: str


class Points(NamedTuple):
    """Each point has a label and its text."""

    points: list[tuple[str, str]]
    is_verdict: bool = False
    is_alarming: bool = False


class Picture(NamedTuple):
    """`svg` fits a phone, and several stand side by side on a wider page. That takes `wide_svg` if there is one.

    They are drawn when they are first called, so a script that reads only the verdict or the tables does not wait.
    """

    caption: str
    svg: Callable[[], str]
    wide_svg: Callable[[], str] | None = None


class Table(NamedTuple):
    """A `basis` column, or else each heading, says whether the numbers are exact, estimated or measured."""

    title: str
    frame: pd.DataFrame
    marked_against: int | None = None  # later columns are marked where they differ from this one
    marked_rows: frozenset[int] = frozenset()
    is_stepwise: bool = False  # they are marked against the column before instead
    is_folded: bool = False  # on a screen, until it is clicked

    @classmethod
    def of_tilings(cls, title: str, columns: pd.DataFrame, is_folded: bool = False) -> "Table":
        return cls(title, columns.reset_index(allow_duplicates=True), columns.index.nlevels, is_folded=is_folded)

    def rows(self) -> Iterator[list[tuple[str, bool]]]:
        """Each cell's text, and whether it is marked."""
        for number, row in enumerate(self.frame.to_numpy(object)):
            yield [
                (cell_text(cell), number in self.marked_rows or self._differs(row, at)) for at, cell in enumerate(row)
            ]

    def _differs(self, row: Any, at: int) -> bool:
        """An empty cell is of a field or a buffer that only the other kernel has."""
        if self.marked_against is None or at <= self.marked_against:
            return False
        return row[at] not in ("", row[at - 1 if self.is_stepwise else self.marked_against])


ReportPart = Heading | Text | Code | Points | Picture | Table


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if math.isnan(cell) else f"{cell:,.0f}" if cell.is_integer() and abs(cell) > 999 else f"{cell:,.2f}"
    return f"{cell:,}" if type(cell) is int else "" if cell is None else str(cell)
