"""Tables as tools and spreadsheets save them."""

import csv
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ascend_lab._util.units import counted
from ascend_lab.errors import FormatError
from ascend_lab.formats.sheets.sources import Sheet, TableSource, sheets_of
from ascend_lab.kernels.readers.sheets import whole_in

_HEADER_WITHIN_LINES = 30
_SPARE_COLUMNS = 16  # for delimiters after a row's last cell
_TOTALS = re.compile(r"((grand|sub)_?)?totals?|sum|average|avg|[合总小]计|汇总|平均值?")
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t]))(?=\s*[-=+@])")  # some locales cut a line at semicolons
_MAY_BE_THOUSANDS = re.compile(r"|\d{1,3}|[1-9]\d{0,2}\.\d{3}")
_MISSING = dict.fromkeys(("", "N/A", "NA", "n/a", "na"), "")
_UNPADDED = b"0123456789.+-eEN/A\r"
_JOINT = "\r"  # no sheet has one in a cell
_BATCH_CELLS = 2**13  # few enough to stay in the processor's cache


def column_key(header: str) -> str:
    """ "Start Time(us)" is start_time_us, however it is spaced or cased."""
    plain = unicodedata.normalize("NFKC", header).lower().replace("\u03bc", "u")
    return re.sub(r"[\W_]+", "_", plain).strip("_")


