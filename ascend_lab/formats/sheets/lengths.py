"""`read_lengths`: request lengths from a table, a histogram or a bare list."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ascend_lab._util.warning import warn
from ascend_lab.errors import FormatError
from ascend_lab.formats.sheets.rows import refuse_summaries
from ascend_lab.formats.sheets.sources import Sheet, TableSource, sheets_of
from ascend_lab.formats.sheets.tables import CellTable, column_key, find_header, table_in
from ascend_lab.kernels.readers.sheets import whole_in

_NAMES = (
    *("prompt_len", "input_tokens", "length", "长度", "prompt_length", "prompt_tokens", "input_length", "input_len"),
    *("seq_len", "seq_lens", "seq_length", "sequence_length", "len", "tokens", "num_tokens", "isl", "token_数"),
    *("context_tokens", "num_prefill_tokens", "request_tokens", "num_prompt_tokens", "num_input_tokens"),
    *(
        f"{what}_{measure}"
        for what in ("输入", "请求", "序列", "输入序列", "提示", "提示词", "上下文", "prompt")
        for measure in ("长度", "token_数", "token_数量", "token_长度", "tokens_数", "token", "tokens", "词元数")
    ),
)
_SPELLINGS = (*_NAMES, *(name.replace("_", "") for name in _NAMES))
_LENGTHS = [f"{name}{unit}" for unit in ("", "_tokens", "_token", "_个") for name in _SPELLINGS]
_COUNT = re.compile(
    r"((n|num|number|no|total)_?(of_)?)?((req|request|sample|prompt|occurrence)s?_?(count|cnt|num)?)"
    r"|counts?|cnt|freq|frequency|times|(请求|样本|出现)?(数量|数目|[次个条频]数|频次)|(请求|样本)[数量]"
)
_SHARE = re.compile(
    r"weight|share|percent(age)?|pct|prob(ability)?|proportion|ratio|fraction|占比|比例|权重|频率|概率|百分比"
)
_NOT_PROMPTS = re.compile(
    r"output|reply|completion|generat|response|answer|decode|new_?tokens|max_?tokens|total|latency|duration|timestamp|ttft"
    r"|tpot|(^|_)(out|gen|osl|id|index|time|ms|us)($|_)|输出|生成|回复|回答|解码|耗时|时延|延迟|时间|[序编]号"
)
# Also a number with a mark or a unit, and a lost one. None of them may pass for a header, and be dropped.
_VALUE = re.compile(r"(?i)(about |approx\.? |大?约|\W{0,2})\d[\d.,\s]*(e[-+]?\d+|[^\d_]{0,8})|n/?a|nan|-?inf|#.*[!?A]")
_MOST_REQUESTS = 10**7


def read_lengths(path: TableSource, column: str | None = None) -> list[int]:
    """Request lengths in tokens, for `workloads.traffic(prompts=...)` or `seq_lens`.

    `path` is a CSV, .xlsx or JSON lines file, or a DataFrame. It has one column of numbers, or a column such as
    `prompt_len` or `length`; or name the `column`. A column such as `count` repeats each length.
    """
    sheets, keys = sheets_of(path), _LENGTHS if column is None else [column_key(str(column))]
    is_bare = column is None and not any(find_header(sheet, keys) for sheet in sheets)
    table = (_bare_column(sheets) if is_bare else None) or table_in(sheets, "a table of lengths", keys)
    key, *others = [str(key) for key in table.cells if key in keys]
    if others:
        raise FormatError(
            f"{table.sheet.name} has the columns {key} and {others[0]}. Say which holds the lengths with column=."
        )
    refuse_summaries(table)
    lengths = table.wholes(key)
    if (wrong := lengths < 1).any():
        table.refuse(wrong.idxmax(), [key], "is no length. Remove that row")
    _refuse_unmarked_summary(table, key, lengths)
    return list(np.repeat(lengths.to_numpy(), _counts(table, key)).tolist())


def _bare_column(sheets: Sequence[Sheet]) -> CellTable | None:
    """One column of numbers below any lines of text; or None for anything else."""
    sheet = sheets[0]
    lines = pd.Series(sheet.text.split("\n"), dtype=object).str.rstrip(",;\t\r ").str.strip('" ')
    lines = lines.set_axis(lines.index + sheet.first_line)[(lines != "").to_numpy()]
    is_value = lines.map(_VALUE.fullmatch).notna()
    heading = "".join(lines[~is_value.cummax()].iloc[-1:])
    if len(sheets) > 1 or not is_value.any() or re.search(r"[,;\t]", heading):
        return None
    values = lines.loc[is_value.idxmax() :]
    table = CellTable(sheet, values.index, {"length": values.tolist()}, ",")
    if heading:
        place = table.place(lines[lines == heading].index[-1])
        if _NOT_PROMPTS.search(key := column_key(heading)) or _COUNT.fullmatch(key):
            raise FormatError(
                f"{place}: The only column is {heading!r:.60}, which does not name the lengths of prompts. "
                f"To read it anyway, pass column={heading!r:.60}."
            )
        table.wholes("length")  # a refusal needs no warning before it
        warn(
            f"{place}: Took the numbers below {heading!r:.60} as lengths. If so, name the column length.", stacklevel=3
        )
    return table


def _refuse_unmarked_summary(table: CellTable, key: str, lengths: "pd.Series[int]") -> None:
    """A last row with a label that we do not know, or with none."""
    if len(lengths) < 3:
        return
    first = str(table.cells.columns[0])
    is_numbered = pd.to_numeric(table.text(first).str.replace(",", "."), errors="coerce").notna()
    if is_numbered.iloc[:2].all() and is_numbered.is_monotonic_decreasing and table.text(first)[~is_numbered].any():
        table.refuse(
            is_numbered.idxmin(), [first], "is no number like those above it. If the row is a summary, remove it"
        )
    last, above, blank = lengths.index[-1], lengths.iloc[:-1], table.cells.map(str.strip) == ""
    if lengths[last] in (above.sum(), round(above.mean())) and (blank.loc[last] & (blank.sum() == 1)).any():
        table.refuse(last, [key], "looks like a total or an average. Remove that row, or fill its empty cells")


def _may_be_counts(table: CellTable, key: str) -> bool:
    """Whole numbers that are neither known by their name nor the rows' own numbers."""
    numbers = table.text(key).map(whole_in)
    if _NOT_PROMPTS.search(key) or numbers.isna().any():
        return False
    return not (key == table.cells.columns[0] and numbers.is_unique) and not (numbers == 1).all()


