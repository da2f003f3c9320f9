"""The blocked kernel's counts."""

from types import SimpleNamespace

import numpy as np

from ascend_lab._util.integers import clamp
from ascend_lab._util.jit import Array, as_record
from ascend_lab.kernels.base.counts import Counts, Pace, rule_names
from ascend_lab.kernels.base.scores import BufferUse, Contention, Load, Quantity, Shares, score_type
from ascend_lab.kernels.causal_conv1d.blocked.counts import ledger
from ascend_lab.kernels.causal_conv1d.blocked.counts.ledger import MTE2, MTE3, S, V
from ascend_lab.kernels.causal_conv1d.blocked.counts.scoring import Ledgers, score_tilings
from ascend_lab.kernels.causal_conv1d.blocked.kernel import BlockedKernel
from ascend_lab.kernels.causal_conv1d.blocked.rules import Rule, broken_rules
from ascend_lab.kernels.causal_conv1d.blocked.tiling import (
    MOST_BUFFERS,
    BlockedTiling,
    channel_bytes,
    takes_snapshot,
    tile_rows,
    weight_copies,
    weight_rows,
)

_COLUMNS = {
    "gm_read_bytes": (ledger.AMOUNT + MTE2, "global memory read", "B"),
    "gm_write_bytes": (ledger.AMOUNT + MTE3, "global memory written", "B"),
    "mte2_copies": (ledger.CALLS + MTE2, "copies on MTE2", ""),
    "mte3_copies": (ledger.CALLS + MTE3, "copies on MTE3", ""),
    "vector_calls": (ledger.CALLS + V, "vector calls", ""),
    "vector_elems": (ledger.AMOUNT + V, "elements over all vector calls", ""),
    "vector_barriers": (ledger.BARRIERS, "vector pipe barriers", ""),
    "scalar_reads": (ledger.CALLS + S, "scalar reads from global memory", ""),
}


class BlockedCounts(Counts[BlockedKernel, BlockedTiling]):
    rules = rule_names(Rule)
    pace = Pace(batch_points=64, sweep_points=200_000, axis_values=24, preview_points=2000)  # a score takes under 1 ms

    def score(self, tilings: Array, scores: Array) -> None:
        self._score(tilings, scores)

    def are_legal(self, tilings: Array) -> Array:
        kernel, names = self.kernel, self.kernel.tiling_type.fields()
        records = (SimpleNamespace(**dict(zip(names, row, strict=True))) for row in tilings.tolist())
        broken = [broken_rules(kernel.shape, kernel.cores, kernel.chip.ub_bytes, each) for each in records]
        return np.logical_not(broken) & kernel.fits_global_memory

    def _score(self, tilings: Array, scores: Array) -> Ledgers:
        kernel, cores = self.kernel, Ledgers.allocate(self.kernel.cores)
        shape, operations = as_record(kernel.shape), ledger.operation_costs(kernel.chip)
        score_tilings(shape, kernel.indices(), kernel.chip.ub_bytes, kernel.machine, operations, tilings, scores, cores)
        self.mark_gm_overflow(scores)
        return cores

    def load(self, tiling: BlockedTiling) -> Load:
        kernel, shape, scores = self.kernel, self.kernel.shape, np.zeros(1, score_type(1))
        cores = self._score(tiling.as_array(), scores)
        exact = {
            name: Quantity(cores.ledgers[:, column].astype(np.int64), long_name, units)
            for name, (column, long_name, units) in _COLUMNS.items()
        }
        snapshot = takes_snapshot(shape, tiling)
        sync_all_calls = (np.arange(kernel.cores) < tiling.block_dim) * np.int64(snapshot)
        # A token needs two casts, a call for each row of weights, and perhaps the additions and SiLU.
        token_calls = 2 + weight_rows(shape) + shape.history * tiling.mul_and_add + shape.has_silu
        exact |= {
            "sync_all_calls": Quantity(sync_all_calls, "SyncAll calls"),
            "block_count": Quantity(tiling.block_dim, "blocks launched"),
            "workspace_bytes": Quantity(kernel.snapshot.nbytes * snapshot, "workspace", "B"),
            "compulsory_bytes": Quantity(kernel.compulsory_bytes, "compulsory traffic", "B"),
            "useful_work": Quantity(
                kernel.useful_tokens * shape.dim * token_calls, "vector work on tokens", "elements"
            ),
            "padded_work": Quantity(np.sum(exact["vector_elems"].values), "vector work with overheads", "elements"),
        }
        contention = Contention(cores.ledgers[:, ledger.CHARGED_BYTES], {}, float(scores[0]["gm_read_bytes"]))
        pipe_ns = cores.ledgers[:, ledger.BUSY_NS : ledger.FREE_NS]
        return Load(scores[0], cores.time_ns, pipe_ns, exact, contention=contention)

    def buffers(self, tiling: BlockedTiling) -> list[BufferUse]:
        shape, room = self.kernel.shape, max(tiling.base_dim, 0)
        sizes = channel_bytes(shape, max(tile_rows(tiling), 0), max(weight_copies(tiling), 0))
        most = self._ledgers(tiling).max(axis=0).astype(np.int64).tolist()
        weight_channels = min(room, shape.dim) if most[ledger.CALLS + V] else 0
        has_products = tiling.mul_and_add or shape.has_silu
        inputs = range(clamp(tiling.buffers, 0, MOST_BUFFERS))
        rows = [
            ("rawWeightBuf", sizes.rawWeightBuf, sizes.rawWeightBuf * weight_channels),
            ("weightBuf", sizes.weightBuf, sizes.weightBuf * weight_channels),
            *((f"inBuf{number}", sizes.inBuf, 2 * most[ledger.MOST_INPUT + number]) for number in inputs),
            ("wideBuf", sizes.wideBuf, 4 * most[ledger.MOST_WIDE]),
            ("sumBuf", sizes.sumBuf, 4 * most[ledger.MOST_OUTPUT]),
            ("productBuf", sizes.productBuf, 4 * most[ledger.MOST_OUTPUT] * has_products),
            ("outBuf", sizes.outBuf, 2 * most[ledger.MOST_OUTPUT]),
        ]
        return [BufferUse(name, "UB", 1, size * room, live_bytes) for name, size, live_bytes in rows]

    def shares(self, tiling: BlockedTiling) -> Shares:
        return self.kernel.shares(tiling)

    def instruction_counts(self, tiling: BlockedTiling) -> Array:
        return np.asarray(self._ledgers(tiling)[:, ledger.CALLS : ledger.AMOUNT].sum(axis=1))

    def _ledgers(self, tiling: BlockedTiling) -> Array:
        return self._score(tiling.as_array(), np.zeros(1, score_type(1))).ledgers
