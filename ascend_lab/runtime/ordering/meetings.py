"""SyncAll and the flags between cores. In both, some tasks arrive at a meeting, and then some may go on."""

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ascend_lab._util.units import counted
from ascend_lab.runtime.ordering.tasks import Tasks

Flag = int | str  # the id of a cross-core flag, or the name of a kind of SyncAll


@dataclass(eq=False)
class Meeting:
    number: int
    slot: int  # like `number`, but used again once the meeting is over, so that the checker needs few
    missing: dict[int, None]  # the tasks that have yet to arrive, in order
    waiters_left: int
    is_launch_wide: bool
    mode: int
    sites: list[int] = field(default_factory=list)  # of the arrivals
    counts: dict[int, int] = field(default_factory=dict)  # in a software SyncAll: by task, the value of its flag


@dataclass(eq=False)
class Channel:
    """A series of meetings. Each setter's nth arrival belongs to the nth."""

    setters: tuple[int, ...]
    waiters: tuple[int, ...]
    is_launch_wide: bool
    mode: int
    ahead: Counter[int] = field(default_factory=Counter)  # by setter: its arrivals at meetings that are still open
    open: deque[Meeting] = field(default_factory=deque)


class Waiting(NamedTuple):
    task: int
    flag: Flag
    site: int


