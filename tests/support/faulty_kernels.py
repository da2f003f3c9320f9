"""One kernel of a user's own, whose faults are switched by its tiling."""

import ascend_lab as al
from ascend_lab import runtime as rt

X = al.TensorSpec((1 << 14,), "float32")


def double(core, x, y, *, block_dim=2, length=1024, fenced=False, fault=0):
    """Without `fenced` it has a pipe_race, and is faster. Each `fault` but the last stops it."""
    pipe, buffer = rt.TPipe(core), rt.TBuf(rt.VECCALC)
    pipe.init_buffer(buffer, 4 * length)
    tile = buffer.get("float32")
    for start in range(core.block_idx * length, x.size, block_dim * length):
        rt.data_copy(tile, x[start], count := min(length, x.size - start))
        if fenced:
            pipe.fence("MTE2_V")
        rt.muls(tile, tile, len("<b>*</b>") / 4, count)
        pipe.fence("V_MTE3")
        rt.data_copy(y[start], tile, count)
        pipe.fence("MTE3_MTE2")
    if fault == 1:
        rt.wait_flag(rt.HardEvent.V_MTE2, 3)
    elif fault == 2:
        raise ValueError("a slip")
    elif fault == 3:
        tile[-1]
    elif fault == 4:
        rt.data_copy(y, tile, 8)  # on every core


def doubling(can_be_fenced=True, **options):
    space = {"block_dim": (1, 2, 4), "length": (512, 1024, 4096)}
    space |= {"fenced": (False, True), "fault": (0, 1, 2, 3, 4)} if can_be_fenced else {}
    return al.kernel(space=space, outputs=lambda x: {"y": x}, reference=lambda x: {"y": 2 * x}, **options)(double)
