"""The runtime's errors that a kernel chooses to live with."""

from collections.abc import Collection, Iterable

from ascend_lab._util.arguments import a_type, one_of
from ascend_lab.errors import ArgumentError
from ascend_lab.findings import Finding
from ascend_lab.runtime.rules import ERROR_RULES, OVERFLOWS

FATAL_RULES = frozenset((*OVERFLOWS, "deadlock", "kernel_exception"))  # the launch cannot start, or cannot end
_TOLERATED = "This error is tolerated by the kernel."


def named_rules(names: object) -> tuple[str, ...]:
    """One name, or several."""
    if not isinstance(names, Iterable):
        raise ArgumentError(f'Name the rules to tolerate, as in ("pipe_race", "misaligned"). This is {a_type(names)}.')
    return tuple(one_of("error rule", name, ERROR_RULES) for name in ([names] if isinstance(names, str) else names))


def with_tolerated(finding: Finding, tolerated: Collection[str], fatal: Collection[str]) -> Finding:
    """A tolerated error is a warning, unless it is fatal. Either way its message says so."""
    if finding.severity != "error" or finding.rule not in tolerated:
        return finding
    if finding.rule in fatal:
        cause = "the kernel cannot start" if finding.rule in OVERFLOWS else "it stops the run"
        return Finding("error", finding.rule, f"{finding.message} This error cannot be tolerated, because {cause}.")
    return Finding("warning", finding.rule, f"{finding.message} {_TOLERATED}")


def tolerated_in(findings: Iterable[Finding]) -> list[str]:
    """The rules whose errors have become warnings, each once."""
    return list(dict.fromkeys(finding.rule for finding in findings if finding.message.endswith(_TOLERATED)))


def identity_of(finding: Finding) -> tuple[str, str]:
    """What a finding has in common with itself in another tiling. A tolerated error on another line is a new one."""
    return finding.rule, finding.message.partition(": ")[0] if tolerated_in([finding]) else ""
