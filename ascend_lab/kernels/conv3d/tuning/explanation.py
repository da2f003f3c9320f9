"""Why one conv3d tiling beats another, in words drawn from their counts."""

from collections.abc import Iterator

import numpy as np

from ascend_lab._util.units import counted, format_bytes
from ascend_lab.kernels.base.scores import Load
from ascend_lab.kernels.conv3d.kernel import Conv3dKernel
from ascend_lab.kernels.conv3d.tiling import DOUBLE_BUFFER_BITS, SPLIT_FIELDS, Conv3dTiling

_AXES = dict(zip(SPLIT_FIELDS, ("batch", "groups", "depth", "channels", "pixels"), strict=True))
_NOTABLE_RATIO = 1.05  # a smaller change in traffic is not worth a sentence


def explain(kernel: Conv3dKernel, old: Conv3dTiling, new: Conv3dTiling, before: Load, after: Load) -> Iterator[str]:
    def both(name: str, reduce: np.ufunc) -> list[float]:
        return [float(reduce.reduce(load.quantities[name].values)) for load in (before, after)]

    fractals, calls = both("mmad_fractals", np.maximum), both("mmad_calls", np.maximum)
    if _split(old) != _split(new):
        busy = [int(load.score["active_cores"]) for load in (before, after)]
        cores = f", which keeps {counted(busy[1], 'core')} busy instead of {busy[0]}" if busy[0] != busy[1] else ""
        yield f"The work was {_split(old)}, and is now {_split(new)}{cores}."
    if fractals[0] != fractals[1]:
        yield f"The busiest core's cube work goes from {fractals[0]:,.0f} fractal products to {fractals[1]:,.0f}."
    if _tile(old) != _tile(new):
        issues = ""
        if calls[0] != calls[1]:
            issues = f", so the busiest core issues {counted(calls[1], 'Mmad')} instead of {calls[0]:,.0f}"
        yield f"A step is m×k×n = {_tile(new)} instead of {_tile(old)}{issues}."
    reads = {"input": both("gm_input_bytes", np.add), "weights": both("gm_weight_bytes", np.add)}
    yield from _traffic(reads, [kernel.memory_traffic_bytes(load) for load in (before, after)])
    if added := [name for name in DOUBLE_BUFFER_BITS if getattr(new, name) > getattr(old, name)]:
        yield f"It adds a second buffer in {', '.join(name.removeprefix('double_').upper() for name in added)}."
    if old.bl1_bypass != new.bl1_bypass:
        yield f"The weights {'now' if new.bl1_bypass else 'no longer'} bypass L1."


def _traffic(reads: dict[str, list[float]], to_memory: list[float]) -> Iterator[str]:
    """Each list has the bytes before and after. A read that L2 serves costs far less than one from memory."""
    changes = {operand: words for operand, sizes in reads.items() if (words := _change(*sizes))}
    yield from (f"Reads of the {operand} {words}." for operand, words in changes.items())
    if words := _change(*to_memory):
        yield f"The bytes that miss L2 and reach memory are predicted to {words}."
    elif changes:
        yield f"That changes only what L2 serves: a predicted {format_bytes(to_memory[1])} still reach memory."


def _change(was: float, now: float) -> str:
    if max(was, now) <= _NOTABLE_RATIO * min(was, now):
        return ""
    return f"{'fall' if now < was else 'rise'} from {format_bytes(was)} to {format_bytes(now)}"


def _split(tiling: Conv3dTiling) -> str:
    parts = [f"{count} ways by {axis}" for name, axis in _AXES.items() if (count := getattr(tiling, name)) > 1]
    return f"split {' and '.join(parts)}" if parts else "on one core"


def _tile(tiling: Conv3dTiling) -> str:
    return f"{tiling.m_l0}×{tiling.k_l0}×{tiling.n_l0}"
