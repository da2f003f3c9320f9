"""The base of the kernels that run a decorated function."""

from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import ProblemT
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.custom.function import BuildOptions


class DecoratedKernel(Kernel[ProblemT, Tiling]):
    def take_options(self, options: BuildOptions, usual_core_kind: str) -> None:
        """Before `Kernel.__init__`, which checks them against the chip."""
        self.core_kind, self.auto_sync = options.core_kind or usual_core_kind, options.auto_sync
        self.task_ratio = options.task_ratio

    def how_to_tolerate(self, rules: tuple[str, ...]) -> str:
        return f"pass tolerate={rules} to ascend_lab.kernel"
