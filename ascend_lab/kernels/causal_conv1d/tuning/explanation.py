"""Why one causal conv tiling beats another, in words drawn from their counts."""

from collections.abc import Iterator

import numpy as np

from ascend_lab._util.integers import ceil_div, tail
from ascend_lab._util.units import counted
from ascend_lab.kernels.base.scores import Load
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.causal_conv1d.tiling import CausalConv1dTiling

_WORTH_SAYING = 0.9  # our choice: a difference of under a tenth is not named as a cause


def explain(
    problem: CausalConv1d, old: CausalConv1dTiling, new: CausalConv1dTiling, before: Load, after: Load
) -> Iterator[str]:
    dim, cores = problem.dim, len(before.core_time_ns)
    tiles = [ceil_div(dim, tiling.base_dim) for tiling in (old, new)]
    if _cut(dim, old.base_dim) != _cut(dim, new.base_dim):
        waited = ""
        if problem.prefill and tiles[0] > 1 and tail(dim, old.base_dim) < _WORTH_SAYING * old.base_dim:
            share = "half the" if tiles[0] == 2 else f"1/{tiles[0]} of the"
            which = "busy cores" if before.score["active_cores"] < cores else "cores"
            waited = f", so {share} {which} finished early and waited"
        yield f"{dim} channels were {_cut(dim, old.base_dim)}{waited}; now they are {_cut(dim, new.base_dim)}."
    tokens = [min(tiling.token_block_size, problem.num_tokens) for tiling in (old, new)]
    if tokens[0] != tokens[1]:
        yield f"A core takes {counted(tokens[1], 'token')} instead of {tokens[0]}."
    if not problem.prefill:
        tasks = [problem.batch * count for count in tiles]
        rounds = [ceil_div(count, min(t.block_dim, cores)) for count, t in zip(tasks, (old, new), strict=True)]
        if tasks[0] != tasks[1] or rounds[0] != rounds[1]:
            yield f"The busiest core took {rounds[0]} of {tasks[0]} tasks, and now takes {rounds[1]} of {tasks[1]}."
    blocks = [
        tiling.block_dim or count * ceil_div(problem.num_tokens, tiling.token_block_size)
        for count, tiling in zip(tiles, (old, new), strict=True)
    ]
    if blocks[1] < blocks[0]:
        yield f"It launches {counted(blocks[1], 'block')} instead of {blocks[0]}, and each costs time to start."
    elements, calls = (
        [int(np.max(load.quantities[name].values)) for load in (before, after)]
        for name in ("vector_elems", "vector_calls")
    )
    if elements[0] != elements[1] or calls[0] != calls[1]:
        yield (
            f"The busiest core's vector work goes from {elements[0]:,} elements in {calls[0]:,} calls to "
            f"{elements[1]:,} in {calls[1]:,}."
        )
    copied = [int(np.max(load.quantities["gm_write_workspace_bytes"].values)) for load in (before, after)]
    if old.snapshot and not new.snapshot and copied[0]:
        yield "It takes no snapshot of the states, for which all cores waited."
    elif copied[1] < _WORTH_SAYING * copied[0]:
        yield f"All cores wait for the snapshot, of which a core now copies {copied[1] / copied[0]:.0%} as much."


def _cut(dim: int, width: int) -> str:
    whole, rest = divmod(dim, width)
    if ceil_div(dim, width) == 1:
        return "one tile"
    full = "+".join([str(width)] * whole) if whole < 4 else f"{whole}×{width}"
    return f"cut {full}+{rest}" if rest else f"cut {full}"
