"""The search for a fast matmul tiling. It tries every tile, and then improves the best few, some fields at a time."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from ascend_lab._util.integers import round_up
from ascend_lab._util.jit import Array, ArrayRecord, as_record, compiled
from ascend_lab.kernels.base.scores import score_type
from ascend_lab.kernels.base.search import Limits, Quest, keeps_limits, offer, rows_of
from ascend_lab.kernels.matmul.kernel import MatmulKernel
from ascend_lab.kernels.matmul.model.buffers import SUM_BYTES
from ascend_lab.kernels.matmul.model.rules import MOST_BASE, lacks_event_ids
from ascend_lab.kernels.matmul.tiling import MatmulTiling
from ascend_lab.kernels.matmul.tuning.follow import fill_depths, follow_pins, pin_record
from ascend_lab.runtime.instructions.cube.fractals import FRACTAL_ROWS

# These figures are our own choices, between the search's time and its result.
_PLAIN_STARTS = 3
_WORTH_ANOTHER_PASS = 1.05  # times the best so far
_STAYING_K_UNIT = 128  # so that the usual steps divide it
_MOST_PASSES = 3
_MOST_BUFFERS = 4
_NEARBY_FRACTALS = range(-2, 3)
_GAIN = 1 - 1e-6

# Fields that are worth changing only together.
_GROUPS = (
    ("unit_flag", "prefetch_across_tiles", "k_rotation"),
    ("base_k", "l1_k_a", "l1_k_b"),
    ("l1_k_a", "l1_buffers_a", "l1_buffers_b"),
    ("l1_k_b", "l1_buffers_a", "l1_buffers_b"),
    ("swizzle", "k_rotation"),
    ("split", "single_m", "order"),
    ("split", "single_n", "order"),
    ("rounds", "order"),
    ("block_dim",),
    ("base_m", "base_n"),
)
_FIELDS_OF_SPLIT = {"round_robin": {"swizzle"}, "rectangles": {"single_m", "single_n", "rounds", "order"}}


class MatmulSearch:
    """Offers every tiling that it scores to the quest."""

    def __init__(self, kernel: MatmulKernel, limits: Limits, quest: Quest) -> None:
        self.kernel, self.quest, self.pinned = kernel, quest, limits.pinned
        # The path ignores what the result must be unlike, so that no runner-up can beat the best.
        self.guide = quest._replace(unlike_rows=quest.unlike_rows[:0])
        # Fields follow as on a chip that has only what the limits allow.
        names = [f"{memory.lower()}_bytes" for memory in kernel.memories]
        caps = zip(names, limits.memory_bytes, strict=True)
        room = {name: int(min(cap, getattr(kernel.sizes, name))) for name, cap in caps}
        self.sizes = as_record(kernel.sizes._replace(cores=limits.cores, **room))
        self.start: MatmulTiling = kernel.planner.plan(kernel.planner.vendor_tiling(), limits.pinned)
        self.may_lack_ids = lacks_event_ids(kernel.sizes, self.start)

    def run(self) -> None:
        starts = list(self._best_tiles(_PLAIN_STARTS, {}))
        if self.pinned.get("split") != "round_robin" and self.start.template != "norm":
            for operand, order in (("a", "m_outer"), ("b", "n_outer")):  # it stays in L1, which no small change finds
                whole_k = round_up(self.kernel.sizes.k, _STAYING_K_UNIT)
                staying = {
                    "split": "rectangles",
                    "order": order,
                    f"l1_k_{operand}": whole_k,
                    f"l1_buffers_{operand}": 1,
                }
                starts += self._best_tiles(1, staying)
        best_us = math.inf
        for time_us, tiling in sorted(starts, key=lambda start: start[0]):
            for _ in range(_MOST_PASSES):
                before_us = time_us
                for group in _GROUPS:
                    time_us, tiling = self._improved(time_us, tiling, group)
                best_us = min(best_us, time_us)
                if time_us == before_us or time_us > _WORTH_ANOTHER_PASS * best_us:
                    break

    def _best_tiles(self, count: int, fixed: Mapping[str, Any]) -> Iterator[tuple[float, MatmulTiling]]:
        """Of every tile that fits L0C, each with these fields and plain choices for the rest."""
        sizes, choices = self.sizes, dict[str, Sequence[Any]]()
        has_a_split = any(self.pinned.keys() & fields for fields in _FIELDS_OF_SPLIT.values())
        choices["split"] = [self.start.split] if has_a_split else list(_FIELDS_OF_SPLIT)
        choices["k_rotation"] = [False] if fixed else [False, True]
        for side in "mn":
            longest = min(round_up(sizes[side], FRACTAL_ROWS), MOST_BASE)
            choices[f"base_{side}"] = range(FRACTAL_ROWS, longest + 1, FRACTAL_ROWS)
        tilings = self._grid(self.start, choices | {name: [value] for name, value in fixed.items()})
        tilings = tilings[tilings["base_m"] * tilings["base_n"] * SUM_BYTES <= sizes["l0c_bytes"]]
        fill_depths(sizes, pin_record({*self.pinned, *fixed}), tilings)
        # A start with no tile makes the blocks and the parts follow each new one.
        blank = self.start.replace(base_m=0, split="round_robin")
        times_us = self._times_us(blank, ("split", "base_m", "base_n", *fixed) if fixed else ("split",), tilings)
        seen = set[tuple[int, int]]()
        for point in np.argsort(times_us, kind="stable"):
            if len(seen) == count or times_us[point] == math.inf:
                return
            if (tile := (tilings["base_m"][point], tilings["base_n"][point])) not in seen:
                seen.add(tile)
                yield times_us[point], MatmulTiling.from_row(tilings[point].tolist())

    def _improved(self, time_us: float, tiling: MatmulTiling, group: Sequence[str]) -> tuple[float, MatmulTiling]:
        split = self.pinned.get("split", "rectangles" if "split" in group else tiling.split)
        unused = set.union(*_FIELDS_OF_SPLIT.values()) - _FIELDS_OF_SPLIT[split]
        if self.start.template == "norm":  # its copies are one step long
            group = [name for name in group if not name.startswith("l1_k")]
        if unused.intersection(group) or set(group) <= self.pinned.keys():
            return time_us, tiling
        tilings = self._grid(tiling, {name: self._values(name, tiling) for name in group})
        times_us = self._times_us(tiling, group, tilings)
        if times_us[best := times_us.argmin()] < time_us * _GAIN:
            return times_us[best], MatmulTiling.from_row(tilings[best].tolist())
        return time_us, tiling

    def _values(self, field: str, around: MatmulTiling) -> Sequence[Any]:
        if field == "split":
            return ["rectangles"]
        if field in ("base_m", "base_n"):
            return [getattr(around, field) + FRACTAL_ROWS * step for step in _NEARBY_FRACTALS]
        if field.startswith("l1_buffers"):
            return range(1, _MOST_BUFFERS + 1)
        return list(dict.fromkeys([getattr(around, field), *self.kernel.planner.useful_values(field, around)]))

    def _grid(self, tiling: MatmulTiling, choices: Mapping[str, Sequence[Any]]) -> Array:
        """`tiling` with every combination of the choices that the pins leave free."""
        free = {name: [self.pinned[name]] if name in self.pinned else values for name, values in choices.items()}
        codes = ([tiling.code_of(name, value) for value in values] for name, values in free.items())
        columns = [column.ravel() for column in np.meshgrid(*codes, indexing="ij")]
        tilings = np.repeat(tiling.as_array(), len(columns[0]))
        for name, column in zip(free, columns, strict=True):
            tilings[name] = column
        return tilings

    def _times_us(self, start: MatmulTiling, chosen: Collection[str], tilings: Array) -> Array:
        """Makes the other fields follow. A tiling outside the limits takes for ever."""
        follow_pins(self.sizes, start, {*chosen, *self.pinned}, tilings)
        scores, times_us = np.empty(len(tilings), score_type(len(self.kernel.memories))), np.full(len(tilings), np.inf)
        self.kernel.counts.score(tilings, scores)
        _offer_all(self.sizes, self.quest, self.guide, self.may_lack_ids, tilings, rows_of(tilings), scores, times_us)
        return times_us


@compiled
def _offer_all(
    sizes: ArrayRecord,
    quest: Quest,
    guide: Quest,
    may_lack_ids: bool,
    tilings: Array,
    rows: Array,
    scores: Array,
    times_us: Array,
) -> None:
    for point in range(len(tilings)):
        if tilings[point].block_dim <= quest.cores and (may_lack_ids or not lacks_event_ids(sizes, tilings[point])):
            offer(quest, rows[point], scores[point])
            if keeps_limits(guide, rows[point], scores[point]):
                times_us[point] = scores[point].time_us
