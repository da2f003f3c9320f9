"""Tilings of one problem as columns of text, for the explorer and the report."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd
import xarray as xr

from ascend_lab._util.units import format_bytes, format_time
from ascend_lab.analysis.accuracy import format_band
from ascend_lab.analysis.analyze import analysis_of
from ascend_lab.analysis.gains import rated_time
from ascend_lab.analysis.sides import Side, kernel_words
from ascend_lab.analysis.variables import BOTTLENECK_WORDS
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling, value_text

Line = tuple[str, str, str]  # what, its basis, and its value
_MOST_DIFFERENCES = 5


def named_kernel(kernel: Kernel[Any, Any]) -> str:
    """For a reader who does not know that a word such as "blocked" is a kernel's name."""
    return f"the kernel “{kernel_words(kernel)}”" if kernel.problem.is_variant else kernel_words(kernel)


def kernel_label(kernel: Kernel[Any, Any]) -> str:
    """Its name in a table."""
    return kernel.problem.kernel_name if kernel.problem.is_variant else kernel.planner.baseline_words


def fields(sides: Mapping[str, Side]) -> pd.DataFrame:
    """A side has an empty cell for a field that its kernel lacks."""

    def rows(kernel: Kernel[Any, Any], tiling: Tiling) -> Iterator[Line]:
        if any(side.kernel.problem.is_variant for side in sides.values()):
            yield "kernel", "exact", kernel_label(kernel)
            yield "kind of core", "exact", kernel.core_kind
            yield "tiling struct", "exact", f"{kernel.tiling_struct_bytes:,} B"
        yield from ((tiling.vendor_name(name), "exact", value_text(getattr(tiling, name))) for name in kernel.fields)
        quantities, defined = kernel.counts.load(tiling).quantities, kernel.counts.is_defined(tiling)
        record = kernel.planner.to_record(tiling) if defined else {}
        packed = {field.metadata["packed_into"] for field in tiling.fields().values()}
        yield from ((name, "exact", str(value)) for name, value in record.items() if name in packed)
        for name in ("block_count", "workspace_bytes"):
            if defined and name in quantities:
                values, long_name, units = quantities[name]
                yield long_name, "exact", f"{int(values):,} {units}".strip()

    return _table({name: list(rows(*side)) for name, side in sides.items()})


def outcomes(sides: Mapping[str, Side], simulates: bool = False) -> pd.DataFrame:
    def rows(kernel: Kernel[Any, Any], tiling: Tiling) -> Iterator[Line]:
        result = analysis_of(kernel, tiling)
        time_us, how = result["time_us"].item(), ""
        yield "predicted time", "estimated", time_words(result)
        if simulates and (rated := rated_time(kernel, tiling)).is_simulated:
            time_us, how = rated.time_us, " by simulation"
            yield f"predicted time{how}", "estimated", format_time(time_us)
        if (conversion_us := result["conversion_time_us"].item()) > 0 and not math.isnan(time_us):
            yield "layout conversions", "estimated", format_time(conversion_us)
            yield f"time{how} with the conversions", "estimated", format_time(time_us + conversion_us)
        yield from _outcome(result)

    return _table({name: list(rows(*side)) for name, side in sides.items()})


def in_brief(results: Mapping[str, xr.Dataset], time_heading: str) -> pd.DataFrame:
    """A row for each result of `analyze`."""
    shown = ("bottleneck", "imbalance", "idle cores", "traffic", "fullest memory")
    rows = []
    for name, result in results.items():
        values = {what: value for what, _, value in _outcome(result)}
        rows.append([name, time_words(result), *(values.get(what, "") for what in shown)])
    return pd.DataFrame(rows, columns=["", time_heading, *shown])


def differences(side: Side, other: Side) -> str:
    """What `side` has and `other` has not: its kernel, or else the values of its fields."""
    if side.kernel.problem != other.kernel.problem:
        return named_kernel(side.kernel)
    values = {name: getattr(side.tiling, name) for name in side.kernel.fields}
    moved = [
        f"{side.tiling.vendor_name(name)}={value_text(value)}"
        for name, value in values.items()
        if value != getattr(other.tiling, name)
    ]
    more = [f"and {len(moved) - _MOST_DIFFERENCES} more"] if len(moved) > _MOST_DIFFERENCES else []
    return ", ".join([*moved[:_MOST_DIFFERENCES], *more])


