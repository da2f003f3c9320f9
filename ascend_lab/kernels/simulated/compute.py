"""The compute view of a kernel that has none of its own: its program runs, with values."""

from collections.abc import Collection, Mapping
from typing import Any

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.compute import Compute
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.simulated.counts import SimulatedCounts
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.kernels.simulated.running import ADVICE_TO_CHECK, record
from ascend_lab.kernels.tensors.spec import Region


class SimulatedCompute(Compute[Kernel[Any, Any], Tiling]):
    def outputs(
        self, tiling: Tiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        return self.kernel.program_outputs(self.recording(tiling, inputs, cores).launch)

    def recording(self, tiling: Tiling, inputs: Mapping[str, Array], cores: Collection[int]) -> Recording:
        """The run behind `outputs`. It also has the findings that only values show."""
        return record(self.kernel, tiling, list(cores), inputs, ADVICE_TO_CHECK)

    def owners(self, tiling: Tiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        counts = self.kernel.counts
        simulated = counts if isinstance(counts, SimulatedCounts) else SimulatedCounts(self.kernel)
        owners = {}
        for name, writes in simulated.writes(tiling).items():
            stored = writes.owners(cores).reshape(self.kernel.stored_tensors[name].shape)
            owners[name] = self.kernel.plain_output(name, stored)
        return owners
