"""Flags, barriers, the data cache, and questions about the launch."""

from ascend_lab.runtime.instructions.control.caches import (
    CacheLine,
    DcciDst,
    MemDsbT,
    data_cache_clean_and_invalid,
    data_sync_barrier,
)
from ascend_lab.runtime.instructions.control.cores import cross_core_set_flag, cross_core_wait_flag, sync_all
from ascend_lab.runtime.instructions.control.sync import TQueSync, pipe_barrier, register_loop, set_flag, wait_flag
from ascend_lab.runtime.instructions.control.system import (
    get_block_idx,
    get_block_num,
    get_sub_block_idx,
    get_task_ratio,
    get_tpipe_ptr,
)
