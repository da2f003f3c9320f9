"""Flags, barriers, and the modes of the running core."""

import contextlib
from collections.abc import Iterator

from ascend_lab._util.arguments import one_of
from ascend_lab.runtime.architecture import PIPES, S, V
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.log import KernelFault, Kind, define
from ascend_lab.runtime.tensor import GlobalTensor, LocalTensor

_BARRIER, _BARRIER_ALL = define("PipeBarrier", Kind.BARRIER), define("PipeBarrier", Kind.BARRIER_ALL)
_LOOP_HEAD = define("RegisterLoop", Kind.LOOP_HEAD)
_SYNC_ALL = define("SyncAll", Kind.SYNC_ALL)
_PIPE_NUMBERS = {name: number for number, name in enumerate(PIPES)} | {"ALL": S}


def set_flag(event: str, event_id: int = 0) -> None:
    """For `X_Y`: takes effect once pipe X has finished all that was issued to it before."""
    current_core().set_flag(event, event_id)


def wait_flag(event: str, event_id: int = 0) -> None:
    """For `X_Y`: holds back all that is issued to pipe Y afterwards, until the set takes effect."""
    current_core().wait_flag(event, event_id)


def pipe_barrier(pipe: str) -> None:
    """`pipe` is "V", "MTE2" and so on, or "ALL"."""
    barrier_on(current_core(), pipe)


def barrier_on(core: Core, pipe: str) -> None:
    number = _PIPE_NUMBERS[pipe if pipe in _PIPE_NUMBERS else one_of("pipe", pipe, _PIPE_NUMBERS, KernelFault)]
    core.order(_BARRIER_ALL if pipe == "ALL" else _BARRIER, number, work=pipe == "V" and not core.in_register_loop)


@contextlib.contextmanager
def register_loop() -> Iterator[None]:
    """On the 950, times the vector calls inside as one register-level loop: one head, and no trips through UB.

    Values and checks are unchanged, and on other chips it does nothing.
    """
    core = current_core()
    outer = core.in_register_loop
    if core.has_register_loops and not outer:
        core.in_register_loop = True
        core.order(_LOOP_HEAD, V, count=1)
    try:
        yield
    finally:
        core.in_register_loop = outer


def sync_all(
    gm_workspace: GlobalTensor | None = None,
    ub_workspace: LocalTensor | None = None,
    used_cores: int = 0,
    *,
    is_aiv_only: bool = True,
) -> None:
    """Drains this core's pipes and waits for all blocks. With the two workspaces it is the software form."""
    core = current_core()
    participants = used_cores or core.block_dim
    if gm_workspace is None or ub_workspace is None:
        if core.arch.number != 220:
            core.fault("misuse", f"Arch {core.arch.number} has no hardware SyncAll: give the two workspaces.")
        if is_aiv_only != (core.kind == "vector"):
            missing = "vector" if is_aiv_only else "cube"
            core.fault("deadlock", f"SyncAll waits for {missing} cores, and this launch has none.")
    elif min(area.size * area.itemsize for area in (gm_workspace, ub_workspace)) < 32 * participants:
        core.fault("misuse", f"Each SyncAll workspace needs 32 B for each of {participants} cores.")
    core.order(_SYNC_ALL, S, site=core.log.site())
    core.arrive(core, participants)


def get_block_idx() -> int:
    return current_core().block_idx


def get_block_num() -> int:
    return current_core().block_dim


def set_atomic_add(dtype: object = None) -> None:
    """Makes copies to global memory add to what is there. Such copies do not race with one another.

    The additions are in the tensor's own dtype, so AscendC's `dtype` is not needed.
    """
    current_core().atomic_add = True


def set_atomic_none() -> None:
    current_core().atomic_add = False


def set_hf32_mode(enabled: bool) -> None:
    current_core().hf32 = bool(enabled)


def set_pad_value(value: float) -> None:
    current_core().pad_value = value
