"""Seeded example inputs, made only as far as they are needed."""

import functools
import math
import zlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy import float32, int32, uint64

from ascend_lab._util.jit import Array, compiled
from ascend_lab._util.threads import THREADS, in_parallel
from ascend_lab.kernels.tensors.floats import FORMATS
from ascend_lab.kernels.tensors.spec import Region, TensorSpec, region_shape

_ELEMENTS_PER_THREAD = 2**20


class Example:
    """Each element is a hash of its index, so any region can be made without the rest."""

    def __init__(self, name: str, spec: TensorSpec, seed: int = 0) -> None:
        self.name, self.spec, self.seed = name, spec, seed
        self.key = uint64((seed * 2**32 + zlib.crc32(name.encode())) * 0xD1342543DE82EF95 % 2**64)

    def bytes_to_read(self, region: Region) -> int:
        return self.spec.bytes_in(region)

    def __getitem__(self, region: Region) -> Array:
        spec = self.spec
        if spec.dtype == "bool":
            return np.asarray(Example(self.name, replace(spec, dtype="float32", scale=1), self.seed)[region] > 0)
        if spec.numpy_dtype.kind in "iu":
            floats = Example(self.name, replace(spec, dtype="float32", scale=100 * spec.scale), self.seed)[region]
            return np.asarray(np.abs(floats) if spec.numpy_dtype.kind == "u" else floats).astype(spec.numpy_dtype)
        array = np.empty(region_shape(region), spec.numpy_dtype)
        if not array.size:
            return array
        row_starts = np.zeros(1, uint64)
        for axis, part in enumerate(region[:-1]):
            steps = np.arange(part.start, part.stop, dtype=uint64) * uint64(math.prod(spec.shape[axis + 1 :]))
            row_starts = np.add.outer(row_starts, steps).ravel()
        rows = FORMATS[spec.dtype].view(array, writable=True).reshape(len(row_starts), -1)
        fill = functools.partial(_filler(spec.dtype), self.key, uint64(region[-1].start), float32(spec.scale))
        parts = min(THREADS, 1 + array.size // _ELEMENTS_PER_THREAD)
        pieces = zip(np.array_split(row_starts, parts), np.array_split(rows, parts), strict=True)
        in_parallel(lambda piece: fill(*piece), pieces)
        return array


@functools.cache
def _filler(dtype: str) -> Callable[..., None]:
    narrow = FORMATS[dtype].narrow

    @compiled
    def fill(key: uint64, first_column: uint64, scale: float32, row_starts: Array, rows: Array) -> None:
        for row in range(len(rows)):
            start = row_starts[row] + first_column
            for column in range(rows.shape[1]):
                # The SplitMix64 generator, entered at this element's index.
                bits = key + (start + uint64(column)) * uint64(0x9E3779B97F4A7C15)
                bits = (bits ^ bits >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
                bits = (bits ^ bits >> uint64(27)) * uint64(0x94D049BB133111EB)
                rows[row, column] = narrow(float32(int32(bits >> uint64(32))) * float32(2.0**-31) * scale)

    return fill
