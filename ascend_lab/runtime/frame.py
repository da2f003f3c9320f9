"""ElemwiseFrame: the vendor's three-stage driver for element-wise kernels."""

from collections.abc import Callable
from typing import Any

from ascend_lab.runtime.architecture import TPosition
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.pipe import TPipe
from ascend_lab.runtime.queues import TBuf, TQue
from ascend_lab.runtime.tensor import LocalTensor


class ElemwiseFrame:
    """Calls `copy_in(tile, x)`, `compute(tile, x, y)` and `copy_out(tile, y)` for each tile, with the queue calls.

    It knows nothing of cores, offsets or tails, and has one input queue: several inputs share a buffer.
    """

    def __init__(
        self,
        core: Core,
        dtype: Any,
        copy_in: Callable[[int, LocalTensor], None],
        compute: Callable[[int, LocalTensor, LocalTensor], None],
        copy_out: Callable[[int, LocalTensor], None],
    ) -> None:
        self.pipe, self.dtype = TPipe(core), dtype
        self._copy_in, self._compute, self._copy_out = copy_in, compute, copy_out
        self.in_queue, self.out_queue = (
            TQue(TPosition.VECIN, 2, name="inQueue"),
            TQue(TPosition.VECOUT, 2, name="outQueue"),
        )
        self.tmp_buf = TBuf(name="tmpBuf")
        self.set_stage_pieces(0)

    def init(self, loop: int, in_len: int, tmp_len: int, out_len: int, buffers: int = 2) -> None:
        """Lengths are bytes. The scratch is the third argument but is allocated last; `buffers` is our addition."""
        self.pipe.init_buffer(self.in_queue, buffers, in_len)
        self.pipe.init_buffer(self.out_queue, buffers, out_len)
        if tmp_len:  # as on a device; the vendor's debug build aborts on 0
            self.pipe.init_buffer(self.tmp_buf, tmp_len)
        self.set_stage_pieces(loop)

    def set_stage_pieces(self, loop: int, start: int = 0) -> None:
        """Tiles `start` to `loop` will run. `targets` may then be set for each stage apart."""
        self.targets, self.done = [loop] * 3, [start] * 3

    def process(self) -> None:
        inbox, outbox, done, targets = self.in_queue, self.out_queue, self.done, self.targets
        loaded, computed = inbox.enqueued, outbox.enqueued
        while done[0] < targets[0] or done[1] < targets[1] or done[2] < targets[2]:
            before = sum(done)
            if done[0] < targets[0] and len(loaded) < inbox.depth:
                x = inbox.alloc_tensor(self.dtype)
                self._copy_in(done[0], x)
                inbox.enque(x)
                done[0] += 1
            if done[1] < targets[1] and len(computed) < outbox.depth and loaded:
                x, y = inbox.deque(), outbox.alloc_tensor(self.dtype)
                self._compute(done[1], x, y)
                outbox.enque(y)
                inbox.free_tensor(x)
                done[1] += 1
            if done[2] < targets[2] and computed:
                y = outbox.deque()
                self._copy_out(done[2], y)
                outbox.free_tensor(y)
                done[2] += 1
            if sum(done) == before:
                message = f"No stage of the frame can go on, with {done} of {targets} tiles done."
                self.pipe.core.fault("deadlock", f"{message} Each target must be 0 to 2 above the next.")
