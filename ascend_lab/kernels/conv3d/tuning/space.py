"""The choices that conv3d's search goes through, as tables. The mode and the pins have already thinned them."""

import itertools
import math
from collections.abc import Iterable, Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from ascend_lab._util.integers import ceil_div, divisors
from ascend_lab._util.jit import Array, int_fields
from ascend_lab.kernels.base.search import FREE, Limits, allows
from ascend_lab.kernels.conv3d.model.constants import FRACTAL_SIDE, MAX_K_L0
from ascend_lab.kernels.conv3d.model.l1_loads import INPUT_STAYS, WEIGHTS_STAY
from ascend_lab.kernels.conv3d.model.layer import Layer, chunk_sizes
from ascend_lab.kernels.conv3d.tiling import SPLIT_FIELDS

_L0_FLAGS = ("bl1_bypass", "double_l0c", "double_l0b", "double_l0a")
_L0_CHOICE = int_fields(" ".join(_L0_FLAGS))
_L1_FORM = int_fields("bl1_bypass weights_resident input_resident iterate_mn_order tries_m_blocks tries_n_blocks")
_L1_SHAPE_FIELDS = ("m_al1", "n_bl1", "iterate_mn_order", "k_al1", "k_bl1")


class Effort(IntEnum):
    """How much a pass of the search tries. A choice is *dominated* if another should never be slower."""

    SCOUTING = 0  # no dominated choices, and only L1 blocks that double in size
    UNDOMINATED = 1
    EVERY_CHOICE = 2


class SearchSpace(NamedTuple):
    splits: Array  # rows of `SPLIT_FIELDS`
    k_steps: Array  # falling
    chunks: Array  # falling
    l0_choices: Array  # the bypass and L0's second buffers, with the most buffers first


def search_space(layer: Layer, limits: Limits) -> SearchSpace:
    chunks = np.array(chunk_sizes(layer)[::-1], np.int64)
    return SearchSpace(
        _splits(layer, limits), _k_steps(layer, chunks, limits.pinned), chunks, _l0_choices(layer, limits.pinned)
    )


def l1_forms(layer: Layer, space: SearchSpace, pinned: Mapping[str, int], effort: Effort) -> Array:
    """The ways to use L1: the bypass, which operands are resident, the order, and whose block sizes are tried."""
    can_be_resident = space.chunks[0] == layer.k
    input_must_be_resident = can_be_resident and len(space.chunks) == 1
    # A pin can rule out the choice that dominates the others.
    skips_dominated = effort != Effort.EVERY_CHOICE and all(pinned.get(name, FREE) <= FREE for name in _L1_SHAPE_FIELDS)
    forms = []
    for bypass, weights_resident, input_resident in itertools.product(_bypass_values(layer, pinned), (0, 1), (0, 1)):
        if bypass and weights_resident:
            continue
        if (input_resident or weights_resident) and not can_be_resident:
            continue
        if input_must_be_resident and not input_resident:
            continue
        # An operand that is loaded for each tile gains nothing from a larger block, and leaves the order to the other.
        orders = [WEIGHTS_STAY, INPUT_STAYS]
        if skips_dominated and not (input_resident and weights_resident):
            orders = [INPUT_STAYS if input_resident and not bypass else WEIGHTS_STAY]
        tries_m_blocks = input_resident or not skips_dominated
        tries_n_blocks = not bypass and (weights_resident or not skips_dominated)
        for order in _allowed(pinned, "iterate_mn_order", orders):
            forms.append((bypass, weights_resident, input_resident, order, tries_m_blocks, tries_n_blocks))
    return np.array(forms, _L1_FORM)


def estimated_points(layer: Layer, space: SearchSpace) -> float:
    """About how many tilings have a legal form, whether or not they fit."""
    n_dims, m_dims = space.splits[:, -2], space.splits[:, -1]
    m_fractals = -(-layer.pixels // (FRACTAL_SIDE * m_dims))
    n_fractals = ceil_div(layer.cout_opt, FRACTAL_SIDE) / n_dims
    # A side of f fractals has f tiles, and a tile of i fractals has about f / i blocks.
    tiles_and_blocks = math.prod(fractals * (1 + np.log(fractals)) for fractals in (m_fractals, n_fractals))
    # A step goes with each input chunk that it divides, and with each such weight chunk or the bypass.
    dividing = (space.chunks[:, None] % space.k_steps == 0).sum(axis=0)
    steps_and_chunks = (dividing * (dividing + 1)).sum()
    switches = 7 if layer.has_bias else 6  # five second buffers, the order, and the full bias
    return float(np.sum(tiles_and_blocks) * steps_and_chunks * 2**switches)


def _allowed(pinned: Mapping[str, int], name: str, values: Iterable[int]) -> list[int]:
    return [value for value in values if allows(pinned.get(name, FREE), value)]


def _bypass_values(layer: Layer, pinned: Mapping[str, int]) -> list[int]:
    return _allowed(pinned, "bl1_bypass", (0, 1) if layer.can_bypass else (0,))


def _l0_choices(layer: Layer, pinned: Mapping[str, int]) -> Array:
    second_buffers = (_allowed(pinned, name, (0, 1)) for name in _L0_FLAGS[1:])
    return np.array(list(itertools.product(_bypass_values(layer, pinned), *second_buffers))[::-1], _L0_CHOICE)


def _k_steps(layer: Layer, chunks: Array, pinned: Mapping[str, int]) -> Array:
    """Those that divide a chunk that the input may have, and one that the weights may have."""
    steps = np.arange(min(chunks[0], MAX_K_L0) // layer.k_unit, 0, -1) * layer.k_unit
    for name in ("k_al1", "k_bl1"):
        sizes = chunks[chunks == pinned[name]] if pinned.get(name) else chunks  # a pin of 0 is the bypass
        steps = steps[(sizes[:, None] % steps == 0).any(axis=0)]
    return np.asarray(steps[steps == pinned["k_l0"]] if "k_l0" in pinned else steps)


def _splits(layer: Layer, limits: Limits) -> Array:
    """One more core along an axis that leaves the largest share as it was only costs its launch."""

    def uneven(extent: int) -> list[int]:
        return sorted({ceil_div(extent, ceil_div(extent, count)) for count in range(1, limits.cores + 1)})

    group_dims, n_dims = divisors(layer.group_opt), divisors(ceil_div(layer.cout_opt, FRACTAL_SIDE))
    choices = (uneven(layer.batch), group_dims, uneven(layer.do), n_dims, uneven(layer.pixels))
    splits = np.ones((1, 0), np.int64)
    for name, free in zip(SPLIT_FIELDS, choices, strict=True):
        values = [limits.pinned[name]] if name in limits.pinned else free
        if name in ("group_dim", "n_dim"):  # only divisors are legal
            values = [value for value in values if value in free]
        values = [value for value in values if 1 <= value <= limits.cores]
        splits = np.column_stack([splits.repeat(len(values), axis=0), np.tile(np.array(values, np.int64), len(splits))])
        splits = splits[splits.prod(axis=1) <= limits.cores]
    return np.ascontiguousarray(splits)
