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
from ascend_lab.analysis.gains import SLOWER_BELOW, rated_time, struct_saved_us, struct_words, trust_in_change
from ascend_lab.analysis.sides import Side, baseline_side, kernel_words
from ascend_lab.analysis.tilings import kernel_for
from ascend_lab.analysis.tuning import limits as tuning_limits
from ascend_lab.analysis.tuning.causes import causes_of_change
from ascend_lab.analysis.tuning.confirmation import LEAST_GAIN, confirmed_best
from ascend_lab.analysis.variables import BOTTLENECK_WORDS
from ascend_lab.analysis.whole_call import whole_change_words
from ascend_lab.errors import ArgumentError, ProblemError, TilingError
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.counts import TOO_LARGE
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.scores import BOTTLENECKS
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
    On `problem.using(kernel)` it tunes that kernel, and the baseline stays the vendor's kernel.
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

    For a variant, the baseline is the vendor's kernel: `baseline` is a tiling of `baseline_problem`. `struct_saved_us`
    is the part of the time saved that comes from a smaller tiling struct.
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
        self._unrestricted = unrestricted
        self.problem: Problem = kernel.problem
        self.chip, self.target, self.tiling = kernel.chip, target, found.tiling
        self.time_us, self.is_simulated = rated_time(kernel, self.tiling)
        self.analyzed_time_us = float(kernel.counts.load(self.tiling).score["time_us"])
        self.lower_bound_us = min(found.lower_bound_us, self.time_us)
        self._old, self._is_baseline_given = baseline_side(kernel, baseline), baseline is not None
        self._changes_kernel = self._old.kernel is not kernel
        self._scope = (
            f" of {self.problem.kernel_name}" if self._changes_kernel else ""
        ) + limited * " within the limits"
        self.baseline, self.baseline_problem = self._old.tiling, self._old.kernel.problem
        self.baseline_time_us = rated_time(*self._old).time_us
        self.speedup = self.baseline_time_us / self.time_us
        self.struct_saved_us = struct_saved_us(self._old.kernel, kernel)
        self.within_error, self._trust = trust_in_change(self._old, Side(kernel, self.tiling), self.speedup)

    def against(self, baseline: Tiling | None) -> "Tuning":
        """This result with another tiling as its baseline. None is the vendor's.

        The tiling runs on the vendor's kernel if that can take it, and else on the variant.
        """
        return Tuning(self._kernel, self._limits, self._found, self.target, self._unrestricted, self._limited, baseline)

    @property
    def _baseline_words(self) -> str:
        """To go before "tiling"."""
        return "baseline" if self._is_baseline_given else self._old.kernel.planner.baseline_words

    @property
    def _theirs(self) -> str:
        if not self._changes_kernel:
            return f"the {self._baseline_words} tiling"
        return self._is_baseline_given * "the baseline tiling on " + kernel_words(self._old.kernel)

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
        old, new, time, theirs = self._old, Side(self._kernel, self.tiling), format_time(self.time_us), self._theirs
        whose = f" for {self.problem.kernel_name}" if self._changes_kernel else ""
        on_the_whole = whole_change_words(old.kernel, new.kernel, self.baseline_time_us, self.time_us)
        if old.is_same(new):
            margin = f" by over {100 * LEAST_GAIN:.0f} % in simulation" if self.is_simulated else ""
            nothing = "Nothing that was tried" if self._was_overruled else "Nothing"
            sentences = [f"{nothing}{self._scope} beats {theirs}{margin}, at a predicted {time}.", on_the_whole]
        elif math.isnan(self.speedup):
            reason = old.kernel.counts.rules[old.kernel.counts.load(old.tiling).score["reason"]]
            sentences = [f"Predicted {time}{whose}; {theirs} {f'is illegal ({reason})' if reason else 'has no time'}."]
        else:
            against = f"against {format_time(self.baseline_time_us)} for {theirs}"
            sentences = [f"Predicted {time}{whose} {against}: {self._verdict}."]
            if self.is_simulated and rated_time(*old).is_simulated:
                sentences.append("Both times are from simulation.")
            sentences += [struct_words(old.kernel, new.kernel, self.baseline_time_us, self.time_us), on_the_whole]
            sentences += [*causes_of_change(old, new), self._untuned_words()]
        was, now = _bottleneck(old), _bottleneck(new)
        sentences.append(f"Bottleneck: {now}.")
        if was and was != now:
            sentences.append(f"It was: {was}.")
        if self.target is not None:
            cost = f"{100 * self.restriction_cost:.1f} % more time" if self.restriction_cost else "nothing"
            sentences.append(f"Keeping to what a {self.target.replace('_', ' ')} can deliver costs {cost}.")
        return " ".join(filter(None, [*sentences, self._optimality(), self._trust]))

    @property
    def _verdict(self) -> str:
        if self.speedup >= SLOWER_BELOW:
            return f"{self.speedup:.2f}× as fast"
        if self._limited and not self._changes_kernel:
            return "slower, because of the limits"
        return f"slower, at {self.speedup:.{2 if self.speedup < 0.99 else 3}f}× the speed"

    def _untuned_words(self) -> str:
        """Tells what the kernel gains from what its tiling does."""
        if not self._changes_kernel:
            return ""
        name, default = self.problem.kernel_name, self._kernel.planner.vendor_tiling()
        if default == self.tiling:
            return f"This is the default tiling of {name}."
        if math.isnan(time_us := rated_time(self._kernel, default).time_us):
            return f"The default tiling of {name} is illegal."
        return f"With its default tiling, {name} takes a predicted {format_time(time_us)}."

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
        """The baseline and the shortlist, each also timed by all of its slowest core. It can take seconds.

        A launch that is too long to simulate has NaN.
        """
        sides = {"baseline": self._old} if not math.isnan(self.baseline_time_us) else {}
        sides |= {f"shortlist {rank}": Side(self._kernel, each) for rank, each in enumerate(self.shortlist["tiling"])}
        times = []
        for kernel, tiling in with_progress(sides.values(), len(sides), "Simulating"):
            try:
                trace = simulate(kernel.problem, self.chip, tiling, cores=kernel.counts.timing_cores(tiling))
                times.append(trace.summary["time_us"].item())
            except ProblemError as refusal:
                if refusal.code != TOO_LARGE:
                    raise
                times.append(math.nan)
        table = self._table_of_sides(list(sides.values())).set_axis(list(sides))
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
        table.attrs["tuned_memory_bytes"] = int(table["memory_bytes"].iloc[0])
        aims = ["time_us", "memory_bytes", "gm_traffic_bytes"]
        table = table.drop_duplicates(aims).sort_values(aims)
        costs = table[aims].to_numpy()
        beaten = (costs[None] <= costs[:, None]).all(axis=2).sum(axis=1) > 1
        return table.iloc[np.flatnonzero(~beaten)].reset_index(drop=True)

    def _table(self, tilings: Sequence[Tiling]) -> pd.DataFrame:
        return self._table_of_sides([Side(self._kernel, tiling) for tiling in tilings])

    def _table_of_sides(self, sides: Sequence[Side]) -> pd.DataFrame:
        """A row of another kernel has None for each field that it lacks."""
        scores = [kernel.scores_of([tiling])[0] for kernel, tiling in sides]
        times_us = np.array([rated_time(*side).time_us for side in sides])
        used = [
            dict(zip(side.kernel.memories, score["memory_used_bytes"], strict=True))
            for side, score in zip(sides, scores, strict=True)
        ]
        has_two_kernels = any(side.kernel is not self._kernel for side in sides)
        fields = {name: [_field(side, name) for side in sides] for name in self._kernel.fields}
        table = pd.DataFrame(
            {
                "time_us": times_us,
                "speedup": self.baseline_time_us / times_us,
                "memory_bytes": [int(each.get(self._kernel.memories[0], 0)) for each in used],
                "gm_traffic_bytes": [int(score["gm_read_bytes"] + score["gm_write_bytes"]) for score in scores],
                **({"kernel": [side.kernel.problem.kernel_name for side in sides]} if has_two_kernels else {}),
                **{name: pd.Series(each, dtype=object if None in each else None) for name, each in fields.items()},
                "tiling": [side.tiling for side in sides],
            }
        )
        table.attrs = {"memory": self._kernel.memories[0], "accuracy": accuracy_of(self._kernel, self.tiling).words}
        return table

    def __repr__(self) -> str:
        return f"{textwrap.fill(self.explanation, 110)}\n{self.tiling!r}"

    def _repr_html_(self) -> str:
        """Bold marks what tuning has changed."""
        kernel, name = self._kernel, self.problem.kernel_name
        if self._changes_kernel:
            columns = {self._theirs.removeprefix("the "): self._old}
            columns[f"{name}, default"] = Side(kernel, kernel.planner.vendor_tiling())
        else:
            columns = {self._baseline_words: self._old}
        columns[f"{name}, tuned" if self._changes_kernel else "tuned"] = Side(kernel, self.tiling)
        values = [{field: getattr(side.tiling, field) for field in side.kernel.fields} for side in columns.values()]

        def row(field: str) -> str:
            *others, tuned = (html.escape(str(each.get(field, ""))) for each in values)
            weights = [400] * len(others) + [400 if tuned == others[-1] else 700]
            cells = zip(weights, [*others, tuned], strict=True)
            shown = "".join(f"<td style='font-weight:{weight}'>{text}</td>" for weight, text in cells)
            return f"<tr><th>{html.escape(field)}</th>{shown}</tr>"

        heads = "".join(f"<th>{html.escape(head, quote=False)}</th>" for head in columns)
        rows = "".join(map(row, dict.fromkeys(field for each in values for field in each)))
        return (
            f"<p style='max-width:52em'>{html.escape(self.explanation)}</p>"
            f"<table><tr><th></th>{heads}</tr>{rows}</table>"
        )


def _field(side: Side, name: str) -> Any:
    return getattr(side.tiling, name) if name in side.kernel.fields else None


def _bottleneck(side: Side) -> str:
    counts = side.kernel.counts
    return BOTTLENECK_WORDS.get([*BOTTLENECKS, *counts.pipes][counts.load(side.tiling).score["bottleneck"]], "")
