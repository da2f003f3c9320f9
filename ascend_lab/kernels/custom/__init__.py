"""A user's own kernel: a function on the core runtime, whose verbs go through simulation."""

from ascend_lab.kernels.custom.problem import CustomProblem, KernelFunction, kernel

__all__ = ["CustomProblem", "KernelFunction", "kernel"]
