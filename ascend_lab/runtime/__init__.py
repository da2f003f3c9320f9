"""One AI core, under AscendC's names in snake case. Write a kernel on it with `ascend_lab.kernel`."""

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
from ascend_lab.runtime.pipe import TPipe
from ascend_lab.runtime.queues import TSCM, TBuf, TQue, TQueBind
from ascend_lab.runtime.tensor import CacheMode, GlobalTensor, LocalTensor
from ascend_lab.runtime.tensor_list import ListTensorDesc, TensorDesc

QuePosition = TPosition
GM, VECIN, VECOUT, VECCALC = TPosition.GM, TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC
A1, A2, B1, B2 = TPosition.A1, TPosition.A2, TPosition.B1, TPosition.B2
C1, C2, CO1, CO2 = TPosition.C1, TPosition.C2, TPosition.CO1, TPosition.CO2
