"""The messages of Conv3DV2's tiler, and of the Conv3D API's."""

import re

import numpy as np

from ascend_lab.errors import FormatError
from ascend_lab.kernels.conv3d.vendor import structs
from ascend_lab.kernels.readers.logs import Draft, LogReader

_PAIR = re.compile(r"(\w+): *(-?\d+)\b")
_CONV3D_NAMES = {
    **{m.path.rpartition(".")[2]: m.key for layout in (structs.OPERATOR, structs.API) for m in layout.members},
    **{"hi": "orgHi", "wi": "orgWi", "orgkD": "kernelD", "orgkH": "kernelH", "orgkW": "kernelW"},
    **{"singleCo": "singleCoreCo", "singleDo": "singleCoreDo", "singleM": "singleCoreM"},
    **{"mAL1Value": "mAL1", "nBL1Value": "nBL1", "isWeightBypass": "bl1BypassFlag"},
}
_PLATFORM = {"cores": "cube_cores", "L2Rate": "l2_rate"} | {
    memory: f"{memory.lower()}_bytes" for memory in ("L1", "L0A", "L0B", "L0C", "UB", "BT")
}


class OperatorLogReader(LogReader):
    """What is said before a call's `Tiling is:` line waits in `_next`. What is said after it goes to `_open`."""

    labels = (
        *("Platform info initialized", "Set data types", "Set formats", "platform soc info", "get tiling from"),
        *("Tiling is:", "tilingdata", "AscendC: tiling key", "dump tiling info"),
    )
    advice = "Conv3d logs with ASCEND_GLOBAL_LOG_LEVEL=0."

    def __init__(self) -> None:
        super().__init__()
        self._next, self._words = Draft(), list[int]()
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
        self._open, self._next = self._next, Draft()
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


class ApiLogReader(LogReader):
    """One field a line. A field that comes again starts the next call."""

    labels = ()
    _LEAST_FIELDS = 5  # fewer are some other program's lines

    def __init__(self) -> None:
        super().__init__()
        self._open = Draft()

    def takes(self, message: str, line: int) -> bool:
        pair = re.search(r"(?:^|\] *)(\w+): *(-?\d{1,19})$", message)
        if not pair or pair[1] not in _CONV3D_NAMES:
            return False
        if _CONV3D_NAMES[pair[1]] in self._open.record:
            self._open = Draft()
        self._open.line = self._open.line or line
        self._open.record[_CONV3D_NAMES[pair[1]]] = int(pair[2])
        if len(self._open.record) == self._LEAST_FIELDS:
            self.drafts.append(self._open)
        return True
