"""A tiling struct's memory, and how its fields relate to a record's keys."""

from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab.errors import FormatError, TilingError


class Member(NamedTuple):
    path: str  # as C++ names it from the struct
    key: str  # in a record
    is_zero: bool  # in every tiling that is modelled
    dtype: np.dtype[np.generic]
    offset_bytes: int


class Struct:
    """`dtype` is the C++ struct, which may hold others. Make it little-endian, and with `align=True` for C's padding.

    The other arguments name fields by path, such as "inner.field". Those in `always_zero` are 0 in every tiling that is
    modelled. The rest take a record's value of the same name, or of the name in `record_keys`.
    """

    def __init__(
        self,
        name: str,
        dtype: np.dtype[np.void],
        always_zero: Collection[str] = (),
        record_keys: Mapping[str, str] | None = None,
    ) -> None:
        keys = record_keys or {}
        self.name, self.size = name, dtype.itemsize
        self.members = [
            Member(path, keys.get(path, path.rpartition(".")[2]), path in always_zero, field_dtype, offset_bytes)
            for path, field_dtype, offset_bytes in _innermost_fields(dtype)
        ]
        paths = [member.path for member in self.members]
        for path in (*always_zero, *keys):
            one_of(f"field of {name}", path, paths)
        self._flat_dtype = np.dtype(
            {
                "names": paths,
                "formats": [member.dtype for member in self.members],
                "offsets": [member.offset_bytes for member in self.members],
                "itemsize": self.size,
            }
        )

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
        memory = np.zeros(1, self._flat_dtype)
        for path, value in self.values(record).items():
            memory[path] = value
        return memory.tobytes()

    def unpack(self, data: bytes) -> dict[str, int]:
        """A field that is always 0 appears only if it is not."""
        (memory,) = np.frombuffer(data, self._flat_dtype)
        record: dict[str, int] = {}
        unusual: dict[str, int] = {}
        for member in self.members:
            if member.dtype.shape and member.is_zero:  # a record has no place for an array
                continue
            value = int(memory[member.path])
            if not member.is_zero:
                if record.setdefault(member.key, value) != value:
                    raise FormatError(f"It is not a {self.name}, or is damaged: its two copies of {member.key} differ.")
            elif value:
                unusual[member.key] = value
        return record | {key: value for key, value in unusual.items() if key not in record}


def _innermost_fields(dtype: np.dtype[Any]) -> Iterator[tuple[str, np.dtype[Any], int]]:
    """The path, type and offset in bytes of each."""
    for name, (field_dtype, offset_bytes, *_) in (dtype.fields or {}).items():
        if field_dtype.fields is None:
            yield name, field_dtype, offset_bytes
        else:
            for path, inner_dtype, inner_offset_bytes in _innermost_fields(field_dtype):
                yield f"{name}.{path}", inner_dtype, offset_bytes + inner_offset_bytes
