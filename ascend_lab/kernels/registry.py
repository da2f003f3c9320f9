"""Every kernel, by the kind of its problem, its architecture and its name."""

import dataclasses
import sys
from typing import Any

from ascend_lab._util.arguments import one_of
from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.hardware import Chip
from ascend_lab.kernels import entries
from ascend_lab.kernels.base.kernel import Kernel, Parts
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Decorated, Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.entries import is_same_class
from ascend_lab.kernels.readers.profiles import ProfileReader
from ascend_lab.kernels.registration import CHIP_FAMILIES, Registration, require_subclass


def register(
    problem: type[Problem], kernel: type[Kernel[Any, Any]], name: str = DEFAULT_KERNEL, **options: Any
) -> None:
    """Adds a kernel. Every verb, the explorer, reports and studies then take its problems.

    Args:
        problem: Your own problem class for a new kind of kernel, or a registered one for a variant.
        kernel: The class with the `tiling_type` and the `program`.
        name: What `problem.using(name)` calls a variant.
        options: Further fields of `Registration`: `archs`, the parts and the readers. A part that is left out
            comes from simulation. Only a subclass of the default kernel, with the same tiling, keeps its planner.

    Example:
        `register(al.CausalConv1d, MyKernel, "mine")`, and then `al.analyze(conv.using("mine"), "910B2")`.

    The same call may be made again, as when a notebook's cell is run twice. The last one holds.
    """
    require_subclass("problem", problem, Problem)
    require_subclass("kernel", kernel, Kernel)
    for option in options:
        one_of("option of register:", option, Registration.__dataclass_fields__)
    relatives = registrations(getattr(problem, "kind", ""))
    if name != DEFAULT_KERNEL:
        options = _kept_from_default(kernel, relatives) | options
    if (caller := sys._getframe(1)).f_locals is caller.f_globals:
        options.setdefault("file", caller.f_globals.get("__file__") or "")
    new = Registration(problem, kernel, name, **options)
    new.require_complete()
    for other in relatives:
        if not is_same_class(other.problem, problem):
            raise ArgumentError(
                f"The kind {problem.kind!r} belongs to {other.problem.__name__}. "
                f"Give {problem.__name__} its own kind, or register the kernel for {other.problem.__name__}."
            )
    replaced = [other for other in relatives if other.name == name and set(other.archs) & set(new.archs)]
    if any(other in entries.built_in(problem.kind) for other in replaced):
        raise ArgumentError(f"The built-in kernel for {problem.__name__} is named {name!r}. Give yours another name.")
    for other in replaced:  # it stays for any architecture that the new one is not for
        kept_archs = tuple(arch for arch in other.archs if arch not in new.archs)
        place = entries.registered.index(other)
        entries.registered[place : place + 1] = [dataclasses.replace(other, archs=kept_archs)] if kept_archs else []
    entries.registered.append(new)


def _kept_from_default(kernel: type[Kernel[Any, Any]], relatives: list[Registration]) -> dict[str, Any]:
    """The default's planner suits a variant that extends its kernel and has its tiling."""
    for other in relatives:
        shares_tiling = getattr(kernel, "tiling_type", None) is getattr(other.kernel, "tiling_type", None)
        if other.name == DEFAULT_KERNEL and issubclass(kernel, other.kernel) and shares_tiling:
            return {"archs": other.archs, "planner": other.planner}
    return {}


def registrations(kind: str | None = None) -> list[Registration]:
    """Those of one kind, or all. The built-in ones come first."""
    if kind is not None:
        return entries.of_kind(kind)
    return [each for name in entries.BUILT_IN_KINDS for each in entries.built_in(name)] + entries.registered


def profile_readers() -> dict[str, ProfileReader]:
    """By the operator's type, as a profile names it."""
    readers = [each.profile for each in registrations() if each.profile]
    return {op_type: reader for reader in readers for op_type in reader.op_types}


def problem_type(kind: object) -> type[Problem]:
    """The class that a study's `kind` stands for."""
    kinds = dict.fromkeys([*entries.BUILT_IN_KINDS, *(each.problem.kind for each in entries.registered)])
    try:
        return registrations(one_of("kind", kind, kinds))[-1].problem
    except ArgumentError as error:
        raise ArgumentError(f"{error} If it is your own, register it first.") from None


def registrations_of_class(problem_class: type[Problem]) -> list[Registration]:
    """Of all its registered kernels. There is at least one."""
    relatives = registrations(getattr(problem_class, "kind", ""))
    if not relatives or not is_same_class(problem_class, relatives[0].problem):
        raise ArgumentError(
            f"No kernel is registered for {problem_class.__name__}. "
            "Give the class its own kind, and pass it to ascend_lab.kernels.register."
        )
    return relatives


def kernel_names(problem: Problem) -> list[str]:
    """The names that `problem.using` takes, with "default" first. A decorated kernel is not among them."""
    return sorted(entries.names(problem.kind), key=lambda name: name != DEFAULT_KERNEL)


def registrations_for(problem: Problem) -> list[Registration]:
    """One for each group of architectures. There is at least one."""
    relatives = registrations_of_class(type(problem))
    problem.require_kernel()
    if isinstance(problem.chosen_kernel, Decorated):
        return list(problem.chosen_kernel.registrations)
    return [each for each in relatives if each.name == problem.kernel_name]


def registration_for(problem: Problem, chip: Chip) -> Registration:
    for each in (named := registrations_for(problem)):
        if chip.arch in each.archs:
            return each
    *others, last = (family for each in named for arch in each.archs for family in CHIP_FAMILIES[arch])
    families = f"{', '.join(others)} and {last}" if others else last
    raise ProblemError(
        f"This {problem.kernel_title} is modelled for the {families}, not the {chip.name}.",
        "unsupported_chip",
    )


def registration_of_tilings(problem: Problem, chip: Chip | None) -> Registration:
    """For reading a tiling. The chip matters only if the architectures differ in their tilings or their records."""
    named = registrations_for(problem)
    if len({(each.kernel.tiling_type_for(problem), each.planner, type(each.operator)) for each in named}) == 1:
        return named[0]
    if chip is None:
        raise ArgumentError(f"The tiling of this {problem.kernel_title} depends on the architecture. Give chip=.")
    return registration_for(problem, chip)


def is_built_in(problem: Problem) -> bool:
    return registrations_for(problem)[0] in entries.built_in(problem.kind)


def kernel_on(problem: Problem, chip: Chip) -> Kernel[Any, Any]:
    entry = registration_for(problem, chip)
    parts = Parts(entry.counts, entry.compute, entry.planner, entry.tuner, entry.operator, entry.source, kernel_on)
    return entry.kernel(problem, chip, parts)


def tiling_type(problem: Problem, chip: Chip) -> type[Tiling]:
    return registration_of_tilings(problem, chip).kernel.tiling_type_for(problem)
