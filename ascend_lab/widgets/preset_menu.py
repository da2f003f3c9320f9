"""The explorer's list of presets, and of the models that give a serving batch its channels."""

import functools
from collections.abc import Callable

import ipywidgets as widgets

from ascend_lab.analysis.workload import free_name
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.protocol import Problem
from ascend_lab.workloads import presets

_OWN = "your problem"
_preset = functools.cache(presets.get)


class PresetMenu:
    """`on_choice` gets a function that makes the chosen problem. The user's own problems stay on the list."""

    def __init__(self, on_choice: Callable[[Callable[[], Problem]], None]) -> None:
        channels = presets.models()
        self._models = {
            f"{model}, tp {tp} ({channels.loc[model, f'dim_tp{tp}']})": (model, tp)
            for model in channels.index
            for tp in presets.TP_SIZES
        }
        self.preset = widgets.Dropdown(options=presets.names(), description="problem", layout={"width": "250px"})
        self.model = widgets.Dropdown(
            options=list(self._models.items()),
            value=(presets.DEFAULT_MODEL, presets.DEFAULT_TP),
            description="model",
            tooltip="model, tensor-parallel size (channels on one rank)",
            layout={"width": "260px"},
        )
        self.box = widgets.HBox([self.preset, self.model])
        self._own: dict[str, Problem] = {}
        for menu in (self.preset, self.model):
            menu.observe(lambda _: on_choice(lambda: self._problem(self.preset.value, self.model.value)), "value")

    def offer(self, name: str, problem: Problem) -> None:
        if problem not in self._own.values():
            self._own[free_name(f"problem {name}" if name.isdigit() else name, {*self._own, *presets.names()})] = (
                problem
            )

    def show(self, problem: Problem) -> None:
        """Selects the entry that gives this problem, with as little change as will do."""
        selected = (self.preset.value, self.model.value)
        models = dict.fromkeys([self.model.value, *self._models.values()])
        entries = [(name, self.model.value) for name in self._own] + [selected]
        entries += [(name, model) for model in models for name in presets.names()]
        name, model = next((entry for entry in entries if self._gives(entry, problem)), (None, self.model.value))
        if name is None:
            self.offer(_OWN, problem)
            name = next(reversed(self._own))
        if self.preset.options != (options := (*self._own, *presets.names())):
            self.preset.options = options
        self.preset.value, self.model.value = name, model
        self.model.layout.display = None if presets.takes_model(name) else "none"

    def _gives(self, entry: tuple[str, tuple[str, int]], problem: Problem) -> bool:
        try:
            return self._problem(*entry) == problem
        except ProblemError:  # not every model can take every batch
            return False

    def _problem(self, name: str, model: tuple[str, int]) -> Problem:
        if name in self._own:
            return self._own[name]
        return _preset(name, *model) if presets.takes_model(name) else _preset(name)
