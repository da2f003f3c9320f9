"""One core's work as steps, each with the tiles that are on the chip."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from ascend_lab._util.arguments import whole
from ascend_lab._util.jit import Array
from ascend_lab.analysis.tracing.boxes import ByteRuns, StoredTensor, each_box, ends_of
from ascend_lab.analysis.tracing.events import first_access
from ascend_lab.analysis.tracing.lives import lives_of
from ascend_lab.analysis.tracing.origins import Origins
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.geometry import HALO, PADDING, WINDOW, Ranges, TensorAxes
from ascend_lab.kernels.base.scores import Shares
from ascend_lab.kernels.simulated.recording import Recording
from ascend_lab.runtime.architecture import MTE2, PIPES
from ascend_lab.runtime.launch_log import WRITE, Kind

PART, AGAIN = "core's part", "loaded again"


class TensorTiles(NamedTuple):
    """`marks` are by name: a memory, `PART`, `AGAIN`, or one of a window's. Only those that have a box are there."""

    name: str
    axes: TensorAxes
    is_main: bool  # the first input, or the main output
    boundaries: dict[str, Array]
    marks: dict[str, Shares]
    sizes_bytes: dict[str, int]  # by memory: what the tiles take there. For `AGAIN`: what they take in global memory


class TileStep(NamedTuple):
    """A core's tiles during one Mmad, or from one store to the next. Its times are predicted."""

    core: int
    number: int
    start_us: float
    end_us: float
    tensors: list[TensorTiles]
    instructions: list[tuple[str, float, float]]  # each with its pipe, start_us and end_us

    def to_frame(self) -> pd.DataFrame:
        """A row for each box, with its tensor, its mark, and its start and stop along each axis."""
        rows = [
            {"tensor": tensor.name, "mark": mark}
            | {
                f"{axis}_{end}": at
                for axis, ends in box.items()
                for end, at in zip(("start", "stop"), ends, strict=True)
            }
            for tensor in self.tensors
            for mark, boxes in tensor.marks.items()
            for box in each_box(boxes)
        ]
        return pd.DataFrame(rows).convert_dtypes()

    def __repr__(self) -> str:
        return f"Step {self.number} of core {self.core}\n{self.to_frame()}"


class _Held(NamedTuple):
    """A tensor's bytes that have one mark, and the bytes that they take in that mark's memory."""

    in_gm: ByteRuns
    taken: ByteRuns


