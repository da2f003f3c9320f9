"""The diagonal kernel's planner: its host rule, how fields follow a pinned one, and the values worth trying."""

from collections.abc import Collection, Sequence
from typing import Any

from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.planner import Planner
from ascend_lab.kernels.causal_conv1d.diagonal.host import CUBE_SHARES, host_tiling
from ascend_lab.kernels.causal_conv1d.diagonal.kernel import DiagonalKernel
from ascend_lab.kernels.causal_conv1d.diagonal.tiling import DiagonalTiling

_SPLIT = ("block_dim", "cube_blocks", "cube_shares")


class DiagonalPlanner(Planner[DiagonalKernel, DiagonalTiling]):
    def vendor_tiling(self, bank: bool = True) -> DiagonalTiling:
        return self._with_pins()

    def _with_pins(self, **pinned: Any) -> DiagonalTiling:
        return host_tiling(self.kernel.shape, self.kernel.platform, **pinned)

    def follow(self, start: DiagonalTiling, pinned: Collection[str], tilings: Array) -> None:
        """When one field of the split moves, the host rule picks the others again."""
        first = start.codes()
        for index, row in enumerate(tilings.tolist()):
            fields = dict(zip(first, row, strict=True))
            if any(fields[name] != first[name] for name in _SPLIT):
                kept = {name: value for name, value in fields.items() if name in pinned or name not in _SPLIT}
                tilings[index] = tuple(self._with_pins(**kept).codes().values())

    def useful_values(self, field: str, around: DiagonalTiling) -> Sequence[Any]:
        most = self.kernel.most_blocks
        values = {"block_dim": range(1, most + 1), "cube_blocks": range(most + 1), "cube_shares": CUBE_SHARES}
        return values.get(field, (1, 2, 3, 4, 6, 8))

    def sweep_axes(self, around: DiagonalTiling) -> dict[str, Sequence[int]]:
        blocks = self.useful_values("cube_blocks", around)
        return {"cube_blocks": blocks[:: max(len(blocks) // 6, 1)], "cube_shares": (3, 4, 5)}
