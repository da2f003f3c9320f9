"""Follows unwritten bytes of L1 through L0 and the bias table.

Loads move whole fractals, so they often carry padding that nothing wrote. That is harmless unless it reaches an element
that Fixpipe writes out. Each such byte has a code, which names its load and its block of L1. Codes move as the data do.
"""

from collections.abc import Callable

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.launch_log import PEEK, READ, WRITE
from ascend_lab.runtime.tensor import Tensor

Runs = tuple[int, int, int, int]  # a length, repeats, a stride and an offset, in bytes
Move = Callable[[Array, Array], None]  # fills the elements that the written runs span, from those that the read ones do
_CODES_PER_LOAD = 2**20


def note_written(dst: Tensor, length: int, repeats: int = 1, stride: int = 0, offset: int = 0) -> None:
    """Every write to L1 must call this."""
    if stride <= length:
        length, repeats, stride = length + (repeats - 1) * stride, 1, BLOCK_BYTES
    written, first = dst.core.modes.leftovers.written_l1_blocks, (dst.address + offset) // BLOCK_BYTES
    ones, step = b"\1" * (length // BLOCK_BYTES), stride // BLOCK_BYTES
    for start in range(first, first + repeats * step, step):
        written[start : start + len(ones)] = ones


def load(
    name: str, dst: Tensor, src: Tensor, writes: Runs, reads: Runs, move: Move, move_codes: Move | None = None
) -> None:
    """Records the accesses of a load, and moves its values. `move_codes` is for a `move` that adds its own values."""
    core, buffer, leftovers = dst.core, src.buffer, dst.core.modes.leftovers
    length, repeats, stride, src_offset = reads
    src_start, src_bytes, carries = src.address + src_offset, (repeats - 1) * stride + length, False
    if buffer.space.memory == "L1":
        find = leftovers.written_l1_blocks.find
        # A buffer with nothing in it has no padding to excuse, so that is a plain read.
        carries = (
            find(0, src_start // BLOCK_BYTES, (src_start + src_bytes) // BLOCK_BYTES) >= 0
            and find(1, buffer.address // BLOCK_BYTES, (buffer.address + buffer.length) // BLOCK_BYTES) >= 0
        )
    core.touch(src, length, PEEK if carries else READ, repeats, stride, True, src_offset)
    length, repeats, stride, dst_offset = writes
    core.touch(dst, length, WRITE, repeats, stride, True, dst_offset)
    memory = dst.buffer.space.memory
    if memory == "L1":
        note_written(dst, *writes)
    moves_codes = carries or memory in leftovers.codes
    if core.values or moves_codes:
        dst, src = dst[dst_offset // dst.itemsize], src[src_offset // src.itemsize]
        dst_count, src_count = ((repeats - 1) * stride + length) // dst.itemsize, src_bytes // src.itemsize
        if core.values:
            move(dst.array(dst_count), src.array(src_count))
        if moves_codes:
            codes = codes_of(dst, dst_count)
            (move_codes or move)(codes, _l1_codes(name, src, src_count) if carries else np.zeros(src_count, np.int32))
            set_codes(dst, codes)


def _l1_codes(name: str, src: Tensor, count: int) -> Array:
    leftovers, this_load = src.core.modes.leftovers, (name, src.core.log.site(), src.buffer)
    if this_load not in leftovers.loads:
        leftovers.loads.append(this_load)
    per_block = BLOCK_BYTES // src.itemsize
    blocks = src.address // BLOCK_BYTES + np.arange(count // per_block, dtype=np.int32)
    is_written = np.frombuffer(bytes(leftovers.written_l1_blocks), bool).take(blocks, mode="clip")
    first_code = (1 + leftovers.loads.index(this_load)) * _CODES_PER_LOAD
    return np.repeat(np.where(is_written, 0, first_code + blocks), per_block)


def codes_of(tensor: Tensor, count: int) -> Array:
    """A copy of the codes of a tensor's first elements."""
    codes = np.zeros(count, np.int32)
    if (known := tensor.core.modes.leftovers.codes.get(tensor.memory)) is not None:
        part = known[tensor.address :: tensor.itemsize][:count]
        codes[: len(part)] = part
    return codes


def set_codes(tensor: Tensor, codes: Array) -> None:
    """A memory that is left with none is forgotten, so that later instructions skip this work."""
    by_memory, end = tensor.core.modes.leftovers.codes, tensor.address + codes.size * tensor.itemsize
    known = by_memory.pop(tensor.memory, np.zeros(0, np.int32))
    if len(known) < end:
        known = np.concatenate([known, np.zeros(end - len(known), np.int32)])
    known[tensor.address : end] = np.repeat(codes, tensor.itemsize)
    if known.any():
        by_memory[tensor.memory] = known


def report_leftovers(core: Core, codes: Array) -> None:
    """`codes` are those of the (matrix, row, column) that Fixpipe writes out."""
    if not codes.any():
        return
    leftovers, first = core.modes.leftovers, np.unravel_index(np.argmax(codes != 0), codes.shape)
    load_number, block = divmod(int(codes[first]), _CODES_PER_LOAD)
    name, site, buffer = leftovers.loads[load_number - 1]
    start = block * BLOCK_BYTES - buffer.address
    fix = "Write them first, or give Mmad and Fixpipe the true sizes."
    if leftovers.met_one_row:
        fix = "With m = 1, Mmad reads its row as k adjacent elements. Lay the row out so, or give m = 2."
    message = (
        f"{name} reads bytes {start} to {start + BLOCK_BYTES} of {buffer.name}, which nothing has written. "
        f"They reach row {first[1]}, column {first[2]} of the result that Fixpipe writes out. {fix}"
    )
    core.log.report("error", "unwritten_read", message, site)
