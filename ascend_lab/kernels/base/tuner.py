"""The tuner: the search for the fastest tiling, and the further searches behind the front and the shortlist."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ascend_lab._util.progress import with_progress
from ascend_lab.errors import ArgumentError
from ascend_lab.kernels.base.part import KernelT, Part, TilingT
from ascend_lab.kernels.base.scores import Load
from ascend_lab.kernels.base.search import Found, Limits, Quest, keeps_limits, rows_of
from ascend_lab.kernels.base.tiling import Tiling

_FRONT_STEP = 0.75  # each search for the front allows this share of the last one's memory, or traffic
_FRONT_MEMORIES, _FRONT_TRAFFICS = 12, 3
_FRONT_SLOWDOWN = 4


class Tuner(Part[KernelT, TilingT], ABC):
    """Serves `tune`."""

    targets: ClassVar[tuple[str, ...]] = ()  # for `pins_for`
    fixed_memory: ClassVar[str] = ""  # in words, what no tuning can shrink
    least_pin: ClassVar[float] = 0  # a compiled search takes a negative pin for a free field

    @abstractmethod
    def search(self, limits: Limits) -> Found:
        """The fastest tiling within the limits that has no known defect."""

    def explain(self, old: TilingT, new: TilingT, before: Load, after: Load) -> Iterator[str]:
        """Sentences on what changes between two legal tilings, from their exact counts."""
        moves = [
            f"{name} from {value} to {getattr(new, name)}"
            for name, value in old.as_dict().items()
            if value != getattr(new, name)
        ]
        yield f"It changes {', '.join(moves)}."
        for name in ("mte2_copies", "vector_calls", "mmad_calls"):
            if name in before.quantities:
                was, now = (int(np.max(load.quantities[name].values)) for load in (before, after))
                if was != now:
                    yield f"The most {before.quantities[name].long_name} on a core go from {was:,} to {now:,}."

    @property
    def telling_fields(self) -> tuple[str, ...]:
        """The fields in which two tilings must differ to be worth timing both."""
        return tuple(self.kernel.fields)

    def pins_for(self, target: str) -> dict[str, int]:
        """What a route back into the vendor's operator demands of a tiling."""
        raise ArgumentError(f"This {self.kernel.title} has no targets: it cannot take a tiling through {target!r}.")

    def quest(self, limits: Limits) -> Quest:
        return Quest.of(limits, self.kernel.tiling_type, self.telling_fields)

    def is_within(self, limits: Limits, tiling: Tiling) -> bool:
        load = self.kernel.counts.load(tiling)
        keeps_pins = all(getattr(tiling, name) == value for name, value in limits.pinned.items())
        tasks = self.kernel.tasks(int(np.max(load.quantities["block_count"].values)))
        used_cores = min(tasks.total, tasks.cores)
        row = rows_of(tiling.as_array())[0]
        return keeps_pins and used_cores <= limits.cores and keeps_limits(self.quest(limits), row, load.score)

    def doubt_words(self, best: Found, scope: str) -> str:
        """A sentence on what a search that is not exact may have missed. `scope` goes after "tiling"."""
        gap = 1 - best.lower_bound_us / best.time_us
        return f"No tiling{scope} can save more than a further {math.ceil(1000 * gap) / 10} % of the predicted time."

    def runner_up(self, limits: Limits, best: Found) -> Tiling | None:
        """The fastest tiling within limits that shut `best` out."""
        return self.search(limits).tiling

    def safer_pins(self, tiling: TilingT) -> dict[str, int]:
        """This tiling simulates slower than its counts say. These pins shut out the likely cause, if one is known."""
        return {}

    def front_candidates(self, limits: Limits, best: Found) -> Iterator[Tiling]:
        """The fastest tiling under each of a ladder of caps on the main memory and on the traffic."""
        for _ in with_progress(range(_FRONT_MEMORIES), _FRONT_MEMORIES, "Pareto front"):
            tighter, used_bytes = limits, []
            for _ in range(_FRONT_TRAFFICS):
                found = self.search(tighter)
                if found.tiling is None or found.time_us > _FRONT_SLOWDOWN * best.time_us:
                    break
                yield found.tiling
                (score,) = self.kernel.scores_of([found.tiling])
                used_bytes.append(score["memory_used_bytes"][0])
                traffic_bytes = _FRONT_STEP * (score["gm_read_bytes"] + score["gm_write_bytes"])
                if traffic_bytes < self.kernel.compulsory_bytes:
                    break
                tighter = dataclasses.replace(limits, traffic_bytes=traffic_bytes)
            if not used_bytes:
                return
            limits = dataclasses.replace(limits, memory_bytes=(_FRONT_STEP * used_bytes[0], *limits.memory_bytes[1:]))
