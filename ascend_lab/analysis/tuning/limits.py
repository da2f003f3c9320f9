"""From a user's pins and caps to a kernel's search, and the further searches behind the shortlist."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

from ascend_lab._util.arguments import one_of, positive, whole
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.search import Found, Limits
from ascend_lab.kernels.base.tiling import Tiling


def level_of(kernel: Kernel[Any, Any], field: str) -> str:
    """What a field belongs to. A "what-if" needs a kernel rebuild."""
    is_built_in = kernel.operator is not None and field in kernel.operator.built_in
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
    if negative := [name for name, value in pins.items() if base.code_of(name, value) < kernel.tuner.least_pin]:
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


def best_within(kernel: Kernel[Any, Any], limits: Limits) -> Found:
    """The search's best. The vendor's tiling stands if it is faster, or as fast with no more warnings."""
    found, vendor = kernel.tuner.search(limits), kernel.planner.vendor_tiling()
    if not kernel.tuner.is_within(limits, vendor):
        return found
    vendor_us = float(kernel.counts.load(vendor).score["time_us"])
    if found.tiling is not None and math.isclose(vendor_us, found.time_us):
        keep = len(list(kernel.counts.findings(vendor))) <= len(list(kernel.counts.findings(found.tiling)))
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
        if (tiling := kernel.tuner.runner_up(unlike, best)) is None:
            break
        chosen.append(tiling)
    return chosen
