"""The diagonal causal conv: a prefill kernel of our own, in which cube cores take a part of the sums.

To port it, read tiling.py, tiles.py, program.py, cube.py, vector.py and host.py. It builds on the blocked kernel.
"""

from ascend_lab.kernels.causal_conv1d.diagonal.tiling import DiagonalTiling

__all__ = ["DiagonalTiling"]
