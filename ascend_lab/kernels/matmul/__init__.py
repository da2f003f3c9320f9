"""A tiled matrix product on the cube cores: the loop that AscendC's Matmul library, CATLASS and MatMulV3 share."""

from ascend_lab.kernels.matmul.problem import Matmul
from ascend_lab.kernels.matmul.tiling import MatmulTiling

__all__ = ["Matmul", "MatmulTiling"]
