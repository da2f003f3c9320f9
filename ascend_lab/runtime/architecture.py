"""The five architectures: which memory a position means, how large it is, and which events order a queue."""

from enum import StrEnum
from typing import NamedTuple

KIB = 1024
PIPES = ("S", "MTE2", "MTE1", "V", "M", "FIX", "MTE3")
S, MTE2, MTE1, V, M, FIX, MTE3 = range(len(PIPES))
ALIGNMENT = {"GM": 1, "UB": 32, "L1": 32, "L0A": 512, "L0B": 512, "L0C": 64, "BT": 64, "FIXBUF": 128}
MAX_BUFFER_RECORDS = 64
CACHE_LINE_BYTES = 64  # of the scalar unit's data cache
SELF_ORDERING_MMAD_FRACTALS = 10  # from this size of result on, the hardware orders one Mmad after another
SELF_ORDERING_MMAD_BYTES = SELF_ORDERING_MMAD_FRACTALS * 16 * 16 * 4

# The 950 has queues of its own, which are not public; it borrows the 910B's.
ARCH_OF_CHIP = {1001: 100, 2002: 200, 2201: 220, 3002: 300, 3102: 310, 3510: 220}


class TPosition(StrEnum):
    GM = "GM"
    VECIN = "VECIN"
    VECOUT = "VECOUT"
    VECCALC = "VECCALC"
    LCM = "VECCALC"
    A1 = "A1"
    A2 = "A2"
    B1 = "B1"
    B2 = "B2"
    C1 = "C1"
    C2 = "C2"
    CO1 = "CO1"
    CO2 = "CO2"
    TSCM = "TSCM"
    SPM = "SPM"
    SHM = "SPM"
    C2PIPE2GM = "C2PIPE2GM"
    C2PIPE2LOCAL = "C2PIPE2LOCAL"


# `X_Y` orders pipe X before pipe Y.
_EVENT_NAMES = """
    MTE2_MTE1 MTE1_MTE2 MTE1_M M_MTE1 MTE2_V V_MTE2 MTE3_V V_MTE3 M_V V_M V_V MTE3_MTE1 MTE1_MTE3 MTE1_V V_MTE1
    MTE2_M M_MTE2 M_FIX FIX_M MTE3_MTE2 MTE2_MTE3 S_V V_S S_MTE2 MTE2_S S_MTE3 MTE3_S MTE2_FIX FIX_MTE2 FIX_S M_S
    FIX_MTE3 MTE1_FIX FIX_MTE1 FIX_FIX
"""
EVENTS = tuple(_EVENT_NAMES.split())
# The headers compile these away on the other kind of core, so both kinds of a mixed kernel may share code.
DROPPED_EVENTS = {
    "cube": ("MTE2_V", "V_MTE2", "MTE3_V", "V_MTE3", "V_V", "S_V", "V_S"),
    "vector": ("MTE2_MTE1", "MTE1_MTE2", "MTE1_M", "M_MTE1", "M_FIX", "FIX_M"),
}
HardEvent = StrEnum("HardEvent", {name: name for name in EVENTS})  # type: ignore[misc]

_FIXED_MEMORIES = {
    "GM": "GM",
    **dict.fromkeys(("VECIN", "VECOUT", "VECCALC", "C2PIPE2LOCAL"), "UB"),
    **dict.fromkeys(("A1", "B1", "TSCM", "SPM"), "L1"),
    "A2": "L0A",
    "B2": "L0B",
    "CO1": "L0C",
}
_FORWARD_EVENTS = {
    ("GM", "UB"): "MTE2_V",
    ("UB", "GM"): "V_MTE3",
    ("UB", "UB"): "MTE2_MTE3",
    ("GM", "L1"): "MTE2_MTE1",
    ("GM", "L0A"): "MTE2_M",
    ("GM", "L0B"): "MTE2_M",
    ("UB", "L1"): "MTE3_MTE1",
    ("L1", "UB"): "MTE1_V",
    ("L1", "L0A"): "MTE1_M",
    ("L1", "L0B"): "MTE1_M",
    ("L1", "BT"): "MTE1_M",
    ("L1", "FIXBUF"): "MTE1_FIX",
    ("L0C", "GM"): "M_FIX",
    ("UB", "L0C"): "V_V",
}


class Route(NamedTuple):
    """Where a queue's buffers lie, and its events for "filled" and for "may be overwritten"."""

    memory: str
    forward: str
    backward: str | None


class Architecture(NamedTuple):
    number: int
    varying_memories: tuple[str, str, str, str]  # of C1, C2, CO2 and C2PIPE2GM
    ub_kib: int
    total_ub_kib: int
    scratch_offset_kib: int
    l1_kib: int
    l0c_kib: int
    event_ids: int

    @property
    def capacities(self) -> dict[str, int]:
        kib = {"UB": self.ub_kib, "L1": self.l1_kib, "L0A": 64, "L0B": 64, "L0C": self.l0c_kib, "BT": 1, "FIXBUF": 7}
        return {memory: size * KIB for memory, size in kib.items()}

    @property
    def message_bytes(self) -> int:
        """Kept at the top of UB and of L1 for messages between separate cube and vector cores."""
        return 128 if self.number == 220 else 0

    def memory_of(self, position: str) -> str:
        varying = dict(zip(("C1", "C2", "CO2", "C2PIPE2GM"), self.varying_memories, strict=True))
        return (_FIXED_MEMORIES | varying)[position]

    def ends_of(self, position: str) -> tuple[str, str] | None:
        """The source and destination that `TQue(position)` stands for, if there may be such a queue."""
        if position in ("GM", "VECCALC") or (position == "CO2" and self.number == 220):
            return None
        if position in ("VECOUT", "SPM", "CO2"):
            return "CO2" if position == "CO2" else "VECOUT", "GM"
        sources = {"A2": "A1", "B2": "B1", "C2": "C1", "C2PIPE2GM": "B1", "C2PIPE2LOCAL": "B1"}
        return ("CO1", "CO2") if position == "CO1" else (sources.get(position, "GM"), position)

    def route(self, source: str, destination: str, nd2nz: bool = False) -> Route | None:
        old, ends = self.number < 220, (self.memory_of(source), self.memory_of(destination))
        forward = _FORWARD_EVENTS.get(ends)
        if ends[0] == "L0C" and ends[1] != "GM":
            forward = "M_V" if old else "M_FIX"
        if old and nd2nz and ends == ("GM", "L1"):
            forward = "MTE3_MTE1"
        if forward is None:
            return None
        at_source = ends[1] == "GM" or (destination == "CO2" and (source == "CO1" or not old))
        one_way = old and (source == "C1" or (source, destination) == ("CO2", "VECIN"))
        return Route(ends[not at_source], forward, None if one_way else "_".join(reversed(forward.split("_"))))


ARCHITECTURES = {
    100: Architecture(100, ("UB", "L0C", "UB", "UB"), 256, 256, 248, 1024, 256, 4),
    200: Architecture(200, ("UB", "L0C", "UB", "UB"), 256, 256, 248, 1024, 256, 8),
    220: Architecture(220, ("L1", "BT", "GM", "FIXBUF"), 192, 192, 184, 512, 128, 8),
    300: Architecture(300, ("L1", "BT", "UB", "FIXBUF"), 256, 248, 248, 1024, 128, 8),
    310: Architecture(310, ("L1", "BT", "UB", "UB"), 256, 256, 248, 1024, 128, 8),
}
