"""`analyze`: one tiling's footprint, load on each core and predicted time."""

import dataclasses
import functools
import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab.analysis.accuracy import NOT_VALIDATED, accuracy_of
from ascend_lab.analysis.tilings import resolve
from ascend_lab.analysis.time_parts import time_part_variables
from ascend_lab.analysis.variables import Basis, provenance, score_variables, variable
from ascend_lab.analysis.whole_call import CONVERSION_ACCURACY, conversion_times_us
from ascend_lab.findings import Finding
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.scores import BufferUse, Load, Shares, lay_out
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.runtime.rules import OVERFLOWS


def analyze(problem: Problem, chip: Chip | str, tiling: Tiling | None = None) -> xr.Dataset:
    """Footprint, per-core load and predicted time, from shapes alone.

    Every variable's `basis` says whether it is exact or estimated. `time_error` is the time's error band, or
    NaN if no device timing supports one, and `attrs["accuracy"]` says which. An illegal tiling has a `reason` and a
    NaN `time_us`, and keeps its buffers and, where its loops are defined, its counts.

    `time_us` is the kernel's own. `whole_time_us` adds the layout conversions that PyTorch launches beside it.
    Six parts add up to `time_us`: `launch_time_us`, and the same for `arithmetic`, `copy`, `scalar`, `waiting` and
    `imbalance`.

    A simulated kernel that has an error but runs to its end does get a time. Then `faulty` is True and `legal` False.
    Do not rate that time: a fix may change it. Buffers that overflow a memory give no time.
    """
    kernel, tiling = resolve(problem, chip, tiling)
    kernel.counts.require_counted(tiling)
    return analysis_of(kernel, tiling)


def analysis_of(kernel: Kernel[Any, Any], tiling: Tiling) -> xr.Dataset:
    load = kernel.counts.load(tiling)
    if load.faulty_score is not None:
        load = if_it_can_start(kernel, load, kernel.counts.findings(tiling))
    return summarise(kernel, tiling, load, kernel.counts.buffers(tiling), list(kernel.counts.rules))


def if_it_can_start(kernel: Kernel[Any, Any], load: Load, findings: Iterable[Finding]) -> Load:
    """A launch that does not fit a memory has no time, not even a faulty one."""
    overflows = any(finding.severity == "error" and finding.rule in OVERFLOWS for finding in findings)
    return dataclasses.replace(load, faulty_score=None) if overflows or not kernel.fits_global_memory else load


def summarise(
    kernel: Kernel[Any, Any],
    tiling: Tiling,
    load: Load,
    buffers: list[BufferUse],
    reasons: list[str],
    with_shares: bool = True,
) -> xr.Dataset:
    band, accuracy, _ = accuracy_of(kernel, tiling)
    band = np.nan if np.isnan(load.score["time_us"]) else band
    score, is_faulty = (load.score, False) if load.faulty_score is None else (load.faulty_score, True)
    if is_faulty:
        accuracy = f"of a FAULTY kernel ({reasons[score['reason']]}), so a fix may change it; {NOT_VALIDATED}"
    variables = score_variables(kernel, (), np.asarray(score), reasons, band, accuracy)
    variables["faulty"] = variable((), is_faulty, "the time is that of a faulty kernel")
    if is_faulty:
        variables["time_us"].attrs["long_name"] += " of a faulty kernel"
    variables |= _load_variables(kernel, load) | _buffer_variables(kernel, buffers) | _roofline_variables(kernel, load)
    variables |= _traffic_variables(kernel, load) | _conversion_variables(kernel, float(score["time_us"]))
    variables |= time_part_variables(load, kernel.counts.pipes, kernel.tasks().per_block, float(score["time_us"]))
    if with_shares and kernel.counts.is_defined(tiling):
        variables |= _share_variables(kernel.counts.shares(tiling), kernel.cores)
    coords = _coordinates(
        kernel.cores, tuple(kernel.counts.pipes), tuple(each.name for each in buffers), tuple(kernel.memories)
    )
    if kernel.core_kind == "mix":
        tasks, cores = kernel.tasks(), range(kernel.cores)
        kinds, names = ([*map(of, cores)] for of in (tasks.kind_of, tasks.core_name))
        coords = coords.assign(kind_of_core=("core", kinds), core_name=("core", names))
    return xr.Dataset(variables, coords, provenance(kernel) | {"tiling": repr(tiling), "accuracy": accuracy})


@functools.lru_cache(64)
def _coordinates(
    cores: int, pipes: tuple[str, ...], buffers: tuple[str, ...], memories: tuple[str, ...]
) -> xr.Coordinates:
    """Making their indexes takes a third of an analysis. A Dataset copies them."""
    return xr.Coordinates({"core": np.arange(cores), "pipe": [*pipes], "buffer": [*buffers], "memory": [*memories]})


def _load_variables(kernel: Kernel[Any, Any], load: Load) -> dict[str, xr.Variable]:
    def defined(values: Any) -> Any:
        return values if load.score["counted"] else np.full(np.shape(values), np.nan)

    variables = {
        "core_time_us": variable(
            ("core",), defined(load.core_time_ns / 1000), "predicted core time", "µs", "estimated"
        ),
        "pipe_time_us": variable(
            ("core", "pipe"), defined(load.pipe_time_ns / 1000), "predicted busy time", "µs", "estimated"
        ),
    }
    for name, (values, long_name, units) in load.quantities.items():
        basis: Basis = "exact" if kernel.counts.is_exact(name) else "estimated"
        variables[name] = variable(("core",)[: np.ndim(values)], defined(values), long_name, units, basis)
    return variables


