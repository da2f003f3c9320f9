"""The compute view: the values of a launch, each core's share as the tiling cuts it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import ClassVar

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.part import KernelT, Part, TilingT
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.tensors.spec import Region


class Compute(Part[KernelT, TilingT], ABC):
    """Serves `run` and `verify`."""

    takes_held_inputs: ClassVar[bool] = False  # if so, `outputs` also takes bfloat16 values that are held as float32

    @abstractmethod
    def outputs(
        self, tiling: TilingT, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        """The outputs after these cores have run, given `input_regions(region)` of the inputs."""

    @abstractmethod
    def owners(self, tiling: TilingT, cores: Collection[int], region: Region) -> dict[str, Array]:
        """Which of these cores writes each element of each output, or -1, shaped like the result of `outputs`."""

    def region(self, shares: Shares) -> Region:
        """A box of `y` that holds these shares."""
        problem = self.kernel.problem
        everything: Region = problem.outputs[problem.main_output].everything
        return everything

    def input_regions(self, region: Region) -> dict[str, Region]:
        """The part of each input that a region of `y` depends on."""
        return {name: spec.everything for name, spec in self.kernel.problem.inputs.items()}
