"""The registers of a vector unit: its mask, its scale, and the results that its instructions leave."""

from collections.abc import Iterator

import numpy as np

MASK_BITS = 128
ALL_LANES = 2**MASK_BITS - 1


class MaskRegister:
    """In normal mode `value` has a bit for each lane of a repeat. In counter mode it is a count of elements."""

    def __init__(self) -> None:
        self.value, self.counts, self.site = ALL_LANES, False, 0
        self.compared: bytes | None = None
        self.deq_scale: float | None = None
        # What the last sum, the last maximum or minimum, and the last merge have left for the scalar unit.
        self.total: np.generic | None = None
        self.extreme: tuple[np.generic, int] | None = None
        self.merged: tuple[int, ...] | None = None
        self.compared_marks, self.extreme_mark = np.zeros(MASK_BITS, np.uint8), 0  # as in `Padding`

    def reset(self) -> None:
        self.value, self.counts = ALL_LANES, False

    def left_on(self) -> Iterator[tuple[str, int]]:
        """As `Modes.left_on`."""
        if self.counts:
            yield "The mask is still in counter mode when the kernel ends. Call set_mask_norm after its use.", self.site
