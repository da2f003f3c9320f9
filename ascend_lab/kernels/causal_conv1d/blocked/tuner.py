"""The blocked kernel's tuner. It starts from the host rule at each tile width, and then changes one field at a time."""

from collections.abc import Iterable

import numpy as np

from ascend_lab.hardware.costs import launch_ns, vector_ns
from ascend_lab.hardware.memory import least_chip_ns
from ascend_lab.kernels.base.search import Found, Limits, offer_all, rows_of
from ascend_lab.kernels.base.tuner import Tuner
from ascend_lab.kernels.causal_conv1d.blocked import host
from ascend_lab.kernels.causal_conv1d.blocked.counts import ledger
from ascend_lab.kernels.causal_conv1d.blocked.kernel import BlockedKernel
from ascend_lab.kernels.causal_conv1d.blocked.tiling import LANES, BlockedTiling


class BlockedTuner(Tuner[BlockedKernel, BlockedTiling]):
    @property
    def telling_fields(self) -> tuple[str, ...]:
        return "base_dim", "block_dim", "tile_tokens"

    def search(self, limits: Limits) -> Found:
        kernel, quest, tried = self.kernel, self.quest(limits), set()
        ub_bytes = int(min(limits.memory_bytes[0], kernel.chip.ub_bytes))
        platform = host.Platform.of(kernel.chip)._replace(cores=limits.cores, ub_bytes=ub_bytes)

        def by_host(**fields: object) -> BlockedTiling:
            return host.host_tiling(kernel.shape, platform, **{**fields, **limits.pinned})

        def offer(tilings: Iterable[BlockedTiling]) -> BlockedTiling | None:
            """Returns the best so far."""
            new = [each for each in dict.fromkeys(tilings) if each not in tried and each.block_dim <= limits.cores]
            tried.update(new)
            if new:
                offer_all(quest, rows_of(np.concatenate([each.as_array() for each in new])), kernel.scores_of(new))
            best = quest.found(BlockedTiling).tiling
            return best if isinstance(best, BlockedTiling) else None

        start = by_host()
        widths = kernel.planner.useful_values("base_dim", start)
        best = offer([start, *(by_host(base_dim=width, buffers=buffers) for width in widths for buffers in (1, 2))])
        earlier = None
        while best is not None and best != earlier:
            earlier = best
            for field in [field for field in kernel.fields if field not in limits.pinned]:
                values = {*kernel.planner.useful_values(field, best)}
                if field == "tile_tokens":
                    values.update(range(max(best.tile_tokens - 3, 1), best.tile_tokens + 4))
                best = offer([best.replace(**{field: value}) for value in sorted(values)]) or best
        quest.tally["floor_us"] = self._floor_ns(limits.cores) / 1000
        return quest.found(BlockedTiling)

    def _floor_ns(self, cores: int) -> float:
        """The arithmetic spread evenly with no overhead, or each byte moved once."""
        kernel, shape, machine = self.kernel, self.kernel.shape, self.kernel.machine
        cycles = ledger.operation_costs(kernel.chip)[:, 1]
        tap_cycles = min(cycles[ledger.MUL] + cycles[ledger.ADD], cycles[ledger.MUL_ADD_DST])
        each = 2 * cycles[ledger.CAST] + cycles[ledger.MUL] + shape.history * tap_cycles
        each += shape.has_bias * cycles[ledger.ADD] + shape.has_silu * cycles[ledger.SILU]
        arithmetic_ns = vector_ns(machine, 0.0, 0.0, each * kernel.useful_tokens * shape.dim / LANES / cores)
        return launch_ns(machine, 1) + max(arithmetic_ns, least_chip_ns(machine, kernel.compulsory_bytes, 0.0))

    def doubt_words(self, best: Found, scope: str) -> str:
        return f"The search does not try every tiling. {super().doubt_words(best, scope)}"
