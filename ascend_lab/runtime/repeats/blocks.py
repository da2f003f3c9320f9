"""A launch that leaves out the iterations that repeat, and writes down the blocks that repeat without running them."""

import contextlib
from array import array
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.launch import Launch
from ascend_lab.runtime.launch_log import ACCESS, ENTRY, WRITE, Kind, LimitReached, kinds_of
from ascend_lab.runtime.repeats.indices import LoopTrial
from ascend_lab.runtime.repeats.loops import ADVANCE, REPEAT, LogPlace, Loops, Patience
from ascend_lab.runtime.repeats.state import Kinds, OpaqueStateError, State
from ascend_lab.runtime.repeats.twins import Twins

_LEAST_BLOCKS = 4  # our choice: a trial for fewer would cost more than it could save


class Skipping(NamedTuple):
    constants: tuple[type, ...]  # classes whose instances do not change
    spare_periods: int = 1  # they run after those that are left out
    leading_iterations: int = 0  # they run before those that stand for the others
    copies_blocks: bool = True


class SkippingLaunch(Launch):
    """Without values. Its `chosen` tasks are evenly spaced.

    A block that is written down has all the entries of the one that it repeats, and the accesses to global memory.
    """

    def __init__(self, *arguments: Any, skipping: Skipping) -> None:
        super().__init__(*arguments)
        self._kinds = Kinds((*skipping.constants, Loops))
        self.loops = Loops(self.log, self._kinds, skipping.spare_periods, skipping.leading_iterations)
        self.copied_tasks: list[int] = []  # each is like the chosen task before it
        self._original, self._patience = self.program.function, Patience()
        self._on_trial: dict[int, Any] = {}  # by task: its block's index
        is_readable = self._shared_state() is not None
        self._copies_blocks = is_readable and skipping.copies_blocks and not self.log.is_mixed
        if is_readable:
            self.program = self.program._replace(function=Twins(self.loops.built_ins).of(self._original))

    def _shared_state(self) -> State | None:
        """What one block could leave for the next."""
        with contextlib.suppress(OpaqueStateError):
            return State([self._original], self._kinds)
        return None

    def block_idx(self, task: int) -> int:
        return self._on_trial.get(task, super().block_idx(task))  # type: ignore[no-any-return]

    def run_task(self, task: int) -> None:
        if task in self._finished:
            return None
        spacing = self.chosen[1] - self.chosen[0] if len(self.chosen) > 1 else 1
        later = range(task + spacing, self.chosen[-1] + 1, spacing)
        self._patience.wait -= 1
        is_worth_it = self._copies_blocks and len(later) >= _LEAST_BLOCKS and self._patience.wait <= 0
        if not is_worth_it or self._followers or not (before := self._shared_state()):
            return super().run_task(task)

        trial, since = self.loops.new_trial(len(later), may_have_period=False), LogPlace.of(self.log)
        self._on_trial[task] = trial.index(task, spacing)
        try:
            super().run_task(task)
            after = self._shared_state() if trial.limit else None
            is_alone = not self._followers and since.keeps_to_itself(self.log)
            has_copied = bool(after and after.follows(before, 0, 0) and is_alone) and self._copy(
                task, later[: trial.limit], since, trial
            )
        finally:
            trial.end(0)
        return self._patience.note(has_failed=not has_copied)

    def _copy(self, task: int, copies: range, since: LogPlace, trial: LoopTrial) -> bool:
        log, loops, now = self.log, self.loops, LogPlace.of(self.log)
        entries = np.frombuffer(log.entries, ENTRY)[since.entries :].copy()
        accesses = np.frombuffer(log.accesses, ACCESS)[since.accesses :].copy()
        rates = np.zeros(len(accesses), np.int64)
        for access, rate in trial.moving_accesses:
            rates[access - since.accesses] = rate
        in_gm = accesses["buffer"] < len(self.buffers)  # they are the log's first
        accesses, rates, new_places = accesses[in_gm], rates[in_gm], np.cumsum(in_gm) - 1
        repeats, advances = np.frombuffer(loops.repeats, REPEAT).copy(), np.frombuffer(loops.advances, ADVANCE).copy()
        repeats = repeats[repeats["first"] >= since.entries]
        advances = advances[advances["access"] >= since.accesses]
        for buffer in set(accesses["buffer"][accesses["mode"] >= WRITE].tolist()):
            if np.ptp(rates[accesses["buffer"] == buffer]):  # a copy's accesses might meet where the block's do not
                return False
        log.instructions += len(copies) * (now.instructions - since.instructions)
        if log.instructions > log.max_instructions or log.count + len(copies) * len(entries) > log.max_entries:
            raise LimitReached

        size, is_wait = len(entries), kinds_of(entries) == Kind.WAIT
        _append(log.entries, entries, len(copies), block=copies.step, work=size * is_wait)
        _append(log.accesses, accesses, len(copies), entry=size, address=rates)
        _append(loops.repeats, repeats, len(copies), first=size, end=size)
        advances["access"] = now.accesses - len(accesses) + new_places[advances["access"] - since.accesses]
        _append(loops.advances, advances, len(copies), access=len(accesses), repeat=len(repeats))
        log.count += size * len(copies)
        log.tasks.update((each, log.tasks[task]._replace(name=self.tasks.name(each))) for each in copies)
        self._finished.update(copies)
        self.copied_tasks += copies
        return True


def _append(table: "array[int]", rows: Array, times: int, **steps: Any) -> None:
    """The rows so many times, with these fields a step further on each time."""
    copies = np.tile(rows.view(np.int64), times).view(rows.dtype).reshape(times, len(rows))
    for name, step in steps.items():
        copies[name] += np.arange(1, times + 1)[:, None] * step
    table.frombytes(copies.reshape(-1).view(np.uint8).data)
