"""A spreadsheet's row as a problem."""

import contextlib
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from ascend_lab._util.arguments import dtype_name
from ascend_lab.errors import AscendLabError, FormatError
from ascend_lab.formats.sheets.tables import CellTable, column_key, whole_in
from ascend_lab.kernels.base.kernel import Problem
from ascend_lab.kernels.causal_conv1d import CausalConv1d
from ascend_lab.kernels.causal_conv1d.arguments.validation import MAX_SEQUENCES
from ascend_lab.kernels.conv3d import Conv3d

OUT_CHANNELS = ("cout", "out_channels", "c_out", "输出通道", "输出通道数", "output_channels", "outchannels")
CHANNELS = ("dim", "维度", "通道数", "通道")
CALLS = ("calls", "count", "调用次数", "次数", "数量")
NAMES = ("name", "layer", "problem", "preset", "layer_name", "op_name", "名称", "层", "层名", "层名称", "算子名称")
REMARKS = ("id", "note", "notes", "comment", "source", "备注", "说明", "序号", "编号")
_INPUT_SHAPE = ("input_shape", "输入形状", "输入尺寸", "输入大小", "输入shape")
_INPUT = (
    ("n", "batch", "batch_size", "批大小", "批量", "批量大小", "批次", "批次大小"),
    ("cin", "in_channels", "c_in", "c", "input_channels", "输入通道", "输入通道数"),
    ("d", "di", "depth", "深度", "深", "输入深度", "帧数"),
    ("h", "hi", "height", "高度", "高", "输入高度"),
    ("w", "wi", "width", "宽度", "宽", "输入宽度"),
)
_TRIPLES = {
    "kernel_size": ("kernel", "kernel_size", "k", "kernel_shape", "卷积核", "卷积核大小", "卷积核尺寸", "核大小"),
    "stride": ("stride", "strides", "s", "步长", "卷积步长", "步幅"),
    "padding": ("padding", "pad", "pads", "p", "填充", "填充大小", "填充方式", "补零"),
    "dilation": ("dilation", "dilations", "膨胀", "膨胀率", "膨胀系数", "空洞", "空洞率", "扩张", "扩张率"),
}
_PAD_SIDES = (
    ("pad_head",),
    ("pad_tail",),
    ("pad_top", "pad_up"),
    ("pad_bottom", "pad_down"),
    ("pad_left",),
    ("pad_right",),
)
_GROUPS = ("groups", "g", "group", "分组", "分组数", "组数")
_DTYPE = ("dtype", "data_type", "precision", "数据类型", "精度")
_BIAS = ("bias", "has_bias", "偏置", "是否有偏置")
_LAYOUT = ("layout", "布局", "数据格式")
_SEQ_LENS, _SEQ_LEN = ("seq_lens", "序列长度"), ("seq_len", "长度")
_WIDTH = ("width", "宽度", "卷积核宽度", "卷积核大小")
_ACTIVATION, _MODE = ("activation", "激活", "激活函数"), ("mode", "模式")
_INITIAL_STATE = ("has_initial_state", "初始状态")

CONV3D_COLUMNS = {
    *(key for keys in (OUT_CHANNELS, _INPUT_SHAPE, *_INPUT, *_PAD_SIDES, _GROUPS, _DTYPE, _BIAS) for key in keys),
    *(f"{key}{axis}" for keys in _TRIPLES.values() for key in keys for axis in ("", "_d", "_h", "_w")),
    *(*_LAYOUT, "hf32", "pointwise"),
}
CAUSAL_COLUMNS = {
    *(*CHANNELS, *_SEQ_LENS, *_SEQ_LEN, *_INPUT[0], *_WIDTH),
    *(*_DTYPE, *_BIAS, *_ACTIVATION, *_MODE, *_INITIAL_STATE),
}

