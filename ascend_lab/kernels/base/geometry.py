"""Where a kernel's bytes lie in the problem's own axes, and which inputs an output needs. The tile view draws this."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, Self

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.problem import Problem

Ranges = Mapping[str, tuple[int, int]]  # a start and a stop for each axis

WINDOW, HALO, PADDING = "window", "halo", "padding"


def runs_in_rows(flags: Array) -> tuple[Array, Array, Array]:
    """The row, the start and the stop of each run of True."""
    row, edge = np.nonzero(np.diff(flags, prepend=False, append=False))
    return row[::2], edge[::2], edge[1::2]


class TensorAxes(NamedTuple):
    """A picture has the last two axes. It shows `layers` as several planes, and each other axis as a bar."""

    stored_shape: tuple[int, ...]
    stored_dims: Mapping[str, tuple[int, ...]]  # by axis: the stored dimensions that make it, the outermost first
    extents: dict[str, int]
    layers: str = ""

    @classmethod
    def plain(cls, names: tuple[str, ...], shape: tuple[int, ...]) -> Self:
        return cls(shape, {name: (at,) for at, name in enumerate(names)}, dict(zip(names, shape, strict=True)))


class Geometry:
    """This default takes each tensor to be stored as its spec says, and knows no windows."""

    def __init__(self, problem: Problem) -> None:
        self._specs = problem.inputs | problem.outputs

    def axes(self, tensor: str, stored_shape: tuple[int, ...]) -> TensorAxes:
        """`tensor` may also be a workspace."""
        shape, spec = stored_shape or (1,), self._specs.get(tensor)
        unnamed = tuple(f"dim_{at}" for at in range(len(shape)))
        names = spec.dims if spec and spec.shape == shape and len(set(spec.dims)) == len(shape) else unnamed
        return TensorAxes.plain(("element",) if names == ("dim_0",) else names, shape)

    def windows(self, tile: Sequence[Ranges]) -> Iterator[tuple[str, str, Ranges]]:
        """Exactly what these boxes of the main output need: a tensor, a mark and a box of that tensor.

        The `HALO` is the part of the `WINDOW` that neighbouring outputs need too. `PADDING` is outside the tensor.
        """
        return iter(())

    def loaded_for(self, output: Ranges) -> Iterator[tuple[str, Ranges]]:
        """What a kernel loads for a box of the main output, in few boxes. They may reach outside the tensor."""
        return ((tensor, box) for tensor, mark, box in self.windows([output]) if mark == WINDOW)

    def unrolled(self, tile: Sequence[Ranges], weights: Sequence[Ranges]) -> Iterator[Ranges]:
        """For a convolution: the inputs that these weights multiply, in all channels and depths of the window."""
        return iter(())

    def boundaries(self, tensor: str) -> dict[str, Array]:
        """By axis: the places where one sequence ends and the next starts."""
        return {}

    def boxes_of_share(self, share: Ranges) -> Iterator[Ranges]:
        """One of the kernel's `Shares`, in the main output's own axes."""
        yield share
