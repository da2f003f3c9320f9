"""How the cube's memories hold a matrix.

A fractal is 16 rows of 32 bytes. L0B holds an (n, k) matrix as fractals in the order (k, n). L0A holds an (m, k) matrix
in the order (m, k), or on the 950 in the order (k, m). L0C holds an (m, n) result as 16-column strips.
"""

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.tensor import Tensor

FRACTAL_ROWS = 16
FRACTAL_BYTES = FRACTAL_ROWS * BLOCK_BYTES


def _fractals(elements: Array, holder: Tensor, rows: int) -> Array:
    """A view as (row fractal, row, k fractal, k)."""
    c0, row_fractals = BLOCK_BYTES // holder.itemsize, rows // FRACTAL_ROWS
    if holder.memory == "L0A" and holder.core.instruction_set != "950":
        return elements.reshape(row_fractals, -1, FRACTAL_ROWS, c0).transpose(0, 2, 1, 3)
    return elements.reshape(-1, row_fractals, FRACTAL_ROWS, c0).transpose(1, 2, 0, 3)


def operand_of(elements: Array, holder: Tensor, rows: int) -> Array:
    """The (rows, k) matrix that these elements make in the memory of `holder`."""
    return _fractals(elements, holder, rows).reshape(rows, -1)


def store_operand(elements: Array, holder: Tensor, matrix: Array) -> None:
    fractals = _fractals(elements, holder, len(matrix))
    fractals[:] = np.reshape(matrix, fractals.shape)
