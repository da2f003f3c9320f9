"""Small kernels of a user's own, for the explorer's tests and for the notebook that they drive."""

import time
import warnings
from pathlib import Path

import numpy as np

import ascend_lab as al
from ascend_lab import runtime as rt

X = al.TensorSpec((4096,), "float16")


def wait_while_exists(name):
    while Path(name).exists():
        time.sleep(0.01)


def _clear(core, y, block_dim, length):
    pipe, queue = rt.TPipe(core), rt.TQue(rt.VECOUT)
    pipe.init_buffer(queue, 1, 2 * length)
    for start in range(core.block_idx * length, y.size, block_dim * length):
        rt.duplicate(tile := queue.alloc_tensor(y.dtype), 0, length)
        queue.enque(tile)
        rt.data_copy(y[start:], tile := queue.deque(), length)
        queue.free_tensor(tile)


def _kernel(reference=lambda x: {"y": np.zeros_like(x)}):
    space = {"block_dim": (1, 2, 4), "length": (128, 256, 512, 1024)}
    return al.kernel(space=space, outputs=lambda x: {"y": x}, reference=reference)


@_kernel()
def clear(core, x, y, *, block_dim=1, length=256):
    _clear(core, y, block_dim, length)


@_kernel(lambda x: {"y": 1 / 0})
def fussy(core, x, y, *, block_dim=1, length=256):
    assert length < 1024
    if length == 128:
        warnings.warn("128 is a short tile", stacklevel=1)
    _clear(core, y, block_dim, length)


def _held_reference(x):
    with Path("executions").open("a") as count:
        count.write(".")
    wait_while_exists("executing")
    return {"y": np.zeros_like(x)}


@_kernel(_held_reference)
def held(core, x, y, *, block_dim=1, length=256):
    """Execute waits while a file "executing" exists."""
    _clear(core, y, block_dim, length)


_FLAG = (False, True)


@al.kernel(
    space={"length": (512, 1024), "fill_once": _FLAG, "padded": _FLAG, "checked": _FLAG}, outputs=lambda x: {"y": x}
)
def switched(core, x, y, *, length=1024, fill_once=True, padded=False, checked=False):
    """Of its switches, the first saves time, the second takes room, and the third fails."""
    assert not checked
    pipe, buffer = rt.TPipe(core), rt.TBuf(rt.VECCALC)
    pipe.init_buffer(buffer, 2 * length * (128 if padded else 1))
    for start in range(0, y.size, length):
        if not (fill_once and start):
            pipe.fence("MTE3_V")
            rt.duplicate(buffer.get(y.dtype), 0, length)
            pipe.fence("V_MTE3")
        rt.data_copy(y[start:], buffer.get(y.dtype), length)
