"""A library call's working space: the buffer that it is given, or else the free UB above all buffers."""

from contextvars import ContextVar
from typing import Any, NamedTuple

from ascend_lab._util.integers import ceil_div
from ascend_lab.runtime.core import Core
from ascend_lab.runtime.tensor import Tensor

SHARED_BUFFER = "Its working space in UB, which is left as garbage. Without one, it takes the UB above all buffers."


class Need(NamedTuple):
    """Working space. With less than `whole_bytes`, the routine goes over its operands in several passes."""

    least_bytes: int = 0
    whole_bytes: int = 0

    def passes(self, available_bytes: int) -> int:
        return ceil_div(self.whole_bytes, available_bytes) if available_bytes >= self.least_bytes > 0 else 1


class Request(NamedTuple):
    """A library call, for a caller that predicts its time at other sizes."""

    entry: int  # in the log
    key: str
    dtype: str
    source_is_reused: bool
    shared_bytes: int | None  # of the buffer that it was given


REQUESTS: ContextVar[list[Request] | None] = ContextVar("requests", default=None)


def take_working_space(core: Core, name: str, need: Need, shared: Tensor | None) -> tuple[Tensor | None, int]:
    """The bytes that the routine uses, if any, and how many passes they allow."""
    if not need.least_bytes:
        return None, 1
    if shared is not None:
        space = shared.reinterpret_cast("uint8")
        where = f"the buffer {shared.buffer.name} has {space.size} B from there on. Give it a larger buffer."
    elif core.pipe is not None:
        space = core.pipe.pop_stack_buffer("uint8")
        where = f"only {space.size} B of UB are free above the buffers. Make them smaller, or pass shared_tmp_buffer."
    else:  # tensors that no TPipe gave out leave UB empty
        return None, 1
    if space.size < need.least_bytes:
        message = f"{name} needs at least {need.least_bytes} B of working space, and {where}"
        core.log.report("error", "scratch_too_small", message)
    return space[: need.whole_bytes] if space.size else None, need.passes(space.size)


def buffer_first(core: Core, name: str, shared: Any, *later: Any) -> tuple[Any, ...]:
    """AscendC has each form with and without a shared buffer. Without, the later arguments came one place early."""
    if shared is None or isinstance(shared, Tensor):
        return shared, *later
    for gap, value in enumerate(later):
        if value is None:
            return None, shared, *later[:gap], *later[gap + 1 :]
    return core.fault("misuse", f"{name} takes a tensor as shared_tmp_buffer, not a {type(shared).__name__}.")
