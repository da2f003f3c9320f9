"""CSV files as tools and spreadsheets save them."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ascend_lab.errors import FormatError
from ascend_lab.files import read_text

MOST_BYTES = 2**28
_HEADER_WITHIN_LINES = 30
_WHOLE = re.compile(r"-?\d{1,18}(\.0{1,2})?")  # 374.0 is from a spreadsheet, but 1.000 may be a thousand
_SCIENTIFIC = re.compile(r"-?\d(\.\d{1,20})?[eE]\+?[01]?\d")
_TOTALS = re.compile(r"((grand|sub)[ -]?)?totals?|sum|合计|总计|小计")
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t]))(?=\s*[-=+@])")  # some locales cut a line at semicolons
_MISSING = ("", "N/A", "NA", "n/a", "na")


def column_key(header: str) -> str:
    """ "Start Time(us)" is start_time_us, however it is spaced or cased."""
    return re.sub(r"[\W_]+", "_", header.lower().replace("µ", "u").replace("\u03bc", "u")).strip("_")


def whole_in(cell: str) -> int | None:
    """3.74E+02 is whole. 4.10E+03 is not, since a spreadsheet may have rounded its last digit away."""
    if _WHOLE.fullmatch(cell):
        return int(cell.partition(".")[0])
    if (
        _SCIENTIFIC.fullmatch(cell)
        and (number := Decimal(cell)) == int(number)
        and int(number.as_tuple().exponent) <= 0
    ):
        return int(number)
    return None


@dataclass(frozen=True)
class Table:
    """Cells as text, by `column_key` and by the file's line number."""

    path: Path
    cells: pd.DataFrame
    delimiter: str

    def find(self, *keys: str) -> str | None:
        return next((key for key in keys if key in self.cells), None)

    def text(self, *keys: str) -> "pd.Series[Any]":
        """The first of these columns that exists. What is missing is empty."""
        if (key := self.find(*keys)) is None:
            return pd.Series("", self.cells.index, object)
        codes, distinct = pd.factorize(self.cells[key])
        stripped = ["" if cell.strip() in _MISSING else cell.strip() for cell in distinct]
        return pd.Series(np.array(stripped, object)[codes], self.cells.index, object)

    def decimals(self, *keys: str) -> "pd.Series[Any]":
        """As `text`, with a point for a decimal comma. Only a file that is not cut at commas can have one."""
        text = self.text(*keys)
        if self.delimiter == "," or "," not in (joined := "".join(text)):
            return text
        if self.delimiter == "\t" and text[text.str.contains(",")].str.fullmatch(r"[1-9]\d{0,2},\d{3}").all():
            self.refuse(text[text.str.contains(",")].index[0], keys, "may have a decimal comma or a thousands mark")
        if "." in joined:
            self.refuse(text[text.str.contains(",")].index[0], keys, "mixes points and commas; use no thousands marks")
        return text.str.replace(",", ".")

    def numbers(self, *keys: str) -> "pd.Series[float]":
        """What is missing is NaN."""
        text = self.decimals(*keys)
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        if (wrong := ~(numbers.abs() < np.inf) & (text != "")).any():
            self.refuse(wrong.idxmax(), keys, "is not a plain number")
        return numbers

    def wholes(self, *keys: str) -> "pd.Series[int]":
        numbers = self.text(*keys).map(whole_in)
        if (wrong := numbers.isna()).any():
            self.refuse(wrong.idxmax(), keys, "is not a plain whole number")
        return numbers

    def refuse(self, line: Any, keys: Sequence[str], cause: str) -> NoReturn:
        key = self.find(*keys)
        raise FormatError(f"{self.path}, line {line}: {key} is {self.cells.loc[line, key]!r:.60}, which {cause}.")


def read_table(path: Path, kind: str, *required: Collection[str]) -> Table:
    """The header is the first line that has one key from each of the `required` groups."""
    text = read_text(path, MOST_BYTES)
    try:
        skipped, delimiter, header = _find_header(text, required)
    except (StopIteration, csv.Error):
        wanted = " and ".join(" or ".join(group) for group in required)
        raise FormatError(f"{path} is not {kind}: {f'no header has {wanted}' if text else 'it is empty'}.") from None
    if repeated := sorted({key for key in header if key and header.count(key) > 1}):
        raise FormatError(f"{path} has more than one column {', '.join(repeated)}.")
    width = max(index for index, key in enumerate(header) if key) + 1
    reader = csv.reader(
        itertools.islice(io.StringIO(text), skipped + 1, None), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows = {}
    try:
        for row in reader:
            if not any(map(str.strip, row)):
                continue
            if _TOTALS.fullmatch(row[0].strip().lower().rstrip(":")):
                raise csv.Error("it is a row of totals. Remove it.")
            if len(row) < width or any(map(str.strip, row[len(header) :])):
                raise csv.Error(f"{len(row)} cells, where the header has {width}. Was the file cut short or edited?")
            rows[skipped + 1 + reader.line_num] = row[:width]
    except csv.Error as error:
        raise FormatError(f"{path}, line {skipped + 1 + reader.line_num}: {error}") from None
    if not rows:
        raise FormatError(f"{path} has a header and no rows.")
    cells = pd.DataFrame(list(rows.values()), list(rows), header[:width], object)
    return Table(path, cells.drop(columns="", errors="ignore"), delimiter)


def has_column(path: Path, keys: Collection[str]) -> bool:
    try:
        return bool(_find_header(read_text(path, MOST_BYTES), [keys]))
    except (StopIteration, csv.Error):
        return False


def read_column(path: Path, key: str) -> Table | None:
    """A file that is just one column, below any lines of text; or None if it is something else."""
    lines = {
        number: line.strip().rstrip(",;").strip('"')
        for number, line in enumerate(read_text(path, MOST_BYTES).split("\n"), 1)
    }
    cells = pd.Series({number: line for number, line in lines.items() if line}, dtype=object)
    numeric = cells.str.match(r"(?i)(about |approx\.? |[~<>约])?[-+]?\d[\d.,\s]*(e[-+]?\d+|[km]|tokens?)?$").astype(
        bool
    )
    numeric |= cells.str.fullmatch(r"(?i)n/?a|nan|-?inf|#.*[!?A]").astype(bool)  # a lost number is no header
    if not numeric.any() or numeric.mean() < 0.5 or re.search(r"[,;\t]", "".join(cells[~numeric.cummax()].iloc[-1:])):
        return None
    return Table(path, cells.loc[numeric.idxmax() :].to_frame(key), ",")


def csv_text(table: pd.DataFrame) -> str:
    """With a byte-order mark, by which Excel knows UTF-8. Text that a spreadsheet would run gets a leading quote."""

    def inert(cell: Any) -> Any:
        return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell

    safe = pd.DataFrame(
        [list(map(inert, row)) for row in table.to_numpy(object)], columns=list(map(inert, table)), dtype=object
    )
    return "\ufeff" + safe.to_csv(index=False, lineterminator="\r\n")


def _find_header(text: str, required: Sequence[Collection[str]]) -> tuple[int, str, list[str]]:
    candidates = (
        (number, delimiter, list(map(column_key, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))))
        for number, line in enumerate(text[: 2**16].split("\n")[:_HEADER_WITHIN_LINES])
        for delimiter in ",;\t"
    )
    return next(each for each in candidates if all(set(group) & set(each[2]) for group in required))
