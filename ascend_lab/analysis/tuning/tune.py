"""`tune`: the best tiling, how far it is from the limit, and why it wins."""

import dataclasses
import html
import math
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ascend_lab._util.arguments import positive, whole
from ascend_lab._util.progress import with_progress
from ascend_lab._util.units import format_time
from ascend_lab.analysis.accuracy import accuracy_of
from ascend_lab.analysis.execution.simulate import simulate
from ascend_lab.analysis.gains import rated_time, trust_in_change
from ascend_lab.analysis.sides import Side
from ascend_lab.analysis.tilings import kernel_for, resolve
from ascend_lab.analysis.tuning import limits as tuning_limits
from ascend_lab.analysis.tuning.confirmation import LEAST_GAIN, confirmed_best
from ascend_lab.analysis.variables import BOTTLENECK_WORDS
from ascend_lab.analysis.whole_call import conversion_time_us, whole_gain_words
from ascend_lab.errors import ArgumentError, ProblemError, TilingError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.scores import BOTTLENECKS, Load
from ascend_lab.kernels.base.search import Found, Limits
from ascend_lab.kernels.base.tiling import Tiling

_SHORTLIST = 5


def tune(
    problem: Problem,
    chip: Chip | str,
    target: str | None = None,
    *,
    max_cores: int | None = None,
    max_memory_bytes: float | Mapping[str, float] | None = None,
    budget: int = 100,
    **pinned: Any,
) -> "Tuning":
    """The legal tiling with the least predicted time, found by bounds over the whole space, and the same every time.

    For conv3d and matmul, simulation then confirms it. The vendor's tiling stays unless another simulates faster.
    Pinned fields keep their values. What-if fields move only if pinned, and no tiling with a known defect is chosen.
    `max_memory_bytes` caps UB or L1, or is a dict by memory. `target="knowledge_base"` keeps to what a conv3d record
    can deliver. Your own kernel is searched within `budget` simulations instead, with no claim to the best.
    """
    kernel = kernel_for(problem, chip)
    limits = tuning_limits.limits_of(kernel, kernel.planner.vendor_tiling(), pinned, max_cores, max_memory_bytes)
    limits = dataclasses.replace(limits, simulations=whole("budget", positive("budget", budget)))
    required = {} if target is None else kernel.tuner.pins_for(target)
    for name in required.keys() & pinned.keys():
        if limits.pinned[name] != required[name]:
            raise ArgumentError(f"target={target!r} needs {name}={required[name]}, but it is pinned otherwise.")
    restricted = dataclasses.replace(limits, pinned={**limits.pinned, **required})
    found = best_or_refuse(kernel, restricted)
    limited = bool(pinned or required) or max_cores is not None or max_memory_bytes is not None
    return Tuning(kernel, restricted, found, target, limits, limited)


def tiling_of(choice: Any) -> Any:
    """A `Tuning` stands for its tiling."""
    return choice.tiling if isinstance(choice, Tuning) else choice


def best_or_refuse(kernel: Kernel[Any, Any], limits: Limits) -> Found:
    vendor = kernel.planner.vendor_tiling()
    if not (load := kernel.counts.load(vendor)).score["reason"] and np.isnan(load.score["time_us"]):
        raise ProblemError(
            f"No time is modelled for {kernel.problem.describe()}, so it cannot be tuned.", "not_modelled"
        )
    if (found := confirmed_best(kernel, limits)).tiling is not None:
        return found
    nearest = kernel.planner.plan(vendor, limits.pinned)
    findings = list(kernel.counts.findings(nearest))
    if errors := [finding for finding in findings if finding.severity == "error"]:
        broken = [error.rule for error in errors] if kernel.counts.is_defined(nearest) else []
        causes = [errors[0].message, kernel.counts.advice_to_tolerate(broken)]
    else:
        causes = [*_broken_limits(kernel, limits, nearest), *(finding.message for finding in findings)]
    raise TilingError(
        " ".join(["No legal tiling without a known defect was found within these limits.", *causes]).strip(), findings
    )


def _broken_limits(kernel: Kernel[Any, Any], limits: Limits, nearest: Tiling) -> Iterator[str]:
    sizes = zip(
        kernel.memories, kernel.counts.load(nearest).score["memory_used_bytes"], limits.memory_bytes, strict=True
    )
    over_cap = [(memory, used, cap) for memory, used, cap in sizes if used > cap]
    for memory, used, cap in over_cap:
        yield f"The tiling that `plan` gives takes {used:.0f} B of {memory}, and the cap is {cap:.0f} B."
    if over_cap:
        yield kernel.tuner.fixed_memory
    if limits.cores < kernel.cores:
        yield f"It may use only {limits.cores} cores."


