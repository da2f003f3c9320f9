"""The messages of the causal conv's tiler."""

import re

from ascend_lab.kernels.causal_conv1d.tiling import ROW_CAPACITY, UB_BYTES_PER_CHANNEL
from ascend_lab.kernels.causal_conv1d.vendor.planner import UB_RESERVE_BYTES
from ascend_lab.kernels.readers.logs import Draft, LogReader

_BRACKETED = re.compile(r"(\w+)\[([^]]*)\]")


class CausalLogReader(LogReader):
    labels = ("Tiling result:", "FnHostPlan", "FnDimCoSplit", "DimTile(update)")
    advice = (
        "A stock vllm-ascend build logs nothing for the causal conv: give OP_LOGD a body in "
        "csrc/common/include/tiling_base/error_log.h, and rebuild."
    )

    def __init__(self) -> None:
        super().__init__()
        self._open: Draft | None = None

    def takes(self, message: str, line: int) -> bool:
        label = re.search(r"(Tiling result|FnHostPlan|FnDimCoSplit|DimTile)\b[^:]*:(.*)", message)
        if not label or (label[1] == "Tiling result" and "mode[" not in label[2] and self._open is None):
            return False
        if self._open is None:
            self._open = Draft(line, fault="The call has no whole `Tiling result` line. Was the log cut short?")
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
