"""Conv3d's tuner."""

from collections.abc import Iterator

from ascend_lab._util.arguments import one_of
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.scores import Load
from ascend_lab.kernels.base.search import Found, Limits
from ascend_lab.kernels.base.tuner import Tuner
from ascend_lab.kernels.conv3d.kernel import Conv3dKernel
from ascend_lab.kernels.conv3d.model import messages
from ascend_lab.kernels.conv3d.tiling import SPLIT_FIELDS, Conv3dTiling
from ascend_lab.kernels.conv3d.tuning.explanation import explain
from ascend_lab.kernels.conv3d.tuning.passes import find_best


class Conv3dTuner(Tuner[Conv3dKernel, Conv3dTiling]):
    targets = ("knowledge_base",)
    fixed_memory = "The kernel claims the whole of L0A and L0B, whatever the tiling."

    @property
    def telling_fields(self) -> tuple[str, ...]:
        return (*SPLIT_FIELDS, "m_l0", "n_l0", "k_l0", "bl1_bypass")

    def search(self, limits: Limits) -> Found:
        quest = self.quest(limits)
        has_times = self.kernel.layer.element_bytes > 1  # int8 is modelled only as far as its buffers
        if has_times and self.kernel.fits_global_memory:
            find_best(self.kernel.layer, self.kernel.machine, limits, quest)
        return quest.found(self.kernel.tiling_type)

    def explain(self, old: Conv3dTiling, new: Conv3dTiling, before: Load, after: Load) -> Iterator[str]:
        yield from explain(self.kernel, old, new, before, after)
        yield from (finding.message for finding in messages.call_findings(self.kernel.problem))

    def safer_pins(self, tiling: Conv3dTiling) -> dict[str, int]:
        return {"bl1_bypass": False} if tiling.bl1_bypass else {}

    def pins_for(self, target: str) -> dict[str, int]:
        one_of("target", target, self.targets)
        layer = self.kernel.layer
        if self.kernel.problem.hf32:
            raise ProblemError(
                "A knowledge-base record would turn HF32 off: the operator does not copy it.", "no_record"
            )
        if not layer.packed and layer.cin % layer.c0:
            raise ProblemError(
                f"From a knowledge-base record, pointwise mode reads past the input unless its {layer.cin} channels "
                f"are a multiple of {layer.c0}.",
                "no_record",
            )
        return {"bl1_bypass": False}  # the operator divides by a bypass record's kBL1 of 0
