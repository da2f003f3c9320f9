"""A conv3d layer in a spreadsheet's row."""

import re
from typing import Any

from ascend_lab.errors import FormatError
from ascend_lab.kernels.conv3d.problem import Conv3d
from ascend_lab.kernels.readers.sheets import BATCH, BIAS, DTYPE, SheetReader, SheetRow

_OUT_CHANNELS = ("cout", "out_channels", "c_out", "输出通道", "输出通道数", "output_channels", "outchannels")
_INPUT_SHAPE = ("input_shape", "输入形状", "输入尺寸", "输入大小", "输入shape")
_INPUT = (
    BATCH,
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
_LAYOUT = ("layout", "布局", "数据格式")
_COLUMNS = {
    *(key for keys in (_OUT_CHANNELS, _INPUT_SHAPE, *_INPUT, *_PAD_SIDES, _GROUPS, DTYPE, BIAS) for key in keys),
    *(f"{key}{axis}" for keys in _TRIPLES.values() for key in keys for axis in ("", "_d", "_h", "_w")),
    *(*_LAYOUT, "hf32", "pointwise"),
}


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


def _read(row: SheetRow) -> Conv3d:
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
        row.whole(*_OUT_CHANNELS),
        **options,
        groups=row.whole(*_GROUPS, default=1),
        bias=row.flag(*BIAS, default=True),
        dtype=row.text(*DTYPE) or "float16",
        hf32=row.flag("hf32", default=False),
    )


SHEET = SheetReader("conv3d", _OUT_CHANNELS, _COLUMNS, _read)
