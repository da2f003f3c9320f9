"""One problem of a study, with its baseline and its candidate."""

import math
from collections.abc import Iterator
from functools import cached_property

import xarray as xr

from ascend_lab._util.units import format_bytes, format_time
from ascend_lab.analysis.analyze import analysis_of
from ascend_lab.analysis.calibration.measured import Measured, Setting
from ascend_lab.analysis.execution import spot_check
from ascend_lab.analysis.execution.verify import Verification
from ascend_lab.analysis.gains import SLOWER_BELOW, Trust, rated_time, trust_in_change
from ascend_lab.analysis.sides import Side
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.errors import AscendLabError
from ascend_lab.findings import Finding, errors_first
from ascend_lab.formats.study.study import BASELINE, Study
from ascend_lab.kernels.base.tiling import Tiling

# So that a report takes seconds.
_WHOLE_WITHIN_SECONDS, _SHARE_WITHIN_SECONDS, _THOROUGH_FACTOR = 1.0, 1.4, 100
NOTABLE_RISE = 1.02


class Case:
    """`tilings` starts with the baseline and ends with the candidate, which may be one and the same.

    `before_us`, `after_us` and `speedup` are predicted, and NaN for a faulty kernel. `change` is measured, or None.
    """

    def __init__(self, study: Study, measured: Measured, name: str, calls: float, thorough: bool) -> None:
        self.name, self.calls, self.measured = name, calls, measured
        self.limit_factor = _THOROUGH_FACTOR if thorough else min(len(study.problems), 3)
        self.kernel = kernel = kernel_for(study.problems[name], study.chip)
        named = dict(study.tilings.get(name, {}))
        usual = kernel.planner.baseline_name
        self.baseline = named.pop(BASELINE, None) or kernel.planner.vendor_tiling()
        self.baseline_name = (
            BASELINE if study.baseline(name) or named.get(usual, self.baseline) != self.baseline else usual
        )
        self.baseline_words = (
            "the baseline" if self.baseline_name == BASELINE else f"the {kernel.planner.baseline_words} tiling"
        )
        self.tilings = {self.baseline_name: self.baseline} | named
        self.candidate_name = next(reversed(named), self.baseline_name)
        self.candidate = self.tilings[self.candidate_name]
        self.before, self.after = (analysis_of(kernel, tiling) for tiling in (self.baseline, self.candidate))
        self.before_us = rated_time(kernel, self.baseline).time_us
        self.after_us, self.is_simulated = rated_time(kernel, self.candidate)
        self.failed = study.has_failed(name)
        if self.failed:
            self.before_us = self.after_us = math.nan
        self.speedup = self.before_us / self.after_us
        self.conversion_us = float(self.after["conversion_time_us"].item())
        self.has_faulty_time = bool(self.before["faulty"] or self.after["faulty"])
        self._is_comparison = not self.failed and not self.has_faulty_time and self.candidate != self.baseline
        changes = measured.changes(kernel.problem, self.baseline, self.candidate) if self._is_comparison else []
        self.change = changes[0] if changes else None
        self.measured_slowdowns = [change for change in changes if change.speedup < SLOWER_BELOW]

    @property
    def best_known_us(self) -> tuple[float, float]:
        """The times of the baseline and the candidate: both measured, or else both predicted."""
        if self.change:
            return self.change.before.time_us, self.change.after.time_us
        return self.before_us, self.after_us

    @property
    def best_known_speedup(self) -> float:
        return self.change.speedup if self.change else self.speedup

    @property
    def has_speedup(self) -> bool:
        return not math.isnan(self.best_known_speedup)

    @property
    def is_slower(self) -> bool:
        return bool(self.measured_slowdowns) or self.best_known_speedup < SLOWER_BELOW

    @property
    def prediction_is_contradicted(self) -> bool:
        return self.change is not None and (self.change.speedup - 1) * (self.speedup - 1) < 0

    @property
    def is_over_predicted_baseline(self) -> bool:
        """Whether the candidate's measured time is too long, as far as is known without the baseline's."""
        of_baseline, of_candidate = (
            self.measured.of(self.kernel.problem, each) for each in (self.baseline, self.candidate)
        )
        timings = [  # a measured baseline outranks its prediction for another setting
            repeats
            for setting, repeats in of_candidate.items()
            if setting == self.measured.usual_setting or not of_baseline
        ]
        return (
            self._is_comparison
            and not self.change
            and any(
                each.time_us > self.measured.predict_us(each.rows[0].measurement.replace(tiling=self.baseline))
                for each in timings
            )
        )

    def setting_words(self, setting: Setting) -> str:
        return "" if setting == self.measured.usual_setting else f" ({setting.words})"

    def measured_words(self, tiling: Tiling) -> list[str]:
        """The tiling's measured time in each setting."""
        found = self.measured.of(self.kernel.problem, tiling)
        return [format_time(repeats.time_us) + self.setting_words(setting) for setting, repeats in found.items()]

    @property
    def sides(self) -> dict[str, Side]:
        return {name: Side(self.kernel, tiling) for name, tiling in self.tilings.items()}

    @property
    def both(self) -> dict[str, xr.Dataset]:
        return {self.baseline_name: self.before, self.candidate_name: self.after}

    @cached_property
    def trust(self) -> Trust:
        return trust_in_change(Side(self.kernel, self.baseline), Side(self.kernel, self.candidate), self.speedup)

    @cached_property
    def findings(self) -> list[Finding]:
        return errors_first(self.kernel.counts.findings(self.candidate))

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]

    @property
    def has_wrong_values(self) -> bool:
        verification = self.verification[0]
        return verification is not None and not verification.values_agree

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
        if self.has_wrong_values:
            yield "the values differ from the reference"
        for change in self.measured_slowdowns:
            yield f"the measured time rises {100 * (1 / change.speedup - 1):.1f} %{self.setting_words(change.setting)}"
        if self.is_over_predicted_baseline:
            yield "the candidate's measured time is over the baseline's predicted time"
        if not self.change and self.speedup < SLOWER_BELOW:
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
        old_rules = {finding.rule for finding in self.kernel.counts.findings(self.baseline)} | {after["reason"].item()}
        yield from dict.fromkeys(
            f"a new {each.severity}, {each.rule}" for each in self.findings if each.rule not in old_rules
        )
