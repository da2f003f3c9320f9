"""Order between cores: SyncAll, and cross-core flags."""

import bisect

import numpy as np

from ascend_lab._util.arguments import one_of
from ascend_lab._util.jit import Array
from ascend_lab.runtime.architecture import PIPES, S
from ascend_lab.runtime.core import Core, current_core
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.launch_log import ACCESS, GARBAGE_BYTE, PEEK, READ, SCRATCH, WRITE, KernelFault, Kind, define
from ascend_lab.runtime.ordering.meetings import Channel, Flag, Meeting, Meetings, Waiting
from ascend_lab.runtime.tensor import GlobalTensor, LocalTensor

_SYNC_ALL, _SET = define("SyncAll", Kind.SYNC_ALL), define("CrossCoreSetFlag", Kind.CROSS_SET)
_WAIT = define("CrossCoreWaitFlag", Kind.CROSS_WAIT)
_SOFTWARE_FORM, _SET_FLAG, _WAIT_FLAG = map(Operation, ("SyncAll", "CrossCoreSetFlag", "CrossCoreWaitFlag"))
_FLAG_BYTES = 32  # of each core, in a software SyncAll
_ALL_OF_A_KIND, _VECTORS_OF_A_BLOCK, _ALL_CORES = 0, 1, 3  # modes, as in `Meetings.channel`
_ONE_VECTOR_CORE = 4  # a mode of the 950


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
        gm_workspace: 32 bytes of global memory for each core that takes part. They must start as zeros.
        ub_workspace: As many bytes of UB.
        used_cores: In the software form, how many cores take part, from block 0 on. 0 means all.
        is_aiv_only: Whether the hardware form joins only vector cores. Give False in a cube kernel, and to join both
            kinds of core in a mixed one.
    """
    core = current_core()
    if gm_workspace is not None and ub_workspace is not None:
        return _sync_in_software(core, gm_workspace, ub_workspace, used_cores)
    if gm_workspace is not None or ub_workspace is not None or used_cores:
        core.fault("misuse", "The software SyncAll needs both workspaces. The hardware form takes no used_cores.")
    if core.arch.number != 220:
        core.fault("misuse", f"Arch {core.arch.number} has no hardware SyncAll: give the two workspaces.")
    if not core.log.is_mixed and is_aiv_only != (core.kind == "vector"):
        missing = "vector" if is_aiv_only else "cube"
        cause = f"With is_aiv_only={is_aiv_only}, SyncAll waits for {missing} cores, and this launch has none."
        core.fault("deadlock", f"{cause} Give is_aiv_only={not is_aiv_only}.")
    if core.log.is_mixed and not is_aiv_only:
        return _meet(core, "SyncAll of both kinds of core", _ALL_CORES)
    return _meet(core, "SyncAll", _ALL_OF_A_KIND)


def _sync_in_software(core: Core, flags: GlobalTensor, local_flags: LocalTensor, used_cores: int) -> None:
    if core.log.is_mixed and core.kind == "cube":
        return  # it is compiled away there
    if (flags.memory, local_flags.memory) != ("GM", "UB"):
        core.fault("misuse", "SyncAll takes a workspace in global memory, and then one in UB.")
    _SOFTWARE_FORM.check_dtypes(core, flags.dtype, local_flags.dtype)
    _SOFTWARE_FORM.check_fields(core, ["used_cores"], [used_cores])
    launched = core.block_dim * core.task_ratio
    if (participants := used_cores or launched) > launched:
        message = f"SyncAll waits for ever for {participants} arrivals, since only {launched} blocks are launched."
        core.fault("deadlock", f"{message} Give used_cores={launched} or less.")
    writers = max(participants, core.block_idx + 1)  # a block that takes no part still writes its own flag
    for name, area in (("gm_workspace", flags), ("ub_workspace", local_flags)):
        if (size_bytes := area.size * area.itemsize) < _FLAG_BYTES * writers:
            needed = f"It needs {_FLAG_BYTES * writers} B: {_FLAG_BYTES} B for each of {writers} cores."
            core.fault("misuse", f"SyncAll's {name}, in {area.buffer.name}, has {size_bytes} B. {needed}")
    if core.modes.atomic:
        message = f"Atomic {core.modes.atomic} is on, so it also acts on the copies that write this SyncAll's flags."
        core.log.report("error", "sync_flags", f"{message} Call set_atomic_none first.")

    length, key = _FLAG_BYTES * participants, (flags.buffer, flags.address)
    count, since = core.sync_counts.get(key, (0, 0))
    is_new = not count or _written_bytes(core, flags, length, since).any()  # else it counts on from the last call
    count = 1 if is_new else count + 1
    if core.block_idx >= participants:
        core.log.tasks[core.task] = core.log.tasks[core.task]._replace(left_out_by=participants)
        core.barrier("ALL")  # no block waits for it, and it can go on before the last has arrived
    else:
        if is_new:
            _check_zeros(core, flags, length)
            core.touch(flags, length, PEEK if since else READ)
        core.touch(local_flags, length, SCRATCH)
        if core.values:
            local_flags.reinterpret_cast("uint8").array(length)[:] = GARBAGE_BYTE
        _count_together(core, flags, participants, count)
    core.sync_counts[key] = count, core.log.count


def _count_together(core: Core, flags: GlobalTensor, participants: int, count: int) -> None:
    """Each core writes its count to its flag. It then reads all flags until they add up to that count for each."""
    site, meetings = core.log.site(), core.meetings
    if meetings is None:
        return core.order(_SYNC_ALL, S, site=site)
    name = f"software SyncAll of {participants} cores with flags at byte {flags.address} of {flags.buffer.name}"
    meeting = _arrive(core, _SYNC_ALL, S, name, _channel(core, meetings, name, _ALL_OF_A_KIND, participants), site)
    meeting.counts[core.task] = count
    other, its_count = next(iter(meeting.counts.items()))
    if its_count != count:
        message = (
            "The flags of a software SyncAll count its calls, and the counts must agree. Here "
            f"{meetings.tasks.name(other)} is at {its_count}, and {meetings.tasks.name(core.task)} at {count}. "
            "Give each used_cores its own flags, and do not reset them."
        )
        core.log.report("error", "sync_flags", message)
    meetings.wait(Waiting(core.task, name, site))
    core.touch(flags, _FLAG_BYTES * participants, PEEK)
    return _record_wait(core, meeting, site)


def _written_bytes(core: Core, flags: GlobalTensor, length: int, since: int = 0) -> Array:
    """For each byte of the flags, whether any core has written it from that entry on."""
    where, accesses = slice(flags.address, flags.address + length), np.frombuffer(core.log.accesses, ACCESS)
    accesses = accesses[bisect.bisect_left(accesses["entry"], since) :]
    writes = accesses[(accesses["buffer"] == flags.buffer.index) & (accesses["mode"] >= WRITE)]
    is_written = np.zeros(length, bool)
    for _, _, address, run_bytes, repeats, stride, _ in writes[writes["address"] < where.stop].tolist():
        for start in range(address, min(address + (repeats - 1) * stride + 1, where.stop), max(stride, 1)):
            is_written[max(start - where.start, 0) : max(start + run_bytes - where.start, 0)] = True
    return is_written


def _check_zeros(core: Core, flags: GlobalTensor, length: int) -> None:
    """Where the values are known. The race checker finds flags that nothing wrote."""
    space, where = flags.buffer.space, slice(flags.address, flags.address + length)
    is_written = _written_bytes(core, flags, length)
    known = np.zeros(length, np.uint8)
    if space.host_values is not None:
        known[~is_written] = space.host_values().reshape(-1).view(np.uint8)[where][~is_written]
    if core.values and space.data is not None:
        known[is_written] = space.data[where][is_written]
    if len(wrong := np.flatnonzero(known.view(np.int32)[:: _FLAG_BYTES // 4])):  # a core counts in its first word
        value = known.view(np.int32)[wrong[0] * _FLAG_BYTES // 4]
        message = f"The flags of a software SyncAll must start at zero, but that of block {wrong[0]} is {value}."
        core.log.report("error", "sync_flags", f"{message} Zero {flags.buffer.name} first.")


def _meet(core: Core, name: str, mode: int) -> None:
    site = core.log.site()
    if core.meetings is None:  # a lone core has nobody to wait for
        return core.order(_SYNC_ALL, S, site=site)
    _arrive(core, _SYNC_ALL, S, name, _channel(core, core.meetings, name, mode), site)
    return _leave(core, core.meetings, name, site)


def _channel(core: Core, meetings: Meetings, flag: Flag, mode: int, participants: int | None = None) -> Channel:
    tasks = meetings.tasks
    if mode in (_ALL_OF_A_KIND, _ALL_CORES) and tasks.total > tasks.cores:
        what = "A cross-core flag of mode 0" if isinstance(flag, int) else "SyncAll"
        room = f"{tasks.cores // tasks.per_block} {'cube ' if core.log.is_mixed else ''}cores"
        core.fault("deadlock", f"{what} needs all {tasks.blocks} blocks running at once, and there are {room}.")
    return meetings.channel(core.task, flag, mode, participants)


def _arrive(core: Core, op: int, pipe: int, flag: Flag, channel: Channel, site: int) -> Meeting:
    assert core.meetings is not None
    meeting = core.meetings.arrive(core.task, flag, channel, site)
    core.order(op, pipe, meeting.slot, len(meeting.sites) == 1, meeting.number, site)
    return meeting


def _leave(core: Core, meetings: Meetings, flag: Flag, site: int) -> None:
    _record_wait(core, meetings.wait(Waiting(core.task, flag, site)), site)


def _record_wait(core: Core, meeting: Meeting, site: int) -> None:
    core.order(_WAIT, S, meeting.slot, meeting.is_launch_wide, meeting.number, site)


def _meetings_of(core: Core) -> Meetings:
    return core.meetings or core.fault("misuse", "A cross-core flag needs a launch: a lone core has no other to meet.")


def _flag_id(core: Core, operation: Operation, flag_id: int) -> int:
    """The hardware keeps only the bits that fit."""
    operation.check_fields(core, ["flag_id"], [flag_id])
    return int(flag_id) % (operation.row.fields["910B"]["flag_id"].most + 1)


def cross_core_set_flag(flag_id: int, *, mode_id: int, pipe: str) -> None:
    """AscendC's `CrossCoreSetFlag`: tells other cores once a pipe has finished all that was issued to it before.

    Args:
        flag_id: Which flag, from 0 to 15.
        mode_id: Who takes part. 0: all cores of this kind. 1: the vector cores of this block. 2: this block's cube
            core tells its vector cores, or all of them together tell the cube core.
        pipe: The pipe whose work the others need, such as "FIX" or "MTE3". It cannot be "S" or "ALL".
    """
    core = current_core()
    meetings, flag, site = _meetings_of(core), _flag_id(core, _SET_FLAG, flag_id), core.log.site()
    number = PIPES.index(one_of("pipe of a cross-core flag", pipe, PIPES[1:], KernelFault))
    modes, counter = (_SET_FLAG.row.fields["910B"][name] for name in ("mode_id", "counter"))
    if mode_id not in range(modes.most + 1):
        rule = "not_modelled" if mode_id == _ONE_VECTOR_CORE and core.instruction_set == "950" else "unsupported_mode"
        core.fault(rule, f"CrossCoreSetFlag is modelled for mode_id 0 to {modes.most}, not {mode_id}.")
    if number not in core.pipes or (mode_id == _VECTORS_OF_A_BLOCK and core.kind == "cube"):
        what = "flags of mode 1" if number in core.pipes else f"{pipe} pipe"
        core.fault("wrong_core", core.lacks(what))
    if mode_id != _ALL_OF_A_KIND and not core.log.is_mixed:
        core.fault("wrong_core", f'A cross-core flag of mode {mode_id} needs a kernel with core_kind="mix".')
    if (unfinished := meetings.unfinished_mode(core.task, flag)) not in (None, mode_id):
        message = (
            f"Cross-core flag {flag} is set in mode {mode_id} while its set in mode {unfinished} may lack its wait."
        )
        core.log.report("error", "misuse", f"{message} Finish the waits of one mode first, or use another flag id.")
    channel = _channel(core, meetings, flag, int(mode_id))
    if not _arrive(core, _SET, number, flag, channel, site).missing:
        for waiter in channel.waiters:
            if meetings.counter(waiter, flag) > counter.most:
                message = (
                    f"Cross-core flag {flag} can be set {counter.most + 1} times before {meetings.tasks.name(waiter)} "
                    f"waits on it, and its counter holds {counter.most}. Let the waiting core answer with another flag."
                )
                core.log.report("error", "flag_overflow", message)


def cross_core_wait_flag(flag_id: int) -> None:
    """AscendC's `CrossCoreWaitFlag`: holds back all later work of this core until the flag's sets take effect.

    Args:
        flag_id: The id that `cross_core_set_flag` uses.
    """
    core = current_core()
    _leave(core, _meetings_of(core), _flag_id(core, _WAIT_FLAG, flag_id), core.log.site())
