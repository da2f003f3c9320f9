"""A new kind of kernel, from outside the package: the sum of each row of a matrix."""

from dataclasses import dataclass

import ascend_lab as al
from ascend_lab import runtime as rt
from ascend_lab.kernels import Kernel, Problem, Tiling, choice, register

FLOATS_IN_A_BLOCK = 8


@dataclass(frozen=True)
class RowSum(Problem):
    kind = "row_sum"

    shape: tuple[int, int]

    def __post_init__(self):
        if self.shape[1] % FLOATS_IN_A_BLOCK:
            raise al.ProblemError(f"A row must be whole 32-byte blocks, and {self.shape[1]} floats are not.")

    @property
    def inputs(self):
        return {"x": al.TensorSpec(self.shape, "float32", ("row", "column"))}

    @property
    def outputs(self):
        return {"sums": al.TensorSpec(self.shape[:1], "float32", ("row",))}

    def mathematics(self, x):
        return {"sums": x.sum(axis=1)}


@dataclass(frozen=True, kw_only=True)
class RowSumTiling(Tiling):
    block_dim: int = choice("blockDim", values=(1, 2, 4, 8), default=2)
    rows: int = choice("tileRows", meaning="rows in one copy", values=(1, 4, 16, 256), default=1)
    double_buffer: bool = choice(default=False)


class RowSumKernel(Kernel):
    tiling_type = RowSumTiling

    def program(self, tiling, inputs):
        rows, columns = self.problem.shape

        def row_sum(core, x, sums):
            pipe, inbox, outbox, work = rt.TPipe(core), rt.TQue(rt.VECIN), rt.TQue(rt.VECOUT), rt.TBuf(rt.VECCALC)
            pipe.init_buffer(inbox, 2 if tiling.double_buffer else 1, 4 * tiling.rows * columns)
            pipe.init_buffer(outbox, 2, 32)
            pipe.init_buffer(work, 4 * columns)
            for first in range(core.block_idx * tiling.rows, rows, tiling.block_dim * tiling.rows):
                count = min(tiling.rows, rows - first)
                rt.data_copy(tile := inbox.alloc_tensor("float32"), x[first * columns], count * columns)
                inbox.enque(tile)
                tile = inbox.deque()
                for row in range(count):
                    total = outbox.alloc_tensor("float32")
                    rt.reduce_sum(total, tile[row * columns], work.get("float32"), columns)
                    outbox.enque(total)
                    rt.data_copy_pad(sums[first + row], total := outbox.deque(), rt.DataCopyExtParams(1, 4))
                    outbox.free_tensor(total)
                inbox.free_tensor(tile)

        return self.program_of(row_sum, tiling.block_dim, inputs)


register(RowSum, RowSumKernel)