_Built = TypeVar("_Built")
_SUMMARY = re.compile(
    r"((grand|sub)_?)?(totals?|sum|overall|average|avg|mean|median|std|stdev|stddev|min|max|minimum|maximum)"
    r"(_(input|prompt|seq|len|length|tokens|time|value))*|(total|average)_\w{1,12}|all|count|p(50|75|90|95|99|99_?9)"
    r"|gesamt\w*|summe|mittelwert|durchschnitt|somme|moyenne"
    r"|(全部|总)?([合总總小共累][计計]|[汇匯][总總]|总[和数]|求和|平均|均值|中位数|标准差|最[大小长短高低])"
    r"(值|数|输入|请求|序列|长度|耗时|时间|时延|_?tokens?)*"
)
_FLAGS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "是", "有"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "否", "无"), False),
}


def bare(key: str) -> str:
    """A column's key without underscores, and without a hint such as the one in "stride (D, H, W)"."""
    return re.sub(r"_(n[_x]?c[_x]?)?d[_x]?h[_x]?w$", "", key).replace("_", "")


class SheetRow:
    """Cells by their column's `bare` key. An empty one is absent.

    `above` has, for each empty cell that may once have been merged, the last value above it.
    """

    def __init__(self, place: str, line: int, cells: dict[str, str], above: dict[str, str]) -> None:
        self.place, self.line, self.above = place, line, above
        self._cells: dict[str, str] = {}
        self._read: set[str] = set()
        for key, cell in cells.items():
            if cell and self._cells.setdefault(bare(key), cell) != cell:
                raise FormatError(f"{place}: Two of its columns are {key}, and they disagree.")

    def build(self, builder: Callable[["SheetRow"], _Built]) -> _Built:
        """Refuses an empty cell if the value above it would give another result than the default does."""
        built = builder(self)
        # Some cells are valid only together, as those for three axes are.
        for filled in [*({key: cell} for key, cell in self.above.items()), self.above]:
            other = built
            with contextlib.suppress(AscendLabError):
                other = builder(SheetRow(self.place, self.line, self._cells | filled, {})) if filled else built
            if other != built:
                key, cell = next(iter(filled.items()))
                raise FormatError(
                    f"Its {key} is empty, below {cell!r:.60}. That may be a merged cell, or mean the default. "
                    "Fill in the value, or write N/A for the default."
                )
        return built

    def _found(self, keys: Iterable[str]) -> dict[str, str]:
        found = {key: self._cells[short] for key in keys if (short := key.replace("_", "")) in self._cells}
        self._read.update(map(bare, found))
        return found

    def first(self, *keys: str) -> str:
        return next(iter(self._found(keys).values()), "")

    def text(self, *keys: str) -> str:
        """The keys are names for one thing."""
        if len(set((found := self._found(keys)).values())) > 1:
            raise FormatError(f"Its {' and '.join(found)} disagree.")
        return next(iter(found.values()), "")

    def require_read(self, keys: Iterable[str]) -> None:
        """Refuses a cell that describes a problem and has had no effect."""
        if unread := sorted(key for key in keys if bare(key) in self._cells.keys() - self._read):
            raise FormatError(
                f"Its {unread[0]} would be ignored, as its other cells give the problem. Give a name or a whole shape, "
                "each in one way only."
            )

    def _parts(self, *keys: str) -> list[str]:
        """Such as 3x3x3, "1,2,2" or (0, 1, 1)."""
        text = re.sub(r"[][()\uff08\uff09]", " ", self.text(*keys).lower())
        return re.split(r"\s*[,;x×*\uff0c\u3001]\s*|\s+", text.strip(" ,"))

    def wholes(self, *keys: str) -> list[int]:
        parts = self._parts(*keys)
        numbers = [number for part in parts if (number := whole_in(part)) is not None]
        if len(numbers) < len(parts):
            if not any(parts):
                raise FormatError(f"It has no {keys[0]}. Fill in that cell, even if it was merged with the one above.")
            raise FormatError(f"{keys[0]} is {self.text(*keys)!r:.60}, not whole numbers.")
        return numbers

    def whole(self, *keys: str, default: int | None = None) -> int:
        if default is not None and not self.text(*keys):
            return default
        if len(numbers := self.wholes(*keys)) > 1:
            raise FormatError(f"{keys[0]} is {self.text(*keys)!r:.60}, not one whole number. Use no thousands marks.")
        return numbers[0]

    def flag(self, *keys: str, default: bool) -> bool:
        if (text := self.text(*keys).lower()) and text not in _FLAGS:
            raise FormatError(f"{keys[0]} is {text!r:.60}, not yes or no.")
        return _FLAGS.get(text, default)

    def flags(self, *keys: str) -> list[bool]:
        if not set(parts := self._parts(*keys)) <= _FLAGS.keys():
            raise FormatError(f"{keys[0]} is {self.text(*keys)!r:.60}, not yes or no.")
        return [_FLAGS[part] for part in parts]

    def whole_or_flag(self, *keys: str) -> int:
        return int(_FLAGS[text]) if (text := self.text(*keys).lower()) in _FLAGS else self.whole(*keys)


