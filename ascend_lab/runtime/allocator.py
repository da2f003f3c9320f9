"""The bump allocation that a pipe and its pools have in common."""

import operator
import sys
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

from ascend_lab._util.arguments import one_of
from ascend_lab._util.integers import round_up
from ascend_lab.runtime.architecture import MAX_BUFFER_RECORDS, TPosition
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.launch_log import Allocation, Buffer, KernelFault
from ascend_lab.runtime.queues import Holder, TBuf, TQueBind, position_named
from ascend_lab.runtime.tensor import LocalTensor, as_dtype

if TYPE_CHECKING:
    from ascend_lab.runtime.pipe import TPipe

_MAX_POOL_RECORDS = 16


class Allocator(ABC):
    core: Core
    pipe: "TPipe"
    max_records: int
    holders: list[TQueBind | TBuf]

    @abstractmethod
    def take(self, memory: str, length: int, name: str, holder: Holder | None = None) -> int:
        """The address of `length` further bytes."""

    @property
    def records_left(self) -> int:
        return self.max_records - sum(len(holder.buffers) for holder in self.holders)

    def init_buffer(self, holder: TQueBind | TBuf, *sizes: int) -> None:
        """`init_buffer(queue, buffers, length)` or `init_buffer(tbuf, length)`, with lengths in bytes."""
        core = self._running_core()
        name = holder.name = holder.name or _variable_holding(holder) or f"{holder.position}{len(self.holders)}"
        if len(sizes) != (2 if isinstance(holder, TQueBind) else 1):
            core.fault(
                "bad_allocation", f"{name}: write init_buffer(queue, buffers, length) or init_buffer(tbuf, length)."
            )
        count, length = map(operator.index, (1, *sizes)[-2:])
        route = holder.route_on(core) if isinstance(holder, TQueBind) else None
        memory = route.memory if route else core.arch.memory_of(holder.position)
        if memory == "GM" or (isinstance(holder, TQueBind) and not route):
            core.fault("bad_allocation", f"{name} cannot be at {holder.position} on arch {core.arch.number}.")
        if length < 1 or not 1 <= count <= MAX_BUFFER_RECORDS:
            core.fault(
                "bad_allocation", f"{name} asks for {count} buffers of {length} B; it needs 1 to 64, of 1 B or more."
            )
        if isinstance(holder, TQueBind) and any(
            fixed not in (0, asked) for fixed, asked in zip(holder.config, sizes, strict=True)
        ):
            core.fault("bad_allocation", f"{name} is configured for (buffers, length) = {holder.config}, not {sizes}.")
        if count > self.records_left:
            core.fault(
                "too_many_buffers",
                f"{name} needs {count} buffer records, and {self.records_left} of {self.max_records} are left.",
            )

        each = round_up(length, 32)
        start = self.take(memory, count * each, name, holder)
        holder.core, holder.pipe, holder.site = core, self.pipe, core.log.site()
        holder.buffers = [
            Buffer(core.log, name, core.spaces[memory], start + i * each, each, core.task) for i in range(count)
        ]
        for buffer in holder.buffers:
            buffer.is_tscm = holder.position == "TSCM"
        core.log.allocations.append(Allocation(core.task, holder.buffers))
        self.holders.append(holder)
        if route and isinstance(holder, TQueBind):
            holder.start(route)

    def init_buf_pool(self, pool: "TBufPool", length: int, share: "TBufPool | None" = None) -> None:
        """Gives a pool `length` bytes, or with `share` the very bytes of that other pool."""
        core = self._running_core()
        pool.name = pool.name or _variable_holding(pool) or "pool"
        memory, length = core.arch.memory_of(pool.position), round_up(operator.index(length), 32)
        if memory not in ("UB", "L1") or length < 1:
            core.fault("bad_allocation", f"{pool.name} must have 1 B or more, in UB or L1.")
        if isinstance(self, TBufPool) and pool.max_records > (self.max_records if share else self.records_left):
            core.log.report(
                "warning", "too_many_buffers", f"{pool.name} declares more records than {self.name} has left."
            )
        if share is None:
            pool.start, pool.length = self.take(memory, length, pool.name), length
        elif share.memory != memory or length > share.length:
            core.fault(
                "bad_allocation",
                f"{pool.name} ({length} B of {memory}) cannot share {share.name} ({share.length} B of {share.memory}).",
            )
        else:
            pool.start, pool.length = share.start, share.length
        pool.core, pool.pipe, pool.memory, pool.cursor = core, self.pipe, memory, pool.start

    def _running_core(self) -> Core:
        return (
            self.core
            if hasattr(self, "core")
            else current_core().fault("bad_allocation", "A pool is used before init_buf_pool.")
        )

    def _await_freed(self, release: bool) -> None:
        for holder in self.holders:
            if isinstance(holder, TQueBind):
                for buffer in holder.buffers:
                    holder.await_backward(buffer, release)


