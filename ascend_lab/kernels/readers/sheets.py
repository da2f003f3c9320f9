"""A spreadsheet's row, and how a kernel reads its problem from one."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterable
from decimal import Decimal
from typing import NamedTuple, TypeVar

from ascend_lab.errors import AscendLabError, FormatError
from ascend_lab.kernels.base.problem import Problem

# The names of columns that mean the same for every kernel.
BATCH = ("n", "batch", "batch_size", "批大小", "批量", "批量大小", "批次", "批次大小")
DTYPE = ("dtype", "data_type", "precision", "数据类型", "精度")
BIAS = ("bias", "has_bias", "偏置", "是否有偏置")

_Built = TypeVar("_Built")
_WHOLE = re.compile(r"-?\d{1,18}(\.0{1,2})?")  # 374.0 is from a spreadsheet, but 1.000 may be a thousand
_SCIENTIFIC = re.compile(r"-?\d(\.\d{1,20})?[eE]\+?[01]?\d")
_FLAGS = {
    **dict.fromkeys(("1", "1.0", "true", "yes", "y", "是", "有"), True),
    **dict.fromkeys(("0", "0.0", "false", "no", "n", "否", "无"), False),
}


def whole_in(cell: str) -> int | None:
    """3.74E+02 is whole. 4.10E+03 is not, since a spreadsheet may have rounded its last digit away."""
    if _WHOLE.fullmatch(cell):
        return int(cell.partition(".")[0])
    if (
        _SCIENTIFIC.fullmatch(cell)
        and (number := Decimal(cell)) == int(number)
        and int(number.as_tuple().exponent) <= 0
    ):
        return int(number)
    return None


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


class SheetReader(NamedTuple):
    title: str  # of the problem, for messages
    marks: tuple[str, ...]  # the names of the column that only this kernel's rows fill
    columns: Collection[str]  # all that it may read
    read: Callable[[SheetRow], Problem]
