"""The published timings: which rows are modelled, on which chip, and their predicted times."""

import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from ascend_lab.analysis.calibration.fitting import Trial
from ascend_lab.analysis.calibration.measurement import Measurement
from ascend_lab.analysis.tilings import resolve
from ascend_lab.errors import ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.hardware.parameters import with_values
from tools.fit.conversion_rows import conversion_us
from tools.fit.launches import problem_of, tiling_of
from tools.fit.probes import probe_us

# Where a source names no variant, the catalogue's chip with those cores and that clock stands in.
_CHIPS: dict[str, tuple[str, dict[str, int]]] = {
    "910B": ("910B2", {}),
    "910B2": ("910B2", {}),
    "910B3": ("910B3", {}),
    "A2_48c_1800MHz": ("910B2", {}),
    "A2_48c_1850MHz": ("910B1", {}),
    "A2_40c_1650MHz": ("910B4", {"clock_mhz": 1650}),  # its gigabyte streams show the 32 GiB card's half bandwidth
    "A2_24c": ("910B2", {}),
    "A2_20c": ("910B3", {}),
    "unknown": ("910B2", {}),
    "950PR": ("950PR_9589", {"ub_bytes": 256 * 1024}),  # the Add example fills 255 KiB, so it has all of UB
    "950DT": ("950DT_9581", {}),
}
_OTHER_CODE = {"variant": "the kernel's code was changed", "related": "other code for the same job"}
_REFUSALS = {"dtype": "the kernel or the chip has no such dtype"}
_BY_ROW: dict[str, Callable[[Any, Chip], float]] = {  # for the kinds of row that are no problem of ours
    **dict.fromkeys(("cube_probe", "copy", "softmax", "reduce_sum"), probe_us),
    "transdata": conversion_us,
}
FILES = [Path("data/measurements") / name for name in ("device_times.csv", "cube_and_copy_times.csv")]


def read_table(*paths: Path) -> pd.DataFrame:
    tables = [pd.read_csv(path, keep_default_na=False, index_col="row_id", encoding="utf-8-sig") for path in paths]
    return pd.concat(tables)


def read_rows(*paths: Path) -> pd.DataFrame:
    """Each row with its `trial`, or the reason for which it is `left_out`. One with neither is timed by itself."""
    rows = read_table(*paths)
    outcomes = [_trial(row) for row in rows.itertuples()]
    rows["trial"] = pd.Series([each if isinstance(each, Trial) else None for each in outcomes], rows.index, object)
    rows["left_out"] = [each if isinstance(each, str) else "" for each in outcomes]
    return rows


def _trial(row: Any) -> Trial | str | None:
    if row.match == "related" or (row.match == "variant" and row.kernel in ("causal_conv1d_fn", "elementwise")):
        return _OTHER_CODE[row.match]
    if row.kernel == "matmul" and row.implementation.endswith("case study"):
        return "its source names no chip, dtype or method"
    try:
        return None if row.kernel in _BY_ROW else Trial.of(measurement_of(row), chip_of(row))
    except ProblemError as refusal:
        return _REFUSALS.get(refusal.code) or str(refusal).rstrip(".")


def predicted_us(row: Any, values: Mapping[str, float] | None = None) -> float:
    """From the shipped costs with these changes, and without the row's time. A row that is not modelled raises."""
    chip = _with_values(chip_of(row), tuple((values or {}).items()))
    if row.match == "related":
        raise ProblemError(_OTHER_CODE[row.match], "not_modelled")
    assert chip.costs is not None
    if row.kernel in _BY_ROW:
        return _BY_ROW[row.kernel](row, chip)
    kernel, tiling = resolve(problem := problem_of(row), chip, tiling_of(row, problem, chip))
    load = kernel.counts.load(tiling)
    if load.score["reason"]:
        raise ProblemError(f"Its tiling is illegal: {kernel.counts.rules[load.score['reason']]}.", "not_modelled")
    if row.timing_kind.endswith("core time"):
        core_ns = load.core_time_ns[load.core_time_ns > 0]
        return float(core_ns.mean() if row.timing_kind.startswith("mean") else core_ns.max()) / 1000
    return float(load.score["time_us"]) + (chip.costs.host_us if row.timing_kind == "host wall" else 0.0)


@functools.cache
def _stand_in(chip_key: str, is_warm: bool) -> Chip:
    name, changes = _CHIPS.get(chip_key, (chip_key, {}))
    return Chip.load(name).replace(**changes, l2="warm" if is_warm else "cold")


@functools.lru_cache(64)  # a fit times all its rows under each set of figures
def _with_values(chip: Chip, values: tuple[tuple[str, float], ...]) -> Chip:
    return with_values(chip, dict(values))


def chip_of(row: Any) -> Chip:
    chip = _stand_in(row.chip_key, row.l2_state.startswith(("warm", "not flushed")))
    if row.kernel == "conv2d" and chip.costs:  # our conv3d stands in, with the scalar cost of the code that was timed
        step_cycles = chip.costs.step_cycles_constant if row.match == "builtin" else chip.costs.step_cycles_hand_written
        return chip.replace(costs=chip.costs._replace(step_cycles_norm=step_cycles))
    return chip


def measurement_of(row: Any) -> Measurement:
    problem = problem_of(row)
    tiling = tiling_of(row, problem, chip_of(row))
    return Measurement(problem, row.time_us, tiling, host_timed=row.timing_kind == "host wall", name=row.Index)
