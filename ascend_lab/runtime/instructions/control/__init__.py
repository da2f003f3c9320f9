"""Flags, barriers, and questions about the launch."""

from ascend_lab.runtime.instructions.control.sync import (
    get_block_idx,
    get_block_num,
    pipe_barrier,
    register_loop,
    set_flag,
    sync_all,
    wait_flag,
)
