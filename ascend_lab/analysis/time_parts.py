"""A predicted time as six parts that add up to it, and which of them a change moves."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import xarray as xr

from ascend_lab._util.units import format_time
from ascend_lab.analysis.variables import variable
from ascend_lab.kernels.base.scores import Load

_WORTH_SAYING, _MOST_SAID = 0.1, 3  # our choice: a tenth of the largest change


class TimePart(NamedTuple):
    label: str
    meaning: str
    if_less: str
    if_more: str


ByPart = dict[TimePart, float]

TIME_PARTS = {
    "launch_time_us": TimePart(
        "launch", "time to start the blocks and read the tiling", "A shorter launch", "A longer launch"
    ),
    "arithmetic_time_us": TimePart(
        "arithmetic", "busy time of the vector or cube unit", "Faster arithmetic", "Slower arithmetic"
    ),
    "copy_time_us": TimePart(
        "copies",
        "time of copies that the arithmetic does not hide",
        "Less waiting for copies",
        "More waiting for copies",
    ),
    "scalar_time_us": TimePart(
        "scalar",
        "time of the scalar unit that no other pipe hides",
        "Less waiting for the scalar unit",
        "More waiting for the scalar unit",
    ),
    "waiting_time_us": TimePart(
        "waiting",
        "time that the busiest pipe waits for other pipes, other cores or bandwidth",
        "Less waiting between instructions",
        "More waiting between instructions",
    ),
    "imbalance_time_us": TimePart(
        "uneven load",
        "time that the slowest core takes over the mean of all",
        "A more even load",
        "A less even load",
    ),
}
_, *_MEANS, _UNEVEN = TIME_PARTS.values()
_, _COPIES, _SCALAR, _ = _MEANS
_WHOLE_PIPES = {
    _SCALAR: _SCALAR._replace(if_less="Less work on the scalar unit", if_more="More work on the scalar unit"),
    _COPIES: _COPIES._replace(if_less="Less time in copies", if_more="More time in copies"),
}


def time_part_variables(load: Load, pipes: Sequence[str], per_block: int, time_us: float) -> dict[str, xr.Variable]:
    """The middle four are means over all cores. The cores of a mixed block count as one."""
    core_ns = load.core_time_ns.reshape(-1, per_block).max(axis=1)
    pipe_ns = load.pipe_time_ns.reshape(len(core_ns), per_block, len(pipes)).max(axis=1)
    hiding = ([pipe in ("V", "M") for pipe in pipes], [pipe != "S" for pipe in pipes], [True] * len(pipes))
    busy_ns = [np.minimum(pipe_ns[:, chosen].max(axis=1, initial=0), core_ns).mean() for chosen in hiding]
    on_cores_us = np.diff([0, *busy_ns, core_ns.mean(), core_ns.max()]).clip(min=0) / 1000
    parts_us = [time_us - on_cores_us.sum(), *on_cores_us]
    return {
        name: variable(
            (), np.nan if math.isnan(parts_us[0]) else part_us, f"predicted {part.meaning}", "µs", "estimated"
        )
        for (name, part), part_us in zip(TIME_PARTS.items(), parts_us, strict=True)
    }


def parts_of(result: xr.Dataset) -> ByPart:
    return {part: float(result.variables[name].values) for name, part in TIME_PARTS.items()}


def causes_in_time(before: xr.Dataset, after: xr.Dataset) -> list[str]:
    """A sentence for each part that changes much. Those that go the way of the whole come first."""
    was, now = parts_of(before), parts_of(after)
    saved_us, where = _savings_us(was, now)
    saved_us = _without_hidden(saved_us, was, now)
    least_us = max(_WORTH_SAYING * max(map(abs, saved_us.values())), 0.05)  # less would be shown as 0.0
    if math.isnan(total_us := sum(saved_us.values())):
        return []
    notable = [
        part for part in sorted(saved_us, key=lambda part: -abs(saved_us[part])) if abs(saved_us[part]) >= least_us
    ]
    sentences: list[str] = []
    for part in sorted(notable[:_MOST_SAID], key=lambda part: saved_us[part] * total_us < 0):
        change = f"{part.if_less} saves" if saved_us[part] > 0 else f"{part.if_more} costs"
        time = f"{'' if sentences else 'a predicted '}{format_time(abs(saved_us[part]))}"
        sentences.append(f"{change} {time}{where * (part in (*_MEANS, *_WHOLE_PIPES.values()))}.")
    return sentences


def _savings_us(was: ByPart, now: ByPart) -> tuple[ByPart, str]:
    """The part "uneven load" also moves with the means, and idle cores lower the means without helping any core.

    Where that would name a wrong cause, the means are scaled up to the slowest core, and the words say so.
    """
    saved_us = {part: was[part] - now[part] for part in was}
    old_excess, new_excess = (each[_UNEVEN] / (sum(each[part] for part in _MEANS) or 1) for each in (was, now))
    if (old_excess - new_excess) * sum(saved_us.values()) >= 0:  # the load explains some of the change
        old_excess = new_excess = min(old_excess, new_excess)
    moved_us = {part: old_excess * was[part] - new_excess * now[part] for part in _MEANS}
    if not abs(sum(moved_us.values())) > _WORTH_SAYING * max(map(abs, saved_us.values())):
        return saved_us, ""
    moved_us[_UNEVEN] = -sum(moved_us.values())
    return {part: each_us + moved_us.get(part, 0) for part, each_us in saved_us.items()}, " on the slowest core"


def _without_hidden(saved_us: ByPart, was: ByPart, now: ByPart) -> ByPart:
    """A pipe that binds before and after hides the parts before it. If they move against it, that is no cause."""
    for part, whole in _WHOLE_PIPES.items():
        hidden = _MEANS[: _MEANS.index(part)]
        binds = all(each[part] > _WORTH_SAYING * sum(map(each.__getitem__, hidden)) for each in (was, now))
        if binds and any(-saved_us[each] * saved_us[part] > _WORTH_SAYING * saved_us[part] ** 2 for each in hidden):
            others_us = {each: each_us for each, each_us in saved_us.items() if each not in (*hidden, part)}
            return others_us | {whole: sum(saved_us[each] for each in (*hidden, part))}
    return saved_us