class Steps(Sequence[TileStep]):
    """In program order. `shares` is given if only the core's first steps were simulated: it then tells its part.
    The steps after `end_us` are then left out, as their tiles may have readers that did not run.

    `with_load` and `with_store` are the numbers of the steps that copy from and to global memory.
    """

    def __init__(self, recording: Recording, core: int, shares: Shares | None, end_us: float) -> None:
        self._recording, self.core, self._shares, self.is_whole = recording, core, shares, shares is None
        self._geometry, self._tensors = recording.kernel.geometry, StoredTensor.by_buffer(recording)
        self._rows = np.flatnonzero((recording.core_of == core) & (recording.kinds < Kind.SET))
        entry, in_gm = recording.accesses["entry"], np.isin(recording.accesses["buffer"], list(self._tensors))
        self._copies = np.flatnonzero(in_gm & recording.traffic.moves_gm[entry] & (recording.core_of[entry] == core))
        self._copied = recording.accesses[self._copies]
        self._edges = self._step_edges()
        self._step_of_copy = np.searchsorted(self._edges, self._copied["entry"], "right") - 1
        self._is_store = self._copied["mode"] >= WRITE
        late = self._rows[(recording.timeline.end_ns[self._rows] > 1000 * end_us) & (not self.is_whole)]
        self._count = (
            max(int(np.searchsorted(self._edges, late[0], "right")) - 1, 1) if len(late) else len(self._edges) - 1
        )
        steps = np.where(self._step_of_copy < self._count, self._step_of_copy, -1)
        self.with_load, self.with_store = (np.setdiff1d(steps[self._is_store == each], -1) for each in (False, True))

    def _step_edges(self) -> Array:
        """A step ends with its stores or its Mmad. It also ends before it would load a tensor for a second tile."""
        recording, rows, loaded = self._recording, self._rows, np.full(len(self._recording.entries), -1)
        loaded[self._copied["entry"]] = self._copied["buffer"]
        is_store = recording.traffic.moves_gm & (recording.entries["pipe"] != MTE2)
        starts, has_ended, fresh, used = list[int](), True, set[int](), set[int]()
        columns = (each[rows].tolist() for each in (recording.kinds, is_store, loaded))
        for row, kind, stores, tensor in zip(rows.tolist(), *columns, strict=True):
            if kind == Kind.SCALAR:
                continue
            if not starts or (not stores and (has_ended or tensor in used)):
                starts.append(row)
                has_ended, fresh, used = False, set(), set()
            has_ended |= stores or kind == Kind.MMAD
            if tensor >= 0:
                fresh.add(tensor)
            elif kind == Kind.VECTOR:
                used |= fresh
        return np.array([*starts, len(recording.entries)])

    def __len__(self) -> int:
        return self._count

    @property
    def typical(self) -> int:
        """The step nearest to the middle that works on the main output, and if possible also loads the first input."""
        buffers, steps = self._copied["buffer"], np.arange(len(self))
        mmads = np.searchsorted(self._edges, self._rows[self._recording.kinds[self._rows] == Kind.MMAD], "right") - 1
        working = np.union1d(mmads, self._step_of_copy[self._is_store & (buffers == self._main_output)])
        loading = self._step_of_copy[~self._is_store & (buffers == min(self._tensors, default=-1))]
        for wanted in (working, loading):
            steps = both if len(both := np.intersect1d(steps, wanted)) else steps
        return int(steps[np.abs(steps - (len(self) - 1) / 2).argmin()]) if len(steps) else 0

    def __getitem__(self, number: int) -> TileStep:  # type: ignore[override]
        if not -len(self) <= (number := whole("step", number)) < len(self):
            there = f"the steps 0 to {len(self) - 1:,} in this trace, not {number:,}" if len(self) else "no steps"
            raise _NoSuchStepError(f"Core {self.core} has {there}.")
        number %= len(self)
        first, end = self._edges[number : number + 2].tolist()
        held = self._held(first, end)
        for buffer, memory, output in self._output_tiles(number, first, end):
            held[buffer][memory].append(output)
        stores = self._next_stores(number, self._main_output)
        tile = each_box(self._boxes(self._main_output, stores)) if len(stores) else []
        marks = self._marks(held, tile)
        rows, timeline = self._rows[(self._rows >= first) & (self._rows < end)], self._recording.timeline
        tensors = [self._tiles(buffer, held[buffer], marks[buffer]) for buffer in self._parts]
        pipes = [PIPES[pipe] for pipe in self._recording.entries["pipe"][rows]]
        starts_us, ends_us = ((each[rows] / 1000).tolist() for each in (timeline.start_ns, timeline.end_ns))
        instructions = list(zip(pipes, starts_us, ends_us, strict=True))
        return TileStep(self.core, number, min(starts_us), max(ends_us), tensors, instructions)

    def _marks(self, held: dict[int, dict[str, list[_Held]]], tile: list[Ranges]) -> dict[int, dict[str, Shares]]:
        """By buffer. The main output's own window is the tile itself."""
        windows = defaultdict(list, {(self._recording.kernel.problem.main_output, WINDOW): list(tile)})
        for name, mark, box in self._geometry.windows(tile):
            windows[name, mark].append(box)
        found: dict[int, dict[str, Shares]] = {}
        for buffer, part in self._parts.items():
            tensor, marks = self._tensors[buffer], found.setdefault(buffer, {PART: part})
            for mark, own in held[buffer].items():
                marks[mark] = tensor.boxes(ByteRuns.union(each.in_gm for each in own))
            marks |= {mark: tensor.listed(windows[tensor.name, mark]) for mark in (WINDOW, HALO, PADDING)}
        operands = [(buffer, memory) for buffer in found for memory in ("L0A", "L0B") if memory in found[buffer]]
        for (buffer, memory), (other, its_memory) in itertools.permutations(operands, 2):
            if tile and (tensor := self._tensors[buffer]).axes.layers:  # a 3D load counts as reading whole planes
                unrolled = self._geometry.unrolled(tile, each_box(found[other][its_memory]))
                found[buffer][memory] = tensor.overlap(found[buffer][memory], tensor.listed(unrolled))
        return found

    def _tiles(self, buffer: int, held: dict[str, list[_Held]], marks: dict[str, Shares]) -> TensorTiles:
        tensor, problem = self._tensors[buffer], self._recording.kernel.problem
        is_main = tensor.name in (*list(problem.inputs)[:1], problem.main_output)
        marks = {mark: boxes for mark, boxes in marks.items() if len(boxes.core)}
        sizes_bytes = {mark: ByteRuns.union(each.taken for each in held[mark]).size for mark in held if mark in marks}
        return TensorTiles(
            tensor.name, tensor.axes, is_main, self._geometry.boundaries(tensor.name), marks, sizes_bytes
        )

    # The whole core

    @cached_property
    def _main_output(self) -> int:
        name = self._recording.kernel.problem.main_output
        return next((buffer for buffer, tensor in self._tensors.items() if tensor.name == name), -1)

    def _boxes(self, buffer: int, accesses: Array) -> Shares:
        return self._tensors[buffer].boxes(ByteRuns.of_accesses(accesses))

    @cached_property
    def _parts(self) -> dict[int, Shares]:
        """Of each tensor that it moves. The main output is last."""
        copied = self._copied
        moved = np.unique(copied["buffer"][copied["length"] * copied["repeats"] > 0]).tolist()
        chosen = sorted(moved, key=lambda buffer: buffer == self._main_output)
        parts = {buffer: self._boxes(buffer, copied[copied["buffer"] == buffer]) for buffer in chosen}
        if self._shares is not None:
            boxes = [box for share in each_box(self._shares) for box in self._geometry.boxes_of_share(share)]
            loaded = defaultdict(list, {self._recording.kernel.problem.main_output: list(boxes)})
            for name, box in itertools.chain.from_iterable(map(self._geometry.loaded_for, boxes)):
                loaded[name].append(box)
            for buffer, tensor in self._tensors.items():
                if tensor.name in loaded:
                    everything = tensor.listed([{axis: (0, extent) for axis, extent in tensor.axes.extents.items()}])
                    parts[buffer] = tensor.overlap(tensor.listed(loaded[tensor.name]), everything)
        return parts

    # One step

    @cached_property
    def _lives(self) -> tuple[Array, Array, Array, Origins]:
        """The accesses on the chip, which of them write, and until when each write's tile is in use.

        Copies from one source into one buffer, with no read between them, are one tile.
        """
        accesses, last_reader, *_ = lives_of(self._recording, range(self.core, self.core + 1))
        order, is_write = np.argsort(accesses["buffer"], kind="stable"), accesses["mode"] >= WRITE
        recording, entries = self._recording, accesses["entry"][order]
        sources = recording.accesses["buffer"][first_access(recording, recording.accesses["mode"] < WRITE)[entries]]
        goes_on = ~np.diff([accesses["buffer"][order], sources], prepend=-1).any(axis=0)
        is_copy = is_write[order] & (recording.kinds[entries] != Kind.VECTOR)
        opens = ~(goes_on & is_copy & np.roll(is_copy, 1))
        if len(order):
            last_reader[order] = np.maximum.reduceat(last_reader[order], np.flatnonzero(opens))[np.cumsum(opens) - 1]
        return accesses, is_write, last_reader, Origins(self._recording, accesses)

    def _held(self, first: int, end: int) -> dict[int, dict[str, list[_Held]]]:
        """By tensor: its bytes in each memory during these entries, and those that the core had loaded before."""
        (accesses, is_write, last_reader, origins), recording = self._lives, self._recording
        is_live = is_write & (accesses["entry"] < end) & (last_reader >= first)
        found: dict[int, dict[str, list[_Held]]] = defaultdict(lambda: defaultdict(list))
        earlier: dict[int, ByteRuns] = {}
        for write in np.flatnonzero(is_live).tolist():
            memory = recording.log.buffers[accesses["buffer"][write]].space.memory
            for load, runs, taken in origins.of(write):
                if load not in earlier:
                    earlier[load] = self._loaded_before(load)
                marks = found[int(recording.accesses["buffer"][load])]
                again = runs.shared_with(earlier[load])
                marks[memory].append(_Held(runs, taken))
                marks[AGAIN].append(_Held(again, again))
        return found

    def _loaded_before(self, load: int) -> ByteRuns:
        access, count = self._recording.accesses[load : load + 1], np.searchsorted(self._copies, load)
        before = self._copied[:count]
        overlaps = (before["address"] < ends_of(access)) & (ends_of(before) > access["address"])
        return ByteRuns.of_accesses(before[overlaps & ~self._is_store[:count] & (before["buffer"] == access["buffer"])])

    def _next_stores(self, number: int, buffer: int) -> Array:
        """To this tensor: those of this step, or else of the next one that has any."""
        own = np.flatnonzero(self._is_store & (self._copied["buffer"] == buffer) & (self._step_of_copy >= number))
        return np.asarray(self._copied[own[self._step_of_copy[own] == self._step_of_copy[own[:1]].sum()]])

    def _output_tiles(self, number: int, first: int, end: int) -> Iterator[tuple[int, str, _Held]]:
        """What this step stores, and what it has begun to sum in L0C for a later store."""
        accesses, is_write, *_ = self._lives
        entries, buffers = np.ascontiguousarray(accesses["entry"]), self._recording.log.buffers
        written = set(accesses["buffer"][is_write & (entries >= first) & (entries < end)].tolist())
        for buffer in self._parts:
            if len(stores := self._next_stores(number, buffer)):
                source = int(accesses["buffer"][np.searchsorted(entries, stores["entry"][0])])
                memory = buffers[source].space.memory
                if stores["entry"][0] < end or (memory == "L0C" and source in written):
                    read = accesses[~is_write & np.isin(entries, stores["entry"])]
                    yield buffer, memory, _Held(ByteRuns.of_accesses(stores), ByteRuns.of_accesses(read))


class _NoSuchStepError(ArgumentError, IndexError):
    """It also ends a loop over the steps."""
