"""One profiled launch as a problem. A profile has shapes and dtypes, but no attribute and no tensor's values."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ascend_lab.kernels.base.problem import Problem

Shape = tuple[int, ...]


class ProfiledLaunch(NamedTuple):
    op_type: str
    input_shapes: tuple[Shape, ...]
    input_dtypes: tuple[str, ...]
    output_shapes: tuple[Shape, ...]
    output_dtypes: tuple[str, ...]
    hf32: bool

    @property
    def flat_output(self) -> tuple[Shape, str]:
        """The first output's shape and dtype, as a flat kernel sees them."""
        return self.output_shapes[0] or (1,), stored_dtype(self.output_dtypes[0])


class Guess(NamedTuple):
    problem: Problem
    assumed: dict[str, Any]  # what neither the profile nor the user gave


class ProfileReader(NamedTuple):
    op_types: tuple[str, ...]
    read: Callable[[ProfiledLaunch, Mapping[str, Any]], Guess]  # also takes what the user gave
    keywords: tuple[str, ...] = ()  # what the user may give


def stored_dtype(name: str) -> str:
    return "uint8" if name == "bool" else name
