"""A matmul on a chip, as the whole numbers that compiled code needs."""

from typing import NamedTuple

from ascend_lab.hardware import Chip
from ascend_lab.kernels.matmul.problem import LAYOUTS, Matmul

ROW, COLUMN, NZ = map(LAYOUTS.index, ("row", "column", "nz"))


class MatmulSizes(NamedTuple):
    m: int
    n: int
    k: int
    in_bytes: int  # of one element of A or B
    out_bytes: int
    bias_bytes: int  # 0 without a bias
    a_layout: int
    b_layout: int
    fractal_cycles: int  # of the cube, for one product of fractals
    cores: int
    l1_bytes: int  # with the end that CANN holds back, which a kernel with no vector part may use
    l0a_bytes: int
    l0b_bytes: int
    l0c_bytes: int
    bt_bytes: int
    l2_bytes: int


def sizes_of(problem: Matmul, chip: Chip) -> MatmulSizes:
    inputs = problem.inputs
    return MatmulSizes(
        m=problem.m,
        n=problem.n,
        k=problem.k,
        in_bytes=inputs["a"].itemsize,
        out_bytes=problem.outputs["y"].itemsize,
        bias_bytes=inputs["bias"].itemsize if problem.bias else 0,
        a_layout=LAYOUTS.index(problem.a_layout),
        b_layout=LAYOUTS.index(problem.b_layout),
        fractal_cycles=2 if problem.dtype == "float32" and not problem.hf32 else 1,
        cores=chip.cube_cores,
        l1_bytes=chip.l1_bytes + chip.held_back_bytes,
        l0a_bytes=chip.l0a_bytes,
        l0b_bytes=chip.l0b_bytes,
        l0c_bytes=chip.l0c_bytes,
        bt_bytes=chip.capacity_bytes("BT"),
        l2_bytes=chip.l2_bytes,
    )
