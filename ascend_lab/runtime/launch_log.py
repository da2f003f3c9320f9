"""The record of a launch: every instruction and memory access, in the order in which the blocks ran."""

import linecache
import struct
import sys
import traceback
from array import array
from collections.abc import Callable
from enum import IntEnum
from pathlib import Path
from types import FrameType
from typing import Literal, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array, int_fields
from ascend_lab._util.progress import LISTENER
from ascend_lab.errors import AscendLabError
from ascend_lab.findings import Finding
from ascend_lab.runtime.architecture import ALIGNMENT

MAX_INSTRUCTIONS = 2_000_000
_INSTRUCTIONS_PER_CHECKPOINT = 8192
_ENTRIES_PER_INSTRUCTION = 6  # room for flags and barriers, so that a loop of nothing else ends too

# `amount` is bytes for a copy, elements for a vector call, fractal products for an Mmad, and the id for a flag.
# `count` is a vector call's heads, a flag's kind, or 1 for a barrier that is not timed.
# `work` is cycles, or the set that a wait pairs with. It is 1 for a barrier that drains the vector unit, and for a
# scalar entry that ends only once all before it have.
# Between cores, `amount` is a meeting's slot and `work` its number. `count` is 1 for the first set, and for a wait
# that is launch-wide. `block` is the task, which is the block unless the kernel is mixed.
# A buffer trip has its `count` of trips, and further cycles as `work`. So has a load to L0.
# An ND-to-NZ copy of one matrix has its rows as `work`.
ENTRY = int_fields("op pipe block site amount count work")
UNIT_FLAG_ID = -1
ACCESS = int_fields("entry buffer address length repeats stride mode")
pack_row = struct.Struct("7q").pack  # for either table. It is twice as fast as appending a list
# The modes of an access. Those from WRITE on change memory. PEEK reads bytes that may be unwritten without harm. PADDED
# reads more than its data because it must, which is a fault only if the rest is seen to reach a result. SCRATCH writes
# bytes and leaves garbage in them, as a library call does in its working space.
READ, PEEK, PADDED, WRITE, SCRATCH, ATOMIC, ATOMIC_MAX, ATOMIC_MIN = range(8)  # ATOMIC adds

GARBAGE_BYTE = 0xFF  # what memory holds where nothing has written. It makes NaN in every float dtype

_MOST_QUOTED = 100  # characters of a source line
_PACKAGE = Path(__file__).parents[1]
_OWN_FILES = frozenset(
    str(path) for files in ("*.py", "_util/*.py", "runtime/**/*.py") for path in _PACKAGE.glob(files)
)


class Kind(IntEnum):
    """How an entry is timed. Those from `SET` on are not instructions of their own."""

    VECTOR = 0
    MMAD = 1
    SCALAR = 2
    ZERO_FILL = 3
    TO_L0A = 4
    TO_L0B = 5
    TO_BT = 6
    GM_TO_UB = 7
    UB_TO_GM = 8
    GM_TO_L1 = 9
    GM_TO_L1_ND2NZ = 10
    L0C_TO_GM = 11
    SET = 12
    WAIT = 13
    LOOP_HEAD = 14
    BUFFER_TRIP = 15
    BARRIER = 16
    CROSS_SET = 17
    CROSS_WAIT = 18
    BARRIER_ALL = 19
    SYNC_ALL = 20


class Op(NamedTuple):
    name: str
    kind: Kind


OPS: list[Op] = []


def define(name: str, kind: Kind) -> int:
    """The code of an instruction. Modules call this as they load."""
    if Op(name, kind) not in OPS:
        OPS.append(Op(name, kind))
    return OPS.index(Op(name, kind))


def kinds_of(entries: Array) -> Array:
    return np.asarray(np.array([op.kind for op in OPS], np.int64)[entries["op"]])


def _is_numpys(frame: FrameType) -> bool:
    return bool(frame.f_globals.get("__name__", "").partition(".")[0] == "numpy")


def _place(file: str, line: int) -> str:
    is_cell = Path(file).stem.isdigit() or file.startswith("<ipython")  # a cell's file has no name to show
    return f"line {line} of a cell" if is_cell else f"{Path(file).name}:{line}"


def _quote(file: str, line: int) -> str:
    text = linecache.getline(file, line).strip()
    text = text if len(text) <= _MOST_QUOTED else f"{text[:_MOST_QUOTED]}…"
    return f" Line {line} is `{text}`." if text else ""


class KernelFault(AscendLabError):  # noqa: N818 (the vendor's word)
    """A misuse after which a kernel cannot go on. In a launch it becomes a finding."""

    def __init__(self, message: str, rule: str = "misuse") -> None:
        super().__init__(message)
        self.rule = rule


class MissingName(AttributeError):  # noqa: N818 (it reads as its cause)
    """A kernel asks the runtime for a name that it lacks."""

    def __init__(self, message: str, rule: str) -> None:
        super().__init__(message)
        self.rule = rule


class LimitReached(BaseException):
    """Ends a kernel from inside, past any `except Exception` of its own."""


class ValuesNeeded(BaseException):
    """A kernel that is running without values has read one."""


class Space:
    """An address space: one on-chip memory of one block, or one tensor in global memory."""

    def __init__(self, memory: str, initialised: bool = False, data: Array | None = None) -> None:
        self.memory, self.initialised, self.data = memory, initialised, data
        self.host_values: Callable[[], Array] | None = None  # if the user gave them, so that they are no examples
        self.known: Array | None = None  # in a run without values: which bytes of `data` do hold theirs, if any
        self.unchecked = range(0)  # bytes whose contents do not matter, so that a race for them is no fault
        self.placed: dict[tuple[str, int, int], Buffer] = {}  # without a pipe: by name, address and length


