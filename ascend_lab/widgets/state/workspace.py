"""Every problem that the user has visited, with the work on each chip and kernel. A change makes a new value."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self

from ascend_lab.analysis.calibration.measurement import Measurement
from ascend_lab.analysis.workload import free_name
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, KernelChoice, Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.widgets.state.sliders import Sliders


class Place(NamedTuple):
    """Where a tiling belongs. It is never tried on another chip or kernel."""

    chip: Chip
    kernel: KernelChoice


class Work(NamedTuple):
    """On one problem in one place. Without `sliders`, the tiling is that of the kernel's host rule."""

    sliders: Sliders | None = None
    pins: Mapping[str, Tiling] = {}

    def pinned(self, stem: str, tiling: Tiling) -> "Work":
        """A tiling is pinned only once."""
        if tiling in self.pins.values():
            return self
        return self._replace(pins={**self.pins, free_name(stem, self.pins, "{} {}"): tiling})


class Remarks(NamedTuple):
    """What an opened study holds besides problems and tilings."""

    title: str
    notes: str
    measurements: tuple[Measurement, ...]
    chip_name: str  # on which the measurements were taken, unless they name another


@dataclass(frozen=True)
class Entry:
    """A problem under its name. Two entries may have the same problem, and each has its own work.

    `problem` is on the kernel that was chosen for it last. `work` also has what was done on the other kernels.
    """

    name: str
    problem: Problem
    calls: float = 1
    network: str = ""
    source: Literal["preset", "code", "user"] = "user"  # only what the user typed or opened is work in itself
    remarks: Remarks | None = None
    work: Mapping[Place, Work] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.network}: {self.name}" if self.network else self.name

    @property
    def label(self) -> str:
        """A study numbers the problems that have no names."""
        return f"problem {self.name}" if self.name.isdigit() else self.name

    @property
    def kernel(self) -> KernelChoice:
        return self.problem.chosen_kernel

    @property
    def plain_problem(self) -> Problem:
        """The same for every kernel."""
        return self.problem.using(DEFAULT_KERNEL)

    def using(self, kernel: KernelChoice) -> Self:
        return self if kernel == self.kernel else replace(self, problem=self.problem.using(kernel))

    def work_at(self, place: Place) -> Work:
        return self.work.get(place, Work())

    def with_work(self, place: Place, work: Work) -> Self:
        return replace(self, work={at: each for at, each in {**self.work, place: work}.items() if each != Work()})


@dataclass(frozen=True)
class Workspace:
    """`key` and `chip` say what is on the page."""

    chip: Chip
    key: str = ""
    entries: Mapping[str, Entry] = field(default_factory=dict)
    kernels: Mapping[str, KernelChoice] = field(default_factory=dict)  # for each kind, the one that was chosen last
    remarks: tuple[Remarks, ...] = ()
    opened_file: str = ""  # of the last study

    @property
    def entry(self) -> Entry:
        return self.entries[self.key]

    def layers(self, network: str) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.network == network]

    def unit_of(self, key: str) -> list[Entry]:
        """The entry, or all the layers of its network."""
        entry = self.entries[key]
        return self.layers(entry.network) if entry.network else [entry]

    def worked_on(self, sources: Container[str] = ("user",)) -> list[Entry]:
        """The entries that have work or one of these sources. A network counts as a whole."""
        wanted = {_unit(entry) for entry in self.entries.values() if entry.work or entry.source in sources}
        return [entry for entry in self.entries.values() if _unit(entry) in wanted]

    def at(self, key: str, keeps_kernel: bool = True) -> Self:
        """With this entry on the page: on the kernel that is chosen for its kind, or else on its own.

        A network that mixes kernels stays as it is.
        """
        there, unit = replace(self, key=key), self.unit_of(key)
        for kind, kernel in self.kernels.items() if keeps_kernel else ():
            of_kind = [entry for entry in unit if entry.problem.kind == kind]
            if len({entry.kernel for entry in of_kind}) == 1:
                there = there.updated(entry.using(kernel) for entry in of_kind)
        return there.using(there.entry.kernel)

    def using(self, kernel: KernelChoice) -> Self:
        """With the page's entry on this kernel. If that is a change, its network's layers of that kind go along."""
        kind, unit = self.entry.problem.kind, [] if kernel == self.entry.kernel else self.unit_of(self.key)
        moved = self.updated(entry.using(kernel) for entry in unit if entry.problem.kind == kind)
        return replace(moved, kernels={**self.kernels, kind: kernel})

    def updated(self, entries: Iterable[Entry]) -> Self:
        return replace(self, entries={**self.entries, **{entry.key: entry for entry in entries}})

    def joined(self, entries: list[Entry]) -> tuple[Self, list[str]]:
        """With these entries too, and their keys.

        A problem or a network that is here already gets the work of both. A new one whose name is taken is numbered.
        """
        old_units, new_units, placed = _by_unit(self.entries.values()), _by_unit(entries), {}
        for name, unit in new_units.items():
            taken = {other for other, each in old_units.items() if not _same_problems(each, unit)}
            renamed = _renamed(unit, free_name(name, taken | (new_units.keys() - {name})))
            for given, entry in zip(unit, renamed, strict=True):
                # In a table that was edited and opened again, the layers that did not change keep their work.
                old = self.entries.get(entry.key) or self.entries.get(given.key)
                placed[given.key] = merged(old, entry) if old and old.plain_problem == entry.plain_problem else entry
        return self.updated(placed.values()), [placed[entry.key].key for entry in entries]

    def with_room_for(self, entries: list[Entry]) -> Self:
        """Other problems that have these entries' names are numbered, so that these can keep them."""
        old_units, new_units, kept = _by_unit(self.entries.values()), _by_unit(entries), []
        taken = {*old_units, *new_units}
        for name, unit in old_units.items():
            is_in_the_way = name in new_units and not _same_problems(unit, new_units[name])
            taken.add(new_name := free_name(name, taken) if is_in_the_way else name)
            kept += _renamed(unit, new_name)
        return replace(self, entries={entry.key: entry for entry in kept})


def _unit(entry: Entry) -> str:
    """The name under which the list of problems shows it."""
    return entry.network or entry.name


def _by_unit(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    units: dict[str, list[Entry]] = {}
    for entry in entries:
        units.setdefault(_unit(entry), []).append(entry)
    return units


def _same_problems(old: list[Entry], new: list[Entry]) -> bool:
    def contents(unit: list[Entry]) -> list[tuple[str | bool, Problem, float]]:
        return [(bool(entry.network) and entry.name, entry.plain_problem, entry.calls) for entry in unit]

    return contents(old) == contents(new)


def _renamed(unit: list[Entry], name: str) -> list[Entry]:
    return [replace(entry, network=name) if entry.network else replace(entry, name=name) for entry in unit]


def merged(old: Entry, new: Entry) -> Entry:
    """The new entry, with the work of both."""
    work = {**old.work, **{place: _merged_work(old.work_at(place), each) for place, each in new.work.items()}}
    source = "user" if new.source == "user" else old.source
    return replace(new, source=source, remarks=new.remarks or old.remarks, work=work)


def _merged_work(old: Work, new: Work) -> Work:
    """The new tiling goes on the sliders, and the old ones stay as pins."""
    joint = new._replace(sliders=new.sliders or old.sliders)
    for name, tiling in old.pins.items():
        joint = joint.pinned(f"earlier {name}" if name in new.pins else name, tiling)
    if old.sliders and joint.sliders and old.sliders.tiling != joint.sliders.tiling:
        joint = joint.pinned("earlier tiling", old.sliders.tiling)
    return joint
