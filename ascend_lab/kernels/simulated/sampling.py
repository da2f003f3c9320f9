"""Times a long launch from a sample of its pieces.

A piece's time is how much later the core is done for having it. That depends on its kind and on the pieces just before
it, which it overlaps. So the sample has a short stretch around each common succession of kinds.

The scalar unit is apart: it waits for nothing, so it can run any distance ahead. A piece is therefore timed without it,
and is then held back to where the scalar unit has got.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.hardware.costs import launch_ns
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.outline import Outline
from ascend_lab.kernels.base.scores import Load, finish_score, traffic_bytes
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.runtime.architecture import PIPES
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.ordering.schedule import Timeline

OVERLAP = 2  # how many pieces before it a piece may overlap
_DEPTH = OVERLAP + 1  # kinds in a succession
_KIND_BITS = 63 // _DEPTH

# These figures are our own choices. benchmarks/confirmation.py shows their errors and their cost.
_FIRST_INSTRUCTIONS, _FURTHER_INSTRUCTIONS = 2500, 1000  # on the first core, and on each other that has new pieces
_RUN_OUT_INSTRUCTIONS = 600  # at most, after a sample
_STRETCHES = 6  # about so many make up a sample
_LONGEST_STRETCH = 24  # pieces
_NEGLIGIBLE_SHARE = 0.01  # of a core's pieces
_CLEARLY_SLOWER = 1.002  # than the slowest core so far
_CONTENDER_SHARE = 0.9  # of the slowest core's time by the counts. A core below it is taken not to be the slowest


class CoreTime(NamedTuple):
    time_ns: float
    bandwidth_ns: float
    pipe_ns: Array
    piece_ends_ns: Array


class PartRun(NamedTuple):
    """A recording in which each core ran only some of its pieces."""

    recording: Recording
    edges: dict[int, list[int]]  # by core: the entry at which each piece starts, and the one after the last

    def ends_ns(self, core: int, timeline: Timeline) -> Array:
        """When each piece that ran is done."""
        first, *ends = self.edges[core]
        ends_ns = np.maximum.accumulate(timeline.done_ns[first : ends[-1]])[np.array(ends) - first - 1]
        ends_ns[-1] = timeline.core_ns[core]  # with the waits that close the kernel
        return np.asarray(ends_ns)

    def times_ns(self, core: int) -> Array:
        """A row for each piece that ran: its time, its use of the bandwidth, and each pipe's busy time."""
        recording, edges = self.recording, np.array(self.edges[core])
        own, traffic = slice(edges[0], edges[-1]), recording.traffic
        pipes = np.array([PIPES.index(name) for name in recording.kernel.counts.pipes])
        pipe_ns = recording.timeline.busy_ns[own, None] * (recording.entries["pipe"][own, None] == pipes)
        used_ns = np.column_stack([traffic.charged_bytes[own] * traffic.ns_per_byte[-1], pipe_ns])
        piece_ns = np.diff(self.ends_ns(core, recording.unhindered_timeline), prepend=0.0)
        return np.column_stack([piece_ns, np.add.reduceat(used_ns, edges[:-1] - edges[0])])


