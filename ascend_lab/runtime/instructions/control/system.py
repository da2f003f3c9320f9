"""Questions about the launch, and about the running core."""

from typing import TYPE_CHECKING

from ascend_lab.runtime.core import current_core

if TYPE_CHECKING:
    from ascend_lab.runtime.pipe import TPipe


def get_block_idx() -> int:
    """AscendC's `GetBlockIdx`: the number of the running block, from 0.

    On the vector cores of a mixed kernel it runs to `get_block_num() * get_task_ratio()`.
    """
    return current_core().block_idx


def get_block_num() -> int:
    """AscendC's `GetBlockNum`: how many blocks the launch has."""
    return current_core().block_dim


def get_sub_block_idx() -> int:
    """AscendC's `GetSubBlockIdx`: which of a mixed block's vector cores this is. It is 0 on any other core."""
    return current_core().sub_block_idx


def get_task_ratio() -> int:
    """AscendC's `GetTaskRatio`, `GetTaskRation` and `GetSubBlockNum`: how many cores of this kind a block has."""
    return current_core().task_ratio


def get_tpipe_ptr() -> "TPipe":
    """AscendC's `GetTPipePtr`: the `TPipe` of the running core."""
    core = current_core()
    return core.pipe or core.fault("misuse", "This core has no TPipe. Make one first.")
