"""`simulate`: a launch instruction by instruction, on the core runtime."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ascend_lab._util.arguments import positive, whole
from ascend_lab._util.files import FilePath, as_path
from ascend_lab._util.jit import Array
from ascend_lab._util.units import counted, format_time
from ascend_lab._util.writing import saving, write_text
from ascend_lab.analysis.analyze import analysis_of, if_it_can_start, summarise
from ascend_lab.analysis.execution.inputs import labelled, sources
from ascend_lab.analysis.execution.run import core_numbers
from ascend_lab.analysis.memory import require_memory
from ascend_lab.analysis.tilings import resolve
from ascend_lab.analysis.tracing.events import categories, events_table
from ascend_lab.analysis.tracing.lives import occupancy_table
from ascend_lab.analysis.tracing.steps import Steps
from ascend_lab.analysis.tracing.waits import CAUSES, waits_of
from ascend_lab.analysis.variables import provenance
from ascend_lab.errors import ArgumentError
from ascend_lab.findings import Finding, errors_first
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import Kernel
from ascend_lab.kernels.base.problem import Problem
from ascend_lab.kernels.base.scores import BufferUse, lay_out
from ascend_lab.kernels.base.tiling import Tiling
from ascend_lab.kernels.simulated.recording import Recording, require_few_instructions
from ascend_lab.kernels.simulated.running import record, record_nothing
from ascend_lab.kernels.simulated.sampling import Sampler
from ascend_lab.kernels.simulated.window import Window
from ascend_lab.runtime import launch_log as logs
from ascend_lab.runtime.architecture import PIPES, S
from ascend_lab.runtime.launch_log import OPS, Kind


def simulate(
    problem: Problem,
    chip: Chip | str,
    tiling: Tiling | None = None,
    inputs: Mapping[str, Any] | None = None,
    cores: Iterable[int] | None = None,
    *,
    start_us: float | None = None,
    end_us: float | None = None,
) -> "Trace":
    """Runs the kernel's own instructions, with every check on, and schedules them on the pipes.

    Values are computed only if `inputs` is given. `cores` limits the work to those cores; the others run only as
    far as a SyncAll needs them, and races with them go unseen.

    A launch that is too long is simulated in part, if its kernel can be. Its times then come from a sample of its
    tiles, and its events from the opening stretch. `start_us` and `end_us` ask for that, with another stretch.
    """
    kernel, tiling = resolve(problem, chip, tiling)
    chosen = range(kernel.cores) if cores is None else core_numbers(cores, kernel)
    if not kernel.is_defined(tiling):
        return Trace(kernel, tiling, record_nothing(kernel, chosen), defined=False)
    asks_for_part = start_us is not None or end_us is not None
    if asks_for_part or not fits_whole(kernel, tiling, chosen):
        if inputs is None and (outline := kernel.counts.outline(tiling)):
            return _simulate_part(Sampler(kernel, tiling, outline), tiling, chosen, *window_of(start_us, end_us))
        if asks_for_part:
            cause = f"This {kernel.title} can only be simulated whole" if inputs is None else "A part has no values"
            raise ArgumentError(f"{cause}. Leave out start_us and end_us, and give them to plots.timeline.")
    require_few_instructions(kernel.counts.instruction_counts(tiling), chosen)
    arrays = None
    if inputs is not None:
        given, specs = sources(problem, inputs), problem.inputs
        require_memory(
            "Simulating with values", 3 * sum(spec.nbytes for spec in (*specs.values(), *problem.outputs.values()))
        )
        arrays = {name: given[name][spec.everything] for name, spec in specs.items()}
    return Trace(kernel, tiling, record(kernel, tiling, chosen, arrays), has_values=arrays is not None)


def fits_whole(kernel: Kernel[Any, Any], tiling: Tiling, cores: Sequence[int]) -> bool:
    return bool(kernel.counts.instruction_counts(tiling)[list(cores)].sum() <= logs.MAX_INSTRUCTIONS)


def can_simulate_part(kernel: Kernel[Any, Any], tiling: Tiling) -> bool:
    return not kernel.counts.load(tiling).score["reason"] and kernel.counts.outline(tiling) is not None


def window_of(start_us: float | None, end_us: float | None) -> tuple[float, float | None]:
    """The two arguments, checked."""
    is_zero = start_us is None or (isinstance(start_us, Real) and start_us == 0)
    start_us = 0.0 if is_zero else float(positive("start_us", start_us))
    end_us = None if end_us is None else float(positive("end_us", end_us))
    return start_us, end_us


def _simulate_part(
    sampler: Sampler, tiling: Tiling, cores: Sequence[int], start_us: float, end_us: float | None
) -> "Trace":
    if end_us is not None and end_us <= start_us:
        raise ArgumentError(f"end_us={end_us:g} must be later than start_us={start_us:g}.")
    if sampler.whole.score["reason"]:  # an illegal launch has no time to extrapolate
        return Trace(sampler.kernel, tiling, record_nothing(sampler.kernel, cores), defined=False)
    window = Window(sampler, cores, start_us, end_us)
    return Trace(sampler.kernel, tiling, window.recording, window=window)


def simulate_core(
    kernel: Kernel[Any, Any], tiling: Tiling, core: int, start_us: float | None = None, end_us: float | None = None
) -> "Trace":
    """For a picture. The trace takes from the whole launch what one core cannot show: bandwidth, and errors."""
    trace = simulate(kernel.problem, kernel.chip, tiling, cores=[core], start_us=start_us, end_us=end_us)
    trace._recording.traffic.given_rates = kernel.counts.load(tiling).rates
    seen = {finding.rule for finding in trace.findings if finding.severity == "error"}
    errors = [finding for finding in kernel.counts.findings(tiling) if finding.severity == "error"]
    trace.findings = errors_first([*trace.findings, *(error for error in errors if error.rule not in seen)])
    return trace


def time_beside_stated(trace: "Trace", stated_us: float, source: str = "a quicker estimate") -> str:
    """A timeline's own end is not the stated time of the launch, so a reader needs to be told how they relate."""
    summary, how = trace.summary, "Simulating some of its tiles" if trace.window_us else "Simulating each instruction"
    if math.isnan(time_us := summary["time_us"].item()):
        return ""
    core_us = float(summary["core_time_us"].max())
    words = f"{how} predicts {format_time(core_us)} for this core, and {format_time(time_us)} with the launch."
    if math.isnan(stated_us) or format_time(stated_us) == format_time(time_us):
        return words
    change = 100 * (stated_us / time_us - 1)
    more = f"{abs(change):.{1 if abs(change) >= 0.1 else 2}f} % {'more' if change > 0 else 'less'}"
    return f"{words} The time stated above, {format_time(stated_us)}, is {more}: it comes from {source}."


