"""Sets up conv3d's search, and runs its passes."""

import math

import numpy as np

from ascend_lab._util.integers import ceil_div, divisors
from ascend_lab._util.jit import Array, as_record
from ascend_lab.hardware.costs import Machine
from ascend_lab.kernels.base.scores import score_type
from ascend_lab.kernels.base.search import Limits, Quest, rows_of
from ascend_lab.kernels.conv3d.counts import scoring
from ascend_lab.kernels.conv3d.model import rules
from ascend_lab.kernels.conv3d.model.buffers import MEMORIES
from ascend_lab.kernels.conv3d.model.layer import Layer, chunk_sizes
from ascend_lab.kernels.conv3d.tiling import SPLIT_FIELDS, Conv3dTiling
from ascend_lab.kernels.conv3d.tuning.candidates import EVERY_CHOICE, SCOUTING, UNDOMINATED, Scratch, SearchSpace
from ascend_lab.kernels.conv3d.tuning.search import search

# Budgets are in tilings scored, so that the result never depends on the computer's speed.
_BUDGETS = {SCOUTING: 30_000, UNDOMINATED: 25_000, EVERY_CHOICE: 10_000}
_ENUMERABLE_POINTS = 3_000_000  # a space up to this size gets as long as proving its best takes
_MEMO_BLOCKS = 4096


def find_best(layer: Layer, machine: Machine, limits: Limits, quest: Quest) -> None:
    caps = dict(zip(MEMORIES, limits.memory_bytes, strict=True))
    capped = layer._replace(
        l1_bytes=int(min(layer.l1_bytes, caps["L1"])),
        l0c_bytes=int(min(layer.l0c_bytes, caps["L0C"])),
        bt_bytes=int(min(layer.bt_bytes, caps["BT"])),
    )
    chunks = np.array(chunk_sizes(layer)[::-1], np.int64)
    steps = np.arange(min(chunks[0], rules.MAX_K_L0) // layer.k_unit, 0, -1) * layer.k_unit
    for name in ("k_al1", "k_bl1"):  # a pin of 0 is the bypass
        sizes = chunks[chunks == (limits.pinned.get(name) or chunks)]
        steps = steps[(sizes[:, None] % steps == 0).any(axis=0)]
    space = SearchSpace(_splits(layer, limits), steps[steps == limits.pinned.get("k_l0", steps)], chunks)
    tilings = np.zeros(2, Conv3dTiling.record_type())
    scores, classes = np.zeros(1, score_type(len(MEMORIES))), scoring.Classes.allocate(layer.cores)
    scratch = Scratch(rows_of(tilings), tilings, scores, classes, np.zeros((layer.cores + 1, _MEMO_BLOCKS)))

    tally, floors = quest.tally[0], []
    proof = {EVERY_CHOICE: math.inf} if _points(layer, space) <= _ENUMERABLE_POINTS else {}
    for effort, budget in (_BUDGETS | proof).items():
        tally["spent"], tally["budget"], tally["floor_us"] = 0, budget, math.inf
        search(as_record(capped), machine, space, quest, scratch, effort)
        floors.append(tally["floor_us"])
    tally["floor_us"] = max(floors[UNDOMINATED:])


def _splits(layer: Layer, limits: Limits) -> Array:
    """One more core along an axis that leaves the largest share as it was only costs its launch."""

    def uneven(extent: int) -> list[int]:
        return sorted({ceil_div(extent, ceil_div(extent, count)) for count in range(1, limits.cores + 1)})

    even = divisors(layer.group_opt), divisors(ceil_div(layer.cout_opt, 16))
    choices = (uneven(layer.batch), even[0], uneven(layer.do), even[1], uneven(layer.pixels))
    splits = np.ones((1, 0), np.int64)
    for name, free in zip(SPLIT_FIELDS, choices, strict=True):
        values = [limits.pinned[name]] if name in limits.pinned else free
        if name in ("group_dim", "n_dim"):
            values = [value for value in values if value in free]
        values = [value for value in values if 1 <= value <= limits.cores]
        splits = np.column_stack([splits.repeat(len(values), axis=0), np.tile(np.array(values, np.int64), len(splits))])
        splits = splits[splits.prod(axis=1) <= limits.cores]
    return np.ascontiguousarray(splits)


def _points(layer: Layer, space: SearchSpace) -> float:
    """About how many tilings have a legal form, whether or not they fit."""
    shares = -(-layer.pixels // (16 * space.splits[:, 4])), ceil_div(layer.cout_opt, 16) / space.splits[:, 3]
    tiles_and_blocks = math.prod(share * (1 + np.log(share)) for share in shares)
    dividing = (space.chunks[:, None] % space.k_steps == 0).sum(axis=0)
    return float(np.sum(tiles_and_blocks) * (dividing * (dividing + 1)).sum() * 2**6 * (1 + layer.has_bias))
