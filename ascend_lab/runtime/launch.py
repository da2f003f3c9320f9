"""Runs a kernel function on each block of a launch.

Blocks run one after another. Only when one reaches a SyncAll do the others get threads, which then take strict
turns up to each barrier, so the log is always in order of (barrier, block) and nothing can hang.
"""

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
from ascend_lab.runtime.log import Buffer, KernelFault, Log, Space
from ascend_lab.runtime.tensor import GlobalTensor

_OF_BAD_ARGUMENTS = (TypeError, AttributeError, ValueError, ArithmeticError, LookupError)


class Argument(NamedTuple):
    """A tensor in global memory. `data` is changed in place; without it, the values are unknown."""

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


class _Follower(threading.Thread):
    """A block that is run up to one barrier at a time."""

    def __init__(self, launch: "Launch", block: int) -> None:
        super().__init__(daemon=True)
        self.launch, self.block = launch, block
        self.turn, self.paused = threading.Semaphore(0), threading.Semaphore(0)
        self.finished = self.stopping = False
        self.error: BaseException | None = None
        self.start()

    def run(self) -> None:
        try:
            self._await_turn()
            self.launch.run_block(self.block, self._pause)
        except BaseException as error:
            self.error = error
        self.finished = True
        self.paused.release()

    def _await_turn(self) -> None:
        self.turn.acquire()
        if self.stopping:
            raise _Stopped

    def _pause(self, core: Core, participants: int) -> None:
        if self.launch.leader_done:
            core.fault(
                "deadlock", f"Block {self.block} waits at a SyncAll that block {self.launch.leader} never reaches."
            )
        self.paused.release()
        self._await_turn()

    def advance(self) -> None:
        self.turn.release()
        self.paused.acquire()
        if self.error:
            raise self.error


class Launch:
    """After `run`, `log` holds what the `chosen` blocks did, and what others did before a barrier that they needed."""

    def __init__(self, program: Program, chip: Chip, kind: str, chosen: Sequence[int], values: bool, log: Log) -> None:
        self.program, self.kind, self.chosen, self.values, self.log = program, kind, chosen, values, log
        self.arch, self.cores = ARCH_OF_CHIP[chip.arch], int(getattr(chip, f"{kind}_cores"))
        self.costs, self.instruction_set = chip.costs, instruction_set_of(chip.arch)
        self.held_back = chip.held_back_bytes
        self.capacities = {memory: chip.capacity_bytes(memory) for memory in ("UB", "L1", "L0A", "L0B", "L0C", "BT")}
        self.capacities |= {memory: self.capacities[memory] + self.held_back for memory in ("UB", "L1")}
        self.buffers = {}
        for name, (shape, dtype, initialised, data) in program.arguments.items():
            space = Space("GM", initialised, None if data is None else data.reshape(-1).view(np.uint8))
            self.buffers[name] = Buffer(log, name, space, 0, int(np.prod(shape, dtype=object)) * dtype.itemsize)
        self.leader, self.leader_done, self.completed = -1, False, False
        self.stopping_rule = ""  # of the fault that ended the run early
        self._finished: set[int] = set()
        self._followers: dict[int, _Follower] = {}

    def run(self, after_block: Callable[[int], None] = lambda done: None) -> None:
        """Stops at the first fault, which is left in the log. `after_block` is told how many have run."""
        try:
            for done, block in enumerate(self.chosen, 1):
                if block in self._followers:
                    self._followers[block].advance()
                else:
                    self.leader, self.leader_done = block, False
                    self.run_block(block, self._gather)
                    self.leader_done = True
                self._finished.add(block)
                after_block(done)
            self.completed = True
        except KernelFault as fault:
            self.stopping_rule = fault.rule
        finally:
            self.log.stop()  # ends a follower that an interrupt left running
            for follower in self._followers.values():
                follower.stopping = True
                follower.turn.release()

    def run_block(self, block: int, arrive: Callable[[Core, int], None]) -> None:
        core = Core(
            self.arch,
            self.kind,
            block_idx=block,
            block_dim=self.program.blocks,
            instruction_set=self.instruction_set,
            values=self.values,
            auto_sync=self.program.auto_sync,
            capacities=self.capacities,
            held_back_bytes=self.held_back,
            costs=self.costs,
            log=self.log,
            arrive=arrive,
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
            self.log.report("error", fault.rule, str(fault), self.log.site_of(fault))
            raise
        except Exception as error:
            if isinstance(error, _OF_BAD_ARGUMENTS) and self.log.raised_inside(error):
                rule = "misuse"
                message = f"An argument is of the wrong kind, such as a float count or a number for a tensor: {error}."
            elif self.program.is_users and not isinstance(error, MemoryError):
                rule, line = "kernel_exception", traceback.extract_tb(error.__traceback__)[-1].line
                raised = traceback.format_exception_only(error)[-1].strip()
                message = f"The kernel raised {raised}" + (f", at `{line}`." if line else ".")
            else:
                raise
            self.log.report("error", rule, message, self.log.site_of(error))
            raise KernelFault(message, rule) from error

    def _gather(self, core: Core, participants: int) -> None:
        """The leader is at a barrier: brings every other participant to it."""
        if participants > self.cores:
            core.fault(
                "deadlock",
                f"SyncAll needs all {participants} blocks running at once, and there are {self.cores} cores.",
            )
        for block in range(participants):
            if block != core.block_idx and block not in self._finished:
                if block not in self._followers:
                    self._followers[block] = _Follower(self, block)
                self._followers[block].advance()
                if self._followers[block].finished:
                    self._finished.add(block)
            if block in self._finished:
                core.fault("deadlock", f"Block {core.block_idx} waits at a SyncAll that block {block} never reaches.")

    def data(self, name: str) -> Array:
        """A tensor's values after a launch with values, without what was written past its end."""
        argument, buffer = self.program.arguments[name], self.buffers[name]
        assert buffer.space.data is not None
        return buffer.space.data[: buffer.length].view(argument.dtype).reshape(argument.shape)
