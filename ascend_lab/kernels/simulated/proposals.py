"""The search for a user's kernel, of which nothing is known but what simulating shows."""

import itertools
import math
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import numpy as np

Point = tuple[int, ...]

# These figures are our own choices.
_COARSE_VALUES = 5  # tried across each field's range
_STEP_SHARES = (0.5, 0.25, 0.1, 0)  # of the best value's position in its field; 0 gives its neighbours
_MOVE_SIGMA = 0.4  # of a random move, on a log scale of positions
_DRAWS_PER_SIMULATION = 20  # many random moves land on a point that was tried


def spread(values: Sequence[int], count: int) -> list[int]:
    """So many of the values, evenly placed on a log scale of their positions."""
    if len(values) <= count:
        return list(values)
    return [values[place - 1] for place in np.unique(np.geomspace(1, len(values), count).round().astype(int))]


def proposals(
    space: Sequence[Sequence[int]], start: Point, times: Mapping[Point, float], budget: int
) -> Iterator[Point]:
    """Points to try, each new. The caller enters a point's time in `times` before it asks for the next.

    A space within the budget is taken whole. Otherwise each field in turn is tried across its range, and then ever
    nearer to the best so far. The rest of the budget goes on seeded moves of all fields at once, which follow a valley.
    """
    if math.prod(map(len, space)) <= budget:
        yield from (point for point in dict.fromkeys((start, *itertools.product(*space))))
        return

    def along(choose: Callable[[Sequence[int], int], list[int]]) -> Iterator[Point]:
        for field, values in enumerate(space):
            best = min(times, key=times.__getitem__)
            for value in choose(values, int(np.searchsorted(values, best[field]))):
                if (point := (*best[:field], value, *best[field + 1 :])) not in times:
                    yield point

    yield start
    yield from along(lambda values, _: spread(values, _COARSE_VALUES))
    tried = 0
    while tried < len(times):  # until a round finds nothing new to try
        tried = len(times)
        for share in _STEP_SHARES:
            yield from along(lambda values, at: _around(values, at, share))  # noqa: B023 (used at once)
    rng = random.Random(0)
    for _ in range(_DRAWS_PER_SIMULATION * budget):
        places = (int(np.searchsorted(*each)) for each in zip(space, min(times, key=times.__getitem__), strict=True))
        moved = (round((at + 1) * rng.lognormvariate(0, _MOVE_SIGMA)) - 1 for at in places)
        point = tuple(values[min(max(at, 0), len(values) - 1)] for values, at in zip(space, moved, strict=True))
        if point not in times:
            yield point


def nearest(space: Iterable[Sequence[int]], wanted: Iterable[int]) -> Point:
    return tuple(min(values, key=lambda value: abs(value - aim)) for values, aim in zip(space, wanted, strict=True))


def descent(space: Sequence[Sequence[int]], starts: Iterable[Point], times: Mapping[Point, float]) -> Iterator[Point]:
    """As `proposals`, from good starts: then the neighbours of the best so far, until none of them is better."""
    yield from dict.fromkeys(starts)
    while True:
        best = min(times, key=times.__getitem__)
        neighbours = (
            (*best[:field], value, *best[field + 1 :])
            for field, values in enumerate(space)
            for value in _around(values, int(np.searchsorted(values, best[field])), 0)
        )
        if (untried := next((point for point in neighbours if point not in times), None)) is None:
            return
        yield untried


def _around(values: Sequence[int], at: int, share: float) -> list[int]:
    step = max(round(share * at), 1)
    return [values[max(at - step, 0)], values[min(at + step, len(values) - 1)]]