@dataclass(frozen=True)
class CellTable:
    """Cells as text, by `column_key` and by line number. A column with no header has a key such as _0.

    A column is kept as runs of joined cells, since a string for each cell takes ten times the file's size.
    """

    sheet: Sheet
    lines: "pd.Index[int]"
    columns: Mapping[str, Sequence[str]]
    delimiter: str

    @functools.cached_property
    def cells(self) -> pd.DataFrame:
        return pd.DataFrame({key: list(self._column(key)) for key in self.columns}, self.lines, dtype=object)

    def place(self, line: Any) -> str:
        return f"{self.sheet.name}, {self.sheet.line_word} {line}"

    def find(self, *keys: str) -> str | None:
        return next((key for key in keys if key in self.columns), None)

    def _column(self, *keys: str) -> Iterator[str]:
        return itertools.chain.from_iterable(run.split(_JOINT) for run in self._runs(*keys))

    def _runs(self, *keys: str) -> Sequence[str]:
        return self.columns[key] if (key := self.find(*keys)) else [_JOINT * (len(self.lines) - 1)]

    def convert(self, keys: Sequence[str], function: "Callable[[pd.Series[Any]], pd.Series[Any]]") -> "pd.Series[Any]":
        """`function` of `text`. Cells recur, so it gets each only once, under the first line that has it."""
        firsts: dict[str, int] = {}
        first_rows = np.fromiter(map(firsts.setdefault, self._column(*keys), itertools.count()), np.intp)
        is_first, stripped = first_rows == np.arange(len(first_rows)), list(map(str.strip, firsts))
        text = np.fromiter(map(_MISSING.get, stripped, stripped), object)
        values = function(pd.Series(text, self.lines[is_first], object))
        return values.take(is_first.cumsum()[first_rows] - 1).set_axis(self.lines)

    def text(self, *keys: str) -> "pd.Series[Any]":
        """The first of these columns that exists. What is missing is empty."""
        return self.convert(keys, lambda text: text)

    def decimals(self, *keys: str) -> "pd.Series[Any]":
        """As `text`, with a point for a decimal comma. Only a file that is not cut at commas can have one."""
        return self.convert(keys, functools.partial(self._with_points, keys))

    def _with_points(self, keys: Sequence[str], text: "pd.Series[Any]") -> "pd.Series[Any]":
        if self.delimiter == ";" and all(map(_MAY_BE_THOUSANDS.fullmatch, text)):
            has_point = text.str.contains(".", regex=False)
            if has_point.any() and text[~has_point].any():
                self.refuse(has_point.idxmax(), keys, "may have a thousands mark. Write a decimal comma, or no mark")
        if self.delimiter == "," or "," not in (joined := "".join(text.tolist())):
            return text
        if self.delimiter == "\t" and text[text.str.contains(",")].str.fullmatch(r"[1-9]\d{0,2},\d{3}").all():
            self.refuse(
                text[text.str.contains(",")].index[0],
                keys,
                "may have a thousands mark. Write a decimal point, or no mark",
            )
        if "." in joined:
            self.refuse(text[text.str.contains(",")].index[0], keys, "mixes points and commas; use no thousands marks")
        return text.str.replace(",", ".")

    def numbers(self, *keys: str) -> "pd.Series[float]":
        """What is missing is NaN."""
        runs = self._runs(*keys)
        needs_tidying = self.delimiter != "," or "".join(runs).encode(errors="replace").translate(None, _UNPADDED)
        return self.numbers_in(self.decimals(*keys).tolist() if needs_tidying else runs, keys)

    def numbers_in(self, runs: Sequence[str], keys: Sequence[str]) -> "pd.Series[float]":
        """Of a whole column's `decimals`. pandas' C engine reads them without making a string for each."""
        # The 0 keeps pandas from finding truth values. At a comma or a NUL it would cut the cell.
        joined = _JOINT.join(["0", *runs, ""]).replace(",", "?").replace("\0", "?")
        cells = pd.read_csv(
            io.BytesIO(joined.encode(errors="replace")),
            header=None,
            lineterminator=_JOINT,
            quoting=csv.QUOTE_NONE,
            na_values=list(_MISSING),
            keep_default_na=False,
            skip_blank_lines=False,
            low_memory=False,
        )[0].to_numpy()[1:]
        numbers = pd.to_numeric(cells, errors="coerce").astype(float)
        for row in np.flatnonzero(~np.isfinite(numbers) & pd.notna(cells)).tolist():
            if cells[row] not in _MISSING:  # pandas leaves these as text beside a number past int64
                self.refuse(self.lines[row], keys, "is not a plain number")
        return pd.Series(numbers, self.lines, copy=False)

    def wholes(self, *keys: str) -> "pd.Series[int]":
        numbers = self.text(*keys).map(whole_in)
        if (wrong := numbers.isna()).any():
            self.refuse(wrong.idxmax(), keys, "is not a plain whole number. Write only its digits")
        return numbers

    def refuse(self, line: Any, keys: Sequence[str], cause: str) -> NoReturn:
        key = str(self.find(*keys))
        cell = dict(zip(self.lines, self._column(key), strict=True))[line]
        raise FormatError(f"{self.place(line)}: {key} is {cell!r:.60}, which {cause}.")


def read_table(source: TableSource, kind: str, *required: Collection[str]) -> CellTable:
    return table_in(sheets_of(source), kind, *required)


def table_in(sheets: Sequence[Sheet], kind: str, *required: Collection[str]) -> CellTable:
    """The header has one key from each of the `required` groups."""
    found = [(sheet, *header) for sheet in sheets if (header := find_header(sheet, *required))]
    if not found:
        wanted = ", and also ".join(" or ".join(list(group)[:4]) for group in required)
        cause = f"no header has {wanted}" if sheets[0].text.strip() else "it is empty"
        raise FormatError(f"{sheets[0].name} is not {kind}: {cause}.")
    if len(found) > 1:
        raise FormatError(
            f"{found[0][0].name} and {found[1][0].name} are each {kind}. "
            "Choose one, and pass it as pandas.read_excel(path, sheet_name=...)."
        )
    return _parse(*found[0])


def find_header(sheet: Sheet, *required: Collection[str]) -> tuple[int, str, list[str]] | None:
    """The count of lines above it, its delimiter and its keys. A title may have such a key too, but fewer cells."""
    candidates = [
        (number, delimiter, list(map(column_key, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True)))))
        for number, line in enumerate(sheet.text[: 2**16].split("\n")[:_HEADER_WITHIN_LINES])
        for delimiter in ",;\t"
    ]
    headers = [each for each in candidates if all(set(group) & set(each[2]) for group in required)]
    return max(headers, key=lambda each: (len(each[2]), len(set(each[2]) - {""}) > 1), default=None)


