"""The causal conv behind the kernel protocol."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ascend_lab._util.integers import ceil_div, divisors
from ascend_lab._util.jit import Array, as_record
from ascend_lab.findings import Finding
from ascend_lab.hardware import Chip
from ascend_lab.kernels.base.kernel import GM_OVERFLOW, Kernel, require_vector_cores
from ascend_lab.kernels.base.scores import BufferUse, Load, Quantity, Shares, score_type
from ascend_lab.kernels.base.search import Found, Limits, Quest
from ascend_lab.kernels.causal_conv1d.compute import compute
from ascend_lab.kernels.causal_conv1d.counts import quantities, scoring, stream
from ascend_lab.kernels.causal_conv1d.model import messages, rules, split
from ascend_lab.kernels.causal_conv1d.model.slots import shared_slots
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.program import program
from ascend_lab.kernels.causal_conv1d.tiling import UB_BYTES_PER_CHANNEL, CausalConv1dTiling, buffers
from ascend_lab.kernels.causal_conv1d.tuning.explanation import explain
from ascend_lab.kernels.causal_conv1d.tuning.search import find_best
from ascend_lab.kernels.causal_conv1d.vendor import planner, record
from ascend_lab.kernels.causal_conv1d.vendor.operator import CausalConv1dOperator
from ascend_lab.kernels.tensors.spec import Region, region_shape
from ascend_lab.runtime.launch import Program


class CausalConv1dKernel(Kernel[CausalConv1d, CausalConv1dTiling]):
    title = "causal conv1d"
    takes_held_inputs = True
    vendor_revision = "vllm-project/vllm-ascend 182b75e"
    core_kind = "vector"
    memories = ("UB",)
    pipes = scoring.PIPES
    rules = (*rules.RULES, GM_OVERFLOW)
    tiling_type = CausalConv1dTiling
    stock = CausalConv1dOperator()
    fixed_memory = "UB use follows from row_capacity, a what-if that moves only if you pin it."

    def __init__(self, problem: CausalConv1d, chip: Chip) -> None:
        require_vector_cores(chip, "The causal conv kernel")
        super().__init__(problem, chip)
        self._batch = split.Batch.of(problem, chip.vector_cores, chip.ub_bytes)

    @cached_property
    def _sequences(self) -> Array:
        return split.sequence_table(self.problem)

    @cached_property
    def _distinct_bytes(self) -> tuple[int, int]:
        return quantities.distinct_bytes(self.problem, self._sequences)

    def _issues(self, snapshot: bool) -> Array:
        problem = self.problem
        return stream.issue_table(problem.width, problem.bias, bool(problem.activation), problem.prefill, snapshot)

    @property
    def fields(self) -> tuple[str, ...]:
        unused = ["block_dim"] if self.problem.prefill else ["token_block_size"]
        return tuple(name for name in super().fields if name not in unused)

    @property
    def timed_as(self) -> str:
        return f"{self.title} {self.problem.mode}"

    def traits(self, tilings: Array) -> dict[str, Any]:
        problem, lengths = self.problem, self._sequences["length"] * self._sequences["live"]
        even = (lengths * problem.batch == problem.num_tokens).all()
        snapshot = tilings["snapshot"] * self._batch.has_flags
        return {
            "lengths": "equal lengths" if even else "ragged lengths",
            "snapshot": np.array(["no snapshot", "the snapshot"])[snapshot],
            "width": f"width {problem.width}",
            "bias": "a bias" if problem.bias else "no bias",
            "activation": "SiLU" if problem.activation else "no activation",
            "tokens": problem.num_tokens,
            "channels": problem.dim,
            "channels in a tile": np.minimum(tilings["base_dim"], problem.dim),
            "tokens in a chunk": np.minimum(tilings["token_block_size"], lengths.max()),
        }

    @property
    def peak_work_per_cycle(self) -> float:
        return 64 * (2 if self.chip.arch == 3510 else 1)  # it computes in float32

    def vendor_tiling(self, bank: bool = True) -> CausalConv1dTiling:
        return planner.vendor_tiling(self.problem, self.chip)

    def follow(self, start: CausalConv1dTiling, pinned: Collection[str], tilings: Array) -> None:
        planner.follow(self.problem, self.cores, start, pinned, tilings)

    def useful_values(self, field: str, around: CausalConv1dTiling) -> Sequence[int]:
        problem = self.problem
        match field:
            case "base_dim":
                widths = {*planner.even_widths(problem.dim, self.cores), *range(512, min(problem.dim, 2**14), 512)}
                return sorted(width for width in widths if width <= around.row_capacity)
            case "token_block_size":
                return sorted({ceil_div(problem.num_tokens, tiles) for tiles in range(1, self.cores + 1)})
            case "block_dim":
                return range(1, self.cores + 1)
            case "row_capacity":
                return range(256, self.chip.ub_bytes // UB_BYTES_PER_CHANNEL + 1, 256)
        return (False, True) if problem.has_initial_state else (around.snapshot,)

    def sweep_axes(self, around: CausalConv1dTiling) -> dict[str, Sequence[int]]:
        widths = self.useful_values("base_dim", around)
        if not self.problem.prefill:
            blocks = {*divisors(self.cores)[2:], *range(8, self.cores, 8), self.cores}
            return {"base_dim": widths[-12:], "block_dim": sorted(blocks)}
        tiles = [ceil_div(self.problem.dim, width) for width in widths[-10:]] or [1]
        token_tiles = {max(1, self.cores // count) for count in range(min(tiles), 2 * max(tiles) + 1)}
        sizes = sorted({ceil_div(self.problem.num_tokens, count) for count in token_tiles})
        return {"base_dim": widths[-10:], "token_block_size": sizes}

    def to_record(self, tiling: CausalConv1dTiling) -> dict[str, int]:
        return record.to_record(self.problem, tiling, split.grid_of(self._batch, tiling))

    @property
    def _costs(self) -> Array:
        rolling = self.problem.prefill and not self.problem.bias
        return stream.cost_table(self._issues(snapshot=False), self.machine.costs, rolling)

    def search(self, limits: Limits) -> Found:
        quest = Quest.of(limits, self.tiling_type, self.telling_fields)
        ub_bytes = UB_BYTES_PER_CHANNEL * limits.pinned["row_capacity"]
        if ub_bytes <= min(limits.memory_bytes[0], self.chip.ub_bytes) and self.fits_global_memory:
            find_best(self._batch, self._sequences, self._costs, self.machine, quest, self.compulsory_bytes)
        return quest.found(self.tiling_type)

    def explain(self, old: CausalConv1dTiling, new: CausalConv1dTiling, before: Load, after: Load) -> Iterator[str]:
        return explain(self.problem, old, new, before, after)

    def score(self, tilings: Array, scores: Array) -> None:
        self._score(tilings, scores)

    def _score(self, tilings: Array, scores: Array) -> scoring.Cores:
        cores = scoring.Cores.allocate(self.cores)
        scoring.score_tilings(
            as_record(self._batch), self._sequences, self._costs, self.machine, tilings, scores, cores
        )
        self.mark_gm_overflow(scores)
        return cores

    def load(self, tiling: CausalConv1dTiling) -> Load:
        scores = np.zeros(1, score_type(len(self.memories)))
        cores = self._score(tiling.as_array(), scores)
        grid = split.grid_of(self._batch, tiling)
        snapshot = record.takes_snapshot(self.problem, tiling)
        widths = [scoring.tile_width(self._batch, grid, kind) for kind in (scoring.FULL, scoring.LAST)]
        issues = self._issues(snapshot)
        exact = quantities.core_quantities(cores.events, widths, issues)
        token_calls = sum(int(issues[stream.TOKEN, stream.COLUMNS.index(name)]) for name in stream.OPERATIONS)
        requests = self._sequences[: self.problem.dummies.start]
        live_tokens = int(requests["length"] @ requests["live"])
        exact |= {
            "scalar_reads": Quantity(cores.scalar_reads, "scalar reads from global memory"),
            "sync_all_calls": Quantity((np.arange(self.cores) < grid.blocks) * int(snapshot), "SyncAll calls"),
            "block_count": Quantity(grid.blocks, "blocks launched"),
            "workspace_bytes": Quantity(record.workspace_bytes(self.problem, tiling, grid), "workspace", "B"),
            "compulsory_bytes": Quantity(self.compulsory_bytes, "compulsory traffic", "B"),
            "useful_work": Quantity(live_tokens * self.problem.dim * token_calls, "vector work on tokens", "elements"),
            "padded_work": Quantity(np.sum(exact["vector_elems"].values), "vector work with overheads", "elements"),
        }
        return Load(scores[0], cores.time_ns, cores.pipe_ns, exact)

    def is_exact(self, quantity: str) -> bool:
        """The 950 has register-level loops where the 910B has the vector calls that are counted here."""
        return self.chip.arch != 3510 or not quantity.startswith(("vector_", "useful_work", "padded_work"))

    def buffers(self, tiling: CausalConv1dTiling) -> list[BufferUse]:
        return buffers(tiling, self.problem.dim)

    def is_defined(self, tiling: CausalConv1dTiling) -> bool:
        return not rules.broken_rules(self._batch, self._sequences.view(np.recarray), tiling) & rules.UNCOUNTABLE

    def _chunks(self, tiling: CausalConv1dTiling) -> Array:
        chunks = np.empty(split.most_chunks(self._batch, split.grid_of(self._batch, tiling)), split.CHUNK)
        return chunks[: split.list_chunks(as_record(self._batch), self._sequences, tiling.as_array()[0], chunks)]

    def shares(self, tiling: CausalConv1dTiling) -> Shares:
        chunks = self._chunks(tiling)
        first = self._sequences["start"][chunks["sequence"]] + chunks["position"]
        rows = [chunks["core"], first, first + chunks["tokens"], chunks["channel_start"], chunks["channel_stop"]]
        return Shares.from_rows({"token": self.problem.num_tokens, "channel": self.problem.dim}, np.stack(rows, 1))

    def findings(self, tiling: CausalConv1dTiling) -> Iterator[Finding]:
        yield from self.gm_findings()
        yield from messages.tiling_findings(self._batch, self._sequences, tiling)
        yield from messages.oversized_tiles(self.problem, tiling, self.cores)
        yield from messages.batch_findings(self.problem, self._sequences)

    @property
    def _rows_per_index(self) -> int:
        """Rows of x in one step along its first dimension."""
        return self.problem.num_tokens // self.problem.batch if self.problem.batched else 1

    def region(self, shares: Shares) -> Region:
        tokens, rows = shares.bounds()[0], self._rows_per_index
        return (slice(tokens.start // rows, ceil_div(tokens.stop, rows)), *self.problem.outputs["y"].everything[1:])

    def input_regions(self, region: Region) -> dict[str, Region]:
        halo = 0 if self.problem.batched else self._batch.history
        x = (slice(max(region[0].start - halo, 0), region[0].stop), *region[1:])
        return {name: spec.everything for name, spec in self.problem.inputs.items()} | {"x": x}

    def compute(
        self, tiling: CausalConv1dTiling, inputs: Mapping[str, Array], cores: Collection[int], region: Region
    ) -> dict[str, Array]:
        chunks, rows = self._chunks(tiling), self._rows_per_index
        y, state = compute(
            self.problem,
            self._sequences,
            chunks if len(cores) == self.cores else chunks[np.isin(chunks["core"], list(cores))],
            inputs,
            x_first_row=self.input_regions(region)["x"][0].start * rows,
            y_rows=range(region[0].start * rows, region[0].stop * rows),
            racy=self.problem.has_initial_state is not None and not tiling.snapshot,
        )
        return {"y": y.reshape(region_shape(region)), "state": state}

    def owners(self, tiling: CausalConv1dTiling, cores: Collection[int], region: Region) -> dict[str, Array]:
        y = np.full(region_shape(region), -1, np.int16)
        state = np.full(self.problem.outputs["state"].shape, -1, np.int16)
        rows, first_row = y.reshape(-1, self.problem.dim), region[0].start * self._rows_per_index
        live = self._sequences[self._sequences["live"] == 1]
        ending_at = dict(zip((live["start"] + live["length"]).tolist(), live["slot"].tolist(), strict=True))
        for core, (start, low), (stop, high) in self.shares(tiling).of_cores(cores):
            rows[start - first_row : stop - first_row, low:high] = core
            if stop in ending_at:
                state[ending_at[stop], :, low:high] = core
        return {"y": y, "state": state}

    def program(self, tiling: CausalConv1dTiling, inputs: Mapping[str, Array] | None) -> Program:
        return program(self.problem, self._batch, self._sequences, tiling, inputs)

    def instruction_counts(self, tiling: CausalConv1dTiling) -> Array:
        counts = self.load(tiling).quantities
        return np.asarray(
            sum(counts[name].values for name in ("vector_calls", "mte2_copies", "mte3_copies", "scalar_reads"))
        )

    @property
    def tolerated_rules(self) -> Collection[str]:
        """The dummies' race for the null block, if it is the only one."""
        return ("core_race",) if self.problem.dummies and not shared_slots(self.problem, self._sequences) else ()
