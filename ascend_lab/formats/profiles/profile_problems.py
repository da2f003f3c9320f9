"""`profile_problems`: the launches in a profile that we model, ranked by their share of the time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from ascend_lab._util.arguments import one_of
from ascend_lab._util.files import FilePath
from ascend_lab._util.warning import warn
from ascend_lab.analysis.accuracy import accuracy_of
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.formats.profiles.reading import read_profile
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.readers.profiles import ProfiledLaunch, ProfileReader

_COLUMNS = ["name", "op_type", "share", "launches", "total_us", "time_us", "block_dim", "problem", "lacks"]


def profile_problems(profile: pd.DataFrame | FilePath, chip: Chip | str | None = None, **known: Any) -> pd.DataFrame:
    """One row for each modelled operator and shape, the costliest first, under the index of its first launch.

    `share` is of the whole profile's task time, and `time_us` is the median launch. `lacks` names what the profile
    does not hold and what was assumed in its place, or else why there is no `problem`. Pass what you know as
    keywords, such as `seq_lens=` or `stride=`. With a `chip`, each row also has `predicted_us` and its `accuracy`.
    """
    profile = profile if isinstance(profile, pd.DataFrame) else read_profile(profile)
    if not {"name", "time_us", "block_dim", *ProfiledLaunch._fields} <= set(profile):
        raise ArgumentError("profile_problems takes a profile's path, or rows of what read_profile returns.")
    readers = registry.profile_readers()
    for name in known:
        one_of("keyword", name, dict.fromkeys(key for reader in readers.values() for key in reader.keywords))
    modelled, rows, whole_us = profile[profile["op_type"].isin(readers)], {}, profile["time_us"].sum()
    for _, launches in modelled.groupby([*ProfiledLaunch._fields, "block_dim"], dropna=False, sort=False):
        first, times = launches.iloc[0], launches["time_us"]
        problem, lacks = _problem(
            readers[first["op_type"]], ProfiledLaunch(*first[list(ProfiledLaunch._fields)]), known
        )
        timing = (times.sum() / (whole_us or 1), len(times), times.sum(), times.median())
        rows[first.name] = (first["name"], first["op_type"], *timing, first["block_dim"], problem, lacks)
    table = pd.DataFrame(rows.values(), list(rows), _COLUMNS).astype({"block_dim": "Int64"})
    if chip is not None:
        chip = Chip.load(chip)
        predictions = [_predict(*pair, chip) for pair in zip(table["problem"], table["block_dim"], strict=True)]
        table.insert(_COLUMNS.index("time_us") + 1, "predicted_us", [time_us for time_us, _ in predictions])
        table["accuracy"] = [accuracy for _, accuracy in predictions]
    others = profile.drop(modelled.index).groupby("op_type")["time_us"].sum().sort_values(ascending=False)
    table.attrs["not_modelled"] = (others / (whole_us or 1)).to_dict()
    if table.empty:
        costliest = ", ".join(name or "unnamed ones" for name in others.index[:4])
        warn(f"The profile has no operator that is modelled. Its time is in {costliest}.", stacklevel=2)
    return table.sort_values("total_us", ascending=False, kind="stable")


def _problem(reader: ProfileReader, launch: ProfiledLaunch, known: Mapping[str, Any]) -> tuple[Problem | None, str]:
    if not (launch.output_shapes and launch.output_dtypes):
        return None, "Shapes and dtypes. Profile at Level1, or with --task-time=l1."
    try:
        inputs = {"input_shapes": launch.input_shapes or (), "input_dtypes": launch.input_dtypes or ("unknown",)}
        problem, assumed = reader.read(launch._replace(**inputs), known)  # type: ignore[arg-type]
    except ProblemError as refusal:
        return None, str(refusal).partition(" Did you mean")[0]  # the user typed nothing
    return problem, ", ".join(f"{name} (taken as {value})" for name, value in assumed.items())


def _predict(problem: Problem | None, blocks: Any, chip: Chip) -> tuple[float, str]:
    if problem is None:
        return np.nan, ""
    try:
        kernel = kernel_for(problem, chip)
        tiling = kernel.planner.vendor_tiling()
        if pins := kernel.planner.pins_for_blocks(None if pd.isna(blocks) else int(blocks)):
            tiling = kernel.planner.plan(tiling, pins)
    except ProblemError as refusal:
        return np.nan, str(refusal)
    return float(kernel.counts.load(tiling).score["time_us"]), accuracy_of(kernel, tiling).words
