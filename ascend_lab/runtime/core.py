"""One block on one AI core: its memories and flags, and the checks that each access meets as it is issued."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from contextvars import ContextVar, Token
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.jit import Array
from ascend_lab._util.units import counted
from ascend_lab.findings import Finding
from ascend_lab.hardware.chip import Chip
from ascend_lab.hardware.instructions.table import INSTRUCTION_SETS
from ascend_lab.runtime.architecture import ARCHITECTURES, DROPPED_EVENTS, EVENTS, MTE2, MTE3, PIPES, S, V
from ascend_lab.runtime.known_values import forget
from ascend_lab.runtime.launch_log import (
    GARBAGE_BYTE,
    WRITE,
    Buffer,
    KernelFault,
    Kind,
    LimitReached,
    Log,
    Space,
    TaskRecord,
    define,
    pack_row,
)
from ascend_lab.runtime.mask import MaskRegister
from ascend_lab.runtime.modes import Modes
from ascend_lab.runtime.ordering.listing import listing
from ascend_lab.runtime.ordering.meetings import Meetings
from ascend_lab.runtime.ordering.padding import Padding
from ascend_lab.runtime.ordering.polling import polling_message
from ascend_lab.runtime.repeats.indices import Index

if TYPE_CHECKING:
    from ascend_lab.runtime.pipe import TPipe
    from ascend_lab.runtime.tensor import Tensor

_SET, _WAIT = define("SetFlag", Kind.SET), define("WaitFlag", Kind.WAIT)
_BUFFER_TRIP = define("AllocTensor", Kind.BUFFER_TRIP)
_BARRIER, _BARRIER_ALL = define("PipeBarrier", Kind.BARRIER), define("PipeBarrier", Kind.BARRIER_ALL)
_PIPE_NUMBERS = {name: number for number, name in enumerate(PIPES)}
_EVENTS = {name: (index, *map(PIPES.index, name.split("_"))) for index, name in enumerate(EVENTS)}
_Flag = tuple[int, int, int, list[tuple[int, int]]]  # kind, the two pipes, and the entry and site of each pending set
_MAX_POLLS = 100_000  # our choice: so many queries in a row are taken for an endless loop
_MAX_REPEATS = 2**20  # an instruction checks its own fields, which are narrower
_MAX_GM_OVERRUN_BYTES = 2**26  # the overrun is given memory, so that the kernel can go on
_current: ContextVar["Core"] = ContextVar("core")


def current_core() -> "Core":
    core = _current.get(None)
    if core is None:
        raise KernelFault("No core is running. Call this inside a kernel, or under `with rt.Core():`.")
    return core


class Core:
    """What a kernel function gets first. `block_idx` and `block_dim` place it in the launch.

    Made by hand, as `with rt.Core(arch=220) as core:`, it lets you try the runtime outside a launch.
    """

    def __init__(
        self,
        arch: int = 220,
        kind: str = "vector",
        *,
        block_idx: int = 0,
        block_dim: int = 1,
        sub_block_idx: int = 0,
        task_ratio: int = 1,
        instruction_set: str = "910B",
        values: bool = True,
        auto_sync: bool = True,
        capacities: Mapping[str, int] | None = None,
        held_back_bytes: int = 0,
        chip: Chip | None = None,
        log: Log | None = None,
        meetings: Meetings | None = None,
        task: int = 0,
        padding: Padding | None = None,
    ) -> None:
        self.arch = ARCHITECTURES[int(one_of("architecture", str(arch), [str(number) for number in ARCHITECTURES]))]
        self.kind = one_of("kind of core", kind, ("vector", "cube"))
        self.block_idx, self.block_dim = block_idx, block_dim
        self.sub_block_idx, self.task_ratio = sub_block_idx, task_ratio
        self.values, self.auto_sync, self.log = values, auto_sync, log or Log()
        self.meetings, self.task, self.padding = meetings, task, padding
        self.capacities, self.held_back_bytes = self.arch.capacities | dict(capacities or {}), held_back_bytes
        # On 220 the cube and the vector unit are separate cores, each with its own pipes.
        vector_only, cube_only = (arch == 220 and kind == each for each in ("vector", "cube"))
        self.spaces = {memory: Space(memory) for memory in self.capacities}
        self.pipes = {S, MTE2, V, MTE3} if vector_only else set(range(len(PIPES))) - ({V} if cube_only else set())
        self.pipe: TPipe | None = None
        self.modes, self.mask, self.in_register_loop = Modes(), MaskRegister(), False
        # The table of instructions covers two chips. On other architectures, nothing is checked against it.
        self.instruction_set = one_of("instruction set", instruction_set, INSTRUCTION_SETS) if arch == 220 else None
        costs = chip.costs if chip else None
        self.vector_costs = (
            chip.vector_costs if chip and costs else defaultdict(lambda: (0, 0))
        )  # a lone core is not timed
        self.costs, self.has_register_loops = costs, costs is None or costs.register_loop_share > 0
        self._flags: dict[tuple[str, int], _Flag] = {}
        # By the buffer and address of a software SyncAll's flags: this core's count, and the entry after its last call.
        self.sync_counts: dict[tuple[Buffer, int], tuple[int, int]] = {}
        self._polls, self._buffer_trip = (0, 0), pack_row(_BUFFER_TRIP, S, task, 0, 0, 1, 0)
        self._token: Token[Core] | None = None
        by_compiler = 1 << S | 1 << V if auto_sync and not cube_only else 0
        by_hardware = 1 << V if self.instruction_set == "950" else 0  # it has no barrier for V
        name = meetings.tasks.name(task) if meetings else f"block {block_idx}"
        self.log.tasks[task] = TaskRecord(name, by_compiler | by_hardware, kind if arch == 220 else "")

    def __enter__(self) -> Self:
        self._token = _current.set(self)
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self._finish()
        finally:
            assert self._token is not None
            _current.reset(self._token)

    @property
    def findings(self) -> list[Finding]:
        return self.log.findings

    def fault(self, rule: str, message: str) -> NoReturn:
        self.log.report("error", rule, message)
        raise KernelFault(message, rule)

    def lacks(self, what: str) -> str:
        """The message for a call that needs something of the other kind of core."""
        return f"A {self.kind} core has no {what}.{self.log.guard_advice(self.kind)}"

    def issue(self, op: int, pipe: int, amount: int, count: int = 1, work: int = 0) -> None:
        """Records an instruction, after its accesses."""
        log = self.log
        if pipe not in self.pipes:
            self.fault("wrong_core", self.lacks(f"{PIPES[pipe]} pipe"))
        log.instructions += 1
        if log.instructions > log.checkpoint:
            log.pass_checkpoint()
            if message := polling_message(log):
                self.fault("not_modelled", message)
        log.entries.frombytes(pack_row(op, pipe, self.task, log.site(), amount, count, work))
        log.count += 1

    def order(self, op: int, pipe: int, amount: int = 0, count: int = 0, work: int = 0, site: int = 0) -> None:
        """Records a flag or a barrier."""
        log = self.log
        if log.count > log.max_entries:
            raise LimitReached
        log.entries.frombytes(pack_row(op, pipe, self.task, site, amount, count, work))
        log.count += 1

    def take_buffer(self) -> None:
        """Charges the scalar unit for all the bookkeeping of one use of a buffer."""
        self.log.entries.frombytes(self._buffer_trip)
        self.log.count += 1

    def spend_scalar(self, cycles: float) -> None:
        """Charges the scalar unit for so many cycles of the kernel's own code, such as working out addresses."""
        if cycles < 0:
            self.fault("misuse", f"The scalar unit cannot spend {cycles} cycles.")
        self.order(_BUFFER_TRIP, S, work=round(cycles))

    def barrier(self, pipe: str, is_timed: bool = True) -> None:
        """For a pipe's name, or "ALL". One that is not timed counts only for the checks."""
        number = _PIPE_NUMBERS.get(pipe)
        if number in self.pipes and number != S:
            self.order(_BARRIER, number, 0, not is_timed, number == V and not self.in_register_loop)
        elif number == S:
            self.log.report("error", "wrong_core", "There is no barrier for the S pipe, which keeps its own order.")
        elif one_of("pipe", pipe, [*PIPES[1:], "ALL"], KernelFault) == "ALL":
            self.order(_BARRIER_ALL, S)
        elif number != V:
            self.log.report("error", "wrong_core", self.lacks(f"{pipe} pipe to put a barrier on"))
        elif not self.log.is_mixed:  # the headers compile it away
            self.log.report("warning", "wrong_core", "A cube core has no V pipe, so this barrier orders nothing.")

    # Flags outnumber instructions, so these write their entries themselves.

    def set_flag(self, event: str, event_id: int, site: int | None = None) -> None:
        """`site` is the line to name if nothing ever waits on it. By default, the one that is running."""
        if flag := self._flags.get((event, event_id)) or self._new_flag(event, event_id):
            log, (kind, source, _, pending) = self.log, flag
            if pending:
                message = (
                    f"{event} {event_id} is set again before anything waits on it. Wait first, or take a second id "
                    "from alloc_event_id. fetch_event_id gives the same id each time."
                )
                log.report("error", "flag_set_twice", message)
            if log.count > log.max_entries:
                raise LimitReached
            site = log.site() if site is None else site
            pending.append((log.count, site))
            log.entries.frombytes(pack_row(_SET, source, self.task, site, event_id, kind, 0))
            log.count += 1

    def wait_flag(self, event: str, event_id: int) -> None:
        if flag := self._flags.get((event, event_id)) or self._new_flag(event, event_id):
            log, (kind, _, destination, pending) = self.log, flag
            if not pending:
                sets = self.listing().count(f"+{event} {event_id}")
                is_set = f"is set {counted(sets, 'time')}" if sets else "is never set"
                counts = f"This is its wait number {sets + 1}, but the flag {is_set} before it."
                self.fault("deadlock", f"{PIPES[destination]} waits for ever on {event} {event_id}. {counts}")
            log.entries.frombytes(pack_row(_WAIT, destination, self.task, 0, event_id, kind, pending.pop(0)[0]))
            log.count += 1

    def fence(self, event: str, event_id: int, site: int | None = None) -> None:
        """A set and its wait."""
        log, flag = self.log, self._flags.get((event, event_id))
        if not flag or flag[3] or log.count > log.max_entries:  # the first time, or a fault
            self.set_flag(event, event_id, site)
            return self.wait_flag(event, event_id)
        kind, source, destination, _ = flag
        log.entries.frombytes(pack_row(_SET, source, self.task, site or 0, event_id, kind, 0))
        log.entries.frombytes(pack_row(_WAIT, destination, self.task, 0, event_id, kind, log.count))
        log.count += 2
        return None

    def _new_flag(self, event: str, event_id: int) -> _Flag | None:
        kind, source, destination = _EVENTS[one_of("event", event, EVENTS, KernelFault)]
        if not 0 <= event_id < self.arch.event_ids:
            self.fault("event_id", f"{event} id {event_id} is outside 0 to {self.arch.event_ids - 1}.")
        if self.log.is_mixed and event in DROPPED_EVENTS[self.kind]:
            return None
        if source not in self.pipes or destination not in self.pipes:
            self.fault("wrong_core", self.lacks(f"{event} events"))
        return self._flags.setdefault((event, event_id), (kind, source, destination, []))

    def pending_flags(self) -> list[tuple[object, int]]:
        """Each flag that a later wait may pair with, and the entry that set it."""
        flags = [((flag, site), entry) for flag, (*_, pending) in self._flags.items() for entry, site in pending]
        return [*flags, *self.modes.unit_flags.items()]

    def poll(self) -> None:
        """Notes a query of a queue. Nothing but the kernel changes the answer, so a loop of them never ends."""
        count, polls = self._polls
        self._polls = (count, polls + 1) if count == self.log.count else (self.log.count, 1)
        if polls > _MAX_POLLS:
            self.fault("deadlock", "The kernel keeps asking about a queue, and does nothing that could change it.")

    def touch(
        self,
        tensor: "Tensor",
        length: int,
        mode: int,
        repeats: int = 1,
        stride: int = 0,
        aligned: bool = True,
        offset: int = 0,
    ) -> None:
        """Records that the next instruction reads or writes `repeats` runs of `length` bytes.

        The first starts `offset` bytes into the tensor, and each other `stride` bytes after the last. Runs may overlap.
        """
        buffer, log = tensor.buffer, self.log
        address: Any = tensor.address + offset  # an `Index`, while a loop is on trial
        end = address + length
        if repeats != 1 or length < 1:
            if length < 1 or not 0 < repeats <= _MAX_REPEATS or stride < 0:
                self.fault(
                    "field_limit",
                    f"An access to {buffer.name} is {repeats} runs of {length} B, {stride} B apart. It needs 1 to "
                    f"{_MAX_REPEATS} runs of 1 B or more, and no stride below 0.",
                )
            end += (repeats - 1) * stride
            if stride <= length:  # runs that meet are one run
                length, repeats = end - address, 1
        if end > tensor.end or buffer.state or (aligned and address % buffer.alignment):
            self._complain(tensor, address, end, mode, aligned)
        if mode >= WRITE and buffer.space.known is not None:
            forget(buffer.space, address, length, repeats, stride)
        if type(address) is Index and buffer.space.memory == "GM":
            address = address.as_address(log.access_count)
        log.accesses.frombytes(pack_row(log.count, buffer.index, address, length, repeats, stride, mode))

    def _complain(self, tensor: "Tensor", address: int, end: int, mode: int, aligned: bool) -> None:
        buffer, verb = tensor.buffer, "read" if mode < WRITE else "write"
        memory = buffer.space.memory
        access = f"A {verb} of bytes {address - buffer.address} to {end - buffer.address} of {buffer.name}"
        if end > tensor.end:
            beyond = f"runs {end - tensor.end} B past its end at {tensor.end - buffer.address}"
            self.log.report(
                "error", f"out_of_bounds_{verb}", f"{access} {beyond}, on {self.log.tasks[self.task].name}."
            )
            if end > (buffer.length + _MAX_GM_OVERRUN_BYTES if memory == "GM" else 64 * self.capacities[memory]):
                raise KernelFault(f"{access} is far outside it.", f"out_of_bounds_{verb}")
        if buffer.state:
            self.log.report("error", "queue_misuse", f"{access} comes while the buffer is {buffer.state}.")
        if aligned and address % buffer.alignment:
            needed = f"{memory} needs a multiple of {buffer.alignment}"
            self.log.report("error", "misaligned", f"{access} starts at address {address}, and {needed}.")

    def storage(self, buffer: Buffer, end: int) -> Array:
        """The bytes of a buffer's space, up to `end` at least."""
        space = buffer.space
        if space.data is None or len(space.data) < end:
            known = space.data if space.data is not None else np.zeros(0, np.uint8)
            size = max(end, 2 * len(known)) if space.memory != "GM" else end
            space.data = np.concatenate([known, np.full(size - len(known), GARBAGE_BYTE, np.uint8)])
        return space.data

    def move(self, move: Callable[[], None]) -> None:
        """Carries out the instruction just issued, if it only moves bytes within UB."""
        if self.values:
            move()
        if self.padding:
            self.padding.follow(move)

    def listing(self) -> list[str]:
        """Everything issued so far: instructions by name, `+` for a set, `-` for a wait, `|` for a barrier."""
        return listing(self.log, self.task)

    def _finish(self) -> None:
        if self.pipe is not None:
            self.pipe.destroy()
        if self.padding:
            self.padding.forget(self.spaces["UB"])
        for message, site in (*self.modes.left_on(), *self.mask.left_on()):
            self.log.report("warning", "mode_left_on", message, site)
        for (event, event_id), (*_, pending) in self._flags.items():
            for _, site in pending[:1]:
                message = (
                    f"{event} {event_id} is set and never waited on, which the next kernel on this core would meet."
                )
                self.log.report("warning", "unpaired_flag", message, site)
