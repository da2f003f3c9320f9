"""A causal conv in a spreadsheet's row."""

import re

from ascend_lab.errors import FormatError
from ascend_lab.kernels.causal_conv1d.arguments.validation import MAX_SEQUENCES
from ascend_lab.kernels.causal_conv1d.problem import CausalConv1d
from ascend_lab.kernels.readers.sheets import BATCH, BIAS, DTYPE, SheetReader, SheetRow

_CHANNELS = ("dim", "维度", "通道数", "通道")
_SEQ_LENS, _SEQ_LEN = ("seq_lens", "序列长度"), ("seq_len", "长度")
_WIDTH = ("width", "宽度", "卷积核宽度", "卷积核大小")
_ACTIVATION, _MODE = ("activation", "激活", "激活函数"), ("mode", "模式")
_INITIAL_STATE = ("has_initial_state", "初始状态")
_COLUMNS = {
    *(*_CHANNELS, *_SEQ_LENS, *_SEQ_LEN, *BATCH, *_WIDTH),
    *(*DTYPE, *BIAS, *_ACTIVATION, *_MODE, *_INITIAL_STATE),
}


def _read(row: SheetRow) -> CausalConv1d:
    keys = (*_SEQ_LENS, *_SEQ_LEN)
    if re.search(r"[xX×*]|^\d{1,2}(,\d{3})+$|^\d{3},\d{3}$|\d,0\d", row.text(*keys).replace("\uff0c", ",")):
        raise FormatError(
            f"seq_lens is {row.text(*keys)!r:.60}, which could be one length or several. Use no thousands marks, put "
            "a space between lengths, and give a count of equal ones as batch."
        )
    lengths = row.wholes(*keys) if row.text(*_SEQ_LENS) else [row.whole(*_SEQ_LEN)]
    batch = row.whole(*BATCH, default=len(lengths))
    if len(lengths) not in (1, batch):
        raise FormatError(f"Its batch is {batch}, and it has {len(lengths)} seq_lens.")
    lengths *= min(batch // len(lengths), MAX_SEQUENCES + 1)
    activation = row.text(*_ACTIVATION).lower() or "silu"
    flags = row.flags(*_INITIAL_STATE) if row.text(*_INITIAL_STATE) else None
    return CausalConv1d(
        lengths,
        row.whole(*_CHANNELS),
        row.whole(*_WIDTH, default=4),
        row.text(*DTYPE) or "bfloat16",
        row.flag(*BIAS, default=False),
        None if activation in ("none", "无") else activation,
        row.text(*_MODE).lower() or "prefill",
        flags[0] if flags and len(flags) == 1 else flags,
    )


SHEET = SheetReader("the causal conv", _CHANNELS, _COLUMNS, _read)
