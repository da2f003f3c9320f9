"""The compute view: the values of a launch, each core's share as the tiling cuts it."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import ClassVar, NamedTuple

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.part import KernelT, Part, TilingT
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.tensors.spec import Region


class TileLayout(NamedTuple):
    """How the shares and their tiles lie in `y`. A sample of a large launch is chosen from it."""

    dims: tuple[tuple[int, ...], ...]  # for each axis of the shares, the dimensions of y that it flattens
    tile: tuple[int, ...]  # along each axis of the shares
    edges: tuple[list[slice], ...] = ()  # for each dimension of y; every combination of them is checked
    computed_whole: tuple[int, ...] = ()  # dimensions of y that `outputs` cannot cut
    compared_whole: tuple[int, ...] = ()  # those of them that the reference cannot cut either
    least_elements: int = 1  # of one piece of the sample


def ends(extent: int, first: int, last: int) -> list[slice]:
    """So many indices at either end of a dimension, as one slice if they meet."""
    return [slice(0, extent)] if first + last >= extent else [slice(0, first), slice(extent - last, extent)]


class Compute(Part[KernelT, TilingT], ABC):
    """Serves `run` and `verify`."""

    takes_held_inputs: ClassVar[bool] = False  # if so, `outputs` also takes bfloat16 values that are held as float32
    checks_held_inputs: ClassVar[bool] = False  # if so, `outputs` itself refuses those that would need rounding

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

    def tile_layout(self, tiling: TilingT) -> TileLayout | None:
        """None, unless `outputs` and `owners` also take a region that cuts through shares."""
        return None

    def input_regions(self, region: Region) -> dict[str, Region]:
        """The part of each input that a region of `y` depends on."""
        return {name: spec.everything for name, spec in self.kernel.problem.inputs.items()}