class TBufPool(Allocator):
    """A part of UB or L1 with its own allocator and `buf_id_size` records, for reusing memory between phases."""

    def __init__(self, position: str = TPosition.VECCALC, buf_id_size: int = 4, *, name: str | None = None) -> None:
        self.position, self.name, self.memory = position_named(position), name, ""
        self.max_records, self.holders = min(buf_id_size, _MAX_POOL_RECORDS), []
        self.start = self.cursor = self.length = 0

    def take(self, memory: str, length: int, name: str, holder: Holder | None = None) -> int:
        left = self.start + self.length - self.cursor
        if memory != self.memory or length > left:
            self.core.fault(
                "pool_overflow",
                f"{name} needs {length} B of {memory}, and {self.name} has {left} B of {self.memory} left.",
            )
        self.cursor += length
        return self.cursor - length

    def reset(self) -> None:
        """Waits for the pool's freed buffers and gives up its space. Like the vendor's, it keeps their event ids."""
        self._await_freed(release=False)
        self.holders, self.start, self.cursor, self.length = [], 0, 0, 0


class LocalMemAllocator:
    """Gives out tensors in one memory, for a kernel that has no `TPipe` and sets its own events.

    Args:
        memory: "UB", "L1", "L0A", "L0B", "L0C" or "BT".
    """

    def __init__(self, memory: str = "UB") -> None:
        self.core, self._cursor = current_core(), 0
        self.memory = one_of("memory", memory, self.core.capacities, KernelFault)

    def alloc(self, dtype: Any, tile_size: int, *, name: str | None = None) -> LocalTensor:
        """The next `tile_size` elements."""
        tensor = _tensor_at(self.core, self.memory, self._cursor, tile_size, dtype, name)
        self._cursor = round_up(tensor.end, 32)
        return tensor

    def get_cur_addr(self) -> int:
        return self._cursor


def local_tensor(position: str, address: int, tile_size: int, dtype: Any, *, name: str | None = None) -> LocalTensor:
    """AscendC's `LocalTensor<T>(position, address, tileSize)`: a tensor at an address that you choose.

    Args:
        position: A `TPosition`, or its name.
        address: In bytes, a multiple of 32. Tensors may overlap.
        tile_size: How many elements it has.
        dtype: Their dtype.
        name: What findings call it. By default, its memory and address.
    """
    core = current_core()
    position = position_named(position)
    tensor = _tensor_at(core, core.arch.memory_of(position), address, tile_size, dtype, name)
    tensor.buffer.is_tscm = position == "TSCM"
    return tensor


def _tensor_at(core: Core, memory: str, address: int, count: int, dtype: Any, name: str | None) -> LocalTensor:
    dtype, address = as_dtype(dtype), operator.index(address)
    name, length = name or f"{memory}[{address}]", round_up(operator.index(count) * dtype.itemsize, 32)
    if memory == "GM" or address < 0 or address % 32 or length < 1:
        core.fault("bad_allocation", f"{name} must be on the chip, start at a multiple of 32 B, and not be empty.")
    if address + length > core.capacities[memory]:
        message = f"{memory} holds {core.capacities[memory]} B, but {name} takes bytes {address} to {address + length}."
        if address + length > 32 * core.capacities[memory]:
            core.fault(f"{memory.lower()}_overflow", message)
        core.log.report("error", f"{memory.lower()}_overflow", message)
    if (name, address, length) not in (known := core.spaces[memory].placed):  # a loop may make it many times
        known[name, address, length] = Buffer(core.log, name, core.spaces[memory], address, length, core.task)
        core.log.allocations.append(Allocation(core.task, [known[name, address, length]]))
    tensor = LocalTensor(core, known[name, address, length], dtype, address, address + length)
    tensor.set_size(count)
    return tensor


def _variable_holding(thing: object) -> str | None:
    """The name that the caller of the allocator knows it by, as a local or as an attribute of `self`."""
    names = sys._getframe(2).f_locals
    candidates = (*getattr(names.get("self"), "__dict__", {}).items(), *names.items())
    return next((name for name, value in candidates if value is thing), None)
