"""A log's copies to and from global memory, and what a byte of them costs."""

from functools import cached_property
from typing import Any

import numpy as np

from ascend_lab._util.jit import Array, compiled
from ascend_lab.hardware.copy_shapes import burden_of
from ascend_lab.hardware.costs import Costs, Link, Machine
from ascend_lab.hardware.memory import load_link, shared_ns_per_byte
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.scores import Load, Rates, traffic_bytes
from ascend_lab.kernels.simulated.footprint import distinct_bytes, missed_rereads_bytes
from ascend_lab.runtime.launch_log import WRITE, Kind, Log
from ascend_lab.runtime.ordering.schedule import ScheduleInputs


class Traffic:
    """A kernel with closed-form counts knows its `whole` launch. For any other, all comes from the log.

    Args:
        kernel: The kernel that ran.
        log: What it did, with its tables `entries` and `accesses`, and the `kinds` of the entries.
        scale: How many tasks of the launch each simulated one stands for.
        whole: The whole launch's load, if it is known.
    """

    def __init__(
        self,
        kernel: Kernel[Any, Any],
        log: Log,
        entries: Array,
        kinds: Array,
        accesses: Array,
        scale: float,
        whole: Load | None,
    ) -> None:
        self._kernel, self._log, self._entries, self._kinds = kernel, log, entries, kinds
        self._scale, self._whole = scale, whole
        self.given_rates: Rates | None = None  # they replace the guess from the chosen cores, if set before any use
        self.moves_gm = np.asarray((kinds >= Kind.GM_TO_UB) & (kinds <= Kind.L0C_TO_GM))  # by entry
        in_gm = np.array([buffer.space.memory == "GM" for buffer in log.buffers], bool)
        copied = np.flatnonzero(in_gm[accesses["buffer"]])
        self._copied = copied[self.moves_gm[accesses["entry"][copied]]]
        self._accesses, self._times = accesses[self._copied], np.broadcast_to(1, len(entries))  # each happens once
        self._tasks = entries["block"][self._accesses["entry"]]  # by access

    @cached_property
    def _inputs(self) -> Array:
        """By access: whether it reads what was there before the launch."""
        initialised = np.array([buffer.space.initialised for buffer in self._log.buffers], bool)
        return np.asarray(initialised[self._accesses["buffer"]] & (self._accesses["mode"] < WRITE))

    @cached_property
    def _distinct_bytes(self) -> tuple[int, int, int]:
        """Read from the inputs, written, and touched in either way."""
        chosen = (self._inputs, self._accesses["mode"] >= WRITE, slice(None))
        read, written, touched = (
            distinct_bytes(self._log, self._accesses[each], self._tasks[each], self._scale) for each in chosen
        )
        return read, written, touched

    @property
    def touched_bytes(self) -> int:
        """The inputs' bytes that are read, and the bytes that are written, each once."""
        return self._distinct_bytes[0] + self._distinct_bytes[1]

    @cached_property
    def machine(self) -> Machine:
        if self._whole is not None:
            return self._kernel.machine
        read, written, touched = self._distinct_bytes
        return self._kernel.machine_for(read, written, max(read + written - touched, 0))

    @cached_property
    def reloaded_bytes(self) -> float:
        """Re-reads that miss L2."""
        if self._whole is not None:
            return self._whole.reloaded_bytes
        cores, touched_bytes = self._tasks % self._kernel.cores, self._distinct_bytes[2]
        return missed_rereads_bytes(self._accesses, cores, touched_bytes, self.machine.l2_bytes)

    @cached_property
    def _sharing(self) -> tuple[Array, Array]:
        """By access: how many cores read its address at the same time, and one over that."""
        sharers = self._sharers()
        return sharers, 1 / sharers

    def _sharers(self) -> Array:
        accesses, cores = self._accesses, self._kernel.cores
        if self._whole is not None or self.given_rates:
            source = self.given_rates or (self._whole and self._whole.contention)
            known = source.sharers if source else {}
            by_buffer = np.array([known.get(buffer.name, 1) for buffer in self._log.buffers], float)
            return np.where(accesses["mode"] < WRITE, by_buffer[accesses["buffer"]], 1.0)
        # Blocks that start together keep in step, so those share whose n-th copy is of the same address.
        tasks = self._tasks
        order = np.argsort(tasks, kind="stable")
        turn = np.empty(len(order), np.int64)
        turn[order] = np.arange(len(order)) - np.searchsorted(tasks[order], tasks[order])
        keys = np.stack([accesses["address"], accesses["buffer"], turn, tasks // cores])
        order = np.lexsort(keys)
        group = np.cumsum(np.diff(keys[:, order], prepend=-1).any(axis=0)) - 1
        sharers = np.empty(len(order))
        sharers[order] = np.bincount(group)[group]
        return np.where((accesses["mode"] < WRITE) & (sharers > 1), np.minimum(sharers * self._scale, cores), 1.0)

    @cached_property
    def _burdens(self) -> Array:
        """By entry: `engine_ns`, and what the copy is charged beyond its bytes."""
        burdens = np.zeros((2, len(self._entries)))
        _add_burdens(self._kernel.machine.costs, self._kinds, self._accesses, self._sharing[0], burdens)
        return burdens

    @cached_property
    def charged_bytes(self) -> Array:
        """By entry."""
        return np.asarray(np.where(self.moves_gm, self._entries["amount"], 0) + self._burdens[1])

    @cached_property
    def _phases(self) -> Array:
        """By entry: how many SyncAlls, and other waits for the whole launch, its task has passed."""
        passes = (self._kinds == Kind.CROSS_WAIT) & (self._entries["count"] == 1)
        phases = np.zeros(len(passes), np.int64)
        for task in np.unique(self._entries["block"][passes]):
            own = self._entries["block"] == task
            phases[own] = np.cumsum(passes[own])
        return phases

    @cached_property
    def ns_per_byte(self) -> Array:
        """What a charged byte costs a core, in each phase."""
        if self.given_rates:
            return self.given_rates.ns_per_byte
        cores, phases, copies = self._kernel.cores, int(self._phases.max(initial=0)) + 1, self.moves_gm
        places = self._phases[copies] * cores + self._entries["block"][copies] % cores
        by_core = np.bincount(places, self.charged_bytes[copies] * self._times[copies], phases * cores).reshape(
            phases, cores
        )
        phase_bytes, busiest_core_bytes = by_core.sum(axis=1, dtype=float), np.maximum(by_core.max(axis=1), 1.0)

        # Even cores that were not chosen run up to their SyncAlls, so it is the last phase that lacks their traffic.
        if (whole := self._whole) is None:
            phase_bytes[-1] *= self._scale
            launch_bytes = float(phase_bytes.sum())
        else:  # the counts know no phases, so their whole traffic stands for the last
            core_bytes = whole.contention.charged_bytes if whole.contention else traffic_bytes(whole.quantities)
            phase_bytes[-1] = launch_bytes = float(core_bytes.sum())
            busiest_core_bytes[-1] = max(core_bytes.max(), 1)

        # A phase's cores share the bandwidth in proportion to their traffic, so the busiest sets the pace.
        unshared_ns = shared_ns_per_byte(self.machine, launch_bytes, launch_bytes, self.reloaded_bytes)
        return np.asarray(unshared_ns * phase_bytes / busiest_core_bytes)

    @cached_property
    def _read_bytes(self) -> Array:
        """By access."""
        own = self._accesses
        return np.asarray(own["length"] * own["repeats"] * self._times[own["entry"]] * (own["mode"] < WRITE))

    @property
    def rates(self) -> Rates:
        buffers = self._accesses["buffer"]
        read, shared = (np.bincount(buffers, self._read_bytes * each) for each in (1.0, self._sharing[0]))
        sharers = {self._log.buffers[index].name: shared[index] / read[index] for index in np.flatnonzero(read)}
        return Rates(self._machine_with_misses, self.ns_per_byte, sharers)

    def schedule_inputs(self, stalls: Array) -> ScheduleInputs:
        copies = self._burdens[0], self.charged_bytes
        return ScheduleInputs(self._machine_with_misses, self.ns_per_byte, self._phases, stalls, *copies)

    @cached_property
    def _machine_with_misses(self) -> Machine:
        if self.given_rates:
            return self.given_rates.machine
        machine, costs = self.machine, self.machine.costs
        if (whole := self._whole) is None:
            read_bytes = self._scale * float(np.sum(self._read_bytes * self._sharing[1]))
        elif whole.contention:
            read_bytes = whole.contention.unshared_read_bytes
        else:
            read_bytes = float(np.sum(whole.quantities["gm_read_bytes"].values))

        def with_misses(link: Link) -> Link:
            return load_link(machine, link, read_bytes, self.reloaded_bytes)

        costs = costs._replace(
            gm_to_ub=with_misses(costs.gm_to_ub),
            gm_to_l1=with_misses(costs.gm_to_l1),
            gm_to_l1_nd2nz=with_misses(costs.gm_to_l1_nd2nz),
        )
        return machine._replace(costs=costs)


@compiled
def _add_burdens(costs: Costs, kinds: Array, accesses: Array, sharers: Array, burdens: Array) -> None:
    for index in range(len(accesses)):
        access = accesses[index]
        converts = kinds[access.entry] == Kind.GM_TO_L1_ND2NZ or kinds[access.entry] == Kind.L0C_TO_GM
        burden = burden_of(costs, access.repeats, access.length, access.stride, sharers[index], converts)
        burdens[0, access.entry] += burden.engine_ns
        burdens[1, access.entry] += burden.charged_bytes - burden.moved_bytes
