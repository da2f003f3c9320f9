"""A tiler's messages in a debug log, gathered into calls."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar


@dataclass
class Draft:
    """A call as far as the log has come."""

    line: int = 0
    record: dict[str, int] = field(default_factory=dict)
    logged: dict[str, Any] = field(default_factory=dict)  # arguments of the problem that are not numbers
    platform: dict[str, int] = field(default_factory=dict)
    soc: str = ""
    origin: str = ""
    fault: str = ""


class LogReader(ABC):
    """Follows one thread of the log. It finds messages by their own text, and their fields by name."""

    labels: ClassVar[tuple[str, ...]]  # text that marks its messages; it also gets lines that end in a number
    advice: ClassVar[str] = ""  # how to make the tiler log

    def __init__(self) -> None:
        self.drafts: list[Draft] = []

    @abstractmethod
    def takes(self, message: str, line: int) -> bool:
        """Reads the message, if it is one of this tiler's."""
