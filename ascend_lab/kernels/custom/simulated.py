"""A user's kernel behind the protocol. Every answer comes from simulating it."""

import bisect
import contextlib
import functools
import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab._util.progress import with_progress
from ascend_lab.errors import ProblemError
from ascend_lab.findings import Finding, errors_first
from ascend_lab.hardware import Chip
from ascend_lab.hardware.costs import launch_ns
from ascend_lab.kernels.base.kernel import GM_OVERFLOW, Kernel, require_vector_cores
from ascend_lab.kernels.base.scores import BufferUse, Load, Quantity, Shares
from ascend_lab.kernels.base.search import Found, Limits, Quest, keeps_limits
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.custom.problem import CustomProblem
from ascend_lab.kernels.simulated.proposals import proposals, spread
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.kernels.tensors.examples import Example
from ascend_lab.kernels.tensors.spec import Region, Source, arguments_of
from ascend_lab.runtime.architecture import ALIGNMENT
from ascend_lab.runtime.hazards import runs_of
from ascend_lab.runtime.launch import Program
from ascend_lab.runtime.log import ValuesNeeded

_BLOCK_DIMS = range(1, 65536)
_OVERFLOWS = (*(f"{memory.lower()}_overflow" for memory in ALIGNMENT if memory != "GM"), "pool_overflow")


class _Outcome(NamedTuple):
    """What is kept of one tiling's simulation without values."""

    findings: list[Finding]
    load: Load
    buffers: list[BufferUse]
    writes: dict[str, Shares]


