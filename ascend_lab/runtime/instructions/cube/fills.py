"""InitConstValue, and Fill, which is its newer name and that of InitGlobalMemory."""

import operator
from typing import Any

from ascend_lab.hardware.vector_costs import BLOCK_BYTES
from ascend_lab.runtime.architecture import MTE1, MTE2
from ascend_lab.runtime.instructions.copies import init_global_memory
from ascend_lab.runtime.instructions.copies.forms import whole_blocks
from ascend_lab.runtime.instructions.copies.grids import grid_of, span_of
from ascend_lab.runtime.instructions.copies.leftovers import codes_of, note_written, set_codes
from ascend_lab.runtime.instructions.cube.cube_params import InitConstValueParams
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_BYTES
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.launch_log import WRITE, Kind, define
from ascend_lab.runtime.tensor import Tensor

_CONST = define("InitConstValue", Kind.ZERO_FILL)
_IN_L0 = (Operation("InitConstValue in L0"), FRACTAL_BYTES, MTE1)
_MEMORIES = {"L1": (Operation("InitConstValue"), BLOCK_BYTES, MTE2), "L0A": _IN_L0, "L0B": _IN_L0}


def init_const_value(dst: Tensor, count: int | InitConstValueParams | tuple[Any, ...], value: float = 0) -> None:
    """AscendC's `InitConstValue`: sets whole blocks to one value.

    Args:
        dst: A tensor in L1, L0A or L0B.
        count: How many elements to set, or `InitConstValueParams` for runs with gaps.
        value: What to set them to, if `count` is a number.
    """
    core, memory, size = dst.core, dst.buffer.space.memory, dst.itemsize
    if memory not in _MEMORIES:
        core.fault("misuse", f"InitConstValue writes L1, L0A or L0B, and {dst.buffer.name} is in {memory}.")
    form, block_bytes, pipe = _MEMORIES[memory]
    form.check_dtypes(core, dst.dtype)
    if isinstance(count, tuple):
        repeats, blocks, gap, value = params = InitConstValueParams(*count)
        form.check_struct(core, params)
    else:
        repeats, gap = 1, 0
        blocks = whole_blocks(form.name, dst, operator.index(count), block_bytes, "Round the count up.")
    if not (repeats and blocks):
        return
    length, stride = blocks * block_bytes, (blocks + gap) * block_bytes
    core.touch(dst, length, WRITE, repeats, stride)
    core.issue(_CONST, pipe, repeats * length)
    if memory == "L1":
        note_written(dst, length, repeats, stride)
    elif memory in core.modes.leftovers.codes:
        codes = codes_of(dst, span_of(length, [(repeats, stride)]) // size)
        grid_of(codes, length // size, (repeats, stride // size))[:] = 0
        set_codes(dst, codes)
    if core.values:
        dst.rows(repeats, length, stride)[:] = value


def fill(dst: Tensor, size: int | InitConstValueParams | tuple[Any, ...], value: float = 0) -> None:
    """AscendC's `Fill`: `init_global_memory` for a tensor in global memory, and `init_const_value` for others.

    Args:
        dst: A tensor in global memory, L1, L0A or L0B.
        size: How many elements to set. On the chip, it may be `InitConstValueParams`.
        value: What to set them to, if `size` is a number.
    """
    if dst.memory == "GM" and not isinstance(size, tuple):
        init_global_memory(dst, size, value)
    else:
        init_const_value(dst, size, value)
