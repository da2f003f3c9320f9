"""The blocked kernel's planner: its host rule, how fields follow a pinned one, and the values worth trying."""

from collections.abc import Collection, Sequence
from typing import Any

from ascend_lab._util.integers import ceil_div, divisors, round_up
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.planner import Planner
from ascend_lab.kernels.causal_conv1d.blocked import host
from ascend_lab.kernels.causal_conv1d.blocked.kernel import BlockedKernel
from ascend_lab.kernels.causal_conv1d.blocked.rules import broken_rules
from ascend_lab.kernels.causal_conv1d.blocked.tiling import MOST_BUFFERS, BlockedTiling
from ascend_lab.kernels.causal_conv1d.model.rules import CHANNEL_ALIGN

# Our choices, which keep a slider short. Other values are legal too.
_WIDTHS = (32, 64, 128, 192, 256, 320, 384, 512, 640, 768, 1024, 1280, 1536, 2048, 2560, 3072)
_TILE_TOKENS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192)
_SIZES = ("base_dim", "block_dim", "tile_tokens", "buffers")
_RESHAPING_SWITCHES = ("many_tokens", "zero_stride")  # the best tile is another one without them


class BlockedPlanner(Planner[BlockedKernel, BlockedTiling]):
    def vendor_tiling(self, bank: bool = True) -> BlockedTiling:
        return self.with_pins()

    def with_pins(self, **pinned: Any) -> BlockedTiling:
        """What the host rule picks for the fields that are not given."""
        return host.host_tiling(self.kernel.shape, host.Platform.of(self.kernel.chip), **pinned)

    def follow(self, start: BlockedTiling, pinned: Collection[str], tilings: Array) -> None:
        """A tile that changes its shape fills UB again. Sizes also move where the tiling would be illegal."""
        kernel, first = self.kernel, start.codes()
        for index, row in enumerate(tilings.tolist()):
            fields = dict(zip(first, row, strict=True))
            changed = {name for name in pinned if fields[name] != first[name]}
            if changed.intersection(_RESHAPING_SWITCHES):
                loosest = len(_SIZES)
            else:
                loosest = 1 if changed & {"base_dim", "buffers"} else 0
            # Ever more sizes are left to the host rule, until the tiling is legal.
            for count in range(loosest, len(_SIZES) + 1):
                free = set(("tile_tokens", "base_dim", "buffers", "block_dim")[:count]).difference(pinned)
                kept = {name: value for name, value in fields.items() if name not in free}
                tiling = self.with_pins(**kept) if free else start.from_row(row)
                if not broken_rules(kernel.shape, kernel.cores, kernel.chip.ub_bytes, tiling):
                    tilings[index] = tuple(tiling.codes().values())
                    break

    def useful_values(self, field: str, around: BlockedTiling) -> Sequence[Any]:
        shape, ub_bytes = self.kernel.shape, self.kernel.chip.ub_bytes
        match field:
            case "base_dim":
                even = (round_up(ceil_div(shape.dim, tiles), CHANNEL_ALIGN) for tiles in (1, 2, 3, 4))
                widths = {width for width in (*_WIDTHS, *even) if width <= shape.dim}
                return sorted(width for width in widths if host.most_tile_tokens(shape, ub_bytes, width, 1, True)) or [
                    16
                ]
            case "block_dim":
                return range(1, self.kernel.cores + 1)
            case "tile_tokens":
                most = host.most_tile_tokens(shape, ub_bytes, max(around.base_dim, 1), 1, around.zero_stride)
                return sorted({*(tokens for tokens in _TILE_TOKENS if tokens < 4 * most), max(most, 1)})
            case "buffers":
                return range(1, MOST_BUFFERS + 1)
        return False, True

    def sweep_axes(self, around: BlockedTiling) -> dict[str, Sequence[int]]:
        cores = self.kernel.cores
        blocks = sorted({*divisors(cores)[2:], *range(8, cores, 8), cores})
        return {"base_dim": self.useful_values("base_dim", around), "block_dim": blocks}
