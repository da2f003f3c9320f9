"""What copies and cube instructions share: their parameter structs' two orders, their paths and their whole blocks."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from ascend_lab.runtime.core import Core
from ascend_lab.runtime.launch_log import KernelFault
from ascend_lab.runtime.tensor import Tensor

_Struct = TypeVar("_Struct", bound=type)


def with_constructors(short_length: int, *orders: str) -> Callable[[_Struct], _Struct]:
    """Lets a struct also take its values as AscendC's constructors do. Those take more than `short_length` values.

    Args:
        short_length: Up to so many values fill the fields in the class's order. Later fields need their names.
        orders: For each of AscendC's constructors, the fields that it takes.
    """
    by_length = {len(order.split()): order.split() for order in orders}

    def extended(struct: Any) -> Any:
        plain, defaults = struct.__new__, tuple(struct._field_defaults.values())
        required = len(struct._fields) - len(defaults)

        @functools.wraps(plain)
        def new(cls: type, *values: Any, **named: Any) -> Any:
            if required <= len(values) <= short_length and not named:  # the usual call, at half the cost
                return tuple.__new__(cls, values + defaults[len(values) - required :])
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


def refuse_unmodelled(core: Core, form: str) -> NoReturn:
    """For a form that a device has."""
    message = f"{form} is not modelled, though a device has it. The kernel may be right, but it cannot run here."
    core.fault("not_modelled", message)


def refuse_path(name: str, dst: Tensor, src: Tensor, device_has_it: bool = False) -> NoReturn:
    path = f"from {src.buffer.name} in {src.memory} to {dst.buffer.name} in {dst.memory}"
    if device_has_it:
        refuse_unmodelled(dst.core, f"{name} {path}")
    dst.core.fault("misuse", f"{name} has no path {path}.")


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
