"""A `range` whose `for` loops leave out the iterations that repeat.

A few iterations run with an `Index` as their number. Suppose that the state after one of them is that after an earlier
one, with each `Index` moved on. Then the iterations between the two are a period: by induction, each later period does
the same, as far as the trial's limit. Only its addresses in global memory move, at known rates.
"""

import itertools
import operator
import sys
from array import array
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.jit import int_fields
from ascend_lab.runtime.core import current_core
from ascend_lab.runtime.launch_log import ENTRY, Kind, Log, kinds_of
from ascend_lab.runtime.repeats.bytecode import feeds_plain_loop
from ascend_lab.runtime.repeats.counters import Counters
from ascend_lab.runtime.repeats.indices import Index, LoopTrial, pinned
from ascend_lab.runtime.repeats.state import Kinds, OpaqueStateError, State

# The entries from `first` to `end` happen `count` times in a row. A repeat may lie within another.
REPEAT = int_fields("first end count")
# Each time round a repeat, an access's address is so many bytes further on. If it has no row here, it stays.
ADVANCE = int_fields("access repeat step")

# These figures are our own choices. They change how much is run, and never a result.
_WARM_ITERATIONS = 2  # queues take a few to get into their stride
_LEAST_ITERATIONS, _LEAST_ENTRIES = 6, 200  # a trial of less would cost more than it could save
_MOST_STATES = 16  # in one trial

_MEETING_KINDS = (Kind.CROSS_SET, Kind.CROSS_WAIT, Kind.SYNC_ALL)


class LogPlace(NamedTuple):
    entries: int
    accesses: int
    instructions: int
    allocations: int
    cleans: int

    @classmethod
    def of(cls, log: Log) -> "LogPlace":
        return cls(log.count, log.access_count, log.instructions, len(log.allocations), len(log.cleans))

    def keeps_to_itself(self, log: Log) -> bool:
        """Whether the entries since then have nothing to do with other cores, or with the data cache."""
        kinds = kinds_of(np.frombuffer(log.entries, ENTRY)[self.entries :])
        return self.cleans == len(log.cleans) and not any((kinds == kind).any() for kind in _MEETING_KINDS)


@dataclass
class Patience:
    """After each trial that fails, twice as much runs before the next."""

    failures: int = 0
    wait: int = 0

    def note(self, has_failed: bool) -> None:
        self.failures = self.failures + 1 if has_failed else 0
        self.wait = 2**self.failures // 2


