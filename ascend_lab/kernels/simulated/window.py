"""A stretch of a long launch's timeline, with the launch's times from a sample."""

import math
from collections.abc import Sequence

import numpy as np

from ascend_lab.errors import ArgumentError, ProblemError
from ascend_lab.kernels.base.scores import Load
from ascend_lab.kernels.simulated.sampling import OVERLAP, Sampler
from ascend_lab.runtime import launch_log as logs

# Our choices, so that a window takes about a second.
_USUAL_INSTRUCTIONS, _USUAL_INSTRUCTIONS_EACH = 100_000, 20_000  # over all cores, and on one
_LEAD_IN_INSTRUCTIONS = 500  # they run before a window that starts late, so that its pipes are in their stride


class Window:
    """The chosen cores of a legal launch, from `start_us` to `end_us`. Without an end, it takes a usual length."""

    def __init__(self, sampler: Sampler, cores: Sequence[int], start_us: float, end_us: float | None) -> None:
        self._sampler, self._times = sampler, sampler.core_times(cores)
        self._busy = {core: time.piece_ends_ns for core, time in self._times.items() if len(time.piece_ends_ns)}
        finish_us = max(time.time_ns for time in self._times.values()) / 1000
        if self._busy and start_us >= finish_us:
            raise ArgumentError(f"start_us={start_us:g} is too late: these cores finish at {finish_us:,.3f} µs.")
        self.start_us = start_us
        self.end_us = min(self._usual_end_us() if end_us is None else end_us, finish_us)

        pieces = {core: self._pieces(core) if core in self._busy else [] for core in cores}
        if (count := sum(len(pieces[core]) * self._piece_instructions(core) for core in self._busy)) > (
            limit := logs.MAX_INSTRUCTIONS
        ):
            raise ProblemError(
                f"That window has about {count:,.0f} instructions, and the limit is {limit:,}. "
                "Choose an earlier end_us, or fewer cores.",
                "too_large",
            )
        self._ran, run = pieces, sampler.run(pieces)
        self.recording = run.recording
        self.skips_pieces = any(each[-1] >= len(each) for each in pieces.values() if each)
        self.offsets_ns = np.zeros(sampler.kernel.cores)  # by core: the time of the pieces that were left out
        for core, ends_ns in self._busy.items():
            if pieces[core][-1] >= len(pieces[core]):
                before = self._piece_at(core, start_us) - 1
                ran_ns = run.ends_ns(core, run.recording.timeline)[pieces[core].index(before)]
                self.offsets_ns[core] = ends_ns[before] - ran_ns

    def reaches_end(self, core: int) -> bool:
        """Whether the core's last piece ran."""
        return core not in self._busy or self._ran[core][-1] == len(self._busy[core]) - 1

    def _piece_instructions(self, core: int) -> float:
        return float(self._sampler.instructions[core] / len(self._busy[core]))

    def _piece_at(self, core: int, time_us: float) -> int:
        """The first that is not done by then. It is one past the last if all are."""
        return int(np.searchsorted(self._busy[core], 1000 * time_us, side="right"))

    def _usual_end_us(self) -> float:
        if not self._busy:
            return 0.0
        core = max(self._busy, key=lambda core: self._busy[core][-1])
        instructions = min(_USUAL_INSTRUCTIONS / len(self._busy), _USUAL_INSTRUCTIONS_EACH)
        pieces = math.ceil(instructions / self._piece_instructions(core))
        return float(self._busy[core][: self._piece_at(core, self.start_us) + pieces][-1] / 1000)

    def _pieces(self, core: int) -> list[int]:
        """With those that overlap the window from either side. The first piece sets the core up, so it always runs."""
        lead_in = max(math.ceil(_LEAD_IN_INSTRUCTIONS / self._piece_instructions(core)), OVERLAP)
        first, last = self._piece_at(core, self.start_us) - lead_in, self._piece_at(core, self.end_us) + OVERLAP
        return [0, *range(max(first, 1), min(last + 1, len(self._busy[core])))]

    def load(self) -> Load:
        return self._sampler.load(self._times)
