"""Tables as tools and spreadsheets save them."""

import csv
import io
import re
import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from ascend_lab.errors import FormatError
from ascend_lab.formats.sheets.sources import Sheet, TableSource, sheets_of
from ascend_lab.kernels.readers.sheets import whole_in

_HEADER_WITHIN_LINES = 30
_SPARE_COLUMNS = 16  # for delimiters after a row's last cell
_TOTALS = re.compile(r"((grand|sub)_?)?totals?|sum|average|avg|[合总小]计|汇总|平均值?")
_FORMULA_START = re.compile(r"(?:^|(?<=[;\t]))(?=\s*[-=+@])")  # some locales cut a line at semicolons
_MISSING = ("", "N/A", "NA", "n/a", "na")


def column_key(header: str) -> str:
    """ "Start Time(us)" is start_time_us, however it is spaced or cased."""
    plain = unicodedata.normalize("NFKC", header).lower().replace("\u03bc", "u")
    return re.sub(r"[\W_]+", "_", plain).strip("_")


@dataclass(frozen=True)
class CellTable:
    """Cells as text, by `column_key` and by line number. A column with no header has a key such as _0."""

    sheet: Sheet
    cells: pd.DataFrame
    delimiter: str

    def place(self, line: Any) -> str:
        return f"{self.sheet.name}, {self.sheet.line_word} {line}"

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
        if self.delimiter == ";" and text.str.fullmatch(r"|\d{1,3}|[1-9]\d{0,2}\.\d{3}").all():
            has_point = text.str.contains(".", regex=False)
            if has_point.any() and text[~has_point].any():
                self.refuse(has_point.idxmax(), keys, "may have a thousands mark. Write a decimal comma, or no mark")
        if self.delimiter == "," or "," not in (joined := "".join(text)):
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
        text = self.decimals(*keys)
        numbers = pd.to_numeric(text, errors="coerce").astype(float)
        if (wrong := ~(numbers.abs() < np.inf) & (text != "")).any():
            self.refuse(wrong.idxmax(), keys, "is not a plain number")
        return numbers

    def wholes(self, *keys: str) -> "pd.Series[int]":
        numbers = self.text(*keys).map(whole_in)
        if (wrong := numbers.isna()).any():
            self.refuse(wrong.idxmax(), keys, "is not a plain whole number. Write only its digits")
        return numbers

    def refuse(self, line: Any, keys: Sequence[str], cause: str) -> NoReturn:
        key = self.find(*keys)
        raise FormatError(f"{self.place(line)}: {key} is {self.cells.loc[line, key]!r:.60}, which {cause}.")


def read_table(source: TableSource, kind: str, *required: Collection[str]) -> CellTable:
    return table_in(sheets_of(source), kind, *required)


def table_in(sheets: Sequence[Sheet], kind: str, *required: Collection[str]) -> CellTable:
    """The header has one key from each of the `required` groups."""
    found = [(sheet, *header) for sheet in sheets if (header := find_header(sheet, *required))]
    if not found:
        wanted = " and ".join(" or ".join(list(group)[:4]) for group in required)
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
    rows = _rows(sheet, skipped, delimiter, len(header) + _SPARE_COLUMNS)
    first_cells = pd.Series(
        [next(filter(str.strip, row), "") for row in rows.fillna("").to_numpy()], rows.index, object
    )
    rows = rows[first_cells != ""]
    if rows.empty:
        raise FormatError(f"{sheet.name} has a header and no rows.")
    keys = [key or f"_{index}" for index, key in enumerate(header)]
    table = CellTable(sheet, rows.iloc[:, : len(keys)].fillna("").set_axis(keys, axis=1), delimiter)
    for line, cell in first_cells.drop_duplicates().items():
        if sheet.may_have_summaries and _TOTALS.fullmatch(column_key(cell)):
            raise FormatError(f"{table.place(line)}: it is a row of totals, marked {cell!r}. Remove it.")
    surplus = rows.iloc[:, len(header) :].dropna(axis=1, how="all").fillna("").map(str.strip) != ""
    if (wrong := rows[width - 1].isna() | surplus.any(axis=1)).any():
        raise FormatError(
            f"{table.place(wrong.idxmax())}: {rows[wrong].iloc[0].count()} cells, where the header has {width}. "
            "Was the file cut short or edited? Does a number have a thousands mark?"
        )
    return table


def _rows(sheet: Sheet, skipped: int, delimiter: str, columns: int) -> pd.DataFrame:
    """Those below the header, by line number. Only pandas' Python engine tells a missing cell from an empty one."""
    from_header = sheet.text.split("\n", skipped)[-1]
    try:
        rows = pd.read_csv(
            io.StringIO("\n" * skipped + from_header),  # a title may have a stray quotation mark
            sep=delimiter,
            names=range(columns),
            dtype=object,
            keep_default_na=False,
            skip_blank_lines=False,
            skipinitialspace=True,
            engine="python",
        )
    except pd.errors.ParserError as error:
        lines = enumerate(from_header.split("\n"), sheet.first_line + skipped)
        place = next((f", line {number}" for number, line in lines if line.count('"') % 2), "")
        raise FormatError(f"{sheet.name}{place}: {error}. Was the file cut short or edited?") from None
    heights = [1 + "".join(row).count("\n") for row in rows.fillna("").to_numpy()]  # a cell may hold several lines
    return rows.set_axis((sheet.first_line - 1 + np.cumsum(heights)).tolist()).iloc[skipped + 1 :]


def csv_text(table: pd.DataFrame) -> str:
    """With a byte-order mark, by which Excel knows UTF-8. Text that a spreadsheet would run gets a leading quote."""

    def inert(cell: Any) -> Any:
        return _FORMULA_START.sub("'", cell) if isinstance(cell, str) else cell

    safe = pd.DataFrame(
        [list(map(inert, row)) for row in table.to_numpy(object)], columns=list(map(inert, table)), dtype=object
    )
    return "\ufeff" + safe.to_csv(index=False, lineterminator="\r\n")
