"""The matmul's kernel: its program, and the sizes that its parts share."""

from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

from ascend_lab._util.jit import Array, ArrayRecord, as_record
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.matmul import program, stored
from ascend_lab.kernels.matmul.model import messages, rules
from ascend_lab.kernels.matmul.model.sizes import sizes_of
from ascend_lab.kernels.matmul.problem import Matmul
from ascend_lab.kernels.matmul.tiling import MatmulTiling
from ascend_lab.kernels.tensors.spec import TensorSpec
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_BYTES, FRACTAL_ROWS
from ascend_lab.runtime.launch import Program


class MatmulKernel(Kernel[Matmul, MatmulTiling]):
    tiling_type = MatmulTiling
    core_kind = "cube"

    def prepare(self) -> None:
        problem = self.problem
        if max(problem.m, problem.n, problem.k) > rules.MOST_LENGTH or problem.macs > 2**56:
            raise ProblemError("ascend_lab counts up to 2**56 multiply-adds, and m, n and k below 2**31.", "too_large")
        self.sizes = sizes_of(problem, self.chip)

    def program(self, tiling: MatmulTiling, inputs: Mapping[str, Array] | None) -> Program:
        return program.program(self.problem, self.sizes, tiling, self.machine, inputs)

    def is_defined(self, tiling: MatmulTiling) -> bool:
        return not rules.broken_rules(self.sizes, tiling.coded()) & rules.UNCOUNTABLE

    def findings(self, tiling: MatmulTiling) -> Iterator[Finding]:
        yield from messages.errors(self.sizes, tiling, lambda: self.planner.plan(tiling, {}))
        yield from messages.hazards(self.sizes, tiling, limits_pitch=self.chip.arch == 2201)

    @property
    def tolerated_rules(self) -> Collection[str]:
        """With more buffers in L1 than event ids, the program lets an operand's buffers share one."""
        return ("flag_set_twice",)

    def capacity_bytes(self, memory: str) -> int:
        return self.sizes.l1_bytes if memory == "L1" else super().capacity_bytes(memory)

    @cached_property
    def sizes_record(self) -> ArrayRecord:
        return as_record(self.sizes)

    @property
    def stored_tensors(self) -> dict[str, TensorSpec]:
        return stored.stored_inputs(self.problem) | self.problem.outputs

    def stored_values(self, inputs: Mapping[str, Array]) -> Mapping[str, Array]:
        return stored.stored_values(self.problem, inputs)

    @cached_property
    def geometry(self) -> stored.MatmulGeometry:
        return stored.MatmulGeometry(self.problem)

    @property
    def fractal_macs(self) -> int:
        """The multiply-adds in one product of fractals."""
        return FRACTAL_ROWS * FRACTAL_BYTES // self.sizes.in_bytes

    @property
    def peak_work_per_cycle(self) -> float:
        return self.fractal_macs / self.sizes.fractal_cycles
