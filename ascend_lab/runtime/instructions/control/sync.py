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
    """AscendC's `SetFlag`. For `X_Y`, it takes effect once pipe X has finished all that was issued to it before.

    Args:
        event: A `HardEvent`, or its name, such as "MTE2_V".
        event_id: Which of that event's flags. `TPipe.alloc_event_id` gives a free one.
    """
    current_core().set_flag(event, event_id)


def wait_flag(event: str, event_id: int = 0) -> None:
    """AscendC's `WaitFlag`. For `X_Y`, it holds back all later work of pipe Y until the set takes effect.

    Args:
        event: A `HardEvent`, or its name, such as "MTE2_V".
        event_id: The id that an earlier `set_flag` used.
    """
    current_core().wait_flag(event, event_id)


def pipe_barrier(pipe: str) -> None:
    """AscendC's `PipeBarrier`: later work on a pipe waits until its earlier work is done.

    Args:
        pipe: "V", "MTE2" and so on, or "ALL".
    """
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
    """AscendC's `SyncAll`: drains this core's pipes, and waits for all blocks.

    With the two workspaces it is the software form.

    Args:
        gm_workspace: 32 bytes of global memory for each core that takes part.
        ub_workspace: As many bytes of UB.
        used_cores: How many blocks take part, from block 0 on. 0 means all.
        is_aiv_only: Whether the hardware form waits only for vector cores. Give False in a cube kernel.
    """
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
    """AscendC's `GetBlockIdx`: the number of the running block, from 0."""
    return current_core().block_idx


def get_block_num() -> int:
    """AscendC's `GetBlockNum`: how many blocks the launch has."""
    return current_core().block_dim
