"""Why one side of a comparison is faster than the other, from their exact counts."""

from collections.abc import Iterator

import numpy as np

from ascend_lab._util.units import format_bytes
from ascend_lab.analysis.sides import Side
from ascend_lab.kernels.base.scores import Load

_WORTH_SAYING = 0.9  # our choice: a difference of under a tenth is not named as a cause
_OF_A_CORE = {
    "vector_calls": "vector calls",
    "vector_elems": "vector elements",
    "mmad_calls": "Mmad instructions",
    "mmad_fractals": "fractal products",
    "mte2_copies": "loads (MTE2)",
    "mte3_copies": "stores (MTE3)",
    "scalar_reads": "scalar accesses",
}
_CORES = {"vector": "vector cores", "cube": "cube cores", "mix": "both kinds of core"}


def causes_of_change(old: Side, new: Side) -> Iterator[str]:
    """Sentences for two legal sides. Between two kernels, they use the counts that both have."""
    before, after = (side.kernel.counts.load(side.tiling) for side in (old, new))
    if old.kernel.problem == new.kernel.problem:
        yield from new.kernel.tuner.explain(old.tiling, new.tiling, before, after)
        return
    if old.kernel.core_kind != new.kernel.core_kind:
        yield f"It runs on {_CORES[new.kernel.core_kind]} instead of {_CORES[old.kernel.core_kind]}."
    elif (active := after.score["active_cores"]) != before.score["active_cores"]:
        yield f"The cores with work go from {before.score['active_cores']} to {active}."
    changes = [
        f"{words} from {was:,.0f} to {now:,.0f}"
        for name, words in _OF_A_CORE.items()
        if all(side.kernel.counts.is_exact(name) for side in (old, new))
        and _differ(was := _most(before, name), now := _most(after, name))
    ]
    if changes:
        yield f"The highest counts on one core change: {'; '.join(changes)}."
    was, now = (float(load.score["gm_read_bytes"] + load.score["gm_write_bytes"]) for load in (before, after))
    if _differ(was, now):
        yield f"The traffic to global memory goes from {format_bytes(was)} to {format_bytes(now)}."
    was, now = _most(before, "sync_all_calls"), _most(after, "sync_all_calls")
    if was > 0 and now == 0:
        yield "It needs no SyncAll, at which all cores waited."
    elif _differ(was, now):
        yield f"The SyncAll calls of a core go from {was:,.0f} to {now:,.0f}."


def _most(load: Load, name: str) -> float:
    return float(np.max(load.quantities[name].values)) if name in load.quantities else np.nan


def _differ(one: float, other: float) -> bool:
    return one < _WORTH_SAYING * other or other < _WORTH_SAYING * one
