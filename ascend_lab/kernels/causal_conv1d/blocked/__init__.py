"""The blocked causal conv: our own kernel, which works on many tokens for each copy and vector call.

To port it, read tiling.py, split.py, program.py and host.py. The other files predict its time and tune it.
"""

from ascend_lab.kernels.causal_conv1d.blocked.tiling import BlockedTiling

__all__ = ["BlockedTiling"]
