"""One AI core, under AscendC's names in snake case. Write a kernel on it with `ascend_lab.kernel`."""

from ascend_lab.runtime.allocator import TBufPool
from ascend_lab.runtime.architecture import HardEvent, TPosition
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.frame import ElemwiseFrame
from ascend_lab.runtime.instructions.arithmetic import (
    absolute,
    add,
    adds,
    and_,
    axpy,
    copy,
    div,
    duplicate,
    exp,
    fused_mul_add,
    gelu,
    leaky_relu,
    ln,
    maximum,
    maxs,
    minimum,
    mins,
    mish,
    mul,
    mul_add_dst,
    muls,
    not_,
    or_,
    precise_tanh,
    reciprocal,
    relu,
    rsqrt,
    shift_left,
    shift_right,
    sigmoid,
    silu,
    sqrt,
    sub,
    tanh,
)
from ascend_lab.runtime.instructions.copies import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyParams,
    Nd2NzParams,
    data_copy,
    data_copy_pad,
)
from ascend_lab.runtime.instructions.cube import (
    FixpipeParams,
    LoadData2DParams,
    LoadData2DParamsV2,
    LoadData3DParamsV2,
    MmadParams,
    fixpipe,
    init_const_value,
    load_data,
    mmad,
)
from ascend_lab.runtime.instructions.sync import (
    get_block_idx,
    get_block_num,
    pipe_barrier,
    register_loop,
    set_atomic_add,
    set_atomic_none,
    set_flag,
    set_hf32_mode,
    set_pad_value,
    sync_all,
    wait_flag,
)
from ascend_lab.runtime.instructions.vector import (
    CMPMODE,
    SELMODE,
    RoundMode,
    brcb,
    broadcast,
    cast,
    compare,
    compare_scalar,
    reduce_max,
    reduce_min,
    reduce_sum,
    select,
)
from ascend_lab.runtime.log import KernelFault
from ascend_lab.runtime.pipe import TPipe
from ascend_lab.runtime.queues import TSCM, TBuf, TQue, TQueBind
from ascend_lab.runtime.tensor import GlobalTensor, LocalTensor

abs, max, min = absolute, maximum, minimum  # AscendC's names; the long ones do not hide Python's when imported
QuePosition = TPosition
GM, VECIN, VECOUT, VECCALC = TPosition.GM, TPosition.VECIN, TPosition.VECOUT, TPosition.VECCALC
A1, A2, B1, B2 = TPosition.A1, TPosition.A2, TPosition.B1, TPosition.B2
C1, C2, CO1, CO2 = TPosition.C1, TPosition.C2, TPosition.CO1, TPosition.CO2
