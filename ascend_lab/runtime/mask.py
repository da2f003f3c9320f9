"""The mask register of a vector unit."""

from collections.abc import Iterator

ALL_LANES = 2**128 - 1


class MaskRegister:
    """In normal mode `value` has a bit for each lane of a repeat. In counter mode it is a count of elements."""

    def __init__(self) -> None:
        self.value, self.counts, self.site = ALL_LANES, False, 0

    def reset(self) -> None:
        self.value, self.counts = ALL_LANES, False

    def left_on(self) -> Iterator[tuple[str, int]]:
        """As `Modes.left_on`."""
        if self.counts:
            yield "The mask is still in counter mode. Call set_mask_norm before the end.", self.site