def rows(table: CellTable) -> Iterator[SheetRow]:
    refuse_summaries(table)
    _refuse_merged_headers(table)
    columns = {str(key): table.text(str(key)) for key in table.cells if not str(key).startswith("_")}
    last: dict[str, str] = {}
    kinds = set(map(bare, (*OUT_CHANNELS, *CHANNELS)))  # empty in every row of another kind
    for line in table.cells.index:
        cells = {key: column[line] for key, column in columns.items()}
        empty = [key for key in cells if table.sheet.hides_merges and not str(table.cells.at[line, key]).strip()]
        yield SheetRow(table.place(line), line, cells, {key: last[key] for key in empty if last.get(key)})
        last |= {key: cell for key, cell in cells.items() if key not in empty and bare(key) not in kinds}


def _refuse_merged_headers(table: CellTable) -> None:
    """A header that was merged over D, H and W is saved above the first of them alone."""
    known = set(map(bare, CONV3D_COLUMNS | CAUSAL_COLUMNS))
    for named, key in itertools.pairwise(map(str, table.cells)):
        if bare(named) in known and key.startswith("_") and (is_number := table.text(key).str.match(r"\d")).any():
            raise FormatError(
                f"{table.place(is_number.idxmax())}: The column after {named} has numbers, but no header. "
                "Give each column its own header, such as kernel_d, kernel_h and kernel_w."
            )


def refuse_summaries(table: CellTable) -> None:
    """After the first column, a word that is in several rows is data, such as a request's priority "max"."""
    for index, key in enumerate(map(str, table.cells) if table.sheet.may_have_summaries else ()):
        for line, cell in table.text(key).drop_duplicates(keep=False if index else "first").items():
            if len(cell) < 30 and _SUMMARY.fullmatch(column_key(cell)):
                raise FormatError(
                    f"{table.place(line)}: {cell!r} marks a row of totals or statistics. Remove the row. "
                    "If it is real data, change that word."
                )


def _triple(row: SheetRow, keys: tuple[str, ...]) -> Any:
    """From one cell, or from a column for each axis; or None."""
    text, by_axis = row.text(*keys).lower(), [[f"{key}_{axis}" for key in keys] for axis in "dhw"]
    forms: list[Any] = [[row.whole(*each) for each in by_axis]] if any(row.text(*each) for each in by_axis) else []
    if text in ("same", "valid"):
        forms.append(text)
    elif text:
        forms.append(_for_each_axis(keys[0], text, row.wholes(*keys)))
    if forms[:1] != forms[-1:]:
        raise FormatError(f"Its {keys[0]} and its columns for each axis disagree.")
    return forms[0] if forms else None


def _for_each_axis(name: str, text: str, numbers: list[int]) -> list[Any]:
    if len(numbers) == 1:
        return numbers * 3
    if len(numbers) == 5 and name in ("stride", "dilation"):
        if numbers[:2] != [1, 1]:
            raise FormatError(f"{name} is {text!r:.60}, whose N and C are not 1. Give three numbers: D, H and W.")
        return numbers[2:]
    if len(numbers) == 6 and name == "padding":
        by_axis = [numbers[0:2], numbers[2:4], numbers[4:6]]  # CANN's order
        if re.search(r"[])]\W*[(\[]", text):  # written as pairs
            return by_axis
        starts_first = [numbers[axis::3] for axis in range(3)]  # ONNX's order
        # Models pad H and W evenly. Where both orders do so, they give the same pairs.
        for pairs in (by_axis, starts_first):
            if all(before == after for before, after in pairs[1:]) or by_axis == starts_first:
                return pairs
        raise FormatError(
            f"padding is {text!r:.60}. For D, H and W, CANN reads that as {by_axis}, and ONNX as {starts_first}. "
            "Write the one that you mean, with its brackets."
        )
    return numbers


