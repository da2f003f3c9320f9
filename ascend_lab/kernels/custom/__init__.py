"""A user's own kernel: a function on the core runtime, whose verbs go through simulation."""

from ascend_lab.kernels.custom.decorator import kernel
from ascend_lab.kernels.custom.implementation import Implementation
from ascend_lab.kernels.custom.problem import CustomProblem, KernelFunction

__all__ = ["CustomProblem", "Implementation", "KernelFunction", "kernel"]