def _traffic_variables(kernel: Kernel[Any, Any], load: Load) -> dict[str, xr.Variable]:
    """L2 is shared, so a simulation of only some cores has no split."""
    total_bytes = load.score["gm_read_bytes"] + load.score["gm_write_bytes"]
    is_known = load.score["counted"] and not np.isnan(load.quantities["gm_read_bytes"].values).any()
    missed_bytes = kernel.memory_traffic_bytes(load) if is_known else np.nan
    return {
        "l2_traffic_bytes": variable((), total_bytes - missed_bytes, "traffic that L2 serves", "B", "estimated"),
        "memory_traffic_bytes": variable((), missed_bytes, "traffic that reaches memory", "B", "estimated"),
    }


def _conversion_variables(kernel: Kernel[Any, Any], kernel_us: float) -> dict[str, xr.Variable]:
    times_us = conversion_times_us(kernel)
    total_us = math.fsum(times_us.values())
    rows = [
        *(
            (f"{name}_conversion_us", each_us, f"predicted time to convert {name}")
            for name, each_us in times_us.items()
        ),
        ("conversion_time_us", total_us, "predicted time of the layout conversions"),
    ]
    variables = {name: variable((), time_us, long_name, "µs", "estimated") for name, time_us, long_name in rows}
    for each in variables.values() if times_us else ():
        each.attrs["accuracy"] = CONVERSION_ACCURACY
    whole = variable((), kernel_us + total_us, "predicted time with the layout conversions", "µs", "estimated")
    return variables | {"whole_time_us": whole}


def _roofline_variables(kernel: Kernel[Any, Any], load: Load) -> dict[str, xr.Variable]:
    """Where nothing tells a kernel's useful work from its padding, all that it issues counts.

    A mixed kernel is rated by its cube cores.
    """
    chip, cube = kernel.chip, kernel.core_kind != "vector"
    name, factor = (
        ("useful_work", 1)
        if "useful_work" in load.quantities
        else ("mmad_fractals", 16**3)
        if cube
        else ("vector_elems", 1)
    )
    work = factor * float(np.sum(load.quantities[name].values)) if name in load.quantities else 0.0
    cores = kernel.cores // kernel.tasks().per_block
    peak, units = kernel.peak_work_per_cycle * cores * chip.clock_mhz, "MAC" if cube else "elements"
    return {
        "rated_work": variable(
            (), work, "work on the roofline", units, "exact" if kernel.counts.is_exact(name) else "estimated"
        ),
        "peak_work_per_us": variable((), peak, "peak rate of all cores", f"{units}/µs", "estimated"),
        "l2_gbps": variable((), float(chip.l2_bandwidth_gbps), "L2 bandwidth", "GB/s", "estimated"),
        "gm_gbps": variable((), float(chip.gm_bandwidth_gbps), "memory bandwidth", "GB/s", "estimated"),
    }


def _buffer_variables(kernel: Kernel[Any, Any], buffers: list[BufferUse]) -> dict[str, xr.Variable]:
    memories, copies, allocated, live = ([buffer[field] for buffer in buffers] for field in range(1, 5))

    def sizes(values: Any, long_name: str) -> xr.Variable:
        return variable(("buffer",), [min(max(value, 0), 2**62) for value in values], long_name, "B")

    capacities = [kernel.capacity_bytes(memory) for memory in kernel.memories]
    return {
        "buffer_count": variable(("buffer",), copies, "copies of the buffer"),
        "buffer_bytes": sizes(allocated, "allocated, one copy"),
        "buffer_live_bytes": sizes(live, "really used, one copy"),
        "buffer_address": sizes(lay_out(buffers), "address of the first copy"),
        "buffer_memory": variable(("buffer",), memories, "memory that holds the buffer"),
        "memory_capacity_bytes": variable(("memory",), capacities, "capacity", "B"),
    }


def _share_variables(shares: Shares, cores: int) -> dict[str, xr.Variable]:
    """Each core's output ranges, as (core, piece). A core with fewer pieces has empty ranges for the rest."""
    shares = shares.joined(axis=0)
    piece = np.arange(len(shares.core)) - np.searchsorted(shares.core, shares.core)
    ranges = np.zeros((2, len(shares.axes), cores, piece.max(initial=0) + 1), np.int64)
    ranges[0][:, shares.core, piece], ranges[1][:, shares.core, piece] = shares.start.T, shares.stop.T
    variables = {}
    for index, (axis, extent) in enumerate(shares.axes.items()):
        variables[f"{axis}_start"] = variable(("core", "piece"), ranges[0, index], f"first output {axis}")
        variables[f"{axis}_stop"] = variable(("core", "piece"), ranges[1, index], f"end of the output {axis} range")
        variables[f"{axis}_stop"].attrs |= {"output_axis": axis, "extent": extent, "axis_order": index}
    return variables
