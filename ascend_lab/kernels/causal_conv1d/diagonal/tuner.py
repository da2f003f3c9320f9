"""The diagonal kernel's search. A simulation takes up to seconds, so it stays near the splits that are known to pay."""

from collections.abc import Iterator, Mapping, Sequence

from ascend_lab.kernels.simulated.proposals import Point, descent, nearest
from ascend_lab.kernels.simulated.tuner import SimulatedTuner

# The host rule is wary of the cube on short steps. There these splits are often faster than its own.
_CUBE_BLOCK_SHARE, _CUBE_SHARES = 0.3, (3, 4)


class DiagonalTuner(SimulatedTuner):
    def points(
        self, space: Sequence[Sequence[int]], start: Point, times_us: Mapping[Point, float], budget: int
    ) -> Iterator[Point]:
        blocks, cube_blocks, _, slots = start
        blocks = max(blocks, cube_blocks)  # a pin may ask for more cube blocks than there are blocks
        others = (nearest(space, (blocks, round(_CUBE_BLOCK_SHARE * blocks), shares, slots)) for shares in _CUBE_SHARES)
        return descent(space, (start, *others), times_us)
