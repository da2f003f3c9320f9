"""The messages of each tiler, gathered into calls. They are found by their own text, and their fields by name."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ascend_lab._util.documents import reading
from ascend_lab.errors import FormatError
from ascend_lab.formats.cann.calls import Call
from ascend_lab.hardware import Chip
from ascend_lab.hardware.catalogue import chip_names
from ascend_lab.kernels.base.vendor import VendorOperator
from ascend_lab.kernels.causal_conv1d.tiling import ROW_CAPACITY, UB_BYTES_PER_CHANNEL
from ascend_lab.kernels.causal_conv1d.vendor.operator import CausalConv1dOperator
from ascend_lab.kernels.causal_conv1d.vendor.planner import UB_RESERVE_BYTES
from ascend_lab.kernels.conv3d.vendor import structs
from ascend_lab.kernels.conv3d.vendor.operator import Conv3dOperator

LABELS = re.compile(
    r"Tiling result:|FnHostPlan|FnDimCoSplit|DimTile\(update\)|Platform info initialized|Set data types|Set formats"
    r"|platform soc info|get tiling from|Tiling is:|tilingdata|AscendC: tiling key|dump tiling info"
)
WORTH_READING = re.compile(rf"{LABELS.pattern}|[\d,]\s*$")

_BRACKETED, _PAIR = re.compile(r"(\w+)\[([^]]*)\]"), re.compile(r"(\w+): *(-?\d+)\b")
_CONV3D_NAMES = {
    **{m.path.rpartition(".")[2]: m.key for layout in (structs.OPERATOR, structs.API) for m in layout.members},
    **{"hi": "orgHi", "wi": "orgWi", "orgkD": "kernelD", "orgkH": "kernelH", "orgkW": "kernelW"},
    **{"singleCo": "singleCoreCo", "singleDo": "singleCoreDo", "singleM": "singleCoreM"},
    **{"mAL1Value": "mAL1", "nBL1Value": "nBL1", "isWeightBypass": "bl1BypassFlag"},
}
_PLATFORM = {"cores": "cube_cores", "L2Rate": "l2_rate"} | {
    memory: f"{memory.lower()}_bytes" for memory in ("L1", "L0A", "L0B", "L0C", "UB", "BT")
}


@dataclass
class Draft:
    """A call as far as the log has come."""

    operator: VendorOperator[Any, Any]
    line: int = 0
    record: dict[str, int] = field(default_factory=dict)
    logged: dict[str, Any] = field(default_factory=dict)  # arguments of the problem that are not numbers
    platform: dict[str, int] = field(default_factory=dict)
    soc: str = ""
    origin: str = ""
    fault: str = ""

    def call(self, place: str, missing: Mapping[str, Any]) -> Call:
        if self.fault:
            raise FormatError(f"{place}: {self.fault}")
        with reading(place):
            chip = Chip.load(self.soc).replace(**self.platform) if self.soc in chip_names() else None
        usable = (*self.operator.problem_keywords, *self.operator.tiling_keywords)
        given = {name: value for name, value in missing.items() if name in usable} | self.logged
        return Call(self.operator, place, self.record, given, chip, self.platform, self.origin)


class Reader(ABC):
    def __init__(self) -> None:
        self.drafts: list[Draft] = []

    @abstractmethod
    def takes(self, message: str, line: int) -> bool:
        """Reads the message, if it is one of this tiler's."""


class CausalReader(Reader):
    def __init__(self) -> None:
        super().__init__()
        self._open: Draft | None = None

    def takes(self, message: str, line: int) -> bool:
        label = re.search(r"(Tiling result|FnHostPlan|FnDimCoSplit|DimTile)\b[^:]*:(.*)", message)
        if not label or (label[1] == "Tiling result" and "mode[" not in label[2] and self._open is None):
            return False
        if self._open is None:
            self._open = Draft(
                CausalConv1dOperator(), line, fault="The call has no whole `Tiling result` line. Was the log cut short?"
            )
            self.drafts.append(self._open)
        draft, pairs = self._open, dict(_BRACKETED.findall(label[2]))
        numbers = {name: int(value) for name, value in pairs.items() if re.fullmatch(r"-?\d{1,18}", value)}
        if (cap := numbers.get("ubLimitedBaseDim", ROW_CAPACITY)) < ROW_CAPACITY:
            draft.platform["ub_bytes"] = cap * UB_BYTES_PER_CHANNEL + UB_RESERVE_BYTES
        if label[1] == "FnHostPlan":
            draft.record |= {name: numbers[name] for name in ("inputMode", "cuSeqlen") if name in numbers}
        if label[1] == "Tiling result":
            self._open, names = None, {"hasActivation": "activationMode", "fnPlan": "fnPlanKey"}
            draft.record |= {names.get(name, name): value for name, value in numbers.items()}
            draft.platform |= {"vector_cores": numbers["coreNum"]} if "coreNum" in numbers else {}
            if tokens := re.fullmatch(r"(\d{1,18}), *(\d{1,18})", pairs.get("tokenTiling", "")):
                draft.record |= {"tokenBlockSize": int(tokens[1]), "tokenBlockCnt": int(tokens[2])}
                draft.line, draft.fault = line, ""
        return True


