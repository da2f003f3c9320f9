"""The working space of a callback's library calls, at any tiling."""

from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.arguments import numpy_dtype
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.runtime.instructions.library.routine import Routine
from ascend_lab.runtime.instructions.library.working_space import Request


class LibraryCall(NamedTuple):
    """One call that needs working space. Its methods take numbers or arrays."""

    key: str
    itemsize: int
    least_bytes: int
    bytes_each: int  # for each element, besides `extra_bytes`
    extra_bytes: int
    shared_bytes_each: float | None  # of the scratch that it is given, for each element of a tile

    @classmethod
    def of(cls, request: Request, tile_length: int) -> "LibraryCall":
        routine, itemsize = Routine(request.key), numpy_dtype(request.dtype).itemsize
        extra_bytes, one_element_bytes, least_bytes = (
            routine.need(request.dtype, size, size, request.source_is_reused).least_bytes
            for size in (0, itemsize, REPEAT_BYTES)
        )
        shared = None if request.shared_bytes is None else request.shared_bytes / tile_length
        return cls(request.key, itemsize, least_bytes, one_element_bytes - extra_bytes, extra_bytes, shared)

    def available_bytes(self, tile_length: Any, free_bytes: Any) -> Any:
        """`free_bytes` are those of UB above the buffers."""
        return free_bytes if self.shared_bytes_each is None else np.int64(self.shared_bytes_each * tile_length)

    def mean_passes(self, share: Any, tile_length: Any, free_bytes: Any) -> Any:
        """Over the tiles of a core that has `share` elements."""
        available_bytes = np.maximum(self.available_bytes(tile_length, free_bytes), self.least_bytes)
        earlier_tiles = np.maximum(np.ceil(share / tile_length) - 1, 0)
        full, last = (
            np.maximum(np.ceil((self.bytes_each * count + self.extra_bytes) / available_bytes), 1)
            for count in (tile_length, share - earlier_tiles * tile_length)
        )
        return (earlier_tiles * full + last) / (earlier_tiles + 1)
