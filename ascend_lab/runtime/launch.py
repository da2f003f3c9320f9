"""Runs a kernel function on each block of a launch.

Tasks run one after another. Only when one waits for others do those get threads. They then take strict turns, so the
log is always in an order that a device could follow, and nothing can hang.
"""

import struct
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware import Chip
from ascend_lab.hardware.instructions.table import instruction_set_of
from ascend_lab.runtime.architecture import ARCH_OF_CHIP
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.launch_log import Buffer, KernelFault, Log, MissingName, Space
from ascend_lab.runtime.ordering.meetings import Meetings, Waiting
from ascend_lab.runtime.ordering.padding import Padding
from ascend_lab.runtime.ordering.tasks import Tasks
from ascend_lab.runtime.tensor import GlobalTensor

_OF_BAD_ARGUMENTS = (TypeError, AttributeError, ValueError, ArithmeticError, LookupError, struct.error)


class Argument(NamedTuple):
    """A tensor in global memory. `data` is changed in place; without it, the values are unknown.

    In a run without values, the kernel can still read `data` with `get_value`, here or after a copy into UB.
    """

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    initialised: bool
    data: Array | None = None


class Program(NamedTuple):
    """`function(core, **arguments)` on `blocks` blocks."""

    function: Callable[..., None]
    blocks: int
    arguments: Mapping[str, Argument]
    is_users: bool = False  # if so, an exception in it makes this one launch illegal, and is no bug of ours
    auto_sync: bool = True  # whether it is built with the compiler's automatic synchronisation


class _Stopped(BaseException):
    """Unwinds a block whose launch is over."""


class _Deadlocked(BaseException):
    """Ends a launch whose deadlock is in the log, at the line of the task that causes it."""


class _Follower(threading.Thread):
    """A task that is run up to one wait at a time."""

    def __init__(self, launch: "Launch", task: int) -> None:
        super().__init__(daemon=True)
        self.launch, self.task = launch, task
        self.turn, self.paused = threading.Semaphore(0), threading.Semaphore(0)
        self.stopping = False
        self.error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._await_turn()
            self.launch.run_task(self.task)
        except BaseException as error:
            self.error = error
        self.paused.release()

    def _await_turn(self) -> None:
        self.turn.acquire()
        if self.stopping:
            raise _Stopped

    def pause(self) -> None:
        self.paused.release()
        self._await_turn()

    def advance(self) -> None:
        self.turn.release()
        self.paused.acquire()
        if self.error:
            raise self.error


