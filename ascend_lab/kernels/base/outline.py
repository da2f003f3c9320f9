"""A launch as pieces that repeat, so that a few of them can stand for all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable

from ascend_lab._util.jit import Array
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.launch import Program

ChosenPieces = Callable[[Core], Iterable[int]]


class Outline(ABC):
    """Each core's work under one tiling, as a list of pieces. A piece is usually one tile of the output.

    It suits a kernel that has one block on each core, whose cores never wait for each other, and whose scalar unit
    waits for no pipe. Cut the pieces so that no load starts more than two pieces before the one that uses it.
    """

    @abstractmethod
    def kinds(self, core: int) -> Array:
        """A small whole number for each of the core's pieces, in order. An idle core has none.

        Pieces of one kind, on any core, issue the same instructions with the same sizes.
        """

    @abstractmethod
    def program(self, chosen: ChosenPieces) -> Program:
        """The kernel without values, in which a core runs only the pieces `chosen(core)`.

        Their numbers start at 0 and rise. Run each piece before asking for the next, as a plain `for` loop does.
        """
