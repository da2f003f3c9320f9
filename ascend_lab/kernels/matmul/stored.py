"""A and B as they lie in global memory."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from ascend_lab._util.integers import ceil_div, round_up
from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.kernels.base.geometry import WINDOW, Geometry, Ranges, TensorAxes
from ascend_lab.kernels.matmul.problem import Matmul
from ascend_lab.kernels.tensors.spec import TensorSpec
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS

_STORED_DIMS = {"column": ((1,), (0,)), "nz": ((1,), (0, 2))}  # of the rows, and of the columns


def _layouts(problem: Matmul) -> dict[str, str]:
    return {"a": problem.a_layout, "b": problem.b_layout}


def stored_inputs(problem: Matmul) -> dict[str, TensorSpec]:
    """An "nz" matrix is (strip, row, 32 bytes), padded with zeros to whole fractals."""
    specs = dict(problem.inputs)
    for name, layout in _layouts(problem).items():
        (rows, columns), lanes = specs[name].shape, BLOCK_BYTES // specs[name].itemsize
        if layout == "column":
            specs[name] = TensorSpec((columns, rows), problem.dtype)
        elif layout == "nz":
            specs[name] = TensorSpec((ceil_div(columns, lanes), round_up(rows, FRACTAL_ROWS), lanes), problem.dtype)
    return specs


def stored_values(problem: Matmul, inputs: Mapping[str, Array]) -> dict[str, Array]:
    values, specs = dict(inputs), stored_inputs(problem)
    for name, layout in _layouts(problem).items():
        matrix = inputs[name]
        if layout == "column":
            values[name] = np.ascontiguousarray(matrix.T)
        elif layout == "nz":
            strips, rows, lanes = specs[name].shape
            padded = np.zeros((rows, strips * lanes), matrix.dtype)
            padded[: matrix.shape[0], : matrix.shape[1]] = matrix
            values[name] = np.ascontiguousarray(padded.reshape(rows, strips, lanes).swapaxes(0, 1))
    return values


class MatmulGeometry(Geometry):
    def __init__(self, problem: Matmul) -> None:
        super().__init__(problem)
        self._problem = problem

    def axes(self, tensor: str, stored_shape: tuple[int, ...]) -> TensorAxes:
        if tensor not in ("a", "b"):
            return super().axes(tensor, stored_shape)
        plain = TensorAxes.plain(self._specs[tensor].dims, self._specs[tensor].shape)
        if not (stored_dims := _STORED_DIMS.get(_layouts(self._problem)[tensor])):
            return plain
        return TensorAxes(stored_shape, dict(zip(plain.extents, stored_dims, strict=True)), plain.extents)

    def windows(self, tile: Sequence[Ranges]) -> Iterator[tuple[str, str, Ranges]]:
        return ((tensor, WINDOW, {**box, "k": (0, self._problem.k)}) for box in tile for tensor in self._problem.inputs)
