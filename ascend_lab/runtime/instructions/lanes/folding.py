"""The arithmetic of the reductions. Each works along the last axis."""

from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.instructions.vector.strides import LaneLayout, active_lanes
from ascend_lab.runtime.tensor import Tensor


def _neutral(reduce_type: str, dtype: np.dtype[Any]) -> float:
    if reduce_type == "SUM" or dtype.kind == "b":
        return 0
    least, most = (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-np.inf, np.inf)
    return least if reduce_type == "MAX" else most


def repeat_rows(reduce_type: str, src: Tensor, layout: LaneLayout) -> Array:
    """A row for each repeat. The lanes outside the mask hold a value that changes no result."""
    rows = np.full((layout.walk.repeats, layout.walk.lanes), _neutral(reduce_type, src.dtype), src.dtype)
    rows[active_lanes(layout.walk)] = layout.read(src)
    return rows


def folded(reduce_type: str, values: Array) -> Array:
    """A sum is a tree of pairs, with every step rounded to the dtype."""
    if reduce_type != "SUM":
        return np.asarray(values.max(-1) if reduce_type == "MAX" else values.min(-1))
    while values.shape[-1] > 1:
        sums = values[..., 0::2].copy()
        sums[..., : values.shape[-1] // 2] += values[..., 1::2]
        values = sums
    return values[..., 0]


def best_lanes(rows: Array, best: Array, layout: LaneLayout) -> Array:
    """In each row, the first lane of the mask that holds the row's `best` value."""
    is_active = np.zeros(rows.shape, bool)
    is_active[active_lanes(layout.walk)] = True
    return np.asarray((is_active & ((rows == best[:, None]) | np.isnan(rows))).argmax(-1))


def best_of_all(reduce_type: str, best: Array, lanes: Array, layout: LaneLayout) -> tuple[np.generic, int]:
    """From each repeat's `best` value and its lane: the first best of all, and its index in the source."""
    repeat = int(best.argmax() if reduce_type == "MAX" else best.argmin())
    return best[repeat], repeat * layout.rep_stride * layout.walk.lanes // 8 + int(lanes[repeat])


def index_bits(indices: Any, dtype: np.dtype[Any]) -> Array:
    """Indices as they are stored beside values of this dtype."""
    return np.asarray(indices).astype(f"u{dtype.itemsize}").view(dtype)
