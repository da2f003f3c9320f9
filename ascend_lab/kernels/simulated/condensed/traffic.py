"""The traffic of a condensed log: its distinct bytes exactly, and its sharers and misses from samples."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.memory import missed_share
from ascend_lab.kernels.simulated.condensed.lattices import Lattices, LinedUp, ranges_of, turns_of
from ascend_lab.kernels.simulated.footprint import evenly_spread, missed_bytes, probed_places
from ascend_lab.kernels.simulated.traffic import Traffic
from ascend_lab.runtime.launch_log import WRITE

# These figures are our own choices.
_SAMPLES, _MOST_LOOK_UPS = 128, 2**18  # of one lattice; and of what another core copies at the same time
_NEGLIGIBLE_SHARE = 0.001  # of the traffic
_SURE_HITS = 100  # a byte that is used so often while L2 fills once is taken never to miss


class _TensorBytes(NamedTuple):
    """The distinct bytes of one tensor."""

    read_input: int
    written: int
    touched: int
    read_again: int  # at most so many are read that were read or written before


class CondensedTraffic(Traffic):
    """Of all cores. It takes the `lattices` of all the log's accesses, and how many `times` each entry happens."""

    def __init__(self, *arguments: Any, lattices: Lattices, times: Array) -> None:
        super().__init__(*arguments)
        self._lattices, self._times = lattices[self._copied], times

    @cached_property
    def _by_tensor(self) -> dict[int, _TensorBytes]:
        tensors = {}
        for index in np.unique(self._accesses["buffer"]).tolist():
            own, buffer = self._lattices[self._accesses["buffer"] == index], self._log.buffers[index]
            writes = own.accesses["mode"] >= WRITE
            touched = written = read = min(own.covered_bytes(), buffer.length)
            is_mixed = writes.any() and not writes.all()
            if is_mixed:
                read, written = (min(own[each].covered_bytes(), buffer.length) for each in (~writes, writes))
            read, written = read * (buffer.space.initialised and not writes.all()), written * bool(writes.any())
            read_again = own[~writes].moved_bytes - (0 if is_mixed else read)
            tensors[index] = _TensorBytes(read, written, touched, read_again)
        return tensors

    @cached_property
    def _distinct_bytes(self) -> tuple[int, int, int]:
        read, written, touched, _ = map(sum, zip((0, 0, 0, 0), *self._by_tensor.values(), strict=True))
        return read, written, touched

    @cached_property
    def reloaded_bytes(self) -> float:
        """As for a whole log, from the same probes. Only the accesses that meet a probe are written out."""
        lattices, touched_bytes, l2_bytes = self._lattices, float(self._distinct_bytes[2]), self.machine.l2_bytes
        read_again = sum(each.read_again for each in self._by_tensor.values())
        if not missed_share(l2_bytes, touched_bytes) or read_again <= _NEGLIGIBLE_SHARE * lattices.moved_bytes:
            return 0.0
        in_log = LinedUp(lattices, lattices.sizes)
        access, turns, within = in_log.at(evenly_spread(in_log.total))
        probes = probed_places(lattices.accesses[access], lattices.starts(access, turns), within)

        cores = self._tasks % self._kernel.cores
        by_core = np.argsort(cores, kind="stable")
        lattices, cores = lattices[by_core], cores[by_core]
        probe, access, turns = lattices.holding(probes)
        in_place = np.where(lattices.steps[access] == 0, lattices.counts[access], 1)
        uses = np.bincount(probe, in_place.prod(axis=1), len(probes))
        may_miss = uses < _SURE_HITS * max(in_log.total / l2_bytes, 1)
        number, row = ranges_of(np.zeros_like(probe), in_place.prod(axis=1) * may_miss[probe])
        access, turns = access[row], turns[row] + turns_of(number, in_place[row])

        on_cores = LinedUp(lattices, lattices.sizes)
        places, row = np.unique(on_cores.places(access, turns), return_index=True)
        before = places - on_cores.firsts[np.searchsorted(cores, cores[access[row]])]
        row = row[np.argsort(before, kind="stable")]  # the cores move their bytes side by side
        starts = lattices.starts(access[row], turns[row])
        return missed_bytes(lattices.accesses[access[row]], starts, probes[may_miss], touched_bytes, l2_bytes)

    @cached_property
    def _sharing(self) -> tuple[Array, Array]:
        """The means over a sample of each lattice."""
        sharers, unshared = np.ones((2, len(self._accesses)))
        order, cores = np.argsort(self._tasks, kind="stable"), self._kernel.cores
        lattices, tasks = self._lattices[order], self._tasks[order]
        read_again = [index for index, each in self._by_tensor.items() if each.read_again]
        asked = np.flatnonzero(np.isin(lattices.accesses["buffer"], read_again) & (lattices.accesses["mode"] < WRITE))
        if not len(asked):
            return sharers, unshared
        line = LinedUp(lattices, np.ones(len(tasks), np.int64))
        waves = int(tasks[-1]) // cores + 1
        opens = np.append(line.firsts, line.total)[np.searchsorted(tasks, np.arange(waves * cores + 1))]  # by task

        sizes, samples = lattices.counts[asked].prod(axis=1), _SAMPLES
        while True:
            number, which = ranges_of(np.zeros_like(sizes), np.minimum(sizes, samples))
            is_sampled = sizes[which] > samples
            number[is_sampled] = evenly_spread(sizes[which][is_sampled], samples, number[is_sampled])
            access = asked[which]
            turns = turns_of(number, lattices.counts[access])
            nth_copy, wave = line.places(access, turns) - opens[tasks[access]], tasks[access] // cores
            moments, moment = np.unique(nth_copy * waves + wave, return_inverse=True)
            if len(moments) * cores <= _MOST_LOOK_UPS or samples == 1:
                break
            samples //= 2

        # Blocks that start together keep in step, so those share whose n-th copy is of the same address.
        others = moments[:, None] % waves * cores + np.arange(cores)
        places = opens[others] + moments[:, None] // waves
        has_copy, theirs = places < opens[others + 1], np.full(others.shape, -1)
        theirs[has_copy] = lattices.starts(*line.at(places[has_copy])[:2])
        own, found = lattices.starts(access, turns), np.zeros(len(access))
        for of_core in theirs.T:
            found += of_core[moment] == own
        taken = np.bincount(which)
        sharers[order[asked]], unshared[order[asked]] = (
            np.bincount(which, each) / taken for each in (found, 1 / found)
        )
        return sharers, unshared