def conv3d(row: SheetRow) -> Conv3d:
    options: dict[str, Any] = {name: value for name, keys in _TRIPLES.items() if (value := _triple(row, keys))}
    if "kernel_size" not in options:
        raise FormatError("It has no kernel.")
    if any(row.text(*side) for side in _PAD_SIDES):
        pads = [row.whole(*side) for side in _PAD_SIDES]
        pairs = [pads[0:2], pads[2:4], pads[4:6]]
        if options.get("padding", pairs) != pairs and not options["padding"] == pads[::2] == pads[1::2]:
            raise FormatError("It has a padding, and other numbers for each side. Keep one of the two.")
        options["padding"] = pairs
    if row.text(*_INPUT_SHAPE):
        shape = row.wholes(*_INPUT_SHAPE)
        for keys, size in zip(_INPUT, shape, strict=False):
            if row.whole(*keys, default=size) != size:
                raise FormatError(f"Its input_shape and its {keys[0]} disagree.")
    else:
        shape = [row.whole(*_INPUT[0], default=1), *(row.whole(*keys) for keys in _INPUT[1:])]
    if layout := row.text(*_LAYOUT).upper():
        options["layout"] = layout
    if row.text("pointwise"):
        layout = "NCDHW" if row.flag("pointwise", default=False) else "NDC1HWC0"
        if options.setdefault("layout", layout) != layout:
            raise FormatError("Its layout and its pointwise disagree.")
    return Conv3d(
        shape,
        row.whole(*OUT_CHANNELS),
        **options,
        groups=row.whole(*_GROUPS, default=1),
        bias=row.flag(*_BIAS, default=True),
        dtype=row.text(*_DTYPE) or "float16",
        hf32=row.flag("hf32", default=False),
    )


def causal_conv1d(row: SheetRow) -> CausalConv1d:
    keys = (*_SEQ_LENS, *_SEQ_LEN)
    if re.search(r"[xX×*]|^\d{1,2}(,\d{3})+$|^\d{3},\d{3}$|\d,0\d", row.text(*keys).replace("\uff0c", ",")):
        raise FormatError(
            f"seq_lens is {row.text(*keys)!r:.60}, which could be one length or several. Use no thousands marks, put "
            "a space between lengths, and give a count of equal ones as batch."
        )
    lengths = row.wholes(*keys) if row.text(*_SEQ_LENS) else [row.whole(*_SEQ_LEN)]
    batch = row.whole(*_INPUT[0], default=len(lengths))
    if len(lengths) not in (1, batch):
        raise FormatError(f"Its batch is {batch}, and it has {len(lengths)} seq_lens.")
    lengths *= min(batch // len(lengths), MAX_SEQUENCES + 1)
    activation = row.text(*_ACTIVATION).lower() or "silu"
    flags = row.flags(*_INITIAL_STATE) if row.text(*_INITIAL_STATE) else None
    return CausalConv1d(
        lengths,
        row.whole(*CHANNELS),
        row.whole(*_WIDTH, default=4),
        row.text(*_DTYPE) or "bfloat16",
        row.flag(*_BIAS, default=False),
        None if activation in ("none", "无") else activation,
        row.text(*_MODE).lower() or "prefill",
        flags[0] if flags and len(flags) == 1 else flags,
    )


def require_whole_in(row: SheetRow, problem: Problem) -> None:
    """Refuses a row that says more about its problem than was taken from it."""
    if (text := row.text(*_DTYPE)) and dtype_name(text) != (dtype := next(iter(problem.inputs.values())).dtype):
        raise FormatError(f"Its dtype would be ignored, as the problem that it names is {dtype}. Give the whole shape.")
    row.require_read(CAUSAL_COLUMNS if isinstance(problem, CausalConv1d) else CONV3D_COLUMNS)
