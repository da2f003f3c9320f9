"""A model's config, and a file of its prompts' lengths, as problems."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ascend_lab.kernels.base.problem import Problem


class ModelReader(NamedTuple):
    """Each function's last argument is the user's present problem, which gives what the file leaves open."""

    of_config: Callable[
        [Path, int, Any], Problem
    ]  # also takes the degree of tensor parallelism; the problem may be None
    of_lengths: Callable[[Sequence[int], Any], Problem]
