"""Order within a core: flags and barriers."""

import contextlib
from collections.abc import Iterator

from ascend_lab.runtime.architecture import V
from ascend_lab.runtime.core import current_core
from ascend_lab.runtime.launch_log import Kind, define

_LOOP_HEAD = define("RegisterLoop", Kind.LOOP_HEAD)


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
    current_core().barrier(pipe)


class TQueSync:
    """AscendC's `TQueSync`: the event from one pipe to another, such as `TQueSync("S", "MTE3")`."""

    def __init__(self, src: str, dst: str) -> None:
        self.event = f"{src}_{dst}"

    def set_flag(self, event_id: int = 0) -> None:
        set_flag(self.event, event_id)

    def wait_flag(self, event_id: int = 0) -> None:
        wait_flag(self.event, event_id)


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