def _parse(sheet: Sheet, skipped: int, delimiter: str, header: list[str]) -> CellTable:
    if repeated := sorted({key for key in header if key and header.count(key) > 1}):
        raise FormatError(f"{sheet.name} has more than one column {', '.join(repeated)}.")
    width = max(index for index, key in enumerate(header) if key) + 1
    columns: dict[str, list[str]] = {key or f"_{index}": [] for index, key in enumerate(header)}
    lines, count = [], len(header)
    batch: list[str] = []
    first_cells: dict[str, int] = {}
    uneven = None

    def store_batch() -> None:
        for index, column in enumerate(columns.values() if batch else ()):
            column.append(_JOINT.join(batch[index::count]))
        batch.clear()

    for line, row in _rows(sheet, skipped, delimiter, count + _SPARE_COLUMNS):
        if not (first := next(filter(str.strip, row), "")):
            continue
        if not first.isdigit():  # rows are often numbered, and no number marks a total
            first_cells.setdefault(first, line)
        if len(row) != count:
            if len(row) < width or "".join(row[count:]).strip():
                uneven = uneven or (line, len(row))
            row = (row + [""] * count)[:count]
        lines.append(line)
        batch += row
        if len(batch) >= _BATCH_CELLS:
            store_batch()
    store_batch()
    if not lines:
        raise FormatError(f"{sheet.name} has a header and no rows.")
    table = CellTable(sheet._replace(text=""), pd.Index(np.array(lines)), columns, delimiter)  # frees the text
    for cell, line in first_cells.items():
        if sheet.may_have_summaries and _TOTALS.fullmatch(column_key(cell)):
            raise FormatError(f"{table.place(line)}: it is a row of totals, marked {cell!r}. Remove it.")
    if uneven:
        line, count = uneven
        cause = "Does a number have a thousands mark?" if count > width else "Was the file cut short? Remove the line."
        raise FormatError(f"{table.place(line)}: {counted(count, 'cell')}, where the header has {width}. {cause}")
    return table


def _rows(sheet: Sheet, skipped: int, delimiter: str, most_cells: int) -> Iterator[tuple[int, list[str]]]:
    """Those below the header, each with its last line's number.

    pandas' C engine would take a missing cell for an empty one, and pass over a stray quotation mark.
    """

    def from_header() -> Iterator[str]:  # a title may have a stray quotation mark
        return itertools.islice(map(re.Match.group, re.finditer(r".*\n|.+", sheet.text)), skipped, None)

    reader = csv.reader(from_header(), delimiter=delimiter, skipinitialspace=True, strict=True)
    header_line, cause = sheet.first_line + skipped, ""
    try:
        next(reader)
        for number, row in enumerate(reader, skipped + 2):
            if len(row) > most_cells:
                cause = cause or f"Expected {most_cells} fields in line {number}, saw {len(row)}"
            yield header_line - 1 + reader.line_num, row
    except csv.Error as error:
        cause = str(error)
    if cause:
        lines = enumerate(from_header(), header_line)
        place = next((f", line {number}" for number, line in lines if line.count('"') % 2), "")
        raise FormatError(f"{sheet.name}{place}: {cause}. Was the file cut short or edited?")


def csv_text(table: pd.DataFrame) -> str:
    """With a byte-order mark, by which Excel knows UTF-8. Text that a spreadsheet would run gets a leading quote."""

    def inert(cell: Any) -> Any:
        return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell

    safe = pd.DataFrame(
        [list(map(inert, row)) for row in table.to_numpy(object)], columns=list(map(inert, table)), dtype=object
    )
    return "\ufeff" + safe.to_csv(index=False, lineterminator="\r\n")
