"""Tensor lists. A problem holds each member as a tensor of its own: those of `xs` are `xs_0`, `xs_1` and so on."""

from collections.abc import Callable, Mapping
from typing import Any

from ascend_lab._util.arguments import Refuse, a_type
from ascend_lab._util.units import counted
from ascend_lab.errors import ArgumentError

ListLengths = Mapping[str, int]  # by the list's name


def member_names(name: str, length: int) -> list[str]:
    return [f"{name}_{index}" for index in range(length)]


def flattened(
    what: str, tensors: Mapping[str, Any], lengths: ListLengths, refuse: Refuse = ArgumentError
) -> dict[str, Any]:
    """With each list's members in its place."""
    flat = {}
    for name, given in tensors.items():
        if name not in lengths or given is None:
            flat[name] = given
            continue
        is_list = isinstance(given, list | tuple)
        if not is_list or len(given) != lengths[name]:
            found = f"a list of {len(given)}" if is_list else a_type(given)
            raise refuse(f"In {what}, {name} must be a list of {counted(lengths[name], 'tensor')}, not {found}.")
        for member, tensor in zip(member_names(name, len(given)), given, strict=True):
            if member in tensors:
                raise refuse(f"In {what}, {member} is given twice: by that name, and in the list {name}.")
            flat[member] = tensor
    return flat


def grouped(
    tensors: Mapping[str, Any], lengths: ListLengths, make_list: Callable[[list[Any]], Any] = list
) -> dict[str, Any]:
    """The inverse of `flattened`."""
    owners = {member: name for name, length in lengths.items() for member in member_names(name, length)}
    return {
        name: make_list([tensors[each] for each in member_names(name, lengths[name])])
        if name in lengths
        else tensors[name]
        for name in dict.fromkeys(owners.get(each, each) for each in tensors)
    }
