"""Tensors in any memory of a core outside a launch, and the rules that a call breaks on such a core."""

import contextlib

import numpy as np

from ascend_lab import runtime as rt
from ascend_lab.runtime.launch_log import Buffer, Space
from ascend_lab.runtime.tensor import as_dtype


def on_chip(core, dtype, values=(), position=rt.VECCALC, length=16384):
    core.pipe.init_buffer(holder := rt.TBuf(position, name=f"{position.lower()}_buffer"), length)
    tensor = holder.get(dtype)
    if np.size(values):
        tensor.array(np.size(values))[:] = np.ravel(values)
    return tensor


def in_gm(core, array_or_dtype):
    """Over an array, or, for a core without values, a huge one of this dtype."""
    if isinstance(array_or_dtype, str):
        dtype, data, length = as_dtype(array_or_dtype), None, 2**40
    else:
        dtype, data, length = array_or_dtype.dtype, array_or_dtype.reshape(-1).view(np.uint8), array_or_dtype.nbytes
    return rt.GlobalTensor(core, Buffer(core.log, "gm", Space("GM", True, data), 0, length), dtype, 0, length)


def rules_of(call, kind, chip="910B"):
    with contextlib.suppress(rt.KernelFault), rt.Core(kind=kind, instruction_set=chip, values=False) as core:
        rt.TPipe(core)
        call(core)
    return [finding.rule for finding in core.findings]
