"""InitOutput and InitGlobalMemory, which fill global memory through the free part of UB."""

import operator

import numpy as np

from ascend_lab.hardware.vector_costs import BLOCK_BYTES, REPEAT_BYTES
from ascend_lab.runtime.instructions.control import pipe_barrier
from ascend_lab.runtime.instructions.copies.copy_params import DataCopyExtParams
from ascend_lab.runtime.instructions.copies.padded_copies import data_copy_pad
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.instructions.vector import duplicate
from ascend_lab.runtime.tensor import Tensor

_INIT_OUTPUT, _INIT_GLOBAL_MEMORY = Operation("InitOutput"), Operation("InitGlobalMemory")
_UNITS_PER_STORE = 255  # blocks for InitOutput, and repeats for InitGlobalMemory


def init_output(dst: Tensor, size: int, value: float = 0) -> None:
    """AscendC's `InitOutput`: sets elements of global memory to one value.

    It fills up to 8,160 bytes of the UB above the last buffer, and stores them again and again. The stores may still be
    under way when it returns, so put MTE3_MTE2 or MTE3_V before those bytes are used again.

    Args:
        dst: A tensor in global memory.
        size: How many elements to set.
        value: What to set them to.
    """
    _fill_through_ub(_INIT_OUTPUT, dst, size, value, _UNITS_PER_STORE * BLOCK_BYTES)


def init_global_memory(dst: Tensor, size: int, value: float) -> None:
    """AscendC's `InitGlobalMemory`: like `init_output`, through up to 65,280 bytes, and with a barrier on MTE3 after.

    Args:
        dst: A tensor in global memory.
        size: How many elements to set.
        value: What to set them to.
    """
    _fill_through_ub(_INIT_GLOBAL_MEMORY, dst, size, value, _UNITS_PER_STORE * REPEAT_BYTES)
    if dst.core.kind != "cube":
        pipe_barrier("MTE3")


def _fill_through_ub(operation: Operation, dst: Tensor, size: int, value: float, most_bytes: int) -> None:
    core, name = dst.core, operation.name
    if dst.memory != "GM" or operator.index(size) < 0:
        core.fault("misuse", f"{name} sets elements of global memory, not {size} of {dst.buffer.name} in {dst.memory}.")
    operation.check_dtypes(core, dst.dtype)
    if core.kind == "cube":
        return
    if core.pipe is None:
        core.fault("misuse", f"{name} takes its space in UB from the TPipe. Make one first.")
    source = core.pipe.pop_stack_buffer(dst.dtype)
    per_store = min(source.size, most_bytes // dst.itemsize)
    if not per_store:
        core.fault("ub_overflow", f"{name} needs free UB, and the buffers leave none. Call it before init_buffer.")
    pattern = np.full(8 // dst.itemsize, value).astype(dst.dtype).tobytes()
    if pattern == core.modes.last_fill:  # rewriting the same bits under the last stores is harmless, so it is no race
        core.pipe.fence("MTE3_V")
    core.modes.last_fill = pattern
    duplicate(source, value, per_store)
    core.pipe.fence("V_MTE3")
    for start in range(0, size, per_store):
        data_copy_pad(dst[start], source, DataCopyExtParams(1, min(per_store, size - start) * dst.itemsize))
