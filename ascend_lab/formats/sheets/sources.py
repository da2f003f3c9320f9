"""A table in any form as CSV text, so that one parser reads them all."""

import io
import json
import re
import warnings
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd

from ascend_lab._util.files import FilePath, as_path, read_bytes, read_text
from ascend_lab.errors import FormatError

TableSource: TypeAlias = "FilePath | pd.DataFrame | pd.Series[Any]"

WORKBOOK_SUFFIXES = (".xlsx", ".xlsm")
_MOST_BYTES = 2**28
_OVER_A_COLUMN = re.compile(r"=(SUM|AVERAGE|MEDIAN|MAX|MIN|SUBTOTAL)\((\d+,)?([A-Z]+)\d+:\3\d+\)$")


class Sheet(NamedTuple):
    """`first_line` numbers the text as the user sees it. `hides_merges`: an empty cell may once have been merged.

    No cell has a carriage return.
    """

    name: str
    text: str
    line_word: str = "line"
    first_line: int = 1
    hides_merges: bool = True
    may_have_summaries: bool = True


def sheets_of(source: TableSource) -> list[Sheet]:
    """Only a workbook has more than one."""
    if isinstance(source, pd.DataFrame | pd.Series):
        frame = pd.DataFrame(source)
        has_labels = any(frame.index.names) or not pd.api.types.is_numeric_dtype(frame.index)
        header = [  # pandas makes up 0 and "Unnamed: 6" for a column that has no name
            name if isinstance(name, str) and not name.startswith("Unnamed: ") else "" for name in frame.columns
        ]
        text = frame.map(_one_line).to_csv(header=header or True, index=has_labels, lineterminator="\n")
        return [Sheet("The DataFrame", text.replace("\r", " "), "row", first_line=-1)]
    path = as_path(source)
    if path.suffix.lower() in WORKBOOK_SUFFIXES:
        return _workbook(path)
    if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".et", ".numbers"):
        raise FormatError(f"{path} is in a format that is not read. Save it as .xlsx or .csv.")
    text = read_text(path, _MOST_BYTES)
    return [_json_lines(path, text) if re.match(r"[\s\[]*\{", text) else Sheet(str(path), text)]


def _json_lines(path: Path, text: str) -> Sheet:
    records = []
    for number, line in enumerate(text.split("\n"), 1):
        try:
            pairs = json.loads(line.strip() or "{}").items()
        except (ValueError, RecursionError, AttributeError):
            raise FormatError(
                f"{path}, line {number}: {line!r:.60} is no whole JSON object. Put one on each line, "
                "or pass the result of pandas.read_json."
            ) from None
        records.append({key: _one_line(value) for key, value in pairs})
    # The empty first column keeps a lone key from passing for a bare list of numbers.
    text = pd.DataFrame(records, [""] * len(records)).to_csv()
    return Sheet(str(path), text, first_line=0, hides_merges=False, may_have_summaries=False)


def _workbook(path: Path) -> list[Sheet]:
    import openpyxl  # slow to import

    content, sheets = read_bytes(path, _MOST_BYTES), []
    try:
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles and charts
            results, typed = (openpyxl.load_workbook(io.BytesIO(content), data_only=each) for each in (True, False))
    except Exception as error:  # a damaged archive fails in many ways
        raise FormatError(f"{path} is not a whole .xlsx file: {error}. Save it again, with no password.") from None
    for sheet in results.worksheets:
        cells = np.array(list(sheet.values), object)
        formulas = np.array(list(typed[sheet.title].values), object)
        # One that was never computed must not pass for an empty cell, nor one over a whole column for data.
        is_summary = np.vectorize(lambda cell: bool(_OVER_A_COLUMN.match(str(cell))), [bool])(formulas)
        cells = np.where(pd.isna(cells) | is_summary, formulas, cells)
        for area in sheet.merged_cells.ranges:
            top, left = area.min_row - 1, area.min_col - 1
            cells[top : area.max_row, left : area.max_col] = cells[top, left]
        if sheet.sheet_state == "visible" and cells.size:
            text = pd.DataFrame(cells, dtype=object).map(_one_line).to_csv(header=False, index=False)
            sheets.append(Sheet(f"{path}, sheet {sheet.title!r}", text, "row", hides_merges=False))
    return sheets or [Sheet(str(path), "")]


def _one_line(value: Any) -> str:
    """Cut, since a trace may hold whole prompts and the parser limits a cell's size."""
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    return " ".join(str(value).split())[: 2**16]
