"""What all instructions of the vector unit share: recording a call with its cost, and reading its operands."""

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.runtime.architecture import KIB, V
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.instructions.vector.footprints import Footprint, overwrites_unread
from ascend_lab.runtime.launch_log import GARBAGE_BYTE, READ, WRITE, Kind, define
from ascend_lab.runtime.mask import ALL_LANES
from ascend_lab.runtime.tensor import Tensor


class VectorOperation(Operation):
    """A row of the table that runs on the vector pipe."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self.op = define(self.name, Kind.VECTOR)

    def require_ub(self, tensors: Iterable[Tensor]) -> None:
        for tensor in tensors:
            if tensor.buffer.space.memory != "UB":
                message = f"{self.name} works in UB, and {tensor.buffer.name} is in {tensor.memory}."
                tensor.core.fault("misuse", message)

    def check_strided_dtype(self, source: Tensor) -> None:
        if source.itemsize in (1, 8) and source.core.instruction_set and source.dtype.name in self.row.count_only:
            message = f"{self.name} takes {source.dtype} only in the form with a count, and not with a mask."
            source.core.log.report("error", "unsupported_dtype", message)

    def check_reserved_ub(self, core: Core) -> None:
        """For a call that uses the end of UB as its working space."""
        start = core.capacities["UB"] - (core.arch.ub_kib - core.arch.scratch_offset_kib) * KIB
        if core.instruction_set in self.row.reserved_ub and core.pipe and core.pipe.cursors["UB"] > start:
            message = f"{self.name} here overwrites UB from {start}, where buffers lie. Leave the last 8 KiB free."
            core.log.report("error", "reserved_memory", message)

    def check_order(self, dst: Tensor, written: Footprint, src: Tensor, read: Footprint) -> None:
        """A repeat reads before it writes, so it may overwrite its own source and those of earlier repeats."""
        start = src.address - dst.address
        is_near = -read.end_bytes < start < written.end_bytes and src.buffer.space is dst.buffer.space
        if is_near and overwrites_unread(written, read, start):
            self.report_overwrite(dst)

    def report_overwrite(self, dst: Tensor) -> None:
        self.report_overlap(dst, "it overwrites elements that a later repeat reads. Give each its own bytes.")

    def issue(self, core: Core, elements: int, repeats: int, itemsize: int, calls: int = 1) -> None:
        """Records the call with its cost, after its accesses. A device may run it as several `calls`."""
        heads, repeat_cycles = core.vector_costs[self.key, itemsize == 2, core.in_register_loop]
        core.issue(self.op, V, elements, heads * calls, round(repeat_cycles * repeats))

    def record(
        self, dst: Tensor, written_bytes: int, reads: Iterable[tuple[Tensor, int]], count: int, itemsize: int
    ) -> bool:
        """Records a call in the form with a count, whose operands are each one run of bytes.

        Like every such call, it leaves the mask full and in normal mode. Returns whether values are wanted.
        """
        core = dst.core
        core.mask.value, core.mask.counts = ALL_LANES, False
        if operator.index(count) < 1:
            return False if count == 0 else core.fault("misuse", f"{self.name} of {count} elements.")
        space = dst.buffer.space
        for tensor, length in reads:
            core.touch(tensor, length, READ)
            if tensor.buffer.space is not space or space.memory != "UB":
                self.require_ub((tensor,))
        core.touch(dst, written_bytes, WRITE, 1, 0, "dst" not in self.row.alignment)
        if space.memory != "UB":
            self.require_ub((dst,))
        self.issue(core, count, (count * itemsize - 1) // REPEAT_BYTES + 1, itemsize)
        return core.values


def spoil(values: Array) -> None:
    """Leaves garbage, as in memory that nothing wrote."""
    values.view(np.uint8)[:] = GARBAGE_BYTE


def widened(values: Array) -> Array:
    """16-bit floats become float32: a result is worked out in float32 and rounded once."""
    return values.astype(np.float32) if values.itemsize == 2 and values.dtype.kind not in "iu" else values


def scalar_operand(value: float, like: Tensor) -> Any:
    rounded = np.array(value).astype(like.dtype)
    return rounded if like.dtype.kind in "iub" else np.float32(rounded)