def _counts(table: CellTable, length_key: str) -> list[int]:
    """How many requests each row stands for."""
    others = [str(key) for key in table.cells if key != length_key]
    # `prompt` and `request` alone hold a text or an id.
    keys = [key for key in others if _COUNT.fullmatch(key) and key not in ("prompt", "request", "req", "sample")]
    if len(keys) > 1:
        raise FormatError(f"{table.sheet.name} has the columns {' and '.join(keys)}. Keep one count of requests.")
    if not keys:
        shares = [key for key in others if _SHARE.fullmatch(key)]
        if shares and table.cells[length_key].is_unique:
            table.refuse(table.cells.index[0], shares, "would be ignored. Give whole numbers in a column named count")
        if len(others) == 1 and table.cells[length_key].is_unique and _may_be_counts(table, others[0]):
            raise FormatError(
                f"{table.sheet.name}: Its other column may be a count of the requests that have each length. "
                "If it is, name it count. If it is not, remove it."
            )
        return [1] * len(table.cells)
    counts = table.wholes(*keys)
    if (wrong := (counts < 0) | (counts.cumsum() > _MOST_REQUESTS)).any():
        table.refuse(
            wrong.idxmax(), keys, f"is out of range. Use counts from 0, with a sum of at most {_MOST_REQUESTS}"
        )
    if not counts.any():
        raise FormatError(f"{table.sheet.name} has no requests: every {keys[0]} is 0.")
    return counts.tolist()
