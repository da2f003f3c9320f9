"""Copies between memories, and the modes that change them."""

from ascend_lab.runtime.instructions.copies.copy_modes import set_atomic_add, set_atomic_none, set_pad_value
from ascend_lab.runtime.instructions.copies.data_copies import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyParams,
    Nd2NzParams,
    data_copy,
    data_copy_pad,
)
