"""The modes of a core that change its copies."""

from ascend_lab.runtime.core import current_core


def set_atomic_add(dtype: object = None) -> None:
    """AscendC's `SetAtomicAdd`: later copies to global memory add to what is there, and do not race with one another.

    Args:
        dtype: Not used. The additions are in the tensor's own dtype.
    """
    current_core().modes.atomic_add = True


def set_atomic_none() -> None:
    """AscendC's `SetAtomicNone`: later copies to global memory overwrite it again."""
    current_core().modes.atomic_add = False


def set_pad_value(value: float) -> None:
    """AscendC's `SetPadValue`.

    Args:
        value: What `data_copy_pad` puts in a padding whose `is_pad` is False.
    """
    current_core().modes.pad_value = value