class Sampler:
    """Times the cores of one launch that runs to its end. What it has seen on one core serves the next."""

    def __init__(self, kernel: Kernel[Any, Any], tiling: Tiling, outline: Outline) -> None:
        self.kernel, self.outline, self.whole = kernel, outline, kernel.counts.load(tiling)
        self.instructions = kernel.counts.instruction_counts(tiling)
        self._seen, self._seen_ns = np.zeros(0, np.int64), np.zeros((0, 2 + len(kernel.counts.pipes)))
        self._scalar_column, self._delay_ns = 2 + kernel.counts.pipes.index("S"), 0.0
        self._times = {b"": CoreTime(0.0, 0.0, np.zeros(len(kernel.counts.pipes)), np.zeros(0))}  # by a core's kinds

    @property
    def _blocks(self) -> int:
        return int(np.max(self.whole.quantities["block_count"].values))

    def _slowest(self) -> CoreTime:
        counted_ns = self.whole.core_time_ns
        contenders = np.flatnonzero(counted_ns >= _CONTENDER_SHARE * counted_ns.max()).tolist()
        return max(self.core_times(contenders).values(), key=lambda each: each.time_ns)

    def launch_time_us(self) -> float:
        return float(launch_ns(self.kernel.machine, self._blocks) + self._slowest().time_ns) / 1000

    def launch_load(self) -> Load:
        """Of all cores. Its time is `launch_time_us`, so here too the slowest is one of the contenders."""
        slowest, times = self._slowest(), self.core_times(range(self.kernel.cores))
        return self.load({core: min(time, slowest, key=lambda each: each.time_ns) for core, time in times.items()})

    def load(self, times: Mapping[int, CoreTime]) -> Load:
        """These cores over the whole launch: the kernel's own counts, and the sample's times. Others have NaN."""
        kernel, whole = self.kernel, self.whole
        is_chosen = np.isin(np.arange(kernel.cores), list(times))
        core_ns, pipe_ns = np.full(kernel.cores, np.nan), np.full_like(whole.pipe_time_ns, np.nan)
        for core, time in times.items():
            core_ns[core], pipe_ns[core] = time.time_ns, time.pipe_ns
        quantities = dict(whole.quantities)
        for name, each in whole.quantities.items():
            if np.ndim(each.values) and not is_chosen.all():
                quantities[name] = each._replace(values=np.where(is_chosen, each.values, np.nan))

        scores: Array = np.array([whole.score])
        score = scores.view(np.recarray)[0]  # with its fields as attributes, as in compiled code
        score.gm_read_bytes = np.nansum(quantities["gm_read_bytes"].values)
        score.gm_write_bytes = np.nansum(quantities["gm_write_bytes"].values)
        score.active_cores = np.count_nonzero(traffic_bytes(whole.quantities)[is_chosen])
        slowest, blocks = times[int(np.nanargmax(core_ns))], self._blocks
        finish_score(
            score, kernel.machine, blocks, core_ns.mean(), slowest.time_ns, slowest.pipe_ns, slowest.bandwidth_ns
        )
        if not is_chosen.all():
            score.imbalance = np.nan
        return dataclasses.replace(
            whole, score=scores[0], core_time_ns=core_ns, pipe_time_ns=pipe_ns, quantities=quantities
        )

    def core_times(self, cores: Iterable[int]) -> dict[int, CoreTime]:
        """The core that the counts find slowest goes first. One that then proves slower is sampled as well as it."""
        times = {}
        for core in sorted(cores, key=lambda core: -self.whole.core_time_ns[core]):
            kinds = self.outline.kinds(core)
            if (key := kinds.tobytes()) not in self._times:
                slowest_ns, time = max(each.time_ns for each in self._times.values()), self._time(core, kinds)
                if 0 < slowest_ns * _CLEARLY_SLOWER < time.time_ns:
                    self._seen, self._seen_ns = self._seen[:0], self._seen_ns[:0]
                    time = self._time(core, kinds)
                self._times[key] = time
            times[core] = self._times[key]
        return times

    def run(self, pieces: Mapping[int, Sequence[int]]) -> PartRun:
        """`pieces` is by core."""
        edges: dict[int, list[int]] = {}

        def chosen(core: Core) -> Iterator[int]:
            edges[core.block_idx] = [core.log.count]
            for number in pieces[core.block_idx]:
                yield number
                edges[core.block_idx].append(core.log.count)

        return PartRun(Recording(self.kernel, self.outline.program(chosen), list(pieces), False, self.whole), edges)

    def _time(self, core: int, kinds: Array) -> CoreTime:
        successions = _successions(kinds)
        instructions = _FURTHER_INSTRUCTIONS if len(self._seen) else _FIRST_INSTRUCTIONS
        piece_instructions = self.instructions[core] / len(kinds)
        if pieces := self._sample(kinds, successions, max(int(instructions / piece_instructions), _DEPTH)):
            # The last pieces of a run have no later loads to compete with, so a few more run and are not counted.
            run_out = range(pieces[-1] + 1, len(kinds))[: min(int(_RUN_OUT_INSTRUCTIONS / piece_instructions), OVERLAP)]
            run = self.run({core: [*pieces, *run_out]})
            times_ns = run.times_ns(core)
            self._seen = np.concatenate([self._seen, _successions(kinds[pieces])])
            self._seen_ns = np.concatenate([self._seen_ns, times_ns[: len(pieces)]])
            # What the scalar unit costs besides: the wait for its first issue, or the work after its last.
            self._delay_ns = run.recording.timeline.core_ns[core] - self._ends_ns(times_ns)[-1]
        if not pieces or len(times_ns) < len(kinds):
            distinct, places = np.unique(successions, return_inverse=True)
            times_ns = self._expected_ns(distinct)[places]
        ends_ns, (_, bandwidth_ns, *pipe_ns) = self._ends_ns(times_ns), times_ns.sum(axis=0).tolist()
        time_ns = max(float(ends_ns[-1] + self._delay_ns), bandwidth_ns, *pipe_ns)  # a sample cannot beat these
        return CoreTime(time_ns, bandwidth_ns, np.array(pipe_ns), ends_ns * time_ns / ends_ns[-1])

    def _ends_ns(self, times_ns: Array) -> Array:
        """No piece is done before it is issued, and the time so lost is never won back."""
        unhindered_ns, issued_ns = times_ns[:, 0].cumsum(), times_ns[:, self._scalar_column].cumsum()
        return np.asarray(unhindered_ns + np.maximum.accumulate(np.maximum(issued_ns - unhindered_ns, 0)))

    def _sample(self, kinds: Array, successions: Array, most: int) -> list[int]:
        """The pieces to run: about `most`, or more if a common kind would be left out. None if enough were seen."""
        is_first_core = not len(self._seen)
        if not is_first_core and _commonest_missing(successions, self._seen, _DEPTH) is None:
            return []
        if len(kinds) <= most:
            return list(range(len(kinds)))
        length = int(np.clip(most // _STRETCHES, _DEPTH, _LONGEST_STRETCH))
        chosen = set(range(length))

        def missing(depth: int) -> int | None:
            seen = np.concatenate([self._seen, _successions(kinds[sorted(chosen)])[1:], successions[:1]])
            return _commonest_missing(successions, seen, depth)

        while len(chosen) < most and (place := missing(_DEPTH)) is not None:
            start = max(place - max(OVERLAP, length // 2), 0)
            chosen.update(range(start, min(start + length, len(kinds))))
        while (place := missing(1)) is not None:
            chosen.update((place - 1, place))
        for place in range(most if is_first_core else 0):  # a long stretch shows the pace at which the pipes settle
            if len(chosen) < most:
                chosen.add(place)
        return sorted(chosen)

    def _expected_ns(self, successions: Array) -> Array:
        """For each, the mean of the pieces seen that have the most of it in common."""
        expected_ns = np.tile(self._seen_ns.mean(axis=0), (len(successions), 1))
        for depth in range(1, _DEPTH + 1):
            alike = _latest(successions, depth)[:, None] == _latest(self._seen, depth)
            if depth == 1:  # a core's first piece overlaps nothing, so it stands only for a kind that no other has
                later = alike & (self._seen != _latest(self._seen, 1))
                alike = np.where(later.any(axis=1)[:, None], later, alike)
            found = alike.any(axis=1)
            expected_ns[found] = alike[found] @ self._seen_ns / alike[found].sum(axis=1)[:, None]
        return expected_ns


def _successions(kinds: Array) -> Array:
    """Each piece's kind and those before it, in one number. Its own is in the lowest bits, and 0 is no piece."""
    padded = np.concatenate([np.zeros(OVERLAP, np.int64), kinds + 1])
    return np.asarray(sum(padded[OVERLAP - back :][: len(kinds)] << _KIND_BITS * back for back in range(_DEPTH)))


def _latest(successions: Array, depth: int) -> Array:
    return np.asarray(successions & (1 << _KIND_BITS * depth) - 1)


def _commonest_missing(successions: Array, seen: Array, depth: int) -> int | None:
    """A piece with the commonest succession of this depth that has not been seen. None if such pieces are few."""
    wanted = _latest(successions, depth)
    missing = wanted[~np.isin(wanted, _latest(seen, depth))]
    if len(missing) <= _NEGLIGIBLE_SHARE * len(wanted):
        return None
    distinct, counts = np.unique(missing, return_counts=True)
    places = np.flatnonzero(wanted == distinct[counts.argmax()])
    return int(places[len(places) // 2])
