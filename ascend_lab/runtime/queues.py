"""Queues and plain buffers. All their calls are bookkeeping in program order; the stalls are their flags."""

from collections import deque
from typing import TYPE_CHECKING, Any, NoReturn

from ascend_lab._util.arguments import one_of
from ascend_lab.runtime.architecture import Route, TPosition
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.launch_log import Buffer, KernelFault
from ascend_lab.runtime.tensor import LocalTensor, as_dtype

if TYPE_CHECKING:
    from ascend_lab.runtime.pipe import TPipe

FREE, ENQUEUED, HELD = "free", "enqueued", ""  # only a held buffer may be read or written


def position_named(position: object) -> str:
    return str(TPosition[one_of("position", position, TPosition.__members__, KernelFault)])


class Holder:
    """What `init_buffer` gives memory to. Without a `name` it takes that of the variable that holds it."""

    pipe: "TPipe"
    core: Core
    site: int  # of its `init_buffer`

    def __init__(self, name: str | None) -> None:
        self.name = None if name is None else str(name)
        self.buffers: list[Buffer] = []

    def _misuse(self, message: str) -> NoReturn:
        core = self.core if self.buffers else current_core()
        cause = message if self.buffers else "is used before init_buffer."
        core.fault("queue_misuse", f"{self.name or type(self).__name__} {cause}")


class TBuf(Holder):
    """One buffer with no events. Its views alias one another.

    Args:
        position: A `TPosition`, or its name.
        name: What findings call it. By default, the variable that holds it.
    """

    def __init__(self, position: str = TPosition.VECCALC, *, name: str | None = None) -> None:
        super().__init__(name)
        self.position = position_named(position)

    def get(self, dtype: Any, count: int | None = None) -> LocalTensor:
        """The first `count` elements, or by default the whole buffer."""
        return self.get_with_offset(dtype, count, 0)

    def get_with_offset(self, dtype: Any, count: int | None, offset: int) -> LocalTensor:
        """`count` elements from `offset` bytes."""
        if not self.buffers:
            self._misuse("")
        buffer, dtype = self.buffers[0], as_dtype(dtype)
        length = buffer.length if count is None else count * dtype.itemsize
        if length <= 0 or length % 32 or offset % 32 or not 0 <= offset <= buffer.length - length:
            self._misuse(
                f"has no view of bytes {offset} to {offset + length}: it has {buffer.length} B, in blocks of 32."
            )
        return LocalTensor(self.core, buffer, dtype, buffer.address + offset, buffer.address + offset + length)

    alloc_tensor = deque = get

    def enque(self, tensor: LocalTensor) -> None:
        """Does nothing, as in AscendC."""

    free_tensor = enque


