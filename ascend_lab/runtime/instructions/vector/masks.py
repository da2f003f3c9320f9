"""Setting the mask, and the walk over lanes and repeats that it gives to an instruction."""

import operator
from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from ascend_lab._util.arguments import one_of
from ascend_lab.hardware.vector_costs import REPEAT_BYTES
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.launch_log import KernelFault
from ascend_lab.runtime.mask import ALL_LANES, MASK_BITS

Mask = int | Sequence[int]  # how many lanes, from the first on; or a bit for each lane, in two words, low word first
MASK_PLACEHOLDER = 0
_WORD = 2**64 - 1
MOST_ELEMENTS = 2**22  # elements. No UB holds so many, and a longer walk would only use up the host's memory


class MaskMode(StrEnum):
    """Whether the mask chooses the lanes of each repeat, or counts the elements of the whole instruction."""

    NORMAL = "NORMAL"
    COUNTER = "COUNTER"


class Walk(NamedTuple):
    """The elements that an instruction works on: the lanes in `bits` of each repeat, and `last_bits` of the last."""

    lanes: int
    repeats: int
    bits: int
    last_bits: int

    @property
    def elements(self) -> int:
        return (self.repeats - 1) * self.bits.bit_count() + self.last_bits.bit_count() if self.repeats else 0


def lanes_of(itemsize: int) -> int:
    """In a repeat whose widest operand has this size."""
    return min(REPEAT_BYTES // itemsize, MASK_BITS)


def first_elements(count: int, itemsize: int) -> Walk:
    lanes = lanes_of(itemsize)
    repeats = -(-count // lanes)
    return Walk(lanes, repeats, (1 << lanes) - 1, (1 << (count - (repeats - 1) * lanes)) - 1)


def counted_elements(core: Core) -> int:
    """What the mask holds in counter mode."""
    count: int = core.mask.value & _WORD
    if count > MOST_ELEMENTS:
        core.fault(
            "misuse",
            f"The mask is in counter mode, so a device reads its bits as a count of {count:,} elements. "
            "Call set_mask_norm first, or give the count to set_vector_mask and use is_set_mask=False.",
        )
    return count


def masked_walk(core: Core, mask: Mask, repeat_times: int, itemsize: int, is_set_mask: bool = True) -> Walk:
    """For a call with a mask and repeats. As on a device, its mask stays in the register."""
    lanes, register = lanes_of(itemsize), core.mask
    if is_set_mask and hasattr(mask, "__index__"):
        if register.counts:
            message = (
                "The mask is in counter mode, where a device turns a plain number into bits and reads those as the "
                f"count. Give [{mask}, 0], or give the count to set_vector_mask and use is_set_mask=False."
            )
            core.log.report("error", "misuse", message)
        register.value = _first_lanes(core, mask, lanes)
    elif is_set_mask:
        register.value = _from_words(core, mask)
    if register.counts:
        return first_elements(counted_elements(core), itemsize)
    bits = register.value & ((1 << lanes) - 1)
    if register.value and not bits:
        message = f"The mask has bits only above the {lanes} lanes of this dtype. A list gives the low word first."
        core.log.report("error", "field_limit", message)
    return Walk(lanes, operator.index(repeat_times) if bits else 0, bits, bits)


def _first_lanes(core: Core, given: Any, lanes: int) -> int:
    count = operator.index(given)
    if not 0 <= count <= lanes:
        message = f"The mask is {count}, and a repeat of this dtype has 0 to {lanes} lanes. Use more repeats."
        if count < 0:
            core.fault("field_limit", message)
        core.log.report("error", "field_limit", message)
    return ALL_LANES if count >= lanes else (1 << count) - 1


def _from_words(core: Core, words: Any) -> int:
    if len(words) not in (1, 2):
        core.fault("misuse", f"A mask of bits is two 64-bit words, low word first, and not {len(words)}.")
    low, high = (*words, 0)[:2]
    return (operator.index(high) & _WORD) << 64 | operator.index(low) & _WORD  # so -1 is all ones, as in C++


def set_vector_mask(
    mask_high: int, mask_low: int | None = None, *, dtype: object = None, mode: str | None = None
) -> None:
    """AscendC's `SetVectorMask`: the mask for later calls that have `is_set_mask=False`.

    Args:
        mask_high: The bits of lanes 64 to 127. Alone, it is how many lanes take part, or in counter mode how many
            elements.
        mask_low: The bits of lanes 0 to 63. In counter mode, how many elements.
        dtype: Not used. Each instruction takes as many bits as it has lanes.
        mode: The `MaskMode` that the value is meant for. By default, the one that the core is in.
    """
    core = current_core()
    counts = core.mask.counts if mode is None else one_of("mode", mode, MaskMode.__members__, KernelFault) == "COUNTER"
    if mask_low is not None:
        core.mask.value = _from_words(core, (mask_low, mask_high))
    else:
        core.mask.value = _from_words(core, (mask_high,)) if counts else _first_lanes(core, mask_high, MASK_BITS)


def reset_mask() -> None:
    """AscendC's `ResetMask`: sets every bit of the mask. The mode stays."""
    current_core().mask.value = ALL_LANES


def set_mask_count() -> None:
    """AscendC's `SetMaskCount`: the mask now counts an instruction's elements, and `repeat_times` is not used."""
    core = current_core()
    core.mask.counts, core.mask.site = True, core.log.site()


def set_mask_norm() -> None:
    """AscendC's `SetMaskNorm`: the mask chooses the lanes of each repeat again."""
    current_core().mask.counts = False
