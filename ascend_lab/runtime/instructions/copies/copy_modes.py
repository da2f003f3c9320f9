"""The modes of a core that change its copies."""

import numpy as np

from ascend_lab._util.jit import Array
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.launch_log import ATOMIC, ATOMIC_MAX, ATOMIC_MIN
from ascend_lab.runtime.tensor import Tensor, as_dtype

_ATOMICS = {
    "add": (Operation("SetAtomicAdd"), np.add, ATOMIC),
    "max": (Operation("SetAtomicMax"), np.maximum, ATOMIC_MAX),
    "min": (Operation("SetAtomicMin"), np.minimum, ATOMIC_MIN),
}
_ATOMIC_TYPE = Operation("SetAtomicType")


def set_atomic_add(dtype: object = None) -> None:
    """AscendC's `SetAtomicAdd`: later copies to global memory add to what is there, and do not race with one another.

    Args:
        dtype: The dtype of those copies. By default, each copy's own.
    """
    _set_atomic("add", dtype)


def set_atomic_max(dtype: object = None) -> None:
    """AscendC's `SetAtomicMax`: later copies to global memory keep the larger of the old value and the new.

    Args:
        dtype: The dtype of those copies. By default, each copy's own.
    """
    _set_atomic("max", dtype)


def set_atomic_min(dtype: object = None) -> None:
    """AscendC's `SetAtomicMin`: later copies to global memory keep the smaller of the old value and the new.

    Args:
        dtype: The dtype of those copies. By default, each copy's own.
    """
    _set_atomic("min", dtype)


def set_atomic_type(dtype: object) -> None:
    """AscendC's `SetAtomicType`: changes the dtype of the atomic mode that is on.

    Args:
        dtype: The dtype of the later copies.
    """
    _set_atomic_dtype(current_core(), _ATOMIC_TYPE, dtype)


def disable_dma_atomic() -> None:
    """AscendC's `DisableDmaAtomic`: later copies to global memory overwrite it again."""
    current_core().modes.atomic = ""


def set_atomic_none() -> None:
    """AscendC's `SetAtomicNone`, the older name of `disable_dma_atomic`."""
    disable_dma_atomic()


def set_pad_value(value: float, *, dtype: object = None) -> None:
    """AscendC's `SetPadValue`.

    Args:
        value: What `data_copy_pad` puts in a padding whose `is_pad` is False.
        dtype: The dtype whose bits the core keeps. By default, each copy's own.
    """
    current_core().modes.pad_value = value if dtype is None else bytes_of(value, as_dtype(dtype))


def bytes_of(value: float, dtype: object) -> Array:
    """The bits of one element, in the first of eight bytes."""
    element = np.array([value]).astype(as_dtype(dtype)).tobytes()
    return np.frombuffer(element.ljust(8, b"\0"), np.uint8)


def _set_atomic(mode: str, dtype: object) -> None:
    core = current_core()
    core.modes.atomic, core.modes.atomic_site, core.modes.atomic_dtype = mode, core.log.site(), None
    if dtype is not None:
        _set_atomic_dtype(core, _ATOMICS[mode][0], dtype)


def _set_atomic_dtype(core: Core, operation: Operation, dtype: object) -> None:
    core.modes.atomic_dtype = as_dtype(dtype)
    operation.check_dtypes(core, core.modes.atomic_dtype)


def atomic_access(dst: Tensor) -> int:
    """The mode of a write to global memory while an atomic mode is on. Checks the write's dtype."""
    core, modes = dst.core, dst.core.modes
    if modes.atomic_dtype is None:
        _ATOMICS[modes.atomic][0].check_dtypes(core, dst.dtype)
    elif modes.atomic_dtype != dst.dtype:
        message = (
            f"Atomic {modes.atomic} is set for {modes.atomic_dtype}, and {dst.buffer.name} is {dst.dtype}, so a device "
            f"misreads its bits. Give set_atomic_{modes.atomic} the dtype of the copy."
        )
        core.log.report("error", "unsupported_dtype", message)
    return _ATOMICS[modes.atomic][2]


def store(core: Core, target: Array, data: Array, access: int) -> None:
    """Writes values, or combines them with the old ones if the access is atomic."""
    target[...] = _ATOMICS[core.modes.atomic][1](target, data) if access >= ATOMIC else data
