"""TPipe: a core's allocator, event pools, share regions and spill area."""

from collections.abc import Sequence
from dataclasses import dataclass

from ascend_lab._util.arguments import one_of
from ascend_lab.runtime.allocator import Allocator
from ascend_lab.runtime.architecture import EVENTS, KIB, MAX_BUFFER_RECORDS, TPosition
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.instructions import copies
from ascend_lab.runtime.launch_log import Buffer, KernelFault
from ascend_lab.runtime.queues import FREE, Holder, TBuf, TQueBind
from ascend_lab.runtime.tensor import GlobalTensor, LocalTensor, Tensor, as_dtype

_MATMUL_EVENT_IDS = range(3)  # of M_MTE1, taken for the matmul library
_SPILL_FENCES = {
    ("write", "GM"): (("V_MTE3", "MTE2_MTE3"), ("MTE3_MTE2", "MTE3_V")),
    ("write", "L1"): (("V_MTE3", "MTE2_MTE3"), ("MTE3_MTE1", "MTE3_V")),
    ("read", "GM"): (("V_MTE2",), ("MTE2_V", "MTE2_MTE3")),
    ("read", "L1"): (("V_MTE1",), ("MTE1_V", "MTE1_MTE3")),
}


@dataclass
class _ShareRegion:
    start: int
    saved_cursor: int


