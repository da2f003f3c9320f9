"""All that is worked out for one problem on one chip and kernel: what is shown, saved and exported."""

import contextlib
import functools
import threading
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from ascend_lab.analysis.analyze import analysis_of
from ascend_lab.analysis.gains import SLOWER_BELOW, rated_time
from ascend_lab.analysis.sides import Side
from ascend_lab.analysis.sweeps.grid import legality
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.tuning.tune import Tuning, tune
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding, errors_first
from ascend_lab.formats.study.study import BASELINE
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.widgets.notices import cause_of
from ascend_lab.widgets.state.sliders import Sliders
from ascend_lab.widgets.state.workspace import Place, Work


class Subject:
    """What holds for any tiling. `tunings` has, for each target, the tuner's result or why there is none."""

    def __init__(self, problem: Problem, chip: Chip) -> None:
        self.kernel = kernel_for(problem, chip)
        self.vendor_tiling: Tiling = self.kernel.planner.vendor_tiling()
        self.tunings: dict[str | None, Tuning | str] = {}
        self.analysis = functools.lru_cache(4)(functools.partial(analysis_of, self.kernel))
        self.score = functools.lru_cache(4)(lambda tiling: self.kernel.counts.load(tiling).score)
        self.rated_time = functools.lru_cache(4)(functools.partial(rated_time, self.kernel))
        self._tuning_lock = threading.Lock()

    def tune(self, target: str | None, retry: bool = False) -> Tuning | str:
        """Searches once, in whichever thread asks first. With `retry`, a search that failed runs again."""
        with self._tuning_lock:
            if target not in self.tunings or (retry and isinstance(self.tunings[target], str)):
                try:
                    self.tunings[target] = tune(self.kernel.problem, self.kernel.chip, target)
                except Exception as error:  # a user's kernel may fail in any way
                    self.tunings[target] = cause_of(error)
            return self.tunings[target]


