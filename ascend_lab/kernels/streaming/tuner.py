"""The tuner of a streaming kernel."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ascend_lab._util.integers import ceil_div
from ascend_lab.hardware.memory import least_chip_ns
from ascend_lab.kernels.base.scores import Load, score_type
from ascend_lab.kernels.base.search import Found, Limits, offer_all, rows_of
from ascend_lab.kernels.base.tuner import Tuner
from ascend_lab.kernels.streaming.kernel import StreamKernel
from ascend_lab.kernels.streaming.rules import MAX_BUFFERS
from ascend_lab.kernels.streaming.tiling import StreamTiling

_MOST_SEARCHED = 5_000_000  # our choice: past so many tilings, the search skips tile lengths
_TILINGS_PER_LENGTH = 3  # b buffers fit about 1/b of the lengths, and 1 + 1/2 + ... + 1/8 is about 3


class StreamTuner(Tuner[StreamKernel[Any], StreamTiling]):
    def search(self, limits: Limits) -> Found:
        """The space is small enough to score whole. Of equals, the one with the fewest cores and least memory wins."""
        quest, stream, pins = self.quest(limits), self.kernel.stream, limits.pinned
        blocks = ceil_div(self.kernel.y.size, stream.unit)
        block_dims = [pins["block_dim"]] if "block_dim" in pins else range(1, min(limits.cores, max(blocks, 1)) + 1)
        most_lengths = min(self.kernel.longest_tile(1) // stream.unit, blocks)
        stride = ceil_div(len(block_dims) * most_lengths * _TILINGS_PER_LENGTH, _MOST_SEARCHED) or 1
        for block_dim in (count for count in block_dims if 0 < count <= limits.cores):
            share = max(ceil_div(blocks, block_dim), 1) * stream.unit  # a longer tile changes nothing
            for buffers in [pins["buffers"]] if "buffers" in pins else range(1, MAX_BUFFERS + 1):
                longest = min(share, self.kernel.longest_tile(max(buffers, 1)))
                lengths = pins.get("tile_length", np.arange(longest, 0, -stream.unit * stride)[::-1])
                tilings = np.empty(np.size(lengths), StreamTiling.record_type())
                tilings["block_dim"], tilings["tile_length"], tilings["buffers"] = block_dim, lengths, buffers
                self.kernel.counts.score(tilings, scores := np.empty(len(tilings), score_type(1)))
                offer_all(quest, rows_of(tilings), scores)
        if stride > 1:  # only on a what-if chip far larger than any real one
            quest.tally["floor_us"] = least_chip_ns(self.kernel.machine, self.kernel.compulsory_bytes, 0.0) / 1000
        return quest.found(StreamTiling)

    def explain(self, old: StreamTiling, new: StreamTiling, before: Load, after: Load) -> Iterator[str]:
        if old.block_dim != new.block_dim:
            saved = ", and so is quicker to launch" if new.block_dim < old.block_dim else ""
            yield f"It uses {new.block_dim} cores instead of {old.block_dim}{saved}."
        tiles = [int(np.max(load.quantities["mte3_copies"].values)) for load in (before, after)]
        yield (
            f"The busiest core streams {tiles[1]:,} × {self.kernel.live_elements(new):,} elements "
            f"with buffers={new.buffers}, "
            f"instead of {tiles[0]:,} × {self.kernel.live_elements(old):,} with {old.buffers}."
        )
