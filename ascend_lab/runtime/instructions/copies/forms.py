"""What copies and cube instructions share: their parameter structs' two orders, and quick checks of those structs."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ascend_lab.runtime.core import Core
from ascend_lab.runtime.instructions.operation import Operation
from ascend_lab.runtime.log import KernelFault
from ascend_lab.runtime.tensor import Tensor

BLOCK_BYTES = 32
_MOST_STRUCTS = 4096
_Struct = TypeVar("_Struct", bound=type)


def with_constructors(short_length: int, *orders: str) -> Callable[[_Struct], _Struct]:
    """Lets a struct also take its values as AscendC's constructors do. Those take more than `short_length` values.

    Args:
        short_length: Up to so many values fill the fields in the class's order. Later fields need their names.
        orders: For each of AscendC's constructors, the fields that it takes.
    """
    by_length = {len(order.split()): order.split() for order in orders}

    def extended(struct: Any) -> Any:
        plain = struct.__new__

        @functools.wraps(plain)
        def new(cls: type, *values: Any, **named: Any) -> Any:
            if len(values) <= short_length:
                return plain(cls, *values, **named)
            if len(values) not in by_length:
                lengths = " or ".join(map(str, by_length))
                raise KernelFault(
                    f"{cls.__name__} takes up to {short_length} values, or {lengths} in AscendC's order, "
                    f"not {len(values)}. Give the fields by name."
                )
            return plain(cls, **dict(zip(by_length[len(values)], values, strict=True)), **named)

        struct.__new__ = staticmethod(new)
        struct.__reduce__ = lambda self: (struct._make, (tuple(self),))  # a copy must not be read in AscendC's order
        return struct

    return extended


class Form(Operation):
    """A row whose fields come in a struct. Loops repeat their structs, so those that passed are remembered."""

    def __init__(self, key: str) -> None:
        super().__init__(key)
        self._fitting: set[tuple[object, ...]] = set()

    def check_struct(self, core: Core, params: Any) -> None:
        """A field that is None is not given. One that is a tuple holds several values."""
        call = (core.instruction_set, params)
        if call in self._fitting:
            return
        given = [
            (name, value)
            for name, held in zip(params._fields, params, strict=True)
            for value in (held if type(held) is tuple else [held])
            if value is not None
        ]
        if self.check_fields(core, *zip(*given, strict=True)):
            if len(self._fitting) == _MOST_STRUCTS:  # each tiling brings its own, so old ones make way
                self._fitting.clear()
            self._fitting.add(call)

    def check_same_dtype(self, dst: Tensor, src: Tensor) -> None:
        if dst.dtype is src.dtype and (dst.core.instruction_set, "", (dst.dtype,)) in self._allowed:
            return
        if dst.dtype != src.dtype:
            dst.core.fault(
                "misuse",
                f"{self.name} does not convert: {src.buffer.name} is {src.dtype} and {dst.buffer.name} is {dst.dtype}.",
            )
        self.check_dtypes(dst.core, dst.dtype)


def refuse_path(name: str, dst: Tensor, src: Tensor) -> NoReturn:
    dst.core.fault(
        "misuse", f"{name} has no path from {src.buffer.name} in {src.memory} to {dst.buffer.name} in {dst.memory}."
    )


def whole_blocks(name: str, tensor: Tensor, count: int, block_bytes: int, fix: str) -> int:
    """How many blocks a device makes of `count` elements. A remainder is a finding."""
    length = count * tensor.itemsize
    if length < 0:
        tensor.core.fault("misuse", f"{name} of {count} elements.")
    blocks, rest = divmod(length, block_bytes)
    if rest:
        message = f"{name} of bytes 0 to {length} of {tensor.buffer.name} is not whole {block_bytes}-byte blocks"
        tensor.core.log.report("error", "misaligned", f"{message}, so a device moves only {length - rest} B. {fix}")
    return blocks
