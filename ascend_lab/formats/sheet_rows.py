"""A spreadsheet's row as a problem."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from ascend_lab.arguments import dtype_name
from ascend_lab.errors import FormatError
from ascend_lab.formats.tables import Table, whole_in
from ascend_lab.kernels.causal_conv1d import CausalConv1d
from ascend_lab.kernels.causal_conv1d.validation import MAX_SEQUENCES
from ascend_lab.kernels.conv3d import Conv3d
from ascend_lab.kernels.protocol import Problem

OUT_CHANNELS = ("cout", "out_channels", "c_out")
_INPUT = (
    ("n", "batch", "batch_size"),
    ("cin", "in_channels", "c_in", "c"),
    ("d", "di", "depth"),
    ("h", "hi", "height"),
    ("w", "wi", "width"),
)
_TRIPLES = {
    "kernel_size": ("kernel", "kernel_size", "k"),
    "stride": ("stride", "strides", "s"),
    "padding": ("padding", "pad", "pads", "p"),
    "dilation": ("dilation", "dilations"),
}
_PAD_SIDES = (
    ("pad_head",),
    ("pad_tail",),
    ("pad_top", "pad_up"),
    ("pad_bottom", "pad_down"),
    ("pad_left",),
    ("pad_right",),
)
_DTYPE = ("dtype", "data_type", "precision")
_BIAS = ("bias", "has_bias")

CONV3D_COLUMNS = {
    *OUT_CHANNELS,
    *(key for keys in (*_INPUT, *_PAD_SIDES, _BIAS) for key in keys),
    *(f"{key}{axis}" for keys in _TRIPLES.values() for key in keys for axis in ("", "_d", "_h", "_w")),
    *("input_shape", "groups", "g", *_DTYPE, "hf32", "layout", "pointwise"),
}
CAUSAL_COLUMNS = {
    "dim",
    "seq_lens",
    "seq_len",
    "batch",
    "width",
    "dtype",
    *_BIAS,
    "activation",
    "mode",
    "has_initial_state",
}

_FLAGS = dict.fromkeys(("1", "true", "yes", "y", "是", "有"), True) | dict.fromkeys(
    ("0", "false", "no", "n", "否", "无"), False
)


class Row:
    """Cells by their column's key, with or without its underscores. An empty one is absent."""

    def __init__(self, place: str, line: int, cells: dict[str, str]) -> None:
        self.place, self.line = place, line
        self._cells: dict[str, str] = {}
        self._read: set[str] = set()
        for key, cell in cells.items():
            if cell and self._cells.setdefault(key.replace("_", ""), cell) != cell:
                raise FormatError(f"{place}: Two of its columns are {key}, and they disagree.")

    def _found(self, keys: Iterable[str]) -> dict[str, str]:
        found = {key: self._cells[bare] for key in keys if (bare := key.replace("_", "")) in self._cells}
        self._read.update(key.replace("_", "") for key in found)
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
        if unread := sorted(key for key in keys if key.replace("_", "") in self._cells.keys() - self._read):
            raise FormatError(
                f"Its {unread[0]} would be ignored, as its other cells give the problem. Give a name or a whole shape, "
                "each in one way only."
            )

    def wholes(self, *keys: str) -> list[int]:
        """Such as 3x3x3, "1,2,2" or (0, 1, 1)."""
        parts = re.split(r"\s*[,;x×*\uff0c]\s*|\s+", self.text(*keys).lower().strip("()[] ,"))
        numbers = [number for part in parts if (number := whole_in(part)) is not None]
        if len(numbers) < len(parts):
            raise FormatError(
                f"{keys[0]} is {self.text(*keys)!r:.60}, not whole numbers." if any(parts) else f"It has no {keys[0]}."
            )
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

    def whole_or_flag(self, *keys: str) -> int:
        return int(_FLAGS[text]) if (text := self.text(*keys).lower()) in _FLAGS else self.whole(*keys)


def rows(table: Table) -> Iterator[Row]:
    columns = {str(key): table.text(str(key)) for key in table.cells}
    for line in table.cells.index:
        yield Row(f"{table.path}, line {line}", line, {key: column[line] for key, column in columns.items()})


