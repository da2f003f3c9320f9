"""The matmul's tuner."""

from collections.abc import Iterator

import numpy as np

from ascend_lab._util.units import counted, format_bytes
from ascend_lab.hardware.costs import launch_ns, mmad_ns
from ascend_lab.hardware.memory import least_chip_ns
from ascend_lab.kernels.base.scores import Load
from ascend_lab.kernels.base.search import Found, Limits
from ascend_lab.kernels.base.tuner import Tuner
from ascend_lab.kernels.matmul.counts.work import step_fractals
from ascend_lab.kernels.matmul.kernel import MatmulKernel
from ascend_lab.kernels.matmul.tiling import MatmulTiling
from ascend_lab.kernels.matmul.tuning.search import MatmulSearch

_NOTABLE_CHANGE = 0.05


class MatmulTuner(Tuner[MatmulKernel, MatmulTiling]):
    @property
    def telling_fields(self) -> tuple[str, ...]:
        return ("block_dim", "base_m", "base_n")

    def search(self, limits: Limits) -> Found:
        """The lower bound is the roofline: the cube's work spread evenly, or each tensor moved once."""
        kernel, sizes, machine, quest = self.kernel, self.kernel.sizes, self.kernel.machine, self.quest(limits)
        MatmulSearch(kernel, limits, quest).run()
        cycles = step_fractals(sizes, sizes.m, sizes.n, sizes.k) * sizes.fractal_cycles / limits.cores
        least_ns = max(mmad_ns(machine, 0.0, cycles), least_chip_ns(machine, kernel.compulsory_bytes, 0.0))
        quest.tally["floor_us"] = (launch_ns(machine, 1) + least_ns) / 1000
        return quest.found(MatmulTiling)

    def doubt_words(self, best: Found, scope: str) -> str:
        return f"The search does not try every tiling. {super().doubt_words(best, scope)}"

    def explain(self, old: MatmulTiling, new: MatmulTiling, before: Load, after: Load) -> Iterator[str]:
        if _tiles(old, before) != _tiles(new, after):
            yield f"The busiest core takes {_tiles(new, after)}, instead of {_tiles(old, before)}."
        if (cores := int(after.score["active_cores"])) != before.score["active_cores"]:
            yield f"It uses {counted(cores, 'core')} instead of {before.score['active_cores']}."
        if _dealing(old) != _dealing(new):
            yield f"Tiles are dealt {_dealing(new)}, and not {_dealing(old)}."
        was, now = (float(load.score["gm_read_bytes"]) for load in (before, after))
        if abs(now / was - 1) > _NOTABLE_CHANGE:
            yield f"The cores read {format_bytes(now)} instead of {format_bytes(was)}."
        if before.reloaded_bytes - after.reloaded_bytes > _NOTABLE_CHANGE * self.kernel.compulsory_bytes:
            was_missed, missed = (format_bytes(load.reloaded_bytes) for load in (before, after))
            yield f"Re-reads that are predicted to miss L2 fall from {was_missed} to {missed}."
        if _copies(old) != _copies(new):
            yield f"L1 holds {_copies(new)}, instead of {_copies(old)}."
        if old.base_k != new.base_k:
            yield f"A K step is {new.base_k} long instead of {old.base_k}."
        for name in ("unit_flag", "prefetch_across_tiles", "k_rotation"):
            if getattr(old, name) != getattr(new, name):
                yield f"It turns {name} {'on' if getattr(new, name) else 'off'}."


def _tiles(tiling: MatmulTiling, load: Load) -> str:
    most = int(np.max(load.quantities["fixpipe_calls"].values))
    return f"{counted(most, 'tile')} of {tiling.base_m} × {tiling.base_n}"


def _dealing(tiling: MatmulTiling) -> str:
    if tiling.split == "rectangles":
        return f"in parts of {tiling.single_m} × {tiling.single_n}"
    if isinstance(tiling.swizzle, str):
        return "along diagonals"
    width, direction = tiling.swizzle
    return f"in bands of {counted(width, 'column' if direction else 'row')}"


def _copies(tiling: MatmulTiling) -> str:
    return f"{tiling.l1_buffers_a} × {tiling.l1_k_a} of K for A and {tiling.l1_buffers_b} × {tiling.l1_k_b} for B"
