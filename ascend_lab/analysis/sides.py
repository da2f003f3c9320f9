"""The sides of a comparison. Each is a tiling, with the kernel that runs it."""

from typing import Any, NamedTuple

from ascend_lab.kernels import registry
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL
from ascend_lab.kernels.base.tiling import Tiling


class Side(NamedTuple):
    kernel: Kernel[Any, Any]
    tiling: Tiling

    def is_same(self, other: "Side") -> bool:
        return self.kernel.problem == other.kernel.problem and self.tiling == other.tiling


def default_kernel(kernel: Kernel[Any, Any]) -> Kernel[Any, Any]:
    """The usual kernel for the same problem and chip. For a built-in problem, that is the vendor's."""
    if not kernel.problem.is_variant:
        return kernel
    return registry.kernel_on(kernel.problem.using(DEFAULT_KERNEL), kernel.chip)


def baseline_side(kernel: Kernel[Any, Any], tiling: Tiling | None = None) -> Side:
    """What a candidate on this kernel is set against: the default kernel, with its own tiling or the one given.

    A tiling that only this kernel can take stays on it.
    """
    usual = default_kernel(kernel)
    if tiling is None:
        return Side(usual, usual.planner.vendor_tiling())
    return Side(usual if isinstance(tiling, usual.tiling_type) else kernel, tiling)
