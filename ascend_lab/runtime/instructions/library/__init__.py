"""The high-level API: calls that the vendor's library builds from several instructions."""

from ascend_lab.runtime.instructions.library.activations import gelu, mish, precise_tanh, sigmoid, silu, tanh
from ascend_lab.runtime.instructions.library.shapes import broadcast
