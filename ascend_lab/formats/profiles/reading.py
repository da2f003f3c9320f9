"""`read_profile`: the output of torch_npu's profiler, `msprof` and `msprof op`."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ascend_lab._util.files import FilePath, as_path
from ascend_lab.errors import FormatError
from ascend_lab.formats.profiles import counters
from ascend_lab.formats.sheets.tables import CellTable, read_table

_NAME, _TIME = ("name", "op_name"), ("duration_us", "task_duration_us")
_START, _BLOCKS = ("start_time_us", "task_start_time_us"), ("block_dim", "block_num")
_BASIC_INFO, _PER_CORE = "OpBasicInfo", "PipeUtilization"
_FOLDER_DEPTH = 5
_DTYPES = {"float": "float32", "bf16": "bfloat16", "double": "float64", "undefined": ""}


def read_profile(path: FilePath | pd.DataFrame) -> pd.DataFrame:
    """One row for each launch in a `kernel_details.csv`, an `op_summary_*.csv` or an `msprof op` folder.

    A folder that holds one of them will do, or such a CSV as a DataFrame.
    `time_us` is the task's duration. Counters keep the profiler's names;
    those of an unused core are NaN, as are impossible ones, which `dropped` lists. `msprof op` adds `per_core`.
    """
    sources = [path] if isinstance(path, pd.DataFrame) else _files(as_path(path))
    profile = pd.concat([_launches(source) for source in sources], ignore_index=True)
    profile.insert(4, "start_us", ((profile["start_ns"] - profile["start_ns"].min()) / 1000).astype(float))
    return profile


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path.with_name(path.name.replace(_PER_CORE, _BASIC_INFO))]
    for depth in range(_FOLDER_DEPTH):
        launches, details, summaries = (
            sorted(path.glob("*/" * depth + f"{stem}*.csv")) for stem in (_BASIC_INFO, "kernel_details", "op_summary")
        )
        profiles = launches[:1] + (details or summaries)  # torch_npu makes its details from the summary
        if len(profiles) > 1:
            names = ", ".join(str(file.relative_to(path)) for file in profiles[:8])
            raise FormatError(f"{path} holds {len(profiles)} profiles. Name the one to read: {names}.")
        if profiles:
            return launches or profiles
    raise FormatError(f"{path} holds no kernel_details.csv, op_summary_*.csv or {_BASIC_INFO}.csv.")


def _launches(path: Path | pd.DataFrame) -> pd.DataFrame:
    table = read_table(path, "a kernel profile", _NAME, _TIME)
    names, time_us, blocks = table.text(*_NAME), table.numbers(*_TIME), table.numbers(*_BLOCKS)
    if (wrong := names == "").any():
        table.refuse(wrong.idxmax(), _NAME, "is no kernel's name. Remove any row of totals")
    if (wrong := ~(time_us >= 0)).any():
        table.refuse(wrong.idxmax(), _TIME, "is no duration. Remove the row, or fill in its time")
    if (wrong := blocks.notna() & ~(blocks.between(0, 2**31) & (blocks % 1 == 0))).any():
        table.refuse(wrong.idxmax(), _BLOCKS, "is no count of blocks")
    types, core_kinds = table.text("type", "op_type"), table.text("accelerator_core", "task_type")
    if table.find("current_freq"):  # msprof op's "Op Type" is the kind of core
        types, core_kinds = core_kinds, types
    untyped = names[types == ""]
    types[untyped.index] = untyped.map({name: _type_of(name) for name in set(untyped)})
    launches = pd.DataFrame(
        {
            "name": names.astype(str),
            "time_us": time_us,
            "op_type": types.astype(str),
            "core_kind": core_kinds.astype(str),
            "start_ns": _start_ns(table),
            "wait_us": table.numbers("wait_time_us", "task_wait_time_us"),
            "block_dim": blocks.where(blocks > 0).astype("Int64"),
            "hf32": table.convert(["hf32_eligible"], lambda text: text.str.upper() == "YES"),
        }
        | {name: values for side in ("input", "output") for name, values in _tensors(table, side).items()}
    )
    per_core = path.with_name(path.name.replace(_BASIC_INFO, _PER_CORE)) if isinstance(path, Path) else None
    if per_core and per_core != path and per_core.exists():
        if len(launches) > 1:
            raise FormatError(f"{path} lists {len(launches)} launches, but {per_core.name} can describe only one.")
        cores = counters.read_per_core(per_core, time_us.iloc[0])
        measured = counters.mean_of_cores(cores).set_axis(launches.index)
        measured["per_core"] = pd.Series(
            [tuple(cores.drop(columns="dropped").to_dict("records"))], launches.index, object
        )
    else:
        measured = counters.read_counters(table, time_us)
    clock_mhz = table.numbers("current_freq").fillna(counters.clock_mhz(measured, blocks, "per_core" in measured))
    return launches.assign(clock_mhz=clock_mhz).join(measured)


def _type_of(name: str) -> str:
    """The shallow levels give no type, but most names hold it: aclnnRelu_ReluAiCore_Relu, trans_Cast_3, Conv2D1."""
    found = re.fullmatch(r"aclnn\w*_([A-Za-z0-9]+)|trans_([A-Za-z]+)_\d+|([A-Z][A-Za-z0-9]*?(?:V\d)?)\d*", name)
    return found.group(found.lastindex or 0) if found else ""


def _start_ns(table: CellTable) -> "pd.Series[Any]":
    """Timestamps have more digits than a float keeps."""
    decimals = table.decimals(*_START).tolist()
    if (wrong := table.numbers_in(decimals, _START).abs() > 9e15).any():
        table.refuse(wrong.idxmax(), _START, "is past any clock")
    # A spreadsheet saves them as 1.70001E+15, which no longer tells the launches apart.
    decimals = ["" if "E+" in text and int(Decimal(text).as_tuple().exponent) > 0 else text for text in decimals]
    starts = np.fromiter((int(Decimal(text) * 1000) if text else 0 for text in decimals), np.int64)
    return pd.Series(starts, table.lines, "Int64").where(np.fromiter(map(bool, decimals), bool))


def _tensors(table: CellTable, side: str) -> dict[str, "pd.Series[Any]"]:
    """A tuple for each launch, or None. A scalar's shape is (), and an absent tensor's dtype is empty."""

    def column(key: str, piece: Any) -> "pd.Series[Any]":
        def as_tuples(text: "pd.Series[Any]") -> "pd.Series[Any]":
            parsed = []
            for line, cell in text.items():
                try:
                    parsed.append(tuple(piece(each.strip()) for each in cell.strip('"').split(";")) if cell else None)
                except ValueError:
                    table.refuse(line, [key], "is not a list of shapes")
            return pd.Series(parsed, text.index, object)

        return table.convert([key], as_tuples)

    return {
        f"{side}_shapes": column(f"{side}_shapes", lambda text: tuple(map(int, text.split(","))) if text else ()),
        f"{side}_dtypes": column(f"{side}_data_types", _dtype),
        f"{side}_formats": column(f"{side}_formats", lambda text: text.upper().removeprefix("FORMAT_")),
    }


def _dtype(text: str) -> str:
    name = text.lower().removeprefix("dt_")
    return "unknown" if name.isdigit() else _DTYPES.get(name, name)
