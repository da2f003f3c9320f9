"""Sets up conv3d's search, and runs its passes."""

import math

import numpy as np

from ascend_lab._util.jit import as_record
from ascend_lab.hardware.costs import Machine
from ascend_lab.kernels.base.search import Limits, Quest
from ascend_lab.kernels.conv3d.model.buffers import MEMORIES
from ascend_lab.kernels.conv3d.model.layer import Layer
from ascend_lab.kernels.conv3d.tuning.candidates import Candidates
from ascend_lab.kernels.conv3d.tuning.search import TrialTiling, search
from ascend_lab.kernels.conv3d.tuning.space import Effort, estimated_points, l1_forms, search_space

# These are chosen, to trade the time of a search against the gap to its lower bound.
# Budgets are in tilings scored, so that the result never depends on the computer's speed.
_BUDGETS: dict[Effort, float] = {Effort.SCOUTING: 30_000, Effort.UNDOMINATED: 25_000, Effort.EVERY_CHOICE: 10_000}
_ENUMERABLE_POINTS = 3_000_000  # a space up to this size gets as long as proving its best takes
_MEMO_BLOCKS = 4096  # the input rows of blocks up to so many fractals are remembered


def find_best(layer: Layer, machine: Machine, limits: Limits, quest: Quest) -> None:
    """Leaves the best tiling and the lower bound in `quest`."""
    caps = dict(zip(MEMORIES, limits.memory_bytes, strict=True))
    capped = layer._replace(
        l1_bytes=int(min(layer.l1_bytes, caps["L1"])),
        l0c_bytes=int(min(layer.l0c_bytes, caps["L0C"])),
        bt_bytes=int(min(layer.bt_bytes, caps["BT"])),
    )
    space, budgets = search_space(layer, limits), dict(_BUDGETS)
    if estimated_points(layer, space) <= _ENUMERABLE_POINTS:
        budgets[Effort.EVERY_CHOICE] = math.inf
    trial, candidates = TrialTiling.allocate(layer.cores), Candidates.allocate(capped, space)
    layer_record, input_rows = as_record(capped), np.zeros((layer.cores + 1, _MEMO_BLOCKS))

    tally, floors_us = quest.tally[0], {}
    for effort, budget in budgets.items():
        tally["spent"], tally["budget"], tally["floor_us"] = 0, budget, math.inf
        forms = l1_forms(layer, space, limits.pinned, effort)
        search(layer_record, machine, space, forms, quest, effort.value, trial, candidates, input_rows)
        floors_us[effort] = tally["floor_us"]
    # Scouting skips blocks without noting their bounds, so its floor does not hold.
    tally["floor_us"] = max(floors_us[Effort.UNDOMINATED], floors_us[Effort.EVERY_CHOICE])
