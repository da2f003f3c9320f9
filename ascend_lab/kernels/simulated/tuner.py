"""The tuner of a kernel that has none of its own: it tries tilings until its budget is spent."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ascend_lab._util.progress import with_progress
from ascend_lab._util.units import counted
from ascend_lab.findings import Finding
from ascend_lab.hardware.costs import launch_ns
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.search import Found, Limits
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.base.tolerated import identity_of
from ascend_lab.kernels.base.tuner import Tuner
from ascend_lab.kernels.simulated.counts import SimulatedCounts
from ascend_lab.kernels.simulated.planner import SimulatedPlanner
from ascend_lab.kernels.simulated.proposals import Point, nearest, proposals
from ascend_lab.runtime import launch_log

_MOST_CHECKED = 100_000  # instructions. Our choice: they take about a second


class SimulatedTuner(Tuner[Kernel[Any, Any], Tiling]):
    least_pin = -math.inf

    def search(self, limits: Limits) -> Found:
        kernel, default = self.kernel, self.kernel.planner.vendor_tiling()
        space = self._space(limits, default)
        if not all(space.values()):
            return self.quest(limits).found(kernel.tiling_type)
        usual = default.codes()
        start = nearest(space.values(), (usual[name] for name in space))
        usual_warnings = {identity_of(each) for each in kernel.counts.findings(default) if each.severity == "warning"}
        times_us: dict[Point, float] = {}
        points = self.points(list(space.values()), start, times_us, limits.simulations)
        for point in with_progress(
            itertools.islice(points, limits.simulations), limits.simulations, "Simulating tilings"
        ):
            times_us[point], tiling = math.inf, default.from_row(point)
            has_no_new_finding = set(map(identity_of, kernel.counts.findings(tiling))) <= usual_warnings
            if has_no_new_finding and self.is_within(limits, tiling):
                times_us[point] = float(kernel.counts.load(tiling).score["time_us"])
        ranked = sorted((time_us, point) for point, time_us in times_us.items() if time_us < math.inf)
        while ranked and not set(map(identity_of, self._checked(default.from_row(ranked[0][1])))) <= usual_warnings:
            del ranked[0]
        tilings = [default.from_row(point) for _, point in ranked]
        best_us = ranked[0][0] if ranked else math.inf
        # The fields' declared values are all the tilings there are. Another planner's useful ones are only a choice.
        tried_all = isinstance(kernel.planner, SimulatedPlanner) and len(times_us) == math.prod(
            map(len, space.values())
        )
        lower_bound_us = best_us if tried_all else launch_ns(kernel.machine, 1) / 1000
        return Found(tilings[0] if tilings else None, best_us, lower_bound_us, len(times_us), tilings)

    def points(
        self, space: Sequence[Sequence[int]], start: Point, times_us: Mapping[Point, float], budget: int
    ) -> Iterator[Point]:
        """The tilings to simulate. Each one's time is in `times_us` before the next is asked for."""
        return proposals(space, start, times_us, budget)

    def _checked(self, tiling: Tiling) -> Iterator[Finding]:
        """What `check` finds, if that is quick."""
        counts, most = self.kernel.counts, min(_MOST_CHECKED, launch_log.MAX_INSTRUCTIONS)
        is_slow = isinstance(counts, SimulatedCounts) and counts.instructions_to_check(tiling) > most
        return counts.findings(tiling) if is_slow else counts.checked_findings(tiling)

    def _space(self, limits: Limits, default: Tiling) -> dict[str, Sequence[int]]:
        """The codes to try, for every field of the tiling in its order."""
        kernel = self.kernel
        space: dict[str, Sequence[int]] = {name: [value] for name, value in default.as_dict().items()}
        space |= {name: kernel.planner.useful_values(name, default) for name in kernel.fields}
        space |= {name: [value] for name, value in limits.pinned.items()}
        space = {name: [default.code_of(name, value) for value in values] for name, values in space.items()}
        if "block_dim" in kernel.fields:
            counts = space["block_dim"]
            space["block_dim"] = [
                each for each in counts if min(kernel.tasks(each).total, kernel.cores) <= limits.cores
            ]
        return space

    def doubt_words(self, best: Found, scope: str) -> str:
        return f"It is the best of {counted(best.scored, 'tiling')} tried, and a faster one may exist."

    def runner_up(self, limits: Limits, best: Found) -> Tiling | None:
        """From those already tried, since another search would be slow."""
        return next((other for other in best.others if self.is_within(limits, other)), None)

    def front_candidates(self, limits: Limits, best: Found) -> Iterator[Tiling]:
        return iter(best.others)
