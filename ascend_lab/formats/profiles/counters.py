"""A profile's hardware counters: cleaned, and as a measured load to set beside the predicted one."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ascend_lab.analysis.variables import variable
from ascend_lab.errors import ArgumentError
from ascend_lab.formats.sheets.tables import CellTable, read_table
from ascend_lab.hardware.catalogue import chip_names, figures

_PREFIXES = {"cube": "aic", "vector": "aiv"}
_PIPES = {"scalar": "S", "mte2": "MTE2", "mte1": "MTE1", "vec": "V", "mac": "M", "fixpipe": "FIX", "mte3": "MTE3"}
_OTHER_NAMES = {
    "aicore_time_us": "aic_time_us",
    "aic_cube_time_us": "aic_mac_time_us",
    "aic_cube_ratio": "aic_mac_ratio",
}
_ROUNDING = 1.01
_CLOCK_TOLERANCE = 0.02


def read_counters(table: CellTable, time_us: "pd.Series[float] | float") -> pd.DataFrame:
    """Every counter column, and `dropped`, which names those that cannot be true of so short a task."""
    keys = [key for key in table.columns if key.startswith(("aic", "aiv", "cube_utilization"))]
    counters = pd.DataFrame({_OTHER_NAMES.get(key, key): table.numbers(key) for key in keys}, table.lines, copy=False)
    impossible = pd.DataFrame(False, counters.index, counters.columns)
    for prefix in _PREFIXES.values():
        own = [key for key in counters.columns if key.startswith(f"{prefix}_")]
        times = [key for key in own if key.endswith("_time_us")]
        impossible[times] = counters[times].gt(time_us * _ROUNDING, axis=0) | (counters[times] < 0)
        if (core_time := f"{prefix}_time_us") in counters:
            # The cycles are the same wrong count, and every ratio was divided by it.
            impossible.loc[impossible[core_time], [key for key in own if key not in times]] = True
            counters.loc[counters[core_time] == 0, times] = np.nan  # --task-time=l0 keeps only ratios and cycles
        if f"{prefix}_total_cycles" in counters:
            counters.loc[counters[f"{prefix}_total_cycles"] == 0, own] = np.nan
    if "cube_utilization" in counters:
        impossible["cube_utilization"] = counters["cube_utilization"] > 100 * _ROUNDING
    impossible &= counters.notna()
    flags, names = impossible.to_numpy(bool), counters.columns.to_numpy()
    dropped, some = np.full(len(counters), "", object), flags.any(axis=1)
    dropped[some] = [", ".join(names[row]) for row in flags[some]]
    counters.mask(impossible, inplace=True)
    return counters.assign(dropped=dropped)


def clock_mhz(counters: pd.DataFrame, blocks: "pd.Series[float]", per_core: bool) -> "pd.Series[float]":
    """From the cycles of a launch on one kind of core, which are summed over its blocks.

    Unless the times were read `per_core`, they are a block's mean time multiplied by ⌈blocks / cores⌉.
    """
    known = counters.reindex(columns=["aic_total_cycles", "aiv_total_cycles", "aic_time_us", "aiv_time_us"])
    one_kind = known.iloc[:, :2].count(axis=1) == 1
    clock = (known.iloc[:, :2].max(axis=1) / known.iloc[:, 2:].max(axis=1) / blocks.where(blocks > 0)).where(one_kind)
    if not per_core:
        launches = clock.to_numpy(float), blocks.to_numpy(float)
        clock *= np.where(known["aic_total_cycles"].notna(), _rounds(*launches, "cube"), _rounds(*launches, "vector"))
    return clock.round()


def _rounds(mhz_if_one: NDArray[Any], blocks: NDArray[Any], core_kind: str) -> NDArray[Any]:
    """⌈blocks / cores⌉, or NaN if it is not known. A profile does not say how many cores the chip has.

    So each chip of the catalogue is tried, and the clock that follows must be possible.
    """
    chips = sorted(_cores_and_clocks(core_kind), reverse=True)  # so that a tie goes to the fewest rounds
    fastest = (1 + _CLOCK_TOLERANCE) * max(mhz for _, mhz in chips)
    fewest = most = nearest = np.full(len(blocks), np.nan)
    least_miss = np.full(len(blocks), np.inf)
    for cores, mhz in chips:
        rounds = np.ceil(blocks / cores)
        possible = np.where((rounds == 1) | (rounds * mhz_if_one <= fastest), rounds, np.nan)
        fewest, most = np.fmin(fewest, possible), np.fmax(most, possible)
        miss = np.abs(rounds * mhz_if_one / mhz - 1)
        nearest, least_miss = np.where(miss < least_miss, rounds, nearest), np.fmin(miss, least_miss)
    return np.where(fewest == most, fewest, np.where(least_miss <= _CLOCK_TOLERANCE, nearest, np.nan))


@functools.cache
def _cores_and_clocks(core_kind: str) -> set[tuple[int, float]]:
    """Of the chips whose cube and vector cores are separate, as only those have these counters."""
    chips = [figures(name)[0] for name in chip_names()]
    return {(chip[f"{core_kind}_cores"], chip["clock_mhz"]) for chip in chips if chip["arch"] in (2201, 3510)}


def read_per_core(path: Path, time_us: float) -> pd.DataFrame:
    """The counters of each core, under its `kind` and its number `core`."""
    table = read_table(path, "a table of cores", ["block_id"], ["sub_block_id"])
    parts, block = table.text("sub_block_id").str.lower().str.extract(r"^(cube|vector)(\d)$"), table.numbers("block_id")
    if (wrong := parts[0].isna()).any():
        table.refuse(wrong.idxmax(), ["sub_block_id"], "is not a core such as vector0 or cube0")
    if (wrong := ~(block.between(0, 2**16) & (block % 1 == 0))).any():
        table.refuse(wrong.idxmax(), ["block_id"], "is not a block's number")
    within = parts[1].astype(int)
    core = block.astype(int) * (within.groupby(parts[0]).transform("max") + 1) + within
    return pd.DataFrame({"kind": parts[0], "core": core}).join(read_counters(table, time_us))


def mean_of_cores(cores: pd.DataFrame) -> pd.DataFrame:
    """One row, as the other profilers give it: cycles are summed."""
    numbers = cores.drop(columns=["kind", "core", "dropped"])
    row = numbers.mean().where(~numbers.columns.str.endswith("_total_cycles"), numbers.sum(min_count=1))
    dropped = dict.fromkeys(name for names in cores["dropped"] if names for name in names.split(", "))
    return row.to_frame().T.assign(dropped=", ".join(dropped))


def measured_load(launches: "pd.DataFrame | pd.Series[Any]", core_kind: str) -> xr.Dataset:
    """Core and pipe times of one kernel's launches in a profile; of several launches, the median.

    They have a `core` dimension if the profile has one, and are otherwise the mean of the busy cores.
    """
    rows = launches.to_frame().T.infer_objects() if isinstance(launches, pd.Series) else launches
    if not isinstance(rows, pd.DataFrame) or not {"name", "time_us", "dropped"} <= set(rows) or rows.empty:
        raise ArgumentError("Measured times must be one or more rows of what ascend_lab.read_profile returns.")
    if len(rows[[key for key in ("name", "input_shapes", "output_shapes") if key in rows]].drop_duplicates()) > 1:
        raise ArgumentError("These rows are launches of several kernels or shapes. Choose one, as with profile.loc[7].")
    prefix = _PREFIXES[core_kind]
    keys = [f"{prefix}_time_us", *(f"{prefix}_{pipe}_time_us" for pipe in _PIPES)]
    each_core = [
        core for cores in rows.get("per_core", pd.Series()).dropna() for core in cores if core["kind"] == core_kind
    ]
    if each_core:
        table = pd.DataFrame(each_core).set_index("core").reindex(columns=keys).groupby("core").median()
        dims, times, coords = ("core",), table.to_numpy(), {"core": table.index.to_numpy()}
    else:
        dims, times, coords = (), rows.reindex(columns=keys).astype(float).median().to_numpy(), {}  # type: ignore[assignment]
    if np.isnan(times).all():
        raise ArgumentError(
            f"This profile has no times for {core_kind} cores. Profile at Level1 with the PipeUtilization metrics, or "
            "with `msprof op`."
        )
    variables = {
        "time_us": variable((), rows["time_us"].median(), "measured time", "µs", "measured"),
        "core_time_us": variable(dims, times[..., 0], "measured core time", "µs", "measured"),
        "pipe_time_us": variable((*dims, "pipe"), times[..., 1:], "measured busy time", "µs", "measured"),
    }
    return xr.Dataset(variables, coords | {"pipe": list(_PIPES.values())})
