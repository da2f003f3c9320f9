"""A program that has run on the core runtime, read back as findings, times, counts and buffers."""

import itertools
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding, errors_first
from ascend_lab.hardware.memory import load_link, shared_ns_per_byte
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.scores import BufferUse, Load, Quantity, finish_score, score_type, start_score
from ascend_lab.runtime import log as logs
from ascend_lab.runtime.architecture import FIX, MTE2, MTE3, PIPES, V
from ascend_lab.runtime.hazards import report_hazards
from ascend_lab.runtime.launch import Launch, Program
from ascend_lab.runtime.log import READ, Kind, LimitReached, Log
from ascend_lab.runtime.schedule import Timeline, schedule


def require_few_instructions(counts: Array, cores: Sequence[int]) -> None:
    """`counts` is by core. Refuses more than the limit in all, and names the cores that would fit."""
    limit, total = logs.MAX_INSTRUCTIONS, np.cumsum(counts[list(cores)])
    if total[-1] > limit:
        fitting = list(cores[: int(np.searchsorted(total, limit, side="right"))])
        choice = f"range({len(fitting)})" if len(fitting) > 3 and fitting[-1] == len(fitting) - 1 else fitting
        advice = (
            f"simulate(..., cores={choice}) would fit."
            if fitting
            else "Even one core is too much: scale the problem down."
        )
        raise ProblemError(
            f"That is about {total[-1]:,.0f} instructions, and the limit is {limit:,}. {advice}", "too_large"
        )


