from . import registry
from .base.compute import Compute
from .base.counts import Counts
from .base.kernel import Kernel
from .base.planner import Planner
from .base.problem import Problem
from .base.tiling import Tiling, choice
from .base.tuner import Tuner
from .base.vendor import VendorOperator
from .causal_conv1d.kernel import CausalConv1dKernel
from .conv3d.kernel import Conv3dKernel
from .registration import Registration
from .registry import register

__all__ = [
    "CausalConv1dKernel",
    "Compute",
    "Conv3dKernel",
    "Counts",
    "Kernel",
    "Planner",
    "Problem",
    "Registration",
    "Tiling",
    "Tuner",
    "VendorOperator",
    "choice",
    "register",
    "registry",
]
