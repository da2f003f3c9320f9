"""One problem of a study, with its baseline and its candidate."""

import math
from collections.abc import Iterator
from functools import cached_property

import xarray as xr

from ascend_lab.analysis import spot_check
from ascend_lab.analysis.analyze import analysis_of
from ascend_lab.analysis.gains import SLOWER_BELOW, Trust, trust_in_change
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.verify import Verification
from ascend_lab.errors import AscendLabError
from ascend_lab.findings import Finding, errors_first
from ascend_lab.formats.study import BASELINE, Study
from ascend_lab.units import format_bytes

# So that a report takes seconds.
_WHOLE_WITHIN_SECONDS, _SHARE_WITHIN_SECONDS, _THOROUGH_FACTOR = 1.0, 1.4, 100
NOTABLE_RISE = 1.02


class Case:
    """`tilings` starts with the baseline and ends with the candidate, which may be one and the same."""

    def __init__(self, study: Study, name: str, calls: float = 1, thorough: bool = False) -> None:
        self.name, self.calls = name, calls
        self.limit_factor = _THOROUGH_FACTOR if thorough else min(len(study.problems), 3)
        self.kernel = kernel = kernel_for(study.problems[name], study.chip)
        named = dict(study.tilings.get(name, {}))
        usual = kernel.baseline_name
        self.baseline = named.pop(BASELINE, None) or kernel.vendor_tiling()
        self.baseline_name = (
            BASELINE if study.baseline(name) or named.get(usual, self.baseline) != self.baseline else usual
        )
        self.tilings = {self.baseline_name: self.baseline} | named
        self.candidate_name = next(reversed(named), self.baseline_name)
        self.candidate = self.tilings[self.candidate_name]
        self.before, self.after = (analysis_of(kernel, tiling) for tiling in (self.baseline, self.candidate))
        self.before_us, self.after_us = (float(each["time_us"].item()) for each in (self.before, self.after))
        self.failed = study.has_failed(name)
        if self.failed:
            self.before_us = self.after_us = math.nan
        self.speedup = self.before_us / self.after_us

    @property
    def both(self) -> dict[str, xr.Dataset]:
        return {self.baseline_name: self.before, self.candidate_name: self.after}

    @cached_property
    def trust(self) -> Trust:
        return trust_in_change(self.kernel, self.baseline, self.candidate, self.speedup)

    @cached_property
    def findings(self) -> list[Finding]:
        return errors_first(self.kernel.findings(self.candidate))

    @cached_property
    def verification(self) -> tuple[Verification | None, str]:
        """Of the candidate's values, or None if they were not checked; and the details."""
        if spot_check.estimated_seconds(self.kernel, self.candidate)[1] > _SHARE_WITHIN_SECONDS * self.limit_factor:
            return None, "Not run: even one core's share is large. A thorough report runs it (--thorough)."
        try:
            check = spot_check.spot_check(self.kernel, self.candidate, _WHOLE_WITHIN_SECONDS * self.limit_factor)
        except AscendLabError as refusal:
            return None, f"Not run. {refusal}"
        return check.verification, f"On a CPU: {check.words}"

    def drawbacks(self) -> Iterator[str]:
        before, after = self.before, self.after
        if not after["legal"]:
            yield f"the tiling is illegal ({after['reason'].item()})"
        if self.speedup < SLOWER_BELOW:
            yield f"the predicted time rises {100 * (1 / self.speedup - 1):.1f} %"
        sizes = {
            what: [each[name].item() for each in (before, after)]
            for what, name in (("traffic", "gm_traffic_bytes"), ("workspace", "workspace_bytes"))
            if name in before and name in after
        }
        used = zip(before["memory_used_bytes"].values, after["memory_used_bytes"].values, strict=True)
        sizes |= {f"{memory} use": list(pair) for memory, pair in zip(self.kernel.memories, used, strict=True)}
        for what, (was, now) in sizes.items():
            if now > NOTABLE_RISE * was:
                yield f"{what} rises from {format_bytes(was)} to {format_bytes(now)}"
        if not math.isnan(self.speedup) and (fewer := (before["active_cores"] - after["active_cores"]).item()) > 0:
            yield f"{fewer:.0f} more of the cores are idle"
        old_rules = {finding.rule for finding in self.kernel.findings(self.baseline)} | {after["reason"].item()}
        yield from (f"a new {each.severity}, {each.rule}" for each in self.findings if each.rule not in old_rules)
