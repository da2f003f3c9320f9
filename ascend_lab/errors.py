"""The exceptions that ascend_lab raises on purpose."""

from collections.abc import Iterable

from ascend_lab.findings import Finding


class AscendLabError(Exception):
    """Base of every error that names a cause the user can fix."""


class ArgumentError(AscendLabError, ValueError):
    """A function got a name or a value that it cannot use."""


class ProblemError(AscendLabError, ValueError):
    """The operator would refuse the problem, or it is outside the model. `code` says which rule."""

    def __init__(self, message: str, code: str = "invalid") -> None:
        super().__init__(message)
        self.code = code


class TilingError(AscendLabError):
    """The launch would not fit or would compute wrong values. `findings` holds every cause."""

    def __init__(self, message: str, findings: Iterable[Finding] = ()) -> None:
        super().__init__(message)
        self.findings = list(findings)


class FormatError(AscendLabError, ValueError):
    """A file or a record cannot be read."""
