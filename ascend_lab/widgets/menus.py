"""The menus that choose a problem and a chip."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

from ascend_lab._util.units import counted
from ascend_lab.analysis.workload import Workload, free_name
from ascend_lab.hardware import Chip
from ascend_lab.hardware.catalogue import chip_names
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL, Problem
from ascend_lab.widgets.page import Actions
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.workspace import Entry
from ascend_lab.workloads import presets

_CHOOSING = "choosing the problem"
_DEFAULT_MODEL = presets.DEFAULT_MODEL, presets.DEFAULT_TP


class MenuRow(NamedTuple):
    """In the list of problems."""

    action: str
    value: str
    name: str
    description: str
    kinds: frozenset[str]
    is_chosen: bool = False


class Menus:
    """Its public properties are what the page shows."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self._last_model = controller, _DEFAULT_MODEL
        self._chips = {name: Chip.load(name) for name in chip_names()}
        self.models = {name: name for name in presets.model_names()}
        self.tp_sizes = {size: size for size in presets.TP_SIZES}
        self.actions: Actions = {
            "kind": lambda gesture: self._choose_kind(gesture.value),
            "preset": lambda gesture: self.choose_preset(gesture.value),
            "entry": lambda gesture: controller.visit(controller.workspace, [gesture.value], _CHOOSING),
            "network": lambda gesture: self._choose_own_network(gesture.value),
            "model": lambda gesture: self._choose_model(gesture.value, self.tp),
            "tp": lambda gesture: self._choose_model(self.model, int(gesture.value)),
            "chip": lambda gesture: controller.choose_chip(self._chips[gesture.value]),
        }

    def choose_problem(self, problem: Problem, typed_name: str = "") -> None:
        """From code or typed in the page, and on its own kernel. One that is known keeps its name and its work."""
        controller, plain, kernel = self._controller, problem.using(DEFAULT_KERNEL), problem.chosen_kernel
        workspace = controller.workspace
        if known := [entry for entry in workspace.entries.values() if entry.plain_problem == plain]:
            key = controller.latest_first(known)[0]
            controller.visit(workspace.at(key, keeps_kernel=False).using(kernel), [key], _CHOOSING)
            return
        if preset := presets.identify(plain):
            entry = _preset_entry(*preset).using(kernel)
        else:
            entry = Entry(typed_name or "your problem", problem, source="user" if typed_name else "code")
        controller.add([entry], _CHOOSING, keeps_kernel=False)

    def choose_preset(self, name: str) -> None:
        """A problem or a network. A serving batch keeps the model that was chosen last."""
        if name in presets.names():
            entries = [_preset_entry(name, *self._last_model) if presets.takes_model(name) else _preset_entry(name)]
        else:
            layers = _network(name)
            listed = zip(layers.names, layers, layers.calls, strict=True)
            entries = [Entry(layer, problem, calls, name, "preset") for layer, problem, calls in listed]
        self._controller.add(entries, _CHOOSING)

    def remember(self) -> None:
        """Takes note of the model on the page and of the user's own chips, however they got there."""
        if batch := self._batch():
            self._last_model = batch[1:]
        workspace = self._controller.workspace
        for chip in dict.fromkeys(
            [workspace.chip, *(at.chip for entry in workspace.entries.values() for at in entry.work)]
        ):
            if chip not in self._chips.values():
                self._chips = {free_name(f"your {chip.name}", self._chips): chip} | self._chips

    @property
    def kind(self) -> str:
        return _kind(self._controller.workspace.entry.problem)

    @property
    def kinds(self) -> dict[str, str]:
        of_presets = [kind for _, row in _preset_rows() for kind in sorted(row.kinds)]
        visited = [_kind(entry.problem) for entry in self._controller.workspace.entries.values()]
        return {kind: kind for kind in (*of_presets, *visited)}

    @property
    def name(self) -> str:
        entry, batch = self._controller.workspace.entry, self._batch()
        return entry.network or (batch[0] if batch else entry.label)

    @property
    def groups(self) -> dict[str, list[MenuRow]]:
        groups = {"Your work": list(self._own_rows())}
        chosen = "" if any(row.is_chosen for row in groups["Your work"]) else self.name
        for group, row in _preset_rows():
            groups.setdefault(group, []).append(row._replace(is_chosen=row.name == chosen))
        return groups

    @property
    def model(self) -> str:
        """Empty, unless the problem is a serving batch."""
        return self._last_model[0] if self._batch() else ""

    @property
    def tp(self) -> int:
        return self._last_model[1]

    @property
    def chips(self) -> dict[str, str]:
        return {name: name for name in self._chips}

    @property
    def chip(self) -> str:
        return next(name for name, chip in self._chips.items() if chip == self._controller.workspace.chip)

    def _batch(self) -> tuple[str, str, int] | None:
        return _batch_of(self._controller.workspace.entry)

    def _own_rows(self) -> Iterator[MenuRow]:
        workspace, networks = self._controller.workspace, dict[str, list[Entry]]()
        for entry in workspace.worked_on(sources=("user", "code")):
            if entry.network:
                networks.setdefault(entry.network, []).append(entry)
            else:
                kinds, is_chosen = frozenset([_kind(entry.problem)]), entry.key == workspace.key
                batch = _batch_of(entry)  # its row must differ from the preset's, which keeps the chosen model
                yield MenuRow(
                    "entry",
                    entry.key,
                    _full_name(*batch) if batch else entry.label,
                    entry.plain_problem.describe(),
                    kinds,
                    is_chosen,
                )
        for name, layers in networks.items():
            kinds, is_chosen = frozenset(_kind(entry.problem) for entry in layers), name == workspace.entry.network
            yield MenuRow("network", name, name, counted(len(layers), "layer"), kinds, is_chosen)

    def _choose_kind(self, kind: str) -> None:
        controller = self._controller
        if visited := [entry for entry in controller.workspace.entries.values() if _kind(entry.problem) == kind]:
            controller.visit(controller.workspace, controller.latest_first(visited), _CHOOSING)
        else:
            self.choose_preset(next(name for name in presets.names() if _kind(_preset_entry(name).problem) == kind))

    def _choose_own_network(self, name: str) -> None:
        controller = self._controller
        controller.visit(controller.workspace, controller.latest_first(controller.workspace.layers(name)), _CHOOSING)

    def _choose_model(self, model: str, tp: int) -> None:
        if model and (batch := self._batch()):
            self._controller.add([_preset_entry(batch[0], model, tp)], "choosing the model")


