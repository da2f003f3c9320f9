"""The checks that the instructions which work across lanes share."""

import functools
import operator
from typing import Any

from ascend_lab.runtime.core import Core
from ascend_lab.runtime.instructions.vector.call import VectorOperation, spoil
from ascend_lab.runtime.instructions.vector.masks import MOST_ELEMENTS, Mask, Walk, first_elements, masked_walk
from ascend_lab.runtime.launch_log import SCRATCH, ValuesNeeded
from ascend_lab.runtime.tensor import Tensor

_first_elements = functools.lru_cache(256)(first_elements)


class CrossLane(VectorOperation):
    """A row of lanes.toml."""

    def check_call(self, dst: Tensor, *sources: Tensor, **fields: int) -> None:
        """Checks the memory and the dtypes of the row's `operands`, and the fields."""
        self.require_ub((dst, *sources))
        self.check_operands(dst, *sources)
        if fields:
            self.check_fields(dst.core, fields, fields.values())

    def check_size(self, core: Core, elements: int) -> None:
        if elements > MOST_ELEMENTS:
            core.fault("field_limit", f"{self.name} would work on {elements:,} elements, far more than UB holds.")

    def walk(self, like: Tensor, count: Any, repeat_times: int | None, mask: Mask | None = None) -> Walk:
        """For a call that takes a count, or a mask and repeats. Only the second changes the mask register."""
        core = like.core
        if (count is None) == (mask is None) or (repeat_times is None and count is None):
            core.fault("misuse", f"{self.name} takes a count, or a mask with repeat_times and strides.")
        if repeat_times is None:
            self.check_fields(core, ("count",), (count,))
            walk = _first_elements(operator.index(count), like.itemsize)
        else:
            self.check_fields(core, ("repeat_times",), (repeat_times,))
            self.check_strided_dtype(like)
            walk = masked_walk(core, count if mask is None else mask, repeat_times, like.itemsize)
        self.check_size(core, walk.repeats * walk.lanes)
        return walk

    def leave_mask(self, core: Core, bits: int) -> None:
        """For a form with a count that the 910B builds from calls with a mask. The last one's `bits` stay."""
        if core.instruction_set == "950":
            return
        if core.mask.counts:
            message = (
                f"The mask is in counter mode, and {self.name} with a count does not leave that mode. "
                "A device may work on other elements. Call set_mask_norm first."
            )
            core.log.report("warning", "misuse", message)
        core.mask.value = bits

    def unsigned(self, operand: str, tensor: Tensor, itemsize: int = 4) -> Tensor:
        """Checks a tensor of offsets, indices or bits, and gives it in the dtype that a device reads."""
        self.require_ub((tensor,))
        if (tensor.dtype.kind, tensor.itemsize) == ("u", itemsize):
            return tensor
        dtype = f"uint{8 * itemsize}"
        message = f"{self.name} takes {operand} as {dtype}, not {tensor.dtype}. Use reinterpret_cast, or cast it."
        tensor.core.log.report("error", "unsupported_dtype", message)
        return tensor.reinterpret_cast(dtype)

    def use_scratch(self, operand: str, work: Tensor, needed_bytes: int) -> None:
        """Leaves garbage in the working space. Call it after reading the sources, and before writing the result."""
        core, held_bytes = work.core, max(work.end - work.address, 0)
        self.require_ub((work,))
        if needed_bytes > held_bytes:
            message = (
                f"{self.name} needs {needed_bytes} B as {operand}, and the buffer {work.buffer.name} has "
                f"{held_bytes} B from there on. Make that buffer larger."
            )
            core.log.report("error", "scratch_too_small", message)
        if used_bytes := min(needed_bytes, held_bytes):
            core.touch(work, used_bytes, SCRATCH)
            if core.values:
                spoil(work.reinterpret_cast("uint8").array(used_bytes))


def require_values(core: Core) -> None:
    """For a call whose accesses or returned number depend on values. The kernel then runs again, with values."""
    if not core.values:
        raise ValuesNeeded
