"""Copies between memories, and the modes that change them."""

from ascend_lab.runtime.instructions.copies.copy_modes import (
    disable_dma_atomic,
    set_atomic_add,
    set_atomic_max,
    set_atomic_min,
    set_atomic_none,
    set_atomic_type,
    set_pad_value,
)
from ascend_lab.runtime.instructions.copies.copy_params import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    Nd2NzParams,
)
from ascend_lab.runtime.instructions.copies.data_copies import data_copy
from ascend_lab.runtime.instructions.copies.global_fills import init_global_memory, init_output
from ascend_lab.runtime.instructions.copies.padded_copies import data_copy_pad
