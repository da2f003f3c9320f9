"""Conv3d's planner: the vendor's tiler, and the values that are worth trying."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ascend_lab._util.integers import ceil_div, clamp, divisors, round_up
from ascend_lab._util.jit import Array
from ascend_lab.kernels.base.planner import Planner
from ascend_lab.kernels.base.problem import DEFAULT_KERNEL
from ascend_lab.kernels.conv3d.kernel import Conv3dKernel
from ascend_lab.kernels.conv3d.model import rules, split
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE
from ascend_lab.kernels.conv3d.model.layer import chunk_sizes
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.conv3d.tiling import Conv3dTiling
from ascend_lab.kernels.conv3d.tuning.follow import follow
from ascend_lab.kernels.conv3d.tuning.follow_split import SPLIT_AXES
from ascend_lab.kernels.conv3d.vendor import record
from ascend_lab.kernels.conv3d.vendor.bank import tuned_tilings
from ascend_lab.kernels.conv3d.vendor.core_split import vendor_split
from ascend_lab.kernels.conv3d.vendor.tiler import vendor_tiles

# These only keep the lists of useful values short. Larger values can be legal.
_MOST_USEFUL_TILE = 1024
_MOST_USEFUL_STEP = 2048


class Conv3dPlanner(Planner[Conv3dKernel, Conv3dTiling]):
    is_vendors = True

    def vendor_tiling(self, bank: bool = True) -> Conv3dTiling:
        tuned = tuned_tilings().get((self.kernel.problem.using(DEFAULT_KERNEL), self.kernel.cores)) if bank else None
        return tuned or vendor_tiles(self.kernel.layer, vendor_split(self.kernel.layer, self.kernel.chip.l2_rate))

    def follow(self, start: Conv3dTiling, pinned: Collection[str], tilings: Array) -> None:
        origin, mask = start.as_array(), np.zeros(1, start.record_type())
        for name, (low, high) in rules.RANGES.items():
            if not low <= getattr(start, name) <= high:
                origin[name] = clamp(getattr(start, name), low, high)
                tilings[name] = tilings[name] if name in pinned else origin[name]
        for name in pinned:
            mask[name] = 1
        sizes = np.array(chunk_sizes(self.kernel.layer), np.int64)
        split_costs = np.empty((SPLIT_AXES, self.kernel.cores + 1))
        follow(self.kernel.layer_record, sizes, origin[0], mask[0], tilings, split_costs)

    def useful_values(self, field: str, around: Conv3dTiling) -> Sequence[int]:
        layer = self.kernel.layer
        pixels, channels = split.pixel_share(layer, around.m_dim), split.channel_share(layer, around.n_dim)
        match field:
            case "batch_dim" | "do_dim" | "m_dim":
                m_fractals = ceil_div(layer.pixels, FRACTAL_SIDE)
                extent = {"batch_dim": layer.batch, "do_dim": layer.do, "m_dim": m_fractals}[field]
                return range(1, min(extent, self.kernel.cores) + 1)
            case "n_dim" | "group_dim":
                extent = ceil_div(layer.cout_opt, FRACTAL_SIDE) if field == "n_dim" else layer.group_opt
                return [count for count in divisors(extent) if count <= self.kernel.cores]
            case "m_l0" | "n_l0":
                return _multiples(FRACTAL_SIDE, min(pixels if field == "m_l0" else channels, _MOST_USEFUL_TILE))
            case "k_l0":
                steps = range(layer.k_unit, min(round_up(layer.k, FRACTAL_SIDE), _MOST_USEFUL_STEP) + 1, layer.k_unit)
                sizes = np.array(chunk_sizes(layer))
                return [step for step in steps if (sizes % step == 0).any()]
            case "k_al1" | "k_bl1":
                return chunk_sizes(layer, for_input=field == "k_al1")
            case "m_al1":
                return _multiples(around.m_l0, pixels)
            case "n_bl1":
                return _multiples(around.n_l0, channels)
        return (0, 1) if field == "iterate_mn_order" else (False, True)

    def sweep_axes(self, around: Conv3dTiling) -> dict[str, Sequence[int]]:
        """The two weightiest fields, with a preference for those that have at least three values."""
        by_weight = ("m_l0", "n_l0", "k_l0", "m_dim", "do_dim", "batch_dim", "k_al1", "double_l0c", "double_al1")
        values = {field: self.useful_values(field, around) for field in by_weight}
        chosen = sorted(by_weight, key=lambda field: -min(len(values[field]), 3))[:2]
        return {field: values[field] for field in chosen}

    def to_record(self, tiling: Conv3dTiling) -> dict[str, int]:
        return record.to_record(self.kernel.layer, tiling)

    @classmethod
    def from_record(cls, problem: Conv3d, tiling_type: Any, fields: Mapping[str, Any]) -> Conv3dTiling:
        return Conv3dTiling.from_record(fields)


def _multiples(unit: int, extent: int) -> list[int]:
    """Multiples of `unit` up to the padded extent, ever further apart, and the padded extent itself."""
    counts = [*range(1, 8), *(step << power for power in range(1, 9) for step in (4, 5, 6, 7))]
    return [*(count * unit for count in counts if 0 < count * unit < extent), round_up(extent, FRACTAL_SIDE)]
