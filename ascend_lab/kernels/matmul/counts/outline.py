"""A matmul's tiles, sorted into kinds, so that a few of them can be simulated for all."""

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.outline import ChosenPieces, Outline
from ascend_lab.kernels.matmul import program
from ascend_lab.kernels.matmul.counts.census import kinds_in_turn
from ascend_lab.kernels.matmul.kernel import MatmulKernel
from ascend_lab.kernels.matmul.tiling import MatmulTiling
from ascend_lab.runtime.launch import Program


class MatmulOutline(Outline):
    def __init__(self, kernel: MatmulKernel, tiling: MatmulTiling) -> None:
        self._kernel, self._tiling = kernel, tiling

    def kinds(self, core: int) -> Array:
        if core >= self._tiling.block_dim:
            return np.zeros(0, np.int64)
        return kinds_in_turn(self._kernel.sizes_record, self._tiling.as_array()[0], core)

    def program(self, chosen: ChosenPieces) -> Program:
        kernel = self._kernel
        return program.program(kernel.problem, kernel.sizes, self._tiling, kernel.machine, None, chosen)
