"""One AI core, under AscendC's names in snake case. Write a kernel on it with `ascend_lab.kernel`."""

import difflib as _difflib
import types as _types
from typing import TYPE_CHECKING as _TYPE_CHECKING

from ascend_lab.runtime.allocator import LocalMemAllocator, TBufPool, local_tensor
from ascend_lab.runtime.architecture import HardEvent, TPosition
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.frame import ElemwiseFrame
from ascend_lab.runtime.instructions.control import *
from ascend_lab.runtime.instructions.copies import *
from ascend_lab.runtime.instructions.cube import *
from ascend_lab.runtime.instructions.lanes import *
from ascend_lab.runtime.instructions.library import *
from ascend_lab.runtime.instructions.vector import *
from ascend_lab.runtime.launch_log import KernelFault
from ascend_lab.runtime.launch_log import MissingName as _MissingName
from ascend_lab.runtime.pipe import TPipe
from ascend_lab.runtime.queues import TSCM, TBuf, TQue, TQueBind
from ascend_lab.runtime.tensor import CacheMode, GlobalTensor, LocalTensor
from ascend_lab.runtime.tensor_list import ListTensorDesc, TensorDesc

QuePosition = TPosition
GM, VECIN, VECOUT, VECCALC = TPosition.GM, TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC
A1, A2, B1, B2 = TPosition.A1, TPosition.A2, TPosition.B1, TPosition.B2
C1, C2, CO1, CO2 = TPosition.C1, TPosition.C2, TPosition.CO1, TPosition.CO2


def __dir__() -> list[str]:
    """Without the modules that the imports above bring along."""
    return [name for name, value in globals().items() if name[0] != "_" and not isinstance(value, _types.ModuleType)]


if not _TYPE_CHECKING:  # which would take it to mean that every name exists

    def __getattr__(name: str) -> object:
        spellings = {known.lower().replace("_", ""): known for known in __dir__()}
        nearest = _difflib.get_close_matches(name.lower().replace("_", ""), spellings, n=1, cutoff=0.8)
        advice = f"Did you mean rt.{spellings[nearest[0]]}?" if nearest else "If AscendC has it, it is not modelled."
        raise _MissingName(f"The runtime has no {name}. {advice}", "misuse" if nearest else "not_modelled")
