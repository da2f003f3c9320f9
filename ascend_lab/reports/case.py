"""One problem of a study, with its baseline and its candidate."""

import contextlib
import math
from collections.abc import Iterator
from functools import cached_property

import xarray as xr

from ascend_lab._util.units import format_bytes, format_time
from ascend_lab.analysis.analyze import analysis_of
from ascend_lab.analysis.calibration.measured import Measured, Setting
from ascend_lab.analysis.execution import spot_check
from ascend_lab.analysis.execution.verify import Verification
from ascend_lab.analysis.gains import SLOWER_BELOW, Trust, rated_analysis, rated_time, trust_in_change
from ascend_lab.analysis.side_by_side import named_kernel
from ascend_lab.analysis.sides import Side, baseline_side
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.errors import AscendLabError, ProblemError
from ascend_lab.findings import Finding, errors_first
from ascend_lab.formats.study.study import BASELINE, HOST_RULE, Study
from ascend_lab.kernels.simulated.counts import SimulatedCounts

# So that a report takes seconds.
_WHOLE_WITHIN_SECONDS, _SHARE_WITHIN_SECONDS, _THOROUGH_FACTOR = 1.0, 1.4, 100
_MOST_INSTRUCTIONS_A_TILING = 20_000  # for a search, which simulates about a hundred tilings
_MOST_INSTRUCTIONS_CHECKED = 100_000
NOTABLE_RISE = 1.02


def is_quick_to_search(side: Side, thorough: bool) -> bool:
    return thorough or side.kernel.counts.instructions_to_score(side.tiling) <= _MOST_INSTRUCTIONS_A_TILING


