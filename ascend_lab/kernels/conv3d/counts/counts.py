"""Conv3d's counts, in closed form."""

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.counts import Counts, rule_names
from ascend_lab.kernels.base.scores import BufferUse, Contention, Load, Quantity, Shares, score_type
from ascend_lab.kernels.conv3d.counts import burdens, reuse, scoring, timing, work
from ascend_lab.kernels.conv3d.kernel import Conv3dKernel
from ascend_lab.kernels.conv3d.model import buffers, split
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.rules import Rule
from ascend_lab.kernels.conv3d.program.outline import MOST_TILES, Conv3dOutline
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling
from ascend_lab.kernels.conv3d.vendor.operator import WORKSPACE_BYTES


class Conv3dCounts(Counts[Conv3dKernel, Conv3dTiling]):
    rules = rule_names(Rule)

    @property
    def pipes(self) -> tuple[str, ...]:
        return timing.PIPES

    def score(self, tilings: Array, scores: Array) -> None:
        self._score(tilings, scores)

    def _score(self, tilings: Array, scores: Array) -> scoring.Classes:
        classes = scoring.Classes.allocate(self.kernel.cores)
        scoring.score_tilings(self.kernel.layer_record, self.kernel.machine, tilings, scores, classes)
        self.mark_gm_overflow(scores)
        return classes

    def load(self, tiling: Conv3dTiling) -> Load:
        layer, l2_bytes = self.kernel.layer, self.kernel.machine.l2_bytes
        scores = np.zeros(1, score_type(len(self.kernel.memories)))
        classes = self._score(tiling.as_array(), scores)
        entries = classes.of_cores(tiling) if scores[0]["counted"] else np.zeros(self.kernel.cores, int)
        cores = classes.work[entries]
        exact = {
            name: Quantity(cores[name].astype(np.int64), long_name, "B" if name.endswith("_bytes") else "")
            for name, long_name in work.SHOWN.items()
        }
        read = cores["gm_input_bytes"] + cores["gm_weight_bytes"] + cores["gm_bias_bytes"]
        issued = float(cores["mmad_fractals"].sum()) * FRACTAL_SIDE * layer.c0 * FRACTAL_SIDE
        exact |= {
            "gm_read_bytes": Quantity(read.astype(np.int64), "global memory read", "B"),
            "block_count": Quantity(split.block_count(tiling), "blocks launched"),
            "workspace_bytes": Quantity(WORKSPACE_BYTES, "workspace", "B"),
            "compulsory_bytes": Quantity(self.kernel.compulsory_bytes, "compulsory traffic", "B"),
            "useful_work": Quantity(self.kernel.problem.macs, "multiply-adds of the convolution", "MAC"),
            "padded_work": Quantity(int(issued), "multiply-adds issued, padding included", "MAC"),
        }
        loads = cores["gm_input_bytes"].sum(), cores["gm_weight_bytes"].sum()
        reloaded = reuse.reloaded_bytes(layer, tiling, l2_bytes, *loads) if any(loads) else 0.0
        sharers = {"x": tiling.n_dim, "weight": burdens.weight_sharers(layer, tiling)} if any(loads) else {}
        unshared_bytes = burdens.unshared_read_bytes(tiling, sharers["weight"], *loads) if any(loads) else 0.0
        contention = Contention(burdens.charged_bytes(cores.view(np.recarray)), sharers, unshared_bytes)
        return Load(scores[0], classes.time_ns[entries], classes.pipe_ns[entries], exact, reloaded, None, contention)

    def buffers(self, tiling: Conv3dTiling) -> list[BufferUse]:
        return buffers.buffers(self.kernel.layer, tiling)

    def shares(self, tiling: Conv3dTiling) -> Shares:
        return split.shares(self.kernel.layer, tiling)

    def outline(self, tiling: Conv3dTiling) -> Conv3dOutline | None:
        if np.max(self.load(tiling).quantities["fixpipe_calls"].values) > MOST_TILES:
            return None
        return Conv3dOutline(self.kernel.problem, self.kernel.layer, tiling)

    def instruction_counts(self, tiling: Conv3dTiling) -> Array:
        self.kernel.problem.require_values()
        classes = self._score(tiling.as_array(), np.zeros(1, score_type(len(self.kernel.memories))))
        cores = classes.work[classes.of_cores(tiling)]
        taps_per_chunk = ceil_div(tiling.k_al1, self.kernel.layer.c1 * self.kernel.layer.slab)
        l1_loads = cores["input_loads"] * taps_per_chunk + cores["bias_loads"]
        if not tiling.bl1_bypass:
            l1_loads += cores["weight_loads"]
        # A step has two moves and an Mmad. A tile has its bias and its write.
        return np.asarray(3 * cores["steps"] + l1_loads + 2 * cores["fixpipe_calls"])
