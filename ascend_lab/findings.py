"""What `check` reports."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, repr=False)
class Finding:
    """One broken rule or hazard. `rule` is a short code; `message` gives the cause and the fix."""

    severity: Literal["error", "warning"]
    rule: str
    message: str

    def __post_init__(self) -> None:
        if self.severity not in ("error", "warning"):
            raise ValueError(f'A Finding starts with its severity, "error" or "warning", not with {self.severity!r}.')

    def __repr__(self) -> str:
        return f"{self.severity} [{self.rule}]: {self.message}"


def errors_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: finding.severity != "error")