class TQueBind(Holder):
    """A queue that joins a producer to a consumer.

    Args:
        src: The `TPosition` that the data come from.
        dst: The one that they go to.
        depth: How many buffers may be enqueued at once. `init_buffer` says how many exist.
        nd2nz: Whether the data change to the NZ layout on their way to L1. Before arch 220 that needs another event.
        tscm_group: For a TSCM queue: whether the sub-blocks share its buffers, instead of each having its own.
        buffer_number: From AscendC's `TQueConfig`. Unless it is 0, `init_buffer` must agree.
        buffer_len: Likewise, in bytes.
        name: What findings call it. By default, the variable that holds it.
    """

    def __init__(
        self,
        src: str,
        dst: str,
        depth: int = 1,
        *,
        nd2nz: bool = False,
        tscm_group: bool = False,
        buffer_number: int = 0,
        buffer_len: int = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(name)
        self.src, self.position, self.depth = position_named(src), position_named(dst), depth
        self.nd2nz, self.tscm_group, self.config = nd2nz, tscm_group, (buffer_number, buffer_len)

    def route_on(self, core: Core) -> Route | None:
        return core.arch.route(self.src, self.position, self.nd2nz)

    def start(self, route: Route) -> None:
        """Called by `init_buffer`, once the buffers exist."""
        self.forward = route.forward
        self.backward = route.backward
        if self.position == "TSCM" and self.core.arch.number == 220:  # the two sides are different cores
            self.forward = route.forward if self.core.kind == "cube" else ""
            self.backward = route.backward if self.forward and self.src == "GM" else None
        self.enqueued: deque[Buffer] = deque()
        self._in_turn = 0
        for buffer in self.buffers:
            buffer.state = FREE

    def alloc_tensor(self, dtype: Any) -> LocalTensor:
        """Takes the next free buffer. The producer then waits until the consumer has finished its last use."""
        for _ in self.buffers:
            buffer, self._in_turn = self.buffers[self._in_turn], (self._in_turn + 1) % len(self.buffers)
            if buffer.state == FREE:
                break
        else:
            self._misuse(
                f"has no free buffer of its {len(self.buffers)}, so a device would search for ever. Free one first."
            )
        buffer.state = HELD
        self.core.take_buffer()
        if buffer.backward_id >= 0:
            self.await_backward(buffer)
        self._dtype = dtype = as_dtype(dtype)
        return LocalTensor(self.core, buffer, dtype, buffer.address, buffer.address + buffer.length)

    def enque(self, tensor: LocalTensor, src: str | None = None, dst: str | None = None) -> None:
        """Hands a filled buffer to the consumer.

        `src` and `dst` choose another forward event for this once; `deque` must name the same.
        """
        if (buffer := tensor.buffer) not in self.buffers:
            self._misuse(f"cannot enque a buffer of {buffer.name}.")
        if buffer.state:
            self._misuse(f"cannot enque a buffer that is {buffer.state}.")
        if len(self.enqueued) >= self.depth > 0:
            self._misuse(f"already holds its depth of {self.depth}. Deque first, or make the queue deeper.")
        buffer.state, buffer.forward = ENQUEUED, self.forward if src is dst is None else self._forward(src, dst)
        self.enqueued.append(buffer)
        if buffer.forward:
            buffer.forward_id = self.pipe.alloc_event_id(buffer.forward)
            self.core.set_flag(buffer.forward, buffer.forward_id, self.site)

    def deque(self, dtype: Any = None, src: str | None = None, dst: str | None = None) -> LocalTensor:
        """The oldest enqueued buffer, by default with the dtype that was last allocated.

        A queue of depth 0 keeps no order. Give it the enqueued tensor itself, in place of a dtype.
        """
        if not self.buffers or not self.enqueued:
            self._misuse("is empty, so there is nothing to deque.")
        if self.depth:
            buffer = self.enqueued.popleft()
        elif isinstance(dtype, LocalTensor) and dtype.buffer in self.enqueued:
            buffer, dtype = dtype.buffer, dtype.dtype
            self.enqueued.remove(buffer)
        else:
            self._misuse("has depth 0, so deque needs a tensor that is enqueued in it.")
        if buffer.state != ENQUEUED:
            self._misuse("had its front buffer freed while it was still enqueued.")
        if buffer.forward != (self.forward if src is dst is None else self._forward(src, dst)):
            self._misuse("is dequeued with other positions than it was enqueued with.")
        buffer.state = HELD
        if buffer.forward:
            self.core.wait_flag(buffer.forward, buffer.forward_id)
            self.pipe.release_event_id(buffer.forward, buffer.forward_id)
        dtype = self._dtype if dtype is None else as_dtype(dtype)
        return LocalTensor(self.core, buffer, dtype, buffer.address, buffer.address + buffer.length)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Gives a buffer back, for `alloc_tensor` to use again."""
        if (buffer := tensor.buffer) not in self.buffers:
            self._misuse(f"cannot free a buffer of {buffer.name}.")
        if buffer.state == FREE:
            self._misuse("cannot free a buffer twice.")
        buffer.state = FREE
        if self.backward:
            buffer.backward_id = self.pipe.alloc_event_id(self.backward)
            self.core.set_flag(self.backward, buffer.backward_id, self.site)

    def free_all_event(self) -> None:
        """Gives back the event ids that freed buffers hold."""
        if not self.buffers or self.enqueued:
            self._misuse("cannot free its events while a buffer is enqueued.")
        for buffer in self.buffers:
            self.await_backward(buffer)

    def await_backward(self, buffer: Buffer, release: bool = True) -> None:
        if self.backward and buffer.backward_id >= 0:
            self.core.wait_flag(self.backward, buffer.backward_id)
            if release:
                self.pipe.release_event_id(self.backward, buffer.backward_id)
            buffer.backward_id = -1

    def get_tensor_count_in_que(self) -> int:
        if not self.buffers or self.position == "TSCM":
            self._misuse("is a TSCM queue, which cannot be queried.")
        self.core.poll()
        return len(self.enqueued)

    def has_tensor_in_que(self) -> bool:
        return self.get_tensor_count_in_que() > 0

    def vacant_in_que(self) -> bool:
        """Whether one more buffer may be enqueued."""
        return self.get_tensor_count_in_que() < self.depth

    def has_idle_buffer(self) -> bool:
        """Whether `alloc_tensor` would find a free buffer."""
        self.get_tensor_count_in_que()
        return any(buffer.state == FREE for buffer in self.buffers)

    def _forward(self, src: str | None, dst: str | None) -> str:
        route = self.core.arch.route(position_named(src), position_named(dst))
        return route.forward if route else self._misuse(f"has no event from {src} to {dst}.")


class TQue(TQueBind):
    """The usual queue at a position: VECIN is from global memory, VECOUT to it, A2 from A1, and so on.

    Args:
        position: A `TPosition`, such as `rt.VECIN`, or its name.
        depth: How many buffers may be enqueued at once. `init_buffer` says how many exist.
        options: As for `TQueBind`, such as `name`.

    Example:
        >>> from ascend_lab import runtime as rt
        >>> with rt.Core() as core:
        ...     outbox = rt.TQue(rt.VECOUT)
        ...     rt.TPipe(core).init_buffer(outbox, 2, 256)
        ...     tile = outbox.alloc_tensor("float16")
        ...     rt.duplicate(tile, 0, 128)
        ...     outbox.enque(tile)
        ...     tile = outbox.deque()  # a copy to global memory would come here
        ...     outbox.free_tensor(tile)
        ...     core.listing()  # + is a flag's set, and - its wait
        ['Duplicate', '+V_MTE3 0', '-V_MTE3 0', '+MTE3_V 0']
    """

    def __init__(self, position: str, depth: int = 1, **options: Any) -> None:
        super().__init__(position, position, depth, **options)

    def route_on(self, core: Core) -> Route | None:
        ends = core.arch.ends_of(self.position)
        self.src = ends[0] if ends else self.src
        return core.arch.route(*ends, self.nd2nz) if ends else None


class TSCM(TQueBind):
    """A queue into L1 that is allocated from the top downwards."""

    def __init__(self, src: str, depth: int = 1, **options: Any) -> None:
        super().__init__(src, TPosition.TSCM, depth, **options)
