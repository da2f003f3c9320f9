"""What passes between the cores of a cube block. On the 910B it all goes through global memory.

The tiles take turns in a ring of slots, and two flags order each turn:

1. The vector cores scan the tile for Inf and NaN. They write their verdicts, and the matrices of any new weights.
   Then they set `READY`, which also says that they have read the slot's last sums.
2. The cube core writes the tile's sums, unless a verdict is bad, and sets `FULL`.
"""

from contextlib import suppress

from ascend_lab import runtime as rt
from ascend_lab.kernels.causal_conv1d.diagonal.tiling import (
    GROUP,
    TILE_CHANNELS,
    TILE_ROWS,
    VECTOR_CORES,
    DiagonalTiling,
)
from ascend_lab.kernels.tensors.spec import TensorSpec
from ascend_lab.runtime.launch_log import ValuesNeeded

READY, FULL, BOTH_DONE = range(3)  # cross-core flags
VERDICT_SIZE = 16  # 16-bit elements in the shortest copy. The first is the verdict

# A verdict is the largest magnitude seen, as its bits shifted right by one. From these on, it is Inf or NaN.
_LEAST_BAD_VERDICT = {"float16": 0x7C00 >> 1, "bfloat16": 0x7F80 >> 1}


def workspace(tiling: DiagonalTiling, taps: int, dtype: str) -> dict[str, TensorSpec]:
    """Verdicts have twice the slots, since one vector core may be a whole ring ahead of the other."""
    blocks, slots = tiling.cube_blocks, tiling.slots
    return {
        "verdicts": TensorSpec((blocks, 2 * slots, VECTOR_CORES, VERDICT_SIZE), "uint16"),
        "matrices": TensorSpec((blocks, slots, TILE_CHANNELS // GROUP, taps, GROUP, GROUP), dtype),
        "biases": TensorSpec((blocks, slots, TILE_CHANNELS), "float32"),
        "sums": TensorSpec((blocks, slots, TILE_CHANNELS * TILE_ROWS), "float32"),
    }


class HandOver:
    """One cube block's part of the workspace."""

    def __init__(self, core: rt.Core, gm: dict[str, rt.GlobalTensor], miss_cycles: float) -> None:
        """`miss_cycles` is how long the scalar unit waits for a line that is not in its cache."""
        self.core, self.gm, self.miss_cycles = core, gm, miss_cycles

    def slot(self, name: str, turn: int) -> rt.GlobalTensor:
        tensor, block = self.gm[name], self.core.block_idx // self.core.task_ratio
        blocks, slots = tensor.shape[:2]
        return tensor[(block * slots + turn % slots) * (tensor.size // (blocks * slots))]

    def is_finite(self, turn: int) -> bool:
        """Whether all that the block has scanned up to this turn is. Both verdicts lie in one line of the cache."""
        verdicts, worst = self.slot("verdicts", turn), 0
        rt.data_cache_clean_and_invalid(verdicts)
        self.core.spend_scalar(self.miss_cycles)
        for sub_block in range(VECTOR_CORES):
            with suppress(ValuesNeeded):  # a prediction has no values, and is that for finite ones
                worst = max(worst, verdicts.get_value(sub_block * VERDICT_SIZE))
        return worst < _LEAST_BAD_VERDICT[self.gm["x"].dtype.name]


def new_queue(pipe: rt.TPipe, position: rt.TPosition, name: str, buffers: int, bytes_each: int) -> rt.TQue:
    queue = rt.TQue(position, name=name)
    pipe.init_buffer(queue, buffers, bytes_each)
    return queue


def passed_on(queue: rt.TQue, tensor: rt.LocalTensor) -> rt.LocalTensor:
    """From the pipe that has filled it to the one that uses it."""
    queue.enque(tensor)
    return queue.deque()
