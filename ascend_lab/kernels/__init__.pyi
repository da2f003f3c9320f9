from . import registry
from .base.compute import Compute
from .base.counts import Counts
from .base.kernel import Kernel
from .base.outline import Outline
from .base.planner import Planner
from .base.problem import Problem
from .base.scores import BufferUse, Load, Quantity, Shares, score_type
from .base.search import Found, Limits
from .base.tiling import Tiling, choice
from .base.tuner import Tuner
from .base.vendor import VendorOperator
from .causal_conv1d.kernel import CausalConv1dKernel
from .conv3d.kernel import Conv3dKernel
from .elementwise.kernel import ElementwiseKernel
from .fill.kernel import FillKernel
from .matmul.kernel import MatmulKernel
from .registration import Registration
from .registry import register

__all__ = [
    "BufferUse",
    "CausalConv1dKernel",
    "Compute",
    "Conv3dKernel",
    "Counts",
    "ElementwiseKernel",
    "FillKernel",
    "Found",
    "Kernel",
    "Limits",
    "Load",
    "MatmulKernel",
    "Outline",
    "Planner",
    "Problem",
    "Quantity",
    "Registration",
    "Shares",
    "Tiling",
    "Tuner",
    "VendorOperator",
    "choice",
    "register",
    "registry",
    "score_type",
]
