"""Puts each hazard into words: the two accesses, the bytes, and what to put between them."""

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.architecture import (
    CACHE_LINE_BYTES,
    EVENTS,
    PIPES,
    SELF_ORDERING_MMAD_FRACTALS,
    M,
    S,
    V,
)
from ascend_lab.runtime.launch_log import (
    ATOMIC,
    ATOMIC_MAX,
    ATOMIC_MIN,
    OPS,
    PADDED,
    PEEK,
    READ,
    SCRATCH,
    WRITE,
    Kind,
    Log,
)
from ascend_lab.runtime.ordering.data_cache import NOT_CLEANED, OVERWRITTEN, Doubt
from ascend_lab.runtime.ordering.scan import CORE_RACE, UNWRITTEN

_VERBS = {READ: "reads", PEEK: "reads", PADDED: "reads", WRITE: "writes", SCRATCH: "writes", ATOMIC: "adds to"}
_VERBS |= {ATOMIC_MAX: "takes the atomic max with", ATOMIC_MIN: "takes the atomic min with"}
_CLEAN = "data_cache_clean_and_invalid"


class Explainer:
    """Accesses are given by their index. An address counts from 0 at its buffer's entry in `bases`."""

    def __init__(self, log: Log, entries: Array, kinds: Array, accesses: Array, bases: Array) -> None:
        self.log, self.entries, self.kinds, self.accesses, self.bases = log, entries, kinds, accesses, bases
        self._explained_sites: set[int] = set()
        self._pipe_race_sites: set[int] = set()

    def _field(self, access: int, name: str) -> int:
        return int(self.entries[name][self.accesses["entry"][access]])

    def _kind(self, access: int) -> int:
        return int(self.kinds[self.accesses["entry"][access]])

    def _who(self, access: int, with_task: bool = True) -> str:
        op, pipe, task, site = (self._field(access, name) for name in ("op", "pipe", "block", "site"))
        of_task = f" of {self.log.tasks[task].name}" if with_task else ""
        return f"{OPS[op].name} on {PIPES[pipe]}{of_task} ({self.log.place(site)})"

    def _does(self, access: int, with_task: bool = True) -> str:
        return f"{self._who(access, with_task)} {_VERBS[self.accesses['mode'][access]]}"

    def _bytes(self, access: int, start: int, stop: int) -> str:
        buffer = self.log.buffers[self.accesses["buffer"][access]]
        origin = int(self.bases[buffer.index]) + buffer.address
        return f"bytes {start - origin} to {stop - origin} of {buffer.name}"

    def _report(self, rule: str, message: str, earlier: int, later: int) -> None:
        other_site = self._field(earlier, "site") if earlier >= 0 else None
        self.log.report("error", rule, message, self._field(later, "site"), other_site)

    def report_hazard(self, kind: int, earlier: int, later: int, start: int, stop: int) -> None:
        where, is_own = self._bytes(later, start, stop), kind not in (UNWRITTEN, CORE_RACE)
        if kind == CORE_RACE and Kind.CROSS_WAIT in (self._kind(earlier), self._kind(later)):
            if self._kind(later) == Kind.CROSS_WAIT:  # the finding belongs to the write
                earlier, later = later, earlier
            task, place = (
                self.log.tasks[self._field(earlier, "block")].name,
                self.log.place(self._field(earlier, "site")),
            )
            rule = "sync_flags"
            message = (
                f"{self._does(later)} {where}, while {task} may still use them in a software SyncAll ({place}). "
                "Its flags need no reset. To use the bytes again, put a hardware SyncAll first."
            )
        elif self._kind(later) == Kind.SYNC_ALL and not is_own:
            task = self.log.tasks[self._field(later, "block")].name
            cause = "nothing has written" if earlier < 0 else f"only {self._does(earlier)}, maybe too late"
            rule = "sync_flags"
            message = (
                f"The flags of a software SyncAll must start at zero. On {task} they are {where}, which {cause}. "
                "Zero them on the host, or zero all of them on every core."
            )
        elif kind == UNWRITTEN:
            cause = "nothing has written" if earlier < 0 else f"{self._who(earlier, False)} left as garbage"
            rule, message = "unwritten_read", f"{self._does(later)} {where}, which {cause}."
        else:
            rule = "pipe_race" if is_own else "core_race"
            fix = self._pipe_fix(earlier, later) if is_own else self._core_fix(earlier, later)
            both = f"{self._does(later, not is_own)} {where}, which {self._does(earlier, not is_own)}"
            message = f"{both}. Nothing orders the two: {fix}"
            (self._pipe_race_sites if is_own else self._explained_sites).add(self._field(later, "site"))
        self._report(rule, message, earlier, later)

    def _pipe_fix(self, earlier: int, later: int) -> str:
        first, second = (self._field(access, "pipe") for access in (earlier, later))
        event = f"{PIPES[first]}_{PIPES[second]}"
        if first == second:
            fix = f'put pipe_barrier("{PIPES[first]}") between them.'
        else:
            fix = f"put the {event} event between them." if event in EVENTS else 'put pipe_barrier("ALL") between them.'
        if first == second == M:
            return f"{fix} Only results of {SELF_ORDERING_MMAD_FRACTALS} fractals or more need none."
        if S in (first, second) or first == second == V:
            is_cube = self.log.tasks[self._field(later, "block")].kind == "cube"
            return (
                f"{fix} The compiler does not add it, since {'this is a cube core' if is_cube else 'auto_sync is off'}."
            )
        return f"{fix} A pipe may finish its instructions in any order." if first == second else fix

    def _core_fix(self, earlier: int, later: int) -> str:
        fix = "put a SyncAll between them"
        for task in (self.log.tasks[self._field(access, "block")] for access in (earlier, later)):
            if task.left_out_by:
                return f"used_cores={task.left_out_by} leaves {task.name} out of the SyncAll. Let it take part."
        if not self.log.is_mixed:
            return f"{fix}."
        # A writer that nothing holds back is ahead in the log, even of the reads that it should wait for.
        first = later if self.accesses["mode"][later] < WRITE and self._is_refill(earlier) else earlier
        pipe = PIPES[self._field(first, "pipe")].replace("S", "MTE3")  # the scalar pipe cannot set one
        if self.accesses["mode"][first] >= WRITE:
            return f"{fix}, or a cross-core flag that is set on {pipe}."
        return (
            f"{fix}, or a cross-core flag back from the reader. The reader sets it on {pipe} after its read, and the "
            "writer waits for it before it writes there again."
        )

    def _is_refill(self, write: int) -> bool:
        """Whether its task has written to the same place before, and told other cores since."""
        this, before = self.accesses[write], self.accesses[:write]
        is_own = self.entries["block"][: this["entry"]] == self._field(write, "block")
        is_same = (before["buffer"] == this["buffer"]) & (before["address"] == this["address"])
        fills = before["entry"][is_same & (before["mode"] >= WRITE) & (before["entry"] < this["entry"])]
        tells = np.flatnonzero(is_own & np.isin(self.kinds[: this["entry"]], (Kind.CROSS_SET, Kind.SYNC_ALL)))
        return bool((fills[is_own[fills]] < tells.max(initial=-1)).any())

    def report_cache_fault(self, doubt: Doubt) -> None:
        """One for each line of the kernel, and none where the two accesses also race outright."""
        earlier, later = doubt.earlier, doubt.later
        site, is_own = self._field(later, "site"), self._field(earlier, "block") == self._field(later, "block")
        is_under_way = is_own and doubt.first < doubt.second  # the core's own copy, when the line is loaded
        if site in self._explained_sites or (is_under_way and site in self._pipe_race_sites):
            return
        self._explained_sites.add(site)
        what = f"{self._does(later)} the cache line at {self._bytes(later, doubt.line, doubt.line + CACHE_LINE_BYTES)}"
        other, rule = self._who(earlier), "cache_line_race" if doubt.kind == OVERWRITTEN else "stale_cache"
        if is_under_way:
            loader = "It" if doubt.loading == later else self._who(doubt.loading, False)
            fix = self._pipe_fix(earlier, doubt.loading)
            message = (
                f"{what}. {loader} loads the whole line while {self._who(earlier, False)} may still be writing a part "
                f"of it, so the cache can keep old bytes. Nothing orders the two: {fix}"
            )
        elif doubt.kind == OVERWRITTEN:
            message = (
                f"{what}, and so does {other}. SetValue writes the whole line back later, so a value can be lost. "
                f"Give each writer its own {CACHE_LINE_BYTES} B, or let them take turns and call {_CLEAN}."
            )
            if doubt.loading not in (-1, later):
                message += f" {self._who(doubt.loading, False)} loaded the line earlier, so clean before SetValue too."
        elif doubt.kind == NOT_CLEANED:
            message = (
                f"{what}, but the value of {other} may still be in that core's data cache. Call {_CLEAN} after "
                "SetValue, and before any SyncAll or flag that tells another core."
            )
        else:
            message = (
                f"{what}, which {self._who(doubt.loading, False)} put in the data cache before {other} changed it. "
                f"Call {_CLEAN} before GetValue."
            )
        self._report(rule, message, earlier, later)
