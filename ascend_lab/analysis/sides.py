"""The sides of a comparison. Each is a tiling, with the kernel that runs it."""

from typing import Any, NamedTuple

from ascend_lab.analysis.tilings import checked_tiling
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.entries import is_same_class


class Side(NamedTuple):
    kernel: Kernel[Any, Any]
    tiling: Tiling

    def is_same(self, other: "Side") -> bool:
        return self.kernel.problem == other.kernel.problem and self.tiling == other.tiling


def default_kernel(kernel: Kernel[Any, Any]) -> Kernel[Any, Any]:
    """The usual kernel for the same problem and chip. For a built-in problem, that is the vendor's.

    If it refuses them, a variant has only itself to be set against.
    """
    return kernel.usual if kernel.has_usual else kernel


def baseline_side(kernel: Kernel[Any, Any], tiling: Tiling | None = None) -> Side:
    """What a candidate on this kernel is set against: the default kernel, with its own tiling or the one given.

    A tiling that only this kernel can take stays on it.
    """
    usual = default_kernel(kernel)
    if tiling is None:
        return Side(usual, usual.planner.vendor_tiling())
    chosen = usual if is_same_class(type(tiling), usual.tiling_type) else kernel  # a subclass has more fields
    return Side(chosen, checked_tiling(chosen, tiling))


def kernel_words(kernel: Kernel[Any, Any]) -> str:
    """Such as "the vendor's kernel", or a variant's name."""
    return kernel.problem.kernel_name if kernel.problem.is_variant else f"the {kernel.planner.baseline_words} kernel"
