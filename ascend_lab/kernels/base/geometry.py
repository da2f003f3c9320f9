"""Where a kernel's bytes lie in the problem's own axes, and which inputs an output needs. The tile view draws this."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple, Self

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.problem import Problem

Ranges = Mapping[str, tuple[int, int]]  # a start and a stop for each axis

WINDOW, CENTRE, PADDING = "window", "centre", "padding"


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

    padding_words = "padding"

    def __init__(self, problem: Problem) -> None:
        self._specs = problem.inputs | problem.outputs

    def axes(self, tensor: str, stored_shape: tuple[int, ...]) -> TensorAxes:
        """`tensor` may also be a workspace."""
        shape, spec = stored_shape or (1,), self._specs.get(tensor)
        unnamed = tuple(f"dim_{at}" for at in range(len(shape)))
        names = spec.dims if spec and spec.shape == shape and len(set(spec.dims)) == len(shape) else unnamed
        return TensorAxes.plain(("element",) if names == ("dim_0",) else names, shape)

    def windows(self, output: Ranges) -> Iterator[tuple[str, str, Ranges]]:
        """What a box of the main output needs: a tensor, a mark and a box of that tensor.

        The `WINDOW` less its `CENTRE` is the halo. `PADDING` is the part of the window that the tensor does not give.
        """
        return iter(())

    def boundaries(self, tensor: str) -> dict[str, Array]:
        """By axis: the places where one sequence ends and the next starts."""
        return {}

    def boxes_of_share(self, share: Ranges) -> Iterator[Ranges]:
        """One of the kernel's `Shares`, in the main output's own axes."""
        yield share