def simulate_opening(kernel: Kernel[Any, Any], tiling: Tiling, core: int, instructions: float) -> "Trace":
    """For the tile view: about so many of a core's first instructions, if its kernel can be simulated in part."""
    count = kernel.counts.instruction_counts(tiling)[core] if kernel.is_defined(tiling) else 0
    if count <= instructions or not can_simulate_part(kernel, tiling):
        return simulate_core(kernel, tiling, core)
    end_us = kernel.counts.load(tiling).core_time_ns[core] / 1000 * instructions / count
    return simulate_core(kernel, tiling, core, 0.0, float(end_us))


class Trace:
    """What `simulate` saw. All times in it are predicted.

    `window_us` is None if all was simulated. If only a part was, it is the start and the end of the `events`.
    """

    def __init__(
        self,
        kernel: Kernel[Any, Any],
        tiling: Tiling,
        recording: Recording,
        defined: bool = True,
        has_values: bool = False,
        window: Window | None = None,
    ) -> None:
        self._kernel, self._tiling, self._recording, self._defined = kernel, tiling, recording, defined
        self._has_values, self.tasks = has_values, recording.tasks
        self._window, self.window_us = window, (window.start_us, window.end_us) if window else None
        self._occupancies, self._steps = dict[int, pd.DataFrame](), dict[int, Steps]()
        # After a gap, the checks would miss the loads that were left out.
        self.findings: list[Finding] = [] if window and window.skips_pieces else recording.findings
        if not any(finding.severity == "error" for finding in self.findings):
            self.findings = kernel.counts.hidden_errors(tiling) + self.findings

    @cached_property
    def summary(self) -> xr.Dataset:
        """As `analyze`, but counted and timed from the instructions. Cores that were not simulated are NaN.

        A kernel that has an error but ran to its end has a time too, with `faulty` True.
        """
        kernel, tiling, recording = self._kernel, self._tiling, self._recording
        if not self._defined:
            return analysis_of(kernel, tiling)
        if self._window:
            result = summarise(kernel, tiling, self._window.load(), kernel.counts.buffers(tiling), [""])
            for name in ("time_us", "core_time_us", "pipe_time_us"):
                result[name].attrs["long_name"] += ", from a sample"
            return result.assign_attrs(part=self._part_words)
        errors = [finding.rule for finding in self.findings if finding.severity == "error"]
        buffers = recording.buffers()
        if recording.whole is not None:
            broken = kernel.counts.rules[recording.whole.score["reason"]]
            errors = [broken] if broken else [rule for rule in errors if rule in {f.rule for f in recording.findings}]
            # The kernel knows how much of a buffer is live, and lists those that this tiling leaves out.
            traced, known = {buffer.name: buffer for buffer in buffers}, kernel.counts.buffers(tiling)
            buffers = [
                _as_known(traced.get(buffer.name, buffer._replace(address=address)), buffer)
                for buffer, address in zip(known, lay_out(known), strict=True)
            ]
        load = recording.load(len(errors[:1]))
        if load.faulty_score is not None:  # the cores that were left out may overflow
            load = if_it_can_start(kernel, load, [*self.findings, *kernel.counts.hidden_errors(tiling)])
        if recording.whole is not None and "useful_work" in recording.whole.quantities:  # no instruction shows padding
            load.quantities["useful_work"] = recording.whole.quantities["useful_work"]
        return summarise(kernel, tiling, load, buffers, ["", *errors[:1]], recording.whole is not None)

    @property
    def _part_words(self) -> str:
        if not self.window_us:
            return ""
        start, end = (format_time(each) if each else "0" for each in self.window_us)
        return (
            "Only a PART was simulated. The times are extrapolated from a sample of the tiles. "
            f"The events cover {start} to {end}."
        )

    @cached_property
    def events(self) -> pd.DataFrame:
        """One row for each instruction, in program order. Flags and barriers show only in `waits`.

        `amount` is bytes for a copy, elements for a vector call and fractal products for an Mmad. It reads `source` at
        `source_address` and writes `buffer` at `address`. Both are bytes from the start of the memory, or of the tensor
        in global memory. A copy to or from there has its `tensor`, and the box around its elements in that tensor's
        own axes, such as `token_start` and `token_stop`.

        Times run from the start of the cores' work, after the launch cost.
        """
        recording, timeline = self._recording, self._recording.timeline
        rows = np.flatnonzero((recording.kinds < Kind.SET) & np.isin(recording.core_of, recording.cores))
        start_us, end_us, is_inside = self._times_us(rows, timeline.start_ns[rows], timeline.end_ns[rows])
        return events_table(recording, rows[is_inside], start_us[is_inside], end_us[is_inside])

    @cached_property
    def scalar_work(self) -> pd.DataFrame:
        """One row for each stretch of time in which the scalar unit works on loops, queues and addresses."""
        recording, timeline = self._recording, self._recording.timeline
        is_work = (recording.entries["pipe"] == S) & (recording.kinds == Kind.BUFFER_TRIP)
        rows = np.flatnonzero(is_work & np.isin(recording.core_of, recording.cores))
        start_us, end_us, is_inside = self._times_us(rows, timeline.start_ns[rows], timeline.end_ns[rows])
        work = pd.DataFrame({"core": recording.core_of[rows], "pipe": "S", "start_us": start_us, "end_us": end_us})
        work = work[is_inside].sort_values(["core", "start_us"])
        is_new = (work["core"].diff() != 0) | (work["start_us"] > work["end_us"].shift() + 1e-6)
        return work[is_new].assign(end_us=work["end_us"][np.roll(is_new, -1)].to_numpy()).reset_index(drop=True)

    @cached_property
    def waits(self) -> pd.DataFrame:
        """One row for each time that a pipe stands still before its next instruction.

        `waits_for` is another pipe, "other cores" or "a barrier". "S" means that the instruction is not yet issued.
        For another pipe, `name` and `line` are those of the instruction that it waits for.
        """
        recording, waits = self._recording, waits_of(self._recording)
        start_us, end_us, is_inside = self._times_us(waits.entry, waits.start_ns, waits.end_ns)
        awaited = recording.entries[waits.awaited]
        columns = {
            "core": recording.core_of[waits.entry],
            "pipe": categories(PIPES, recording.entries["pipe"][waits.entry]),
            "start_us": start_us,
            "end_us": end_us,
            "waits_for": categories(CAUSES, waits.cause),
            "name": categories((op.name for op in OPS), np.where(waits.awaited < 0, -1, awaited["op"])),
            "line": categories(recording.log.places(), np.where(waits.awaited < 0, -1, awaited["site"])),
        }
        return pd.DataFrame(columns)[is_inside].reset_index(drop=True)

    def _times_us(self, entries: Array, start_ns: Array, end_ns: Array) -> tuple[Array, Array, Array]:
        """With the time of the pieces that were left out, and with whether each lies in the window."""
        offsets_ns = self._window.offsets_ns[self._recording.core_of[entries]] if self._window else 0.0
        start_us, end_us = (start_ns + offsets_ns) / 1000, (end_ns + offsets_ns) / 1000
        first_us, last_us = self.window_us or (-math.inf, math.inf)
        return start_us, end_us, (end_us > first_us) & (start_us < last_us)

    def chosen_core(self, core: int | None = None) -> int:
        """This core, or else the slowest that was simulated. Refuses one that issued nothing."""
        cores = self.events["core"].to_numpy()
        if core is None and self.window_us:
            core = int(np.nanargmax(self.summary["core_time_us"].values))
        elif core is None and len(cores):
            core = int(cores[self.events["end_us"].to_numpy().argmax()])
        core = whole("core", core or 0)
        if not np.isin(self.tasks.block_of(core), cores).any():
            raise ArgumentError(f"Core {core} issued nothing in this trace; these did: {np.unique(cores).tolist()}.")
        return core

    def occupancy(self, core: int | None = None) -> pd.DataFrame:
        """The bytes in use in each buffer of one core, from each predicted time on. The default is the slowest core.

        A byte is in use from the start of the instruction that writes it to the end of the last that reads it.
        For a mixed kernel, the table has a cube core together with its vector cores.
        """
        if (core := self.chosen_core(core)) not in self._occupancies:
            offset_us = self._window.offsets_ns[core] / 1000 if self._window else 0.0
            self._occupancies[core] = occupancy_table(self._recording, self.tasks.block_of(core), offset_us)
        return self._occupancies[core].copy()

    def steps(self, core: int | None = None) -> Steps:
        """One core's work as a sequence of steps, each with its tiles. The default is the slowest core."""
        if self._window and self._window.skips_pieces:
            raise ArgumentError("The tiles of a step depend on all the steps before it. Simulate without start_us.")
        if (core := self.chosen_core(core)) not in self._steps:
            is_cut = self._window is not None and not self._window.reaches_end(core)
            shares = self._kernel.counts.shares(self._tiling).of_cores([core]) if is_cut else None
            self._steps[core] = Steps(self._recording, core, shares, self.window_us[1] if self.window_us else math.inf)
        return self._steps[core]

    @cached_property
    def outputs(self) -> xr.Dataset | None:
        """As `run`, or None if no `inputs` were given."""
        if not self._has_values:
            return None
        kernel = self._kernel
        return labelled(kernel.program_outputs(self._recording.launch), kernel.problem.outputs).assign_attrs(
            provenance(kernel)
        )

    def to_chrome_trace(self, path: FilePath, overwrite: bool = False) -> None:
        """Writes the timeline as JSON for Perfetto or chrome://tracing, with a track for each pipe of each core.

        Without `overwrite`, it replaces only an unchanged trace that this process saved.
        """
        with saving(path := as_path(path), "trace", overwrite):
            write_text(path, json.dumps(self._chrome_trace()))

    def _chrome_trace(self) -> dict[str, Any]:
        events, records = self.events, []

        def track(phase: str, core: int, pipe: str) -> dict[str, Any]:
            return {"ph": phase, "pid": core + 1, "tid": 10 * (core + 1) + PIPES.index(pipe)}  # Perfetto reserves id 0

        for core, pipe in events[["core", "pipe"]].drop_duplicates().to_numpy().tolist():
            ids, name = track("M", core, pipe), self.tasks.core_name(core)
            records.append(ids | {"name": "process_name", "args": {"name": f"{name} (predicted)"}})
            records.append(ids | {"name": "thread_name", "args": {"name": pipe}})
        # Viewers count whole nanoseconds, so both ends are rounded first, or neighbours would seem to overlap.
        start_ns, end_ns = (np.rint(1000 * events[column]).astype(int).tolist() for column in ("start_us", "end_us"))
        details = events[["amount", "source", "buffer", "line"]].to_dict("records")
        for core, pipe, name, start, end, args in zip(
            events["core"].tolist(), events["pipe"], events["name"], start_ns, end_ns, details, strict=True
        ):
            ids = track("X", core, pipe)
            records.append(
                ids | {"name": name, "cat": pipe, "ts": start / 1000, "dur": (end - start) / 1000, "args": args}
            )
        about = {"times": f"predicted; {self.summary.attrs['accuracy']}"}
        if self.window_us:
            about["part"] = self._part_words
        return {"traceEvents": records, "displayTimeUnit": "ns", "otherData": about}

    def __repr__(self) -> str:
        time_us = self.summary["time_us"].item()
        time = (
            f"predicted {format_time(time_us)} ({self.summary.attrs['accuracy']})" if time_us == time_us else "illegal"
        )
        lines = "".join(f"\n  {finding}" for finding in self.findings) or " No findings."
        broken = [finding.rule for finding in self.findings if finding.severity == "error"]
        if self.summary["faulty"] and (advice := self._kernel.counts.advice_to_tolerate(broken)):
            lines += f"\n{advice}"
        size = f"{len(self.events):,} instructions on {counted(self.events['core'].nunique(), 'core')}"
        return f"Trace of {size}: {time}.{f' {self._part_words}'.rstrip()}{lines}"


def _as_known(traced: BufferUse, known: BufferUse) -> BufferUse:
    """A program may take all the copies of a buffer in one allocation."""
    if traced.copies * traced.bytes_each == known.copies * known.bytes_each:
        return known._replace(address=traced.address)
    return traced._replace(live_bytes_each=known.live_bytes_each)
