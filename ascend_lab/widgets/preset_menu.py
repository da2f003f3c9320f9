"""The explorer's list of presets, and of the models that give a serving batch its channels."""

import functools
from collections.abc import Callable

import ipywidgets as widgets

from ascend_lab.errors import ProblemError
from ascend_lab.kernels.protocol import Problem
from ascend_lab.workloads import presets

_OWN = "your problem"
_preset = functools.cache(presets.get)


class PresetMenu:
    """`on_choice` gets a function that makes the chosen problem. A problem given from code stays on the list."""

    def __init__(self, on_choice: Callable[[Callable[[], Problem]], None]) -> None:
        channels = presets.models()
        self._models = {
            f"{model}, tp {tp} ({channels.loc[model, f'dim_tp{tp}']})": (model, tp)
            for model in channels.index
            for tp in presets.TP_SIZES
        }
        narrow = {"description_width": "42px"}
        self.preset = widgets.Dropdown(
            options=presets.names(), description="preset", layout={"width": "230px"}, style=narrow
        )
        self.model = widgets.Dropdown(
            options=list(self._models.items()),
            value=(presets.DEFAULT_MODEL, presets.DEFAULT_TP),
            description="model",
            tooltip="model, tensor-parallel size (channels on one rank)",
            layout={"width": "260px"},
            style=narrow,
        )
        self.box = widgets.HBox([self.preset, self.model])
        self._own: Problem | None = None
        for menu in (self.preset, self.model):
            menu.observe(lambda _: on_choice(lambda: self._problem(self.preset.value, self.model.value)), "value")

    def show(self, problem: Problem) -> None:
        """Selects the entry that gives this problem, with as little change as will do."""
        selected = (self.preset.value, self.model.value)
        models = dict.fromkeys([self.model.value, *self._models.values()])
        entries = [selected, *((name, model) for model in models for name in presets.names())]
        name, model = next((entry for entry in entries if self._gives(*entry, problem)), (_OWN, self.model.value))
        if name == _OWN:
            self._own, self.preset.options = problem, [_OWN, *presets.names()]
        self.preset.value, self.model.value = name, model
        self.model.layout.display = None if presets.takes_model(name) else "none"

    def _gives(self, name: str, model: tuple[str, int], problem: Problem) -> bool:
        try:
            return self._problem(name, model) == problem
        except ProblemError:  # not every model can take every batch
            return False

    def _problem(self, name: str, model: tuple[str, int]) -> Problem:
        if self._own and name == _OWN:
            return self._own
        return _preset(name, *model) if presets.takes_model(name) else _preset(name)