class Launch:
    """After `run`, `log` holds what the `chosen` tasks did, and what others did before a set that they needed."""

    def __init__(
        self,
        program: Program,
        chip: Chip,
        tasks: Tasks,
        chosen: Sequence[int],
        values: bool,
        log: Log,
        padding: Padding | None = None,
    ) -> None:
        self.program, self.tasks, self.chosen, self.values, self.log = program, tasks, chosen, values, log
        self.padding = padding
        log.cores, log.is_mixed = tasks.cores, tasks.kind == "mix"
        self.arch, self.chip = ARCH_OF_CHIP[chip.arch], chip
        self.instruction_set, self.held_back = instruction_set_of(chip.arch), chip.held_back_bytes
        self.capacities = {memory: chip.capacity_bytes(memory) for memory in ("UB", "L1", "L0A", "L0B", "L0C", "BT")}
        self.capacities |= {memory: self.capacities[memory] + self.held_back for memory in ("UB", "L1")}
        self.buffers = {}
        for name, (shape, dtype, initialised, data) in program.arguments.items():
            space = Space("GM", initialised, None if data is None else data.reshape(-1).view(np.uint8))
            if not values and space.data is not None:
                space.known = np.ones(len(space.data), bool)
            self.buffers[name] = Buffer(log, name, space, 0, int(np.prod(shape, dtype=object)) * dtype.itemsize)
        self.completed, self.meetings = False, Meetings(tasks, self._hold)
        self.stopping_rule = ""  # of the fault that ended the run early
        self._finished: set[int] = set()
        self._followers: dict[int, _Follower] = {}
        self._waiting: dict[int, Waiting] = {}

    def run(self, after_task: Callable[[int], None] = lambda done: None) -> None:
        """Stops at the first fault, which is left in the log. `after_task` is told how many have run."""
        try:
            for done, task in enumerate(self.chosen, 1):
                if task not in self._followers:
                    self.run_task(task)
                while task not in self._finished:
                    self._end_wait(self._waiting[task])
                    self._followers[task].advance()
                after_task(done)
            self.completed = True
            for message, site in self.meetings.left_over() if len(self._finished) == self.tasks.total else ():
                self.log.report("warning", "unpaired_flag", message, site)
        except KernelFault as fault:
            self.stopping_rule = fault.rule
        except _Deadlocked:
            self.stopping_rule = "deadlock"
        finally:
            self.log.stop()  # ends a follower that an interrupt left running
            for follower in self._followers.values():
                follower.stopping = True
                follower.turn.release()

    def block_idx(self, task: int) -> int:
        return self.tasks.block_idx(task)

    def run_task(self, task: int) -> None:
        core = Core(
            self.arch,
            self.tasks.kind_of(task),
            block_idx=self.block_idx(task),
            block_dim=self.program.blocks,
            sub_block_idx=self.tasks.sub_block_idx(task),
            task_ratio=self.tasks.task_ratio(task),
            instruction_set=self.instruction_set,
            values=self.values,
            auto_sync=self.program.auto_sync,
            capacities=self.capacities,
            held_back_bytes=self.held_back,
            chip=self.chip,
            log=self.log,
            meetings=self.meetings,
            task=task,
            padding=self.padding,
        )
        tensors = {}
        for name, buffer in self.buffers.items():
            argument = self.program.arguments[name]
            tensors[name] = GlobalTensor(core, buffer, argument.dtype, 0, buffer.length)
            tensors[name].shape = argument.shape
        try:
            with core, np.errstate(all="ignore"):  # overflow and NaN are values here, as on the device
                self.program.function(core, **tensors)
        except KernelFault as fault:
            if not any(fault is follower.error for follower in self._followers.values()):  # that one has its line
                self.log.report("error", fault.rule, str(fault), self.log.site_of(fault))
            raise
        except Exception as error:
            if isinstance(error, MissingName):
                rule, message = error.rule, str(error)
            elif isinstance(error, _OF_BAD_ARGUMENTS) and self.log.raised_inside(error):
                rule = "misuse"
                message = f"An argument is of the wrong kind, such as a float count or a number for a tensor: {error}."
            elif self.program.is_users and not isinstance(error, MemoryError):
                raised = traceback.format_exception_only(error)[-1].strip().removesuffix(".")
                rule, message = "kernel_exception", f"The kernel raised {raised}."
                if isinstance(error, AttributeError) and "can't set attribute" in raised:
                    message += " A parameter struct cannot change. Write `params = params._replace(block_count=2)`."
            else:
                raise
            self.log.report("error", rule, message, self.log.site_of(error))
            raise KernelFault(message, rule) from error
        self._finished.add(task)

    def _hold(self, waiting: Waiting) -> None:
        self._waiting[waiting.task] = waiting
        if waiting.task in self._followers:
            self._followers[waiting.task].pause()
        else:
            self._end_wait(waiting)
        del self._waiting[waiting.task]

    def _end_wait(self, waiting: Waiting) -> None:
        """Runs other tasks until this wait can end."""
        while not self.meetings.counter(waiting.task, waiting.flag):
            stuck: list[Waiting] = []
            task = self._task_that_helps(waiting, stuck)
            if task is None:
                # A wait for a task that has ended is the cause of the others. Without one, they wait in a circle.
                cause = next((w for w in stuck if self._waiting.keys().isdisjoint(self.meetings.could_end(w))), waiting)
                message = self.meetings.why_stuck(cause, self._waiting, self.log.places())
                self.log.report("error", "deadlock", message, cause.site)
                raise _Deadlocked
            if task not in self._followers:
                self._followers[task] = _Follower(self, task)
            self._followers[task].advance()

    def _task_that_helps(self, waiting: Waiting, stuck: list[Waiting]) -> int | None:
        """One that can run, and that this wait needs, however indirectly. `stuck` collects the waits on the way."""
        stuck.append(waiting)
        seen = {waiting.task}
        for each in stuck:
            for task in self.meetings.could_end(each):
                if task not in seen and task not in self._finished:
                    seen.add(task)
                    if task not in self._waiting or self.meetings.counter(task, self._waiting[task].flag):
                        return task
                    stuck.append(self._waiting[task])
        return None

    def data(self, name: str) -> Array:
        """A tensor's values after a launch with values, without what was written past its end."""
        argument, buffer = self.program.arguments[name], self.buffers[name]
        assert buffer.space.data is not None
        return buffer.space.data[: buffer.length].view(argument.dtype).reshape(argument.shape)
