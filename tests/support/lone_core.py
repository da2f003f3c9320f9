"""Tensors on a core outside any launch."""

import contextlib

import numpy as np

from ascend_lab import runtime as rt


@contextlib.contextmanager
def vector_core(instruction_set="910B"):
    with rt.Core(instruction_set=instruction_set) as core, np.errstate(all="ignore"):
        rt.TPipe(core)
        yield core


def in_ub(core, values=(), dtype="float32", length=4096):
    """`length` is bytes. The values are put there unseen by the checks."""
    core.pipe.init_buffer(holder := rt.TBuf(name=f"buffer{len(core.pipe.holders)}"), length)
    tensor = holder.get(dtype)
    tensor.array(np.size(values))[:] = np.ravel(values)
    return tensor
