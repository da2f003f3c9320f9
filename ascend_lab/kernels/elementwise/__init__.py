"""Element-wise operators on the vendor's ElemwiseFrame."""

from ascend_lab.kernels.elementwise.problem import Elementwise

__all__ = ["Elementwise"]