class TPipe(Allocator):
    """Gives out a core's on-chip memory and its event ids.

    There is one on a core at a time. It is destroyed when the kernel returns, if it was not before.

    Args:
        core: By default the one that is running.

    Example:
        >>> from ascend_lab import runtime as rt
        >>> with rt.Core() as core:
        ...     pipe, inbox, scratch = rt.TPipe(core), rt.TQue(rt.VECIN), rt.TBuf()
        ...     pipe.init_buffer(inbox, 2, 1024)  # two buffers of 1024 bytes
        ...     pipe.init_buffer(scratch, 256)
        ...     scratch.get("float32")
        LocalTensor(scratch at UB 2048, 64 × float32)
    """

    max_records = MAX_BUFFER_RECORDS

    def __init__(self, core: Core | None = None) -> None:
        self.core, self.pipe = core or current_core(), self
        if self.core.pipe is not None:
            self.core.fault("misuse", "A second TPipe can hang the core. Destroy the first, or reuse it.")
        self.core.pipe = self
        self._spill: Tensor | None = None
        self._event_ids = self.core.arch.event_ids
        self._clear()
        self._serves_matmul = self.core.arch.number == 300 or (self.core.arch.number, self.core.kind) == (220, "cube")
        for _ in _MATMUL_EVENT_IDS if self._serves_matmul else ():
            self.core.set_flag("M_MTE1", self.alloc_event_id("M_MTE1"))

    def _clear(self) -> None:
        self.holders = []
        self.cursors = dict.fromkeys(self.core.capacities, 0)
        self._full_top = self.tscm_top = self.core.capacities["L1"] - self.core.arch.message_bytes
        self._ids_in_use = dict.fromkeys(EVENTS, 0)
        self._regions: dict[str, _ShareRegion] = {}

    def take(self, memory: str, length: int, name: str, holder: Holder | None = None) -> int:
        core = self.core
        if isinstance(holder, TQueBind) and holder.position == "TSCM":
            ratio, index = (1, 0) if holder.tscm_group else (core.task_ratio, core.sub_block_idx)
            start = self.tscm_top - (ratio - index) * length
            self.tscm_top -= ratio * length
        else:
            start = self.cursors[memory]
            self.cursors[memory] += length
        capacity, used = core.capacities[memory], self.cursors[memory]
        if memory == "L1" and self.tscm_top < self._full_top:
            used += capacity - self.tscm_top
        if used > capacity:
            inside = [h.buffers for h in self.holders if h.buffers[0].space.memory == memory]
            others = "".join(f", {copies[0].name} {len(copies)} × {copies[0].length} B" for copies in inside)
            message = f"{memory} needs {used} B but holds {capacity} B: {name} takes bytes {start} to {start + length}"
            message += f"{others}."
            if used > 32 * capacity or start < 0:
                core.fault(f"{memory.lower()}_overflow", message)
            core.log.report("error", f"{memory.lower()}_overflow", message)  # and goes on, for the counts
        elif memory in ("UB", "L1") and self.cursors[memory] > capacity - core.held_back_bytes:
            message = (
                f"{name} reaches into the last {core.held_back_bytes} B of {memory}, which CANN keeps for messages."
            )
            core.log.report("warning", "reserved_memory", message)
        return start

    def alloc_event_id(self, event: str) -> int:
        """The lowest free id of this kind, which is then in use until `release_event_id`."""
        try:
            used = self._ids_in_use[event]
        except KeyError:
            used = self._ids_in_use[one_of("event", event, EVENTS, KernelFault)]
        lowest = (~used & used + 1).bit_length() - 1  # the lowest bit that is 0
        if lowest >= self._event_ids:
            self.core.fault(
                "event_ids_exhausted",
                f"All {lowest} ids of {event} are in use. A freed buffer keeps one until it is allocated again: "
                "use fewer buffers, or call free_all_event on queues that are done.",
            )
        self._ids_in_use[event] = used | 1 << lowest
        return lowest

    def fetch_event_id(self, event: str) -> int:
        """The lowest free id of this kind, which stays free."""
        self.release_event_id(event, lowest := self.alloc_event_id(event))
        return lowest

    def release_event_id(self, event: str, event_id: int) -> None:
        if not 0 <= event_id < self._event_ids:
            self.core.fault("event_id", f"{event} id {event_id} is outside 0 to {self._event_ids - 1}.")
        self._ids_in_use[event] &= ~(1 << event_id)

    def fence(self, event: str) -> None:
        """A set and its wait, on a fetched id."""
        self.core.fence(event, self.fetch_event_id(event))

    def init_share_buf_start(self, mode: int, lengths: Sequence[int], sub_block_idx: int = 0) -> None:
        """Until `init_share_buf_end`, buffers lie over the shared regions of L1, L0C and UB, of these lengths."""
        if len(lengths) != 3 or sub_block_idx not in (0, 1):
            self.core.fault("bad_allocation", "A share region needs three lengths (L1, L0C, UB) and sub-block 0 or 1.")
        memories = ("L1", "L0C", "UB")[: 3 if self.core.arch.number < 220 else 2]
        for memory, length in zip(memories, lengths, strict=False):
            cursor = self.cursors[memory]
            first = memory not in self._regions
            region = self._regions.setdefault(memory, _ShareRegion(cursor, 0))
            region.saved_cursor = cursor + length if first else cursor
            self.cursors[memory] = region.start + (length // 2 if (mode, sub_block_idx) == (1, 1) else 0)
        self.cursors |= {"L0A": 0, "L0B": 0, "BT": 0}

    def init_share_buf_end(self) -> None:
        self.cursors |= {memory: region.saved_cursor for memory, region in self._regions.items()}

    def init_spm_buffer(self, *workspace_and_size: GlobalTensor | int) -> None:
        """`init_spm_buffer(workspace, size)` spills to global memory, `init_spm_buffer(size)` to L1."""
        first = workspace_and_size[0]
        if isinstance(first, GlobalTensor):
            self._spill = first
            return
        if self.core.arch.number >= 220:
            self.core.fault("bad_allocation", "From arch 220 on, the spill area must be in global memory.")
        area = TBuf(TPosition.SPM, name="spm")
        self.init_buffer(area, first)
        self._spill = area.get("uint8")

    def write_spm_buffer(self, tensor: LocalTensor, size: int | copies.DataCopyParams = 0, offset: int = 0) -> None:
        """`size` and `offset` count elements; a size of 0 is the whole tensor."""
        self._spill_copy("write", tensor, size, offset)

    def read_spm_buffer(self, tensor: LocalTensor, size: int | copies.DataCopyParams = 0, offset: int = 0) -> None:
        self._spill_copy("read", tensor, size, offset)

    def _spill_copy(self, verb: str, tensor: LocalTensor, size: int | copies.DataCopyParams, offset: int) -> None:
        if self._spill is None:
            self.core.fault("bad_allocation", "The spill area is used before init_spm_buffer.")
        area = self._spill.reinterpret_cast(tensor.dtype)[offset]
        if isinstance(size, int):
            if area.memory == "L1" and (size % 32 or offset % 32):
                self.core.fault(
                    "misaligned", f"A spill to L1 needs multiples of 32, not size {size} and offset {offset}."
                )
            size = (size or tensor.size) * tensor.itemsize // 32 * 32 // tensor.itemsize
        before, after = _SPILL_FENCES[verb, area.memory]
        for event in before:
            self.fence(event)
        dst, src = (area, tensor) if verb == "write" else (tensor, area)
        copies.data_copy(dst, src, size)
        for event in after:
            self.fence(event)

    def pop_stack_buffer(self, dtype: object) -> LocalTensor:
        """All the UB above the allocator's cursor, as temporary space. The cursor stays."""
        core, start = self.core, self.cursors["UB"]
        unusable = (core.arch.ub_kib - core.arch.total_ub_kib) * KIB + core.arch.message_bytes
        end = max(core.capacities["UB"] - unusable, start)
        stack = Buffer(core.log, "stack", core.spaces["UB"], start, end - start, core.task)
        return LocalTensor(core, stack, as_dtype(dtype), start, end)

    def reset(self) -> None:
        """Waits for the freed buffers and forgets every allocation. Each queue needs `init_buffer` again."""
        self._await_freed(release=True)
        for holder in self.holders:
            for buffer in holder.buffers:
                buffer.state = "gone with the pipe's reset"
            holder.buffers = []
        self._clear()
        self.core.modes.reset()
        self.core.mask.reset()

    def destroy(self) -> None:
        """Waits for all pipes, and lets the core have another `TPipe`."""
        if self.core.pipe is not self:
            return
        self._await_freed(release=True)
        for event_id in _MATMUL_EVENT_IDS if self._serves_matmul else ():
            self.core.wait_flag("M_MTE1", event_id)
            self.release_event_id("M_MTE1", event_id)
        self.core.barrier("ALL")
        self.core.pipe = None
        for holder in self.holders:
            if isinstance(holder, TQueBind) and any(buffer.state != FREE for buffer in holder.buffers):
                self.core.log.report(
                    "warning", "buffer_leak", f"A buffer of {holder.name} is never freed.", holder.site
                )
