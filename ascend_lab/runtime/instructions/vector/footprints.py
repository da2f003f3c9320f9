"""The bytes of an operand that strides alone do not describe, and the repeat in which each is used."""

import functools

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES, REPEAT_BYTES
from ascend_lab.runtime.instructions.vector.masks import Walk
from ascend_lab.runtime.instructions.vector.strides import LaneLayout, active_lanes, element_places
from ascend_lab.runtime.launch_log import PADDED, READ, WRITE
from ascend_lab.runtime.tensor import Tensor

KEPT_FOOTPRINTS = 128  # each is as large as its operand
BLOCKS_PER_REPEAT = REPEAT_BYTES // BLOCK_BYTES


class Footprint:
    """Pieces of one size, in the order of their use. There is at least one.

    Args:
        offsets: Where each piece starts in its tensor, in bytes. They are multiples of `piece_bytes`.
        piece_bytes: The size of a piece.
        repeats: The repeat that uses each piece.
    """

    def __init__(self, offsets: Array, piece_bytes: int, repeats: Array) -> None:
        self.offsets, self.piece_bytes, self.repeats = offsets, piece_bytes, repeats
        self.end_bytes = int(offsets.max()) + piece_bytes
        self._accesses: dict[bool, list[tuple[int, int, int, int]]] = {}

    def touch(self, tensor: Tensor, mode: int) -> None:
        """Records the access. The caller checks the tensor's alignment."""
        if (reads := mode < WRITE) not in self._accesses:
            self._accesses[reads] = self._as_accesses(reads)
        for offset, length, repeats, stride in self._accesses[reads]:
            tensor.core.touch(tensor, length, mode, repeats, stride, False, offset)

    def _as_accesses(self, reads: bool) -> list[tuple[int, int, int, int]]:
        starts = np.unique(self.offsets)
        stops = starts + self.piece_bytes
        # A read takes in the gaps up to the end of a block, since unwritten bytes there are no finding.
        reach = -(-stops // BLOCK_BYTES) * BLOCK_BYTES if reads else stops
        is_apart = starts[1:] > reach[:-1]
        starts, stops = starts[np.append(True, is_apart)], stops[np.append(is_apart, True)]
        lengths, steps = stops - starts, np.diff(starts)
        if len(steps) and not np.ptp(lengths) and not np.ptp(steps):
            return [(int(starts[0]), int(lengths[0]), len(starts), int(steps[0]))]
        return [(start, length, 1, 0) for start, length in zip(starts.tolist(), lengths.tolist(), strict=True)]

    def read(self, tensor: Tensor) -> Array:
        """The elements of all pieces, flat."""
        return np.asarray(self._pieces(tensor).take(self._places).view(tensor.dtype))

    def write(self, tensor: Tensor, values: Array) -> None:
        """Stores the bytes of `values` as they are."""
        pieces = self._pieces(tensor)
        pieces[self._places] = np.ascontiguousarray(values).ravel().view(pieces.dtype)

    @functools.cached_property
    def _places(self) -> Array:
        return self.offsets // self.piece_bytes

    def _pieces(self, tensor: Tensor) -> Array:
        return tensor.reinterpret_cast("uint8").array(self.end_bytes).view(f"V{self.piece_bytes}")


@functools.lru_cache(KEPT_FOOTPRINTS)
def footprint_of(layout: LaneLayout) -> Footprint:
    return Footprint(element_places(layout) * layout.itemsize, layout.itemsize, active_lanes(layout.walk)[0])


@functools.lru_cache(KEPT_FOOTPRINTS)
def in_a_row(repeats: int, pieces_per_repeat: int, piece_bytes: int) -> Footprint:
    piece = np.arange(repeats * pieces_per_repeat)
    return Footprint(piece * piece_bytes, piece_bytes, piece // pieces_per_repeat)


@functools.lru_cache(KEPT_FOOTPRINTS)
def full_repeats(repeats: int, lanes: int) -> Walk:
    return Walk(lanes, repeats, (1 << lanes) - 1, (1 << lanes) - 1)


@functools.lru_cache(KEPT_FOOTPRINTS)
def whole_blocks(repeats: int, blk_stride: int, rep_stride: int) -> Footprint:
    """All blocks of each repeat, as pieces."""
    return footprint_of(LaneLayout(full_repeats(repeats, BLOCKS_PER_REPEAT), BLOCK_BYTES, blk_stride, rep_stride))


@functools.lru_cache(KEPT_FOOTPRINTS)
def overwrites_unread(written: Footprint, read: Footprint, read_start_bytes: int) -> bool:
    """Whether a repeat writes what a later one reads. `read_start_bytes` is counted from the written tensor."""
    cell_bytes = max(written.piece_bytes, read.piece_bytes)
    cells, first_write = np.unique(written.offsets // cell_bytes, return_index=True)
    wanted = (read.offsets + read_start_bytes) // cell_bytes
    cell = np.searchsorted(cells, wanted).clip(max=len(cells) - 1)
    return bool(((cells[cell] == wanted) & (written.repeats[first_write[cell]] < read.repeats)).any())


@functools.lru_cache(KEPT_FOOTPRINTS)
def shared_in_repeat(written: Footprint, read: Footprint, read_start_bytes: int) -> Array:
    """For each written piece, whether its own repeat reads it. Both have pieces of one size."""
    return np.isin((written.repeats << 32) + written.offsets, (read.repeats << 32) + read.offsets + read_start_bytes)


def read_with_padding(tensor: Tensor, length_bytes: int, last_repeat_bytes: int, mode: int = PADDED) -> None:
    """For a source that is only moved. Its last repeat, after the first element, may be padding that nothing wrote."""
    tensor.core.touch(tensor, length_bytes, mode)
    tensor.core.touch(tensor, length_bytes - last_repeat_bytes + tensor.itemsize, READ)
