"""A table's rows, each checked for what a spreadsheet may have done to it."""

import itertools
import re
from collections.abc import Iterator

from ascend_lab._util.arguments import dtype_name
from ascend_lab.errors import FormatError
from ascend_lab.formats.sheets.tables import CellTable, column_key
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.readers.sheets import DTYPE, SheetReader, SheetRow, bare

CALLS = ("calls", "count", "调用次数", "次数", "数量")
NAMES = ("name", "layer", "problem", "preset", "layer_name", "op_name", "名称", "层", "层名", "层名称", "算子名称")
REMARKS = ("id", "note", "notes", "comment", "source", "备注", "说明", "序号", "编号")
_SUMMARY = re.compile(
    r"((grand|sub)_?)?(totals?|sum|overall|average|avg|mean|median|std|stdev|stddev|min|max|minimum|maximum)"
    r"(_(input|prompt|seq|len|length|tokens|time|value))*|(total|average)_\w{1,12}|all|count|p(50|75|90|95|99|99_?9)"
    r"|gesamt\w*|summe|mittelwert|durchschnitt|somme|moyenne"
    r"|(全部|总)?([合总總小共累][计計]|[汇匯][总總]|总[和数]|求和|平均|均值|中位数|标准差|最[大小长短高低])"
    r"(值|数|输入|请求|序列|长度|耗时|时间|时延|_?tokens?)*"
)


def sheet_readers() -> list[SheetReader]:
    """A row that fits two goes to the first. That is the one with more columns, since `dim` may be a layer's note."""
    readers = [each.sheet for each in registry.registrations() if each.sheet]
    return sorted(readers, key=lambda reader: -len(reader.columns))


def problem_columns() -> set[str]:
    return {key for reader in sheet_readers() for key in reader.columns}


def rows(table: CellTable) -> Iterator[SheetRow]:
    refuse_summaries(table)
    _refuse_merged_headers(table)
    columns = {str(key): table.text(str(key)) for key in table.cells if not str(key).startswith("_")}
    last: dict[str, str] = {}
    kinds = {bare(key) for reader in sheet_readers() for key in reader.marks}  # empty in every row of another kind
    for line in table.cells.index:
        cells = {key: column[line] for key, column in columns.items()}
        empty = [key for key in cells if table.sheet.hides_merges and not str(table.cells.at[line, key]).strip()]
        yield SheetRow(table.place(line), line, cells, {key: last[key] for key in empty if last.get(key)})
        last |= {key: cell for key, cell in cells.items() if key not in empty and bare(key) not in kinds}


def _refuse_merged_headers(table: CellTable) -> None:
    """A header that was merged over D, H and W is saved above the first of them alone."""
    known = set(map(bare, problem_columns()))
    for named, key in itertools.pairwise(map(str, table.cells)):
        if bare(named) in known and key.startswith("_") and (is_number := table.text(key).str.match(r"\d")).any():
            raise FormatError(
                f"{table.place(is_number.idxmax())}: The column after {named} has numbers, but no header. "
                "Give each column its own header, such as kernel_d, kernel_h and kernel_w."
            )


def refuse_summaries(table: CellTable) -> None:
    """After the first column, a word that is in several rows is data, such as a request's priority "max"."""
    for index, key in enumerate(map(str, table.cells) if table.sheet.may_have_summaries else ()):
        for line, cell in table.text(key).drop_duplicates(keep=False if index else "first").items():
            if len(cell) < 30 and _SUMMARY.fullmatch(column_key(cell)):
                raise FormatError(
                    f"{table.place(line)}: {cell!r} marks a row of totals or statistics. Remove the row. "
                    "If it is real data, change that word."
                )


def require_whole_in(row: SheetRow, problem: Problem) -> None:
    """Refuses a row that says more about its problem than was taken from it."""
    dtype = next(iter((problem.inputs | problem.outputs).values())).dtype
    if (text := row.text(*DTYPE)) and dtype_name(text) != dtype:
        raise FormatError(f"Its dtype would be ignored, as the problem that it names is {dtype}. Give the whole shape.")
    own_reader = next((each.sheet for each in registry.registrations(problem.kind) if each.sheet), None)
    row.require_read(own_reader.columns if own_reader else problem_columns())
