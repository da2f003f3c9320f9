"""The scalar unit's data cache, which lies between `get_value` or `set_value` and global memory."""

from enum import StrEnum

from ascend_lab._util.arguments import one_of
from ascend_lab.runtime.architecture import S
from ascend_lab.runtime.core import current_core
from ascend_lab.runtime.launch_log import Clean, KernelFault, Kind, define
from ascend_lab.runtime.tensor import Tensor

_CLEAN, _DATA_SYNC = define("DataCacheCleanAndInvalid", Kind.SCALAR), define("DataSyncBarrier", Kind.BARRIER)


class CacheLine(StrEnum):
    SINGLE_CACHE_LINE = "SINGLE_CACHE_LINE"
    ENTIRE_DATA_CACHE = "ENTIRE_DATA_CACHE"


class DcciDst(StrEnum):
    CACHELINE_ALL = "CACHELINE_ALL"
    CACHELINE_UB = "CACHELINE_UB"
    CACHELINE_OUT = "CACHELINE_OUT"
    CACHELINE_ATOMIC = "CACHELINE_ATOMIC"


class MemDsbT(StrEnum):
    ALL = "ALL"
    DDR = "DDR"
    UB = "UB"
    SEQ = "SEQ"


def data_cache_clean_and_invalid(
    dst: Tensor, *, entire_type: str = CacheLine.SINGLE_CACHE_LINE, dcci_dst: str = DcciDst.CACHELINE_OUT
) -> None:
    """AscendC's `DataCacheCleanAndInvalid`: writes cached values out, and makes the next `get_value` load anew.

    Args:
        dst: A tensor in global memory. The 64-byte line that holds its first element is meant.
        entire_type: A `CacheLine`: that one line, or the whole cache.
        dcci_dst: A `DcciDst`: which memory's lines. `CACHELINE_UB` does nothing for global memory.
    """
    core = dst.core
    is_entire = one_of("CacheLine", entire_type, CacheLine.__members__, KernelFault) == CacheLine.ENTIRE_DATA_CACHE
    target = one_of("DcciDst", dcci_dst, DcciDst.__members__, KernelFault)
    if target == DcciDst.CACHELINE_ATOMIC and core.instruction_set == "910B":
        core.log.report("error", "unsupported_mode", "The 910B has no CACHELINE_ATOMIC. Use CACHELINE_OUT.")
    entry = core.log.count
    core.issue(_CLEAN, S, 0, work=1)
    if target != DcciDst.CACHELINE_UB and (is_entire or dst.memory == "GM"):
        core.log.cleans.append(Clean(entry, core.task, None if is_entire else dst.buffer, dst.address))


def data_sync_barrier(memory: str = MemDsbT.ALL) -> None:
    """AscendC's `DataSyncBarrier`: waits until the scalar unit's earlier accesses are done. It cleans no cache.

    Args:
        memory: A `MemDsbT`: which accesses to wait for. The checks take each to mean all.
    """
    one_of("MemDsbT", memory, MemDsbT.__members__, KernelFault)
    current_core().order(_DATA_SYNC, S)
