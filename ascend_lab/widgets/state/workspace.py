"""Every problem that the user has visited, with the work on each chip. A change makes a new value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from ascend_lab.analysis.measurement import Measurement
from ascend_lab.analysis.workload import free_name
from ascend_lab.hardware import Chip
from ascend_lab.kernels.protocol import Problem
from ascend_lab.kernels.tiling import Tiling
from ascend_lab.widgets.state.sliders import Sliders


class Work(NamedTuple):
    """On one problem and one chip. Without `sliders`, the tiling is the vendor's."""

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
    """A problem under its name. Two entries may have the same problem, and each has its own work."""

    name: str
    problem: Problem
    calls: float = 1
    network: str = ""
    is_preset: bool = False  # if so, only the work on it is worth saving
    remarks: Remarks | None = None
    work: Mapping[Chip, Work] = field(default_factory=dict)

    @property
    def key(self) -> str:
        return f"{self.network}: {self.name}" if self.network else self.name

    @property
    def label(self) -> str:
        """A study numbers the problems that have no names."""
        return f"problem {self.name}" if self.name.isdigit() else self.name

    def work_on(self, chip: Chip) -> Work:
        return self.work.get(chip, Work())

    def with_work(self, chip: Chip, work: Work) -> Self:
        return replace(self, work={on: each for on, each in {**self.work, chip: work}.items() if each != Work()})


@dataclass(frozen=True)
class Workspace:
    """`key` and `chip` say what is on the page."""

    chip: Chip
    key: str = ""
    entries: Mapping[str, Entry] = field(default_factory=dict)
    remarks: tuple[Remarks, ...] = ()

    @property
    def entry(self) -> Entry:
        return self.entries[self.key]

    def layers(self, network: str) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.network == network]

    def kept(self) -> list[Entry]:
        """All but the presets that were only looked at. A network is kept whole."""
        worked_on = [entry for entry in self.entries.values() if entry.work or not entry.is_preset]
        return self.with_their_networks(worked_on)

    def with_their_networks(self, entries: Iterable[Entry]) -> list[Entry]:
        wanted = {_unit(entry) for entry in entries}
        return [entry for entry in self.entries.values() if _unit(entry) in wanted]

    def at(self, key: str) -> Self:
        return replace(self, key=key)

    def updated(self, entries: Iterable[Entry]) -> Self:
        return replace(self, entries={**self.entries, **{entry.key: entry for entry in entries}})

    def joined(self, entries: list[Entry], keep_names: bool = False) -> tuple[Self, list[str]]:
        """With these entries too, and their keys. No work is lost.

        A problem or a network that is here already gets the work of both. Where another has its name, the new one
        is numbered; with `keep_names`, the old one is.
        """
        old_units, new_units = _by_unit(self.entries.values()), _by_unit(entries)
        result, keys = dict(self.entries), {}
        for name, unit in new_units.items():
            if name in old_units and not _same_problems(old_units[name], unit):
                if keep_names:
                    moved = _renamed(old_units.pop(name), free_name(name, {name, *old_units, *new_units}))
                    result = {key: entry for key, entry in result.items() if _unit(entry) != name}
                    result |= {entry.key: entry for entry in moved}
                    old_units[_unit(moved[0])] = moved
                else:
                    others = {other for other, each in old_units.items() if not _same_problems(each, unit)}
                    unit = _renamed(unit, free_name(name, {*others, *new_units}))
            for given, entry in zip(new_units[name], unit, strict=True):
                result[entry.key] = _merged(result[entry.key], entry) if entry.key in result else entry
                keys[given.key] = entry.key
        return replace(self, entries=result), [keys[entry.key] for entry in entries]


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
        return [(bool(entry.network) and entry.name, entry.problem, entry.calls) for entry in unit]

    return contents(old) == contents(new)


def _renamed(unit: list[Entry], name: str) -> list[Entry]:
    return [replace(entry, network=name) if entry.network else replace(entry, name=name) for entry in unit]


def _merged(old: Entry, new: Entry) -> Entry:
    """The new work goes on the sliders, and the old stays as pins."""
    work = dict(old.work)
    for chip, joint in new.work.items():
        earlier = old.work_on(chip)
        tilings = {**earlier.pins, **({"tiling": earlier.sliders.tiling} if earlier.sliders else {})}
        for name, tiling in tilings.items():
            if name in earlier.pins or joint.sliders is None or tiling != joint.sliders.tiling:
                joint = joint.pinned(f"earlier {name.removeprefix('earlier ')}", tiling)
        work[chip] = joint
    return replace(new, is_preset=old.is_preset and new.is_preset, remarks=new.remarks or old.remarks, work=work)
