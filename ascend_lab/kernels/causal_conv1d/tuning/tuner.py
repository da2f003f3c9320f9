"""The causal conv's tuner."""

from collections.abc import Iterator

from ascend_lab.kernels.base.scores import Load
from ascend_lab.kernels.base.search import Found, Limits
from ascend_lab.kernels.base.tuner import Tuner
from ascend_lab.kernels.causal_conv1d.kernel import CausalConv1dKernel
from ascend_lab.kernels.causal_conv1d.tiling import UB_BYTES_PER_CHANNEL, CausalConv1dTiling
from ascend_lab.kernels.causal_conv1d.tuning.explanation import explain
from ascend_lab.kernels.causal_conv1d.tuning.search import find_best


class CausalConv1dTuner(Tuner[CausalConv1dKernel, CausalConv1dTiling]):
    fixed_memory = "UB use follows from row_capacity, a what-if that moves only if you pin it."

    def search(self, limits: Limits) -> Found:
        kernel, quest = self.kernel, self.quest(limits)
        ub_bytes = UB_BYTES_PER_CHANNEL * limits.pinned["row_capacity"]
        if ub_bytes <= min(limits.memory_bytes[0], kernel.chip.ub_bytes) and kernel.fits_global_memory:
            find_best(kernel.batch, kernel.sequences, kernel.costs, kernel.machine, quest, kernel.compulsory_bytes)
        return quest.found(self.kernel.tiling_type)

    def explain(self, old: CausalConv1dTiling, new: CausalConv1dTiling, before: Load, after: Load) -> Iterator[str]:
        return explain(self.kernel.problem, old, new, before, after)