class Case:
    """`sides` starts with the baseline `old` and ends with the candidate `new`, which may be one and the same.

    `kernel` is the candidate's. If that is a variant, the baseline is most often on the vendor's kernel.

    `before_us`, `after_us` and `speedup` are predicted, and NaN for a faulty kernel. `change` is measured, or None.
    """

    def __init__(self, study: Study, measured: Measured, name: str, calls: float, thorough: bool) -> None:
        self.name, self.calls, self.measured = name, calls, measured
        self.limit_factor = _THOROUGH_FACTOR if thorough else min(len(study.problems), 3)
        self.kernel = kernel = kernel_for(study.problems[name], study.chip)
        named = dict(study.tilings.get(name, {}))
        self.is_variant, self._has_own_baseline = kernel.problem.is_variant, BASELINE in named
        self.old = baseline_side(kernel, named.pop(BASELINE, None))
        if self.is_variant and not named:
            named = {HOST_RULE: kernel.planner.vendor_tiling()}
        others, usual = {key: Side(kernel, each) for key, each in named.items()}, self.old.kernel.planner.baseline_name
        is_usual = not self._has_own_baseline and others.get(usual, self.old).is_same(self.old)
        self.baseline_name = usual if is_usual else BASELINE
        self.sides = {self.baseline_name: self.old} | others
        self.candidate_name = next(reversed(named), self.baseline_name)
        self.new = self.sides[self.candidate_name]
        self.candidate, self.is_unchanged = self.new.tiling, self.new.is_same(self.old)
        self.has_two_kernels = self.old.kernel.problem != kernel.problem
        self.before, self.after = analysis_of(*self.old), analysis_of(*self.new)
        self.before_us, self.baseline_is_simulated = rated_time(*self.old)
        self.after_us, self.is_simulated = rated_time(*self.new)
        self.is_searched = is_quick_to_search(self.new, thorough)
        self.failed = study.has_failed(name)
        if self.failed:
            self.before_us = self.after_us = math.nan
        self.speedup = self.before_us / self.after_us
        self.old_conversion_us, self.conversion_us = (
            float(each["conversion_time_us"].item()) for each in (self.before, self.after)
        )
        self.has_faulty_time = bool(self.before["faulty"] or self.after["faulty"])
        self._is_comparison = not self.failed and not self.has_faulty_time and not self.is_unchanged
        changes = measured.changes(self.old, self.new) if self._is_comparison else []
        self.change = changes[0] if changes else None
        self.measured_slowdowns = [change for change in changes if change.speedup < SLOWER_BELOW]

    @property
    def baseline_words(self) -> str:
        if self.is_variant:
            return named_kernel(self.old.kernel) + (" with the baseline tiling" if self._has_own_baseline else "")
        return "the baseline" if self.baseline_name == BASELINE else f"the {self.kernel.planner.baseline_words} tiling"

    @property
    def candidate_words(self) -> str:
        name = f"“{self.candidate_name}”"
        if not self.is_variant:
            return name
        planner = self.kernel.planner
        is_own = self.candidate_name in (HOST_RULE, planner.baseline_name) and self.candidate == planner.vendor_tiling()
        tiling = "its host rule" if is_own else f"the tiling {name}"
        return f"{named_kernel(self.kernel)} with {tiling}"

    def label(self, name: str) -> str:
        """Of the baseline or the candidate, for a caption."""
        if name == self.candidate_name:
            return self.candidate_words
        return self.baseline_words if self.is_variant else f"“{name}”"

    @property
    def usual_words(self) -> str:
        return named_kernel(self.kernel.usual) if self.kernel.has_usual else "the default kernel"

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
        of_baseline, of_candidate = self.measured.of(self.old), self.measured.of(self.new)
        as_baseline = {"problem": self.old.kernel.problem, "tiling": self.old.tiling}
        timings = [  # a measured baseline outranks its prediction for another setting
            repeats
            for setting, repeats in of_candidate.items()
            if setting == self.measured.usual_setting or not of_baseline
        ]
        return (
            self._is_comparison
            and not self.change
            and any(
                each.time_us > self.measured.predict_us(each.rows[0].measurement.replace(**as_baseline))
                for each in timings
            )
        )

    def setting_words(self, setting: Setting) -> str:
        return "" if setting == self.measured.usual_setting else f" ({setting.words})"

    def measured_words(self, side: Side) -> list[str]:
        """Its measured time in each setting."""
        found = self.measured.of(side)
        return [format_time(repeats.time_us) + self.setting_words(setting) for setting, repeats in found.items()]

    @property
    def both(self) -> dict[str, xr.Dataset]:
        return {self.baseline_name: self.before, self.candidate_name: self.after}

    @property
    def short_names(self) -> tuple[str, str]:
        """Of the baseline and the candidate, in a figure."""
        name = self.kernel.problem.kernel_name if self.has_two_kernels else self.candidate_name
        return self.baseline_name, self.candidate_name if name == self.baseline_name else name

    @cached_property
    def rated(self) -> tuple[xr.Dataset, xr.Dataset]:
        """`before` and `after`, with the times that the verdict states."""
        before = rated_analysis(*self.old)
        return before, before if self.is_unchanged else rated_analysis(*self.new)

    @cached_property
    def trust(self) -> Trust:
        return trust_in_change(self.old, self.new, self.speedup)

    @cached_property
    def findings(self) -> list[Finding]:
        """A simulation that leaves out repeats can miss an error, so they all run if that is quick."""
        counts = self.kernel.counts
        most = _MOST_INSTRUCTIONS_CHECKED * self.limit_factor
        if isinstance(counts, SimulatedCounts) and 0 < counts.instructions_to_check(self.candidate) <= most:
            with contextlib.suppress(ProblemError):  # it is too large to run whole
                return errors_first(counts.checked_findings(self.candidate))
        return errors_first(counts.findings(self.candidate))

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
        has_sample = self.kernel.compute.tile_layout(self.candidate) is not None
        share_seconds = spot_check.estimated_seconds(self.kernel, self.candidate)[1]
        if not has_sample and share_seconds > _SHARE_WITHIN_SECONDS * self.limit_factor:
            return None, "Not run: even one core's share is large. A thorough report runs it (--thorough)."
        try:
            check = spot_check.spot_check(self.kernel, self.candidate, _WHOLE_WITHIN_SECONDS * self.limit_factor)
        except AscendLabError as refusal:
            return None, f"Not run. {refusal}"
        whose = f", with {named_kernel(self.kernel)}" if self.is_variant else ""
        return check.verification, f"On a CPU{whose}: {check.words}"

    @property
    def _used_bytes(self) -> dict[str, list[float]]:
        """Before and after, for each memory of the candidate's kernel."""
        used = [each["memory_used_bytes"].to_series() for each in (self.before, self.after)]
        return {memory: [each.get(memory, 0) for each in used] for memory in self.kernel.memories}

    @property
    def takes_more_memory(self) -> bool:
        return any(now > NOTABLE_RISE * was for was, now in self._used_bytes.values())

    def drawbacks(self) -> Iterator[str]:
        before, after = self.before, self.after
        if not after["legal"]:
            yield f"the tiling is illegal ({after['reason'].item()})"
        if self.has_wrong_values:
            yield "the values differ from the reference"
        for change in self.measured_slowdowns:
            yield f"the measured time rises {100 * (1 / change.speedup - 1):.1f} %{self.setting_words(change.setting)}"
        if self.is_variant and not self.has_two_kernels and self.kernel.has_usual:
            for change in self.measured.changes(baseline_side(self.kernel), self.new)[:1]:
                if change.speedup < SLOWER_BELOW:
                    yield f"its measured time is {100 * (1 / change.speedup - 1):.1f} % over that of {self.usual_words}"
        if self.is_over_predicted_baseline:
            yield "the candidate's measured time is over the baseline's predicted time"
        if not self.change and self.speedup < SLOWER_BELOW:
            yield f"the predicted time rises {100 * (1 / self.speedup - 1):.1f} %"
        sizes = {
            what: [each[name].item() for each in (before, after)]
            for what, name in (("traffic", "gm_traffic_bytes"), ("workspace", "workspace_bytes"))
            if name in before and name in after
        }
        sizes |= {f"{memory} use": pair for memory, pair in self._used_bytes.items()}
        for what, (was, now) in sizes.items():
            if now > NOTABLE_RISE * was:
                yield f"{what} rises from {format_bytes(was)} to {format_bytes(now)}"
        if (kind := self.kernel.core_kind) != (old_kind := self.old.kernel.core_kind):
            if old_kind != "mix":
                taken = "vector" if old_kind == "cube" else "cube"
                yield f"it {'also ' if kind == 'mix' else ''}takes the {taken} cores, which were free for other work"
        elif not math.isnan(self.speedup) and (fewer := (before["active_cores"] - after["active_cores"]).item()) > 0:
            yield f"{fewer:.0f} more of the cores are idle"
        old_rules = {each.rule for each in self.old.kernel.counts.findings(self.old.tiling)} | {after["reason"].item()}
        yield from dict.fromkeys(
            f"a new {each.severity}, {each.rule}" for each in self.findings if each.rule not in old_rules
        )
