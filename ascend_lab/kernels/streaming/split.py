"""What a streaming kernel states about itself, and which elements each block gets."""

from typing import NamedTuple

from ascend_lab._util.integers import ceil_div
from ascend_lab._util.jit import jitable

BLOCK_BYTES = 32  # the tensor is dealt to the cores in blocks of this size, the least that DataCopy moves

# The cores of one class all get the same number of elements. A BIG core has one 32-byte block more than a SMALL
# one. The LAST core with any work has the tensor's end.
CORE_CLASSES = 3
BIG, SMALL, LAST = range(CORE_CLASSES)


class Stream(NamedTuple):
    """A kernel and its problem as the counts see them. Bytes are for one element, unless a comment says otherwise."""

    elements: int
    unit: int  # elements in a 32-byte block of the narrowest tensor, or in a repeat if counts must be whole ones
    inputs: int
    in_bytes: int  # of each input
    out_bytes: int
    queued_bytes: int  # in one buffer of every queue
    scratch_bytes: int
    queues: int  # each tile takes one buffer from each
    cores: int
    ub_bytes: int  # the whole UB, with the end that CANN holds back
    scalar_reads: int = 0  # from global memory, by each block before its first tile
    writes_whole_blocks: bool = False  # even past the tensor's end
    has_32_bit_offsets: bool = False
    stores_wait_for_compute: bool = True  # False is timed only for a kernel that loads no tiles


@jitable
def block_range(stream: Stream, block_dim: int, block: int) -> tuple[int, int]:
    """The first element of a block of the launch, and its end."""
    units_each, big_cores = divmod(ceil_div(stream.elements, stream.unit), block_dim)
    units = units_each + 1 if block < big_cores else units_each
    start = (block * units_each + min(block, big_cores)) * stream.unit
    stop = start + units * stream.unit
    if stream.writes_whole_blocks:
        return start, stop
    return min(start, stream.elements), min(stop, stream.elements)


@jitable
def last_working_block(stream: Stream, block_dim: int) -> int:
    return max(min(block_dim, ceil_div(stream.elements, stream.unit)), 1) - 1


def class_of(stream: Stream, block_dim: int, block: int) -> int:
    if block == last_working_block(stream, block_dim):
        return LAST
    return BIG if block < ceil_div(stream.elements, stream.unit) % block_dim else SMALL
