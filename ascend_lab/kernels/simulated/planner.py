"""The planner of a kernel that has none of its own. It knows each field's default and its `values`."""

import bisect
from collections.abc import Collection, Sequence
from typing import Any

from ascend_lab._util.jit import Array
from ascend_lab.errors import ProblemError
from ascend_lab.kernels.base.counts import TOO_LARGE
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.planner import Planner
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.simulated.counts import SimulatedCounts
from ascend_lab.kernels.simulated.proposals import spread
from ascend_lab.kernels.simulated.running import record
from ascend_lab.runtime.rules import OVERFLOWS


class SimulatedPlanner(Planner[Kernel[Any, Any], Tiling]):
    def vendor_tiling(self, bank: bool = True) -> Tiling:
        default: Tiling = self.kernel.tiling_type()
        return default

    def follow(self, start: Tiling, pinned: Collection[str], tilings: Array) -> None:
        """Fixes an overflow by lowering the one unpinned field that needs to fall least, if any can."""
        free = [name for name in self.kernel.fields if name not in pinned and name != "block_dim"]
        free = [name for name in free if not start.names_of(name)]  # a named choice has no lower value
        for index, row in enumerate(tilings.tolist()):
            tiling = start.from_row(row)
            if not self._overflows(tiling):
                continue
            lowered = [
                (value / max(getattr(tiling, name), 1), name, value)
                for name in free
                if (value := self._highest_fitting(tiling, name)) is not None
            ]
            if lowered:
                _, name, value = max(lowered)
                tilings[name][index] = value

    def _overflows(self, tiling: Tiling) -> bool:
        if not self.kernel.is_defined(tiling):
            return False
        try:
            findings = record(self.kernel, tiling, [0], None, skips_repeats=True).findings
        except ProblemError as refusal:
            if refusal.code != TOO_LARGE:
                raise
            return False  # smaller tiles would only make it longer
        return any(finding.rule in OVERFLOWS for finding in findings)

    def _highest_fitting(self, tiling: Tiling, name: str) -> int | None:
        lower = [value for value in self.useful_values(name, tiling) if value < getattr(tiling, name)]
        fitting = bisect.bisect_left(lower, True, key=lambda value: self._overflows(tiling.replace(**{name: value})))
        return lower[fitting - 1] if fitting else None

    def useful_values(self, field: str, around: Tiling) -> Sequence[Any]:
        if names := around.names_of(field):
            return names
        declared = around.fields()[field]
        return sorted(declared.metadata["values"] or ((False, True) if declared.type is bool else [declared.default]))

    def sweep_axes(self, around: Tiling) -> dict[str, Sequence[int]]:
        """The two fields with the most values, each at a few that are evenly spread on a log scale."""
        values = {name: self.useful_values(name, around) for name in self.kernel.fields if not around.names_of(name)}
        names = sorted(values, key=lambda name: -len(values[name]))[:2]
        return {name: spread(values[name], SimulatedCounts.pace.axis_values) for name in names}
