"""The diagonal causal conv on the core runtime: what each core of the launch does."""

from functools import partial
from typing import NamedTuple

from ascend_lab import runtime as rt
from ascend_lab.kernels.causal_conv1d.blocked.program import BlockedCausalConv, indices_in
from ascend_lab.kernels.causal_conv1d.blocked.tiling import BlockedTiling, CallShape
from ascend_lab.kernels.causal_conv1d.diagonal.cube import CubeSide
from ascend_lab.kernels.causal_conv1d.diagonal.hand_over import BOTH_DONE, HandOver
from ascend_lab.kernels.causal_conv1d.diagonal.tiles import tiles_of
from ascend_lab.kernels.causal_conv1d.diagonal.tiling import VECTOR_CORES, DiagonalTiling
from ascend_lab.kernels.causal_conv1d.diagonal.vector import VectorSide


class ScalarCosts(NamedTuple):
    """They are only for the predicted time. A port has no need of them."""

    step_cycles: float
    miss_cycles: float


def run_core(
    shape: CallShape,
    tiling: DiagonalTiling,
    blocked: BlockedTiling,
    costs: ScalarCosts,
    core: rt.Core,
    gm: dict[str, rt.GlobalTensor],
) -> None:
    """`blocked` is the tiling of the blocked kernel that has one block for each share."""
    block = core.block_idx // core.task_ratio
    if block >= tiling.cube_blocks:
        if core.kind == "vector":
            share = core.block_idx + tiling.cube_blocks * (tiling.cube_shares - VECTOR_CORES)
            _run_blocked(shape, blocked, core, gm, range(share, share + 1))
        return

    shares = range(block * tiling.cube_shares, (block + 1) * tiling.cube_shares)
    tiles, hand_over = partial(tiles_of, shape, blocked, indices_in(gm), shares), HandOver(core, gm, costs.miss_cycles)
    if core.kind == "cube":
        CubeSide(shape, hand_over, costs.step_cycles).run(tiles())
    elif not VectorSide(shape, hand_over).run(tiles, tiling.slots):
        # A zero of a matrix times Inf or NaN would spoil its group's other channels. So start again, without cubes.
        rt.cross_core_set_flag(BOTH_DONE, mode_id=1, pipe="MTE3")
        rt.cross_core_wait_flag(BOTH_DONE)
        _run_blocked(shape, blocked, core, gm, shares[core.sub_block_idx :: VECTOR_CORES])


def _run_blocked(
    shape: CallShape, tiling: BlockedTiling, core: rt.Core, gm: dict[str, rt.GlobalTensor], shares: range
) -> None:
    conv = BlockedCausalConv(shape, tiling, core, gm)
    for share in shares:
        conv.block = share
        conv.run()
        rt.pipe_barrier("ALL")
