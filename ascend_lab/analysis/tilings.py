"""Getting, adjusting, checking and translating tilings."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

from ascend_lab._util.arguments import a_type, flag, one_of, plain, wholes
from ascend_lab.errors import ArgumentError, FormatError
from ascend_lab.findings import Finding, errors_first
from ascend_lab.hardware import Chip
from ascend_lab.kernels import registry
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.entries import is_same_class


def require_problem(problem: object) -> Problem:
    if not isinstance(problem, Problem):
        raise ArgumentError(
            f"The first argument must be a problem, not {a_type(problem)}. "
            "Make one, get a preset with ascend_lab.workloads.get(name), or call your kernel's .problem(...)."
        )
    return problem


def kernel_for(problem: Problem, chip: Chip | str) -> Kernel[Any, Any]:
    return registry.kernel_on(require_problem(problem), Chip.load(chip))


def resolve(problem: Problem, chip: Chip | str, tiling: Tiling | None) -> tuple[Kernel[Any, Any], Tiling]:
    """The kernel behind a verb's arguments, and the tiling that they mean."""
    kernel = kernel_for(problem, chip)
    return kernel, kernel.planner.vendor_tiling() if tiling is None else checked_tiling(kernel, tiling)


def checked_tiling(kernel: Kernel[Any, Any], tiling: Tiling) -> Tiling:
    if not issubclass(type(tiling), kernel.tiling_type):
        if is_same_class(type(tiling), kernel.tiling_type):
            return _of_new_class(tiling, kernel.tiling_type)
        raise ArgumentError(
            f"A {kernel.title} problem needs a {kernel.tiling_type.__name__}, not {a_type(tiling)}. "
            + ("Pass its .tiling." if hasattr(tiling, "tiling") else "plan(problem, chip, field=value) makes one.")
        )
    return tiling


def _of_new_class(old: Tiling, tiling_type: type[Tiling]) -> Tiling:
    """For a tiling that was made before the cell with its class was run again."""
    if old.fields().keys() != tiling_type.fields().keys():
        raise ArgumentError(
            f"This {tiling_type.__name__} was made before its class was defined again, with other fields. Make it anew."
        )
    return tiling_type(**old.as_dict())


def vendor_tiling(problem: Problem, chip: Chip | str, bank: bool = True) -> Tiling:
    """What the vendor's host code picks, defects included.

    Like the operator, it looks in the bank of tuned tilings first; `bank=False` gives the rules' own choice.
    """
    tiling: Tiling = kernel_for(problem, chip).planner.vendor_tiling(flag("bank", bank))
    return tiling


def plan(problem: Problem, chip: Chip | str, start: Tiling | None = None, **pinned: Any) -> Tiling:
    """`start` (the vendor's tiling by default) with these fields imposed.

    The other fields move as little as they must for the tiling to be legal and sensible. Pinned fields
    never move, so pins that cannot work give an illegal tiling, and `check` says why. None pins nothing.
    """
    kernel, start = resolve(problem, chip, start)
    pinned = {name: value for name, value in pinned.items() if value is not None or name not in start.fields()}
    for name, value in pinned.items():
        # An unused field may be given as the 0 that it holds.
        if name not in start.fields() or start.parse(name, value):
            one_of("tiling field for this problem:", name, kernel.fields)
    planned: Tiling = kernel.planner.plan(start, pinned)
    return planned


def check(
    problem: Problem, chip: Chip | str, tiling: Tiling | None = None, *, live_slots: Iterable[int] | None = None
) -> list[Finding]:
    """Every broken rule and hazard of this launch, errors first, each with its fix.

    `live_slots` are the state slots that requests outside this batch hold. Writing one of them is an error.
    """
    kernel, tiling = resolve(problem, chip, tiling)
    slots = list(live_slots) if isinstance(live_slots, Set) else live_slots
    if isinstance(listed := plain(slots), list | tuple) and any(isinstance(each, bool) for each in listed):
        raise ArgumentError("live_slots is a list of slot numbers, not a mask. Pass np.flatnonzero(mask).")
    overwrites = () if slots is None else problem.overwrites(wholes("live_slots", slots))
    return errors_first([*kernel.counts.checked_findings(tiling), *overwrites])


def to_record(problem: Problem, chip: Chip | str, tiling: Tiling | None = None) -> dict[str, int]:
    """The tiling and everything derived from it, under the names that the vendor's code and logs use."""
    kernel, tiling = resolve(problem, chip, tiling)
    return kernel.planner.to_record(tiling)


def from_record(problem: Problem, mapping: Mapping[str, Any], chip: Chip | str | None = None) -> Tiling:
    """The tiling in a record under the vendor's names. Keys that it does not need are ignored.

    `chip` is needed only if the architectures have different tilings.
    """
    if not hasattr(mapping, "keys"):
        raise FormatError(f"A record must map the vendor's field names to numbers; this is {a_type(mapping)}.")
    entry = registry.registration_of_tilings(require_problem(problem), None if chip is None else Chip.load(chip))
    tiling: Tiling = entry.planner.from_record(problem, entry.kernel.tiling_type_for(problem), mapping)
    return tiling