class Tuning:
    """What `tune` found. All times are predicted, and are for the kernel alone, without layout conversions.

    Only the `explanation` also states the gain with them.

    The baseline is the vendor's tiling; if that is illegal, its time and `speedup` are NaN. If `is_simulated`, both
    times are from simulation, and `analyzed_time_us` is what `analyze` gives. `analyze` rates no tiling within the
    limits below `lower_bound_us`. `within_error` says that the gain is no larger than the model's error.
    """

    def __init__(
        self,
        kernel: Kernel[Any, Any],
        limits: Limits,
        found: Found,
        target: str | None,
        unrestricted: Limits,
        limited: bool,
        baseline: Tiling | None = None,
    ) -> None:
        assert found.tiling is not None
        self._kernel, self._limits, self._found, self._limited = kernel, limits, found, limited
        self._scope = " within the limits" if limited else ""
        self._unrestricted = unrestricted
        self.problem: Problem = kernel.problem
        self.chip, self.target, self.tiling = kernel.chip, target, found.tiling
        self.time_us, self.is_simulated = rated_time(kernel, self.tiling)
        self.analyzed_time_us = float(kernel.counts.load(self.tiling).score["time_us"])
        self.lower_bound_us = min(found.lower_bound_us, self.time_us)
        self.baseline: Tiling = baseline or kernel.planner.vendor_tiling()
        self._baseline_words = "baseline" if baseline else kernel.planner.baseline_words
        self.baseline_time_us = rated_time(kernel, self.baseline).time_us
        self.speedup = self.baseline_time_us / self.time_us
        self.within_error, self._trust = trust_in_change(
            Side(kernel, self.baseline), Side(kernel, self.tiling), self.speedup
        )

    def against(self, baseline: Tiling | None) -> "Tuning":
        """This result with another tiling as its baseline. None is the vendor's."""
        baseline = None if baseline is None else resolve(self.problem, self.chip, baseline)[1]
        return Tuning(self._kernel, self._limits, self._found, self.target, self._unrestricted, self._limited, baseline)

    @cached_property
    def restriction_cost(self) -> float:
        """The share of time that the `target` adds."""
        if self._unrestricted == self._limits:
            return 0.0
        free = confirmed_best(self._kernel, self._unrestricted).tiling or self.tiling
        return max(self.time_us / rated_time(self._kernel, free).time_us - 1, 0.0)

    @cached_property
    def explanation(self) -> str:
        """The gain, its causes in the counts, what binds now, and how far to trust it."""
        kernel, time = self._kernel, format_time(self.time_us)
        before, after = kernel.counts.load(self.baseline), kernel.counts.load(self.tiling)
        theirs = f"the {self._baseline_words} tiling"
        on_the_whole = whole_gain_words(self.baseline_time_us, self.time_us, conversion_time_us(kernel))
        if self.tiling == self.baseline:
            margin = f" by over {100 * LEAST_GAIN:.0f} % in simulation" if self.is_simulated else ""
            nothing = "Nothing that was tried" if self._was_overruled else "Nothing"
            sentences = [f"{nothing}{self._scope} beats {theirs}{margin}, at a predicted {time}.", on_the_whole]
        elif math.isnan(self.speedup):
            sentences = [f"Predicted {time}; {theirs} is illegal ({kernel.counts.rules[before.score['reason']]})."]
        else:
            verdict = f"{self.speedup:.2f}× as fast" if self.speedup >= 1 else "slower, because of the limits"
            sentences = [f"Predicted {time} against {format_time(self.baseline_time_us)} for {theirs}: {verdict}."]
            sentences += ["Both times are from simulation."] if self.is_simulated else []
            sentences += [on_the_whole, *kernel.tuner.explain(self.baseline, self.tiling, before, after)]
        was, now = self._bottleneck(before), self._bottleneck(after)
        sentences.append(f"Bottleneck: {now}.")
        if was and was != now:
            sentences.append(f"It was: {was}.")
        if self.target is not None:
            cost = f"{100 * self.restriction_cost:.1f} % more time" if self.restriction_cost else "nothing"
            sentences.append(f"Keeping to what a {self.target.replace('_', ' ')} can deliver costs {cost}.")
        return " ".join(filter(None, [*sentences, self._optimality(), self._trust]))

    def _bottleneck(self, load: Load) -> str:
        return BOTTLENECK_WORDS.get([*BOTTLENECKS, *self._kernel.counts.pipes][load.score["bottleneck"]], "")

    @property
    def _was_overruled(self) -> bool:
        """Whether simulation chose another tiling than the counts would have."""
        return self.analyzed_time_us > (1 + 1e-6) * self._found.time_us

    def _optimality(self) -> str:
        if self._was_overruled:
            if (gain := self.analyzed_time_us / self._found.time_us - 1) < LEAST_GAIN:
                return ""
            return f"`analyze` rates another tiling {100 * gain:.1f} % faster, but simulation does not confirm that."
        if 1 - self._found.lower_bound_us / self._found.time_us < 1e-6:
            return f"No tiling{self._scope} is predicted to be faster{' by `analyze`' if self.is_simulated else ''}."
        return self._kernel.tuner.doubt_words(self._found, self._scope)

    @cached_property
    def shortlist(self) -> pd.DataFrame:
        """Up to five tilings to time on a device, the best first. Any two differ by over 30 % in a major field."""
        return self._table(tuning_limits.distinct_tilings(self._kernel, self._limits, self._found, _SHORTLIST))

    @cached_property
    def simulated(self) -> pd.DataFrame:
        """The baseline and the shortlist, each also timed by all of its slowest core. It can take seconds."""
        tilings = {"baseline": self.baseline} if not math.isnan(self.baseline_time_us) else {}
        tilings |= {f"shortlist {rank}": tiling for rank, tiling in enumerate(self.shortlist["tiling"])}
        times = []
        for tiling in with_progress(tilings.values(), len(tilings), "Simulating"):
            trace = simulate(self.problem, self.chip, tiling, cores=self._kernel.counts.timing_cores(tiling))
            times.append(trace.summary["time_us"].item())
        table = self._table(list(tilings.values())).set_axis(list(tilings))
        table.insert(2, "simulated_us", times)
        table.insert(3, "simulated_speedup", table["simulated_us"].get("baseline", np.nan) / table["simulated_us"])
        return table

    @cached_property
    def pareto(self) -> pd.DataFrame:
        """Tilings of which none beats another in time, `memory_bytes` (UB or L1) and traffic together, fastest first.

        Each is the fastest within its own memory and traffic. They lie at least a quarter apart in one of the two,
        and end at four times the best time. Where times are simulated, one may be a little faster than `tiling`.
        """
        table = self._table([self.tiling, *self._kernel.tuner.front_candidates(self._limits, self._found)])
        aims = ["time_us", "memory_bytes", "gm_traffic_bytes"]
        table = table.drop_duplicates(aims).sort_values(aims)
        costs = table[aims].to_numpy()
        beaten = (costs[None] <= costs[:, None]).all(axis=2).sum(axis=1) > 1
        return table.iloc[np.flatnonzero(~beaten)].reset_index(drop=True)

    def _table(self, tilings: Sequence[Tiling]) -> pd.DataFrame:
        scores = self._kernel.scores_of(tilings)
        times_us = np.array([rated_time(self._kernel, tiling).time_us for tiling in tilings])
        table = pd.DataFrame(
            {
                "time_us": times_us,
                "speedup": self.baseline_time_us / times_us,
                "memory_bytes": scores["memory_used_bytes"][:, 0].astype(np.int64),
                "gm_traffic_bytes": (scores["gm_read_bytes"] + scores["gm_write_bytes"]).astype(np.int64),
                **{name: [getattr(tiling, name) for tiling in tilings] for name in self._kernel.fields},
                "tiling": tilings,
            }
        )
        table.attrs = {"memory": self._kernel.memories[0], "accuracy": accuracy_of(self._kernel, self.tiling).words}
        return table

    def __repr__(self) -> str:
        return f"{textwrap.fill(self.explanation, 110)}\n{self.tiling!r}"

    def _repr_html_(self) -> str:
        def cell(value: object, changed: bool) -> str:
            return f"<td style='font-weight:{700 if changed else 400}'>{value}</td>"

        old, new = self.baseline.as_dict(), self.tiling.as_dict()
        rows = "".join(
            f"<tr><th>{html.escape(name)}</th>{cell(old[name], False)}{cell(new[name], new[name] != old[name])}</tr>"
            for name in self._kernel.fields
        )
        return (
            f"<p style='max-width:52em'>{html.escape(self.explanation)}</p>"
            f"<table><tr><th></th><th>{self._baseline_words}</th><th>tuned</th></tr>{rows}</table>"
        )
