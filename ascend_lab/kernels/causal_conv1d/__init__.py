"""Varlen causal conv1d: vllm-ascend's `CausalConv1d` operator, for prefill and decode."""

from ascend_lab.kernels.causal_conv1d.arguments.operator_call import IndexFormat
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.tiling import CausalConv1dTiling

__all__ = ["CausalConv1d", "CausalConv1dTiling", "IndexFormat"]
