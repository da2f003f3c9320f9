"""A spreadsheet's row as a problem."""

import re
from collections.abc import Iterator
from typing import Any

from ascend_lab.errors import FormatError
from ascend_lab.formats.tables import WHOLE, Table
from ascend_lab.kernels.causal_conv1d import CausalConv1d
from ascend_lab.kernels.conv3d import Conv3d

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
        self._cells = {key.replace("_", ""): cell for key, cell in cells.items() if cell}

    def text(self, *keys: str) -> str:
        found = {key: self._cells[bare] for key in keys if (bare := key.replace("_", "")) in self._cells}
        if len(set(found.values())) > 1 and keys[0] != "name":
            raise FormatError(f"Its {' and '.join(found)} disagree.")
        return next(iter(found.values()), "")

    def wholes(self, *keys: str) -> list[int]:
        """Such as 3x3x3, "1,2,2" or (0, 1, 1)."""
        parts = re.split(r"\s*[,;x×*\uff0c]\s*|\s+", self.text(*keys).lower().strip("()[] ,"))
        if not all(WHOLE.fullmatch(part) for part in parts):
            raise FormatError(
                f"{keys[0]} is {self.text(*keys)!r:.60}, not whole numbers." if any(parts) else f"It has no {keys[0]}."
            )
        return [int(part.partition(".")[0]) for part in parts]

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


def conv3d(row: Row) -> Conv3d:
    options: dict[str, Any] = {}
    for name, keys in _TRIPLES.items():
        by_axis = [[f"{key}_{axis}" for key in keys] for axis in "dhw"]
        if row.text(*keys).lower() in ("same", "valid"):
            options[name] = row.text(*keys).lower()
        elif any(row.text(*each) for each in by_axis):
            options[name] = [row.whole(*each) for each in by_axis]
        elif row.text(*keys) or name == "kernel_size":
            options[name] = numbers[0] if len(numbers := row.wholes(*keys)) == 1 else numbers
    if any(row.text(*side) for side in _PAD_SIDES):
        pads = [row.whole(*side) for side in _PAD_SIDES]
        options["padding"] = [pads[0:2], pads[2:4], pads[4:6]]
    if row.text("input_shape"):
        shape = row.wholes("input_shape")
    else:
        shape = [row.whole(*_INPUT[0], default=1), *(row.whole(*keys) for keys in _INPUT[1:])]
    return Conv3d(
        shape,
        row.whole(*OUT_CHANNELS),
        **options,
        groups=row.whole("groups", "g", default=1),
        bias=row.flag(*_BIAS, default=True),
        dtype=row.text(*_DTYPE) or "float16",
        hf32=row.flag("hf32", default=False),
        layout=row.text("layout").upper() or ("NCDHW" if row.flag("pointwise", default=False) else "NDC1HWC0"),
    )


def causal_conv1d(row: Row) -> CausalConv1d:
    if row.text("seq_lens"):
        lengths = row.wholes("seq_lens")
    else:
        lengths = [row.whole("seq_len")] * min(row.whole(*_INPUT[0], default=1), 2**20 + 1)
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
