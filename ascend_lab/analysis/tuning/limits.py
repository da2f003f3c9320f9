"""From a user's pins and caps to a kernel's search, and the further searches behind the front and the shortlist."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ascend_lab._util.arguments import one_of, positive, whole
from ascend_lab._util.jit import Array
from ascend_lab._util.progress import with_progress
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.scores import score_type
from ascend_lab.kernels.base.search import Found, Limits, Quest, keeps_limits, rows_of
from ascend_lab.kernels.base.tiling import Tiling

_FRONT_STEP = 0.75  # each search for the front allows this share of the last one's memory, or traffic
_FRONT_MEMORIES, _FRONT_TRAFFICS = 12, 3
_FRONT_SLOWDOWN = 4


def level_of(kernel: Kernel[Any, Any], field: str) -> str:
    """What a field belongs to. A "what-if" needs a kernel rebuild."""
    is_built_in = kernel.stock is not None and field in kernel.stock.built_in
    return "what-if" if is_built_in else str(kernel.tiling_type.fields()[field].metadata["level"])


def limits_of(
    kernel: Kernel[Any, Any],
    base: Tiling,
    pinned: Mapping[str, Any],
    max_cores: int | None = None,
    max_memory_bytes: float | Mapping[str, float] | None = None,
) -> Limits:
    """The what-if fields that are not pinned keep their values in `base`."""
    pins = {
        one_of("tiling field for this problem:", name, kernel.fields): base.parse(name, v) for name, v in pinned.items()
    }
    if not kernel.counts_by_simulation and (negative := [name for name, value in pins.items() if value < 0]):
        raise ArgumentError(f"{negative[0]}={pins[negative[0]]} cannot be negative.")
    held = {name: getattr(base, name) for name in base.fields() if level_of(kernel, name) == "what-if"}
    cores = (
        kernel.cores if max_cores is None else min(whole("max_cores", positive("max_cores", max_cores)), kernel.cores)
    )
    caps = dict.fromkeys(kernel.memories, math.inf)
    if max_memory_bytes is not None:
        given = max_memory_bytes if isinstance(max_memory_bytes, Mapping) else {kernel.memories[0]: max_memory_bytes}
        caps |= {one_of("memory", name, caps): float(positive("max_memory_bytes", cap)) for name, cap in given.items()}
    return Limits(cores, tuple(caps.values()), held | pins)


def scores_of(kernel: Kernel[Any, Any], tilings: Sequence[Tiling]) -> Array:
    scores = np.empty(len(tilings), score_type(len(kernel.memories)))
    kernel.score(np.concatenate([tiling.as_array() for tiling in tilings]), scores)
    return scores


def is_within(kernel: Kernel[Any, Any], limits: Limits, tiling: Tiling) -> bool:
    load, quest = kernel.load(tiling), Quest.of(limits, kernel.tiling_type, kernel.telling_fields)
    pinned = all(getattr(tiling, name) == value for name, value in limits.pinned.items())
    few = min(int(np.max(load.quantities["block_count"].values)), kernel.cores) <= limits.cores
    return pinned and few and keeps_limits(quest, rows_of(tiling.as_array())[0], load.score)


def best_within(kernel: Kernel[Any, Any], limits: Limits) -> Found:
    """The search's best. The vendor's tiling stands if it is faster, or as fast with no more warnings."""
    found, vendor = kernel.search(limits), kernel.vendor_tiling()
    if not is_within(kernel, limits, vendor):
        return found
    vendor_us = float(kernel.load(vendor).score["time_us"])
    if found.tiling is not None and math.isclose(vendor_us, found.time_us):
        keep = len(list(kernel.findings(vendor))) <= len(list(kernel.findings(found.tiling)))
    else:
        keep = vendor_us < found.time_us
    lower_us = min(found.lower_bound_us, vendor_us)
    return found._replace(tiling=vendor, time_us=vendor_us, lower_bound_us=lower_us) if keep else found


def distinct_tilings(kernel: Kernel[Any, Any], limits: Limits, best: Found, count: int) -> list[Tiling]:
    """The best, then each time the fastest that is unlike all before it."""
    assert best.tiling is not None
    chosen = [best.tiling]
    while len(chosen) < count:
        unlike = dataclasses.replace(limits, unlike=tuple(chosen))
        if kernel.counts_by_simulation:
            tiling = next((other for other in best.others if is_within(kernel, unlike, other)), None)
        else:
            tiling = kernel.search(unlike).tiling
        if tiling is None:
            break
        chosen.append(tiling)
    return chosen


def front_candidates(kernel: Kernel[Any, Any], limits: Limits, best: Found) -> Iterator[Tiling]:
    """The fastest tiling under each of a ladder of caps on the main memory and on the traffic."""
    if kernel.counts_by_simulation:
        yield from best.others
        return
    for _ in with_progress(range(_FRONT_MEMORIES), _FRONT_MEMORIES, "Pareto front"):
        tighter, used_bytes = limits, []
        for _ in range(_FRONT_TRAFFICS):
            found = kernel.search(tighter)
            if found.tiling is None or found.time_us > _FRONT_SLOWDOWN * best.time_us:
                break
            yield found.tiling
            (score,) = scores_of(kernel, [found.tiling])
            used_bytes.append(score["memory_used_bytes"][0])
            traffic_bytes = _FRONT_STEP * (score["gm_read_bytes"] + score["gm_write_bytes"])
            if traffic_bytes < kernel.compulsory_bytes:
                break
            tighter = dataclasses.replace(limits, traffic_bytes=traffic_bytes)
        if not used_bytes:
            return
        limits = dataclasses.replace(limits, memory_bytes=(_FRONT_STEP * used_bytes[0], *limits.memory_bytes[1:]))
