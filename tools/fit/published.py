"""How a row of published timings becomes a problem, a chip and a tiling."""

import json
from pathlib import Path
from typing import Any, Literal

import pandas as pd

from ascend_lab._util.integers import ceil_div
from ascend_lab.analysis.calibration.fitting import Trial
from ascend_lab.analysis.calibration.measurement import Measurement
from ascend_lab.analysis.tilings import plan
from ascend_lab.errors import ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.causal_conv1d import CausalConv1d
from ascend_lab.kernels.readers.profiles import ProfiledLaunch

# Where a source names no variant, the catalogue's chip with those cores and that clock stands in.
_CHIPS: dict[str, tuple[str, dict[str, int]]] = {
    "910B": ("910B2", {}),
    "910B2": ("910B2", {}),
    "910B3": ("910B3", {}),
    "A2_48c_1800MHz": ("910B2", {}),
    "A2_48c_1850MHz": ("910B1", {}),
    "A2_40c_1650MHz": ("910B4", {"clock_mhz": 1650}),  # its gigabyte streams show the 32 GiB card's half bandwidth
    "950PR": ("950PR_9589", {"ub_bytes": 256 * 1024}),  # the Add example fills 255 KiB, so it has all of UB
    "950DT": ("950DT_9581", {}),
}
_OTHER_CODE = {"variant": "the kernel's code was changed", "related": "other code for the same job"}


def read_rows(path: Path) -> pd.DataFrame:
    """The file's rows, each with its `trial`, or else the reason for which it is `left_out`."""
    rows = pd.read_csv(path, keep_default_na=False, index_col="row_id")
    outcomes = [_trial(row) for row in rows.itertuples()]
    rows["trial"] = pd.Series([each if isinstance(each, Trial) else None for each in outcomes], rows.index, object)
    rows["left_out"] = [each if isinstance(each, str) else "" for each in outcomes]
    return rows


def _trial(row: Any) -> Trial | str:
    tiling = json.loads(row.tiling or "{}")
    if row.match in _OTHER_CODE:
        return _OTHER_CODE[row.match]
    if row.kernel == "conv3d":
        return "conv3d on the 950 is another kernel"
    if tiling.get("l2_bypass_inputs"):
        return "loads that bypass L2 are not modelled"
    try:
        return Trial.of(measurement_of(row), chip_of(row))
    except ProblemError as refusal:
        return {"dtype": "the kernel or the chip has no such dtype", "not_modelled": "the operator is not modelled"}[
            refusal.code
        ]


def chip_of(row: Any) -> Chip:
    name, changes = _CHIPS[row.chip_key]
    return Chip.load(name).replace(**changes)


def measurement_of(row: Any) -> Measurement:
    problem = _problem(row, json.loads(row.problem))
    tiling = _tiling(problem, chip_of(row), json.loads(row.tiling or "{}"))
    l2: Literal["warm"] | None = "warm" if row.l2_state.startswith(("warm", "not flushed")) else None
    return Measurement(problem, row.time_us, tiling, l2=l2, host_timed=row.timing_kind == "host wall", name=row.Index)


def _problem(row: Any, given: dict[str, Any]) -> Problem:
    if row.kernel == "causal_conv1d_fn":
        return CausalConv1d(
            [given["seq_len"]] * given["batch"],
            given["dim"],
            given["width"],
            row.dtype,
            given["bias"],
            None if given["activation"] == "none" else given["activation"],
            has_initial_state=given["has_initial_state"],
        )
    operator = row.op.rstrip("0123456789")  # AddN4 adds four tensors
    readers = registry.profile_readers()
    if operator not in readers:
        raise ProblemError(f"{operator} is not modelled.", "not_modelled")
    shape, inputs, out_dtype = (given["elements"],), given["inputs"], given.get("output_dtype", row.dtype)
    launch = ProfiledLaunch(operator, (shape,) * inputs, (row.dtype,) * inputs, (shape,), (out_dtype,), hf32=False)
    return readers[operator].read(launch, {}).problem


def _tiling(problem: Problem, chip: Chip, given: dict[str, Any]) -> Tiling:
    if isinstance(problem, CausalConv1d):
        return plan(problem, chip, **{name: given[name] for name in ("base_dim", "token_block_size") if name in given})
    pinned = {name: given[name] for name in ("block_dim", "tile_length", "buffers") if name in given}
    if "max_block_dim" in given:  # the fewest cores that keep the busiest one's count of tiles
        tiles = ceil_div(problem.outputs["y"].size, given["tile_length"])
        pinned["block_dim"] = ceil_div(tiles, ceil_div(tiles, given["max_block_dim"]))
    return plan(problem, chip, **pinned)