def _kind(problem: Problem) -> str:
    return problem.title


def _full_name(name: str, model: str, tp: int) -> str:
    return f"{name}, {model}, tp {tp}"


def _batch_name(name: str, model: str, tp: int) -> str:
    return name if (model, tp) == _DEFAULT_MODEL else _full_name(name, model, tp)


def _batch_of(entry: Entry) -> tuple[str, str, int] | None:
    """Its preset, model and tensor-parallel size, if it is a serving batch."""
    batch = _batches().get(entry.key)
    return batch if batch and _preset_entry(*batch).problem == entry.plain_problem else None


@functools.cache
def _batches() -> dict[str, tuple[str, str, int]]:
    """The serving batches of every model, by the names of their entries."""
    names, models = filter(presets.takes_model, presets.names()), presets.model_names()
    batches = [(name, model, tp) for name in names for model in models for tp in presets.TP_SIZES]
    return {_batch_name(*batch): batch for batch in batches}


@functools.cache
def _preset_entry(name: str, model: str | None = None, tp: int | None = None) -> Entry:
    entry_name = _batch_name(name, model, tp) if model and tp else name
    return Entry(entry_name, presets.get(name, model, tp), source="preset")


@functools.cache
def _network(name: str) -> Workload:
    return presets.network(name)


@functools.cache
def _preset_rows() -> list[tuple[str, MenuRow]]:
    """Each with its group."""
    rows = []
    for name in presets.names():
        problem = _preset_entry(name).problem
        # A batch's channels depend on the model, so its row says where its lengths come from.
        description = presets.source_of(name) if presets.takes_model(name) else problem.describe()
        rows.append((presets.group_of(name), MenuRow("preset", name, name, description, frozenset([_kind(problem)]))))
    networks = []
    for name in presets.network_names():
        layers = _network(name)
        description = f"{counted(len(layers), 'layer')}, {counted(sum(layers.calls), 'call')}"
        networks.append(("Whole networks", MenuRow("preset", name, name, description, frozenset(map(_kind, layers)))))
    return rows + networks
