"""The counts of a kernel that has none of its own: each tiling is simulated, without values."""

import functools
import math
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

from ascend_lab._util.jit import Array
from ascend_lab._util.progress import with_progress
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding, errors_first
from ascend_lab.kernels.base.counts import GM_OVERFLOW, TOO_LARGE, Counts, Pace
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.scores import BufferUse, Load, Quantity, Shares
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.base.tolerated import named_rules
from ascend_lab.kernels.simulated.recording import Recording, require_few_instructions
from ascend_lab.kernels.simulated.running import ADVICE_TO_ANALYZE, ADVICE_TO_CHECK, record, record_nothing
from ascend_lab.kernels.simulated.writes import Writes
from ascend_lab.kernels.tensors.lists import grouped
from ascend_lab.runtime.rules import ERROR_RULES, OVERFLOWS

_KERNEL_RULE = "kernel_rule"  # the reason for an error among a kernel's own `findings`
_UNWRITTEN = "unwritten_output"
_KEPT_SIMULATIONS = 256


class _Simulation(NamedTuple):
    """What is kept of one tiling's simulation."""

    findings: list[Finding]
    load: Load
    buffers: list[BufferUse]
    writes: dict[str, Writes]
    is_defined: bool
    instructions: Array  # by core
    is_whole: bool  # whether they all ran
    logged: int  # how many did, with their events


