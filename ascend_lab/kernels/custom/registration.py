"""A decorated function as a kernel. It has only a program, so all its parts come from simulation."""

from collections.abc import Collection, Mapping

from ascend_lab._util.jit import Array
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Parts
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.custom.kernel_base import DecoratedKernel
from ascend_lab.kernels.custom.problem import CustomProblem
from ascend_lab.kernels.registration import Registration
from ascend_lab.runtime.launch import Program


class CustomKernel(DecoratedKernel[CustomProblem]):
    def __init__(self, problem: CustomProblem, chip: Chip, parts: Parts) -> None:
        self.take_options(problem.function.options, "vector")
        super().__init__(problem, chip, parts)

    @classmethod
    def tiling_type_for(cls, problem: CustomProblem) -> type[Tiling]:
        tiling_type: type[Tiling] = problem.function.tiling_type
        return tiling_type

    def program(self, tiling: Tiling, inputs: Mapping[str, Array] | None) -> Program:
        function, blocks = self.problem.function.bound(tiling), tiling.as_dict()["block_dim"]
        return self.program_of(function, blocks, inputs, self.problem.workspace)

    @property
    def tolerated_rules(self) -> Collection[str]:
        return self.problem.function.options.tolerated_rules


REGISTRATIONS = [Registration(CustomProblem, CustomKernel)]