class Recording:
    """`whole` is the launch's load if it is known, which tells the chosen cores how much bandwidth the others take."""

    def __init__(
        self, kernel: Kernel[Any, Any], program: Program, cores: Sequence[int], values: bool, whole: Load | None = None
    ) -> None:
        self.kernel, self.cores, self.whole, self.log = kernel, cores, whole, Log(logs.MAX_INSTRUCTIONS)
        chosen = set(cores)
        self.blocks = [block for block in range(program.blocks) if block % kernel.cores in chosen]
        self.launch = Launch(program, kernel.chip, kernel.core_kind, self.blocks, values, self.log)
        try:
            self.launch.run(self._extrapolate if whole is None else lambda done: None)
        except LimitReached:
            message = (
                f"The kernel passed the limit of {logs.MAX_INSTRUCTIONS:,} instructions. "
                "Choose fewer cores=, scale the problem down, or look for an endless loop."
            )
            raise ProblemError(message, "too_large") from None
        self.entries, self.accesses = self.log.tables()
        self.kinds = logs.kinds_of(self.entries)
        self.core_of = self.entries["block"] % kernel.cores
        report_hazards(self.log, self.entries, self.kinds, self.accesses)

    def _extrapolate(self, done: int) -> None:
        """Refuses after the first block, taking the others to be like it."""
        if done == 1:
            first = np.frombuffer(self.log.entries, logs.ENTRY)
            issued = (logs.kinds_of(first) < Kind.SET) & (first["block"] == self.blocks[0])
            each = np.bincount(np.array(self.blocks) % self.kernel.cores, minlength=self.kernel.cores) * issued.sum()
            del first  # the log cannot grow while it is viewed
            require_few_instructions(each, self.cores)

    @property
    def findings(self) -> list[Finding]:
        tolerated = self.kernel.tolerated_rules
        found = [Finding("warning", f.rule, f.message) if f.rule in tolerated else f for f in self.log.findings]
        return errors_first(found)

    def _by_core(self, chosen: Array, weights: Array | None = None) -> Array:
        return np.bincount(self.core_of[chosen], None if weights is None else weights[chosen], self.kernel.cores)

    @cached_property
    def _moves_gm(self) -> Array:
        return np.asarray((self.kinds >= Kind.GM_TO_UB) & (self.kinds <= Kind.L0C_TO_GM))

    @cached_property
    def _shared(self) -> Array:
        """What a byte costs a core, before each SyncAll and after the last."""
        syncs, blocks = np.flatnonzero(self.kinds == Kind.SYNC_ALL), self.entries["block"]
        # The leader arrives first, and is the first to go on once the others have arrived.
        resumed = np.flatnonzero(blocks == blocks[syncs[0]]) if len(syncs) else syncs
        after = np.searchsorted(resumed, syncs[blocks[syncs] == blocks[syncs[0]]] + 1) if len(syncs) else syncs
        edges = [0, *np.append(resumed, len(blocks))[after], len(blocks)]
        moved = np.where(self._moves_gm, self.entries["amount"], 0)
        traffic = [np.bincount(self.core_of[a:b], moved[a:b], self.kernel.cores) for a, b in itertools.pairwise(edges)]
        totals = np.array([each.sum() for each in traffic], float)
        busiest = np.array([max(each.max(), 1) for each in traffic], float)
        if self.whole is not None:
            each_core = self.whole.quantities["gm_read_bytes"].values + self.whole.quantities["gm_write_bytes"].values
            total, totals[-1], busiest[-1] = float(np.sum(each_core)), np.sum(each_core), max(np.max(each_core), 1)
        else:
            totals[-1] *= self.launch.program.blocks / max(len(self.blocks), 1)
            total = totals.sum()
        return np.asarray(
            shared_ns_per_byte(self.kernel.machine, total, total, self._reloaded_bytes) * totals / busiest
        )

    @property
    def _reloaded_bytes(self) -> float:
        return self.whole.reloaded_bytes if self.whole else 0.0

    @cached_property
    def _read_bytes(self) -> float:
        """By the whole launch."""
        if self.whole is not None:
            return float(np.sum(self.whole.quantities["gm_read_bytes"].values))
        read = self.entries["amount"][self._moves_gm & (self.entries["pipe"] == MTE2)].sum()
        return float(read * self.launch.program.blocks / max(len(self.blocks), 1))

    @cached_property
    def timeline(self) -> Timeline:
        machine = self.kernel.machine
        loads = {
            name: load_link(machine, getattr(machine.costs, name), self._read_bytes, self._reloaded_bytes)
            for name in ("gm_to_ub", "gm_to_l1", "gm_to_l1_nd2nz")
        }
        machine = machine._replace(costs=machine.costs._replace(**loads))  # type: ignore[arg-type]
        return schedule(self.entries, self.kinds, machine, self._shared, self.kernel.cores)

    def load(self, reason: int) -> Load:
        """The launch as `analyze` describes it. Cores that were not simulated have NaN."""
        kernel, timeline, pipe = self.kernel, self.timeline, self.entries["pipe"]
        counts = self._counts()
        pipe_ns = np.stack(
            [self._by_core(pipe == PIPES.index(name), timeline.busy_ns) for name in kernel.counts.pipes], 1
        )
        known = np.isin(np.arange(kernel.cores), self.cores)
        core_ns, traffic = (
            timeline.core_ns * known,
            (counts["gm_read_bytes"].values + counts["gm_write_bytes"].values) * known,
        )

        score = np.zeros(1, score_type(len(kernel.memories))).view(np.recarray)[0]
        start_score(score, reason, self.launch.completed)
        used = Counter(dict.fromkeys(kernel.memories, 0))
        for buffer in self.buffers():
            used[buffer.memory] = max(used[buffer.memory], (buffer.address or 0) + buffer.copies * buffer.bytes_each)
        score.memory_used_bytes = [used[memory] for memory in kernel.memories]
        if self.launch.completed:
            slowest, blocks = int(core_ns.argmax()), self.launch.program.blocks
            score.gm_read_bytes, score.gm_write_bytes = (
                np.sum(counts[f"gm_{verb}_bytes"].values * known) for verb in ("read", "write")
            )
            score.active_cores = np.count_nonzero(traffic)
            floor_ns = float(traffic[slowest] * self._shared[-1])
            finish_score(score, kernel.machine, blocks, core_ns.mean(), core_ns[slowest], pipe_ns[slowest], floor_ns)
        if not known.all():
            score.imbalance = np.nan
            counts = {
                name: count._replace(values=np.where(known, count.values, np.nan)) for name, count in counts.items()
            }
            core_ns, pipe_ns = np.where(known, core_ns, np.nan), np.where(known[:, None], pipe_ns, np.nan)
        counts["block_count"] = Quantity(self.launch.program.blocks, "blocks launched")
        return Load(
            np.asarray(score).view(score_type(len(kernel.memories)))[()], core_ns, pipe_ns, counts, self._reloaded_bytes
        )

    def _counts(self) -> dict[str, Quantity]:
        kinds, pipe, amount = self.kinds, self.entries["pipe"], self.entries["amount"]

        def total(chosen: Array, long_name: str, weights: Array | None = None, units: str = "") -> Quantity:
            return Quantity(self._by_core(chosen, weights).astype(np.int64), long_name, units)

        counts = {
            "gm_read_bytes": total(self._moves_gm & (pipe == MTE2), "global memory read", amount, "B"),
            "gm_write_bytes": total(self._moves_gm & (pipe != MTE2), "global memory written", amount, "B"),
        }
        if self.kernel.core_kind == "cube":
            return counts | {
                "mmad_calls": total(kinds == Kind.MMAD, "Mmad instructions"),
                "mmad_fractals": total(kinds == Kind.MMAD, "fractal products", amount),
                "fixpipe_calls": total(self._moves_gm & (pipe == FIX), "tiles written"),
            }
        return counts | {
            "vector_calls": total(kinds == Kind.VECTOR, "vector calls"),
            "vector_elems": total(kinds == Kind.VECTOR, "elements over all vector calls", amount),
            "vector_barriers": total((kinds == Kind.BARRIER) & (pipe == V), "vector pipe barriers"),
            "mte2_copies": total(self._moves_gm & (pipe == MTE2), "copies on MTE2"),
            "mte3_copies": total(self._moves_gm & (pipe == MTE3), "copies on MTE3"),
            "flag_pairs": total(kinds == Kind.WAIT, "set and wait pairs"),
            "scalar_reads": total(kinds == Kind.SCALAR, "scalar accesses"),
            "sync_all_calls": total(kinds == Kind.SYNC_ALL, "SyncAll calls"),
        }

    def buffers(self) -> list[BufferUse]:
        """Those of the block that allocates the most. A buffer is live as far as any block touches it."""
        accesses, log = self.accesses, self.log
        reach = np.zeros(len(log.buffers), np.int64)
        np.maximum.at(
            reach,
            accesses["buffer"],
            accesses["address"] + (accesses["repeats"] - 1) * accesses["stride"] + accesses["length"],
        )
        live: Counter[str] = Counter()
        by_block: dict[int, dict[str, BufferUse]] = {}
        for block, copies in log.allocations:
            first, named = copies[0], by_block.setdefault(block, {})
            name = next(n for i in itertools.count(1) if (n := first.name + f"_{i}" * (i > 1)) not in named)
            live[name] = max(live[name], *(int(reach[copy.index]) - copy.address for copy in copies))
            named[name] = BufferUse(name, first.space.memory, len(copies), first.length, 0, first.address)
        largest = max(
            by_block.values(), key=lambda named: sum(b.copies * b.bytes_each for b in named.values()), default={}
        )
        return [buffer._replace(live_bytes_each=live[name]) for name, buffer in largest.items()]

    def writes_to(self, name: str) -> Array:
        """The accesses that write a tensor in global memory."""
        accesses, buffer = self.accesses, self.launch.buffers[name]
        return np.asarray(accesses[(accesses["buffer"] == buffer.index) & (accesses["mode"] != READ)])
