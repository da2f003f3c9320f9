"""The registry's entries. They lie apart from it so that a problem can ask for the names of its kernels."""

import functools
import importlib
from pathlib import Path
from typing import Any

# A built-in kind is a folder of that name with a registration.py. Each is imported only when it is needed.
BUILT_IN_KINDS = sorted(path.parent.name for path in Path(__file__).parent.glob("*/registration.py"))

registered: list[Any] = []  # the user's


@functools.cache
def built_in(kind: str) -> tuple[Any, ...]:
    if kind not in BUILT_IN_KINDS:
        return ()
    return tuple(importlib.import_module(f"{__package__}.{kind}.registration").REGISTRATIONS)


def of_kind(kind: str) -> list[Any]:
    """The built-in ones come first."""
    return [*built_in(kind), *(each for each in registered if each.problem.kind == kind)]


def names(kind: str) -> list[str]:
    return list(dict.fromkeys(each.name for each in of_kind(kind)))


def is_same_class(one: type, other: type) -> bool:
    """A notebook's cell that is run again makes a new class under the old name."""
    return (one.__module__, one.__qualname__) == (other.__module__, other.__qualname__)
