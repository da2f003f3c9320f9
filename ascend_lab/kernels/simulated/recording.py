"""A program that has run on the core runtime, read back as findings, times, counts and buffers."""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array, ArrayRecord
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding, errors_first
from ascend_lab.kernels.base.counts import TOO_LARGE
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.scores import (
    BufferUse,
    Load,
    Quantity,
    finish_score,
    score_type,
    start_score,
    traffic_bytes,
)
from ascend_lab.kernels.base.tolerated import named_rules, with_tolerated
from ascend_lab.kernels.simulated.buffers import buffers_in_use
from ascend_lab.kernels.simulated.traffic import Traffic
from ascend_lab.kernels.simulated.writes import Writes
from ascend_lab.kernels.tensors.examples import Example
from ascend_lab.runtime import launch_log as logs
from ascend_lab.runtime.architecture import FIX, MTE2, MTE3, PIPES, V
from ascend_lab.runtime.hazards import report_hazards
from ascend_lab.runtime.launch import Launch, Program
from ascend_lab.runtime.launch_log import WRITE, Kind, LimitReached, Log
from ascend_lab.runtime.ordering.padding import Padding
from ascend_lab.runtime.ordering.schedule import Timeline, schedule

_MOST_EXAMPLE_BYTES = 2**30  # our choice: to follow padding, no larger tensors are made up


def require_few_instructions(counts: Array, cores: Sequence[int], advice: str = "") -> None:
    """`counts` is by core. Refuses more than the limit in all. Without other `advice`, it names the cores that fit."""
    limit, total = logs.MAX_INSTRUCTIONS, np.cumsum(counts[list(cores)])
    if total[-1] > limit:
        advice = advice or _advice_on_cores(list(cores[: int(np.searchsorted(total, limit, side="right"))]))
        raise ProblemError(
            f"That is about {total[-1]:,.0f} instructions, and the limit is {limit:,}. {advice}", TOO_LARGE
        )


def _advice_on_cores(fitting: list[int]) -> str:
    if not fitting:
        return "Even one core is too much: scale the problem down."
    is_range = len(fitting) > 3 and fitting[-1] == len(fitting) - 1
    return f"simulate(..., cores={f'range({len(fitting)})' if is_range else fitting}) would fit."