class Loops:
    """Those of one launch.

    Args:
        log: Its log.
        kinds: For `State`.
        spare_periods: How many run after those that are left out.
        leading_iterations: At least so many run before each trial.
    """

    def __init__(self, log: Log, kinds: Kinds, spare_periods: int, leading_iterations: int) -> None:
        self._log, self._kinds = log, kinds
        self._spare_periods, self._leading_iterations = spare_periods, leading_iterations
        self.repeats, self.advances = array("q"), array("q")  # the rows of the two tables
        self._trials = 0
        self._patience: dict[tuple[CodeType, int], Patience] = {}  # by loop

    @property
    def built_ins(self) -> dict[str, Callable[..., Any]]:
        return {"range": self._range, "enumerate": self._enumerate, "reversed": self._reversed}

    def new_trial(self, limit: int, may_have_period: bool = True) -> LoopTrial:
        self._trials += 1
        return LoopTrial(self._trials, limit, may_have_period)

    def _range(self, *bounds: Any) -> Any:
        if Index not in map(type, bounds):
            plain = range(*bounds)
            is_short = not plain[_WARM_ITERATIONS + _LEAST_ITERATIONS :]
            return plain if is_short else _Range(self, plain.start, plain.stop, plain.step)
        start, stop, step = (0, *bounds, 1) if len(bounds) == 1 else (*bounds, 1) if len(bounds) == 2 else bounds
        start, stop = (each if type(each) is Index else operator.index(each) for each in (start, stop))
        return _Range(self, start, stop, range(0, 0, step).step)

    def _enumerate(self, iterable: Any, start: Any = 0) -> Any:
        if type(iterable) is not _Range or not feeds_plain_loop(frame := sys._getframe(1), 1):
            return enumerate(iterable, start)
        start = operator.index(start)
        return ((start + turn, iterable.at(turn)) for turn in self.turns(len(iterable), frame))

    def _reversed(self, sequence: Any) -> Any:
        if type(sequence) is not _Range or not feeds_plain_loop(frame := sys._getframe(1), 1):
            return reversed(sequence)
        count = len(sequence)
        return (sequence.at(count - 1 - turn) for turn in self.turns(count, frame))

    def turns(self, count: int, frame: FrameType) -> Iterator[Any]:
        """The numbers of the iterations to run, for the `for` statement that the frame is starting."""
        patience = self._patience.setdefault((frame.f_code, frame.f_lasti), Patience())
        done, entries = min(_WARM_ITERATIONS, count), self._log.count
        yield from range(done)
        least = max(_LEAST_ITERATIONS, _LEAST_ENTRIES * done // max(self._log.count - entries, _WARM_ITERATIONS))
        while count - done - (wait := max(patience.wait, self._leading_iterations)) >= least:
            yield from range(done, done := done + wait)
            trial = self.new_trial(count - done)
            try:
                done = yield from self._tried(trial, done, count, frame)
            finally:
                trial.end(0)
            patience.note(has_failed=not trial.shift)
        patience.wait = max(patience.wait - (count - done), 0)
        yield from range(done, count)

    def _tried(self, trial: LoopTrial, first: int, count: int, frame: FrameType) -> Generator[Any, None, int]:
        """Returns how many of the loop's iterations are done, with those that it left out."""
        states: list[tuple[int, LogPlace, State]] = []
        counters = Counters(frame, trial)
        for done in itertools.count(first + 1):
            yield trial.index(done - 1)
            room = min(trial.limit, count - done)
            if room < (1 + self._spare_periods) * trial.period or len(states) == _MOST_STATES:
                break
            if states and (done - states[0][0]) % trial.period:
                continue
            try:
                place, state = LogPlace.of(self._log), State([frame, current_core()], self._kinds, trial)
            except OpaqueStateError:
                break
            for then, since, earlier in reversed(states):
                period = done - then
                if not period % trial.period and state.follows(earlier, period, place.entries - since.entries):
                    periods = room // period - self._spare_periods
                    if periods > 0 and since.allocations == place.allocations and since.keeps_to_itself(self._log):
                        self._note_repeat(trial, since, period, periods)
                        trial.end(periods * period)
                    return done + (trial.shift or 0)
            states.append((done, place, state))
            counters.replace_steady(done)
        return done

    def _note_repeat(self, trial: LoopTrial, since: LogPlace, period: int, periods: int) -> None:
        if self._log.count > since.entries:
            number = len(self.repeats) * self.repeats.itemsize // REPEAT.itemsize
            self.repeats.extend((since.entries, self._log.count, 1 + periods))
            for access, rate in trial.moving_accesses:
                if access >= since.accesses:
                    self.advances.extend((access, number, int(rate * period)))


class _Range:
    """In any use but a `for` statement, it is the plain range."""

    __slots__ = ("_loops", "start", "step", "stop")

    def __init__(self, loops: Loops, start: Any, stop: Any, step: int) -> None:
        self._loops, self.start, self.stop, self.step = loops, start, stop, step

    def at(self, turn: Any) -> Any:
        return self.start + turn * self.step

    def _plain(self) -> range:
        return range(self.start, self.stop, self.step)

    def __len__(self) -> int:
        span = self.stop - self.start if self.step > 0 else self.start - self.stop
        return int(pinned((span - 1) // abs(self.step) + 1)) if span > 0 else 0

    def __iter__(self) -> Iterator[Any]:
        frame, count = sys._getframe(1), len(self)
        return map(self.at, self._loops.turns(count, frame) if feeds_plain_loop(frame) else range(count))

    def __getitem__(self, index: Any) -> Any:
        part = self._plain()[index]
        return self._loops._range(part.start, part.stop, part.step) if type(index) is slice else part

    def __contains__(self, value: object) -> bool:
        return pinned(value) in self._plain()

    def __eq__(self, other: object) -> bool:
        return self._plain() == other

    def __hash__(self) -> int:
        return hash(self._plain())

    def __repr__(self) -> str:
        return repr(self._plain())

    def __getattr__(self, name: str) -> Any:
        return getattr(self._plain(), name)

    __class__ = range  # type: ignore[assignment]  # for isinstance