def buffers(results: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """In bytes, from results of `analyze`."""

    def rows(result: xr.Dataset, memory: str) -> Iterator[Line]:
        if memory in result["memory"]:
            here = result.isel(buffer=result["buffer_memory"].values == memory)
            for buffer, count, size in zip(
                *(here[each].values for each in ("buffer", "buffer_count", "buffer_bytes")), strict=True
            ):
                yield f"{memory}: {buffer}", "exact", f"{count} × {size:,}" if count else "none"
            used, room = (result[f"memory_{each}_bytes"].sel(memory=memory).item() for each in ("used", "capacity"))
            yield f"{memory} in all, of {room:,}", "exact", f"{used:,.0f}{' (overflows)' if used > room else ''}"

    memories = dict.fromkeys(memory for result in results.values() for memory in result["memory"].values.tolist())
    return pd.concat(_table({name: list(rows(each, memory)) for name, each in results.items()}) for memory in memories)


def pipe_times(results: Mapping[str, xr.Dataset]) -> pd.DataFrame:
    """The most that any core has. S is left out, since only a simulation counts the issue of instructions there."""

    def rows(result: xr.Dataset) -> Iterator[Line]:
        for pipe, time_us in result["pipe_time_us"].max("core").to_series().items():
            if time_us > 0 and pipe != "S":
                yield BOTTLENECK_WORDS[str(pipe)], "estimated", format_time(time_us)

    return _table({name: list(rows(result)) for name, result in results.items()})


def time_words(result: xr.Dataset, rated_us: float = math.nan) -> str:
    """`rated_us` takes the place of the result's own time, if it is given."""
    if math.isnan(time_us := result["time_us"].item() if math.isnan(rated_us) else rated_us):
        return "not modelled" if result["legal"] else f"illegal ({result['reason'].item()})"
    if result["faulty"]:
        return f"{format_time(time_us)} (FAULTY: {result['reason'].item()})"
    return format_time(time_us) + ("" if math.isnan(band := result["time_error"].item()) else f" {format_band(band)}")


def fullest_memory(result: xr.Dataset) -> str:
    """By what is really used, or by what is allocated where that overflows. A kernel may claim a memory whole."""
    live = dict.fromkeys(result["memory"].values.tolist(), 0)
    for memory, count, size in zip(
        *(result[f"buffer_{each}"].values for each in ("memory", "count", "live_bytes")), strict=True
    ):
        live[memory] += int(count) * int(size)
    sizes = zip(live, result["memory_used_bytes"].values, result["memory_capacity_bytes"].values, strict=True)
    shares = {name: (used if used > room and live[name] else live[name]) / max(room, 1) for name, used, room in sizes}
    fullest = max(shares, key=shares.__getitem__)
    return f"{fullest} {100 * shares[fullest]:.0f} %"


def _outcome(result: xr.Dataset) -> Iterator[Line]:
    if not math.isnan(result["time_us"].item()):
        yield "imbalance", "estimated", f"{result['imbalance'].item():.2f}"
        yield "bottleneck", "estimated", BOTTLENECK_WORDS[result["bottleneck"].item()]
    yield "fullest memory", "exact", fullest_memory(result)
    if math.isnan(traffic := result["gm_traffic_bytes"].item()) or not result["active_cores"]:
        return
    yield "idle cores", "exact", f"{result.sizes['core'] - result['active_cores'].item():.0f} of {result.sizes['core']}"
    yield "traffic", "exact", format_bytes(traffic)
    for name in ("l2_traffic_bytes", "memory_traffic_bytes"):
        yield result[name].attrs["long_name"], "estimated", format_bytes(result[name].item())
    yield "compulsory traffic", "exact", format_bytes(result["compulsory_bytes"].item())
    if "useful_work" in result and (padded := result["padded_work"].item()):
        yield (
            "useful share of the work",
            result["padded_work"].attrs["basis"],
            f"{100 * result['useful_work'].item() / padded:.1f} %",
        )
    for name in ("mmad_fractals", "vector_elems"):
        if name in result and result[name].any():
            about = result[name].attrs
            yield f"busiest core's {about['long_name']}", about["basis"], f"{result[name].max().item():,.0f}"


def _table(columns: Mapping[str, list[Line]]) -> pd.DataFrame:
    """Indexed by what a row is and its basis. A row that only some columns have stays before those that follow it."""
    index: list[tuple[str, str]] = []
    for lines in columns.values():
        place = len(index)
        for what, basis, _ in reversed(lines):
            if (what, basis) in index:
                place = index.index((what, basis))
            else:
                index.insert(place, (what, basis))
    cells = {name: {(what, basis): value for what, basis, value in rows} for name, rows in columns.items()}
    rows = [[column.get(key, "") for column in cells.values()] for key in index]
    return pd.DataFrame(rows, pd.MultiIndex.from_tuples(index, names=["what", "basis"]), list(columns), object)