class SimulatedCounts(Counts[Kernel[Any, Any], Tiling]):
    rules = ("", "block_dim_range", _KERNEL_RULE, _UNWRITTEN, *ERROR_RULES, TOO_LARGE, GM_OVERFLOW)
    pace = Pace(batch_points=1, sweep_points=8000, axis_values=8, preview_points=0)  # a score takes milliseconds

    def __init__(self, kernel: Kernel[Any, Any]) -> None:
        super().__init__(kernel)
        self._simulation = functools.lru_cache(_KEPT_SIMULATIONS)(self._simulate)
        self._checked = functools.lru_cache(_KEPT_SIMULATIONS)(self._check)

    def score(self, tilings: Array, scores: Array) -> None:
        for index, row in enumerate(with_progress(tilings.tolist(), len(tilings), "Simulating tilings")):
            scores[index] = self.load(self.kernel.tiling_type.from_row(row)).score

    def for_each_batch(self, score_batch: Callable[[int], None], first_points: range) -> None:
        """In turn: a simulation holds the GIL, so threads would gain nothing."""
        for point in with_progress(first_points, len(first_points), "Simulating tilings"):
            score_batch(point)

    def load(self, tiling: Tiling) -> Load:
        return self._simulation(tiling).load

    def buffers(self, tiling: Tiling) -> list[BufferUse]:
        return self._simulation(tiling).buffers

    def is_defined(self, tiling: Tiling) -> bool:
        return self._simulation(tiling).is_defined

    def shares(self, tiling: Tiling) -> Shares:
        """If the first output is a tensor list, its members lie end to end."""
        problem, writes = self.kernel.problem, self.writes(tiling)
        first = next(iter(grouped(writes, problem.tensor_lists).values()))
        return (Writes.end_to_end(first) if isinstance(first, list) and first else writes[problem.main_output]).shares

    def writes(self, tiling: Tiling) -> dict[str, Writes]:
        """What each core writes, by output."""
        return self._simulation(tiling).writes

    def findings(self, tiling: Tiling) -> Iterator[Finding]:
        return iter(self._simulation(tiling).findings)

    def checked_findings(self, tiling: Tiling) -> Iterator[Finding]:
        return iter(self._checked(tiling))

    def instructions_to_check(self, tiling: Tiling) -> int:
        """How many `checked_findings` has yet to run."""
        simulation = self._simulation(tiling)
        return 0 if simulation.is_whole else int(simulation.instructions.sum())

    def instructions_to_score(self, tiling: Tiling) -> int:
        return self._simulation(tiling).logged

    def require_counted(self, tiling: Tiling) -> None:
        for finding in self.findings(tiling):
            if finding.rule == TOO_LARGE:
                raise ProblemError(finding.message, TOO_LARGE)

    def advice_to_tolerate(self, broken_rules: Collection[str]) -> str:
        kernel, broken = self.kernel, dict.fromkeys(broken_rules)
        if not broken or not broken.keys() <= set(ERROR_RULES) - kernel.fatal_rules:
            return ""
        how = kernel.how_to_tolerate(tuple(dict.fromkeys([*named_rules(kernel.tolerated_rules), *broken])))
        return f"If you know that {' and '.join(broken)} {'do' if len(broken) > 1 else 'does'} no harm here, {how}."

    def whole_launch(self, tiling: Tiling) -> None:
        return None

    def hidden_errors(self, tiling: Tiling) -> list[Finding]:
        return [finding for finding in self._own_findings(tiling) if finding.severity == "error"]

    def _own_findings(self, tiling: Tiling) -> list[Finding]:
        """A variant has those of the kernel that it extends. So what its own instructions can show is left out."""
        findings = list(self.kernel.findings(tiling) or ())
        if self.kernel.is_defined(tiling):
            return [
                each for each in findings if each.rule not in (OVERFLOWS if each.severity == "error" else self.rules)
            ]
        if not any(finding.severity == "error" for finding in findings):
            name = type(self.kernel).__name__
            message = f"{name}.is_defined refuses this tiling, and {name}.findings gives no error that says why."
            findings.append(Finding("error", _KERNEL_RULE, message))
        return findings

    def timing_cores(self, tiling: Tiling) -> None:
        return None

    def _check(self, tiling: Tiling) -> list[Finding]:
        simulation, cores = self._simulation(tiling), range(self.kernel.cores)
        for finding in simulation.findings:
            if finding.rule == TOO_LARGE:
                raise ProblemError(finding.message.replace(ADVICE_TO_ANALYZE, ADVICE_TO_CHECK), TOO_LARGE)
        if simulation.is_whole:
            return simulation.findings
        require_few_instructions(simulation.instructions, cores, ADVICE_TO_CHECK)
        return self._findings_and_writes(tiling, record(self.kernel, tiling, cores, None, ADVICE_TO_CHECK))[0]

    def _simulate(self, tiling: Tiling) -> _Simulation:
        kernel, cores, refusals = self.kernel, range(self.kernel.cores), []
        if kernel.is_defined(tiling):
            try:
                return self._kept(tiling, record(kernel, tiling, cores, None, ADVICE_TO_ANALYZE, skips_repeats=True))
            except ProblemError as refusal:
                if refusal.code != TOO_LARGE:
                    raise
                refusals.append(Finding("error", TOO_LARGE, str(refusal)))
        recording = record_nothing(kernel, cores)
        recording.launch_errors = refusals
        recording.launch.completed &= not refusals  # so that it has no counts, rather than zeros
        return self._kept(tiling, recording)

    def _findings_and_writes(self, tiling: Tiling, recording: Recording) -> tuple[list[Finding], dict[str, Writes]]:
        findings = [*self.kernel.gm_findings(), *self._own_findings(tiling), *recording.findings]
        writes = {name: recording.writes_to(name) for name in self.kernel.problem.outputs}
        return errors_first([*findings, *(self._gaps(writes) if recording.is_complete else ())]), writes

    def _kept(self, tiling: Tiling, recording: Recording) -> _Simulation:
        kernel, is_complete = self.kernel, recording.is_complete
        findings, writes = self._findings_and_writes(tiling, recording)
        broken = [finding.rule for finding in findings if finding.severity == "error"]
        reason = next((rule if rule in self.rules else _KERNEL_RULE for rule in broken), "")
        load = recording.load(self.rules.index(reason))
        least_bytes = min(kernel.compulsory_bytes, recording.traffic.touched_bytes if is_complete else math.inf)
        load.quantities["compulsory_bytes"] = Quantity(least_bytes, "compulsory traffic", "B")
        buffers, instructions = recording.buffers(), recording.instruction_counts
        return _Simulation(
            findings, load, buffers, writes, is_complete, instructions, recording.is_whole, len(recording.kinds)
        )

    def _gaps(self, writes: Mapping[str, Writes]) -> Iterator[Finding]:
        if self.kernel.has_usual:
            yield from self._left_undone(writes)
            return
        for name in [name for name in writes if name not in self.kernel.problem.inputs]:
            count, first = writes[name].gaps()
            if count:
                message = f"{count} elements of {name} are never written. The first is element {first}."
                yield Finding("warning", _UNWRITTEN, message)

    def _left_undone(self, writes: Mapping[str, Writes]) -> Iterator[Finding]:
        """A variant that writes less than the default kernel would look faster, so that is an error."""
        usual = self.kernel.usual
        for name, written in writes.items():
            if not written.gaps()[0]:
                continue
            if isinstance(usual.counts, SimulatedCounts):
                due = usual.counts.writes(usual.planner.vendor_tiling())[name].accesses
            else:
                due = written.of_ranges(usual.written_ranges(name, written.size))
            count, first = written.gaps(due)
            if count:
                message = (
                    f"{count} elements of {name} are never written, but the {usual.planner.baseline_words} kernel "
                    f"writes them. The first is element {first}."
                )
                yield Finding("error", _UNWRITTEN, message)
