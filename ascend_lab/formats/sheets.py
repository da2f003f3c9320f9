"""Users' spreadsheets: request lengths, conv3d layers and measured times."""

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Any

from ascend_lab.analysis.measurement import Measurement
from ascend_lab.analysis.tilings import kernel_for, plan
from ascend_lab.analysis.workload import Workload
from ascend_lab.arguments import one_of
from ascend_lab.documents import reading
from ascend_lab.errors import FormatError
from ascend_lab.files import FilePath, as_path
from ascend_lab.formats import sheet_rows
from ascend_lab.formats.sheet_rows import Row
from ascend_lab.formats.tables import Table, column_key, read_column, read_table
from ascend_lab.hardware import Chip
from ascend_lab.kernels.protocol import Problem
from ascend_lab.warning import warn
from ascend_lab.workloads import presets

# The last two are the names in the Azure and Vidur traces.
_LENGTHS = (
    *("prompt_length", "prompt_len", "prompt_tokens", "input_length", "input_len", "input_tokens"),
    *("seq_len", "length", "len", "tokens", "长度", "输入长度", "contexttokens", "num_prefill_tokens"),
)
_MICROSECONDS = {
    f"{name}_{unit}": factor
    for name in ("time", "duration")
    for unit, factor in (("ns", 1e-3), ("us", 1), ("ms", 1e3), ("s", 1e6))
}
_REMARKS = ("id", "note", "notes", "comment", "source", "备注")
_NAMES = ("name", "layer", "problem", "preset")


def read_lengths(path: FilePath, column: str | None = None) -> list[int]:
    """Request lengths in tokens, for `workloads.traffic(prompts=...)` or `seq_lens`.

    The file is one column of numbers, or a table with a column such as `prompt_len` or `length`; or name the `column`.
    """
    path, keys = as_path(path), _LENGTHS if column is None else (column_key(str(column)),)
    table = (read_column(path, "length") if column is None else None) or read_table(path, "a table of lengths", keys)
    if len(found := [key for key in keys if key in table.cells]) > 1:
        raise FormatError(f"{path} has the columns {' and '.join(found)}. Say which holds the lengths with column=.")
    lengths = table.wholes(*keys)
    if (wrong := lengths < 1).any():
        table.refuse(wrong.idxmax(), keys, "is no length")
    if len(lengths) > 2 and 2 * lengths[last := lengths.index[-1]] == lengths.sum():
        blank = table.cells.map(str.strip) == ""
        if (blank.loc[last] & (blank.sum() == 1)).any():
            table.refuse(last, keys, "looks like a total. Remove that row")
    return list(lengths.tolist())


def read_layers(path: FilePath) -> Workload:
    """Conv3d layers, one a row: n, cin, d, h, w, cout and kernel; if you like, name, calls, stride and so on."""
    table = read_table(as_path(path), "a table of conv3d layers", sheet_rows.OUT_CHANNELS)
    _refuse_near_misses(table, {*sheet_rows.CONV3D_COLUMNS, *_NAMES, "calls"})
    layers = []
    for row in sheet_rows.rows(table):
        with reading(row.place):
            layers.append(
                (row.first(*_NAMES) or f"line {row.line}", sheet_rows.conv3d(row), row.whole("calls", default=1))
            )
            Workload.of([layers[-1][1:]])
    names, problems, calls = zip(*layers, strict=True)
    return Workload(problems, names, calls)


def read_times(path: FilePath, chip: Chip | str, problems: Any = None) -> list[Measurement]:
    """Measured times, for `calibrate`. The time's column names its unit, as in `time_us` or `Duration (ms)`.

    A row's problem is given by its shape, or by the name of a preset or of one of `problems`. Columns named as tiling
    fields are pinned on the vendor's tiling for `chip`.
    """
    table = read_table(as_path(path), "a table of times", [*_MICROSECONDS, "time", "duration"])
    if len(keys := [key for key in _MICROSECONDS if key in table.cells]) != 1:
        raise FormatError(f"{table.path} needs exactly one column of times with its unit, such as time_us or time_ms.")
    own, chip, times = Workload.of(problems or []), Chip.load(chip), table.numbers(*keys) * _MICROSECONDS[keys[0]]
    known = {*sheet_rows.CONV3D_COLUMNS, *sheet_rows.CAUSAL_COLUMNS, *_NAMES, *keys, "l2", "host_timed"}
    measurements = []
    for row in sheet_rows.rows(table):
        with reading(row.place):
            problem = _problem(row, own)
            columns = _tiling_columns(problem, chip)
            pins: dict[str, Any] = {
                name: row.whole_or_flag(*spellings) for name, spellings in columns.items() if row.text(*spellings)
            }
            known.update(*columns.values())
            sheet_rows.require_whole_in(row, problem)
            measurements.append(
                Measurement(
                    problem,
                    float(times[row.line]),
                    plan(problem, chip, **pins) if pins else None,
                    l2=row.text("l2").lower() or None,  # type: ignore[arg-type]
                    host_timed=row.flag("host_timed", default=False),
                    name=row.first(*_NAMES),
                )
            )
    _refuse_near_misses(table, known)
    return measurements


def _problem(row: Row, own: Workload) -> Problem:
    if row.text(*sheet_rows.OUT_CHANNELS):
        return sheet_rows.conv3d(row)
    if row.text("dim"):
        return sheet_rows.causal_conv1d(row)
    if not (name := row.first(*_NAMES)):
        raise FormatError("It needs a problem's name, or a shape: cout for conv3d, or dim for the causal conv.")
    return (
        own[name] if name in own.names else presets.get(one_of("problem", name.lower(), [*own.names, *presets.names()]))
    )


def _tiling_columns(problem: Problem, chip: Chip) -> Mapping[str, tuple[str, str]]:
    kernel = kernel_for(problem, chip)
    fields = kernel.tiling_type.fields()
    return {name: (name, column_key(fields[name].metadata["vendor_name"])) for name in kernel.fields}


def _refuse_near_misses(table: Table, known: Collection[str]) -> None:
    """Other columns are the user's notes, but a misspelt one would silently leave its default."""
    spellings = {key.replace("_", ""): key for key in known}
    for key in map(str, table.cells):
        bare = key.replace("_", "")
        near = difflib.get_close_matches(bare, spellings, 1, 0.8)
        if near and bare not in spellings and len(bare) > 3 and not re.match(r"out(put)?[dhw]+$|outputshape", bare):
            raise FormatError(
                f"{table.path} has a column {key!r}. Did you mean {spellings[near[0]]!r}? If not, rename it."
            )
    if unused := [str(key) for key in table.cells if str(key).replace("_", "") not in (*spellings, *_REMARKS)]:
        warn(f"{table.path}: these columns were not used: {', '.join(unused)}.", stacklevel=3)
