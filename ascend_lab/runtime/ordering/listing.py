"""One task's part of a log, as text."""

from ascend_lab.runtime.architecture import EVENTS, PIPES
from ascend_lab.runtime.launch_log import OPS, Kind, Log


def listing(log: Log, task: int) -> list[str]:
    def text(op: int, pipe: int, amount: int, count: int) -> str:
        name, kind = OPS[op]
        signs = {Kind.SET: "+", Kind.WAIT: "-"}
        barriers = {Kind.BARRIER: f"|{PIPES[pipe]}", Kind.BARRIER_ALL: "|ALL"}
        return f"{signs[kind]}{EVENTS[count]} {max(amount, 0)}" if kind in signs else barriers.get(kind, name)

    entries = log.tables()[0]
    rows = entries[entries["block"] == task][["op", "pipe", "amount", "count"]].tolist()
    return [text(*row) for row in rows if OPS[row[0]].kind != Kind.BUFFER_TRIP]