def _triple(row: Row, keys: tuple[str, ...]) -> Any:
    """From one cell, or from a column for each axis; or None."""
    text, by_axis = row.text(*keys).lower(), [[f"{key}_{axis}" for key in keys] for axis in "dhw"]
    forms: list[Any] = [[row.whole(*each) for each in by_axis]] if any(row.text(*each) for each in by_axis) else []
    if text in ("same", "valid"):
        forms.append(text)
    elif text:
        forms.append(numbers * 3 if len(numbers := row.wholes(*keys)) == 1 else numbers)
    if forms[:1] != forms[-1:]:
        raise FormatError(f"Its {keys[0]} and its columns for each axis disagree.")
    return forms[0] if forms else None


def conv3d(row: Row) -> Conv3d:
    options: dict[str, Any] = {name: value for name, keys in _TRIPLES.items() if (value := _triple(row, keys))}
    if "kernel_size" not in options:
        raise FormatError("It has no kernel.")
    if any(row.text(*side) for side in _PAD_SIDES):
        pads = [row.whole(*side) for side in _PAD_SIDES]
        if "padding" in options and not options["padding"] == pads[::2] == pads[1::2]:
            raise FormatError("It has a padding, and other numbers for each side. Keep one of the two.")
        options["padding"] = [pads[0:2], pads[2:4], pads[4:6]]
    if row.text("input_shape"):
        shape = row.wholes("input_shape")
        for keys, size in zip(_INPUT, shape, strict=False):
            if row.whole(*keys, default=size) != size:
                raise FormatError(f"Its input_shape and its {keys[0]} disagree.")
    else:
        shape = [row.whole(*_INPUT[0], default=1), *(row.whole(*keys) for keys in _INPUT[1:])]
    layout = row.text("layout").upper() or ("NCDHW" if row.flag("pointwise", default=False) else "NDC1HWC0")
    if row.flag("pointwise", default=layout == "NCDHW") != (layout == "NCDHW"):
        raise FormatError("Its layout and its pointwise disagree.")
    return Conv3d(
        shape,
        row.whole(*OUT_CHANNELS),
        **options,
        groups=row.whole("groups", "g", default=1),
        bias=row.flag(*_BIAS, default=True),
        dtype=row.text(*_DTYPE) or "float16",
        hf32=row.flag("hf32", default=False),
        layout=layout,
    )


def causal_conv1d(row: Row) -> CausalConv1d:
    keys = ("seq_lens", "seq_len")
    if re.search(r"[xX×*]|^\d{1,2}(,\d{3})+$|^\d{3},\d{3}$|\d,0\d", row.text(*keys).replace("\uff0c", ",")):
        raise FormatError(
            f"seq_lens is {row.text(*keys)!r:.60}, which could be one length or several. Use no thousands marks, put "
            "a space between lengths, and give a count of equal ones as batch."
        )
    lengths = row.wholes(*keys) if row.text("seq_lens") else [row.whole("seq_len")]
    batch = row.whole(*_INPUT[0], default=len(lengths))
    if len(lengths) not in (1, batch):
        raise FormatError(f"Its batch is {batch}, and it has {len(lengths)} seq_lens.")
    lengths *= min(batch // len(lengths), MAX_SEQUENCES + 1)
    activation = row.text("activation").lower() or "silu"
    return CausalConv1d(
        lengths,
        row.whole("dim"),
        row.whole("width", default=4),
        row.text(*_DTYPE) or "bfloat16",
        row.flag(*_BIAS, default=False),
        None if activation == "none" else activation,
        row.text("mode").lower() or "prefill",
        True if row.flag("has_initial_state", default=False) else None,
    )


def require_whole_in(row: Row, problem: Problem) -> None:
    """Refuses a row that says more about its problem than was taken from it."""
    if (text := row.text(*_DTYPE)) and dtype_name(text) != (dtype := next(iter(problem.inputs.values())).dtype):
        raise FormatError(f"Its dtype would be ignored, as the problem that it names is {dtype}. Give the whole shape.")
    row.require_read(CAUSAL_COLUMNS if isinstance(problem, CausalConv1d) else CONV3D_COLUMNS)
