"""The diagonal causal conv as a kernel. It takes the place of the vendor's, and pays the same to start."""

from collections.abc import Iterator, Mapping

from ascend_lab import runtime as rt
from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.causal_conv1d.blocked.host import Platform
from ascend_lab.kernels.causal_conv1d.blocked.tiling import CallShape
from ascend_lab.kernels.causal_conv1d.diagonal.hand_over import workspace
from ascend_lab.kernels.causal_conv1d.diagonal.host import blocked_tiling
from ascend_lab.kernels.causal_conv1d.diagonal.program import ScalarCosts, run_core
from ascend_lab.kernels.causal_conv1d.diagonal.tiling import MOST_SLOTS, VECTOR_CORES, DiagonalTiling
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.runtime.launch import Program

_MOST_CHANNELS = 65535  # between two rows of a copy from ND to NZ
_MOST_CUBE_SHARES = 64


class DiagonalKernel(Kernel[CausalConv1d, DiagonalTiling]):
    tiling_type = DiagonalTiling
    core_kind = "mix"
    task_ratio = VECTOR_CORES
    auto_sync = False  # it has every barrier that it needs

    def prepare(self) -> None:
        if not self.problem.prefill:
            raise ProblemError(
                'The diagonal kernel does only prefill. For decode, use "blocked".', "unsupported_problem"
            )
        if self.problem.dim > _MOST_CHANNELS:
            message = (
                f"dim={self.problem.dim} is too much: a copy to L1 can step over {_MOST_CHANNELS} channels at most."
            )
            raise ProblemError(message, "unsupported_problem")
        self.shape = CallShape.of(self.problem)

    @property
    def most_blocks(self) -> int:
        """That run at once."""
        return self.cores // (1 + VECTOR_CORES)

    @property
    def platform(self) -> Platform:
        return Platform.of(self.chip)._replace(cores=VECTOR_CORES * self.most_blocks)

    def program(self, tiling: DiagonalTiling, inputs: Mapping[str, Array] | None) -> Program:
        problem, costs, cycle_ns = self.problem, self.machine.costs, self.machine.cycle_ns
        blocked = blocked_tiling(self.shape, self.platform, tiling)
        scalar_costs = ScalarCosts(costs.step_cycles_hand_written, costs.gm_to_ub.latency_ns / cycle_ns)

        def diagonal(core: rt.Core, **tensors: rt.GlobalTensor) -> None:
            run_core(self.shape, tiling, blocked, scalar_costs, core, tensors)

        tensors = workspace(tiling, problem.width, problem.dtype) if tiling.cube_blocks else {}
        return self.program_of(diagonal, tiling.block_dim, inputs, tensors)._replace(is_users=False)

    def is_defined(self, tiling: DiagonalTiling) -> bool:
        return not any(self._range_findings(tiling))

    def findings(self, tiling: DiagonalTiling) -> Iterator[Finding]:
        yield from self._range_findings(tiling)
        yield from self.problem_findings()

    def problem_findings(self) -> Iterator[Finding]:
        return self.usual.problem_findings()

    def _range_findings(self, tiling: DiagonalTiling) -> Iterator[Finding]:
        limits = {
            "block_dim": (1, self.most_blocks),
            "cube_blocks": (0, max(tiling.block_dim, 0)),
            "cube_shares": (1, _MOST_CUBE_SHARES),
            "slots": (1, MOST_SLOTS),
        }
        for name, (least, most) in limits.items():
            if not least <= (value := getattr(tiling, name)) <= most:
                yield Finding("error", f"{name}_range", f"{name}={value} is outside {least} to {most}.")
