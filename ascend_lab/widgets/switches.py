"""What each switch is worth, in words to stand beside it."""

import functools
import math
import time
from collections.abc import Hashable
from typing import NamedTuple

from ascend_lab._util.progress import with_progress
from ascend_lab._util.units import format_time
from ascend_lab.analysis.sweeps.switches import IDEAS, Worth, switches_of, worth_of_flips
from ascend_lab.analysis.tuning.limits import level_of
from ascend_lab.kernels.base.tiling import Tiling, value_text
from ascend_lab.widgets.background import Lane
from ascend_lab.widgets.page import Actions, Gesture
from ascend_lab.widgets.state.controller import Controller
from ascend_lab.widgets.state.session import Session

_LEVELS = (IDEAS, "parameters")  # a decorated kernel's flags are parameters
_PAUSE_SECONDS = 0.2  # a simulation would slow the drawing of this move, and a drag soon cancels it anyway
_LEAST_SHOWN_US = 0.05


class ShownWorth(NamedTuple):
    words: str
    tip: str = ""
    is_doubtful: bool = False  # the switch is on and costs time, or is off and would save some


class Switches:
    """Counted kernels have their figures at once. Simulated ones get them in the background, after each move."""

    def __init__(self, controller: Controller) -> None:
        self._controller, self.lane = controller, Lane(controller.changing_in_page)
        self._is_wanted: dict[type[Tiling], bool] = {}
        self._made_for: Hashable = None
        self._worths: dict[str, ShownWorth] = {}
        self.actions: Actions = {"show_worth": self._set_wanted}

    @property
    def _names(self) -> list[str]:
        kernel = self._controller.session.kernel
        return [name for name in switches_of(kernel) if level_of(kernel, name) in _LEVELS]

    @property
    def is_slow(self) -> bool:
        """Then the user can turn the figures on and off."""
        return len(self._names) > self._controller.session.kernel.counts.pace.preview_points

    @property
    def is_wanted(self) -> bool:
        kernel = self._controller.session.kernel
        has_ideas = any(level_of(kernel, name) == IDEAS for name in self._names)
        return not self.is_slow or self._is_wanted.get(kernel.tiling_type, has_ideas)

    def worths(self) -> dict[str, ShownWorth]:
        """For the present state, by field. A figure of an earlier state is never shown."""
        session, names = self._controller.session, self._names if self.is_wanted else []
        sliders = session.sliders
        inputs = session.subject, sliders.tiling, sliders.start, *sliders.choices.items(), session.follow, *names
        if inputs != self._made_for:
            self.lane.cancel()
            if names and self.is_slow:
                self._worths = dict.fromkeys(names, ShownWorth("simulating…"))
                self.lane.start("Simulating", functools.partial(_after_a_pause, session, names), self._take, self._fail)
            else:
                self._worths = _worths(session, names) if names else {}
            self._made_for = inputs
        return self._worths

    def give_way(self) -> None:
        """To a move, which needs the processor for its own simulation."""
        if self.lane.jobs:
            self.lane.cancel()
            self._made_for = None

    def _set_wanted(self, gesture: Gesture) -> None:
        self._is_wanted[self._controller.session.kernel.tiling_type] = gesture.value == "1"

    def _take(self, worths: dict[str, ShownWorth]) -> None:
        self._worths = worths

    def _fail(self, cause: str) -> None:
        self._worths = dict.fromkeys(self._worths, ShownWorth("failed", cause))


def _after_a_pause(session: Session, names: list[str]) -> dict[str, ShownWorth]:
    time.sleep(_PAUSE_SECONDS)
    worths: dict[str, ShownWorth] = {}
    for name in with_progress(names, len(names), "Simulating"):
        worths |= _worths(session, [name])
    return worths


def _worths(session: Session, names: list[str]) -> dict[str, ShownWorth]:
    """Each against the very tiling that a click on that switch leads to."""
    tiling = session.tiling
    flipped = {name: session.moved(name, not getattr(tiling, name)).tiling for name in names}
    return {name: _in_words(worth, tiling) for name, worth in worth_of_flips(session.kernel, tiling, flipped).items()}


def _in_words(worth: Worth, tiling: Tiling) -> ShownWorth:
    other, other_us = ("off", worth.time_off_us) if worth.is_on else ("on", worth.time_on_us)
    if worth.reason:
        return ShownWorth(f"illegal when {other}", f"With this switch {other}, the tiling is illegal ({worth.reason}).")
    if math.isnan(other_us):
        return ShownWorth("not modelled")
    moves = ", ".join(f"{tiling.vendor_name(name)} goes to {value_text(to)}" for name, to in worth.followed.items())
    tip = f"With this switch {other}, the predicted time is {format_time(other_us)}." + (moves and f" Then {moves}.")
    if math.isnan(saved_us := worth.saved_us):
        return ShownWorth(f"legal when {other}", tip)
    if abs(saved_us) < _LEAST_SHOWN_US:
        return ShownWorth("no change", tip)
    verb = "save" if saved_us > 0 else "cost"
    words = f"{f'{verb}s' if worth.is_on else f'would {verb}'} {format_time(abs(saved_us))}"
    return ShownWorth(words, tip, is_doubtful=worth.is_on != (saved_us > 0))
