"""The explorer's list of presets, and of the models that give a serving batch its channels."""

import functools
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from ascend_lab.kernels.protocol import Problem
from ascend_lab.workloads import presets

_OWN = "your problem"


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
            menu.observe(lambda _: on_choice(self._chosen), "value")

    def show(self, problem: Problem) -> None:
        """Selects the entry that gives this problem."""
        if problem != self._chosen():
            models = dict.fromkeys([self.model.value, *self._models.values()])
            entries = ((name, model) for model in models for name in presets.names())
            name, model = next((entry for entry in entries if _preset(*entry) == problem), (_OWN, self.model.value))
            if name == _OWN:
                self._own, self.preset.options = problem, [_OWN, *presets.names()]
            self.preset.value, self.model.value = name, model
        self.model.layout.display = None if presets.takes_model(self.preset.value) else "none"

    def _chosen(self) -> Problem:
        return self._own if self._own and self.preset.value == _OWN else _preset(self.preset.value, self.model.value)


def _preset(name: str, model: Any) -> Problem:
    return _cached(name, *model) if presets.takes_model(name) else _cached(name)


_cached = functools.cache(presets.get)
