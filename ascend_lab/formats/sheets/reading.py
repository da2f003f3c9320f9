"""Users' spreadsheets: conv3d layers and measured times."""

import difflib
import re
from collections.abc import Collection, Mapping
from typing import Any

from ascend_lab._util.arguments import one_of
from ascend_lab._util.documents import reading
from ascend_lab._util.warning import warn
from ascend_lab.analysis.calibration.measurement import Measurement
from ascend_lab.analysis.tilings import kernel_for, plan
from ascend_lab.analysis.workload import Workload
from ascend_lab.errors import FormatError
from ascend_lab.formats.sheets.rows import CALLS, NAMES, REMARKS, problem_columns, require_whole_in, rows, sheet_readers
from ascend_lab.formats.sheets.sources import TableSource
from ascend_lab.formats.sheets.tables import CellTable, column_key, read_table
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.conv3d.readers.sheet import SHEET as LAYER_SHEET
from ascend_lab.kernels.readers.sheets import SheetRow, bare
from ascend_lab.workloads import presets

_TIMES = (
    *("time", "duration", "task_duration", "latency", "elapsed", "kernel_time"),
    *("耗时", "时间", "时长", "时延", "执行时间", "运行时间", "实测耗时", "平均耗时"),
)
_UNITS = {"us": 1, "ms": 1e3, "ns": 1e-3, "s": 1e6, "微秒": 1, "毫秒": 1e3, "纳秒": 1e-3, "秒": 1e6}
_MICROSECONDS = {f"{name}_{unit}": factor for name in _TIMES for unit, factor in _UNITS.items()}
_CHANGES_THE_LAYER = re.compile(r"stride|pad|dilat|group|步|填充|补|膨胀|空洞|扩张|分组")


def read_layers(path: TableSource) -> Workload:
    """Conv3d layers, one a row: n, cin, d, h, w, cout and kernel; if you like, name, calls, stride and so on.

    `path` is a CSV, .xlsx or JSON lines file, or a DataFrame.
    """
    table = read_table(path, "a table of conv3d layers", LAYER_SHEET.marks)
    _refuse_near_misses(table, {*LAYER_SHEET.columns, *NAMES, *CALLS})
    layers = []
    for row in rows(table):
        with reading(row.place):
            layer = row.build(lambda each: (LAYER_SHEET.read(each), each.whole(*CALLS, default=1)))
            Workload.of([layer])
            layers.append((row.first(*NAMES) or f"{table.sheet.line_word} {row.line}", *layer))
    names, problems, calls = zip(*layers, strict=True)
    return Workload(problems, names, calls)


def read_times(path: TableSource, chip: Chip | str, problems: Any = None) -> list[Measurement]:
    """Measured times, for `calibrate`. The time's column names its unit, as in `time_us` or `Duration (ms)`.

    `path` is a CSV, .xlsx or JSON lines file, or a DataFrame. A row's problem is given by its shape, or by the name of
    a preset or of one of `problems`. Columns named as tiling fields are pinned on the vendor's tiling for `chip`.
    """
    table = read_table(path, "a table of times", [*_MICROSECONDS, *_TIMES])
    keys = [key for key in _MICROSECONDS if key in table.cells]
    if len(keys) != 1:
        raise FormatError(
            f"{table.sheet.name} needs exactly one column of times with its unit, such as time_us or time_ms."
        )
    own, chip, times = Workload.of(problems or []), Chip.load(chip), table.numbers(*keys) * _MICROSECONDS[keys[0]]
    known = {*problem_columns(), *NAMES, *keys, "l2", "host_timed"}
    measurements, unpinned = [], []
    for row in rows(table):
        with reading(row.place):
            problem, l2, host_timed = row.build(lambda each: _what_was_timed(each, own))
            columns, names_of = _tiling_columns(problem, chip), kernel_for(problem, chip).tiling_type.names_of
            pins: dict[str, Any] = {
                name: row.text(*spellings) if names_of(name) else row.whole_or_flag(*spellings)
                for name, spellings in columns.items()
                if row.text(*spellings)
            }
            known.update(*columns.values())
            fields = {bare(key) for spellings in columns.values() for key in spellings}
            unpinned += [(row, key) for key in row.above if bare(key) in fields]
            require_whole_in(row, problem)
            tiling = plan(problem, chip, **pins) if pins else None
            measurements.append(
                Measurement(
                    problem, float(times[row.line]), tiling, l2=l2, host_timed=host_timed, name=row.first(*NAMES)
                )
            )
    _refuse_near_misses(table, known)
    for row, key in unpinned[:1]:  # no refusal, since this is the usual way to write the vendor's row
        warn(
            f"{row.place}: Its {key} is empty, below {row.above[key]!r:.60}, so it follows the vendor's tiling. "
            "If the cell was merged, fill in the value. If not, write N/A.",
            stacklevel=2,
        )
    return measurements


def _what_was_timed(row: SheetRow, own: Workload) -> tuple[Problem, Any, bool]:
    return _problem(row, own), row.text("l2").lower() or None, row.flag("host_timed", default=False)


def _problem(row: SheetRow, own: Workload) -> Problem:
    for reader in sheet_readers():
        if row.text(*reader.marks):
            return reader.read(row)
    if not (name := row.first(*NAMES)):
        shapes = ", or ".join(f"{reader.marks[0]} for {reader.title}" for reader in sheet_readers())
        raise FormatError(f"It needs a problem's name, or a shape: {shapes}.")
    return (
        own[name] if name in own.names else presets.get(one_of("problem", name.lower(), [*own.names, *presets.names()]))
    )


def _tiling_columns(problem: Problem, chip: Chip) -> Mapping[str, tuple[str, str]]:
    kernel = kernel_for(problem, chip)
    fields = kernel.tiling_type.fields()
    return {name: (name, column_key(fields[name].metadata["vendor_name"] or name)) for name in kernel.fields}


def _refuse_near_misses(table: CellTable, known: Collection[str]) -> None:
    """Other columns are the user's notes, but a misspelt one would silently leave its default."""
    spellings, name = {bare(key): key for key in known}, table.sheet.name
    unused = [key for key in map(str, table.cells) if bare(key) not in (*spellings, *REMARKS) and key[0] != "_"]
    for key in unused:
        near = difflib.get_close_matches(bare(key), spellings, 1, 0.8)
        if near and len(bare(key)) > 3 and not re.match(r"out(put)?[dhw]+$|outputshape|输出(?!通道)", bare(key)):
            raise FormatError(f"{name} has a column {key!r}. Did you mean {spellings[near[0]]!r}? If not, rename it.")
        if _CHANGES_THE_LAYER.search(key) and (is_number := table.text(key).str.match(r"\W*\d")).any():
            table.refuse(
                is_number.idxmax(),
                [key],
                "would be ignored. Name the column stride, padding, dilation or groups. If it is a note, remove it",
            )
    if unused:
        warn(f"{name}: these columns were not used: {', '.join(unused)}.", stacklevel=3)