class Meetings:
    """The counters of a launch. `hold` returns once the launch has run other tasks far enough to end a wait."""

    def __init__(self, tasks: Tasks, hold: Callable[[Waiting], None]) -> None:
        self.tasks, self.hold = tasks, hold
        self._channels: dict[tuple[Flag, int, int], Channel] = {}
        # These five are by task and flag.
        self._awaited: defaultdict[tuple[int, Flag], list[Channel]] = defaultdict(list)
        self._complete: defaultdict[tuple[int, Flag], deque[Meeting]] = defaultdict(deque)
        self._sets: Counter[tuple[int, Flag]] = Counter()
        self._waits: Counter[tuple[int, Flag]] = Counter()
        self._last_set: dict[tuple[int, Flag], tuple[Channel, int]] = {}  # with the task's `_all_waits` at that time
        self._all_waits: Counter[int] = Counter()
        self._free_slots: list[int] = []
        self._meeting_count = self._slot_count = 0

    def channel(self, task: int, flag: Flag, mode: int, most_tasks: int | None = None) -> Channel:
        """Mode 0 joins all cores of a kind, 1 a block's vector cores, and 2 a block's two kinds. 3 is for all cores."""
        tasks, kind = self.tasks, self.tasks.kind_of(task)
        is_launch_wide = mode in (0, 3)
        key = (flag, mode, 0 if mode == 3 else kind == "cube" if mode == 0 else task - tasks.sub_block_idx(task))
        if key not in self._channels:
            if is_launch_wide:
                setters = waiters = tuple(range(tasks.total)) if mode == 3 else tasks.of_kind(kind)[:most_tasks]
            else:
                setters = tasks.in_block_of(task, kind)
                waiters = setters if mode == 1 else self._partners(task)
            self._channels[key] = Channel(setters, waiters, is_launch_wide, mode)
            for waiter in waiters:
                self._awaited[waiter, flag].append(self._channels[key])
        return self._channels[key]

    def _partners(self, task: int) -> tuple[int, ...]:
        return self.tasks.in_block_of(task, "vector" if self.tasks.kind_of(task) == "cube" else "cube")

    def unfinished_mode(self, task: int, flag: Flag) -> int | None:
        """The mode of the task's last set of this flag, if the task cannot know that its waits are over."""
        if (task, flag) not in self._last_set:
            return None
        channel, waits = self._last_set[task, flag]
        if task in channel.waiters:
            is_open = channel.ahead[task] > 0 or any(each.mode == channel.mode for each in self._complete[task, flag])
        else:  # any wait since may have been the answer
            is_open = waits == self._all_waits[task]
        return channel.mode if is_open else None

    def arrive(self, task: int, flag: Flag, channel: Channel, site: int) -> Meeting:
        if channel.ahead[task] == len(channel.open):
            channel.open.append(self._new_meeting(channel))
        meeting = channel.open[channel.ahead[task]]
        del meeting.missing[task]
        meeting.sites.append(site)
        channel.ahead[task] += 1
        self._sets[task, flag] += 1
        self._last_set[task, flag] = channel, self._all_waits[task]
        if not meeting.missing:
            channel.open.popleft()
            channel.ahead.subtract(channel.setters)
            for waiter in channel.waiters:
                self._complete[waiter, flag].append(meeting)
        return meeting

    def _new_meeting(self, channel: Channel) -> Meeting:
        slot = self._free_slots.pop() if self._free_slots else self._slot_count
        self._slot_count, self._meeting_count = max(self._slot_count, slot + 1), self._meeting_count + 1
        missing = dict.fromkeys(channel.setters)
        return Meeting(
            self._meeting_count - 1, slot, missing, len(channel.waiters), channel.is_launch_wide, channel.mode
        )

    def counter(self, task: int, flag: Flag) -> int:
        """How many waits could end now."""
        return len(self._complete[task, flag])

    def wait(self, waiting: Waiting) -> Meeting:
        complete = self._complete[waiting[:2]]
        self._waits[waiting[:2]] += 1
        self._all_waits[waiting.task] += 1
        if not complete or complete[0].is_launch_wide:  # the last to arrive gives way too, so tasks keep their order
            self.hold(waiting)
        meeting = complete.popleft()
        meeting.waiters_left -= 1
        if not meeting.waiters_left:
            self._free_slots.append(meeting.slot)
        return meeting

    def could_end(self, waiting: Waiting) -> Iterator[int]:
        """The other tasks whose sets this wait may need."""
        task, flag, _ = waiting
        begun = [channel.open[0] for channel in self._awaited[task, flag] if channel.open]
        under_way = [meeting for meeting in begun if task not in meeting.missing]
        for meeting in under_way:
            yield from meeting.missing
        if not under_way:  # a wait names no mode, and only mode 2 needs no set by the task that waits
            yield from self._partners(task)

    def why_stuck(self, waiting: Waiting, others: dict[int, Waiting], places: list[str]) -> str:
        """The message for a wait that can never end. `others` are the tasks that wait too."""
        task, flag, _ = waiting
        name, number = self.tasks.name(task).capitalize(), self._waits[task, flag]
        awaited = next(self.could_end(waiting), None)
        if awaited is None:
            return (
                f"{name} waits for ever on cross-core flag {flag}. This is its wait number {number}, and it "
                f"{_sets_the_flag(self._sets[task, flag])} before. "
                "In modes 0 and 1, every core that waits must set it too."
            )
        other, sets = self.tasks.name(awaited), self._sets[awaited, flag]
        fate = "then it ends"
        if blocked := others.get(awaited):
            where = f"on flag {blocked.flag}" if isinstance(blocked.flag, int) else f"at a {blocked.flag}"
            fate = f"then it waits {where} ({places[blocked.site]})"
        if isinstance(flag, int):
            return (
                f"{name} waits for ever on cross-core flag {flag}. This is its wait number {number}, but {other} "
                f"{_sets_the_flag(sets)}, and {fate}."
            )
        channel = self._awaited[task, flag][0]
        has_other_forms = any(isinstance(each, str) and each != flag for each, _, _ in self._channels)
        return (
            f"{name} waits at a {flag}, which {other} never reaches. This is its {_ordinal(number)} SyncAll"
            f"{' of this form' if has_other_forms else ''}, and {other} calls {f'only {sets}' if sets else 'none'}. "
            f"{fate[0].upper()}{fate[1:]}. So far {len(channel.open[0].sites)} of {len(channel.setters)} have arrived."
        )

    def left_over(self) -> Iterator[tuple[str, int]]:
        """For a launch that has ended: a message and a site for each set that no wait has used."""
        for (task, flag), complete in self._complete.items():
            if complete:
                counts = f"is set {counted(len(complete), 'time')} more than {self.tasks.name(task)} waits on it"
                yield f"Cross-core flag {flag} {counts}. Give each set its wait.", complete[0].sites[0]
        for (flag, _, _), channel in self._channels.items():
            if channel.open:
                other = self.tasks.name(next(iter(channel.open[0].missing)))
                message = f"This set of cross-core flag {flag} never takes effect, since {other} does not set it too."
                yield message, channel.open[0].sites[0]


def _ordinal(number: int) -> str:
    return f"{number}{'th' if number % 100 in (11, 12, 13) else {1: 'st', 2: 'nd', 3: 'rd'}.get(number % 10, 'th')}"


def _sets_the_flag(count: int) -> str:
    return f"sets the flag {counted(count, 'time')}" if count else "never sets the flag"
