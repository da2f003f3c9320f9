"""The blocked kernel's compute view."""

from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.causal_conv1d.compute.compute import CausalConv1dCompute
from ascend_lab.kernels.tensors.spec import Region


class BlockedCompute(CausalConv1dCompute):
    def region(self, shares: Shares) -> Region:
        """A block that starts a sequence also reads its last rows, wherever they lie."""
        return self.kernel.problem.outputs["y"].everything