class CustomKernel(Kernel[CustomProblem, Tiling]):
    title = "custom kernel"
    vendor_revision = "your own code"
    core_kind = "vector"
    memories: ClassVar[tuple[str, ...]] = ("UB",)
    pipes: ClassVar[tuple[str, ...]] = ("S", "MTE2", "V", "MTE3")
    baseline_name = "default"
    counts_by_simulation = True
    rules = (
        "",
        "block_dim_range",
        *_OVERFLOWS,
        *(
            "bad_allocation",
            "too_many_buffers",
            "reserved_memory",
            "queue_misuse",
            "misuse",
            "wrong_core",
            "field_limit",
        ),
        *("out_of_bounds_read", "out_of_bounds_write", "misaligned", "unwritten_read"),
        *("event_id", "event_ids_exhausted", "flag_set_twice", "pipe_race", "core_race", "deadlock"),
        *("kernel_exception", GM_OVERFLOW),
    )

    def __init__(self, problem: CustomProblem, chip: Chip, steering: Mapping[str, Source] | None = None) -> None:
        require_vector_cores(chip, "The core runtime's timing")
        super().__init__(problem, chip)
        if not self.cores:
            raise ProblemError("cube_cores=0, but this kernel needs at least 1.", "platform")
        self.tiling_type, self._steering = problem.function.tiling_type, steering
        self._outcome = functools.lru_cache(256)(self._simulate)

    def vendor_tiling(self, bank: bool = True) -> Tiling:
        """The function's own defaults."""
        return self.tiling_type()

    def follow(self, start: Tiling, pinned: Collection[str], tilings: Array) -> None:
        """Mends an overflow by lowering the one unpinned field that needs to fall least, if any can."""
        for index, row in enumerate(tilings.tolist()):
            tiling = self._from_row(row)
            if self._overflows(tiling):
                free = [name for name in self.fields if name not in pinned and name != "block_dim"]
                lowered = [
                    (value / max(getattr(tiling, name), 1), name, value)
                    for name in free
                    if (value := self._highest_fitting(tiling, name)) is not None
                ]
                if lowered:
                    _, name, value = max(lowered)
                    tilings[name][index] = value

    def _overflows(self, tiling: Tiling) -> bool:
        return any(finding.rule in _OVERFLOWS for finding in self.record(tiling, [0], None).findings)

    def _highest_fitting(self, tiling: Tiling, name: str) -> int | None:
        lower = sorted(value for value in self.problem.function.space[name] if value < getattr(tiling, name))
        fitting = bisect.bisect_left(lower, True, key=lambda value: self._overflows(tiling.replace(**{name: value})))
        return lower[fitting - 1] if fitting else None

    def _from_row(self, row: tuple[int, ...]) -> Tiling:
        return self.tiling_type(**dict(zip(self.fields, row, strict=True)))

    def useful_values(self, field: str, around: Tiling) -> Sequence[int]:
        return sorted(self.problem.function.space[field])

    def sweep_axes(self, around: Tiling) -> dict[str, Sequence[int]]:
        """The two fields with the most values, each at eight that are evenly spread on a log scale."""
        names = sorted(self.fields, key=lambda name: -len(self.problem.function.space[name]))[:2]
        return {name: spread(self.useful_values(name, around), 8) for name in names}

    def search(self, limits: Limits) -> Found:
        default, quest = self.vendor_tiling(), Quest.of(limits, self.tiling_type, self.telling_fields)
        space = {name: self.useful_values(name, default) for name in self.fields}
        space |= {name: [value] for name, value in limits.pinned.items()}
        space["block_dim"] = [count for count in space["block_dim"] if min(count, self.cores) <= limits.cores]
        if not space["block_dim"]:
            return quest.found(self.tiling_type)
        start = tuple(
            min(values, key=lambda value: abs(value - getattr(default, name))) for name, values in space.items()
        )
        usual = {finding.rule for finding in self.findings(default) if finding.severity == "warning"}
        times: dict[tuple[int, ...], float] = {}
        points = itertools.islice(proposals(list(space.values()), start, times, limits.simulations), limits.simulations)
        for point in with_progress(points, limits.simulations, "Simulating tilings"):
            times[point], tiling = math.inf, self._from_row(point)
            with contextlib.suppress(ProblemError):  # too many instructions to simulate
                score = self.load(tiling).score
                if {f.rule for f in self.findings(tiling)} <= usual and keeps_limits(quest, np.array(point), score):
                    times[point] = float(score["time_us"])
        ranked = sorted((time_us, point) for point, time_us in times.items() if time_us < math.inf)
        tilings, best_us = [self._from_row(point) for _, point in ranked], ranked[0][0] if ranked else math.inf
        complete = len(times) == math.prod(map(len, space.values()))
        lower_us = best_us if complete else launch_ns(self.machine, 1) / 1000
        return Found(tilings[0] if tilings else None, best_us, lower_us, len(times), tilings)

    def explain(self, old: Tiling, new: Tiling, before: Load, after: Load) -> Iterator[str]:
        moves = [
            f"{name} from {value} to {getattr(new, name)}"
            for name, value in old.as_dict().items()
            if value != getattr(new, name)
        ]
        yield f"It changes {', '.join(moves)}."
        for name in ("mte2_copies", "vector_calls", "mmad_calls"):
            if name in before.quantities:
                was, now = (int(np.max(load.quantities[name].values)) for load in (before, after))
                yield from [f"The most {before.quantities[name].long_name} on a core go from {was:,} to {now:,}."] * (
                    was != now
                )

    def to_record(self, tiling: Tiling) -> dict[str, int]:
        return {name: int(value) for name, value in tiling.as_dict().items()}

    def retimed(self, chip: Chip) -> Self:
        return type(self)(self.problem, chip, self._steering)

    def steered_by(self, inputs: Mapping[str, Source]) -> Self:
        return type(self)(self.problem, self.chip, inputs)

    def record(self, tiling: Tiling, cores: Sequence[int], inputs: Mapping[str, Array] | None) -> Recording:
        """Runs without values if it can. A kernel that reads one runs again, on the best values at hand."""
        with contextlib.suppress(ValuesNeeded):
            return super().record(tiling, cores, inputs)
        specs, known = self.problem.inputs, self.problem.constants
        given = self._steering or {name: known.get(name, Example(name, spec)) for name, spec in specs.items()}
        recording = super().record(tiling, cores, {name: given[name][spec.everything] for name, spec in specs.items()})
        made_up = [name for name, spec in specs.items() if name not in known and spec.numpy_dtype.kind in "iu"]
        if made_up and recording.findings and not self._steering:
            message = f"The kernel reads values, so it ran on examples of {', '.join(made_up)}. If one of those holds "
            recording.log.report(
                "warning", "example_values", message + "offsets or indices, give `problem` the tensor.", 0
            )
        return recording

    def _simulate(self, tiling: Tiling) -> _Outcome:
        recording = self.record(tiling, range(self.cores), None)
        writes, findings = {name: self._writes(recording, name) for name in self.problem.outputs}, recording.findings
        if (blocks := tiling.as_dict()["block_dim"]) not in _BLOCK_DIMS:
            findings = [Finding("error", "block_dim_range", f"block_dim={blocks} is outside 1 to {_BLOCK_DIMS[-1]}.")]
        elif recording.launch.completed:
            findings = errors_first([*findings, *self._gaps(writes)])
        findings = [*self.gm_findings(), *findings]
        errors = [self.rules.index(finding.rule) for finding in findings if finding.severity == "error"]
        load = recording.load(errors[0] if errors else 0)
        load.quantities["compulsory_bytes"] = Quantity(self.compulsory_bytes, "compulsory traffic", "B")
        return _Outcome(findings, load, recording.buffers(), writes)

    def _writes(self, recording: Recording, name: str) -> Shares:
        accesses, spec = recording.writes_to(name), self.problem.outputs[name]
        access, start, stop = runs_of(accesses)
        size, core = spec.itemsize, recording.core_of[accesses["entry"][access]]
        rows = np.stack([core, start // size, np.minimum(-(-stop // size), spec.size)], 1)
        return Shares.from_rows({"element": spec.size}, rows[rows[:, 1] < rows[:, 2]]).joined(axis=0)

    def _gaps(self, writes: Mapping[str, Shares]) -> Iterator[Finding]:
        for name, shares in writes.items():
            order = np.argsort(shares.start[:, 0])
            starts = np.append(shares.start[order, 0], shares.axes["element"])
            reached = np.maximum.accumulate(np.append(0, shares.stop[order, 0]))
            if name not in self.problem.inputs and len(gaps := np.flatnonzero(starts > reached)):
                yield Finding(
                    "warning",
                    "unwritten_output",
                    f"{(starts - reached)[gaps].sum()} elements of {name} are never written. "
                    f"The first is element {reached[gaps[0]]}.",
                )

    def score(self, tilings: Array, scores: Array) -> None:
        for index, row in enumerate(with_progress(tilings.tolist(), len(tilings), "Simulating tilings")):
            scores[index] = self.load(self._from_row(row)).score

    def load(self, tiling: Tiling) -> Load:
        return self._outcome(tiling).load

    def buffers(self, tiling: Tiling) -> list[BufferUse]:
        return self._outcome(tiling).buffers

    def is_defined(self, tiling: Tiling) -> bool:
        return bool(self.load(tiling).score["counted"]) and tiling.as_dict()["block_dim"] in _BLOCK_DIMS

    def shares(self, tiling: Tiling) -> Shares:
        return self._outcome(tiling).writes[self.problem.main_output]

    def findings(self, tiling: Tiling) -> Iterator[Finding]:
        return iter(self._outcome(tiling).findings)

    def region(self, shares: Shares) -> Region:
        return self.problem.outputs[self.problem.main_output].everything

    def input_regions(self, region: Region) -> dict[str, Region]:
        return {name: spec.everything for name, spec in self.problem.inputs.items()}

    def compute(
        self, tiling: Tiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        return self.program_outputs(self.record(tiling, list(cores), inputs).launch)

    def owners(self, tiling: Tiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        owners = {name: np.full(spec.shape, -1, np.int16) for name, spec in self.problem.outputs.items()}
        for name, shares in self._outcome(tiling).writes.items():
            for core, (start,), (stop,) in shares.of_cores(cores):
                owners[name].reshape(-1)[start:stop] = core
        return owners

    def program(self, tiling: Tiling, inputs: Mapping[str, Array] | None) -> Program:
        problem = self.problem
        arguments = arguments_of(problem.inputs, problem.outputs | problem.workspace, inputs)
        for name, values in (inputs or {}).items():
            arguments[name] = arguments[name]._replace(data=values.copy())  # a kernel may write to any tensor
        blocks = tiling.as_dict()["block_dim"]
        return Program(problem.function.bound(tiling), blocks if blocks in _BLOCK_DIMS else 0, arguments, is_users=True)

    def instruction_counts(self, tiling: Tiling) -> Array:
        return np.zeros(self.cores)


class CubeKernel(CustomKernel):
    core_kind = "cube"
    memories = ("L1", "L0A", "L0B", "L0C", "BT")
    pipes = ("S", "MTE2", "MTE1", "M", "FIX", "MTE3")
