"""The registers of a core that change what later copies and matrix products do."""

from collections.abc import Iterator


class Modes:
    def __init__(self) -> None:
        self.atomic_add = self.hf32 = False
        self.pad_value: float | None = None

    def left_on(self) -> Iterator[tuple[str, int]]:
        """What the next kernel on this core would meet: a message, and the site that turned the mode on."""
        return iter(())

    def reset(self) -> None:
        """What `TPipe.reset` does to them."""
        self.atomic_add = False