@dataclass(frozen=True, eq=False)
class Session:
    """On a variant, `on_default` is the session of the same problem on the default kernel, if that can run it."""

    subject: Subject
    work: Work
    follow: bool = True
    target: str | None = None
    on_default: "Session | None" = None

    @property
    def kernel(self) -> Kernel[Any, Any]:
        return self.subject.kernel

    @property
    def place(self) -> Place:
        return Place(self.kernel.chip, self.kernel.problem.chosen_kernel)

    @property
    def side(self) -> Side:
        return Side(self.kernel, self.tiling)

    @property
    def sliders(self) -> Sliders:
        return self.work.sliders or Sliders.at(self.subject.vendor_tiling)

    @property
    def tiling(self) -> Tiling:
        return self.sliders.tiling

    @property
    def launch(self) -> tuple[Problem, Chip, Tiling]:
        return self.kernel.problem, self.kernel.chip, self.tiling

    @property
    def _holder_of_baseline(self) -> "Session":
        return self if BASELINE in self.work.pins else self.on_default or self

    @property
    def baseline_pin(self) -> Tiling | None:
        return self._holder_of_baseline.work.pins.get(BASELINE)

    @cached_property
    def baseline(self) -> "Session":
        """As in a report: at the pin named "baseline", or else on the vendor's kernel with the vendor's tiling."""
        pin = self.baseline_pin
        return Session(self._holder_of_baseline.subject, Work(Sliders.at(pin) if pin else None))

    @property
    def baseline_name(self) -> str:
        return BASELINE if self.baseline_pin else self.baseline.kernel.planner.baseline_name

    @property
    def compared(self) -> Hashable:
        """All that a picture of both sides depends on."""
        return self.subject, self.tiling, self.baseline.subject, self.baseline.tiling, self.baseline_name

    @property
    def is_at_baseline(self) -> bool:
        return self.side.is_same(self.baseline.side)

    @property
    def has_baseline_on_another_kernel(self) -> bool:
        return self.baseline.subject is not self.subject

    @property
    def analysis(self) -> xr.Dataset:
        return self.subject.analysis(self.tiling)

    @property
    def time_us(self) -> float:
        return float(self.subject.score(self.tiling)["time_us"])

    @property
    def rated_time_us(self) -> float:
        """As `tune` and a report state it. It may simulate, which is too slow for each move of a slider."""
        return self.subject.rated_time(self.tiling).time_us

    @property
    def search_result(self) -> Tuning | str | None:
        """None until the search has ended."""
        return self.subject.tunings.get(self.target)

    @property
    def best(self) -> Tuning | None:
        return found if isinstance(found := self.search_result, Tuning) else None

    @property
    def is_best_slower(self) -> bool:
        """Whether the kernel's own host rule beats all that the target can deliver."""
        subject, best = self.subject, self.best
        return best is not None and subject.rated_time(subject.vendor_tiling).time_us / best.time_us < SLOWER_BELOW

    @property
    def fits_target(self) -> bool:
        try:
            return (
                self.target is None or self.kernel.tuner.pins_for(self.target).items() <= self.tiling.as_dict().items()
            )
        except ProblemError:
            return False

    @property
    def is_tuned(self) -> bool:
        """For any target."""
        found = list(self.subject.tunings.values())
        return any(isinstance(each, Tuning) and each.tiling == self.tiling for each in found)

    def with_sliders(self, sliders: Sliders) -> Work:
        is_untouched = sliders.tiling == self.subject.vendor_tiling and not self.work.pins
        return Work() if is_untouched else self.work._replace(sliders=sliders)

    def at(self, tiling: Tiling) -> Work:
        return self.work if tiling == self.tiling else self.with_sliders(Sliders.at(tiling))

    def moved(self, field: str, value: Any) -> Sliders:
        return self.sliders.moved(self.kernel, field, value, self.follow)

    @cached_property
    def steps(self) -> dict[str, list[Any]]:
        """Each field's value and its useful ones; while fields follow, only those that can end up legal."""
        steps = {}
        for name in self.kernel.fields:
            known = (getattr(tiling, name) for tiling in (self.sliders.start, self.subject.vendor_tiling))
            values = list({*self.kernel.planner.useful_values(name, self.tiling), *known})
            if self.follow and len(values) <= self.kernel.counts.pace.preview_points:
                codes = np.array([self.tiling.code_of(name, value) for value in values], np.int64)
                legal = legality(self.kernel, self.tiling, {name: codes}, follow=True)
                values = [value for value, ok in zip(values, legal, strict=True) if ok]
            steps[name] = self.tiling.in_order(name, [getattr(self.tiling, name), *values])
        return steps

    @cached_property
    def findings(self) -> list[tuple[Finding, Tiling | None]]:
        """Each with the nearest tiling that does not have it and adds no error, if there is one."""
        found = errors_first(self.kernel.counts.findings(self.tiling))
        rules, fixes = {finding.rule for finding in found}, dict[str, Tiling]()
        with contextlib.suppress(Exception):  # a user's kernel may fail on a tiling that the user never asked for
            for other in self._nearby() if found else ():
                left = list(self.kernel.counts.findings(other))
                errors = {finding.rule for finding in left if finding.severity == "error"}
                if legality(self.kernel, other, {}, follow=False) and errors <= rules:
                    fixes = dict.fromkeys(rules - {finding.rule for finding in left}, other) | fixes
                if fixes.keys() == rules:
                    break
        return [(finding, fixes.get(finding.rule)) for finding in found]

    def _nearby(self) -> Iterator[Tiling]:
        vendor = self.subject.vendor_tiling
        yield self.kernel.planner.plan(self.tiling, {})
        for name, value in vendor.as_dict().items():
            if value != getattr(self.tiling, name):
                yield self.kernel.planner.plan(self.tiling, {name: value})
        yield vendor
        if self.best:
            yield self.best.tiling
