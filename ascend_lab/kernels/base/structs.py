"""A tiling struct's memory: little-endian, with each field aligned to its own size."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from ascend_lab.errors import FormatError, TilingError


class Member(NamedTuple):
    path: str  # as C++ names it from the struct
    key: str  # in a record
    is_zero: bool  # in every tiling that is modelled
    dtype: np.dtype[np.generic]


class Struct:
    """`layout` is words in memory order.

    `u8:` sets the type, in NumPy's code; `.part` opens an inner struct; `name°` is a field that is always 0; and
    `name=key` is one that records know by another name.
    """

    def __init__(self, name: str, layout: str) -> None:
        self.name, self.members = name, list(_members(layout))
        self._dtype = np.dtype([(member.path, member.dtype) for member in self.members], align=True)
        self.size = self._dtype.itemsize

    def values(self, record: Mapping[str, int]) -> dict[str, int]:
        """By path. A value that its field cannot hold is refused, since the device would get another."""
        values = {member.path: 0 if member.is_zero else record[member.key] for member in self.members}
        for member in self.members:
            limits = np.iinfo(member.dtype.base.name)
            if not limits.min <= values[member.path] <= limits.max:
                raise TilingError(
                    f"{member.path}={values[member.path]} does not fit its {member.dtype} in {self.name}."
                )
        return values

    def pack(self, record: Mapping[str, int]) -> bytes:
        memory = np.zeros(1, self._dtype)
        for path, value in self.values(record).items():
            memory[path] = value
        return memory.tobytes()

    def unpack(self, data: bytes) -> dict[str, int]:
        """A field that is always 0 appears only if it is not."""
        (memory,), record = np.frombuffer(data, self._dtype), dict[str, int]()
        for member in self.members:
            if not member.is_zero and record.setdefault(member.key, int(memory[member.path])) != memory[member.path]:
                raise FormatError(f"It is not a {self.name}, or is damaged: its two copies of {member.key} differ.")
        unusual = {
            m.key: int(memory[m.path]) for m in self.members if m.is_zero and not m.dtype.shape and memory[m.path]
        }
        return record | {key: value for key, value in unusual.items() if key not in record}


def _members(layout: str) -> Iterator[Member]:
    code = part = ""
    for word in layout.split():
        if word.endswith(":"):
            code = word[:-1]
        elif word.startswith("."):
            part = f"{word[1:]}."
        else:
            name, _, key = word.rstrip("°").partition("=")
            yield Member(part + name, key or name, word.endswith("°"), np.dtype(code).newbyteorder("<"))