class Buffer:
    """A named range of a space. One copy of a queue's buffers also carries its state and pending events."""

    __slots__ = (
        "address",
        "alignment",
        "backward_id",
        "block",
        "forward",
        "forward_id",
        "index",
        "is_tscm",
        "length",
        "name",
        "space",
        "state",
    )

    def __init__(self, log: "Log", name: str, space: Space, address: int, length: int, block: int = -1) -> None:
        self.index, self.name, self.space, self.address, self.length = len(log.buffers), name, space, address, length
        self.block, self.state, self.forward, self.forward_id, self.backward_id = block, "", "", -1, -1
        self.alignment, self.is_tscm = ALIGNMENT[space.memory], False
        log.buffers.append(self)


class Allocation(NamedTuple):
    """One `init_buffer` call."""

    block: int
    copies: list[Buffer]


class TaskRecord(NamedTuple):
    name: str
    automatic_pipes: int  # a bit for V if it is ordered with itself, and one for S if it is ordered with every pipe
    kind: str  # "cube" or "vector", or "" where one core has both units
    left_out_by: int = 0  # the `used_cores` of a software SyncAll that it called, and took no part in


class Clean(NamedTuple):
    """One `data_cache_clean_and_invalid`. Without a buffer, it is of the whole cache."""

    entry: int
    task: int
    buffer: Buffer | None
    address: int


class Log:
    def __init__(self, max_instructions: int = MAX_INSTRUCTIONS) -> None:
        self.may_read_padding = False  # whether one of the unwritten reads may be harmless
        self.entries, self.accesses = array("q"), array("q")
        self.count = self.instructions = self.checkpoint = 0
        self.max_instructions, self.max_entries = max_instructions, _ENTRIES_PER_INSTRUCTION * max_instructions
        self.buffers: list[Buffer] = []
        self.allocations: list[Allocation] = []
        self.tasks: dict[int, TaskRecord] = {}
        self.cleans: list[Clean] = []
        self.cores, self.is_mixed = 1, False  # of the launch
        self.sites: dict[tuple[str, int], int] = {}
        self._calls: dict[tuple[str, int, int], int] = {}
        self._findings: dict[tuple[str, int], Finding] = {}

    @property
    def access_count(self) -> int:
        return len(self.accesses) * self.accesses.itemsize // ACCESS.itemsize

    def pass_checkpoint(self) -> None:
        """Ends a launch that is past its limit, or that its listener has given up."""
        if self.instructions > self.max_instructions:
            raise LimitReached
        if listener := LISTENER.get():
            listener("Simulating", 0, 0)
        self.checkpoint = min(self.instructions + _INSTRUCTIONS_PER_CHECKPOINT, self.max_instructions)

    def stop(self) -> None:
        self.max_instructions = self.max_entries = self.checkpoint = 0

    def site(self) -> int:
        """The line of the kernel's own code that is running."""
        frame = sys._getframe(2)
        while (code := frame.f_code).co_filename in _OWN_FILES and (outer := frame.f_back):
            frame = outer
        call = (code.co_filename, code.co_firstlineno, frame.f_lasti)  # a line number takes long to work out
        if (site := self._calls.get(call)) is None:
            site = self._calls[call] = self.sites.setdefault((code.co_filename, frame.f_lineno), len(self.sites))
        return site

    def site_of(self, error: BaseException) -> int:
        """The line of the kernel's own code at which an error was raised."""
        lines = [(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
        place = next((place for place in reversed(lines) if place[0] not in _OWN_FILES), lines[0])
        return self.sites.setdefault(place, len(self.sites))

    @staticmethod
    def raised_inside(error: BaseException) -> bool:
        """Whether an error came from the runtime's own code, which means that it was given something unusable."""
        frames = [frame for frame, _ in traceback.walk_tb(error.__traceback__) if not _is_numpys(frame)]
        return frames[-1].f_code.co_filename in _OWN_FILES

    def places(self) -> list[str]:
        """Each site, as `file.py:20` or `line 20 of a cell`."""
        return [_place(*site) for site in self.sites]

    def place(self, site: int) -> str:
        return _place(*list(self.sites)[site])

    def report(
        self,
        severity: Literal["error", "warning"],
        rule: str,
        message: str,
        site: int | None = None,
        other_site: int | None = None,
    ) -> None:
        """Keeps the first finding of each rule on each line, which loops and other cores would only repeat.

        It quotes that line, and the `other_site` of a race.
        """
        site = self.site() if site is None else site
        if (rule, site) not in self._findings:
            sites = list(self.sites)
            quotes = [_quote(*sites[each]) for each in dict.fromkeys((site, other_site)) if each is not None]
            self._findings[rule, site] = Finding(severity, rule, f"{self.place(site)}: {message}{''.join(quotes)}")

    def guard_advice(self, kind: str) -> str:
        """What to add to the message for a call that only the other kind of core can run."""
        other = "cube" if kind == "vector" else "vector"
        if not self.is_mixed:
            return f' This needs a {other} core: give the kernel core_kind="{other}" or "mix".'
        return f' Put the call under `if core.kind == "{other}":`. AscendC\'s headers do that silently for most calls.'

    @property
    def findings(self) -> list[Finding]:
        return list(self._findings.values())

    def tables(self) -> tuple[Array, Array]:
        """The entries, and the accesses of those that were issued. They are views: the log cannot grow meanwhile."""
        entries, accesses = np.frombuffer(self.entries, ENTRY), np.frombuffer(self.accesses, ACCESS)
        return entries, accesses[: np.searchsorted(accesses["entry"], len(entries))]