class Conv3dReader(Reader):
    """What is said before a call's `Tiling is:` line waits in `_next`. What is said after it goes to `_open`."""

    def __init__(self) -> None:
        super().__init__()
        self._next, self._words = Draft(Conv3dOperator()), list[int]()
        self._open: Draft | None = None
        self._dumping = False

    def takes(self, message: str, line: int) -> bool:
        pairs = {_CONV3D_NAMES.get(name, name): int(value) for name, value in _PAIR.findall(message)}
        if self._dumping and re.fullmatch(r"(\d{1,10},)+", message):
            return self._dump(message, line)
        if "Platform info initialized" in message:
            self._next.platform = {_PLATFORM[name]: value for name, value in pairs.items() if name in _PLATFORM}
        elif found := re.search(r"Set (data types|formats) - fmap: *(\w+),", message):
            self._next.logged["dtype" if found[1] == "data types" else "layout"] = found[2]
        elif found := re.search(r"platform soc info: *(?:Ascend)?([\w-]+),.*num: *(\d+)", message):
            self._next.soc, self._next.platform["cube_cores"] = found[1], int(found[2])
        elif found := re.search(r"get tiling from (\w+)", message):
            self._next.origin = found[1]
        elif re.search(r"AscendC: (ops|api) tilingdata:", message):
            self._start(line).fault = "This is the Ascend 950's conv3d tiler, which ascend_lab does not model."
        elif "Conv3Dv2Tiling success, Tiling is:" in message:
            self._start(line).record |= pairs
        elif re.search(r"tilingdata (shape|scalar)Info:", message):
            (self._open or self._start(line)).record |= pairs
        elif (found := re.search(r"AscendC: tiling key: *(\d+)\.", message)) and self._open:
            self._open.record |= {"tilingKey": int(found[1]), "outputOrder": int(found[1]) // 16}
        elif found := re.search(rf"tiling data size:{structs.OPERATOR.size}, content:((?:\d{{1,10}},)*)", message):
            self._words, self._dumping = [], True
            return self._dump(found[1], line)
        else:
            return False
        return True

    def _start(self, line: int) -> Draft:
        self._open, self._next = self._next, Draft(Conv3dOperator())
        self._open.line, self._dumping = line, False
        self.drafts.append(self._open)
        return self._open

    def _dump(self, words: str, line: int) -> bool:
        """The struct itself, which may go on over several lines. It ends the call."""
        self._words += [int(word) % 2**32 for word in words.split(",")[:-1]]
        if 4 * len(self._words) == structs.OPERATOR.size:
            draft = self._open or self._start(line)
            self._open, self._dumping = None, False
            try:
                draft.record = structs.OPERATOR.unpack(np.array(self._words, "<u4").tobytes()) | draft.record
            except FormatError as error:
                draft.fault = str(error)
        return True


class ApiReader(Reader):
    """One field a line. A field that comes again starts the next call."""

    _LEAST_FIELDS = 5  # fewer are some other program's lines

    def __init__(self) -> None:
        super().__init__()
        self._open = Draft(Conv3dOperator())

    def takes(self, message: str, line: int) -> bool:
        pair = re.search(r"(?:^|\] *)(\w+): *(-?\d{1,19})$", message)
        if not pair or pair[1] not in _CONV3D_NAMES:
            return False
        if _CONV3D_NAMES[pair[1]] in self._open.record:
            self._open = Draft(Conv3dOperator())
        self._open.line = self._open.line or line
        self._open.record[_CONV3D_NAMES[pair[1]]] = int(pair[2])
        if len(self._open.record) == self._LEAST_FIELDS:
            self.drafts.append(self._open)
        return True


READERS = (CausalReader, Conv3dReader, ApiReader)