class Recording:
    """Runs the blocks of the chosen cores, and keeps what they did.

    Args:
        kernel: The kernel that the program belongs to.
        program: What each block runs.
        cores: The cores to simulate. Task t runs on core `t % kernel.cores`.
        values: Whether the instructions also compute their results.
        whole: The whole launch's load, if it is known. It tells how much bandwidth the other cores take.
        follows_padding: Whether to follow the unwritten bytes that it reads, and to pass those that do no harm.
        advice: What to do if the launch is too long, for a verb that cannot choose cores.
    """

    def __init__(
        self,
        kernel: Kernel[Any, Any],
        program: Program,
        cores: Sequence[int],
        values: bool,
        whole: Load | None = None,
        follows_padding: bool = False,
        advice: str = "",
    ) -> None:
        self._advice = advice
        self.kernel, self.cores, self.whole, self.log = kernel, cores, whole, Log(logs.MAX_INSTRUCTIONS)
        self.tasks, chosen = kernel.tasks(program.blocks), set(cores)
        self.chosen_tasks = [task for task in range(self.tasks.total) if task % kernel.cores in chosen]
        padding = Padding(self.log, kernel.compulsory_bytes <= _MOST_EXAMPLE_BYTES) if follows_padding else None
        self.launch = self._new_launch(program, kernel.chip, self.tasks, self.chosen_tasks, values, self.log, padding)
        for name in self.launch.buffers.keys() & inputs_with_values(kernel):
            self.launch.buffers[name].space.host_values = functools.partial(host_values, kernel, name)
        for name in self.launch.buffers.keys() & kernel.unchecked_bytes.keys():
            self.launch.buffers[name].space.unchecked = kernel.unchecked_bytes[name]
        try:
            self.launch.run(self._extrapolate if whole is None else lambda done: None)
        except LimitReached:
            helps = len({task % kernel.cores for task in self.log.tasks}) > self.tasks.per_block
            advice = advice or ("Choose fewer cores=." if helps else _advice_on_cores([]))
            passed = f"The kernel passed the limit of {logs.MAX_INSTRUCTIONS:,} instructions"
            message = f"{passed}. Unless it has an endless loop, it is too long. {advice}"
            raise ProblemError(message, TOO_LARGE) from None
        self.launch_errors: list[Finding] = []  # why no block could start
        self.entries, self.accesses, self.times = self._tables()
        self.kinds = logs.kinds_of(self.entries)
        self.core_of = self.entries["block"] % kernel.cores
        harmless_sites = padding.harmless_sites() if padding else None
        self.stalls = report_hazards(self.log, self.entries, self.kinds, self.accesses, harmless_sites)

    def _new_launch(self, *arguments: Any) -> Launch:
        return Launch(*arguments)

    def _tables(self) -> tuple[Array, Array, Array]:
        """The entries, the accesses, and how many times each entry happens."""
        return *self.log.tables(), np.broadcast_to(1, self.log.count)

    @property
    def is_complete(self) -> bool:
        """Whether it started, and ran to its end."""
        return bool(self.chosen_tasks) and self.launch.completed

    @property
    def is_whole(self) -> bool:
        """Whether every instruction of the chosen cores ran."""
        return True

    @property
    def instruction_counts(self) -> Array:
        """By core."""
        return self._by_core(self.kinds < Kind.SET)

    @property
    def may_read_padding(self) -> bool:
        """A run that writes no result shows nothing about where its unwritten bytes would go."""
        if not self.log.may_read_padding:
            return False
        in_gm = [buffer.index for buffer in self.launch.buffers.values()]
        return bool(np.isin(self.accesses["buffer"][self.accesses["mode"] >= WRITE], in_gm).any())

    def _extrapolate(self, done: int) -> None:
        """Refuses after the first block, taking the others to be like it."""
        if done == (per_block := self.tasks.per_block):
            so_far = np.frombuffer(self.log.entries, logs.ENTRY)
            is_instruction = logs.kinds_of(so_far) < Kind.SET
            counts = [np.count_nonzero(is_instruction & (so_far["block"] == task)) for task in self.chosen_tasks[:done]]
            del so_far  # the log cannot grow while it is viewed
            tasks_by_core = np.bincount(np.array(self.chosen_tasks) % self.kernel.cores, minlength=self.kernel.cores)
            by_core = tasks_by_core * np.tile(counts, self.kernel.cores // per_block)
            require_few_instructions(by_core, self.cores, self._advice)

    @property
    def findings(self) -> list[Finding]:
        tolerated = named_rules(self.kernel.tolerated_rules)
        fatal = {*self.kernel.fatal_rules, self.launch.stopping_rule}
        found = [with_tolerated(finding, tolerated, fatal) for finding in self.log.findings]
        return errors_first([*self.launch_errors, *found])

    def _by_core(self, chosen: Array, weights: Array | None = None) -> Array:
        """Each core's count of the chosen entries, or their sum of `weights`."""
        times = self.times[chosen]
        return np.bincount(
            self.core_of[chosen], times if weights is None else weights[chosen] * times, self.kernel.cores
        )

    @cached_property
    def traffic(self) -> Traffic:
        scale = self.tasks.total / max(len(self.chosen_tasks), 1)  # the blocks that were not simulated are like these
        return Traffic(self.kernel, self.log, self.entries, self.kinds, self.accesses, scale, self.whole)

    @cached_property
    def timeline(self) -> Timeline:
        return schedule(self.entries, self.kinds, self.traffic.schedule_inputs(self.stalls), self.kernel.cores)

    @cached_property
    def unhindered_timeline(self) -> Timeline:
        """As if the scalar unit's bookkeeping took no time."""
        kinds = np.where(self.kinds == Kind.BUFFER_TRIP, Kind.SET.value, self.kinds)  # a set that nothing waits for
        return schedule(self.entries, kinds, self.traffic.schedule_inputs(self.stalls), self.kernel.cores)

    def _core_and_busy_ns(self) -> tuple[Array, Array]:
        return self.timeline.core_ns.copy(), self.timeline.busy_ns

    def load(self, reason: int) -> Load:
        """The launch as `analyze` describes it, with this broken rule or 0. Cores that were not simulated have NaN."""
        counts, (core_ns, busy_ns) = self._counts(), self._core_and_busy_ns()
        on_pipes = [self.entries["pipe"] == PIPES.index(name) for name in self.kernel.counts.pipes]
        pipe_ns = np.stack([self._by_core(on_pipe, busy_ns) for on_pipe in on_pipes], axis=1)

        # A core that was not chosen may have run as far as a SyncAll. That part of its work does not count.
        simulated = np.isin(np.arange(self.kernel.cores), self.cores)
        score = self._score(reason, counts, np.where(simulated, core_ns, 0.0), pipe_ns, simulated)
        faulty_score = None
        if reason and self.is_complete:
            faulty_score = self._score(0, counts, np.where(simulated, core_ns, 0.0), pipe_ns, simulated)
            faulty_score["reason"] = reason
        if not simulated.all():
            (score if faulty_score is None else faulty_score)["imbalance"] = np.nan
            for name, count in counts.items():
                counts[name] = count._replace(values=np.where(simulated, count.values, np.nan))
            core_ns, pipe_ns = np.where(simulated, core_ns, np.nan), np.where(simulated[:, None], pipe_ns, np.nan)
        counts["block_count"] = Quantity(self.launch.program.blocks, "blocks launched")
        traffic = self.traffic
        rates = traffic.rates if self.whole is None and self.is_complete and simulated.all() else None
        return Load(score, core_ns, pipe_ns, counts, traffic.reloaded_bytes, faulty_score, None, traffic.machine, rates)

    def _score(
        self, reason: int, counts: Mapping[str, Quantity], core_ns: Array, pipe_ns: Array, simulated: Array
    ) -> ArrayRecord:
        scores = np.zeros(1, score_type(len(self.kernel.memories)))
        score = scores.view(np.recarray)[0]  # with its fields as attributes, as in compiled code
        start_score(score, reason, self.launch.completed)
        score.memory_used_bytes = self._memory_used_bytes()
        if self.launch.completed:
            score.gm_read_bytes = np.sum(counts["gm_read_bytes"].values, where=simulated)
            score.gm_write_bytes = np.sum(counts["gm_write_bytes"].values, where=simulated)
            score.active_cores = np.count_nonzero(traffic_bytes(counts)[simulated])
            charged_bytes = simulated * self._by_core(self.traffic.moves_gm, self.traffic.charged_bytes)
            machine, blocks, slowest = self.kernel.machine, self.launch.program.blocks, int(core_ns.argmax())
            # In a mixed kernel, the slowest core may only be waiting for another of its block.
            partners, per_block = list(self.tasks.block_of(slowest)), self.tasks.per_block
            bandwidth_ns = float(charged_bytes[partners].max() * self.traffic.ns_per_byte[-1])
            mean_ns, pipes_ns = core_ns.reshape(-1, per_block).max(axis=1).mean(), pipe_ns[partners].max(axis=0)
            finish_score(score, machine, blocks, mean_ns, core_ns[slowest], pipes_ns, bandwidth_ns)
        return scores[0]

    def _memory_used_bytes(self) -> list[int]:
        """Where the highest buffer ends, in each of the kernel's memories."""
        ends: Counter[str] = Counter()
        for buffer in self.buffers():
            ends[buffer.memory] = max(ends[buffer.memory], (buffer.address or 0) + buffer.copies * buffer.bytes_each)
        return [ends[memory] for memory in self.kernel.memories]

    def _counts(self) -> dict[str, Quantity]:
        kinds, pipe, amount = self.kinds, self.entries["pipe"], self.entries["amount"]

        def total(chosen: Array, long_name: str, weights: Array | None = None, units: str = "") -> Quantity:
            return Quantity(self._by_core(chosen, weights).astype(np.int64), long_name, units)

        counts = {
            "gm_read_bytes": total(self.traffic.moves_gm & (pipe == MTE2), "global memory read", amount, "B"),
            "gm_write_bytes": total(self.traffic.moves_gm & (pipe != MTE2), "global memory written", amount, "B"),
        }
        if self.kernel.core_kind != "vector":
            counts |= {
                "mmad_calls": total(kinds == Kind.MMAD, "Mmad instructions"),
                "mmad_fractals": total(kinds == Kind.MMAD, "fractal products", amount),
                "fixpipe_calls": total(self.traffic.moves_gm & (pipe == FIX), "tiles written"),
            }
        if self.kernel.core_kind == "cube":
            return counts
        return counts | {
            "vector_calls": total(kinds == Kind.VECTOR, "vector calls"),
            "vector_elems": total(kinds == Kind.VECTOR, "elements over all vector calls", amount),
            "vector_barriers": total((kinds == Kind.BARRIER) & (pipe == V), "vector pipe barriers"),
            "mte2_copies": total(self.traffic.moves_gm & (pipe == MTE2), "copies on MTE2"),
            "mte3_copies": total(self.traffic.moves_gm & (pipe == MTE3), "copies on MTE3"),
            "flag_pairs": total(kinds == Kind.WAIT, "set and wait pairs"),
            "scalar_reads": total(kinds == Kind.SCALAR, "scalar accesses"),
            "sync_all_calls": total(kinds == Kind.SYNC_ALL, "SyncAll calls"),
        }

    def buffers(self) -> list[BufferUse]:
        return buffers_in_use(self.log, self.accesses, self.tasks)

    def _writes_of(self, buffer: int) -> Array:
        return np.asarray(self.accesses[(self.accesses["buffer"] == buffer) & (self.accesses["mode"] >= WRITE)])

    def writes_to(self, name: str) -> Writes:
        """To a tensor in global memory."""
        index = self.launch.buffers[name].index if self.chosen_tasks else -1
        accesses = self._writes_of(index)
        spec = self.kernel.stored_tensors[name] if self.chosen_tasks else self.kernel.problem.outputs[name]
        return Writes(accesses, self.core_of[accesses["entry"]], spec.size, spec.itemsize)


def inputs_with_values(kernel: Kernel[Any, Any]) -> set[str]:
    """Those that the user gave. The others are unknown, even if the kernel runs on examples of them."""
    given = {name for name, source in (kernel.steering or {}).items() if not isinstance(source, Example)}
    return given.union(kernel.problem.constants)


def host_values(kernel: Kernel[Any, Any], name: str) -> Array:
    source = (kernel.steering or kernel.problem.constants)[name]
    return np.ascontiguousarray(source[kernel.problem.inputs[name].everything])
